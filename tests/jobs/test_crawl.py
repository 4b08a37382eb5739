"""`pages crawl` and `pages whois`, against mock servers on loopback."""

import asyncio
import gzip
import subprocess
import sys

import pandas as pd
import pytest
from aiohttp import web
from mmdb_writer import MMDBWriter
from netaddr import IPSet
from samples import read_pages, read_sorted_table
from web import MockWeb, build_bootstrap, build_html_response, build_rdap_domain, build_redirect, build_site

from wherefrom.jobs.demo.synthetic import CITIES
from wherefrom.pages.features.extraction import PAPER_FEATURES

CITY_BY_COUNTRY = {city.country.upper(): city for city in CITIES if city.country != "at"}
NETWORK_PREFIX_BY_COUNTRY = {country: f"127.0.{index}" for index, country in enumerate(CITY_BY_COUNTRY, start=1)}


@pytest.fixture
def mock_web():
    with MockWeb() as servers:
        yield servers


@pytest.fixture
def run_crawl(command, mock_web, tmp_path):
    """A function that crawls into `tmp_path / "crawl"`. Its result also has `urls`, the sorted URLs stored."""

    def run_command(seeds, *overrides, allow_private=True):
        seeds_path = tmp_path / "seeds.txt"
        seeds_path.write_text("\n".join(seeds))
        options = list(mock_web.options)
        for override in overrides:
            options += ["--set", override]
        if allow_private:
            options.append("--allow-private")
        result = command("pages", "crawl", seeds_path, "--output", tmp_path / "crawl", *options)
        urls = []
        for warc_path in tmp_path.glob("crawl/*.warc.gz"):
            urls += [page["url"] for page in read_pages(warc_path)[0]]
        result.urls = sorted(urls)
        return result

    return run_command


def add_edge_case_sites(mock_web):
    """Add one site for each of robots rules, rate limits, endless URL spaces, redirects and unusable bodies."""
    busy_responses = iter([web.Response(status=503, headers={"Retry-After": "1"}), build_html_response("at last")])
    gzip_bomb = gzip.compress(b" " * 10_000_000)

    async def serve_slowly(_):
        await asyncio.sleep(5)

    def serve_calendar(request):
        next_day = int(request.query.get("day", 0)) + 1
        return build_html_response(f"<a href='/?day={next_day}'>next</a>")

    def serve_new_session(_):
        session_id = len(mock_web.list_requested_paths("session.test"))
        return build_html_response(f"<a href='/?PHPSESSID={session_id}'>home</a>")

    def serve_endless_redirects(request):
        handle_request = build_site({request.path: build_redirect(request.path + "x")})
        return handle_request(request)

    def serve_gzip_bomb(_):
        return web.Response(body=gzip_bomb, content_type="text/html", headers={"Content-Encoding": "gzip"})

    mock_web.sites |= {
        "rules.test": build_site(
            {"/": "<a href=/no>x</a><a href=/ok>x</a>", "/ok": ""}, "User-agent: *\nDisallow: /no\nCrawl-delay: 0.3"
        ),
        "down.test": build_site({"/": ""}, robots=503),
        "open.test": build_site({"/": ""}, robots=404),
        "busy.test": build_site({"/": lambda _: next(busy_responses)}),
        "calendar.test": serve_calendar,
        "session.test": serve_new_session,
        "loop.test": serve_endless_redirects,
        "moved.test": build_site({"/": build_redirect(mock_web.build_url("new.test"))}),
        "new.test": build_site({"/": ""}),
        "file.test": build_site({"/": build_redirect("file:///etc/hostname")}),
        "big.test": build_site({"/": "x" * 200_000}),
        "bomb.test": build_site({"/": serve_gzip_bomb}),
        "slow.test": build_site({"/": serve_slowly}),
        "pdf.test": build_site({"/": lambda _: web.Response(body=b"%PDF", content_type="application/pdf")}),
    }


def test_crawl_obeys_robots_rate_limits_and_size_limits(run_crawl, mock_web):
    add_edge_case_sites(mock_web)
    seeds = [f"{host}:{mock_web.port}" for host in (*mock_web.sites, "missing.test") if host != "new.test"]
    overrides = ("crawl.max_body_bytes=100000", "crawl.timeout_seconds=1.5", "crawl.contact=ops@a.test")

    result = run_crawl([*seeds, "ftp://open.test/"], *overrides)

    expected_pages = [
        ("busy.test", "/"),
        ("calendar.test", "/"),
        ("calendar.test", "/?day=1"),
        ("calendar.test", "/?day=2"),
        ("new.test", "/"),
        ("open.test", "/"),
        ("rules.test", "/"),
        ("rules.test", "/ok"),
        ("session.test", "/"),
    ]
    assert result.urls == [mock_web.build_url(host, path) for host, path in expected_pages]
    assert result.record["counts"]["skipped"] == {
        "robots_disallow": 1,
        "robots_unavailable": 1,
        "too_many_redirects": 1,
        "bad_redirect": 1,
        "timeout": 1,
        "not_html": 1,
        "dns_failed": 1,
        "redirect": 6,
        "too_large": 2,
    }
    assert result.record["counts"]["rejected"] == {"bad_seed": 1}
    assert mock_web.list_requested_paths("down.test") == ["/robots.txt"]
    for host, min_delay in (("rules.test", 0.3), ("busy.test", 1)):
        previous_request, last_request = mock_web.requests[host][-2:]
        assert last_request.time - previous_request.time >= min_delay
        assert last_request.user_agent.startswith("wherefrom/")
        assert "ops@a.test" in last_request.user_agent


