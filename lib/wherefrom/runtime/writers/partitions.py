"""Validate that the columns of `partition_by` produce directories that every store accepts and every reader lists."""

import re
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, BinaryType

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.spark.frames import quote_column
from wherefrom.runtime.storage.sources import HIVE_NULL_VALUE, NULL_PARTITION_VALUES

MAX_NAME_BYTES = 255  # of a directory on ext4, XFS and HDFS
MAX_PATH_BYTES = 700  # an S3 key has 1,024, which the staging prefix and the file name share
_PERCENT_ENCODED = re.compile(r"""[\x01-\x1f\x7f"#%'*/:=?\\{\[\]^]""")  # by Spark's escapePathName
_MAX_DISPLAYED_CHARACTERS = 60


def resolve_partition_columns(rows: DataFrame, names: Sequence[str]) -> list[str]:
    """Return the distinct columns of `rows` that match `names` case-insensitively, in the schema's spelling.

    Raises:
        UserError: If a column is missing, or has a binary or nested type.
    """
    field_by_name = {field.name.lower(): field for field in rows.schema}
    columns = []
    for name in names:
        field = field_by_name.get(name.lower())
        if field is None:
            raise UserError(f"There is no column {name} to partition by. The output has {', '.join(rows.columns)}.")
        if isinstance(field.dataType, BinaryType) or not isinstance(field.dataType, AtomicType):
            raise UserError(
                f"The column {name} has the type {field.dataType.simpleString()}, which cannot name a directory. "
                "Partition by text, numbers or dates."
            )
        if field.name not in columns:
            columns.append(field.name)
    return columns


def validate_partitions(rows: DataFrame, columns: Sequence[str], max_directory_count: int) -> None:
    """Validate the directories that partitioning would create.

    Args:
        rows: The table to write.
        columns: The names of its partition columns.
        max_directory_count: The limit on distinct values, which also caps what the driver collects.

    Raises:
        UserError: If there are too many directories, or a column name or value cannot be part of a path.
    """
    for column in columns:
        if column.startswith(("_", ".")):
            raise UserError(
                f"Cannot partition by the column {column}: readers skip a directory whose name starts with "
                f"{column[0]!r}. Rename the column in the input, or partition by another."
            )
    prefixes = (F.substring(quote_column(column).cast("string"), 1, MAX_NAME_BYTES + 1) for column in columns)
    partitions = rows.select(*prefixes).distinct().limit(max_directory_count + 1).collect()
    if len(partitions) > max_directory_count:
        raise UserError(
            f"Partitioning by {', '.join(columns)} creates more than {max_directory_count:,} directories. "
            "Choose columns with fewer distinct values."
        )
    for values in sorted(partitions, key=str):
        _validate_path(columns, values)


def _validate_path(columns: Sequence[str], values: Sequence[str | None]) -> None:
    path_bytes = 0
    for column, value in zip(columns, values, strict=True):
        text = value or HIVE_NULL_VALUE
        name_bytes = _count_encoded_bytes(column) + 1 + _count_encoded_bytes(text)
        path_bytes += name_bytes + 1
        if value in NULL_PARTITION_VALUES:
            reason = "would be read back as null"
        elif "\0" in text:
            reason = "has a NUL character, which no path may contain"
        elif text.endswith("._COPYING_"):
            reason = "names a directory that Spark skips"
        elif name_bytes > MAX_NAME_BYTES:
            reason = f"makes a directory name of over {MAX_NAME_BYTES} bytes"
        elif path_bytes > MAX_PATH_BYTES:
            reason = f"makes the partition's path longer than {MAX_PATH_BYTES} bytes"
        else:
            continue
        prefix = text[:_MAX_DISPLAYED_CHARACTERS]
        ellipsis = "..." if prefix != text else ""
        raise UserError(
            f"Cannot partition by the column {column}: its value {prefix!r}{ellipsis} {reason}. "
            "Change the value in the input, or partition by another column."
        )


def _count_encoded_bytes(text: str) -> int:
    return len(_PERCENT_ENCODED.sub("%XX", text).encode())
