"""The limits that keep the cost of one page under a gigabyte and a few seconds."""

import numpy as np
from turbohtml import Document

MAX_PAGE_BYTES = 16 << 20
MAX_TAGS = 250_000  # each can make the parser reopen 16 elements, of about 100 bytes each
MAX_PARSING_SECONDS = 2.0  # of CPU time; an ordinary page of `MAX_PAGE_BYTES` needs a fifth of it
MAX_PARSING_BYTES = 300 << 20  # of resident memory; finalizing the tree can double it
MAX_DEPTH = 500  # the parser flattens elements deeper than 512, as browsers do
MAX_DEEPER_ELEMENTS = 10_000  # elements below `MAX_DEPTH`
MAX_REOPENED_ELEMENTS = 100_000
MAX_ATTRIBUTE_CHARACTERS = 1 << 25  # summed over all formatting elements
BINARY_PREFIX_BYTES = 2048  # the prefix that is searched for null bytes
_MAX_NULL_BYTES = 2
_MAX_UNMEASURED_CHARACTERS = 1 << 28  # attributes with this upper bound are fast enough to read, and are not measured

# The elements that the HTML Standard reopens, with their attributes, wherever they were left unclosed.
_FORMATTING_TAGS = "a b big code em font i nobr s small strike strong tt u".split()
_TOO_DEEP_XPATH = f"count({'/*' * MAX_DEPTH}//*) > {MAX_DEEPER_ELEMENTS}"


class UnusablePageError(ValueError):
    """A page yields no features. The first argument is the reason under which the page is counted."""


def check_size(content: bytes | str) -> None:
    """Raise `UnusablePageError` if `content` is longer than `MAX_PAGE_BYTES`."""
    if len(content) > MAX_PAGE_BYTES:
        raise UnusablePageError("page_too_large")


def count_tags(source: bytes) -> int:
    """Return the number of `<` in `source`, which is an upper bound on its tags."""
    byte_values = np.frombuffer(source, np.uint8)  # NumPy is three times as fast as `bytes.count`
    return int(np.count_nonzero(byte_values == ord("<")))


def check_source(source: bytes, tag_count: int) -> None:
    """Raise `UnusablePageError` if a page must not be parsed.

    Args:
        source: The markup in UTF-8.
        tag_count: The result of `count_tags`.
    """
    if source.count(b"\0", 0, BINARY_PREFIX_BYTES) > _MAX_NULL_BYTES:
        raise UnusablePageError("binary_page")
    if tag_count > MAX_TAGS:
        raise UnusablePageError("too_many_tags")


def check_tree(tree: Document, source: bytes, tag_count: int) -> None:
    """Raise `UnusablePageError` if a tree is too expensive to traverse.

    Reopened elements can make a tree far larger than its source.

    Args:
        tree: The parsed page.
        source: The markup in UTF-8.
        tag_count: The result of `count_tags`.
    """
    formatting_count = sum(1 for _ in tree.iter_elements(_FORMATTING_TAGS))
    if formatting_count > tag_count + MAX_REOPENED_ELEMENTS:
        raise UnusablePageError("too_many_unclosed_tags")
    # This comes second because it takes over a microsecond per element, and reopened elements can number millions.
    if tag_count > MAX_DEEPER_ELEMENTS and tree.xpath(_TOO_DEEP_XPATH):
        raise UnusablePageError("nested_too_deeply")
    attribute_length_bound = formatting_count * len(source)  # no copy of an element is longer than the source
    if attribute_length_bound <= _MAX_UNMEASURED_CHARACTERS:
        return
    attribute_length = 0
    for element in tree.iter_elements(_FORMATTING_TAGS):
        attribute_length += len(str(element.attrs.copy()))
        if attribute_length > MAX_ATTRIBUTE_CHARACTERS:
            raise UnusablePageError("attributes_too_long")
