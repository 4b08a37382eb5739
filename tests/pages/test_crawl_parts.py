"""The components of the crawler and of WHOIS, without Spark."""

import asyncio
import gzip
import io
import json
import tarfile
from collections import Counter
from datetime import UTC, datetime

import msgspec
import pytest
import warcio
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from web import MockWeb, build_site

from wherefrom.pages.crawl.downloads import download_url
from wherefrom.pages.crawl.robots import RobotsRules
from wherefrom.pages.crawl.visit import FetchResult
from wherefrom.pages.crawl.warc_records import Exchange, build_response_record
from wherefrom.pages.fetch.guard import is_public_address
from wherefrom.pages.fetch.network import ClientOptions, GuardedNetwork
from wherefrom.pages.fetch.rate_limiting import RateLimiter, parse_retry_after
from wherefrom.pages.fetch.urls import get_page_key, normalize_web_url
from wherefrom.pages.whois import rdap_replies, text_replies
from wherefrom.pages.whois.queries import RegistryServer, parse_whois_server
from wherefrom.pages.whois.task import LookupResult
from wherefrom.runtime.settings import load_settings


def run_with_network(mock_web, send_request):
    """Return the result of the coroutine `send_request(network)`, on a network that uses the mock's DNS."""
    client_options = ClientOptions("test", nameservers=(f"127.0.0.1:{mock_web.dns_port}",), allow_private=True)

    async def run_request():
        async with GuardedNetwork(client_options, timeout_seconds=30) as network:
            return await send_request(network)

    return asyncio.run(run_request())


def test_is_public_address_accepts_only_global_unicast():
    non_public_addresses = (
        "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 0.0.0.0 224.0.0.1 255.255.255.255 "
        "192.0.2.1 ::1 :: fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001:db8::1 2130706433 x"
    )
    assert not any(map(is_public_address, non_public_addresses.split()))
    assert all(map(is_public_address, ["93.184.216.34", "2606:4700::1", "64:ff9b::5db8:d822"]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HTTP://User:pw@Bücher.DE:80/a b#c", "http://xn--bcher-kva.de/a%20b"),
        ("../x?y=1", "https://a.test/x?y=1"),
        ("file:///etc/passwd", None),
        ("ftp://a.test/", None),
        ("javascript:go()", None),
        ("http://0x7f.1/", None),
    ],
)
def test_normalize_web_url_returns_absolute_http_url(text, expected):
    assert normalize_web_url(text, "https://a.test/b/c") == expected


@given(st.text("ab.:/\r\n\0 %0é@-1", max_size=25))
def test_normalized_urls_and_servers_are_printable_ascii(text):
    results = [
        normalize_web_url(f"http://a.test{text}"),
        normalize_web_url(text, "http://a.test/"),
        parse_whois_server(text),
    ]
    for result in results:
        assert result is None or (result.isascii() and result.isprintable() and " " not in result)


def test_page_key_ignores_session_ids():
    assert get_page_key("http://a.test/x?PHPSESSID=1&p=2") == get_page_key("https://a.test/x?p=2&utm_source=z")
    assert get_page_key("http://a.test/x?p=2") != get_page_key("http://a.test/x?p=3")


@pytest.mark.parametrize(
    ("header", "expected"), [("7", 7), ("Wed, 01 Jan 2020 00:01:00 GMT", 60), ("soon", None), (None, None)]
)
def test_parse_retry_after_accepts_seconds_and_dates(header, expected):
    assert parse_retry_after(header, now=datetime(2020, 1, 1, tzinfo=UTC)) == expected


@pytest.mark.parametrize(
    ("entry_type", "entry"),
    [
        (
            FetchResult,
            {
                "url": "http://a.test/",
                "site": "a.test",
                "outcome": "stored",
                "inner": ["http://a.test/x"],
                "outer": ["http://b.test/"],
                "is_licensed": True,
                "record": "YQ==",
            },
        ),
        (LookupResult, {"domain": "a.test", "country": "DE", "status": "found", "reason": "x", "query": "whois://b"}),
    ],
)
def test_journal_entry_keys_are_stable(entry_type, entry):
    decoded = msgspec.json.decode(json.dumps(entry), type=entry_type)
    assert json.loads(msgspec.json.encode(decoded)) == entry


def test_response_record_has_peer_address_and_raw_body():
    compressed_body = gzip.compress(b"<p>Hallo")
    host_addresses = ["127.0.1.1", "127.0.2.1", "127.0.3.1"]
    peer_addresses = []

    def handle_request(request):
        peer_addresses.append(request.transport.get_extra_info("sockname")[0])
        return web.Response(body=compressed_body, content_type="text/html", headers={"Content-Encoding": "gzip"})

    with MockWeb() as mock_web:
        mock_web.addresses["a.test"] = host_addresses
        mock_web.sites["a.test"] = build_site({"/": handle_request})
        url = mock_web.build_url("a.test")
        response = run_with_network(mock_web, lambda network: download_url(network, url, 1000, html_only=True))

    warc_bytes = build_response_record(response.url, response.exchange)
    record = next(iter(warcio.ArchiveIterator(io.BytesIO(warc_bytes))))
    assert response.body == b"<p>Hallo"
    assert record.raw_stream.read() == compressed_body
    assert [value for name, value in record.rec_headers.headers if name == "WARC-IP-Address"] == peer_addresses
    other_addresses = record.rec_headers["Wherefrom-Other-IP-Addresses"].split(", ")
    assert sorted(peer_addresses + other_addresses) == host_addresses


