"""Formula escaping, partition directories and file sizes."""

import re

import pandas as pd
import pyarrow.dataset as ds
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherefrom.runtime.errors import RunError, UserError
from wherefrom.runtime.readers.formulas import escape_formula, unescape_formula
from wherefrom.runtime.writers import file_size
from wherefrom.runtime.writers.tables import write_rows

DOCUMENTED_PATTERN = r"^'('*(\s*[=+@-]|[\t\r]))"


@given(st.lists(st.text("'=+-@ \t\r\n1a_(|", max_size=5), min_size=20))
def test_escape_formula_is_reversible(values):
    escaped_values = list(map(escape_formula, values))
    assert list(map(unescape_formula, escaped_values)) == values
    assert [re.sub(DOCUMENTED_PATTERN, r"\1", escaped) for escaped in escaped_values] == values


@pytest.mark.parametrize("value", ["--quiet_owl--", "-", "-1001234", "+4.5e3", "'tis", "a=b"])
def test_escape_formula_keeps_plain_text(value):
    assert escape_formula(value) == value


@pytest.mark.parametrize(
    "value", ["-A1", "-owl", "=a-", "@ann", "-cmd|a!b-", "-f(1)-", "-a-\n=1", "\t=1", "'=1", "'-1"]
)
def test_escape_formula_prefixes_formulas(value):
    assert escape_formula(value) == f"'{value}"


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("topic", "新闻" * 50, "'新闻新闻.*over 255 bytes"),
        ("topic", "/" * 84, "'///.*over 255 bytes"),
        ("topic", "__HIVE_DEFAULT_PARTITION__", "'__HIVE_DEFAULT_PARTITION__' would be read back as null"),
        ("topic", "a\0", "NUL"),
        ("_source", "a", "column _source: readers skip"),
    ],
)
def test_invalid_partition_value_is_named_in_error(spark, tmp_path, column, value, expected):
    rows = spark.createDataFrame(pd.DataFrame({"id": [1, 2], column: [None, value]}))
    with pytest.raises(UserError, match=expected):
        write_rows(rows, str(tmp_path), partition_by=[column], row_count=2)
    assert not list(tmp_path.iterdir())


def test_partition_values_with_special_characters_round_trip(spark, tmp_path):
    values = ["../../up", "=1+1", "<b>", "a/b", "%41", " a+b ", "a\nb", "新" * 83, "/" * 83, "_a", ".", "", None]
    rows = spark.createDataFrame(pd.DataFrame({"id": range(len(values)), "topic": values}))
    write_rows(rows, str(tmp_path), "parquet", partition_by=["topic"])
    expected = [value or "__null__" for value in values]
    assert pd.read_parquet(tmp_path).sort_values("id").topic.tolist() == expected
    assert ds.dataset(tmp_path, partitioning="hive").to_table().sort_by("id")["topic"].to_pylist() == expected
    assert [row.topic for row in spark.read.parquet(str(tmp_path)).orderBy("id").collect()] == expected


@pytest.fixture
def skewed_rows(spark, monkeypatch):
    """One partition of 400 rows, whose first 40 hold nearly all of its 130 kB."""
    monkeypatch.setattr(file_size, "MAX_FILE_BYTES", 100_000)
    text = "array_join(transform(sequence(1, if(id < 40, 50, 1)), n -> sha2(concat(id, ' ', n), 256)), '') AS text"
    return spark.range(400, numPartitions=1).selectExpr("id", "'AT' AS country", text)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_file_size_stays_within_byte_limit(spark, skewed_rows, tmp_path, format):
    if format == "csv":
        write_rows(skewed_rows, str(tmp_path), format, partition_by=["country"])
    else:
        file_size.write_parquet(skewed_rows, str(tmp_path))
    sizes = [path.stat().st_size for path in tmp_path.rglob("part-*")]
    assert max(sizes) <= file_size.MAX_FILE_BYTES < sum(sizes)
    assert sorted(ds.dataset(tmp_path, format=format).to_table()["id"].to_pylist()) == list(range(400))


def test_row_over_byte_limit_raises_run_error(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(file_size, "MAX_FILE_BYTES", 400)
    monkeypatch.setattr(file_size, "_MAX_ATTEMPTS", 1)
    with pytest.raises(RunError, match="over the limit of 400"):
        file_size.write_parquet(spark.range(1, numPartitions=1).selectExpr("sha2('a', 512)"), str(tmp_path))
