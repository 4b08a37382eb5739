"""The records of a web archive (WARC or WET), with their byte ranges in its file.

FastWARC and warcio both end a truncated archive silently, and neither resumes after corruption. This module
reports the truncation, and resumes at the next compressed member.
"""

import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from fastwarc.warc import ArchiveIterator, WarcRecord

from wherefrom.pages.features.limits import MAX_PAGE_BYTES
from wherefrom.pages.readers.records import (
    MAX_CONTENT_BYTES,
    RawPage,
    RecordSegment,
    TruncatedArchiveError,
    parse_warc_record,
)
from wherefrom.pages.readers.warc_spans import READ_BYTES, RECORD_START, SpanReader
from wherefrom.runtime.readers.column_mapping import select_by_name
from wherefrom.runtime.readers.compression import MemberReader
from wherefrom.runtime.readers.crash_guard import CRASH_MESSAGE, begin_step, is_guard_active
from wherefrom.runtime.readers.format_hints import FormatHints
from wherefrom.runtime.readers.input_file import InputFile
from wherefrom.runtime.readers.streams import Stream

_LINE_FEED_RECORD_START = re.compile(rb"\s*WARC/[\d.]+\n")  # lines end in LF, although the standard requires CRLF
_CONTENT_LENGTH = re.compile(rb"\nContent-Length: *(\d{1,12})\r")
_SEPARATOR = b"\r\n\r\n"  # follows the headers of a record, and its content
_MAX_WARC_HEADER_BYTES = 1 << 15
_MAX_SINGLE_RECORD_BYTES = MAX_PAGE_BYTES + (1 << 20)

_Content = RawPage | RecordSegment | str | TruncatedArchiveError


class ArchiveRecord(NamedTuple):
    """A record of a web archive.

    Attributes:
        content: The page, the reason why the record is skipped, or the error if it is corrupt.
        offset: The start of the record's byte range in the file, or None if no range decodes to this record alone.
        length: The length of that range, or None.
    """

    content: RawPage | str | TruncatedArchiveError
    offset: int | None = None
    length: int | None = None


class _StoredRecord(NamedTuple):
    """An `ArchiveRecord` before its segments are joined."""

    content: _Content
    offset: int | None = None
    length: int | None = None


def _has_warc_name(name: str) -> bool:
    return ".warc" in name


def _select_wacz_members(names: Collection[str]) -> Collection[str]:
    """Return the WARC files of a WACZ, whose other members are indexes, or all `names` of any other zip."""
    warc_names = [name for name in names if name.startswith("archive/")]
    return warc_names if warc_names and "datapackage.json" in names else names


WARC_HINTS = FormatHints(
    unsplittable_suffixes=(".wacz", ".warc", ".wet", ".arc"),
    is_recoverable=_has_warc_name,
    select_zip_members=_select_wacz_members,
)


def is_warc(file: InputFile) -> bool:
    """Return whether `file` starts with a WARC record, or has a corrupt start and the name of a WARC file."""
    if RECORD_START.match(file.head):
        return True
    return bool(file.stream.corruption) and _has_warc_name(file.name)


def iter_warc_records(stream: Stream) -> Iterator[ArchiveRecord]:
    """Yield the records of the WARC or WET file `stream`, with one error record for each corrupt part."""
    return _join_segments(_iter_stored_records(stream))


def _join_segments(records: Iterable[_StoredRecord]) -> Iterator[ArchiveRecord]:
    """Yield `records`, with the content of each continuation appended to its first segment in the same file."""
    first_segment: RecordSegment | None = None
    content = bytearray()
    segment_count = 0
    for record in records:
        segment = record.content
        if not isinstance(segment, RecordSegment):
            yield ArchiveRecord(segment, record.offset, record.length)
            continue
        number = _get_header(segment, "WARC-Segment-Number")
        if number == "1":
            if first_segment:
                yield _parse_joined_record(first_segment, content)
            first_segment = segment
            content = bytearray(segment.content)
            segment_count = 1
            continue
        yield ArchiveRecord("continuation_record")
        if first_segment and number == str(segment_count + 1) and _is_continuation(segment, first_segment):
            content += segment.content[: MAX_CONTENT_BYTES - len(content)]
            segment_count += 1
    if first_segment:
        yield _parse_joined_record(first_segment, content)


def _get_header(segment: RecordSegment, name: str) -> str | None:
    return select_by_name([name], segment.headers).get(name)


def _is_continuation(segment: RecordSegment, first_segment: RecordSegment) -> bool:
    origin_id = _get_header(segment, "WARC-Segment-Origin-ID")
    if origin_id:
        return origin_id == _get_header(first_segment, "WARC-Record-ID")
    return _get_header(segment, "WARC-Target-URI") == _get_header(first_segment, "WARC-Target-URI")


def _parse_joined_record(first_segment: RecordSegment, content: bytearray) -> ArchiveRecord:
    lines = ["WARC/1.1", f"Content-Length: {len(content)}"]
    for name, value in first_segment.headers.items():
        if name.lower() not in ("content-length", "warc-segment-number"):
            lines.append(f"{name}: {value}")
    header = "\r\n".join(lines).encode(errors="replace")
    page = _parse_single_record(header + _SEPARATOR + content + _SEPARATOR)
    assert not isinstance(page, RecordSegment)
    return ArchiveRecord(page)


def _iter_stored_records(stream: Stream) -> Iterator[_StoredRecord]:
    members = stream.open_member_reader()
    if members is not None:
        base_offset = stream.outer.offset if stream.outer else None
        yield from _iter_member_records(members, base_offset)
        return
    for record in _iter_sequential_records(_ForwardStream(stream.read1), stream.head, stream.offset):
        # `iter_archive_members` counts the corruption of the stream itself.
        is_already_counted = isinstance(record.content, TruncatedArchiveError) and stream.corruption
        if not is_already_counted:
            yield record


