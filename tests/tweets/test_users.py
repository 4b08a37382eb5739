"""Aggregation of posts into users: duplicates, the post limit, the medoid, and coordinates."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from samples import DEFAULTS

from wherefrom.geo.sphere import compute_haversine_km, find_medoid
from wherefrom.runtime.batching import split_by_count
from wherefrom.tweets.corpus import aggregation
from wherefrom.tweets.corpus.frames import read_users_from_frame
from wherefrom.tweets.corpus.in_memory import build_documents_from_table
from wherefrom.tweets.corpus.typed_coordinates import parse_typed_coordinates
from wherefrom.tweets.corpus.users import build_documents
from wherefrom.tweets.schema import POST_SCHEMA

POINTS = st.tuples(st.floats(-89, 89), st.floats(-180, 180))
USER_AND_POST_IDS = st.tuples(st.sampled_from("abc"), st.sampled_from([None, *"123456"]))
MAX_POSTS_PER_USER = 3
EXPECTED_POINTS_BY_LOCATION = {
    "ÜT: 47.528,-122.197": (47.528, -122.197),
    "Sydney,−33.8688, 151.2093": (-33.8688, 151.2093),
    "-122.4194, 37.7749": None,
    "139.6917, 35.6895": None,
    "40.7128, 74.0060 W": None,
    "40.7128° N, 74.0060° W": None,
    "S 33.8688 151.2093": None,
    "Lat 40.7128 Lon -74.0060": None,
    "40,712800,-74,006000": None,
    "Pop. 10.000/20.000": None,
}


@given(st.lists(USER_AND_POST_IDS, min_size=1), st.integers(1, 4))
def test_post_selection_drops_duplicates_and_oldest_posts_at_any_batch_size(posts, batch_size):
    posts.sort(key=lambda post: (post[0], -int(post[1] or 0)))
    records = [{"user_id": user_id, "post_id": post_id, "text": "x"} for user_id, post_id in posts]
    rows = pa.RecordBatch.from_pylist(records, POST_SCHEMA)
    batches = (rows[batch_slice] for batch_slice in split_by_count(len(rows), batch_size))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(aggregation, "_MIN_BATCH_BYTES", batch_size * 100)
        selected_batches, count_arrays = zip(
            *aggregation._select_posts_by_user(batches, MAX_POSTS_PER_USER), strict=True
        )

    selected_posts = [(row["user_id"], row["post_id"]) for row in pa.concat_batches(selected_batches).to_pylist()]
    user_ids = sorted({user_id for user_id, _ in posts})
    for user_id, drop_counts in zip(user_ids, np.concatenate(count_arrays).tolist(), strict=True):
        user_posts = [post for post in posts if post[0] == user_id]
        distinct = [post for index, post in enumerate(user_posts) if post[1] is None or post not in user_posts[:index]]
        assert [post for post in selected_posts if post[0] == user_id] == distinct[:MAX_POSTS_PER_USER]
        assert drop_counts == [len(user_posts) - len(distinct), len(distinct[MAX_POSTS_PER_USER:])]


@given(st.lists(POINTS, min_size=1, max_size=8))
def test_medoid_equals_brute_force(points):
    lat, lon = np.array(points).T
    min_total_km = min(compute_haversine_km(*point, lat, lon).sum() for point in points)
    medoid = find_medoid(lat, lon)
    assert compute_haversine_km(*medoid, lat, lon).sum() == pytest.approx(min_total_km, abs=0.02)


@given(POINTS, POINTS)
def test_haversine_distance_equals_pyproj_on_a_sphere(start, end):
    sphere = Geod(a=6371000, b=6371000)
    _, _, expected_metres = sphere.inv(start[1], start[0], end[1], end[0])
    assert compute_haversine_km(*start, *end) == pytest.approx(expected_metres / 1000, abs=1e-3)


def test_typed_coordinates_are_parsed_only_if_unambiguous():
    points = parse_typed_coordinates(pa.array([*EXPECTED_POINTS_BY_LOCATION, None]))
    expected = [point or (np.nan, np.nan) for point in (*EXPECTED_POINTS_BY_LOCATION.values(), None)]
    np.testing.assert_equal(points, np.array(expected))


def test_typed_coordinates_are_moved_out_of_location_by_both_engines(spark):
    locations = list(EXPECTED_POINTS_BY_LOCATION)
    table = pa.table({"user": [f"{index:02}" for index in range(len(locations))], "location": locations})

    arrow_documents = build_documents_from_table(table, DEFAULTS).to_pylist()
    spark_users = read_users_from_frame(spark.createDataFrame(table.to_pandas()), DEFAULTS)
    spark_documents = build_documents(spark_users).orderBy("key").collect()

    assert [row.asDict() for row in spark_documents] == arrow_documents
    expected = [point or (None, None) for point in EXPECTED_POINTS_BY_LOCATION.values()]
    assert [(row["typed_lat"], row["typed_lon"]) for row in arrow_documents] == expected
    assert [row for row in arrow_documents if row["lat"] or any(map(str.isdigit, row["location"]))] == []


def test_pair_order_is_equal_in_all_partitions(spark):
    # Read as lon-lat, Moscow's pair is a town in Iran.
    points = [[40.71, -74.01], [41.9, 12.5], [34.05, -118.24], [55.75, 37.6]]
    rows = [(str(index), "hello", point) for index, point in enumerate(points)]
    frame = spark.sparkContext.parallelize(rows, 4).toDF("user string, text string, coordinates array<double>")
    users = read_users_from_frame(frame, DEFAULTS).orderBy("user_id").collect()
    assert [[user.lat, user.lon] for user in users] == points
