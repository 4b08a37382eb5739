"""The target country of a page: the market that its URL or markup addresses, whatever the site's origin."""

import re
from functools import cache, lru_cache
from urllib.parse import parse_qsl, urlsplit

from babel.core import get_global

from wherefrom.geo.countries import COUNTRY_BY_CODE
from wherefrom.geo.gazetteer import load_gazetteer
from wherefrom.geo.words import hash_names
from wherefrom.pages.features.archives import unwrap_url
from wherefrom.pages.features.declarations import normalize_language_tags
from wherefrom.pages.features.hosts import Host, parse_host
from wherefrom.pages.features.page_roles import is_hosted_page
from wherefrom.pages.features.parsing import Page
from wherefrom.pages.tlds import get_national_tlds

_COUNTRY_PARAMETERS = ("country", "countrycode", "country_code", "market", "gl")
_LOCALE_PARAMETERS = ("locale", "lang", "language", "hl", "mkt", "setmkt", "culture", "market")
_PARAMETER_ALTERNATIVES = "|".join(dict.fromkeys(_COUNTRY_PARAMETERS + _LOCALE_PARAMETERS))
# A necessary condition for `parse_target_country`. Valid in Python and in RE2, so that Arrow can apply it.
MARKET_URL_PATTERN = (
    r"(?i)(?:^|[/\s]|www\.)[a-z]{2}(?:[-_][a-z]{2,4}){0,2}(?:[/.?#\s]|$)"
    rf"|[?&](?:{_PARAMETER_ALTERNATIVES})=|%2F|\.translate\.goog|[=:][a-z]{{2}}(?:-[a-z]{{2}})?\."
)

_MARKET_URL = re.compile(MARKET_URL_PATTERN)
_CODE_PAIR = re.compile(r"([a-z]{2})(?:[-_](?:hans|hant|latn|cyrl))?[-_]([a-z]{2})")
# Path segments that can precede a section: /intl/en-ie/.
_SECTION_PREFIXES = ("intl", "content", "shop", "store", "site", "web", "global")
# Languages that sites offer in any market.
_INTERNATIONAL_LANGUAGES = ("en", "es", "fr", "ru", "zh", "pt")
_MIN_SPEAKER_PERCENT = 2  # of a language with no official status
# The codes that name a country even with no language beside them. Any other is mostly a language (/de/), a word
# (my.example.com), an abbreviation (/tv/) or a US state. Sections are rarely in the languages be, ca, uk.
_COUNTRY_ONLY_CODES = frozenset(
    "ae at au bd be br ca ch cl cn cz dk ec eg gb gh gr hk ie il in jp ke kr kw kz lk lu mx ng nz pe ph pk qa rs sa se "
    "sg tw ua uk us uy ve vn za".split()
)
_US_STATE_CODES = ("ca", "il", "in")  # those among them
_MIN_TOWN_POPULATION = 20_000  # a smaller town is often named by a common word
# Sites whose subdomains are languages, even `uk` and `ca`.
_LANGUAGE_SUBDOMAIN_SITE = re.compile(r"wik[a-z]+\.(?:org|com)")
# After a language, these are words: /en/tv/, /en/id/123.
_WORD_CODES = frozenset("ad ai as by cc cd cv do fm id im io me my pm pr re to tv".split())
_PSEUDO_LOCALES = ("ar-ar", "es-la")  # Facebook's codes for Arabic and Latin American Spanish
_DEFAULT_LOCALES = ("en-gb", "pt-pt", "zh-tw")  # they name a variety of the language, as its likely region does


def parse_target_country(url: str) -> str | None:
    """Return the country that the section, subdomain or query of `url` addresses, or None.

    `/en-ie/`, `/ie/en/`, `/ie/`, `ie.example.com` and `?country=IE` give IE. `/de/` can be a language, and gives None.
    """
    if not _MARKET_URL.search(url):
        return None
    url = unwrap_url(url).strip().lower()
    host = parse_host(url)
    if host is None:
        return None
    parts = urlsplit(url if "//" in url.partition(".")[0] else f"//{url}")
    segments = parts.path.split("/")[1:]
    if segments and segments[0] in _SECTION_PREFIXES:
        segments = segments[1:]
    if is_hosted_page(url, host):  # the path is a user's name or a route, as in linkedin.com/in/
        return None
    subdomain = _get_subdomain(host)
    first_segment = segments[0] if segments else ""
    country = _parse_section(segments) or _parse_subdomain(subdomain, first_segment) or _parse_query(parts.query)
    if country or host.effective_tld in get_national_tlds():  # on a national site, /rs/ or /cn/ is rarely a market
        return country
    if _is_us_state_directory(segments):
        return None
    return _parse_single_code(first_segment) or _parse_single_code(subdomain)


def get_target_country(page: Page) -> str | None:
    """Return the country that the URL of `page` addresses, else the one that its markup addresses, else None."""
    return parse_target_country(page.original_url) or _parse_declared_market(page)