class _ForwardStream:
    """A forward-only file object for FastWARC, which needs `tell` and `seek`.

    Args:
        read_functions: The sources, each of which is read to its end before the next.

    Attributes:
        storage_error: The error that a source raised. FastWARC would report it as corruption of the archive.
    """

    def __init__(self, *read_functions: Callable[[int], bytes]) -> None:
        self.storage_error: OSError | None = None
        self._read_functions = read_functions
        self._position = 0

    def read(self, size: int = READ_BYTES) -> bytes:
        try:
            chunks = (read(size) for read in self._read_functions)
            chunk = next(filter(None, chunks), b"")
        except OSError as error:
            self.storage_error = error
            raise
        self._position += len(chunk)
        return chunk

    def close(self) -> None:
        pass

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._position


def _iter_member_records(members: MemberReader, base_offset: int | None) -> Iterator[_StoredRecord]:
    """Yield the records of a compressed archive. `base_offset` is its offset in the file, if it has one."""
    spans = SpanReader(members)
    while spans.advance():
        content = spans.read_up_to(_MAX_SINGLE_RECORD_BYTES)
        has_declared_length = _has_declared_length(content)
        is_fully_read = len(content) < _MAX_SINGLE_RECORD_BYTES
        is_single_record = is_fully_read and (has_declared_length or b"\nWARC/1." not in content)
        is_terminated = has_declared_length or content.endswith((_SEPARATOR, b"\n\n"))
        is_error_reported = False
        if is_single_record and spans.error:
            pass  # the only record of a corrupt member is unreliable
        elif is_single_record and is_terminated:
            yield _build_record(_parse_single_record(content), base_offset, spans.start, spans.end)
        else:
            span_stream = _ForwardStream(io.BytesIO(content).read, spans.read)
            for record in _iter_sequential_records(span_stream, content, None):
                is_error_reported = isinstance(record.content, TruncatedArchiveError)
                yield record
        spans.skip_remainder()
        if spans.error and not is_error_reported:
            yield _StoredRecord(TruncatedArchiveError(f"truncated or corrupt: {spans.error}"))


def _has_declared_length(content: bytes) -> bool:
    """Return whether `content` is one record of the length that its `Content-Length` declares."""
    match = _CONTENT_LENGTH.search(content, 0, _MAX_WARC_HEADER_BYTES)
    if not match:
        return False
    headers_end = content.find(_SEPARATOR)
    separator_bytes = len(content) - headers_end - int(match[1])
    return 0 <= separator_bytes <= 2 * len(_SEPARATOR)


def _parse_single_record(content: bytes) -> _Content:
    """Parse the record that fills an intact member. It is complete, whatever its `Content-Length`."""
    if not begin_step():
        return TruncatedArchiveError(CRASH_MESSAGE)
    uses_line_feeds = bool(_LINE_FEED_RECORD_START.match(content))
    try:
        record = WarcRecord.from_reader(io.BytesIO(content), quirks_mode=uses_line_feeds)
        return parse_warc_record(record, is_complete=True)
    except (OSError, TruncatedArchiveError) as error:
        return TruncatedArchiveError(str(error))


def _iter_sequential_records(stream: _ForwardStream, prefix: bytes, base_offset: int | None) -> Iterator[_StoredRecord]:
    """Yield the records of `stream`, which starts with `prefix`, up to the first corrupt one."""
    if is_guard_active():
        yield from _iter_records_separately(stream, base_offset)
        return
    uses_line_feeds = bool(_LINE_FEED_RECORD_START.match(prefix))
    pending_content = None  # a record's end is known only when the next record starts
    pending_start = 0
    corruption = None
    try:
        for record in ArchiveIterator(stream, parse_http=False, stream_detect=False, quirks_mode=uses_line_feeds):
            if pending_content is not None:
                yield _build_record(pending_content, base_offset, pending_start, record.stream_pos)
                pending_content = None
            pending_content = parse_warc_record(record)
            pending_start = record.stream_pos
    except (OSError, TruncatedArchiveError) as error:
        corruption = TruncatedArchiveError(str(error))
    if stream.storage_error:
        raise stream.storage_error
    if corruption:
        if pending_content is not None:
            yield _StoredRecord(pending_content)
        yield _StoredRecord(corruption)
    elif pending_content is not None:
        yield _build_record(pending_content, base_offset, pending_start, stream.tell())


def _iter_records_separately(stream: _ForwardStream, base_offset: int | None) -> Iterator[_StoredRecord]:
    """Yield the records of `stream`, delimited in Python, so that those after one that crashes FastWARC are read."""
    import warcio

    records = warcio.ArchiveIterator(stream, no_record_parse=True)
    try:
        for record in records:
            body = record.raw_stream.read(_MAX_SINGLE_RECORD_BYTES)
            start = records.get_record_offset()  # which consumes the rest of the record
            end = start + records.get_record_length() + len(_SEPARATOR)
            if record.length is None or record.raw_stream.limit:
                raise TruncatedArchiveError
            content = _parse_single_record(record.rec_headers.to_bytes() + body + _SEPARATOR)
            yield _build_record(content, base_offset, start, end)
    except (warcio.exceptions.ArchiveLoadFailed, TruncatedArchiveError) as error:
        yield _StoredRecord(TruncatedArchiveError(str(error)))


def _build_record(content: _Content, base_offset: int | None, start: int, end: int) -> _StoredRecord:
    if base_offset is None:
        return _StoredRecord(content)
    return _StoredRecord(content, base_offset + start, end - start)
