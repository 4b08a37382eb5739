"""Reverse geocoding, and the shipped table of places."""

import numpy as np

from wherefrom.geo.places import REGION, load_places


def geocode_to_names(lat, lon):
    """Return [country, region, city] for each point."""
    places = load_places()
    indices = np.array(places.reverse_geocode(lat, lon)).T
    return np.where(indices >= 0, places.name[indices], None).tolist()


def test_reverse_geocode_prefers_city_to_district():
    assert geocode_to_names([48.87, 40.75, 47.56], [2.30, -73.99, 7.59]) == [
        ["France", "Île-de-France", "Paris"],
        ["United States", "New York", "New York City"],
        ["Switzerland", "Basel-City", "Basel"],
    ]


def test_reverse_geocode_ignores_nearer_town_across_border():
    places = load_places()
    for indices in places.reverse_geocode([32.552, 42.320, 48.573], [-117.043, -83.040, 7.795]):
        assert places.country[indices].tolist() == ["US", "CA", "FR"]


def test_reverse_geocode_finds_nothing_for_missing_point_or_open_sea():
    assert geocode_to_names([None, -40.0], [None, -130.0]) == [[None] * 3] * 2
    assert geocode_to_names([], []) == []


def test_regions_have_distinct_iso_codes():
    places = load_places()
    regions = np.flatnonzero(places.kind == REGION)
    code_by_name = {(places.country[index], places.name[index]): places.iso_code[index] for index in regions}
    expected = {
        ("US", "Texas"): "US-TX",
        ("DE", "Bavaria"): "DE-BY",
        ("ES", "Valencia"): "ES-VC",
        ("JP", "Tokyo"): "JP-13",
    }
    assert {name: code_by_name[name] for name in expected} == expected
    codes = [code for code in places.iso_code[regions] if code]
    assert len(set(codes)) == len(codes) > 0.9 * len(regions)


def test_find_towns_by_id_marks_unknown_id():
    places = load_places()
    berlin = np.flatnonzero(places.name == "Berlin")[0]
    assert places.find_towns_by_id(np.array([2950159, 1])).tolist() == [berlin, -1]
