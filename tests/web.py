"""Mock DNS, HTTP, RDAP and WHOIS servers on loopback. Host names resolve only through this DNS, and only to 127.x."""

import asyncio
import socket
import threading
import time
from collections import defaultdict
from typing import NamedTuple

import dns.message
import dns.rrset
from aiohttp import web

HTTP_ADDRESSES = [f"127.0.{block}.{host}" for block in range(1, 5) for host in (1, 2)]
DEFAULT_ADDRESS = HTTP_ADDRESSES[0]


class RecordedRequest(NamedTuple):
    path: str
    time: float
    user_agent: str


class MockWeb:
    """The servers, which run in a thread inside a `with` block.

    Attributes:
        sites: By host, a function from an HTTP request to its response.
        addresses: By host, its IP addresses. A host that is only in `sites` has `DEFAULT_ADDRESS`.
        whois: A function from a WHOIS query to its reply.
        requests: By host, the HTTP requests received.
        queries: The WHOIS queries received.
    """

    def __init__(self):
        self.sites = {}
        self.addresses = {}
        self.whois = lambda query: ""
        self.requests = defaultdict(list)
        self.queries = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start_servers(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop_servers(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def build_url(self, host, path="/"):
        """Return the URL of `path` on `host`, with the port of the mock HTTP server."""
        return f"http://{host}:{self.port}{path}"

    def list_requested_paths(self, host):
        """Return the paths requested from `host`, in order."""
        return [request.path for request in self.requests[host]]

    @property
    def options(self):
        """The command-line options that direct a command to these servers, with no delays."""
        return [
            *("--set", f"crawl.nameservers=127.0.0.1:{self.dns_port}"),
            *("--set", f"whois.bootstrap_url={self.build_url('iana.test')}"),
            *("--set", f"whois.root_server=root.test:{self.whois_port}"),
            *("--set", "crawl.delay_seconds=0"),
            *("--set", "whois.delay_seconds=0"),
        ]

    async def _start_servers(self):
        http_server = web.Server(self._handle_http, access_log=None)
        self._http_runner = web.ServerRunner(http_server, shutdown_timeout=0.1)
        await self._http_runner.setup()
        self.port = 0  # the first address gets a free port, and the others reuse it
        for address in HTTP_ADDRESSES:
            await web.TCPSite(self._http_runner, address, self.port, backlog=1000).start()
            self.port = self._http_runner.addresses[0][1]

        self._whois_server = await asyncio.start_server(self._handle_whois, DEFAULT_ADDRESS, 0)
        self.whois_port = self._whois_server.sockets[0].getsockname()[1]

        self._dns_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._dns_socket.bind(("127.0.0.1", 0))
        self.dns_port = self._dns_socket.getsockname()[1]
        self._loop.add_reader(self._dns_socket, self._handle_dns)

    async def _stop_servers(self):
        self._loop.remove_reader(self._dns_socket)
        self._dns_socket.close()
        self._whois_server.close()
        await self._http_runner.cleanup()

    def _handle_dns(self):
        packet, sender = self._dns_socket.recvfrom(4096)
        response = dns.message.make_response(dns.message.from_wire(packet))
        question = response.question[0]
        host = question.name.to_text(omit_final_dot=True).lower()
        if host not in self.sites and host not in self.addresses:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif question.rdtype == dns.rdatatype.A:
            addresses = self.addresses.get(host, [DEFAULT_ADDRESS])
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", "A", *addresses))
        self._dns_socket.sendto(response.to_wire(), sender)

    async def _handle_http(self, request):
        host = request.url.host
        self.requests[host].append(RecordedRequest(request.path_qs, time.monotonic(), request.headers["User-Agent"]))
        response = self.sites[host](request)
        return await response if asyncio.iscoroutine(response) else response

    async def _handle_whois(self, reader, writer):
        line = await reader.readline()
        query = line.decode().strip()
        self.queries.append(query)
        writer.write(self.whois(query).encode())
        writer.close()


def build_html_response(body, **options):
    """Return an HTML response with `body`. `options` are passed to `web.Response`."""
    return web.Response(text=f"<html><body>{body}", content_type="text/html", **options)


def build_site(pages, robots=""):
    """Return a request handler for `MockWeb.sites`.

    Args:
        pages: By path, the HTML body or a request handler.
        robots: The text of robots.txt, or its HTTP status.
    """

    def handle_request(request):
        if request.path == "/robots.txt":
            return web.Response(status=robots) if isinstance(robots, int) else web.Response(text=robots)
        if request.path not in pages:
            return web.Response(status=404)
        page = pages[request.path]
        return page(request) if callable(page) else build_html_response(page)

    return handle_request


def build_redirect(location):
    """Return a request handler that redirects to `location`."""
    return lambda _: web.Response(status=302, headers={"Location": location})


def build_bootstrap(mock_web, tlds):
    """Return a handler for RDAP bootstrap files that assign `tlds` and 127.0.0.0/8 to rdap.test on `mock_web`."""
    keys_by_path = {"/dns.json": tlds, "/ipv4.json": ["127.0.0.0/8"], "/ipv6.json": []}

    def handle_request(request):
        service = [keys_by_path[request.path], [mock_web.build_url("rdap.test")]]
        return web.json_response({"services": [service]})

    return handle_request


def build_rdap_domain(country, name="Ann Example", related=None):
    """Return the RDAP response for a domain.

    Args:
        country: The registrant's country code, or None for a response with no registrant.
        name: The registrant's name.
        related: The URL of a referral to the registrar.
    """
    entities = []
    if country:
        vcard = ["vcard", [["fn", {}, "text", name], ["adr", {"cc": country}, "text", [""] * 7]]]
        entities.append({"roles": ["registrant"], "vcardArray": vcard})
    links = []
    if related:
        links.append({"rel": "related", "href": related, "type": "application/rdap+json"})
    return web.json_response({"objectClassName": "domain", "entities": entities, "links": links})
