"""Decoding and parsing of HTML, by the WHATWG Encoding and HTML standards."""

import codecs
import time
from email.message import Message
from typing import NamedTuple

import psutil
import turbohtml
from turbohtml.detect import detect

from wherefrom.pages.features import limits

_MAX_PRESCAN_BYTES = 1 << 14  # the prefix that is searched for <meta charset>
_MAX_DETECTION_BYTES = 1 << 20
_MAX_CONTENT_TYPE_LENGTH = 200
# No markup within both of these limits is expensive to parse.
_MAX_UNMETERED_TAGS = 10_000
_MAX_UNMETERED_BYTES = 2 << 20
_CHUNK_CHARACTERS = 1 << 10
_MEMORY_CHECK_CHARACTERS = 1 << 16  # memory usage is more expensive to read than the clock


class ParsedHtml(NamedTuple):
    """A parsed document.

    Attributes:
        tree: The DOM tree, without the inert content of <template>.
        source: The markup in UTF-8.
    """

    tree: turbohtml.Document
    source: bytes


def parse_html(html: bytes | str, content_type: str | None = None) -> ParsedHtml:
    """Return the tree and the UTF-8 source of a page.

    Args:
        html: The markup, as bytes in any encoding or as text.
        content_type: The value of the HTTP `Content-Type` header.

    Raises:
        UnusablePageError: The page is binary, or exceeds a limit of `limits`.
    """
    limits.check_size(html)
    if isinstance(html, str):
        source = html.encode(errors="replace")  # JSON can hold lone surrogates
        text = source.decode()
    elif text := _decode_non_ascii_utf_8(html):
        source = html
    else:
        codec = _detect_codec(html, content_type)
        text = html.decode(codec)
        source = text.encode()
    text = text.removeprefix("\ufeff")
    tag_count = limits.count_tags(source)
    limits.check_source(source, tag_count)
    if tag_count <= _MAX_UNMETERED_TAGS and len(source) <= _MAX_UNMETERED_BYTES:
        tree = turbohtml.parse(text, positions=False)
    else:
        tree = _parse_metered(text)
    limits.check_tree(tree, source, tag_count)
    return ParsedHtml(tree.remove("template"), source)


def _decode_non_ascii_utf_8(html: bytes) -> str:
    """Return the text of `html` if it is valid UTF-8 and not all ASCII, else "".

    Such bytes override any declaration, since corpora are often transcoded without updating their declarations.
    An incomplete last character is dropped, since crawlers truncate long pages.
    """
    if html.isascii():
        return ""
    try:
        text, _ = codecs.utf_8_decode(html, "strict", False)
    except UnicodeDecodeError:
        return ""
    return "" if text.isascii() else text


def _detect_codec(html: bytes, content_type: str | None) -> str:
    """Return the codec from the byte-order mark, else the header, else a <meta>, else the byte frequencies."""
    message = Message()
    message["Content-Type"] = (content_type or "")[:_MAX_CONTENT_TYPE_LENGTH]
    try:
        header_charset = message.get_content_charset()
        prefix_tree = turbohtml.parse(html[:_MAX_PRESCAN_BYTES], encoding=header_charset, positions=False)
    except (LookupError, ValueError):  # the header's charset is not a WHATWG label
        return _detect_codec(html, None)
    if prefix_tree.encoding_confidence == "certain":
        return f"whatwg-{prefix_tree.encoding}"
    return detect(html[:_MAX_DETECTION_BYTES]).codec or "ascii"


def _parse_metered(text: str) -> turbohtml.Document:
    """Parse `text` in chunks, and check CPU time and memory between them.

    The cost of malformed markup cannot be predicted, so it is measured. This is 50% slower, so small pages skip it.
    """
    parser = turbohtml.IncrementalParser(positions=False)
    process = psutil.Process()
    deadline = time.thread_time() + limits.MAX_PARSING_SECONDS
    max_resident_bytes = process.memory_info().rss + limits.MAX_PARSING_BYTES
    for start in range(0, len(text), _CHUNK_CHARACTERS):
        parser.feed(text[start : start + _CHUNK_CHARACTERS])
        exceeds_time = time.thread_time() > deadline
        should_check_memory = start % _MEMORY_CHECK_CHARACTERS == 0
        exceeds_memory = should_check_memory and process.memory_info().rss > max_resident_bytes
        if exceeds_time or exceeds_memory:
            raise limits.UnusablePageError("too_costly_to_parse")
    return parser.close()
