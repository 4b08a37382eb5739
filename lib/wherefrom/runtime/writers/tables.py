"""Write a command's result table: choose its number of files and its partition directories, and name the files."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.runtime.readers.passthrough import rename_collisions
from wherefrom.runtime.spark.engine import cache_frame
from wherefrom.runtime.spark.frames import quote_column
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.writers.file_formats import append_files
from wherefrom.runtime.writers.file_size import count_files, write_bounded_files
from wherefrom.runtime.writers.geoparquet import GEOMETRY, convert_to_geoparquet
from wherefrom.runtime.writers.partitions import resolve_partition_columns, validate_partitions

ROWS_PER_FILE = 1_000_000
MAX_PARTITION_DIRECTORIES = 10_000


def write_rows(
    rows: DataFrame,
    directory: str,
    format: str = "parquet",
    partition_by: Sequence[str] = (),
    row_count: int | None = None,
    byte_count: int = 0,
) -> DataFrame:
    """Write `rows` and return them, cached. A small table is one file, so that a spreadsheet or a map can open it.

    Args:
        rows: The table.
        directory: A resolved path.
        format: "parquet", "csv", "jsonl", "geojson" or "geoparquet".
        partition_by: Columns that become Hive-style directories, such as `country=AT`, and are not in the files.
        row_count: The number of rows, if they only select from a cached table. They are then not cached or counted.
        byte_count: With `row_count`, an estimate of the size of the table, if its rows are wide.
    """
    partition_columns = resolve_partition_columns(rows, partition_by)
    if row_count is None:
        rows = cache_frame(rows)
        row_count, byte_count = _measure_rows(rows)
    if partition_columns:
        validate_partitions(rows, partition_columns, MAX_PARTITION_DIRECTORIES)
    if not row_count:
        partition_columns = []  # an empty partitioned table has no file for a reader to open
    file_count = max(row_count // ROWS_PER_FILE + 1, count_files(byte_count))
    is_geoparquet = format == "geoparquet"
    if is_geoparquet:
        format = "parquet"
        rows = rows.toDF(*rename_collisions(rows.columns, [GEOMETRY]))
    append = partial(append_files, directory=directory, format=format, partition_columns=partition_columns)
    write_bounded_files(rows.coalesce(file_count), directory, append)
    if is_geoparquet:
        convert_to_geoparquet(rows.sparkSession, directory)
    if format != "parquet":
        rename_part_files(Storage(rows.sparkSession), directory, extension=format)
    return rows


def _measure_rows(rows: DataFrame) -> tuple[int, int]:
    """Return the row count, and the size in bytes as JSON, which estimates the size in any format."""
    row_json = F.to_json(F.struct(*map(quote_column, rows.columns)))
    row_count, byte_count = rows.agg(F.count("*"), F.sum(F.octet_length(row_json))).collect()[0]
    return row_count, byte_count or 0


def rename_part_files(storage: Storage, directory: str, extension: str, prefix: str = "part") -> None:
    """Number the part files of each directory below `directory` in `storage`, from `prefix`-00000.`extension`."""
    part_paths = sorted(file.path for file in storage.walk(directory) if file.name.startswith("part-"))
    file_counts: Counter[str] = Counter()
    for path in part_paths:
        parent = path.rpartition("/")[0]
        storage.rename(path, storage.join(parent, f"{prefix}-{file_counts[parent]:05}.{extension}"))
        file_counts[parent] += 1