def test_response_record_strips_line_breaks_from_headers():
    exchange = Exchange(b"HTTP/1.1 200 OK", [(b"A", b"x\r\n\r\nWARC/1.1")], b"body", "127.0.0.1")
    warc_bytes = build_response_record("http://a.test/", exchange)
    records = warcio.ArchiveIterator(io.BytesIO(warc_bytes))
    assert [record.content_stream().read() for record in records] == [b"body"]


@pytest.mark.parametrize(
    ("agent", "is_match"),
    [
        *((agent, True) for agent in ("wherefrom", "WhereFrom", "wherefrom/0.1.0", "wherefrom 2", "wherefrom # them")),
        *((agent, False) for agent in ("where", "wh", "from", "wherefrom-news", "wherefromX/1", "*bot", "")),
    ],
)
def test_robots_group_matches_whole_product_token(agent, is_match):
    rules = RobotsRules(f"User-agent: *\rDisallow: /all\r\n\nuser-agent:{agent}\nDisallow: /own\nCrawl-delay: 3")
    assert rules.can_fetch("http://a.test/all") is is_match
    assert rules.can_fetch("http://a.test/own") is not is_match
    assert rules.crawl_delay == (3 if is_match else 0)


def test_robots_matching_groups_are_merged():
    rules = RobotsRules("User-agent: wherefrom\nDisallow: /a\nUser-agent: x\nUser-agent: wherefrom/1\nDisallow: /b")
    assert [rules.can_fetch(f"http://a.test/{path}") for path in "abc"] == [False, False, True]


@pytest.mark.parametrize(
    ("first_reply", "expected_query_count"),
    [
        ("Domain not found.\n\nTerms of use: " + "be good. " * 50 + "We block excessive querying.", 1),
        ("No match for REPLENISHED.TEST. Check the spelling and try again.", 1),
        ("%% Too many requests...\n\n%% No entries found.", 2),
    ],
    ids=["terms of use", "advice", "rate limit"],
)
def test_whois_retries_not_found_only_if_rate_limited(first_reply, expected_query_count):
    replies = iter([first_reply, "No match."])
    settings = load_settings().whois
    with MockWeb() as mock_web:
        mock_web.whois = lambda _: next(replies)

        def send_query(network):
            server = RegistryServer(network, settings, RateLimiter(delay=0, deadline=float("inf")))
            return server.query("a.test", f"whois://127.0.1.1:{mock_web.whois_port}")

        result, _ = run_with_network(mock_web, send_query)
    assert result.status == "not_found"
    assert len(mock_web.queries) == expected_query_count


@pytest.mark.parametrize(
    ("reply", "expected_status", "expected_country"),
    [
        ("Registrant Name: Ann\nRegistrant Country: NA\nAdmin Country: US", "found", "NA"),
        ("Registrant Name: REDACTED FOR PRIVACY\nRegistrant Country: Germany", "found", "DE"),
        ("Registrant Name: REDACTED FOR PRIVACY\nRegistrant Country: REDACTED FOR PRIVACY", "redacted", None),
        ("Registrant Organization: Domains By Proxy, LLC\nRegistrant Country: US", "proxy", None),
        ("Registrar: Shop Ltd\nRegistrant Name: Shop Ltd\nRegistrant Country: US", "proxy", None),
        ("\nRegistrar:\n  Shop Ltd\n  1 Road\n  Netherlands", "no_country", None),
        ("holder-c: A1\n\nnic-hdl: B2\ncountry: US\n\nnic-hdl: A1\ncountry: FR", "found", "FR"),
        ("\nRegistrant:\n  Ann\n  1 Road\n  Los Angeles, CA", "no_country", None),
    ],
)
def test_read_domain_returns_registrant_country(reply, expected_status, expected_country):
    result = text_replies.read_domain(f"Domain Name: a.test\n{reply}", "a.test")
    assert result.status == expected_status
    assert result.country == expected_country


def iter_real_replies(archive_path):
    """Yield the name and text of each reply for a domain."""
    with tarfile.open(archive_path) as archive:
        for member in archive:
            name = member.name.removeprefix("./")
            if member.isfile() and "LICENSE" not in name and not name.startswith("ipwhois"):
                yield name, archive.extractfile(member).read().decode(errors="replace")


def test_read_domain_parses_real_replies(data):
    status_counts = Counter()
    for name, text in iter_real_replies(data / "network/whois-replies.tar.gz"):
        domain = name.rpartition("/")[2] if name.startswith("python-whois") else "google.com"
        is_rdap = name.startswith("whoisit")
        result = (
            rdap_replies.read_domain(json.loads(text), domain) if is_rdap else text_replies.read_domain(text, domain)
        )
        is_rate_limited = text_replies.is_rate_limited(text)
        status_counts[result.status] += 1
        if "status_available" in name:
            assert not result.country, name
        if name.endswith("status_available.txt"):
            assert not is_rate_limited, name
        if name.endswith("response_throttled.txt"):
            assert is_rate_limited, name
    assert status_counts["found"] >= 200
