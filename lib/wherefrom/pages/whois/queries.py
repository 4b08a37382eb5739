"""Query one RDAP or WHOIS server, one name at a time and within its rate limit."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from wherefrom.pages.fetch.network import REDIRECT_STATUSES, GuardedNetwork, RequestError, read_capped
from wherefrom.pages.fetch.rate_limiting import DeadlineExceededError, RateLimiter, parse_retry_after
from wherefrom.pages.fetch.urls import is_host, is_ip_address, normalize_web_url
from wherefrom.pages.whois import rdap_replies, text_replies
from wherefrom.pages.whois.registrant import RegistryResult, WhoisStatus
from wherefrom.runtime.settings_schema import WhoisSettings

MAX_REPLY_BYTES = 2 << 20
WHOIS_PORT = 43
_MAX_RETRIES = 3
_MAX_CONSECUTIVE_FAILURES = 10  # after this many, the server is considered down
_DELAY_GROWTH_FACTOR = 1.5  # each rate-limited reply slows all later queries to the server
_MIN_BACKOFF_SECONDS = 0.1
_BACKOFF_BASE = 4
_JSON_HEADERS = {"Accept": "application/rdap+json, application/json"}


class _RateLimitedError(Exception):
    """The server rejected a query because of its rate limit.

    Attributes:
        retry_after: The seconds that the server requested, or None.
    """

    def __init__(self, retry_after: float | None = None) -> None:
        self.retry_after = retry_after


def parse_whois_server(text: str) -> str | None:
    """Return `whois://host:port` if `text` is exactly a host with an optional scheme and port, or else None."""
    authority = text.strip().lower().removeprefix("whois://").removesuffix("/")
    host, separator, port = authority.partition(":")
    if not is_host(host):
        return None
    if separator and not _is_port(port):
        return None
    return f"whois://{host}:{port or WHOIS_PORT}"


def _is_port(text: str) -> bool:
    return text.isascii() and text.isdigit() and 0 < int(text[:6]) < 65536


def get_query_host(query: str) -> str:
    """Return the host of `query`, an RDAP URL or a `whois://` server."""
    return urlsplit(query).hostname or ""


async def query_port_43(network: GuardedNetwork, server: str, name: str) -> str:
    """Return the text of a WHOIS server's reply.

    Args:
        network: The client to send the query with.
        server: The server, as `whois://host:port`.
        name: A domain, a TLD or an IP address.
    """
    if not is_host(name):  # prevents the injection of a line or a flag into the query
        raise RequestError("bad_name")
    url = urlsplit(server)
    request = f"{name}\r\n".encode()
    reply = await network.query_tcp(url.hostname or "", url.port or WHOIS_PORT, request, MAX_REPLY_BYTES)
    return reply.decode(errors="replace")


async def get_json(network: GuardedNetwork, url: str) -> tuple[int, Mapping[str, str], bytes]:
    """Request JSON from `url` through `network`, and return the status, the headers and the unparsed body."""
    async with network.get(url, _JSON_HEADERS, decompress=True) as response:
        body = await read_capped(response.content, MAX_REPLY_BYTES)
        return response.status, response.headers, body


@dataclass
class RegistryServer:
    """A client for one server, with retries and backoff.

    Attributes:
        network: The client to send queries with.
        settings: The `whois` section of the settings.
        limiter: The rate limiter of this server.
        consecutive_failures: The number of failed queries since the last reply.
    """

    network: GuardedNetwork
    settings: WhoisSettings
    limiter: RateLimiter
    consecutive_failures: int = 0

    async def query(self, name: str, query: str) -> tuple[RegistryResult, str]:
        """Return the result of one query, and the reason to count if its status is `FAILED`.

        Args:
            name: A domain or an IP address.
            query: An RDAP URL or a `whois://` server.
        """
        try:
            result = await self._query_with_retries(name, query)
        except (RequestError, DeadlineExceededError) as error:
            self.consecutive_failures += 1
            return RegistryResult(WhoisStatus.FAILED), str(error) or "out_of_time"
        self.consecutive_failures = 0
        referral = _normalize_referral(result.referral)
        if referral == query:
            referral = None
        return result._replace(referral=referral), "bad_response"

    async def _query_with_retries(self, name: str, query: str) -> RegistryResult:
        send_query = self._query_rdap if query.startswith("http") else self._query_whois
        for attempt in range(_MAX_RETRIES + 1):
            if self.limiter.requested_delay > self.settings.max_wait_seconds:
                break
            if self.consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
                raise RequestError("server_down")
            await self.limiter.wait()
            pause_seconds = 0.0
            try:
                return await send_query(name, query)
            except _RateLimitedError as error:
                self.limiter.delay *= _DELAY_GROWTH_FACTOR
                backoff_seconds = max(self.limiter.delay, _MIN_BACKOFF_SECONDS) * _BACKOFF_BASE**attempt
                pause_seconds = error.retry_after or backoff_seconds
            finally:
                self.limiter.start_pause(pause_seconds)
        raise RequestError("asked_to_wait")

    async def _query_rdap(self, name: str, url: str) -> RegistryResult:
        status, headers, body = await get_json(self.network, url)
        if status == 429 or (status == 503 and "Retry-After" in headers):
            raise _RateLimitedError(parse_retry_after(headers.get("Retry-After")))
        if status == 404:
            return RegistryResult(WhoisStatus.NOT_FOUND)
        if status in REDIRECT_STATUSES:
            location = normalize_web_url(headers.get("Location", ""), url)
            if location:
                return RegistryResult(WhoisStatus.FAILED, referral=location)
        if status != 200:
            raise RequestError(f"http_{status}")
        try:
            reply = json.loads(body)
            if is_ip_address(name):
                return rdap_replies.read_network(reply)
            return rdap_replies.read_domain(reply, name)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:  # JSON of any shape
            raise RequestError("bad_response") from error

    async def _query_whois(self, name: str, server: str) -> RegistryResult:
        reply = await query_port_43(self.network, server, name)
        result = text_replies.read_network(reply) if is_ip_address(name) else text_replies.read_domain(reply, name)
        if result.status is not WhoisStatus.FOUND and text_replies.is_rate_limited(reply):
            raise _RateLimitedError
        return result


def _normalize_referral(referral: str | None) -> str | None:
    if not referral:
        return None
    if referral.startswith("http"):
        return normalize_web_url(referral)
    return parse_whois_server(referral)
