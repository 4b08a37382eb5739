"""Transformations of a table of page features that precede scoring or training."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wherefrom.modeling.conditional_logit import Mask
from wherefrom.pages.features.extraction import LIST_COLUMNS
from wherefrom.pages.pooled.batch import PAGE_COUNT, SCALAR_COLUMNS, URL, PageBatch
from wherefrom.pages.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.runtime.batching import find_run_bounds


def hide_tld(rows: pa.Table, mask: Mask | None = None, replacement: str = "com") -> pa.Table:
    """Return the features that pages would have under another TLD.

    No other input of a signal depends on the TLD: extraction removes a site's suffix from its name, links and text.

    Args:
        rows: Page features.
        mask: The rows to change, of shape (n_rows,). The default is those under a national TLD.
        replacement: The new TLD.
    """
    if mask is None:
        mask = PageBatch(rows).is_national
    return replace_column(rows, "tld", pc.if_else(mask, replacement, rows["tld"]))


def merge_pages(rows: pa.Table, key_column: str) -> pa.Table:
    """Return one row for each run of equal keys, as if its pages were one long page.

    A page in a section for one market is left out if its site has another page with content. If any pages are merged,
    the result has the column `PAGE_COUNT`.

    Args:
        rows: Page features, in which equal keys are adjacent.
        key_column: The name of the column that holds the key, which is never null.
    """
    bounds = find_run_bounds(rows[key_column])
    if len(bounds) - 1 == len(rows):
        return rows
    rows = _drop_market_sections(rows, bounds)
    bounds = find_run_bounds(rows[key_column])
    content_counts = np.add.reduceat(PageBatch(rows).views > URL, bounds[:-1])
    merged = rows.take(bounds[:-1]).append_column(PAGE_COUNT, pa.array(np.maximum(content_counts, 1), pa.int32()))
    runs = list(pairwise(bounds.tolist()))
    for name in SCALAR_COLUMNS:
        values = rows[name].to_pylist()
        select = _select_main_language if name == "language" else _select_most_frequent
        merged_values = [values[start] if stop - start == 1 else select(values[start:stop]) for start, stop in runs]
        merged = replace_column(merged, name, pa.array(merged_values, pa.string()))
    for name in LIST_COLUMNS:
        lists = rows[name].combine_chunks()
        children = (lists.keys, lists.items) if name == "clues" else (lists.values,)
        concatenated_lists = type(lists).from_arrays(lists.offsets.take(bounds), *children)
        merged = replace_column(merged, name, concatenated_lists)
    return merged


def replace_column(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    """Return `rows` with `values` in the existing column `name`."""
    return rows.set_column(rows.schema.get_field_index(name), name, values)


def _drop_market_sections(rows: pa.Table, bounds: NDArray[np.integer]) -> pa.Table:
    pages = PageBatch(rows)
    is_section = pages.has_clue("section")
    has_other_page = np.logical_or.reduceat(~is_section & (pages.views > URL), bounds[:-1])
    return rows.filter(~(is_section & np.repeat(has_other_page, np.diff(bounds))))


def _select_most_frequent(values: list[str | None]) -> str | None:
    """Any non-empty value outranks "", which outranks null. A tie goes to the earlier page."""
    counts = Counter(values)
    return max(counts, key=lambda value: (value is not None, bool(value), counts[value]))


def _select_main_language(languages: list[str | None]) -> str | None:
    """Sites of every country have English pages, so another language needs no majority."""
    other_languages = [language for language in languages if language != "en"]
    other_language = _select_most_frequent(other_languages or [None])
    min_count = HYPERPARAMETERS.min_non_english_share * sum(map(bool, languages))
    if other_language and languages.count(other_language) >= min_count:
        return other_language
    return "en" if "en" in languages else other_language
