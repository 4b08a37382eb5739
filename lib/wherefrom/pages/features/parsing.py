"""`Page`: a page parsed once, into the form that features and clues are extracted from."""

from collections import UserDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from turbohtml import Document

from wherefrom.pages.features.archives import unwrap_url
from wherefrom.pages.features.hosts import Host, parse_host, strip_host_suffix
from wherefrom.pages.features.html import parse_html
from wherefrom.pages.features.language import detect_languages
from wherefrom.pages.features.licences import NO_LICENCE, Licence, pop_licence, strip_licence_names
from wherefrom.pages.features.limits import MAX_PAGE_BYTES, UnusablePageError, check_size

_MAX_LINKS = 10_000
_MAX_HREF_LENGTH = 300


@dataclass(frozen=True)
class Page:
    """A parsed page.

    The licence and the TLD both serve as labels, so both are removed from `meta` and `clue_text`.

    Attributes:
        url: The URL as in the input.
        original_url: The URL that `url` wraps if that is an archive's or a proxy's, else `url`.
        host: The parsed host of `original_url`.
        headers: The HTTP headers by lower-case name, or None if the input has none.
        addresses: The IP addresses of the server.
        source: The whole markup in UTF-8, or b"" if the input has none.
        root_languages: The `lang` and `xml:lang` attributes of <html>. Empty without markup.
        own_hreflangs: The lower-case `hreflang` of each alternate <link> that refers to the page itself.
        hrefs: The target of each link, with a line feed before and after each.
        meta: The first content of each <meta>, by lower-case name.
        text: The title and all visible text, including menus and footer. None if the input has only a URL.
        clue_text: `text` without the labels. Clues and languages are extracted from it.
        licence: The page's Creative Commons licence.
    """

    url: str
    original_url: str
    host: Host
    headers: Mapping[str, str] | None
    addresses: tuple[str, ...]
    source: bytes
    root_languages: Sequence[str | None]
    own_hreflangs: Sequence[str]
    hrefs: str
    meta: Mapping[str, str]
    text: str | None
    clue_text: str
    licence: Licence

    @property
    def has_markup(self) -> bool:
        """Whether the page was parsed from HTML."""
        return bool(self.source)

    @cached_property
    def languages(self) -> Sequence[str]:
        """The detected languages, the main one first."""
        return detect_languages(self.clue_text)

    @cached_property
    def language(self) -> str | None:
        """The main language; "" if none is detected, and None if the page has no text."""
        if self.text is None:
            return None
        return self.languages[0] if self.languages else ""


class _LabelFreeMeta(UserDict[str, str]):
    """<meta> contents by name. The labels are stripped from a value on access, since most values are never read."""

    def __init__(self, contents: dict[str, str], host: Host, licence: Licence) -> None:
        self.data = contents
        self._host = host
        self._licence = licence

    def __getitem__(self, name: str) -> str:
        return _strip_labels(self.data[name], self._host, self._licence)


def parse_page(
    url: str,
    html: bytes | str | None = None,
    *,
    text: str | None = None,
    headers: Mapping[str, str] | None = None,
    addresses: tuple[str, ...] = (),
) -> Page:
    """Return the page parsed from its HTML, else from its text, else from its URL alone.

    Args:
        url: The page's URL, with or without a scheme.
        html: The markup, as bytes in any encoding or as text.
        text: The plain text, which is used if `html` is absent or blank.
        headers: The HTTP response headers by lower-case name.
        addresses: The IP addresses of the server. The default is the host of `url`, if that is an address.

    Raises:
        UnusablePageError: The URL is invalid, or the content is empty, binary or over a limit.
    """
    original_url = unwrap_url(url)
    host = parse_host(original_url)
    if host is None:
        raise UnusablePageError("bad_url")
    # A body over the limit was truncated, so its remainder may not be blank.
    is_complete_body = isinstance(html, bytes) and len(html) <= MAX_PAGE_BYTES
    if is_complete_body and not text and (not html or html.isspace()):
        raise UnusablePageError("empty_page")
    source = b""
    root_languages: Sequence[str | None] = ()
    own_hreflangs: Sequence[str] = ()
    hrefs = ""
    meta: Mapping[str, str] = {}
    licence = NO_LICENCE
    if html and not (text and html.isspace()):
        content_type = headers.get("content-type") if headers else None
        tree, source = parse_html(html, content_type)
        licence = pop_licence(tree, source)
        meta = _LabelFreeMeta(_extract_meta(tree), host, licence)
        root = tree.root
        root_languages = (None, None) if root is None else (root.attr("lang"), root.attr("xml:lang"))
        own_hreflangs = _find_own_hreflangs(tree, original_url)
        links = tree.select("a")[:_MAX_LINKS]  # selectors share one index of the tags, which saves a traversal
        targets = [(link.attr("href") or "")[:_MAX_HREF_LENGTH].strip() for link in links]
        if original_url != url:  # an archive rewrites each link to point to itself
            targets = list(map(unwrap_url, targets))
        hrefs = "\n".join(["", *targets, ""])
        visible_tree = tree.remove("script, style, iframe")
        lines = map(str.strip, visible_tree.stripped_strings)
        text = "\n".join(filter(None, lines))
    if text is not None:
        check_size(text)
    clue_text = _strip_labels(text or "", host, licence)
    if original_url != url:  # these describe the archive's server
        headers = None
        addresses = ()
    if not addresses:
        addresses = (host.name,) if host.is_ip_address else ()
    return Page(
        url,
        original_url,
        host,
        headers,
        addresses,
        source,
        root_languages,
        own_hreflangs,
        hrefs,
        meta,
        text,
        clue_text,
        licence,
    )


def _strip_labels(text: str, host: Host, licence: Licence) -> str:
    text = strip_licence_names(text, licence)
    return strip_host_suffix(text, host)


def _find_own_hreflangs(tree: Document, url: str) -> list[str]:
    own_location = _remove_scheme(url)
    hreflangs = []
    for link in tree.select("link[hreflang]")[:_MAX_LINKS]:
        hreflang = link.attr("hreflang")
        if hreflang and _remove_scheme(link.attr("href") or "") == own_location:
            hreflangs.append(hreflang.strip().lower())
    return hreflangs


def _remove_scheme(url: str) -> str:
    return url.strip().split("//", 1)[-1].removesuffix("/")


def _extract_meta(tree: Document) -> dict[str, str]:
    contents = {}
    for element in reversed(tree.select("meta")):  # so that the first of a name overwrites the later ones
        get_attribute = element.attr
        charset = get_attribute("charset")
        if charset:
            contents["charset"] = charset
        name = (
            get_attribute("property")
            or get_attribute("name")
            or get_attribute("http-equiv")
            or get_attribute("itemprop")
        )
        if name:
            contents[name.strip().lower()] = get_attribute("content") or ""
    return contents
