"""Clues in a page's markup, links and HTTP headers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from babel.core import get_global

from wherefrom.geo.countries import parse_country_code
from wherefrom.pages.features.clues.contacts import parse_phone_number
from wherefrom.pages.features.clues.lexicon import get_currency_countries
from wherefrom.pages.features.declarations import normalize_language_tags
from wherefrom.pages.features.hosts import ends_in_worldwide_domain
from wherefrom.pages.features.literals import LiteralMatcher
from wherefrom.pages.features.parsing import Page

# These patterns search the source, since timestamps and addresses are mostly in scripts of structured data.
_UTC_OFFSET = re.compile(rb"T\d\d:\d\d:\d\d(?:\.\d+)?([+-][01]\d):?([0134][05])")
_ADDRESS_COUNTRY = re.compile(rb"""addressCountry\\?["'](?:[^<>:]{0,40}>|\s*:\s*\\?")\s*([^"<\\]{2,40})""")
_CURRENCY_CODE = re.compile(rb"""urrency(?:Code)?\\?["']?\s?(?:[:=]|content=)\s?(?:\{"active":)?\\?["']([A-Z]{3})\b""")
_TIME_ZONE_AREAS = [b"Africa", b"America", b"Asia", b"Australia", b"Europe", b"Pacific"]
_TIME_ZONE = re.compile(rb"""(%s)\\?/([A-Z][A-Za-z_]+)""" % b"|".join(_TIME_ZONE_AREAS))
_TELEPHONE = re.compile(rb"""telephone\\?"\s?:\s?\\?"(\+[\d ().-]{7,20})""")
_PATTERN_BY_PREFIX = {
    **dict.fromkeys((b"T0", b"T1", b"T2"), _UTC_OFFSET),
    **{area + slash: _TIME_ZONE for area in _TIME_ZONE_AREAS for slash in (b"/", b"\\/")},
    b"addressCountry": _ADDRESS_COUNTRY,
    b"urrency": _CURRENCY_CODE,
    b"telephone": _TELEPHONE,
}
# One matcher for short and long prefixes together is half as fast as these two.
_PREFIX_MATCHERS = (
    LiteralMatcher(prefix for prefix in _PATTERN_BY_PREFIX if len(prefix) <= 2),
    LiteralMatcher(prefix for prefix in _PATTERN_BY_PREFIX if len(prefix) > 2),
)
_MAX_PREFIX_MATCHES = 100_000  # of each matcher
_MAX_TIME_ZONES = 3  # a page with more has a time zone selector
_MAX_PARSED_VALUES = 1000  # of country names, and of telephone numbers
_COUNTRY_META_NAMES = ("geo.country", "geo.region", "og:country-name", "og:country_name", "country")

# These patterns search `Page.hrefs`.
_LINKED_HOST = re.compile(r"\n(?:https?:)?//(?:www\.)?([\w.-]+\.[a-z]{2,})(?=[/?:#\n])", re.I)
_LINKED_TELEPHONE = re.compile(r"tel:([^\n]{7,30})")

_CDN_HEADERS = frozenset(
    ("cf-ray", "x-amz-cf-id", "x-served-by", "x-fastly-request-id", "x-akamai-transformed", "x-azure-ref",
     "x-vercel-id", "x-nf-request-id", "x-sucuri-id", "x-iinfo", "x-cdn", "cdn-pullzone", "x-wix-request-id")
)  # fmt: skip
_CDN_SERVER = re.compile(
    r"cloudflare|akamai|cloudfront|netlify|vercel|sucuri|bunnycdn|github\.com|^gse$|ddos-guard", re.I
)


def extract_header_clues(page: Page) -> Iterator[str]:
    """Yield the `cdn` clue if the headers of `page` show that a content delivery network served it."""
    if not page.headers:
        return
    has_cdn_header = not _CDN_HEADERS.isdisjoint(page.headers)
    if has_cdn_header or _CDN_SERVER.search(page.headers.get("server", "")):
        yield "cdn:"


def extract_markup_clues(page: Page) -> Iterator[str]:
    """Yield the clues of the locale, UTC offsets, addresses, currencies, time zones and phone numbers of `page`."""
    if not page.has_markup:
        return
    locale = normalize_language_tags(page.meta.get("og:locale"))
    if locale:
        yield f"locale:{locale}"

    groups_by_pattern = _match_source_patterns(page.source)
    for hours, minutes in groups_by_pattern[_UTC_OFFSET]:
        yield f"offset:{(hours + minutes).decode()}"

    country_names = {name.decode(errors="replace") for (name,) in groups_by_pattern[_ADDRESS_COUNTRY]}
    country_names |= {page.meta[name].partition("-")[0] for name in _COUNTRY_META_NAMES if name in page.meta}
    for country_name in sorted(country_names)[:_MAX_PARSED_VALUES]:
        country = parse_country_code(country_name.strip())
        if country:
            yield f"address:{country}"

    for (currency_bytes,) in groups_by_pattern[_CURRENCY_CODE]:
        currency = currency_bytes.decode()
        countries = get_currency_countries().get(currency)
        if countries:
            yield f"shop_currency:{countries}:{currency}"

    time_zones = sorted(b"/".join(parts).decode() for parts in groups_by_pattern[_TIME_ZONE])
    if len(time_zones) <= _MAX_TIME_ZONES:
        country_by_zone = get_global("zone_territories")
        for time_zone in time_zones:
            if time_zone in country_by_zone:
                yield f"zone:{country_by_zone[time_zone]}:{time_zone}"

    linked_numbers = _LINKED_TELEPHONE.findall(page.hrefs)
    declared_numbers = sorted(number.decode() for (number,) in groups_by_pattern[_TELEPHONE])
    for number in linked_numbers + declared_numbers[:_MAX_PARSED_VALUES]:
        if contact := parse_phone_number(number):
            yield contact.clue
            yield contact.own_clue


def extract_linked_hosts(page: Page) -> list[str]:
    """Return the distinct hosts of other domains that `page` links to, in lower case and without `www`."""
    hosts = map(str.lower, _LINKED_HOST.findall(page.hrefs))
    internal_suffix = f".{page.host.domain}"
    return [host for host in dict.fromkeys(hosts) if not f".{host}".endswith(internal_suffix)]


def extract_link_clues(hosts: list[str]) -> Iterator[str]:
    """Yield a `link` clue for each of `hosts` that has a two-letter TLD and is not a global service."""
    for host in hosts:
        if host[-3] == "." and not ends_in_worldwide_domain(host):
            yield f"link:{host[-2:]}"


def _match_source_patterns(source: bytes) -> dict[re.Pattern[bytes], set[tuple[bytes, ...]]]:
    """Return the distinct groups of each pattern's matches. A pattern is tried only where its prefix occurs."""
    groups_by_pattern = defaultdict(set)
    for matcher in _PREFIX_MATCHERS:
        for prefix, start in islice(matcher.iter_matches(source), _MAX_PREFIX_MATCHES):
            pattern = _PATTERN_BY_PREFIX[prefix]
            match = pattern.match(source, start)
            if match:
                groups_by_pattern[pattern].add(match.groups())
    return groups_by_pattern
