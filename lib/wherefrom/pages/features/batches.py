"""Feature extraction for a batch of pages, in a worker process that a native crash may terminate."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

from wherefrom.pages.features.extraction import extract_features
from wherefrom.pages.features.limits import UnusablePageError
from wherefrom.pages.features.parsing import Page, parse_page
from wherefrom.runtime.errors import RunError
from wherefrom.runtime.isolation import WorkerCrashError, map_isolated

BAD_URL = "bad_url"
PARSER_CRASH = "parser_crash"
TEXT = "_text"  # the key of a page's text in its row: a passthrough value, not a feature

Row = dict[str, Any]
# URL, HTML, text, headers and addresses. A plain tuple is pickled several times as fast as a named one.
PageInput = tuple[str, bytes | str | None, str | None, Mapping[str, str] | None, tuple[str, ...]]

_VALID_PAGE: PageInput = ("http://example.com/", b"<p>Visit us in Paris, or call +33 1 23 45 67 89.", None, None, ())


class Unusable(NamedTuple):
    """The result for a page that yields no features.

    Attributes:
        reason: The reason under which the page is counted, such as `bad_url`.
        detail: The page's URL, followed by the exception if there was one.
    """

    reason: str
    detail: str


def extract_rows(pages: Sequence[PageInput], with_clues: bool, with_text: bool = False) -> list[Row | Unusable]:
    """Return each page's row of features, or the reason why it has none.

    Args:
        pages: The batch.
        with_clues: Whether to add the columns that only the pooled model reads.
        with_text: Whether to add the page's text as `TEXT`.
    """
    extract_batch = partial(_extract_batch, with_clues=with_clues, with_text=with_text)
    self_test = partial(extract_batch, [_VALID_PAGE])
    results = map_isolated(extract_batch, pages, self_test=self_test)
    return [
        Unusable(PARSER_CRASH, page[0]) if isinstance(result, WorkerCrashError) else result
        for page, result in zip(pages, results, strict=True)
    ]


def _extract_batch(pages: Sequence[PageInput], with_clues: bool, with_text: bool) -> list[Row | Unusable]:
    """Run each step on all pages before the next step, which keeps that step's tables in the CPU cache."""
    step_iterators = (_run_steps(page, with_clues, with_text) for page in pages)
    outputs_by_step = zip_longest(*step_iterators)
    outputs_by_page = zip(*outputs_by_step, strict=True)
    return [next(filter(None, outputs)) for outputs in outputs_by_page]


def _run_steps(page_input: PageInput, with_clues: bool, with_text: bool) -> Iterator[Row | Unusable | None]:
    """Yield None after each step but the last, and then the result."""
    url, html, text, headers, addresses = page_input
    result: Row | Unusable
    try:
        page = parse_page(url, html, text=text, headers=headers, addresses=addresses)
        yield None
        row = extract_features(page)
        if with_text:
            row[TEXT] = text or page.text
        yield None
        if with_clues:
            for columns in _iter_clue_columns(page):
                row |= columns
                yield None
        result = row
    except UnusablePageError as error:
        result = Unusable(error.args[0], url)
    except (RunError, OSError, ImportError, MemoryError):  # failures of the environment, not of the page
        raise
    except Exception as error:  # arbitrary web content can raise any exception in a parser
        result = Unusable("parser_error", f"{url}: {error!r}")
    # Outside the handlers: a traceback would keep the page's tree alive while the other pages are parsed.
    yield result


def _iter_clue_columns(page: Page) -> Iterator[Row]:
    # Imported on first use, since runs without clues need none of the clue libraries.
    from wherefrom.pages.features.clues import iter_clue_columns

    return iter_clue_columns(page)
