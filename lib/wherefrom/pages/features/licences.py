"""The country of a page's Creative Commons licence, which is the paper's source of labels.

A licence before version 4.0 can be ported to a jurisdiction, which its URL names: `/licenses/by/3.0/de/`.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from turbohtml import Comment, Document, Element, Node, Text

from wherefrom.pages.features.literals import LiteralMatcher

_ISO_JURISDICTIONS = (
    "am ar at au az be bg br ca ch cl cn co cr cz de dk ec ee eg es fi fr ge gr gt hk hr hu ie il in it jp kr "
    "lu mk mt mx my nl no nz pe ph pl pr pt ro rs se sg si th tw ug us ve vn za"
)
JURISDICTIONS = {code: code.upper() for code in _ISO_JURISDICTIONS.split()} | {"uk": "GB", "scotland": "GB"}

# Licence URLs.
_LICENCE_URL = re.compile(
    r"(?:^|[/.\s])creativecommons\.org/(?:publicdomain|licen[sc]es/[\w+-]+"
    r"(?:/(?P<version>\d)\.\d(?:/(?P<port>[a-z]+)(?![\w-]|\.[a-z]))?(?P<translated>/(?:deed|legalcode)\.[a-z])?)?)",
    re.I,
)
_LICENCE_SELECTOR = ", ".join(f'[{name}*="creativecommons" i]' for name in ("href", "resource", "content"))
_RDF_LICENCE = re.compile(r"""<(?:\w+:)?licen[sc]e\s[^<>]{0,200}?rdf:(?:resource|about)\s*=\s*["']([^"'<>]+)""", re.I)
_URL_PREFILTER = LiteralMatcher([b"ommons."])
_PORTED_OR_ESCAPED_URL = re.compile(
    rf"""ommons(?:\.org/licen[sc]es/[^/\s]+/\d\.\d/(?:{"|".join(JURISDICTIONS)})\b|[^\s"'<>]{{0,60}}&)""".encode()
)

# Image credits, whose licence is not the page's.
_RDF_IMAGE = re.compile(r"dcmitype/(Still)?Image|Work\s+rdf:about=\S{0,500}\.(jpe?g|png|gif)", re.I)
_CAPTION_CLASS = re.compile(
    r"caption|(photo|foto|image|img|bild|picture|media)[_-]?(credit|source|licen|copyright|attrib)", re.I
)
_IMAGE_URL = re.compile(r"\.(jpe?g|png|gif|svg|webp)$|flickr\.com|wikimedia\.org", re.I)
_IMAGE_WORD = (
    r"\w{0,8}(?:photo|foto|bild|image|imagen|imagem|immagine|picture|illustration|grafik|afbeelding|zdjęcie|фото|icon)"
    r"(?:s|er|graph|graphy|grafía|grafia|quelle|nachweis)?"
)
_IMAGE_CREDIT = re.compile(
    rf"\b{_IMAGE_WORD}\s*(?::|©|\b(?:by|von|de|par|di|por|door|credits?|courtesy|source)\b)|写真：|图片：|圖片：", re.I
)
_IMAGE_SOURCE = re.compile(r"wikimedia|flickr|via wikipedia", re.I)

# Licence names in text.
_LICENCE_NAME = re.compile(
    r"(?:[Cc](?:reative.?[Cc]ommons|REATIVE.?COMMONS|(?<![A-Za-z].)C.?(?:BY|by))|c(?<![A-Za-z].)c.?by"  # not "FCC by"
    r"|創用 ?CC|知识共享|クリエイティブ.?コモンズ|크리에이티브 ?커먼즈)(?:[^\n]{0,120})"
    r"(?:\n[^\n]{0,60}[1-3][.,][05][^\n]{0,60})?"  # the version and the country may be in the next element
)
_NAME_PREFILTER = LiteralMatcher(
    map(str.encode, ("CC", "ommons", "OMMONS", "cc-by", "cc by", "知识共享", "コモンズ", "커먼즈"))
)
# In any language, the jurisdiction's name follows the version.
_VERSION_AND_JURISDICTION = re.compile(r"(?<![\d.,])(?:[13]\.0|2\.[015])(?![.,]?\d)[^\n]{0,40}")

_INLINE_TAGS = ("span", "small", "em", "i", "b", "strong", "font")
_LINE_BREAK_TAGS = ("br", "p", "div", "li", "ul", "hr", "script")
_NAME_CONTINUATION_TAGS = (None, "a", *_INLINE_TAGS)  # None is a node that is not an element
_CONTEXT_CHARACTERS = 120
_MAX_CONTEXT_NODES = 120
_MAX_NAME_SIBLINGS = 3
_MAX_CAPTION_ANCESTORS = 3
_MAX_VALUE_LENGTH = 2000  # of an attribute, or of a link's text
_MAX_CLASSIFIED_LINKS = 200
# Classifying one link can read the whole page, so fewer links of a large page are classified.
_MAX_SCANNED_BYTES = 1 << 27


class Licence(NamedTuple):
    """The licence of a page.

    Attributes:
        outcome: `ported`, `unported`, `translation`, `credit` (of an image), `two_countries` or `none`.
        country: The ISO code of the jurisdiction if `outcome` is `ported`, else None.
    """

    outcome: str
    country: str | None = None


NO_LICENCE = Licence("none")
_CREDIT = Licence("credit")
_TRANSLATION = Licence("translation")
_UNPORTED = Licence("unported")


def can_have_ported_licence(source: bytes) -> bool:
    """Return False only if `pop_licence` would find no country in the markup `source`. It parses nothing."""
    return bool(_URL_PREFILTER.has_match(source) and _PORTED_OR_ESCAPED_URL.search(source.lower()))


def pop_licence(tree: Document, source: bytes) -> Licence:
    """Return the page's licence, and remove its markup so that the label cannot leak into the features.

    Args:
        tree: The parsed page, which is modified in place.
        source: The page's markup in UTF-8.
    """
    if not _URL_PREFILTER.has_match(source):
        return NO_LICENCE
    licences: set[Licence] = set()
    if b"rdf:" in source:
        licences.update(_iter_comment_licences(tree))
    links = tree.select(_LICENCE_SELECTOR)
    max_link_count = min(_MAX_CLASSIFIED_LINKS, _MAX_SCANNED_BYTES // len(source))
    for link in links[-max_link_count:]:
        url = link.attr("href") or link.attr("resource") or link.attr("content") or ""
        licence = parse_licence_url(url[:_MAX_VALUE_LENGTH])
        if licence != NO_LICENCE and _is_image_credit(link):
            licence = _CREDIT
        licences.add(licence)
        _remove_name_continuation(link)
    for link in reversed(links):  # descendants before their ancestors
        if link.tag not in ("html", "head", "body"):
            link.decompose()
    countries = {licence.country for licence in licences if licence.country}
    if len(countries) > 1:
        return Licence("two_countries")
    if countries:
        return Licence("ported", countries.pop())
    for licence in (_TRANSLATION, _UNPORTED, _CREDIT):  # in order of precedence
        if licence in licences:
            return licence
    return NO_LICENCE


def parse_licence_url(url: str) -> Licence:
    """Return the licence that `url` refers to, or `NO_LICENCE`."""
    match = _LICENCE_URL.search(url)
    if not match:
        return NO_LICENCE
    jurisdiction = (match["port"] or "").lower()
    country = JURISDICTIONS.get(jurisdiction)
    if country and match["version"] < "4":
        return Licence("ported", country)
    return _TRANSLATION if match["translated"] else _UNPORTED


def strip_licence_names(text: str, licence: Licence) -> str:
    """Return `text` without names such as "Creative Commons Attribution 3.0 Germany", which would leak the label.

    Args:
        text: Text of the page. A name is removed whether or not it is a link.
        licence: The page's licence. If it is ported, the text after any version number is removed too.
    """
    if _NAME_PREFILTER.has_match(text.encode(errors="replace")):
        text = _LICENCE_NAME.sub("", text)
    if licence.country:
        text = _VERSION_AND_JURISDICTION.sub("", text)
    return text


def _remove_name_continuation(link: Element) -> None:
    """Remove the text after `link`: in `<a>Creative Commons</a> Attribution 3.0 Germany` the name continues there."""
    node: Node | None = link
    for _ in range(_MAX_NAME_SIBLINGS):
        while node is not None and node.next_sibling is None and _get_tag(node.parent or node) in _INLINE_TAGS:
            node = node.parent
        if node is not None:
            node = node.next_sibling
        if node is None or _get_tag(node) not in _NAME_CONTINUATION_TAGS:
            return
        descendants = islice(node.descendants, _MAX_CONTEXT_NODES)
        for subtree_node in (node, *descendants):
            if isinstance(subtree_node, Text):
                subtree_node.data = subtree_node.data[_CONTEXT_CHARACTERS:]


def _iter_comment_licences(tree: Document) -> Iterator[Licence]:
    """Yield the licences that RDF in HTML comments declares."""
    for node in tree.descendants:
        if not isinstance(node, Comment):
            continue
        urls = _RDF_LICENCE.findall(node.data)
        if urls and _RDF_IMAGE.search(node.data):
            yield _CREDIT
        else:
            yield from map(parse_licence_url, urls)


def _is_image_credit(link: Element) -> bool:
    """Return whether the licence that `link` refers to is that of an image on the page."""
    ancestors = islice(link.ancestors, _MAX_CAPTION_ANCESTORS)
    for node in (link, *ancestors):
        if not isinstance(node, Element) or node.tag in ("body", "html"):
            break
        classes = (node.attr("class") or "")[:_MAX_VALUE_LENGTH]
        if node.tag in ("figure", "figcaption") or _CAPTION_CLASS.search(classes):
            return True
        subject_url = (node.attr("about") or "")[:_MAX_VALUE_LENGTH]
        item_type = (node.attr("itemtype") or "")[:_MAX_VALUE_LENGTH]
        if _IMAGE_URL.search(subject_url) or "ImageObject" in item_type:
            return True
    text_before = _get_adjacent_text(link, "previous_sibling")
    text_after = _get_adjacent_text(link, "next_sibling")
    link_text = link.text[:_MAX_VALUE_LENGTH]
    return bool(_IMAGE_CREDIT.search(text_before + link_text) or _IMAGE_SOURCE.search(text_before + text_after))


def _get_adjacent_text(node: Node, direction: Literal["previous_sibling", "next_sibling"]) -> str:
    """Return up to `_CONTEXT_CHARACTERS` of the text on one side of `node`, within its line."""
    is_backward = direction == "previous_sibling"
    text = ""
    for _ in range(_MAX_CONTEXT_NODES):  # bounded, since empty siblings add no text
        if len(text) >= _CONTEXT_CHARACTERS:
            break
        sibling = getattr(node, direction)
        if sibling is None:
            if node.parent is None or _get_tag(node.parent) not in _INLINE_TAGS:
                break
            node = node.parent
            continue
        node = sibling
        if _get_tag(node) in _LINE_BREAK_TAGS:
            break
        if not isinstance(node, Comment):
            text = node.text + text if is_backward else text + node.text
    return text[-_CONTEXT_CHARACTERS:] if is_backward else text[:_CONTEXT_CHARACTERS]


def _get_tag(node: Node) -> str | None:
    return node.tag if isinstance(node, Element) else None
