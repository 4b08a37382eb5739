"""`SpanReader`: the runs of compressed members that hold the records of a WARC file, resumed after corruption."""

import re

from wherefrom.runtime.readers.compression import MEMBER_ERRORS, MemberReader

RECORD_START = re.compile(rb"\s*WARC/\d")
READ_BYTES = 1 << 20

_MIN_RECORD_START_BYTES = len(b"WARC/1")


class SpanReader:
    """Reads a compressed archive one span at a time.

    A span runs from a member that starts a record to the next such member. It is usually one member, which
    holds one record.

    Attributes:
        start: The offset of the current span in the compressed file.
        end: The end offset of the last member that was read completely.
        error: The decompression error in the current span, if any.
    """

    def __init__(self, members: MemberReader) -> None:
        self.start = 0
        self.end = 0
        self.error: Exception | None = None
        self._members = members
        self._buffer = b""
        self._next_prefix = b""  # the first bytes of the next span
        self._next_error: Exception | None = None

    def advance(self) -> bool:
        """Move from the end of a span to the next, and return whether there is one.

        Corruption at the very start of a span becomes its `error`.
        """
        if self.error:
            self._find_next_record()
        elif not (self._next_prefix or self._next_error):
            self._open_next_member()
        self.start = self._members.start
        self._buffer = self._next_prefix
        self.error = self._next_error
        self._next_prefix = b""
        self._next_error = None
        return bool(self._buffer or self.error)

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes, and b"" at the end of the span."""
        is_span_finished = self._next_prefix or self._next_error or self.error
        if not (self._buffer or is_span_finished):
            try:
                self._buffer = self._members.read_member(READ_BYTES)
            except MEMBER_ERRORS as error:
                self.error = error
            if not (self._buffer or self.error):
                self.end = self._members.end
                self._open_next_member()
                if not RECORD_START.match(self._next_prefix):  # the member continues this span
                    self._buffer = self._next_prefix
                    self._next_prefix = b""
        chunk = self._buffer[:size]
        self._buffer = self._buffer[size:]
        return chunk

    def read_up_to(self, size: int) -> bytes:
        """Return `size` bytes, or fewer only at the end of the span."""
        chunks = []
        while size > 0 and (chunk := self.read(size)):
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def skip_remainder(self) -> None:
        """Discard the rest of the span."""
        while self.read(READ_BYTES):
            pass

    def _open_next_member(self) -> None:
        """Read enough of the next non-empty member into `_next_prefix` to match `RECORD_START`."""
        try:
            while not self._next_prefix and self._members.advance_to_next_member():
                while len(self._next_prefix) < _MIN_RECORD_START_BYTES:
                    chunk = self._members.read_member(READ_BYTES)
                    if not chunk:
                        break
                    self._next_prefix += chunk
        except MEMBER_ERRORS as error:
            self._next_prefix = b""
            self._next_error = error

    def _find_next_record(self) -> None:
        """Try each candidate member until one starts a record: compressed data can contain a member's magic bytes."""
        while True:
            self._members.skip_corrupt_member()
            self._next_prefix = b""
            self._next_error = None
            self._open_next_member()
            is_end_of_file = not (self._next_prefix or self._next_error)
            if is_end_of_file or RECORD_START.match(self._next_prefix):
                return