def test_crawl_rejects_private_addresses_by_default(run_crawl, mock_web):
    mock_web.sites["a.test"] = build_site({"/": ""})
    result = run_crawl([mock_web.build_url("a.test"), mock_web.build_url("127.0.1.1")], allow_private=False)
    assert result.code == 2
    assert "2 private address" in result.stderr
    assert not mock_web.requests


def test_crawl_prioritizes_links_from_licensed_pages(run_crawl, mock_web):
    licence_link = '<a href="http://creativecommons.org/licenses/by/3.0/de/">CC</a>'
    for name, footer in (("licensed", licence_link), ("plain", "")):
        target_hosts = [f"{name}{index}.test" for index in range(4)]
        mock_web.sites |= {host: build_site({"/": ""}) for host in target_hosts}
        links = "".join(f"<a href={mock_web.build_url(host)}>x</a>" for host in target_hosts)
        mock_web.sites[f"{name}.test"] = build_site({"/": links + footer})

    result = run_crawl([mock_web.build_url("plain.test"), mock_web.build_url("licensed.test")], "crawl.max_pages=6")

    expected_hosts = [host for host in mock_web.sites if host.startswith(("licensed", "plain."))]
    assert result.urls == sorted(map(mock_web.build_url, expected_hosts))
    assert "crawl.contact" in result.stdout
    assert "crawl.max_pages" in result.stdout


def add_registries(mock_web):
    """Add RDAP servers for .com and WHOIS servers for .de."""
    busy_responses = iter([web.Response(status=429, headers={"Retry-After": "1"}), build_rdap_domain("NA")])
    broken_responses = iter([web.Response(status=500), build_rdap_domain("PL")])
    registrar_url = mock_web.build_url("registrar.test", "/domain/thin.com")
    mock_web.addresses["root.test"] = ["127.0.1.1"]
    mock_web.addresses["nic.test"] = ["127.0.1.1"]
    mock_web.sites["iana.test"] = build_bootstrap(mock_web, ["com"])
    mock_web.sites["registrar.test"] = lambda _: build_rdap_domain("CH")
    mock_web.sites["rdap.test"] = build_site(
        {
            "/domain/busy.com": lambda _: next(busy_responses),
            "/domain/broken.com": lambda _: next(broken_responses),
            "/domain/thin.com": lambda _: build_rdap_domain(None, related=registrar_url),
            "/domain/hidden.com": lambda _: build_rdap_domain("IS", "Privacy service"),
        }
    )
    reply_by_query = {
        "de": f"whois: nic.test:{mock_web.whois_port}",
        "a.de": "Domain: a.de\nRegistrant Country: AT",
        "zz": "% IANA",
    }
    mock_web.whois = reply_by_query.__getitem__


def test_whois_follows_referrals_retries_and_reuses_previous_output(command, mock_web, tmp_path):
    add_registries(mock_web)
    domains_path = tmp_path / "domains"
    domains_path.write_text("busy.com\nwww.busy.com\nbroken.com\nthin.com\nhidden.com\ngone.com\na.de\na.zz\n")

    def run_whois(output_name, *options):
        return command("pages", "whois", domains_path, "--output", tmp_path / output_name, *mock_web.options, *options)

    def read_outcomes(output_name):
        table = pd.read_parquet(tmp_path / output_name)
        assert list(table.columns) == ["domain", "country", "status", "date"]
        return {row.domain: row.country or row.status for row in table.itertuples()}

    expected = {
        "busy.com": "NA",
        "thin.com": "CH",
        "hidden.com": "proxy",
        "gone.com": "not_found",
        "a.de": "AT",
        "a.zz": "no_registry",
    }
    result = run_whois("first", "--allow-private")
    assert result.record["counts"]["skipped"] == {"failed_http_500": 1}
    assert read_outcomes("first") == expected | {"broken.com": "failed"}
    first_request, retry = (request for request in mock_web.requests.pop("rdap.test") if "busy" in request.path)
    assert retry.time - first_request.time >= 1

    result = run_whois("second", "--allow-private", "--whois", tmp_path / "first")
    assert result.record["counts"]["skipped"] == {"still_fresh": 6}
    assert read_outcomes("second") == expected | {"broken.com": "PL"}
    assert mock_web.list_requested_paths("rdap.test") == ["/domain/broken.com"]
    assert mock_web.queries.count("a.de") == 1

    result = run_whois("third")
    assert result.code == 2
    assert "--allow-private" in result.stderr


