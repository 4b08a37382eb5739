"""A log of network results, so that a run that is restarted after a kill repeats no request."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader
from typing import TypeVar

import msgspec
import pyarrow as pa
from pyarrow.fs import FileSelector

from wherefrom.runtime.storage.filesystems import FileSystemConfig

MAX_SEGMENT_SECONDS = 30
_READ_BUFFER_BYTES = 1 << 20
Entry = TypeVar("Entry")


@dataclass
class FetchJournal:
    """An append-only directory of JSON lines. Use it as a context manager.

    On a disk, each line survives the process as soon as it is added. An object store keeps only closed files,
    so the current segment file is closed every `MAX_SEGMENT_SECONDS`.

    Attributes:
        directory: The path of the journal.
        filesystem_config: The file system of `directory`.
    """

    directory: str
    filesystem_config: FileSystemConfig
    _segment: pa.NativeFile | None = None
    _segment_start_time: float = 0

    def __enter__(self) -> "FetchJournal":
        filesystem, directory = self.filesystem_config.resolve(self.directory)
        filesystem.create_dir(directory)
        return self

    def __exit__(self, *_: object) -> None:
        self._close_segment()

    def add(self, entry: msgspec.Struct) -> None:
        """Append `entry` as one line, and flush it."""
        if self._segment is None:
            filesystem, directory = self.filesystem_config.resolve(self.directory)
            self._segment = filesystem.open_output_stream(f"{directory}/{time.time_ns()}-{uuid.uuid4().hex}")
            self._segment_start_time = time.monotonic()
        self._segment.write(msgspec.json.encode(entry) + b"\n")
        self._segment.flush()
        if time.monotonic() - self._segment_start_time > MAX_SEGMENT_SECONDS:
            self._close_segment()

    def read(self, entry_type: type[Entry]) -> Iterator[Entry]:
        """Yield the entries as `entry_type`, oldest first. A line that a kill truncated is skipped."""
        self._close_segment()
        filesystem, directory = self.filesystem_config.resolve(self.directory)
        decoder = msgspec.json.Decoder(entry_type)
        segments = filesystem.get_file_info(FileSelector(directory))
        for path in sorted(segment.path for segment in segments):
            with BufferedReader(filesystem.open_input_stream(path), _READ_BUFFER_BYTES) as lines:
                for line in lines:
                    if line.endswith(b"\n"):
                        yield decoder.decode(line)

    def _close_segment(self) -> None:
        if self._segment is not None:
            self._segment.close()
            self._segment = None
