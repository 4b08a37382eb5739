"""The regions and the countries, each numbered from 0, so that they can be the columns of an array."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.sparse import csr_array

from wherefrom.geo.grid import build_indicator_matrix
from wherefrom.geo.places import COUNTRY, REGION, TOWN, load_places
from wherefrom.geo.words import Ints


@dataclass(frozen=True)
class AreaLevel:
    """The regions, or the countries. The region of a town that has none is its country.

    Attributes:
        first_place_index: The index among all places of area 0.
        area_of_town: The area of each town, of shape (n_towns,).
    """

    first_place_index: int
    area_of_town: Ints

    @property
    def area_count(self) -> int:
        """The number of areas."""
        return len(load_places().kind) - self.first_place_index

    @cached_property
    def country_of_area(self) -> Ints:
        """The index of each area's country in the level of countries, of shape (n_areas,)."""
        return load_places().country_place[self.first_place_index :] - get_area_level(COUNTRY).first_place_index

    @cached_property
    def town_area_matrix(self) -> csr_array:
        """The indicator matrix of shape (n_towns, n_areas)."""
        return build_indicator_matrix(self.area_of_town, self.area_count)


@cache
def get_area_level(kind: int) -> AreaLevel:
    """Return the level of `kind`, which is `REGION` or `COUNTRY`."""
    places = load_places()
    first_place_index = int(np.searchsorted(places.kind, kind))
    area_of_place = places.area_place if kind == REGION else places.country_place
    return AreaLevel(first_place_index, area_of_place[places.kind == TOWN] - first_place_index)


def count_regions() -> int:
    """Return the number of regions. In the level of `REGION`, the countries follow them."""
    return get_area_level(COUNTRY).first_place_index - get_area_level(REGION).first_place_index
