"""Passthrough columns of pages keep their values and types."""

import datetime
import decimal
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import DEFAULTS, read_with, write_json_lines

from wherefrom.pages.bayes.page_counts import PageCounts
from wherefrom.pages.readers.files import PageReader
from wherefrom.pages.readers.frames import extract_frame_features, read_features
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.frames import select_passthrough_columns, union_with_passthrough
from wherefrom.runtime.readers.passthrough import encode_passthrough_objects, unify_schemas
from wherefrom.runtime.spark.engine import collect_arrow

TIMESTAMP = datetime.datetime(2020, 2, 10, 1, 2, 3, 456789)
TYPED_TABLE = pa.table(
    {
        "url": ["http://a.de/"],
        "text": ['  Die Straßen der Stadt waren gestern wegen des "großen" Festes gesperrt.\n'],
        "language": pa.array([7], pa.int16()),
        "clues": [[1.5, float("inf"), None]],
        "big": [2**63 - 1],
        "a.b": pa.array([0.1], pa.float32()),
        "raw": [b"\0\xff"],
        "price": [decimal.Decimal("12345678901234567890.10")],
        "day": [TIMESTAMP.date()],
        "local": [TIMESTAMP],
        "instant": pa.array([TIMESTAMP], pa.timestamp("us", "UTC")),
        "meta": [{"seen": True, "tags": [{"n": 1}], "none": ""}],
        "counts": pa.array([[("x", 1)]], pa.map_(pa.string(), pa.int32())),
    }
)


def read_with_all_columns(workspace, path):
    inputs = workspace.find_inputs(path)
    return read_features(workspace, inputs, keep=["*"], with_clues=False, load_counts=PageCounts.load)


def select_passthrough(features, *names):
    column_by_name = select_passthrough_columns(features, names, ["tld"])
    return features.select(*(column.alias(name) for name, column in column_by_name.items()))


def test_passthrough_round_trips_from_parquet_and_frames(spark, workspace, tmp_path):
    path = tmp_path / "pages.parquet"
    pq.write_table(TYPED_TABLE, path)
    frame = spark.read.parquet(str(path))
    expected = collect_arrow(frame).to_pylist()
    file_features = read_with_all_columns(workspace, path)
    frame_features = extract_frame_features(frame, DEFAULTS, keep=["*"])
    union_features = union_with_passthrough([file_features.limit(0), frame_features])
    for features in (file_features, frame_features, union_features):
        passthrough = select_passthrough(features, "*")
        assert passthrough.dtypes == frame.dtypes
        assert collect_arrow(passthrough).to_pylist() == expected
    assert select_passthrough(file_features, "META.seen", "tld").first().asDict() == {"META.seen": True, "tld": "de"}
    with pytest.raises(UserError, match="no column absent"):
        select_passthrough(file_features, "absent")


def test_json_passthrough_types_are_unified_across_files(workspace, tmp_path):
    first_record = {"url": "a.de", "n": 1, "mixed": 1, "meta": {"x": []}, "none": None, "empty": {}}
    second_record = {"url": "b.de", "n": 2.5, "mixed": {"k": 1}, "meta": {"x": [1], "y": "z"}, "N": 3}
    write_json_lines(tmp_path / "a", [first_record])
    write_json_lines(tmp_path / "b", [second_record])
    passthrough = select_passthrough(read_with_all_columns(workspace, tmp_path), "*")
    assert passthrough.columns == ["url", "n", "mixed", "meta", "none", "empty", "N_6"]
    assert passthrough.orderBy("url").collect() == [
        ("a.de", 1.0, "1", ([], None), None, "{}", None),
        ("b.de", 2.5, '{"k":1}', ([1], "z"), None, None, 3),
    ]


def test_passthrough_changes_no_feature(tmp_path):
    path = tmp_path / "pages.parquet"
    pq.write_table(TYPED_TABLE, path)
    (expected,), _ = read_with(PageReader(DEFAULTS), path)
    (row,), _ = read_with(PageReader(DEFAULTS, keep=["language", "clues", "meta.tags"]), path)
    passthrough = json.loads(row.pop("kept"))
    assert passthrough == {"language": 7, "clues": [1.5, float("inf"), None], "meta.tags": [{"n": 1}]}
    assert row == expected
    assert row["language"] == "de"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, 1], pa.int64()),
        ([1, 0.5], pa.float64()),
        ([1, "a"], pa.string()),
        ([True, 1], pa.string()),
        ([0.5, True], pa.string()),
        ([[1], "ab"], pa.string()),
        ([{"a": 1, "b": [1]}, {"a": "x", "b": [0.5]}], pa.struct({"a": pa.string(), "b": pa.list_(pa.float64())})),
        ([dict.fromkeys(map(str, range(start, start + 1500)), 1) for start in (0, 1500)], pa.string()),
        ([2**70, 1], pa.string()),
        ([[], [1]], pa.list_(pa.int64())),
        ([{"a": 1}, {"A": 1}], pa.string()),
        ([{"a": 1}, {"b": None}], pa.struct({"a": pa.int64(), "b": pa.null()})),
    ],
)
def test_passthrough_type_is_independent_of_batching(values, expected):
    rows = [{"x": value} for value in values]
    _, schema = encode_passthrough_objects(rows)
    assert schema.types == [expected]
    row_schemas = [encode_passthrough_objects([row])[1] for row in rows]
    assert unify_schemas(*row_schemas).types == [expected]
