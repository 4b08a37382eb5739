"""Sum the probabilities of points by group and place, on Arrow batches.

An outcome is a row that the totals can have: a place, or after the places an area. The sums take two steps, so that
the shuffle between them is bounded by groups times nodes. `sum_points` adds up distributions over the method's nodes,
followed by one certain node for each outcome. `spread_group` divides those sums among the outcomes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csr_array

from wherefrom.geo.areas import Areas, load_us_areas
from wherefrom.geo.places import COUNTRY, REGION, TOWN, load_places
from wherefrom.geo.sphere import Floats
from wherefrom.geo.words import Ints
from wherefrom.tweets.distributions import build_membership_matrix, drop_small_entries, unpack_distributions
from wherefrom.tweets.output_columns import read_floats

# The columns of a point's rows in one group: their summed weight, their number, and their share of their users' rows.
POINT_SUMS = ("weight", "row_count", "user_count")
# With p a probability and w a point's weight: the sums of w p, rows p, users p, w^2 p, w p^2 and w^2 p^2.
NODE_SUMS = (*POINT_SUMS, "squared_weight", "certain_weight", "certain_squared_weight")
OUTCOME_SUMS = ("expected", "row_count", "user_count", "uncertain", "variance")

_MIN_MAJOR_SHARE = 0.1  # smaller shares of a node are left out of p^2, which only widens an interval
_CHUNK_SIZE = 2000
_LEVEL_BY_KIND = {TOWN: "city", REGION: "region", COUNTRY: "country"}


@dataclass(frozen=True)
class OutcomeShares:
    """The share of each node in each outcome.

    Attributes:
        shares: Of shape (n_nodes + n_outcomes, n_outcomes). The last rows are the identity.
        major_shares: Its large entries.
    """

    shares: csr_array
    major_shares: csr_array

    @classmethod
    def from_town_shares(cls, town_shares: csr_array | None, areas: Areas | None) -> Self:
        """Return the shares for the result of `Method.build_town_shares`, `town_shares`, and optional `areas`."""
        places = load_places()
        towns = np.arange(len(places.town_vectors))
        outcome_count = len(places.kind) + (len(areas.codes) if areas else 0)
        outcomes = [towns, places.region_place[towns], places.country_place[towns]]
        if areas:
            outcomes.append(_to_area_outcomes(areas.area_of_town))
        membership = sum(build_membership_matrix(indices, outcome_count) for indices in outcomes)
        node_shares = [] if town_shares is None else [town_shares @ membership]
        shares = sparse.vstack([*node_shares, sparse.eye_array(outcome_count)], format="csr")
        return cls(shares, drop_small_entries(shares, _MIN_MAJOR_SHARE))

    @property
    def node_count(self) -> int:
        """The number of the method's nodes."""
        return int(self.shares.shape[0] - self.shares.shape[1])

    def sum_points(self, points: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Yield rows of `group`, `node` and `NODE_SUMS`.

        Args:
            points: The result of `resolve_geotags`, with `group`, `POINT_SUMS` and optionally `geotag_area`.
        """
        for start in range(0, len(points), _CHUNK_SIZE):
            yield self._sum_chunk(points[start : start + _CHUNK_SIZE])

    def spread_group(self, node_sums: pa.RecordBatch) -> pd.DataFrame:
        """Return `OUTCOME_SUMS` for every outcome, from one group's `node_sums`, which have `node` and `NODE_SUMS`."""
        node_sums = node_sums.sort_by("node")
        values = np.stack([node_sums[name].to_numpy() for name in NODE_SUMS])
        sums = dict(zip(NODE_SUMS, values @ self.shares[node_sums["node"].to_numpy()], strict=True))
        uncertain = np.maximum(sums["weight"] - sums["certain_weight"], 0)
        variance = np.maximum(sums["squared_weight"] - sums["certain_squared_weight"], 0)
        columns = (*(sums[name] for name in POINT_SUMS), uncertain, variance)
        return pd.DataFrame(dict(zip(OUTCOME_SUMS, columns, strict=True)))

    def _sum_chunk(self, points: pa.RecordBatch) -> pa.RecordBatch:
        probabilities = self._build_probabilities(points)
        outcome_probabilities = probabilities @ self.major_shares
        groups = points["group"].dictionary_encode()
        total_node_count = self.shares.shape[0]
        first_keys = groups.indices.to_numpy().astype(np.int64) * total_node_count
        weight, row_count, user_count = (read_floats(points, name) for name in POINT_SUMS)

        node_rows, nodes, values = _list_entries(probabilities)
        outcome_rows, outcomes, outcome_values = _list_entries(outcome_probabilities)
        node_keys = first_keys[node_rows] + nodes
        outcome_keys = first_keys[outcome_rows] + self.node_count + outcomes
        key_indices, keys = pd.factorize(np.concatenate([node_keys, outcome_keys]))
        node_indices, outcome_indices = np.split(key_indices, [len(node_keys)])
        squares = outcome_values**2
        terms = [(node_indices, factor[node_rows] * values) for factor in (weight, row_count, user_count, weight**2)]
        terms += [(outcome_indices, factor[outcome_rows] * squares) for factor in (weight, weight**2)]
        columns = {"group": groups.dictionary.take(keys // total_node_count), "node": keys % total_node_count}
        for name, (indices, addends) in zip(NODE_SUMS, terms, strict=True):
            columns[name] = np.bincount(indices, addends, len(keys)).astype(float)
        return pa.record_batch(columns)

    def _build_probabilities(self, points: pa.RecordBatch) -> csr_array:
        """Return each point's distribution. A geotag, or a prediction of CBD, is in the outcomes around it."""
        lat, lon = (
            np.where(np.isnan(geotag := read_floats(points, f"geotag_{axis}")), read_floats(points, axis), geotag)
            for axis in ("lat", "lon")
        )
        outcomes = [_to_area_outcomes(read_floats(points, "geotag_area", fill_value=-1).astype(np.intp))]
        if not np.isnan(lat).all():
            outcomes += load_places().reverse_geocode(lat, lon)
        certain = sum(build_membership_matrix(indices, self.shares.shape[1]) for indices in outcomes)
        if not self.node_count:
            return csr_array(certain)
        geotag_probability = read_floats(points, "geotag_probability")
        predicted = unpack_distributions(points["distribution"], self.node_count)
        predicted.data *= np.repeat(1 - geotag_probability, np.diff(predicted.indptr))
        geotagged = csr_array(csr_array(certain).multiply(geotag_probability[:, None]))
        return sparse.hstack([predicted, geotagged], format="csr")


def describe_outcomes(outcomes: Ints, areas: Areas | None) -> pd.DataFrame:
    """Return the `level`, `code`, `name`, `population`, `region` and `country` of `outcomes`, given their `areas`."""
    places = load_places()
    is_area = outcomes >= len(places.kind)
    indices = np.where(is_area, 0, outcomes)
    kinds = places.kind[indices]
    regions = places.region_place[indices]
    codes = np.select(
        [kinds == TOWN, kinds == REGION],
        [places.geonames_id[indices].astype(str).astype(object), places.iso_code[indices]],
        places.country[indices],
    )
    table = pd.DataFrame({"level": pd.Series(kinds).map(_LEVEL_BY_KIND), "code": codes, "name": places.name[indices]})
    table["code"] = table["code"].fillna("")
    # The gazetteer's population of a region counts only its towns.
    states = load_us_areas("us-state")
    state_populations = table["code"].map(dict(zip(states.codes, states.populations, strict=True)))
    table["population"] = np.where(kinds == REGION, state_populations, places.population[indices])
    table["region"] = pd.Series(places.name[regions]).where((kinds == TOWN) & (regions >= 0) & ~is_area)
    table["country"] = pd.Series(places.country[indices]).where((kinds != COUNTRY) & ~is_area)
    if areas:
        area_indices = outcomes[is_area] - len(places.kind)
        table.loc[is_area, "level"] = "area"
        for column, values in (("code", areas.codes), ("name", areas.names), ("population", areas.populations)):
            table.loc[is_area, column] = values[area_indices]
    return table


def _list_entries(matrix: csr_array) -> tuple[Ints, Ints, Floats]:
    """Return the rows, columns and values of the non-zero entries of `matrix`, without sorting them."""
    matrix.eliminate_zeros()
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return rows, matrix.indices, matrix.data


def _to_area_outcomes(area_indices: Ints) -> Ints:
    return np.where(area_indices >= 0, area_indices + len(load_places().kind), -1)
