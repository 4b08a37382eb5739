"""The towns, regions and countries of GeoNames (CC BY 4.0), and reverse geocoding."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from wherefrom.geo.borders import find_country_codes
from wherefrom.geo.sphere import EARTH_RADIUS_KM, Floats, to_unit_vectors
from wherefrom.geo.words import Ints

DATA_DIRECTORY = Path(__file__).parent / "data"

# The values of `Places.kind`.
TOWN = 0
REGION = 1
COUNTRY = 2

_MAX_CITY_DISTANCE_KM = 50
_MAX_COUNTRY_DISTANCE_KM = 500
_CANDIDATE_TOWN_COUNT = 48
_DISTANCE_SMOOTHING_KM = 3
_POPULATION_SMOOTHING = 1000


class PlaceIndices(NamedTuple):
    """Indices into `Places`, each of shape (n_points,); -1 where the point is missing or far from any town.

    Attributes:
        country: The country of each point.
        region: The region of each point.
        city: The town of each point.
    """

    country: Ints
    region: Ints
    city: Ints


@dataclass(frozen=True)
class Places:
    """Towns of 1,000 people or more in descending order of population, then regions, then countries.

    A region is a state or province: GeoNames' first administrative level. A region or a country has the id and the
    coordinates of its largest town. The attributes are the columns of places.parquet, each of shape (n_places,).

    Attributes:
        geonames_id: The GeoNames id.
        name: The main name.
        kind: `TOWN`, `REGION` or `COUNTRY`.
        lat: The latitude in degrees.
        lon: The longitude in degrees.
        population: The number of inhabitants.
        country: The ISO 3166-1 alpha-2 code.
        iso_code: A region's ISO 3166-2 code, or None.
        region_place: The index of the place's region, or -1.
        country_place: The index of the place's country.
        other_names: A JSON list of alternative names, which is empty except for large cities.
    """

    geonames_id: NDArray[np.int64]
    name: NDArray[np.object_]
    kind: NDArray[np.integer]
    lat: Floats
    lon: Floats
    population: Floats
    country: NDArray[np.object_]
    iso_code: NDArray[np.object_]
    region_place: Ints
    country_place: Ints
    other_names: NDArray[np.object_]

    @cached_property
    def town_vectors(self) -> Floats:
        """The towns as unit vectors, of shape (n_towns, 3)."""
        is_town = self.kind == TOWN
        return to_unit_vectors(self.lat[is_town], self.lon[is_town])

    @cached_property
    def seat_town(self) -> Ints:
        """The index of the town whose coordinates each place has."""
        return self.find_towns_by_id(self.geonames_id)

    @cached_property
    def area_place(self) -> Ints:
        """The index of each place's region or, where it has none, of its country."""
        return np.where(self.region_place < 0, self.country_place, self.region_place)

    def find_towns_by_id(self, geonames_ids: NDArray[np.int64]) -> Ints:
        """Return the town index for each of `geonames_ids`, or -1 for an id that GeoNames has since removed."""
        town_ids = self.geonames_id[: len(self.town_vectors)]
        order = np.argsort(town_ids)
        towns = order.take(np.searchsorted(town_ids[order], geonames_ids), mode="clip")
        return np.where(town_ids[towns] == geonames_ids, towns, -1)

    def find_nearest_towns(self, vectors: Floats) -> Ints:
        """Return the index of the town nearest to each of `vectors`, which have shape (n_points, 3)."""
        _, towns = self._town_tree.query(vectors)
        return np.asarray(towns)

    def measure_km_to_nearest_town(self, lat: ArrayLike, lon: ArrayLike) -> Floats:
        """Return the chord distance from each point (`lat`, `lon`), in degrees, to its nearest town."""
        chords, _ = self._town_tree.query(to_unit_vectors(lat, lon))
        return np.asarray(chords) * EARTH_RADIUS_KM

    def reverse_geocode(
        self, lat: ArrayLike, lon: ArrayLike, city_radius_km: float = _MAX_CITY_DISTANCE_KM
    ) -> PlaceIndices:
        """Return the country, the region and the city of each point.

        The country is the one whose borders contain the point. The region is that of the nearest town in that country.

        Args:
            lat: Latitudes in degrees, of shape (n_points,); NaN or None for a missing point.
            lon: Longitudes in degrees, of shape (n_points,).
            city_radius_km: The distance within which a larger town can take precedence over the nearest.
        """
        points = np.ravel(np.asarray(lat, float) + 1j * np.asarray(lon, float))
        is_present = ~np.isnan(points)
        distinct_points, inverse = np.unique(points[is_present], return_inverse=True)
        distinct_indices = self._geocode_points(distinct_points.real, distinct_points.imag, city_radius_km)
        indices = np.full((3, len(points)), -1)
        indices[:, is_present] = distinct_indices[:, inverse]
        return PlaceIndices(*indices)

    def find_city_or_nearest_town(
        self, lat: Floats, lon: Floats, city_radius_km: float = _MAX_CITY_DISTANCE_KM
    ) -> Ints:
        """Return the index of each point's city or, where it has none, of the nearest town at any distance.

        Args:
            lat: Latitudes in degrees, of shape (n_points,).
            lon: Longitudes in degrees, of shape (n_points,).
            city_radius_km: As in `reverse_geocode`.
        """
        towns = self.reverse_geocode(lat, lon, city_radius_km).city
        is_remote = towns < 0
        towns[is_remote] = self.find_nearest_towns(to_unit_vectors(lat[is_remote], lon[is_remote]))
        return towns

    def _geocode_points(self, lat: Floats, lon: Floats, city_radius_km: float) -> Ints:
        """Return the country, region and city indices of points without NaN, with shape (3, n_points)."""
        containing_countries = self._find_containing_countries(lat, lon)
        chords, towns = self._find_candidate_towns(to_unit_vectors(lat, lon), containing_countries)
        distances_km = chords * EARTH_RADIUS_KM
        rows = np.arange(len(lat))
        is_domestic = self.country_place[towns] == containing_countries[:, None]
        nearest_columns = is_domestic.argmax(axis=1)  # at sea no town is domestic, and this is the nearest of all
        nearest_towns = towns[rows, nearest_columns]
        nearest_km = distances_km[rows, nearest_columns]
        countries = self.country_place[nearest_towns]
        regions = self.region_place[nearest_towns]

        # A town's radius grows with its population, so that a point in a city is not assigned to a district.
        relative_radii = np.sqrt(self.population[towns] + _POPULATION_SMOOTHING)
        scaled_distances = (distances_km + _DISTANCE_SMOOTHING_KM) / relative_radii
        is_same_region = self.region_place[towns] == regions[:, None]
        is_same_region &= self.country_place[towns] == countries[:, None]
        is_too_far = distances_km > np.maximum(city_radius_km, nearest_km[:, None])
        scaled_distances[~is_same_region | is_too_far] = np.inf
        best_towns = towns[rows, scaled_distances.argmin(axis=1)]
        cities = np.where(nearest_km <= _MAX_CITY_DISTANCE_KM, best_towns, -1)
        return np.where(nearest_km <= _MAX_COUNTRY_DISTANCE_KM, [countries, regions, cities], -1)

    def _find_containing_countries(self, lat: Floats, lon: Floats) -> Ints:
        """Return the index of the country that contains each point, or -1."""
        codes = find_country_codes(lat, lon)
        return np.fromiter((self._country_index_by_code.get(code, -1) for code in codes), np.intp, len(codes))

    def _find_candidate_towns(self, vectors: Floats, countries: Ints) -> tuple[Floats, Ints]:
        """Return chord lengths and indices of the towns nearest to `vectors`, both of shape (n_points, n_candidates).

        Where all of a row's towns are outside its entry of `countries`, the last is that country's nearest town.
        """
        chords, towns = self._town_tree.query(vectors, k=_CANDIDATE_TOWN_COUNT)
        has_domestic_town = (self.country_place[towns] == countries[:, None]).any(axis=1)
        is_incomplete = (countries >= 0) & ~has_domestic_town
        for country in np.unique(countries[is_incomplete]):
            rows = np.flatnonzero(is_incomplete & (countries == country))
            domestic_towns = np.flatnonzero((self.country_place == country) & (self.kind == TOWN))
            chords[rows, -1], nearest = KDTree(self.town_vectors[domestic_towns]).query(vectors[rows])
            towns[rows, -1] = domestic_towns[nearest]
        return chords, towns

    @cached_property
    def _country_index_by_code(self) -> dict[str, int]:
        return {self.country[index]: int(index) for index in np.flatnonzero(self.kind == COUNTRY)}

    @cached_property
    def _town_tree(self) -> KDTree:
        return KDTree(self.town_vectors, balanced_tree=False)


@cache
def load_places() -> Places:
    """Return the shipped table of places, which is read once in each process."""
    table = pq.ParquetFile(DATA_DIRECTORY / "places.parquet").read()
    columns = {name: table[name].to_numpy() for name in table.column_names}
    for name in ("region_place", "country_place"):
        columns[name] = columns[name].astype(np.intp)
    columns["population"] = columns["population"].astype(float)
    return Places(**columns)
