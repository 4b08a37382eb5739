"""Bound the size of a table's files. S3 renames a file with one CopyObject request, which is limited to 5 GB."""

from collections.abc import Callable

from pyspark.sql import DataFrame

from wherefrom.runtime.errors import RunError
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.sources import format_path

MAX_FILE_BYTES = 2 << 30
_SKEW_FACTOR = 8  # the target file size is an eighth of the limit, which leaves a margin for skew
_MAX_ATTEMPTS = 4


def count_files(byte_count: int) -> int:
    """Return the number of files over which to spread a table of `byte_count` bytes."""
    return byte_count * _SKEW_FACTOR // MAX_FILE_BYTES + 1


def write_bounded_files(rows: DataFrame, directory: str, append: Callable[[DataFrame], None]) -> None:
    """Write a table, and write it again in more partitions if a file exceeds `MAX_FILE_BYTES`.

    The written files are measured, so the bound holds for any format, compression ratio and skew.

    Args:
        rows: The table, in the partitions of the first attempt.
        directory: Where `append` writes. Files that are already there are not changed.
        append: Writes a DataFrame to `directory`.

    Raises:
        RunError: If more partitions do not bring every file within the limit.
    """
    storage = Storage(rows.sparkSession)
    existing_paths = set(_list_part_sizes(storage, directory))
    partitioned_rows = rows
    partition_count = 1
    for _ in range(_MAX_ATTEMPTS):
        append(partitioned_rows)
        all_sizes = _list_part_sizes(storage, directory)
        sizes = {path: size for path, size in all_sizes.items() if path not in existing_paths}
        largest_size = max(sizes.values(), default=0)
        if largest_size <= MAX_FILE_BYTES:
            return
        for path in sizes:
            storage.delete(path)
        partition_count = max(2 * partition_count, count_files(sum(sizes.values())))
        partitioned_rows = rows.repartition(partition_count)
    raise RunError(
        f"A file in {format_path(directory)} has {largest_size:,} bytes, over the limit of {MAX_FILE_BYTES:,}, "
        "and its rows are too large to split. Remove the widest columns from `keep`."
    )


def write_parquet(rows: DataFrame, directory: str) -> None:
    """Append `rows` to `directory` as Parquet files of at most `MAX_FILE_BYTES`."""
    write_bounded_files(rows, directory, lambda frame: frame.write.mode("append").parquet(directory))


def _list_part_sizes(storage: Storage, directory: str) -> dict[str, int]:
    entries = storage.walk(directory) if storage.exists(directory) else ()
    return {entry.path: entry.size for entry in entries if entry.name.startswith("part-")}
