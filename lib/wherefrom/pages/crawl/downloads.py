"""One GET request of the crawler."""

from collections.abc import Mapping
from typing import NamedTuple

from wherefrom.pages.crawl.warc_records import Exchange
from wherefrom.pages.fetch.network import GuardedNetwork, RequestError, read_capped
from wherefrom.pages.fetch.urls import normalize_web_url
from wherefrom.pages.readers.records import decode_http_body

_HTML_CONTENT_TYPES = ("text/html", "application/xhtml+xml")
_REQUEST_HEADERS = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.1", "Accept-Encoding": "gzip"}


class Response(NamedTuple):
    """A completed HTTP response.

    Attributes:
        url: The requested URL.
        status: The HTTP status code.
        headers: The headers, with case-insensitive names.
        body: The decompressed body. It is empty unless the status is 2xx.
        exchange: The response as it was received, for the WARC record.
    """

    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes
    exchange: Exchange

    @property
    def location(self) -> str | None:
        """The normalized target of a redirect, or None if there is no http or https target."""
        location = self.headers.get("Location")
        return normalize_web_url(location, self.url) if location else None


async def download_url(network: GuardedNetwork, url: str, max_bytes: int, html_only: bool) -> Response:
    """Return the response to a GET request. The body is read only if the status is 2xx.

    Args:
        network: The client to send the request with.
        url: A normalized URL.
        max_bytes: The limit on the body, both as received and after decompression.
        html_only: Whether to fail, before the body is read, on a Content-Type other than HTML.

    Raises:
        RequestError: The request failed, or the body is too large or is not HTML.
    """
    async with network.get(url, _REQUEST_HEADERS, decompress=False) as response:
        raw_body = b""
        if 200 <= response.status < 300:
            if html_only and "Content-Type" in response.headers and response.content_type not in _HTML_CONTENT_TYPES:
                raise RequestError("not_html")
            raw_body = await read_capped(response.content, max_bytes)
        host_addresses = await network.resolve_addresses(response.url.raw_host or "")

    content_encoding = ",".join(response.headers.getall("Content-Encoding", ()))
    body = decode_http_body(raw_body, {"content-encoding": content_encoding})
    if len(body) > max_bytes:
        raise RequestError("too_large")

    major_version, minor_version = response.version or (1, 1)
    status_line = f"HTTP/{major_version}.{minor_version} {response.status} {response.reason or ''}"
    exchange = Exchange(
        status_line=status_line.encode(errors="replace"),
        headers=response.raw_headers,
        body=raw_body,
        address=response.address,
        other_addresses=[address for address in host_addresses if address != response.address],
    )
    return Response(url, response.status, response.headers, body, exchange)
