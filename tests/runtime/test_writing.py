"""Partitioned tables in every output format, and `_totals.csv`."""

import json

import pandas as pd
import pytest

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.writers import tables
from wherefrom.runtime.writers.tables import write_rows
from wherefrom.runtime.writers.totals import Total, write_totals

ROWS = [(1, "NA", 1.0, 2.0, b"\xfb"), (2, "a/b", 3.0, 4.0, b""), (3, None, None, None, None), (4, "NA", 5.0, 6.0, b"a")]
ID_READERS = {
    "parquet": lambda path: pd.read_parquet(path, partitioning=None).id.tolist(),
    "csv": lambda path: pd.read_csv(path).id.tolist(),
    "jsonl": lambda path: pd.read_json(path, lines=True).id.tolist(),
    "geojson": lambda path: [feature["properties"]["id"] for feature in json.loads(path.read_text())["features"]],
}


@pytest.fixture(scope="module")
def rows(spark):
    return spark.createDataFrame(pd.DataFrame(ROWS), "id long, country string, lat double, lon double, raw binary")


def read_ids_by_directory(root, format):
    read_ids = ID_READERS[format]
    return {path.parent.name: sorted(read_ids(path)) for path in root.rglob(f"part-*.{format}")}


@pytest.mark.parametrize("format", ID_READERS)
def test_partition_directory_has_one_valid_file_with_its_rows(rows, tmp_path, format):
    write_rows(rows, str(tmp_path), format, partition_by=["Country"])
    null_directory = "country=__null__" if format == "parquet" else "country=__HIVE_DEFAULT_PARTITION__"
    assert read_ids_by_directory(tmp_path, format) == {"country=NA": [1, 4], "country=a%2Fb": [2], null_directory: [3]}


@pytest.mark.parametrize("format", ["parquet", "geojson"])
def test_empty_table_has_one_file(rows, tmp_path, format):
    write_rows(rows.where("id > 4"), str(tmp_path), format, partition_by=["country"])
    assert read_ids_by_directory(tmp_path, format) == {tmp_path.name: []}


@pytest.mark.parametrize(
    ("column", "message"), [("city", "no column city"), ("raw", "name a directory"), ("id", "3 directories")]
)
def test_invalid_partition_column_is_rejected(rows, tmp_path, monkeypatch, column, message):
    monkeypatch.setattr(tables, "MAX_PARTITION_DIRECTORIES", 3)
    with pytest.raises(UserError, match=message):
        write_rows(rows, str(tmp_path), partition_by=[column])


@pytest.mark.parametrize(
    ("label", "expected"), [("=1+1", "'=1+1"), (" @a", "' @a"), ("-1+2", "'-1+2"), ("-1.5", "-1.5"), ("a=b", "a=b")]
)
def test_write_totals_escapes_formulas(tmp_path, label, expected):
    write_totals(Storage(), str(tmp_path), [Total(label, label, label, 2.5)])
    content = (tmp_path / "_totals.csv").read_text()
    header = "level,code,name,expected,low,high,population,per_100k,region,country"
    assert content == f"{header}\n{expected},{expected},{expected},2.5,,,,,,\n"
