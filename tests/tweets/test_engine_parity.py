"""Spark and Arrow build the same documents and counts from the same records."""

import random

import pyarrow as pa
import pytest
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import load_settings
from wherefrom.tweets.corpus.assembly import assemble_corpus
from wherefrom.tweets.corpus.in_memory.assembly import assemble_documents
from wherefrom.tweets.corpus.in_memory.spark_hash import compute_xxhash64
from wherefrom.tweets.corpus.users import build_documents
from wherefrom.tweets.readers.rows import compute_record_statistics
from wherefrom.tweets.schema import RECORD_SCHEMA

SEED = 0
POST_COUNT = 900
USER_COUNT = 60
SETTINGS = load_settings(overrides=["input.max_posts_per_user=12"])
TIMES = [None, *(1_700_000_000_000 + hour * 3_600_000 for hour in range(3))]
LOCATIONS = [None, "Leeds", "Zürich", "ÜT: 47.528,-122.197", "40.7128° N, 74.0060° W"]
LAT_LON_PAIRS = [(40.71, -74.01), (34.05, -118.24), (53.8, -1.55), (41.9, 12.5)]
NOTICES = [
    *({"kind": "delete", "post_id": post_id} for post_id in ("3", "t1_4", "t1_5", "at://did:plc:a/post/6")),
    {"kind": "earlier_version", "post_id": "7"},
    {"kind": "local_delete", "post_id": "8"},
    {"kind": "drop", "post_id": "9"},
    {"kind": "user_suspend", "user_id": "3"},
    {"kind": "user_protect", "user_id": "4"},
    {"kind": "user_opt_out", "user_id": "reddit:5"},
    {"kind": "user_delete", "user_id": "1153@m.example"},
    {"kind": "user_inactive", "user_id": "absent", "time": TIMES[1]},
    {"kind": "undo_user_inactive", "user_id": "absent", "time": TIMES[2]},
    {"kind": "undo_user_suspend", "user_id": "6", "time": TIMES[2]},
]
REFERENCED_RECORDS = [
    {"kind": "place", "place_id": "p1", "lat": 53.8, "lon": -1.5},
    {"kind": "place", "place_id": "p1", "lat": 53.8, "lon": -1.4},
    {"kind": "place", "place_id": "p2"},
    {"kind": "archive_owner", "user_id": "9", "post_id": "900"},
    {"kind": "archive_owner", "user_id": "9", "post_id": "901"},
    {"user_id": "ann@m.example", "post_id": "https://m.example/ap/users/1153/statuses/1", "text": "numeric actor"},
    *({"user_id": "77", "post_id": "77", "text": text, "may_share_id": True} for text in ("row 77", "another row 77")),
]


def generate_user_id(rng):
    number = rng.randrange(USER_COUNT)
    return rng.choice(["", "", "x", "reddit:"]) + str(number) if number < 10 else str(number)


def generate_post_id(rng):
    prefix = rng.choice(["", "", "x", "t1_", "at://did:plc:a/post/", "100000000000000"])
    return f"{prefix}{rng.randrange(14)}"


def generate_post(rng):
    """Return a post drawn from few values, so that duplicates and ties are frequent."""
    user_id = generate_user_id(rng)
    post = {
        "user_id": user_id,
        "post_id": generate_post_id(rng) if rng.random() < 0.7 else None,
        "text": rng.choice("abcd") * rng.choice([3, 45]) + rng.choice("éü"),
        "handle": rng.choice([None, f"Name{user_id}"]),
        "location": rng.choice(LOCATIONS),
        "language": rng.choice([None, "en", "de"]),
        "links": rng.choice([None, "a.example", "a.example @Name8"]),
        "community": rng.choice([None, "leeds"]),
        "time": rng.choice(TIMES),
        "local_id": rng.choice([None, None, str(rng.randrange(14))]),
        "may_share_id": rng.choice([None, False, True]),
        "parent_id": rng.choice([None, generate_post_id(rng)]),
    }
    lat, lon = rng.choice(LAT_LON_PAIRS)
    variants = [
        {},
        {},
        {"lat": lat, "lon": lon},
        {"lat": lon, "lon": lat, "pair_style": "typed"},
        {"lat": lon, "lon": lat, "pair_style": "array"},
        {"place_id": rng.choice(["p1", "p2", "p3"])},
        {"text": f"RT @{rng.choice(['name', 'u/', ''])}{rng.randrange(10)}: hi"},
        {"original_post_id": generate_post_id(rng)},
        {"original_local_id": str(rng.randrange(14))},
        {"original_user_id": generate_user_id(rng)},
    ]
    return post | rng.choice(variants)


def generate_profile(rng):
    profile = {"kind": "profile", "user_id": generate_user_id(rng), "text": "", "time": rng.choice(TIMES)}
    return profile | {"location": rng.choice(LOCATIONS), "name": rng.choice([None, "Ann", "Bob"])}


def generate_records(seed):
    rng = random.Random(seed)
    posts = [generate_post(rng) for _ in range(POST_COUNT)]
    edited_copies = [post | {"location": rng.choice(LOCATIONS), "language": "fr"} for post in posts[::4]]
    profiles = [generate_profile(rng) for _ in range(USER_COUNT // 2)]
    records = [*posts, *edited_copies, *profiles, *NOTICES, *REFERENCED_RECORDS]
    rng.shuffle(records)
    return pa.RecordBatch.from_pylist(records, RECORD_SCHEMA)


def count_rows(records):
    counts = Tally()
    counts.add_used(sum(kind in (None, "profile") for kind in records["kind"].to_pylist()))
    return counts


@pytest.mark.slow
def test_spark_and_arrow_build_equal_documents(spark):
    records = generate_records(SEED)
    arrow_counts = count_rows(records)
    arrow_documents = assemble_documents(pa.table(records), SETTINGS, arrow_counts)

    spark_counts = count_rows(records)
    statistics = InputStatistics()
    statistics.add_counts(compute_record_statistics(records))
    frame = spark.createDataFrame(records.to_pylist(), from_arrow_schema(RECORD_SCHEMA))
    users = assemble_corpus([frame], statistics, spark_counts, SETTINGS).users
    expected = {row.key: row.asDict() for row in build_documents(users).collect()}

    assert {row["key"]: row for row in arrow_documents.to_pylist()} == expected
    assert arrow_counts.to_totals() == spark_counts.to_totals()
    withdrawal_reasons = {"withdrawn_user", "deleted_post", "retweet_of_withdrawn_user", "retweet_of_deleted_post"}
    assert set(spark_counts.skipped) == {"profile", "duplicate_post", "over_user_limit", *withdrawal_reasons}


@pytest.mark.parametrize(
    ("columns", "expected_hash"),
    [
        ([pa.array(["ABC"]), pa.nulls(1, pa.string())], 4105715581806190027),
        ([pa.array(["Spark"]), pa.array([123], pa.int32()), pa.array([2], pa.int32())], 5602566077635097486),
    ],
)
def test_xxhash64_equals_examples_in_spark_documentation(columns, expected_hash):
    assert compute_xxhash64(columns).tolist() == [expected_hash]
