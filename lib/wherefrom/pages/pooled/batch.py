"""Rows of page features as the arrays that signals read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from wherefrom.geo.countries import COUNTRY_CODES
from wherefrom.modeling.conditional_logit import Floats, Mask
from wherefrom.pages.features.extraction import LIST_COLUMNS
from wherefrom.pages.pooled.country_vectors import (
    COUNTRY_INDEX,
    build_country_mask,
    get_locale_region_mask,
    get_utc_offset_mask,
)
from wherefrom.pages.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.pages.pooled.prior import get_country_shares
from wherefrom.pages.tlds import VANITY_TLDS, get_national_tlds, get_tld_country
from wherefrom.runtime.batching import split_by_count

# A view is how much of a page the input has. Each view includes the lower ones.
URL = 0
TEXT = 1
MARKUP = 2
VIEWS = (URL, TEXT, MARKUP)
VIEW_NAMES = ("url", "text", "markup")  # as models store them

LOCALE_FEATURES = ("lang", "xml_lang", "content_language_html", "content_language_http")
SCALAR_COLUMNS = ("site", "tld", "geoip", "whois_ip", "whois_domain", "language", "charset_html", *LOCALE_FEATURES)
INPUT_COLUMNS = (*SCALAR_COLUMNS, *LIST_COLUMNS)
PAGE_COUNT = "page_count"  # the column in which `merge_pages` records the number of pages with content
HIDDEN_TLD = "hidden-tld"  # replaces a national TLD in training, so that the prior of national sites still applies

# American usage is imitated worldwide and so is weaker evidence. These kinds are also counted as `us_` and `non_us_`.
_USAGE_CLUE_KINDS = ("spelling", "dialect", "idiom", "date", "style")
_MAX_BATCH_PAGES = 250  # the evidence of one page takes 60 KB


class Votes(NamedTuple):
    """The damped counts of one kind of clue.

    Attributes:
        by_country: The votes for each country, of shape (n_pages, n_countries).
        total: The votes of the clues that support any country, of shape (n_pages, 1).
    """

    by_country: Floats
    total: Floats


class _Clues(NamedTuple):
    """The distinct clues of a batch.

    Attributes:
        counts: The number of occurrences, of shape (n_pages, n_distinct_clues).
        page_counts: The number of merged pages that have the clue, of the same shape.
        fields: Each clue as its kind, value and wording.
    """

    counts: csr_array
    page_counts: csr_array
    fields: list[list[str]]


@dataclass(frozen=True)
class PageBatch:
    """Pages with cached arrays of their features.

    Attributes:
        rows: One row for each page, with `INPUT_COLUMNS`.
    """

    rows: pa.Table
    _values_by_column: dict[str, list[str]] = field(default_factory=dict, init=False)
    _votes_by_kind: dict[str, Votes] = field(default_factory=dict, init=False)
    _supporting_pages_by_kinds: dict[tuple[str, ...], Floats] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    def get_column(self, name: str) -> list[str]:
        """Return the values of the string column `name`, with "" for null."""
        if name not in self._values_by_column:
            self._values_by_column[name] = self.rows[name].fill_null("").to_pylist()
        return self._values_by_column[name]

    def map_column(self, name: str, get_vector: Callable[[str], Floats]) -> Floats:
        """Return `get_vector` of each page's value in the column `name`, with shape (n_pages, n_countries)."""
        return map_to_vectors(self.get_column(name), get_vector)

    @cached_property
    def views(self) -> NDArray[np.integer]:
        """The view of each page, of shape (n_pages,)."""
        # The detected `language` is null without text. `lang` is null without markup, and "" if markup declares none.
        has_text = np.asarray(self.rows["language"].is_valid())
        has_lang = np.asarray(self.rows["lang"].is_valid())
        has_charset = np.asarray(self.rows["charset_html"].is_valid())
        # Text corpora have a column `lang` too, so beside a text it does not imply markup.
        has_markup = has_lang & (has_charset | ~has_text)
        return np.where(has_markup, MARKUP, np.where(has_text, TEXT, URL))

    @cached_property
    def is_national(self) -> Mask:
        """Whether each page is under a national TLD, of shape (n_pages,)."""
        national_tlds = get_national_tlds()
        return np.array([tld in national_tlds for tld in self.get_column("tld")], bool)

    @cached_property
    def page_counts(self) -> NDArray[np.integer]:
        """The number of pages that each row was merged from, of shape (n_pages,)."""
        if PAGE_COUNT not in self.rows.column_names:
            return np.ones(len(self), int)
        return np.asarray(self.rows[PAGE_COUNT].fill_null(1))

    def has_clue(self, kind: str) -> Mask:
        """Return whether each page has a clue of `kind`, with shape (n_pages,)."""
        maps = self.rows["clues"].combine_chunks()
        clue_indices = np.flatnonzero(pc.starts_with(maps.keys, f"{kind}:"))  # cheaper than `_clues`
        return np.diff(clue_indices.searchsorted(maps.offsets.to_numpy())) > 0

    def count_supporting_pages(self, kinds: tuple[str, ...]) -> Floats:
        """Return the highest number of merged pages that share a clue of `kinds`, by row and country of the clue."""
        if kinds not in self._supporting_pages_by_kinds:
            self._supporting_pages_by_kinds[kinds] = self._compute_supporting_pages(kinds)
        return self._supporting_pages_by_kinds[kinds]

    def count_votes(self, kind: str) -> Votes:
        """Return the votes of the clues of `kind`. A clue that occurs n times has 1 + log(n) votes."""
        if kind not in self._clue_indices_by_kind:
            by_country = np.zeros((len(self), len(COUNTRY_CODES)), np.float32)
            return Votes(by_country, np.zeros((len(self), 1), np.float32))
        if kind not in self._votes_by_kind:
            self._votes_by_kind[kind] = self._sum_votes(self._clue_indices_by_kind[kind])
        return self._votes_by_kind[kind]

    def count_votes_per_prior(self, kind: str) -> Floats:
        """Return the votes of the clues of `kind`, each divided by the smoothed prior of all its countries together.

        The result has shape (n_pages, n_countries). The prior is that of the page's language.
        """
        if kind not in self._clue_indices_by_kind:
            return np.zeros((len(self), len(COUNTRY_CODES)), np.float32)
        counts, vectors = self._compute_clue_votes(self._clue_indices_by_kind[kind])
        language_indices, languages = pd.factorize(np.array(self.get_column("language"), object))
        clue_priors = np.array([(vectors * get_country_shares(language)).sum(axis=1) for language in languages])
        entry_languages = np.repeat(language_indices, np.diff(counts.indptr))
        smoothed_priors = clue_priors[entry_languages, counts.indices] + HYPERPARAMETERS.country_share_smoothing
        counts.data = counts.data / smoothed_priors
        return np.asarray(counts @ vectors, np.float32)

    def _compute_supporting_pages(self, kinds: Iterable[str]) -> Floats:
        clue_indices = [index for kind in kinds for index in self._clue_indices_by_kind.get(kind, [])]
        supporting_pages = np.zeros((len(self), len(COUNTRY_CODES)), np.float32)
        if not clue_indices:
            return supporting_pages
        page_counts = self._clues.page_counts[:, clue_indices]
        vectors = np.array([get_clue_vector(*self._clues.fields[index][:2]) for index in clue_indices])
        for count in np.unique(page_counts.data).tolist():
            supporting_pages[(page_counts == count) @ vectors > 0] = count
        return supporting_pages

    def _compute_clue_votes(self, clue_indices: list[int]) -> tuple[csr_array, Floats]:
        """Return the votes, of shape (n_pages, n_clues), and the clues' vectors, of shape (n_clues, n_countries)."""
        clues = self._clues.fields
        counts = self._clues.counts[:, clue_indices]
        counts.data = 1 + np.log(counts.data)
        # Double precision, since the order of the sum depends on the batch.
        vectors = np.array([get_clue_vector(*clues[index][:2]) for index in clue_indices], np.float64)
        return counts, vectors

    def _sum_votes(self, clue_indices: list[int]) -> Votes:
        counts, vectors = self._compute_clue_votes(clue_indices)
        by_country = counts @ vectors
        total = counts @ vectors.any(axis=1).astype(np.float64)
        return Votes(by_country.astype(np.float32), total[:, None].astype(np.float32))

    @cached_property
    def _clues(self) -> _Clues:
        maps = self.rows["clues"].combine_chunks()
        offsets = maps.offsets.to_numpy()
        entries = slice(offsets[0], offsets[-1])
        keys = maps.keys[entries].dictionary_encode()
        counts = maps.items[entries].to_numpy().astype(np.float32)
        row_indices = np.repeat(np.arange(len(maps)), np.diff(offsets))
        coordinates = row_indices, keys.indices.to_numpy()
        shape = len(maps), len(keys.dictionary)
        # A merged row has a key once for each page that has the clue.
        page_counts = csr_array((np.ones_like(counts), coordinates), shape)
        fields = [clue.split(":", 2) for clue in keys.dictionary.to_pylist()]
        return _Clues(csr_array((counts, coordinates), shape), page_counts, fields)

    @cached_property
    def _clue_indices_by_kind(self) -> dict[str, list[int]]:
        indices_by_kind: dict[str, list[int]] = {}
        for index, (kind, value, *_wording) in enumerate(self._clues.fields):
            indices_by_kind.setdefault(kind, []).append(index)
            if kind in _USAGE_CLUE_KINDS:
                prefix = "us" if get_clue_vector(kind, value)[COUNTRY_INDEX["US"]] else "non_us"
                indices_by_kind.setdefault(f"{prefix}_{kind}", []).append(index)
        return indices_by_kind