def generate_hosts():
    """Return the country of each host: 18 hosts under each national TLD, and 34 for each country under .com."""
    country_by_host = {}
    for index in range(0, 52, 3):
        country_by_host |= {f"site{index}.{country.lower()}": country for country in CITY_BY_COUNTRY}
    for index in range(34):
        country_by_host |= {f"site{index}{country.lower()}.com": country for country in CITY_BY_COUNTRY}
    return country_by_host


def build_licensed_site(city, link_urls):
    language = city.language
    html = (
        f'<html lang="{language}" xml:lang="{language}">'
        f"<meta charset=utf-8><meta name=DC.language content={language}>"
        f"<p>{city.sample_text}<a rel=license href=http://creativecommons.org/licenses/by/3.0/{language}/></a>"
    )
    html += "".join(f"<a href={url}></a>" for url in link_urls)
    headers = {"Content-Language": language}
    return build_site({"/": lambda _: web.Response(text=html, content_type="text/html", headers=headers)})


def add_linked_sites(mock_web, country_by_host):
    """Add the hosts as a tree in which each links to eight others, and an RDAP server that knows them."""
    hosts = list(country_by_host)
    for index, (host, country) in enumerate(country_by_host.items()):
        linked_hosts = hosts[index * 8 + 1 : index * 8 + 9]
        mock_web.sites[host] = build_licensed_site(CITY_BY_COUNTRY[country], map(mock_web.build_url, linked_hosts))
        prefix = NETWORK_PREFIX_BY_COUNTRY[country]
        mock_web.addresses[host] = [f"{prefix}.1", f"{prefix}.2", "127.0.1.1"]

    def serve_rdap(request):
        if "domain" in request.path:
            return build_rdap_domain(country_by_host[request.url.name])
        return web.json_response({"objectClassName": "ip network", "country": "IT"})

    mock_web.sites["iana.test"] = build_bootstrap(mock_web, ["com", *map(str.lower, CITY_BY_COUNTRY)])
    mock_web.sites["rdap.test"] = serve_rdap


def write_geoip_database(path):
    writer = MMDBWriter(database_type="Test-Country")
    for country, prefix in NETWORK_PREFIX_BY_COUNTRY.items():
        writer.insert_network(IPSet([f"{prefix}.0/24"]), {"country": {"iso_code": country}})
    writer.to_db_file(str(path))


def write_delegations(path):
    """Italy is omitted, so that its two addresses must be looked up."""
    lines = [
        f"test|{country}|ipv4|{prefix}.0|256|20200101|allocated\n"
        for country, prefix in NETWORK_PREFIX_BY_COUNTRY.items()
        if country != "IT"
    ]
    path.write_text("".join(lines))


@pytest.mark.slow
def test_pipeline_from_seeds_to_predictions(command, run_crawl, mock_web, tmp_path):
    country_by_host = generate_hosts()
    add_linked_sites(mock_web, country_by_host)
    write_geoip_database(tmp_path / "geoip.mmdb")
    write_delegations(tmp_path / "delegated")
    crawl_directory = tmp_path / "crawl"
    rir_options = ["--rir", tmp_path / "delegated"]
    network_options = ["--geoip", tmp_path / "geoip.mmdb", "--whois", tmp_path / "whois", *rir_options]

    root_host = next(iter(country_by_host))
    result = run_crawl([mock_web.build_url(root_host)])
    assert len(result.urls) == len(country_by_host) >= 200
    subprocess.run([sys.executable, "-m", "warcio.cli", "check", *crawl_directory.glob("*.warc.gz")], check=True)

    whois_options = ["--allow-private", *rir_options, *mock_web.options]
    command("pages", "whois", crawl_directory, "--output", tmp_path / "whois", *whois_options)
    assert sum("/ip/" in path for path in mock_web.list_requested_paths("rdap.test")) == 2

    command("pages", "extract", crawl_directory, "--output", tmp_path / "features", *network_options)
    features = read_sorted_table(tmp_path / "features", "site")
    assert features[list(PAPER_FEATURES)].fillna("").ne("").all(axis=None)
    for column in ("geoip", "whois_ip", "whois_domain", "licence_country"):
        assert dict(zip(features.site, features[column], strict=True)) == country_by_host

    model_directory = tmp_path / "model"
    command("pages", "train", tmp_path / "features", "--model", model_directory)
    command(
        "pages", "predict", crawl_directory, "--model", model_directory, "--output", tmp_path / "out", *network_options
    )
    predictions = read_sorted_table(tmp_path / "out", "site")
    assert predictions.set_index("site").country.to_dict() == country_by_host
