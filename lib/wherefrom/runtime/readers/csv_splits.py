"""Find row boundaries in a large CSV without reading it from its start.

A line break may be inside quotes, so a reader that starts in the middle of a file may misparse its first rows.
But misparsed rows do not keep the header's width for long: after a long run of valid rows it is at a row boundary.
"""

from collections.abc import Iterator
from typing import BinaryIO

from wherefrom.runtime.readers.csv_rows import Layout, check_rows
from wherefrom.runtime.readers.lines import MAX_RECORD_BYTES, skip_line
from wherefrom.runtime.storage.sources import Source

_MIN_RUN_BYTES = 1 << 16
_MIN_RUN_ROWS = 20


def find_split_range(file: BinaryIO, source: Source, layout: Layout) -> range:
    """Return the byte range of a split's rows. If the split has no boundary, the previous split reads its rows.

    Args:
        file: The open, seekable file.
        source: The split.
        layout: The file's dialect and header.
    """
    split_bytes = (source.end or source.size) - source.start
    start = _find_row_boundary(file, source.start, split_bytes, layout) if source.start else 0
    if start is None:
        return range(0)
    for offset in range(source.start + split_bytes, source.size, split_bytes):
        end = _find_row_boundary(file, offset, split_bytes, layout)
        if end is not None:
            return range(start, end)
    return range(start, source.size)


def _find_row_boundary(file: BinaryIO, offset: int, split_bytes: int, layout: Layout) -> int | None:
    """Return the end of the first long run of valid rows within `split_bytes` after `offset`, or None."""
    file.seek(offset)
    position = offset + skip_line(file)
    split_end = offset + split_bytes

    def iter_lines() -> Iterator[str]:
        nonlocal position
        while position < split_end:
            line = file.readline(MAX_RECORD_BYTES)
            if not line.endswith(b"\n"):
                return
            position += len(line)
            yield line.decode("latin1")

    run_start = position
    run_length = 0
    for is_valid in check_rows(iter_lines(), layout):
        if is_valid:
            run_length += 1
        else:
            run_start = position
            run_length = 0
        if run_length >= _MIN_RUN_ROWS and position - run_start >= _MIN_RUN_BYTES and position <= split_end:
            return position
    return None


class ByteRangeReader:
    """Reads only `byte_range` of `file`, for a `Stream`.

    Attributes:
        close: Closes `file`.
    """

    def __init__(self, file: BinaryIO, byte_range: range) -> None:
        file.seek(byte_range.start)
        self._file = file
        self._remaining_bytes = len(byte_range)
        self.close = file.close

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, or b"" at the end of the range."""
        data = self._file.read(min(size, self._remaining_bytes))
        self._remaining_bytes -= len(data)
        return data
