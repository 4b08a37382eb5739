"""A partition of the map that adapts to the training users, so that one model suits a canton and the globe."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from wherefrom.geo.places import load_places
from wherefrom.geo.sphere import EARTH_RADIUS_KM, Floats, compute_pairwise_km, to_unit_vectors
from wherefrom.geo.words import Ints

MAX_CELLS = 256
_MIN_CELLS = 8
_USERS_PER_CELL = 20
_MIN_SCALE_KM = 1.0
_MAX_KERNEL_EXPONENT = 30
_MAX_DENSITY_NEIGHBOURS = 64

# These are multiples of `Grid.scale_km`.
_KERNEL_BANDWIDTHS = {"near": 0.4, "wide": 3.0}
_HUB_RADIUS = 1 / 15
_BOUNDED_CELL_RADIUS = 5


@dataclass(frozen=True)
class Grid:
    """K-means cells of the training positions, and hubs: towns with many users that represent their surroundings.

    Attributes:
        centres: The centres of the cells as unit vectors, of shape (n_cells, 3).
        hubs: The town index of each hub, of shape (n_hubs,).
        is_bounded: Whether a town that is far from every centre belongs to no cell.
    """

    centres: Floats
    hubs: Ints
    is_bounded: bool = False

    @classmethod
    def fit(cls, lat: Floats, lon: Floats, seed: int, is_bounded: bool = False) -> Self:
        """Return the grid for a set of training positions.

        Args:
            lat: Latitudes in degrees, of shape (n_users,).
            lon: Longitudes in degrees, of shape (n_users,).
            seed: The random seed of K-means.
            is_bounded: Whether a town that is far from every centre belongs to no cell.
        """
        from sklearn.cluster import KMeans

        points, user_counts = np.unique(to_unit_vectors(lat, lon).round(7), axis=0, return_counts=True)
        cell_count = min(max(len(lat) // _USERS_PER_CELL, _MIN_CELLS), MAX_CELLS, len(points))
        kmeans = KMeans(cell_count, n_init=1, random_state=seed).fit(points, sample_weight=user_counts)
        # Centres are snapped to towns, since the mean of a cell with one user would reveal that user's position.
        places = load_places()
        centre_towns = np.unique(places.find_nearest_towns(kmeans.cluster_centers_.round(9)))
        centres = places.town_vectors[centre_towns]
        without_hubs = cls(centres, np.zeros(0, np.intp))
        hubs = _select_hubs(without_hubs.snap_to_towns(lat, lon), without_hubs.scale_km * _HUB_RADIUS)
        return cls(centres, hubs, is_bounded)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Grid, (self.centres, self.hubs, self.is_bounded)  # omits the large cached properties

    @cached_property
    def scale_km(self) -> float:
        """The median distance from a centre to the nearest other. Every bandwidth and radius is a multiple of it."""
        sorted_km = np.sort(compute_pairwise_km(self.centres, self.centres), axis=1)
        nearest_km = sorted_km[:, min(1, len(sorted_km) - 1)]
        return max(float(np.median(nearest_km)), _MIN_SCALE_KM)

    @cached_property
    def kernels(self) -> dict[str, NDArray[np.float32]]:
        """The exponential smoothing kernels "near" and "wide", each of shape (n_cells, n_cells)."""
        distances = compute_pairwise_km(self.centres, self.centres) / self.scale_km
        kernels = {}
        for name, bandwidth in _KERNEL_BANDWIDTHS.items():
            exponents = np.minimum(distances / bandwidth, _MAX_KERNEL_EXPONENT)
            kernels[name] = np.exp(-exponents).astype(np.float32)
        return kernels

    @cached_property
    def cell_of_town(self) -> Ints:
        """Each town's nearest cell, or `len(centres)` outside a bounded grid. A hub is never outside."""
        tree = KDTree(self.centres)
        town_vectors = load_places().town_vectors
        max_chord = _BOUNDED_CELL_RADIUS * self.scale_km / EARTH_RADIUS_KM if self.is_bounded else np.inf
        cells = np.asarray(tree.query(town_vectors, distance_upper_bound=max_chord)[1])
        cells[self.hubs] = tree.query(town_vectors[self.hubs])[1]
        return cells

    @cached_property
    def town_cell_matrix(self) -> csr_array:
        """`cell_of_town` as an indicator matrix, of shape (n_towns, n_cells)."""
        return build_indicator_matrix(self.cell_of_town, len(self.centres) + 1)[:, :-1]

    def snap_to_towns(self, lat: Floats, lon: Floats) -> Ints:
        """Return the town index of each position. On a finer grid, a large city absorbs a smaller area.

        Args:
            lat: Latitudes in degrees, of shape (n_points,).
            lon: Longitudes in degrees, of shape (n_points,).
        """
        return load_places().find_city_or_nearest_town(lat, lon, self.scale_km * _HUB_RADIUS)

    def assign_towns(self, lat: Floats, lon: Floats) -> Ints:
        """Return the town index that represents each position: a nearby hub, or else the position's town.

        Args:
            lat: Latitudes in degrees, of shape (n_points,).
            lon: Longitudes in degrees, of shape (n_points,).
        """
        return self.map_towns_to_hubs(self.snap_to_towns(lat, lon))

    def map_towns_to_hubs(self, towns: Ints) -> Ints:
        """Return `towns` with each replaced by its nearest hub, if that is within the hub radius and in its region."""
        places = load_places()
        max_chord = 1.01 * self.scale_km * _HUB_RADIUS / EARTH_RADIUS_KM
        chords, hub_indices = self._hub_tree.query(places.town_vectors[towns], distance_upper_bound=max_chord)
        nearest_hubs = self.hubs.take(hub_indices, mode="clip")
        is_same_area = places.area_place[nearest_hubs] == places.area_place[towns]
        return np.where(np.isfinite(chords) & is_same_area, nearest_hubs, towns)

    @cached_property
    def _hub_tree(self) -> KDTree:
        return KDTree(load_places().town_vectors[self.hubs])


def build_indicator_matrix(groups: Ints, group_count: int) -> csr_array:
    """Return the one-hot encoding of `groups`, with shape (n_items, group_count).

    Args:
        groups: The group index of each item, of shape (n_items,).
        group_count: The number of groups.
    """
    item_count = len(groups)
    return csr_array((np.ones(item_count, np.float32), groups, np.arange(item_count + 1)), (item_count, group_count))


def _select_hubs(home_towns: Ints, radius_km: float) -> Ints:
    """Select hubs greedily by user density. A hub covers the towns of its region within `radius_km`."""
    places = load_places()
    towns, user_counts = np.unique(home_towns, return_counts=True)
    points = places.town_vectors[towns]
    areas = places.area_place[towns]
    radius = radius_km / EARTH_RADIUS_KM
    tree = KDTree(points)
    neighbour_count = min(len(points), _MAX_DENSITY_NEIGHBOURS)
    chords, neighbours = tree.query(points, k=range(1, neighbour_count + 1))
    densities = (user_counts[neighbours] * np.exp(-2 * chords / radius)).sum(axis=1)
    is_covered = np.zeros(len(towns), bool)
    hub_indices = []
    for index in np.argsort(-densities, kind="stable").tolist():
        if not is_covered[index]:
            hub_indices.append(index)
            nearby = np.array(tree.query_ball_point(points[index], radius))
            is_covered[nearby[areas[nearby] == areas[index]]] = True
    return np.sort(towns[hub_indices])
