"""The country that contains a point."""

import numpy as np
import pytest

from wherefrom.geo.borders import find_country_codes
from wherefrom.geo.places import TOWN, load_places

BORDER_TOLERANCE_KM = 3
# GeoNames' country and the time zone's, where they differ further than the tolerance from a border.
DISPUTED_COUNTRY_PAIRS = {
    ("AE", "IR"),
    ("IL", "PS"),
    ("IN", "PK"),
    ("MA", "EH"),
    ("SD", "SS"),
    ("SY", "IL"),
    ("VN", "CN"),
}
# Two towns with wrong coordinates in GeoNames, and a British base on Cyprus that has no ISO 3166 code.
EXEMPT_TOWNS = {"Sarupathar", "Çey", "Dhekelia"}


def find_countries(lat, lon):
    indices = load_places().reverse_geocode(lat, lon).country
    return np.where(indices >= 0, load_places().country[indices], None)


def find_surrounding_countries(lat, lon, radius_km):
    angles = np.linspace(0, 2 * np.pi, 32)
    degrees = radius_km / 111
    circle_lat = lat + degrees * np.sin(angles)
    circle_lon = lon + degrees * np.cos(angles) / np.cos(np.radians(lat))
    return set(find_country_codes(circle_lat, circle_lon))


def test_every_town_geocodes_to_its_country():
    places = load_places()
    towns = np.flatnonzero(places.kind == TOWN)
    actual = find_countries(places.lat[towns], places.lon[towns])
    mismatches = towns[actual != places.country[towns]]
    unexplained = set()
    for town in mismatches:
        expected = places.country[town]
        is_disputed = (expected, actual[town]) in DISPUTED_COUNTRY_PAIRS
        is_near_border = expected in find_surrounding_countries(places.lat[town], places.lon[town], BORDER_TOLERANCE_KM)
        if not is_disputed and not is_near_border:
            unexplained.add(places.name[town])
    assert unexplained == EXEMPT_TOWNS
    assert len(mismatches) <= 62
    assert "XK" not in places.country[mismatches]


@pytest.mark.parametrize(
    ("lat", "lon", "expected"),
    [
        pytest.param(42.6727, 21.1669, "XK", id="Pristina"),
        pytest.param(43.1039, 20.8028, "XK", id="Leposavic"),
        pytest.param(41.95, 20.66, "XK", id="Gora, between Albania and North Macedonia"),
        pytest.param(42.3092, 21.6499, "RS", id="Presevo"),
        pytest.param(43.2856, 20.6135, "RS", id="Raska"),
        pytest.param(42.99, 21.28, "RS", id="Serbian countryside near Podujevo"),
        pytest.param(42.0769, 20.4219, "AL", id="Kukes"),
        pytest.param(19.39795, 104.15239, "VN", id="Muong Xen"),
        pytest.param(18.3609, 103.6464, "TH", id="Bueng Kan"),
        pytest.param(17.9667, 102.6, "LA", id="Vientiane"),
        pytest.param(70.9221, -8.7187, "SJ", id="Jan Mayen"),
        pytest.param(19.9158, -75.1439, "CU", id="Guantanamo Bay"),
        pytest.param(22.2, 113.545, "MO", id="Macau"),
    ],
)
def test_time_zone_spanning_countries_is_split_at_border(lat, lon, expected):
    assert find_countries([lat], [lon]).tolist() == [expected]


def test_point_keeps_its_country_when_nearest_towns_are_abroad():
    assert find_countries([23.95], [-80.35]).tolist() == ["BS"]  # Cay Sal Bank, between Cuba and Florida
