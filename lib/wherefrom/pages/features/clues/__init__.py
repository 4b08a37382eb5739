"""Clue extraction: a page's evidence of its country, as a few dozen counted strings stored with its features.

A clue is `kind:value` or `kind:value:wording`, such as `link:at`, `offset:+0100` or `place:AT:Wien`.
The pooled model weights the clues, and ignores kinds that it does not know. Clue strings are a stored format.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from wherefrom.pages.features.clues.markup import (
    extract_header_clues,
    extract_link_clues,
    extract_linked_hosts,
    extract_markup_clues,
)
from wherefrom.pages.features.clues.text import extract_text_clues, extract_url_clues
from wherefrom.pages.features.clues.vocabulary import extract_rare_word_clues
from wherefrom.pages.features.clues.words import tokenize_words
from wherefrom.pages.features.hosts import get_site
from wherefrom.pages.features.parsing import Page

MAX_CLUES = 300
MAX_LINKS = 50


def extract_clue_columns(page: Page) -> dict[str, Any]:
    """Return the columns of `FEATURE_SCHEMA` that only the pooled model reads.

    Args:
        page: The parsed page.

    Returns:
        `clues`, the count of each clue; `words`, the hashes of the page's words; and `links`, the linked sites.
    """
    return {name: value for columns in iter_clue_columns(page) for name, value in columns.items()}


def iter_clue_columns(page: Page) -> Iterator[dict[str, Any]]:
    """Yield the result of `extract_clue_columns(page)` in parts, one after each step, even if it is empty.

    Each step has its own lookup tables, so a caller with many pages can run one step on all of them before the next.
    """
    clue_counts = Counter(extract_url_clues(page))
    yield {}

    linked_hosts = extract_linked_hosts(page)
    clue_counts.update(chain(extract_header_clues(page), extract_markup_clues(page), extract_link_clues(linked_hosts)))
    linked_sites = map(get_site, linked_hosts[:MAX_LINKS])
    yield {"links": list(dict.fromkeys(linked_sites))}

    clue_counts.update(extract_text_clues(page))
    yield {}

    tokens = tokenize_words(page.clue_text)
    clue_counts.update(extract_rare_word_clues(tokens))
    top_clue_counts = clue_counts if len(clue_counts) <= MAX_CLUES else dict(clue_counts.most_common(MAX_CLUES))
    yield {"clues": top_clue_counts, "words": tokens.distinct_hashes}
