"""An input file, or a byte range of one, as the unit of work."""

import io
import os
import re
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast
from urllib.parse import unquote

from wherefrom.runtime.storage.entries import NANOSECONDS_PER_MILLISECOND
from wherefrom.runtime.storage.filesystems import FileSystemConfig

READ_BUFFER_BYTES = 1 << 20
HIVE_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
# In Parquet output this stands for null text, since pandas cannot read a table with a `HIVE_NULL_VALUE` directory.
NULL_TEXT_VALUE = "__null__"
NULL_PARTITION_VALUES = (HIVE_NULL_VALUE, NULL_TEXT_VALUE)
_MARKER_NAME = re.compile(
    r"_SUCCESS|_(common_|spark_)?metadata|_(committed|started)_\w+|\..*\.crc|\._.*|\.DS_Store|\.git(keep|ignore)?"
    r"|__MACOSX|\.ipynb_checkpoints|\..+\.wherefrom|.*_\$folder\$"
)


def format_path(path: str) -> str:
    """Return the qualified `path` for display: without `file:`, and with non-UTF-8 bytes escaped, as in \\xfc."""
    path_bytes = path.removeprefix("file:").encode(errors="surrogateescape")
    return path_bytes.decode(errors="backslashreplace")


def is_hidden(name: str) -> bool:
    """Return whether Spark treats the file `name` as hidden. A partition directory may start with an underscore."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def is_marker(name: str) -> bool:
    """Return whether `name` is a metadata file of Hadoop, Spark or a desktop tool, which holds no data."""
    return bool(_MARKER_NAME.fullmatch(name))


def parse_hive_partition(path: str) -> tuple[tuple[str, str | None], ...]:
    """Return the (column, value) pairs of the directories, such as `day=2020-02-10/lang=en`, that hold `path`."""
    pairs = []
    for directory_name in reversed(path.split("/")[:-1]):
        if directory_name.find("=") <= 0:
            break
        column, value = map(unquote, format_path(directory_name).split("=", 1))
        pairs.append((column, None if value in NULL_PARTITION_VALUES else value))
    return tuple(reversed(pairs))


@dataclass(frozen=True)
class Source:
    """A file, or the split of it whose records begin between the byte offsets `start` and `end`.

    Attributes:
        path: The qualified path.
        size: The size of the whole file in bytes.
        modified: The modification time, in milliseconds since the epoch.
        start: The offset at which the split begins.
        end: The offset at which the split ends, or None if the file is not split.
        filesystem_config: How a worker opens `path`.
        is_named: Whether the user named the file explicitly, and not only its directory.
        partition: The (column, value) pairs that the file's table stores outside its files.
        alias: For a copy, the name of the original.
        skip_reason: If not empty, the file is counted under this reason and is not read.
        column_choices: The columns that the run has chosen for a header, as (header key, pairs of names).
    """

    path: str
    size: int
    modified: int
    start: int = 0
    end: int | None = None
    filesystem_config: FileSystemConfig = field(default=FileSystemConfig(), repr=False, compare=False)
    is_named: bool = True
    partition: tuple[tuple[str, Any], ...] = ()
    alias: str = ""
    skip_reason: str = ""
    column_choices: tuple[tuple[str, tuple[tuple[str, str], ...]], ...] = ()

    @classmethod
    def from_local_path(cls, path: str | os.PathLike[str]) -> "Source":
        """Return the source for the whole local file at `path`."""
        status = os.stat(path)
        return cls(os.path.abspath(path), status.st_size, status.st_mtime_ns // NANOSECONDS_PER_MILLISECOND)

    @property
    def name(self) -> str:
        """The file name, without its directory."""
        return self.alias or format_path(self.path.rpartition("/")[2])

    @property
    def label(self) -> str:
        """The path that counts and messages show."""
        return self.alias or format_path(self.path)

    @property
    def is_split(self) -> bool:
        """Whether this is a byte range of the file."""
        return self.end is not None

    @property
    def length(self) -> int:
        """The number of bytes in the range."""
        return min(self.size, self.end or self.size) - self.start

    def open(self) -> BinaryIO:
        """Return the whole file's raw bytes as a buffered, seekable stream, on a worker or the driver."""
        raw_file = self.filesystem_config.open(self.path)
        return cast(BinaryIO, io.BufferedReader(raw_file, READ_BUFFER_BYTES))
