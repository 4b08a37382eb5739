"""Zones: the alternatives of the ranker's first step."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from wherefrom.geo.grid import MAX_CELLS, Grid, build_indicator_matrix
from wherefrom.geo.places import COUNTRY, REGION, load_places
from wherefrom.geo.sphere import EARTH_RADIUS_KM, Floats
from wherefrom.geo.words import Ints
from wherefrom.modeling.sparse import select_top_k_padded
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.spatial.levels import get_area_level

_PARAMETERS = HYPERPARAMETERS.spatial


@dataclass(frozen=True)
class Zones:
    """A partition of the towns into about 5,000 zones. The towns of a zone share a region, and a cell in every grid.

    No zone crosses a border, so the probability of a region or country is a sum over zones.

    Attributes:
        zone_of_town: The zone of each town, of shape (n_towns,).
        town_prior: The prior for predictions, of shape (n_towns,).
        training_town_prior: The prior under which the ranker's weights were fitted, of shape (n_towns,).
    """

    zone_of_town: Ints
    town_prior: Floats
    training_town_prior: Floats

    @classmethod
    def from_grids(cls, grids: Iterable[Grid], town_prior: Floats, training_town_prior: Floats) -> Self:
        """Return the intersections of the regions with the cells of all `grids`. The priors become attributes."""
        zone_of_town = get_area_level(REGION).area_of_town
        for grid in grids:
            zone_of_town, _ = pd.factorize(zone_of_town * (MAX_CELLS + 1) + grid.cell_of_town)
        return cls(zone_of_town, town_prior, training_town_prior)

    @cached_property
    def prior(self) -> Floats:
        """`town_prior` summed by zone, of shape (n_zones,)."""
        return np.bincount(self.zone_of_town, self.town_prior).astype(float)

    @cached_property
    def training_prior(self) -> NDArray[np.float32]:
        """`training_town_prior` summed by zone and normalized, of shape (n_zones,)."""
        shares = np.bincount(self.zone_of_town, self.training_town_prior)
        return (shares / shares.sum()).astype(np.float32)

    @cached_property
    def town_shares(self) -> Floats:
        """Each town's share of its zone's prior, of shape (n_towns,)."""
        return self.town_prior / self.prior[self.zone_of_town]

    @cached_property
    def town_zone_matrix(self) -> csr_array:
        """The indicator matrix of shape (n_towns, n_zones)."""
        return build_indicator_matrix(self.zone_of_town, len(self.prior))

    @cached_property
    def top_towns(self) -> tuple[Ints, NDArray[np.float32]]:
        """The most probable towns of each zone and their shares, both of shape (n_zones, top_towns_per_zone)."""
        return select_top_k_padded(self._town_share_matrix, _PARAMETERS.top_towns_per_zone)

    @cached_property
    def top_town(self) -> Ints:
        """The most probable town of each zone, of shape (n_zones,)."""
        towns, _ = self.top_towns
        return towns[:, 0].copy()

    @cached_property
    def region(self) -> Ints:
        """The region of each zone, of shape (n_zones,)."""
        return get_area_level(REGION).area_of_town[self.top_town]

    @cached_property
    def country(self) -> Ints:
        """The country of each zone, of shape (n_zones,)."""
        return get_area_level(COUNTRY).area_of_town[self.top_town]

    @cached_property
    def mean_vectors(self) -> Floats:
        """The mean of each zone's towns, of shape (n_zones, 3). Not normalized, so distances include the spread."""
        return self._town_share_matrix @ load_places().town_vectors

    @cached_property
    def zone_area_matrices(self) -> dict[int, csr_array]:
        """The indicator matrices of shape (n_zones, n_areas), for `REGION` and `COUNTRY`."""
        return {kind: get_area_level(kind).town_area_matrix[self.top_town] for kind in (REGION, COUNTRY)}

    @cached_property
    def nearby_ratios(self) -> csr_array:
        """P(in region j | near region i) / P(in region j) under the training prior, of shape (n_regions, n_regions)."""
        zone_region_matrix = self.zone_area_matrices[REGION]
        region_prior = self.training_prior @ zone_region_matrix
        regions = np.flatnonzero(region_prior)
        weighted_sums = zone_region_matrix.T @ (self.mean_vectors * self.training_prior[:, None])
        centroids = weighted_sums[regions] / region_prior[regions, None]

        # The country as a fourth coordinate keeps the neighbours of a region within its country.
        seat_towns = load_places().seat_town[regions + get_area_level(REGION).first_place_index]
        coordinates = np.column_stack([centroids, get_area_level(COUNTRY).area_of_town[seat_towns]])
        chords, neighbour_indices = KDTree(coordinates).query(coordinates, _PARAMETERS.nearby_region_count)
        neighbours = regions[neighbour_indices]

        ratios = np.exp(-chords * EARTH_RADIUS_KM / _PARAMETERS.nearby_decay_km)
        ratios /= (ratios * region_prior[neighbours]).sum(axis=1, keepdims=True)
        rows = np.repeat(regions, _PARAMETERS.nearby_region_count)
        shape = (len(region_prior), len(region_prior))
        return csr_array((ratios.ravel().astype(np.float32), (rows, neighbours.ravel())), shape)

    @cached_property
    def _town_share_matrix(self) -> csr_array:
        """`town_shares` with shape (n_zones, n_towns)."""
        towns = np.arange(len(self.zone_of_town))
        return csr_array((self.town_shares, (self.zone_of_town, towns)), (len(self.prior), len(towns)))
