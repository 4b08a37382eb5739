"""Encode a DataFrame as Parquet, CSV, JSON Lines or GeoJSON files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, BinaryType, StringType, StructField

from wherefrom.runtime.batching import group_by_size
from wherefrom.runtime.readers.formulas import FORMULA, escape_formula
from wherefrom.runtime.readers.frames import TIMESTAMP_OPTIONS
from wherefrom.runtime.spark.frames import quote_column
from wherefrom.runtime.storage.sources import NULL_TEXT_VALUE

_JSON_OPTIONS = {"ignoreNullFields": "false", **TIMESTAMP_OPTIONS}
_CSV_OPTIONS = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
    "emptyValue": "",
    **TIMESTAMP_OPTIONS,
}
_MAX_LINES_PER_BATCH = 10_000


def append_files(rows: DataFrame, directory: str, format: str, partition_columns: Sequence[str]) -> None:
    """Write `rows` beside the files that are already in `directory`.

    Args:
        rows: The table. For GeoJSON it has the columns `lat` and `lon`.
        directory: A resolved path.
        format: "parquet", "csv", "jsonl" or "geojson".
        partition_columns: The columns that become Hive-style directories.
    """
    if format == "parquet":
        rows = _fill_null_partitions(rows, partition_columns)
        rows.write.mode("append").partitionBy(*partition_columns).parquet(directory)
    elif format == "csv":
        columns = [
            quote_column(field.name) if field.name in partition_columns else _encode_csv_column(field)
            for field in rows.schema
        ]
        writer = rows.select(*columns).write.options(**_CSV_OPTIONS)
        writer.mode("append").partitionBy(*partition_columns).csv(directory)
    elif format == "jsonl":
        rows.write.mode("append").partitionBy(*partition_columns).options(**_JSON_OPTIONS).json(directory)
    else:
        lines = _encode_geojson_lines(rows, partition_columns)
        lines.write.mode("append").partitionBy(*partition_columns).text(directory)


def _fill_null_partitions(rows: DataFrame, partition_columns: Sequence[str]) -> DataFrame:
    """Return `rows` with `NULL_TEXT_VALUE` for null or empty text in `partition_columns`."""
    names = [name for name in partition_columns if isinstance(rows.schema[name].dataType, StringType)]
    columns = {name: quote_column(name) for name in rows.columns}
    columns |= {name: F.when(columns[name] != "", columns[name]).otherwise(NULL_TEXT_VALUE) for name in names}
    return rows.select(*(column.alias(name) for name, column in columns.items())) if names else rows


def _encode_csv_column(field: StructField) -> Column:
    """Binary becomes Base64, and nested values JSON. An apostrophe stops a spreadsheet from evaluating a formula."""
    column = quote_column(field.name)
    if isinstance(field.dataType, BinaryType):
        column = F.regexp_replace(F.base64(column), r"\s", "")
    if isinstance(field.dataType, StringType | BinaryType):
        column = F.when(column.rlike(FORMULA), F.concat(F.lit("'"), column)).otherwise(column)
    elif not isinstance(field.dataType, AtomicType):
        column = F.to_json(column, _JSON_OPTIONS)
    return column.alias(escape_formula(field.name))


def _encode_geojson_lines(rows: DataFrame, partition_columns: Sequence[str]) -> DataFrame:
    """Return `_line` and `partition_columns`. In each task, the lines of one directory form one FeatureCollection."""
    point = F.struct(F.lit("Point").alias("type"), F.array("lon", "lat").alias("coordinates"))
    properties = [quote_column(name) for name in rows.columns if name not in partition_columns]
    feature = F.struct(
        F.lit("Feature").alias("type"),
        F.when(F.col("lat").isNotNull(), point).alias("geometry"),
        F.struct(*properties).alias("properties"),
    )
    # Null and "" share a directory, so they must share a collection.
    partition_values = [
        F.coalesce(quote_column(name).cast("string"), F.lit("")).alias(name) for name in partition_columns
    ]
    features = rows.select(F.to_json(feature, _JSON_OPTIONS).alias("_line"), *partition_values)
    build_collections = partial(_build_collection_batches, partition_columns=partition_columns)
    if not partition_columns:
        return features.mapInArrow(build_collections, features.schema)
    sort_columns = [quote_column(name) for name in partition_columns]
    lines = features.sortWithinPartitions(*sort_columns).mapInArrow(build_collections, features.schema)
    # Otherwise the writer sorts by directory itself, and that sort need not be stable.
    numbered_lines = lines.withColumn("_number", F.monotonically_increasing_id())
    return numbered_lines.sortWithinPartitions(*sort_columns, "_number").drop("_number")


def _build_collection_batches(
    batches: Iterable[pa.RecordBatch], partition_columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    lines = _iter_collection_rows(batches, is_partitioned=bool(partition_columns))
    for batch_lines in group_by_size(lines, get_size=lambda _: 1, max_size=_MAX_LINES_PER_BATCH):
        columns = list(zip(*batch_lines, strict=True))
        yield pa.record_batch(columns, names=["_line", *partition_columns])


def _iter_collection_rows(batches: Iterable[pa.RecordBatch], is_partitioned: bool) -> Iterator[tuple[Any, ...]]:
    """Yield (line, *partition values). An unpartitioned table has one collection, even if it has no rows."""
    rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    groups = groupby(rows, key=lambda row: row[1:]) if is_partitioned else [((), rows)]
    for partition_values, group in groups:
        yield ('{"type":"FeatureCollection","features":[', *partition_values)
        for index, row in enumerate(group):
            yield (f",{row[0]}" if index else row[0], *partition_values)
        yield ("]}", *partition_values)
