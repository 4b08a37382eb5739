"""Signals whose inputs are points, with nothing to fit: the mention graph, and coordinates typed into a profile."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from wherefrom.geo.grid import Grid
from wherefrom.geo.places import load_places
from wherefrom.geo.sphere import NEAR_KM, compute_haversine_km, to_unit_vectors
from wherefrom.geo.words import Ints
from wherefrom.tweets.pooled.batch import UserBatch
from wherefrom.tweets.pooled.graph.propagation import NEIGHBOUR_COLUMNS, WEIGHTED_LOCATION, unpack_locations
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.signals.base import ExplanationInput, Signal
from wherefrom.tweets.pooled.signals.evidence import Evidence, TownWeightEvidence
from wherefrom.tweets.pooled.signals.place_evidence import PlaceProbabilityEvidence
from wherefrom.tweets.pooled.spatial.prior import SpatialPrior


class IdentityModel:
    """The model of a signal whose inputs are already its scores."""

    def score(self, inputs: csr_array) -> csr_array:
        """Return `inputs`."""
        return inputs

    def to_table(self) -> pa.Table:
        """Return a table without rows. Parquet needs at least one column."""
        return pa.table({"nothing": pa.nulls(0, pa.bool_())})


class PointSignal(Signal[csr_array, IdentityModel]):
    """A signal with nothing to fit."""

    def fit(self, inputs: csr_array, towns: Ints, grid: Grid) -> IdentityModel:
        return IdentityModel()

    def load(self, table: pa.Table, grid: Grid) -> IdentityModel:
        return IdentityModel()


@dataclass(frozen=True)
class NeighbourSignal(PointSignal):
    """The towns of a user's neighbours in the mention graph, as weights of shape (n_users, n_towns).

    Attributes:
        hop_count: The distance of the neighbours in the graph: 1 or 2.
    """

    hop_count: int

    def read(self, batch: UserBatch) -> csr_array:
        if not _has_neighbours(batch):
            return csr_array((len(batch), len(load_places().town_vectors)), dtype=np.float32)
        second_hop_weights, imputed_weights = batch.get_or_compute(
            "second_neighbours", lambda: _sum_weights_by_town(batch.rows["second_neighbours"])
        )
        if self.hop_count == 2:
            weights = second_hop_weights
        else:
            first_hop_weights, _ = _sum_weights_by_town(batch.rows["neighbours"])
            # What an unlocated neighbour relays is an estimate of their position, so it also counts at one hop.
            weights = first_hop_weights + imputed_weights
        norms = np.sqrt(1 + weights.sum(axis=1) / HYPERPARAMETERS.graph.saturation_weight)
        return csr_array(weights / norms[:, None])

    def build_evidence(self, scores: csr_array, prior: SpatialPrior) -> Evidence:
        entries = scores.tocoo()
        towns, town_indices = np.unique(entries.col, return_inverse=True)
        hubs = prior.grid.map_towns_to_hubs(towns)[town_indices]
        return TownWeightEvidence(csr_array((entries.data, (entries.row, hubs)), entries.shape), prior)

    def explain(self, model: IdentityModel, users: ExplanationInput) -> list[str | None]:
        if not _has_neighbours(users.batch):
            return [None] * len(users.rows)
        column = users.batch.rows[NEIGHBOUR_COLUMNS[self.hop_count - 1]]
        packed_locations = column.take(users.rows).to_pylist()
        return [self._explain_user(packed, town) for packed, town in zip(packed_locations, users.towns, strict=True)]

    def _explain_user(self, packed_locations: bytes | None, town: int) -> str | None:
        places = load_places()
        locations = np.frombuffer(packed_locations or b"", WEIGHTED_LOCATION)
        distances_km = compute_haversine_km(locations["lat"], locations["lon"], places.lat[town], places.lon[town])
        neighbour_count = len(set(locations["source"][distances_km <= NEAR_KM]))
        if not neighbour_count:
            return None
        relation = "linked" if self.hop_count == 1 else "twice-linked"
        noun = "user" if neighbour_count == 1 else "users"
        return f"{neighbour_count} {relation} {noun} near {places.name[town]}"


class TypedCoordinateSignal(PointSignal):
    """Coordinates in a profile. They are often a joke or a former home, so they count as a named town and country."""

    def read(self, batch: UserBatch) -> csr_array:
        places = load_places()
        lat = batch.rows["typed_lat"].to_numpy(zero_copy_only=False)
        lon = batch.rows["typed_lon"].to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(~np.isnan(lat))
        towns = places.reverse_geocode(lat[rows], lon[rows]).city if len(rows) else rows
        has_town = towns >= 0
        towns = towns[has_town]
        entry_rows = np.tile(rows[has_town], 2)
        entry_places = np.append(towns, places.country_place[towns])
        probabilities = np.full(len(entry_rows), HYPERPARAMETERS.toponyms.typed_coordinate_probability, np.float32)
        return csr_array((probabilities, (entry_rows, entry_places)), (len(batch), len(places.kind)))

    def build_evidence(self, scores: csr_array, prior: SpatialPrior) -> Evidence:
        return PlaceProbabilityEvidence(scores, prior)

    def explain(self, model: IdentityModel, users: ExplanationInput) -> list[str | None]:
        entry_counts = np.diff(users.evidence.scores.indptr)
        return ["coordinates in the profile" if entry_count else None for entry_count in entry_counts]


def _has_neighbours(batch: UserBatch) -> bool:
    return "neighbours" in batch.rows.schema.names


def _sum_weights_by_town(column: pa.Array) -> tuple[csr_array, csr_array]:
    """Return the weights, of shape (n_users, n_towns), of all locations and of those that an unlocated user relayed."""
    places = load_places()
    rows, locations = unpack_locations(column)
    points, point_indices = np.unique(locations["lat"] + 1j * locations["lon"], return_inverse=True)
    towns = places.find_nearest_towns(to_unit_vectors(points.real, points.imag))[point_indices]
    weights = locations["weight"].astype(np.float32)
    imputed_weights = np.where(locations["via_is_located"], 0, weights)
    shape = (len(column), len(places.town_vectors))
    return csr_array((weights, (rows, towns)), shape), csr_array((imputed_weights, (rows, towns)), shape)
