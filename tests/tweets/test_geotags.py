"""Geotags in table columns, JSON objects and GeoParquet."""

import json
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import DEFAULTS, read_posts, write_json_lines

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.settings import load_settings
from wherefrom.tweets.corpus.in_memory import build_documents_from_table
from wherefrom.tweets.readers.geotags.parsing import parse_coordinates, resolve_point

LYON = (45.76, 4.84)
RING = [[4.74, 45.66], [4.74, 45.86], [4.94, 45.86], [4.94, 45.66]]
WKB = struct.pack("<BIdd", 1, 1, 4.84, 45.76)


def read_points(settings=DEFAULTS, **columns):
    table = pa.table(columns)
    documents = build_documents_from_table(table.append_column("text", pa.repeat("hello", len(table))), settings)
    return [(row["lat"], row["lon"]) for row in documents.to_pylist()]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("coordinates", "45.76, 4.84"),
        ("coordinates", "4.84, 45.76"),  # the other order would be in the ocean
        ("coordinates", "(45.76, 4.84, 170)"),
        ("coordinates", "[4.84, 45.76]"),
        ("coordinates", "['4.84', '45.76']"),
        ("coordinates", "45,76; 4,84"),
        ("coordinates", "45.76°, 4.84°"),
        ("coordinates", "45°45'36\"N 4°50'24\"E"),
        ("coordinates", "{'longitude': 4.84, 'latitude': 45.76}"),
        ("coordinates", "Coordinates(longitude=4.84, latitude=45.76)"),
        ("geometry", '{"type": "Point", "coordinates": [4.84, 45.76]}'),
        ("geometry", "POINT (4.84 45.76)"),
        ("geometry", "SRID=4326;POLYGON((4.74 45.66, 4.74 45.86, 4.94 45.86, 4.74 45.66))"),
        ("geometry", {"x": 4.84, "y": 45.76}),
        ("geometry", WKB),
        ("geometry", struct.pack(">BIddd", 0, 1001, 4.84, 45.76, 170)),
        ("geometry", struct.pack("<BIII8d", 1, 3, 1, 4, *(number for corner in RING for number in corner))),
        ("geom", struct.pack("<BIIdd", 1, 0x20000001, 4326, 4.84, 45.76).hex()),
        ("geo", "{'type': 'Point', 'coordinates': [45.76, 4.84]}"),
        ("geo", '{"coordinates": {"type": "Point", "coordinates": [4.84, 45.76]}}'),
        ("bbox", "[4.74, 45.66, 4.94, 45.86]"),
        ("bounding_box", json.dumps({"type": "Polygon", "coordinates": [RING]})),
    ],
)
def test_geotag_is_read_from_table_column(column, value):
    assert read_points(**{column: [value]}) == [pytest.approx(LYON)]


@pytest.mark.parametrize(
    "value",
    [
        *("Level 2 Grade 5", "2 5", "51.5074,-0.1278,300km", "12.5 km, 3.5 h", "1.2.3.4", "45.7N 4.8N"),
        *("SRID=3857;POINT(12.5 30.5)", "LINESTRING (4.8 45.7, 4.9 45.8)", "[0, 0]", "[-10, 35, 30, 60]"),
        *("lat=33.9S lon=151.2E", "Lat: 40°42'N Long: 74°0'W", "lat: 53,8 lon: -1,5"),
        "8.1 8.4 8.4 8.1 8.8 8.8 9.0 9.0",  # four longitudes, and then four latitudes
    ],
)
def test_partly_parseable_value_is_no_geotag(value):
    assert read_points(geotag=[value], place_type=["city"]) == [(None, None)]


POINT_TEMPLATES = "{lat}, {lon}", "{lat};{lon}", "({lat} {lon})", "lat: {lat} lng: {lon}", "POINT({lon} {lat})"


@given(st.floats(-90, 90), st.floats(0.5, 180), st.sampled_from(POINT_TEMPLATES))
def test_formatted_point_round_trips(lat, lon, template):
    numbers, lon_first = parse_coordinates(template.format(lat=lat, lon=lon))
    assert resolve_point(numbers, bool(lon_first)) == (lat, lon)


def test_dash_is_read_as_minus_sign():
    assert read_points(geotag=["lat –33.9, lon 18.4"]) == [(-33.9, 18.4)]


def test_object_with_only_latitude_does_not_fail_file(tmp_path):
    without_point, without_lon = {"user": "a", "text": "x"}, {"user": "b", "text": "y", "lat": 3}
    rows, tally = read_posts(write_json_lines(tmp_path / "posts", [without_point, without_lon]))
    assert ([row["lat"] for row in rows], tally.warnings) == ([None, None], {"unusable_geotag": 1})
    with pytest.raises(UserError, match="no lon"):
        read_posts(write_json_lines(tmp_path / "posts", [without_lon, without_lon]))


def test_coordinate_is_parsed_or_counted_as_warning(tmp_path):
    lines = "a;(33,9);１８．４\nb;33.9-;18.4\nc;33°54'S;18°24'E\nd;about 3;4\ne;95;4\nf;;\ng;0;0\n"
    (tmp_path / "posts").write_text("text;Latitude;LNG\n" + lines)
    rows, tally = read_posts(tmp_path / "posts")
    assert [(row["lat"], row["lon"]) for row in rows] == [(-33.9, 18.4)] * 3 + [(None, None)] * 4
    assert tally.warnings == {"unusable_geotag": 2}


def test_pair_order_is_inferred_once_or_set_or_raises():
    moscow, america = [55.75, 37.6], [[40.71, -74.01], [34.05, -118.24], [41.88, -87.63]]
    assert read_points(coordinates=[moscow, *america])[0] == (55.75, 37.6)
    assert read_points(coordinates=[moscow, *(pair[::-1] for pair in america)])[0] == (37.6, 55.75)
    assert read_points(load_settings(overrides=["input.pair_order=lat-lon"]), coordinates=[moscow]) == [(55.75, 37.6)]
    with pytest.raises(UserError, match=r"input\.pair_order"):
        read_points(coordinates=[*america, *(pair[::-1] for pair in america)])


def test_geoparquet_uses_primary_column_and_requires_degrees(tmp_path):
    def read_with_crs(crs):
        metadata = {"geo": json.dumps({"primary_column": "where", "columns": {"where": {"crs": crs}}})}
        pq.write_table(pa.table({"text": ["a"], "where": [WKB]}, metadata=metadata), tmp_path / "posts")
        return read_posts(tmp_path / "posts")[0][0]

    assert read_with_crs({"type": "GeographicCRS"})["lat"] == 45.76
    with pytest.raises(UserError, match="Pseudo-Mercator"):
        read_with_crs({"type": "ProjectedCRS", "name": "WGS 84 / Pseudo-Mercator"})


def test_geometry_column_beside_tweets_is_their_geotag():
    assert read_points(user=[{"screen_name": "ann"}], geometry=[WKB]) == [LYON]


def test_named_coordinates_are_read_under_any_json_key(tmp_path):
    geotags = [{name: {"lat": 45.76, "lon": 4.84}} for name in ("geo", "coordinates", "location")]
    for user in ({"id": 5}, {"screen_name": "a"}):
        posts = [{"text": "a", "user": user} | geotag for geotag in [*geotags, {"geotag": "lat 45.76 lon 4.84"}]]
        rows, _ = read_posts(write_json_lines(tmp_path / "posts", posts))
        assert [(row["lat"], row["lon"], row["location"]) for row in rows] == [(*LYON, None)] * 4
