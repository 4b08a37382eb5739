"""DNS, HTTP and plain TCP. All connections are made here, so that each passes the private-address guard."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import cast

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.connector import Connection
from yarl import URL

from wherefrom import __version__
from wherefrom.pages.fetch.guard import is_public_address
from wherefrom.pages.fetch.urls import is_ip_address
from wherefrom.runtime.settings_schema import CrawlSettings

PRODUCT_TOKEN = "wherefrom"
REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})
_MAX_CACHED_HOSTS = 10_000
_MAX_HEADER_FIELD_BYTES = 1 << 16
_READ_CHUNK_BYTES = 1 << 16


class RequestError(Exception):
    """A failed request. Its only argument is the reason under which it is counted."""

    @property
    def reason(self) -> str:
        """The counted reason, such as "timeout"."""
        return str(self)


@dataclass(frozen=True)
class ClientOptions:
    """The options of a `GuardedNetwork`.

    Attributes:
        user_agent: The value of the User-Agent header.
        nameservers: The DNS servers, or an empty tuple for those of the system.
        allow_private: Whether connections to non-public addresses are allowed.
    """

    user_agent: str
    nameservers: tuple[str, ...]
    allow_private: bool

    @classmethod
    def from_settings(cls, settings: CrawlSettings, allow_private: bool) -> "ClientOptions":
        """Return options with the contact and the name servers of `settings`, and with `allow_private`."""
        user_agent = f"{PRODUCT_TOKEN}/{__version__}"
        if settings.contact:
            user_agent += f" (+{settings.contact})"
        return cls(user_agent, settings.nameservers, allow_private)

    def can_connect(self, address: str) -> bool:
        """Return whether a connection to the IP address `address` is allowed."""
        return self.allow_private or is_public_address(address)


class AddressedResponse(aiohttp.ClientResponse):
    """A response that records its peer first, because aiohttp releases the connection once a short body arrives.

    Attributes:
        address: The IP address of the server, or "" if it is unknown.
    """

    address = ""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        peer = connection.transport and connection.transport.get_extra_info("peername")
        if peer:
            self.address = peer[0]
        return await super().start(connection)


class GuardedNetwork(AbstractResolver):
    """A client that checks the address of every connection. Open it with `async with`.

    It follows no redirect and uses no proxy, so that each hop is checked. Failures are raised as RequestError.

    Args:
        client_options: The user agent, the name servers and the policy for private addresses.
        timeout_seconds: The time limit of one request.
    """

    def __init__(self, client_options: ClientOptions, timeout_seconds: float) -> None:
        self._client_options = client_options
        self._timeout_seconds = timeout_seconds
        self._addresses_by_host: dict[str, list[str]] = {}
        self._dns_resolver = aiohttp.AsyncResolver(nameservers=list(client_options.nameservers) or None)
        connector = aiohttp.TCPConnector(
            resolver=self, use_dns_cache=False, socket_factory=self._create_socket, limit=0, keepalive_timeout=3
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            headers={"User-Agent": client_options.user_agent},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            response_class=AddressedResponse,
            max_field_size=_MAX_HEADER_FIELD_BYTES,
        )

    async def __aenter__(self) -> "GuardedNetwork":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()
        await self._dns_resolver.close()

    async def resolve_addresses(self, host: str) -> list[str]:
        """Return all IPv4 and IPv6 addresses of `host`, including those that are not allowed."""
        if is_ip_address(host):
            return [host]
        if host not in self._addresses_by_host:
            try:
                results = await self._dns_resolver.resolve(host, 0, socket.AF_UNSPEC)
            except OSError as error:
                raise RequestError("dns_failed") from error
            if len(self._addresses_by_host) >= _MAX_CACHED_HOSTS:
                oldest_host = next(iter(self._addresses_by_host))
                del self._addresses_by_host[oldest_host]
            unique_addresses = dict.fromkeys(result["host"] for result in results)
            self._addresses_by_host[host] = list(unique_addresses)
        return self._addresses_by_host[host]

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        """Return the allowed addresses of `host`. This implements aiohttp's resolver interface."""
        addresses = await self.resolve_addresses(host)
        allowed_addresses = list(filter(self._client_options.can_connect, addresses))
        if not allowed_addresses:
            raise RequestError("private_address")
        return [_build_resolve_result(host, address, port) for address in allowed_addresses]

    @asynccontextmanager
    async def get(self, url: str, headers: dict[str, str], decompress: bool) -> AsyncIterator[AddressedResponse]:
        """Send a GET request, and yield the response. The timeout also covers the caller's reading of the body.

        Args:
            url: A URL from `normalize_web_url`.
            headers: The request headers in addition to User-Agent.
            decompress: Whether to undo the Content-Encoding of the body.
        """
        with _translate_errors():
            async with asyncio.timeout(self._timeout_seconds):
                parsed_url = URL(url, encoded=True)
                await self.resolve(parsed_url.raw_host or "")
                async with self._session.get(
                    parsed_url, headers=headers, allow_redirects=False, auto_decompress=decompress
                ) as response:
                    yield cast(AddressedResponse, response)

    async def query_tcp(self, host: str, port: int, request: bytes, max_bytes: int) -> bytes:
        """Send a request over TCP, and return all that the server sends until it closes the connection.

        Args:
            host: The host name or IP address of the server.
            port: The TCP port.
            request: The bytes to send.
            max_bytes: The size above which the response fails as "too_large".
        """
        with _translate_errors():
            async with asyncio.timeout(self._timeout_seconds):
                reader, writer = await self._open_connection(host, port)
                try:
                    writer.write(request)
                    return await read_capped(reader, max_bytes)
                finally:
                    writer.close()

    async def _open_connection(self, host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Try each allowed address in order. Only the error of the last is raised."""
        *first_results, last_result = await self.resolve(host)
        for result in first_results:
            try:
                return await asyncio.open_connection(result["host"], port)
            except OSError:
                continue
        return await asyncio.open_connection(last_result["host"], port)

    def _create_socket(self, address_info: aiohttp.AddrInfoType) -> socket.socket:
        """Check the exact address that the socket will connect to, regardless of earlier DNS results."""
        family, socket_type, protocol, _, socket_address = address_info
        if not self._client_options.can_connect(str(socket_address[0])):
            raise RequestError("private_address")
        return socket.socket(family, socket_type, protocol)


async def read_capped(stream: aiohttp.StreamReader | asyncio.StreamReader, max_bytes: int) -> bytes:
    """Return the rest of `stream`, or raise RequestError("too_large") if that exceeds `max_bytes`."""
    body = bytearray()
    while chunk := await stream.read(_READ_CHUNK_BYTES):
        body += chunk
        if len(body) > max_bytes:
            raise RequestError("too_large")
    return bytes(body)


def _build_resolve_result(host: str, address: str, port: int) -> ResolveResult:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return ResolveResult(hostname=host, host=address, port=port, family=family, proto=0, flags=socket.AI_NUMERICHOST)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise network errors as RequestError."""
    try:
        yield
    except TimeoutError as error:
        raise RequestError("timeout") from error
    except aiohttp.ClientSSLError as error:
        raise RequestError("tls_failed") from error
    except (OSError, aiohttp.ClientConnectionError) as error:
        raise RequestError("connection_failed") from error
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ValueError) as error:
        raise RequestError("bad_response") from error
