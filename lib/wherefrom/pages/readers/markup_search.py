"""The licence and the market of pages that are not parsed in full. A search of the bytes rules out most pages."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice

from wherefrom.pages.features.html import parse_html
from wherefrom.pages.features.licences import NO_LICENCE, Licence, can_have_ported_licence, pop_licence
from wherefrom.pages.features.literals import LiteralMatcher
from wherefrom.pages.features.markets import get_target_country
from wherefrom.pages.features.parsing import parse_page
from wherefrom.pages.readers.records import RawPage, encode_content
from wherefrom.runtime.isolation import WorkerCrashError, map_isolated

_BODY_STARTS = (b"<body", b"<BODY")
_LANGUAGE_ATTRIBUTES = [name + suffix for name in (b"lang", b"Lang", b"LANG") for suffix in (b"=", b" ")]
_MARKET_MATCHER = LiteralMatcher([*_BODY_STARTS, *_LANGUAGE_ATTRIBUTES, b":locale", b":Locale", b":LOCALE"])
_MAX_TAG_BYTES = 2000
_HEAD_TAG = re.compile(rb"<(?:html|link|meta|HTML|LINK|META)\s[^>]{1,%d}+>" % _MAX_TAG_BYTES)
_REGIONAL_TAG = re.compile(rb"""=\s*["']?(?!en[-_]us)[a-z]{2}[-_][a-z]{2,4}\b""", re.I)
_MAX_MARKET_MATCHES = 1000
_VALID_PAGE = RawPage("http://example.com/", b"<p>Paris")


def find_ported_licences(pages: Sequence[RawPage]) -> list[Licence | None]:
    """Return a licence with the exact `country` for each of `pages`, or None where the parser fails on the page."""
    indices = [index for index, page in enumerate(pages) if can_have_ported_licence(encode_content(page.html))]
    self_test = partial(_parse_licences, [_VALID_PAGE])
    results = map_isolated(_parse_licences, [pages[index]._replace(fields={}) for index in indices], self_test)
    licences: list[Licence | None] = [NO_LICENCE] * len(pages)
    for index, result in zip(indices, results, strict=True):
        licences[index] = None if isinstance(result, WorkerCrashError) else result
    return licences


def find_declared_markets(pages: Sequence[RawPage]) -> list[str | None]:
    """Return the country that the markup of each of `pages` addresses, or None. Only a few tags are parsed.

    Args:
        pages: Pages whose URLs address no country.
    """
    tags = [b"".join(_iter_market_tags(encode_content(page.html))) for page in pages]
    indices = [index for index, page_tags in enumerate(tags) if _REGIONAL_TAG.search(page_tags)]
    self_test = partial(_parse_markets, [(_VALID_PAGE.url, b"<html lang=en-ie>")])
    results = map_isolated(_parse_markets, [(pages[index].url, tags[index]) for index in indices], self_test)
    markets: list[str | None] = [None] * len(pages)
    for index, result in zip(indices, results, strict=True):
        markets[index] = None if isinstance(result, WorkerCrashError) else result
    return markets


def _parse_licences(pages: Sequence[RawPage]) -> list[Licence | None]:
    return list(map(_parse_licence, pages))


def _parse_licence(page: RawPage) -> Licence | None:
    content_type = page.headers.get("content-type") if page.headers else None
    try:
        return pop_licence(*parse_html(page.html or b"", content_type))
    except Exception:  # the full parse that follows finds the reason
        return None


def _parse_markets(urls_and_tags: Sequence[tuple[str, bytes]]) -> list[str | None]:
    """Only `hreflang` depends on the URL. Without it, the pages of one template share a result."""
    return [
        _parse_market(url, tags) if b"hreflang" in tags.lower() else _parse_template_market(tags)
        for url, tags in urls_and_tags
    ]


@lru_cache(1 << 10)
def _parse_template_market(tags: bytes) -> str | None:
    return _parse_market(_VALID_PAGE.url, tags)


def _parse_market(url: str, tags: bytes) -> str | None:
    try:
        return get_target_country(parse_page(url, tags))
    except Exception:  # arbitrary web content can raise any exception in a parser
        return None


def _iter_market_tags(source: bytes) -> Iterator[bytes]:
    """Yield the tags of the page's head that can declare a market."""
    searched_end = 0
    for literal, start in islice(_MARKET_MATCHER.iter_matches(source), _MAX_MARKET_MATCHES):
        if literal in _BODY_STARTS:
            return
        if start < searched_end:
            continue
        # The only tag that can contain the match lies between the nearest `>` on either side.
        min_start = max(start - _MAX_TAG_BYTES, searched_end)
        tag_start = max(source.rfind(b">", min_start, start), min_start)
        tag_end = source.find(b">", start, start + _MAX_TAG_BYTES) + 1
        searched_end = max(tag_end, searched_end)
        if tag_match := _HEAD_TAG.search(source, tag_start, tag_end):
            yield tag_match[0]
