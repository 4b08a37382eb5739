"""Build WARC 1.1 records. Each is a separate gzip member, so that a file is a concatenation of records."""

import gzip
import re
from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

from warcio.recordloader import ArcWarcRecord
from warcio.warcwriter import BufferWARCWriter

_LINE_BREAK_PATTERN = re.compile(rb"[\r\n\0]+")
_GZIP_LEVEL = 3


class Exchange(NamedTuple):
    """An HTTP response as it was received, except that chunked transfer encoding is removed.

    Attributes:
        status_line: The first line, without its line break.
        headers: The names and values, in order.
        body: The body, with its content encoding.
        address: The IP address that responded.
        other_addresses: The other IP addresses of the same host.
    """

    status_line: bytes
    headers: Sequence[tuple[bytes, bytes]]
    body: bytes
    address: str
    other_addresses: Sequence[str] = ()


def build_response_record(url: str, exchange: Exchange) -> bytes:
    """Return the compressed `response` record of `exchange`, the response for `url`."""
    http_message = _build_http_message(exchange)
    writer = _create_writer()
    record = writer.create_warc_record(url, "response", payload=BytesIO(http_message), length=len(http_message))
    if exchange.address:
        record.rec_headers.add_header("WARC-IP-Address", exchange.address)
    if exchange.other_addresses:  # WARC 1.1 allows only WARC-Concurrent-To to be repeated
        record.rec_headers.add_header("Wherefrom-Other-IP-Addresses", ", ".join(exchange.other_addresses))
    return _serialize_record(writer, record)


def build_warcinfo_record(file_name: str, user_agent: str) -> bytes:
    """Return the compressed `warcinfo` record that starts the file `file_name`, with `user_agent` as its software."""
    writer = _create_writer()
    fields = {"software": user_agent, "format": "WARC File Format 1.1", "robots": "obey"}
    record = writer.create_warcinfo_record(file_name, fields)
    return _serialize_record(writer, record)


def _build_http_message(exchange: Exchange) -> bytes:
    lines = [exchange.status_line]
    for name, value in exchange.headers:
        # The body is stored without chunks, so this header is renamed, as Common Crawl does.
        prefix = b"X-Crawler-" if name.lower() == b"transfer-encoding" else b""
        lines.append(prefix + name + b": " + value)
    sanitized_lines = [_LINE_BREAK_PATTERN.sub(b" ", line) for line in lines]
    return b"\r\n".join([*sanitized_lines, b"", exchange.body])


def _create_writer() -> BufferWARCWriter:
    return BufferWARCWriter(gzip=False, warc_version="1.1")


def _serialize_record(writer: BufferWARCWriter, record: ArcWarcRecord) -> bytes:
    writer.write_record(record)
    return gzip.compress(writer.get_contents(), _GZIP_LEVEL)