def map_to_vectors(values: list[str], get_vector: Callable[[str], Floats]) -> Floats:
    """Return `get_vector` of each of `values`, with shape (n_values, n_countries). It runs once per distinct value."""
    indices, distinct_values = pd.factorize(np.array(values, object))
    vectors = np.stack([get_vector(value) for value in distinct_values])
    return vectors[indices]


@lru_cache(1 << 12)
def get_clue_vector(kind: str, value: str) -> Floats:
    """Return the support of the clue `kind:value` for each country, with shape (n_countries,)."""
    if kind in ("link", "mention"):
        return build_country_mask("" if value in VANITY_TLDS else get_tld_country(value))
    if kind == "url_code":
        return build_country_mask(get_tld_country(value))
    if kind == "offset":
        return get_utc_offset_mask("" if value == "+0000" else value)  # servers in every country use UTC
    if kind == "locale":
        return get_locale_region_mask(value, default=False)
    if kind == "other_language":
        return build_country_mask("") if value == "en" else get_country_shares(value)
    if kind == "cdn":
        return build_country_mask(" ".join(COUNTRY_CODES))
    return build_country_mask(value)


def iter_page_batches(tables: Iterable[pa.Table | pa.RecordBatch]) -> Iterator[PageBatch]:
    """Yield the rows of `tables` in batches whose evidence fits in memory."""
    for rows in map(pa.table, tables):
        for batch_slice in split_by_count(len(rows), _MAX_BATCH_PAGES):
            yield PageBatch(rows[batch_slice])
