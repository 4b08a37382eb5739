"""Find the first server to query for a name: by IANA's RDAP bootstrap (RFC 9224), or else by the root WHOIS server."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Self

from wherefrom.pages.fetch.network import ClientOptions, GuardedNetwork, RequestError
from wherefrom.pages.fetch.rate_limiting import DeadlineExceededError, RateLimiter
from wherefrom.pages.fetch.urls import is_ip_address, normalize_web_url
from wherefrom.pages.whois.queries import get_json, parse_whois_server, query_port_43
from wherefrom.pages.whois.text_replies import read_referral
from wherefrom.runtime.errors import RunError, UserError
from wherefrom.runtime.settings_schema import WhoisSettings

UNKNOWN_SERVER = "unknown"  # the query to the root server failed
_parse_ip_network = cache(ip_network)


@dataclass(frozen=True)
class Registries:
    """The servers that are responsible for TLDs and IP networks.

    Attributes:
        server_by_tld: An RDAP URL prefix, a `whois://` server, `UNKNOWN_SERVER`, or None if the TLD has no server.
        network_services: Pairs of a CIDR block and its RDAP base URL, longest prefix first.
        root_server: The `whois://` server for addresses outside those blocks.
    """

    server_by_tld: dict[str, str | None]
    network_services: list[tuple[str, str]]
    root_server: str

    @classmethod
    async def find(
        cls, tlds: Iterable[str], settings: WhoisSettings, client_options: ClientOptions, deadline: float
    ) -> Self:
        """Return the servers for the TLDs and for all IP networks.

        Args:
            tlds: The TLDs to find servers for. An empty string is ignored.
            settings: The `whois` section of the settings.
            client_options: The options of the network client.
            deadline: The Unix time after which the root server is not queried.

        Raises:
            RunError: A bootstrap file cannot be read.
        """
        root_server = f"whois://{settings.root_server}"
        limiter = RateLimiter(settings.delay_seconds, deadline)
        server_by_tld: dict[str, str | None] = {}
        async with GuardedNetwork(client_options, settings.timeout_seconds) as network:
            tld_services = await _fetch_services(network, settings.bootstrap_url, "dns.json")
            ipv4_services = await _fetch_services(network, settings.bootstrap_url, "ipv4.json")
            ipv6_services = await _fetch_services(network, settings.bootstrap_url, "ipv6.json")
            for tld in filter(None, tlds):
                if tld in tld_services:
                    server_by_tld[tld] = f"{tld_services[tld]}domain/"
                    continue
                try:
                    server_by_tld[tld] = await _find_whois_server(network, root_server, tld, limiter)
                except (RequestError, DeadlineExceededError):
                    server_by_tld[tld] = UNKNOWN_SERVER
        network_services = [*ipv4_services.items(), *ipv6_services.items()]
        network_services.sort(key=lambda service: -ip_network(service[0]).prefixlen)
        return cls(server_by_tld, network_services, root_server)

    def get_first_query(self, name: str) -> str | None:
        """Return an RDAP URL, a `whois://` server, `UNKNOWN_SERVER` or None for `name`, a domain or an IP address."""
        if is_ip_address(name):
            address = ip_address(name)
            for block, base_url in self.network_services:
                if address in _parse_ip_network(block):
                    return f"{base_url}ip/{name}"
            return self.root_server
        tld = name.rpartition(".")[2]
        server = self.server_by_tld[tld]
        if server and server.startswith("http"):
            return server + name
        return server


async def _find_whois_server(network: GuardedNetwork, root_server: str, tld: str, limiter: RateLimiter) -> str | None:
    await limiter.wait()
    try:
        reply = await query_port_43(network, root_server, tld)
    finally:
        limiter.start_pause()
    referral = read_referral(reply)
    if not referral and "iana" not in reply.lower():
        raise RequestError("bad_response")
    return parse_whois_server(referral or "")


async def _fetch_services(network: GuardedNetwork, bootstrap_url: str, file_name: str) -> dict[str, str]:
    """Return the RDAP base URL of each TLD or CIDR block in one bootstrap file."""
    url = f"{bootstrap_url.rstrip('/')}/{file_name}"
    try:
        status, _, body = await get_json(network, normalize_web_url(url) or "")
        if status != 200:
            raise RequestError(f"http_{status}")
        return _parse_services(body)
    except (RequestError, ValueError, KeyError, TypeError) as error:
        if str(error) == "private_address":
            raise UserError(f"{url} is not on the public internet. Pass `allow_private=True` to use it.") from error
        raise RunError(f"Cannot read {url}: {error}. Check the network and whois.bootstrap_url.") from error


def _parse_services(body: bytes) -> dict[str, str]:
    base_url_by_key = {}
    for keys, base_urls in json.loads(body)["services"]:
        if not base_urls:
            continue
        preferred_url = max(base_urls, key=lambda url: url.startswith("https"))
        for key in keys:
            base_url_by_key[key.lower()] = preferred_url.rstrip("/") + "/"
    return base_url_by_key
