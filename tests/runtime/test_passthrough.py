"""Passthrough values survive a round trip through every output format."""

import base64
import csv
import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import DEFAULTS, read_with

from wherefrom.pages.readers.files import PageReader
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.formulas import unescape_formula
from wherefrom.runtime.readers.frames import decode_passthrough, encode_passthrough
from wherefrom.runtime.readers.passthrough import (
    LARGE_INTEGER,
    PASSTHROUGH,
    describe_conversions,
    encode_passthrough_arrays,
    encode_passthrough_objects,
    rename_collisions,
    unify_schemas,
)
from wherefrom.runtime.writers.tables import write_rows

ROW_COUNT = 30
TIMES = [
    datetime(1, 1, 1),
    datetime(1582, 10, 10),
    datetime(1880, 1, 1, 0, 0, 0, 1),
    datetime(9999, 12, 31, 23, 59, 59, 999999),
]
TEXTS = [
    "NA",
    " a ",
    "=1+1",
    "'=1+1",
    "'tis",
    "-A1",
    "--owl--",
    "-1\n",
    "a\rb",
    "a\r\nb",
    '"a",\\',
    "#",
    "東京😀",
    "\\",
]
LEAF_VALUES = {
    pa.bool_(): [True, False],
    pa.int8(): [-128, 127],
    pa.int64(): [-(2**63), 2**63 - 1, 0],
    pa.uint64(): [2**64 - 1, 0],
    pa.float32(): [0.1, 1e-40, 3e38, float("nan")],
    pa.float64(): [float("nan"), float("-inf"), -0.0, 5e-324, 0.1 + 0.2],
    pa.decimal128(38, 10): [Decimal("1E-10"), Decimal(0), Decimal("-" + "9" * 28 + ".0123456789")],
    pa.binary(): [b"\xfb\xff", b"\0" * 100],
    pa.string(): TEXTS,
    pa.date32(): [time.date() for time in TIMES],
    pa.timestamp("us"): TIMES,
    pa.timestamp("us", "UTC"): [time.replace(tzinfo=UTC) for time in TIMES],
    pa.timestamp("ms", "Asia/Tokyo"): [time.replace(tzinfo=UTC, microsecond=0) for time in TIMES],
    pa.timestamp("ns"): [datetime(2020, 1, 2, 3, 4, 5, 678901)],
    pa.timestamp("ns", "Europe/Paris"): [pd.Timestamp(1_600_000_000_123_456_789, tz="UTC"), pd.Timestamp(0, tz="UTC")],
}


def generate_type(generator, leaf, depth):
    if not depth:
        return leaf
    child = generate_type(generator, leaf, depth - 1)
    return generator.choice([pa.list_(child), pa.struct({"a.b": child, "n": pa.int8()}), pa.map_(pa.string(), child)])


def generate_value(generator, data_type):
    if generator.random() < 0.15:
        return None
    if pa.types.is_struct(data_type):
        return {field.name: generate_value(generator, field.type) for field in data_type}
    if pa.types.is_map(data_type):
        return [(key, generate_value(generator, data_type.item_type)) for key in generator.sample(TEXTS, 2)]
    if pa.types.is_list(data_type):
        return [generate_value(generator, data_type.value_type) for _ in range(generator.randrange(3))]
    return generator.choice(LEAF_VALUES[data_type])


def normalize_value(value, data_type):
    """Return one comparable form of a value of the input type `kind`, whether it is typed or text."""
    if value is None:
        return None
    if pa.types.is_nested(data_type) and isinstance(value, str):
        value = json.loads(value, parse_float=str)
    if pa.types.is_struct(data_type):
        return {field.name: normalize_value(value[field.name], field.type) for field in data_type}
    if pa.types.is_map(data_type):
        return {key: normalize_value(item, data_type.item_type) for key, item in dict(value).items()}
    if pa.types.is_list(data_type):
        return [normalize_value(item, data_type.value_type) for item in value]
    if pa.types.is_timestamp(data_type):
        if data_type.unit == "ns":
            return pd.Timestamp(value)
        return datetime.fromisoformat(value) if isinstance(value, str) else value
    if pa.types.is_floating(data_type):
        return repr(pa.scalar(float(value), data_type).as_py())
    if pa.types.is_binary(data_type):
        return base64.b64decode(value) if isinstance(value, str) else value
    if pa.types.is_decimal(data_type) or pa.types.is_integer(data_type):
        return Decimal(value)
    return str(value).lower() if pa.types.is_boolean(data_type) else str(value)


def read_rows(directory, output_format):
    (path,) = directory.glob("part-*")
    if output_format == "parquet":
        return pq.read_table(path).to_pylist()
    with path.open(newline="") as file:
        if output_format == "csv":
            return [
                {name: unescape_formula(value) or None for name, value in row.items()} for row in csv.DictReader(file)
            ]
        if output_format == "jsonl":
            return [json.loads(line, parse_float=str) for line in file]
        return [feature["properties"] for feature in json.load(file, parse_float=str)["features"]]