def _parse_section(segments: list[str]) -> str | None:
    first, second, *_ = (*segments, "", "")
    if pair_match := _CODE_PAIR.fullmatch(first):
        return _parse_locale(*pair_match.groups()) or _parse_locale(*reversed(pair_match.groups()))
    if len(first) != 2:
        return None
    if second_match := _CODE_PAIR.fullmatch(second):  # /ca/fr-ca/
        return _parse_locale(*second_match.groups())
    return _parse_separate_codes(first, second)


def _is_us_state_directory(segments: list[str]) -> bool:
    """Return whether the path starts with a US state and one of its large towns, as /ca/los-angeles does."""
    return len(segments) >= 2 and segments[0] in _US_STATE_CODES and _is_large_town(segments[1], segments[0])


@lru_cache(1 << 12)
def _is_large_town(name: str, state_code: str) -> bool:
    gazetteer = load_gazetteer()
    keys = hash_names([name])
    names = gazetteer.keys.searchsorted(keys).clip(max=len(gazetteer.keys) - 1)
    _, candidates = gazetteer.list_candidates(names[gazetteer.keys[names] == keys])
    towns = gazetteer.candidate_place[candidates[gazetteer.candidate_population[candidates] >= _MIN_TOWN_POPULATION]]
    return f"US-{state_code.upper()}" in gazetteer.places.iso_code[gazetteer.places.area_place[towns]].tolist()


def _get_subdomain(host: Host) -> str:
    """Return the first label of `host` below its site, or "" if that cannot name a country."""
    has_state_subdomains = host.tld in ("gov", "edu", "us")
    if has_state_subdomains or _LANGUAGE_SUBDOMAIN_SITE.fullmatch(host.site):
        return ""
    return host.name_without_www.removesuffix(host.site).partition(".")[0]


def _parse_subdomain(subdomain: str, first_segment: str) -> str | None:
    """Return the country of en-ie.example.com or of de.example.com/en/."""
    if _CODE_PAIR.fullmatch(subdomain):
        return _parse_section([subdomain])
    if subdomain in _WORD_CODES or subdomain == first_segment:
        return None
    return _parse_locale(first_segment, subdomain)


def _parse_query(query: str) -> str | None:
    for name, value in parse_qsl(query):
        if name in _COUNTRY_PARAMETERS and (country := _get_country(value)):
            return country
        if name in _LOCALE_PARAMETERS and (country := _parse_regional_tag(value)):
            return country
    return None


def _parse_declared_market(page: Page) -> str | None:
    """Return the region of the page's own `hreflang`, else that of a locale that is not a default of software."""
    own_locales = map(_CODE_PAIR.fullmatch, page.own_hreflangs)
    own_countries = {_parse_locale(*match.groups()) for match in own_locales if match}
    if len(own_countries) == 1:
        return own_countries.pop()
    declared_tags = map(normalize_language_tags, (*page.root_languages, page.meta.get("og:locale")))
    return next(filter(None, map(_parse_regional_tag, declared_tags)), None)


def _parse_regional_tag(tag: str) -> str | None:
    """Return the region of the language tag `tag`, unless the tag is merely the usual name of the language."""
    pair_match = _CODE_PAIR.fullmatch(tag)
    if not pair_match:
        return None
    language, region = pair_match.groups()
    likely_locale = get_global("likely_subtags").get(language, "")
    is_default = likely_locale.lower().endswith(f"_{region}") or f"{language}-{region}" in _DEFAULT_LOCALES
    return None if is_default else _parse_locale(language, region)


def _parse_separate_codes(first: str, second: str) -> str | None:
    """Return the country of /ie/en/ or /en/ie/. The country usually comes first, so /ca/fr/ is Canada."""
    if second in _WORD_CODES:
        return _parse_locale(second, first)
    return _parse_locale(second, first) or _parse_locale(first, second)


def _parse_locale(language: str, region: str) -> str | None:
    """Return the country `region` if `language` is used there."""
    country = _get_country(region)
    if country is None:
        return None
    is_plausible = language in _INTERNATIONAL_LANGUAGES or language in _get_country_languages(country)
    return country if is_plausible and f"{language}-{region}" not in _PSEUDO_LOCALES else None


def _parse_single_code(code: str) -> str | None:
    return _get_country(code) if code in _COUNTRY_ONLY_CODES else None


def _get_country(code: str) -> str | None:
    country = "GB" if code == "uk" else code.upper()
    return country if country in COUNTRY_BY_CODE else None


@cache
def _get_country_languages(country: str) -> frozenset[str]:
    locales = get_global("territory_languages").get(country, {})
    languages = {country.lower()}  # sites write /se/se/ and jp-jp too
    for locale, usage in locales.items():
        if usage["official_status"] or usage["population_percent"] >= _MIN_SPEAKER_PERCENT:
            languages.add(locale.partition("_")[0])
    return frozenset(languages)
