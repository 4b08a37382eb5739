"""The records of an ARC file, the format that preceded WARC."""

from collections.abc import Iterator

from wherefrom.pages.features.limits import MAX_PAGE_BYTES
from wherefrom.pages.readers.records import (
    RawPage,
    TruncatedArchiveError,
    decode_page,
    get_skip_reason,
    normalize_addresses,
    normalize_http_headers,
)
from wherefrom.pages.readers.warc import ArchiveRecord
from wherefrom.runtime.readers.input_file import InputFile
from wherefrom.runtime.readers.streams import Stream


def is_arc(file: InputFile) -> bool:
    """Return whether `file` starts with the header of an ARC file."""
    return file.head.startswith(b"filedesc:")


def iter_arc_records(stream: Stream) -> Iterator[ArchiveRecord]:
    """Yield the records of the ARC file `stream`, up to its first corrupt one. They have no byte ranges."""
    import warcio

    try:
        for record in warcio.ArchiveIterator(stream, arc2warc=True):
            response = record.http_headers
            if response:
                http_headers = normalize_http_headers(response.headers)
                status_text = response.get_statuscode()
                status = int(status_text) if status_text.isdigit() else 200
                skip_reason = get_skip_reason(status, http_headers.get("content-type", ""))
            else:
                http_headers = {}
                skip_reason = "not_html"
            body = record.raw_stream.read(MAX_PAGE_BYTES + 1)
            missing_byte_count = record.raw_stream.limit
            if len(body) <= MAX_PAGE_BYTES and missing_byte_count:
                raise TruncatedArchiveError
            warc_headers = record.rec_headers
            warc_headers.remove_header("WARC-Record-ID")  # ARC has no record IDs: warcio generates a random UUID
            url = warc_headers["WARC-Target-URI"]
            addresses = normalize_addresses([warc_headers.get_header("WARC-IP-Address", "")])
            page = RawPage(url, headers=http_headers, addresses=addresses, fields=dict(warc_headers.headers))
            yield ArchiveRecord(skip_reason or decode_page(page, body))
    except (warcio.exceptions.ArchiveLoadFailed, TruncatedArchiveError) as error:
        if not stream.corruption:
            yield ArchiveRecord(TruncatedArchiveError(str(error)))