@pytest.fixture(scope="module")
def generated_input():
    """Return a table after a round trip through Parquet, and its original rows and schema."""
    generator = random.Random(25)
    data_types = [generate_type(generator, leaf, depth) for leaf in LEAF_VALUES for depth in (0, 2)]
    schema = pa.schema((f"c{index}", data_type) for index, data_type in enumerate(data_types))
    rows = [{field.name: generate_value(generator, field.type) for field in schema} for _ in range(ROW_COUNT)]
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, schema), buffer)
    return pq.read_table(pa.BufferReader(buffer.getvalue())), rows, schema


@pytest.mark.parametrize("output_format", ["parquet", "csv", "jsonl", "geojson"])
def test_generated_values_round_trip(spark, generated_input, tmp_path, output_format):
    table, expected_rows, schema = generated_input
    batches = [table.slice(start, 10) for start in range(0, ROW_COUNT, 10)]
    encoded = [encode_passthrough_arrays(dict(zip(schema.names, batch.columns, strict=True)), 10) for batch in batches]
    types = unify_schemas(unify_schemas(encoded[0][1], encoded[1][1]), encoded[2][1])
    passthrough = [text for array, _ in encoded for text in array.to_pylist()]
    frame = spark.createDataFrame(
        pd.DataFrame({"index": range(ROW_COUNT), "lat": 1.0, "lon": 2.0, PASSTHROUGH: passthrough})
    )
    frame = decode_passthrough(frame, types)
    frame = decode_passthrough(encode_passthrough(frame), types)  # as in a union with a stored table
    write_rows(frame.select("index", "lat", "lon", f"{PASSTHROUGH}.*"), str(tmp_path), output_format)
    actual_rows = sorted(read_rows(tmp_path, output_format), key=lambda row: int(row["index"]))
    for field in schema:
        actual = [normalize_value(row[field.name], field.type) for row in actual_rows]
        assert actual == [normalize_value(row[field.name], field.type) for row in expected_rows], field.type


@pytest.mark.parametrize(
    ("array", "expected_value", "expected_message"),
    [
        (pa.array([1], pa.timestamp("ns")), "1970-01-01T00:00:00.000000001", "nanoseconds"),
        (pa.array([0], pa.timestamp("s", "Asia/Tokyo")), "1970-01-01T00:00:00+00:00", "Asia/Tokyo"),
        (pa.array([1], pa.time64("ns")), "00:00:00.000000001", "time64"),
        (pa.array([Decimal(10**40)], pa.decimal256(50)), str(10**40), "decimal256"),
        (pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8())), [["a", 1], ["a", 2]], "repeated key"),
        (pa.array([[(7, 1)]], pa.map_(pa.int8(), pa.int8())), {"7": 1}, "map keys"),
    ],
)
def test_conversion_is_lossless_and_reported(array, expected_value, expected_message):
    passthrough, schema = encode_passthrough_arrays({"x": array}, 1)
    assert json.loads(passthrough[0].as_py()) == {"x": expected_value}
    (message,) = describe_conversions(unify_schemas(pa.schema([]), schema))
    assert "column x " in message
    assert expected_message in message


def test_date_out_of_range_error_names_column():
    with pytest.raises(UserError, match="column expiry has a date outside"):
        encode_passthrough_arrays({"expiry": pa.array([2**31 - 1], pa.date32())}, 1)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([2**53 + 1, 0.5], pa.string()), ([2**53 + 1, 1], LARGE_INTEGER), ([2**53, 0.5], pa.float64())],
)
def test_large_integer_never_widens_to_double(values, expected):
    assert encode_passthrough_objects([{"x": value} for value in values])[1].types == [expected]
    object_schemas = [encode_passthrough_objects([{"x": value}])[1] for value in values]
    assert unify_schemas(*object_schemas).types == [expected]
    array_schemas = [encode_passthrough_arrays({"x": pa.array([value])}, 1)[1] for value in values]
    assert unify_schemas(*array_schemas).types == [expected]


def test_nested_int96_timestamps_are_utc(tmp_path):
    time = TIMES[-1]
    visits = pa.array([[("a", time)]], pa.map_(pa.string(), pa.timestamp("us")))
    table = pa.table({"url": ["a.de"], "meta": [{"day": date.min, "times": [time]}], "visits": visits})
    path = tmp_path / "pages.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    (row,), _ = read_with(PageReader(DEFAULTS, keep=["meta", "visits"]), path)
    expected = "9999-12-31T23:59:59.999999+00:00"
    assert json.loads(row[PASSTHROUGH]) == {
        "meta": {"day": "0001-01-01", "times": [expected]},
        "visits": {"a": expected},
    }


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["country", "note"], ["input_country", "note"]),
        (["country", "input_country"], ["input_input_country", "input_country"]),
        (["INPUT_country", "Country"], ["INPUT_country", "input_input_Country"]),
        (["country", "COUNTRY"], ["input_country", "input_input_COUNTRY"]),
        (["a_b", "a_b"], ["a_b", "a_b_1"]),
    ],
)
def test_rename_collisions_returns_distinct_names(names, expected):
    assert rename_collisions(names, ["country"]) == expected
