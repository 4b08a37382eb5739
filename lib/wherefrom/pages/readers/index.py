"""The two passes over files of pages: `PageIndexer` lists every page, and `read_selected_pages` parses a few.

A page is identified by its URL and a hash of its content. The indexer parses a small input in advance, to save the
second read. That is only a cache: no result depends on it.
"""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import md5
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal.isal_zlib import crc32

from wherefrom.pages.features.archives import parse_original_host
from wherefrom.pages.features.batches import Row, Unusable, extract_rows
from wherefrom.pages.features.extraction import FEATURE_SCHEMA, extract_host_features
from wherefrom.pages.features.hosts import Host
from wherefrom.pages.features.limits import BINARY_PREFIX_BYTES, MAX_PAGE_BYTES
from wherefrom.pages.features.markets import parse_target_country
from wherefrom.pages.readers.files import (
    RECORD_LENGTH,
    RECORD_OFFSET,
    ROW_POSITION,
    UNUSABLE,
    PageReader,
    VectorizedRows,
)
from wherefrom.pages.readers.markup_search import find_declared_markets, find_ported_licences
from wherefrom.pages.readers.records import RawPage, encode_content
from wherefrom.pages.readers.table import build_column_spec, filter_columns, has_only_text, parse_supplied_columns
from wherefrom.pages.readers.url_features import extract_host_columns, parse_target_countries
from wherefrom.pages.readers.warc import iter_warc_records
from wherefrom.runtime.batching import get_text_sizes, group_by_size
from wherefrom.runtime.readers.column_mapping import ColumnSpec
from wherefrom.runtime.readers.crash_recovery import read_despite_crashes
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.readers.streams import Stream, decompress_stream
from wherefrom.runtime.readers.text_columns import POSITION, Columns
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.storage.sources import Source

CONTENT_LEVEL = "_content_level"
URL_LEVEL, TEXT_LEVEL, MARKUP_LEVEL = range(3)
CONTENT_HASH = "_content_hash"
IS_DEFERRED = "_is_deferred"  # the page is not parsed yet
FAILURE = "_failure"  # the reason why parsing failed. It is counted only if the page is selected
FILE_KEY = "_file_key"
FILE_KEY_DIGITS = 15  # hexadecimal digits of an MD5 digest, which Spark can compute too. They fit in a long
PATH_SCHEME = r"^[a-z0-9]+:/*"  # valid in Python and in Java
SPLIT_START = "_split_start"
SPLIT_END = "_split_end"
CHANGED_INPUT = "changed_input"  # the failure of a page that the second pass does not find
INDEX_SCHEMA = pa.schema(
    {
        CONTENT_LEVEL: pa.int32(),
        CONTENT_HASH: pa.int64(),
        IS_DEFERRED: pa.bool_(),
        FAILURE: pa.string(),
        FILE_KEY: pa.int64(),
        SPLIT_START: pa.int64(),
        SPLIT_END: pa.int64(),
        ROW_POSITION: pa.string(),
        RECORD_OFFSET: pa.int64(),
        RECORD_LENGTH: pa.int64(),
    }
)
PARSED_SCHEMA = FEATURE_SCHEMA.append(pa.field(FAILURE, pa.string()))

_MAX_PARSE_BATCH_BYTES = 4 << 20
_MAX_CONCATENATED_BYTES = 1 << 20
_NOT_SELECTED = Unusable("not_selected", "")


class PageKey(NamedTuple):
    """The identity of a page.

    Attributes:
        url: The URL as in the input.
        content_hash: The result of `hash_content`.
    """

    url: str
    content_hash: int


@dataclass
class _ShardProgress:
    byte_count: int = 0


@dataclass(frozen=True)
class PageIndexer(PageReader):
    """A `PageReader` that adds the columns of `INDEX_SCHEMA`, and defers the parsing of most pages.

    Every row has the exact `licence_country` and `target_country`, and the features of its host.

    Attributes:
        eager_bytes: The pages of a shard are all parsed in advance until their content exceeds this size.
        reads_passthrough: Whether to read the columns `keep`. If not, an unusable page still keeps its row.
    """

    eager_bytes: float = 0
    reads_passthrough: bool = True
    _progress: _ShardProgress = field(default_factory=_ShardProgress, init=False, compare=False)

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of the batches."""
        return pa.schema([*super().schema, *INDEX_SCHEMA])

    @cached_property
    def column_spec(self) -> ColumnSpec:
        """The columns that are read from a table."""
        return build_column_spec(self.settings, (), True, self.keep if self.reads_passthrough else ())

    def read_files(
        self, files: Iterable[tuple[Source, Tally]], total: Tally, statistics: InputStatistics
    ) -> Iterator[pa.RecordBatch]:
        """Yield the batches of a shard, as `CorpusReader.read_files` specifies."""
        shard_indexer = replace(self)  # with its own progress
        for source, tally in files:
            location = {FILE_KEY: hash_path(source.path), SPLIT_START: source.start, SPLIT_END: source.end}
            for batch in PageReader.read_files(shard_indexer, [(source, tally)], total, statistics):
                for name, value in location.items():
                    values = pa.repeat(pa.scalar(value, pa.int64()), len(batch))
                    batch = batch.set_column(batch.schema.get_field_index(name), name, values)
                yield batch

    def extract_vectorized(self, columns: Columns) -> VectorizedRows | None:
        """Return the deferred rows that `extract_from_columns` would give for the texts or URLs of `columns`."""
        if not has_only_text(columns):
            return None
        urls = columns["url"]
        texts = columns.get("text", pa.nulls(len(urls), pa.string()))
        text_sizes = get_text_sizes(texts)
        byte_count = self._progress.byte_count + int(text_sizes.sum() + get_text_sizes(urls).sum())
        if byte_count <= self.eager_bytes:
            return None
        self._progress.byte_count = byte_count
        hosts = extract_host_columns(urls)
        contents = texts.cast(pa.binary()).to_pylist()
        arrays = dict(zip(hosts.type.names, hosts.flatten(), strict=True)) | parse_supplied_columns(columns)
        arrays |= {
            "url": urls,
            "target_country": parse_target_countries(urls),
            CONTENT_LEVEL: pa.array(np.where(text_sizes, TEXT_LEVEL, URL_LEVEL), pa.int32()),
            CONTENT_HASH: pa.array([crc32(content or b"") for content in contents], pa.int64()),  # as `hash_content`
            IS_DEFERRED: pa.repeat(True, len(urls)),
            ROW_POSITION: columns[POSITION],
        }
        if PASSTHROUGH in columns:
            arrays[PASSTHROUGH] = columns[PASSTHROUGH]
        is_remaining = pc.or_(hosts.is_null(), pa.array(text_sizes > MAX_PAGE_BYTES))
        return VectorizedRows(filter_columns(arrays, pc.invert(is_remaining)), is_remaining)

    def extract_from_pages(self, pages: Sequence[RawPage], with_text: bool = False) -> list[Row | Unusable]:
        """Return the index row of each page, or the reason why it has none. The arguments are those of the base."""
        self._progress.byte_count += sum(page.get_size() + len(page.url) for page in pages)
        row_by_index: dict[int, Row | Unusable] = {}
        if not with_text:
            deferred_rows = _build_deferred_rows(pages)
            if self._progress.byte_count <= self.eager_bytes:
                parsed_rows = parse_pages([pages[index] for index in deferred_rows])
                for row, parsed_row in zip(deferred_rows.values(), parsed_rows, strict=True):
                    row |= parsed_row | {"target_country": row["target_country"], IS_DEFERRED: False}
            row_by_index |= deferred_rows

        required_indices = [index for index in range(len(pages)) if index not in row_by_index]
        required_rows = super().extract_from_pages([pages[index] for index in required_indices], with_text)
        for index, result in zip(required_indices, required_rows, strict=True):
            row_by_index[index] = result if isinstance(result, Unusable) else _add_content_columns(result, pages[index])
        return [row_by_index[index] for index in range(len(pages))]


@dataclass(frozen=True)
class SelectedPageReader(PageReader):
    """A `PageReader` that parses only the selected pages. A page that fails has a row, with its `FAILURE`.

    Attributes:
        keys: The pages to parse, or None for all.
    """

    keys: Collection[PageKey] | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of the batches."""
        return PARSED_SCHEMA.append(INDEX_SCHEMA.field(CONTENT_HASH))

    @cached_property
    def _url_array(self) -> pa.Array:
        return pa.array({key.url for key in self.keys or ()}, pa.string())

    def select_rows(self, columns: Columns) -> Columns:
        """Return the rows of `columns` that can be selected pages. The content of the others stays in Arrow."""
        if self.keys is None or "reversed_host" in columns or "url" not in columns:
            return columns
        return filter_columns(columns, pc.is_in(columns["url"], self._url_array))

    def extract_from_pages(self, pages: Sequence[RawPage], with_text: bool = False) -> list[Row | Unusable]:
        """Return the features of each selected page. The arguments are those of the base."""
        keys = [PageKey(page.url, hash_content(page)) for page in pages]
        indices = [index for index, key in enumerate(keys) if self.keys is None or key in self.keys]
        rows: list[Row | Unusable] = [_NOT_SELECTED] * len(pages)
        for index, row in zip(indices, parse_pages([pages[index] for index in indices]), strict=True):
            rows[index] = row | {"url": keys[index].url, CONTENT_HASH: keys[index].content_hash}
        return rows


def parse_pages(pages: Sequence[RawPage]) -> list[Row]:
    """Return the features of each of `pages`, or else only its `FAILURE`."""
    inputs = [(page.url, page.html, page.text, page.headers, page.addresses) for page in pages]
    rows = extract_rows(inputs, with_clues=True)
    return [{FAILURE: row.reason} if isinstance(row, Unusable) else row for row in rows]


def read_selected_pages(source: Source, index_rows: pa.RecordBatch, settings: Settings) -> pa.Table:
    """Return a row of `PARSED_SCHEMA` for each of `index_rows`.

    Args:
        source: The file or split from which the rows were indexed.
        index_rows: Rows of a `PageIndexer`.
        settings: The run's settings.
    """
    keys = _list_keys(index_rows)
    byte_ranges = zip(index_rows[RECORD_OFFSET].to_pylist(), index_rows[RECORD_LENGTH].to_pylist(), strict=True)
    sorted_ranges = sorted((offset, length) for offset, length in byte_ranges if offset is not None)
    reader = SelectedPageReader(settings, keys=frozenset(keys))
    read = partial(_read_by_range_or_scan, reader, source, sorted_ranges)
    parsed_rows = read_despite_crashes(read, read, source.label)

    index_by_key = {key: index for index, key in enumerate(_list_keys(parsed_rows))}
    missing_row = pa.Table.from_pylist([{FAILURE: CHANGED_INPUT}], reader.schema)
    indices = [index_by_key.get(key, len(parsed_rows)) for key in keys]
    return pa.concat_tables([parsed_rows, missing_row]).take(indices).select(PARSED_SCHEMA.names)


def hash_content(page: RawPage) -> int:
    """Return a hash of all that `parse_page` reads of `page`, other than its URL."""
    content_hash = crc32(encode_content(page.html))
    content_hash = crc32(encode_content(page.text), content_hash)
    if page.headers or page.addresses:
        content_hash = crc32(ascii((page.headers, page.addresses)).encode(), content_hash)
    return content_hash


def hash_path(path: str) -> int:
    """Return the `FILE_KEY` of `path`, which need not be valid Unicode."""
    path_bytes = re.sub(PATH_SCHEME, "", path).encode(errors="surrogateescape")
    return int(md5(path_bytes, usedforsecurity=False).hexdigest()[:FILE_KEY_DIGITS], 16)


def _read_by_range_or_scan(
    reader: SelectedPageReader, source: Source, byte_ranges: Sequence[tuple[int, int]]
) -> pa.Table:
    """Read the records at `byte_ranges`, and scan the whole source only for the pages that they lack."""
    batches = []
    pages = _iter_pages_at_ranges(source, byte_ranges)
    for batch in group_by_size(pages, RawPage.get_size, _MAX_PARSE_BATCH_BYTES):
        rows = [row for row in reader.extract_from_pages(batch) if not isinstance(row, Unusable)]
        batches.append(pa.RecordBatch.from_pylist(rows, reader.schema))
    found_keys = _list_keys(pa.Table.from_batches(batches, reader.schema))
    missing_keys = frozenset(reader.keys or ()).difference(found_keys)
    if missing_keys:
        scanning_reader = replace(reader, keys=missing_keys)
        batches += scanning_reader(source, Tally(max_listed=0))  # the first pass has counted the records
    return pa.Table.from_batches(batches, reader.schema)


def _iter_pages_at_ranges(source: Source, byte_ranges: Sequence[tuple[int, int]]) -> Iterator[RawPage]:
    # Concatenated records are an archive too. A stream for each record would decompress its prefix twice.
    for stored_records in group_by_size(_read_ranges(source, byte_ranges), len, _MAX_CONCATENATED_BYTES):
        archive = io.BytesIO(b"".join(stored_records))
        for record in iter_warc_records(decompress_stream(Stream(archive))):
            if isinstance(record.content, RawPage):
                yield record.content


def _read_ranges(source: Source, byte_ranges: Sequence[tuple[int, int]]) -> Iterator[bytes]:
    if not byte_ranges:
        return
    with io.BufferedReader(source.filesystem_config.open(source.path)) as file:  # `Source.open` reads further ahead
        for offset, length in byte_ranges:
            file.seek(offset)
            yield file.read(length)


def _list_keys(rows: pa.Table | pa.RecordBatch) -> list[PageKey]:
    return list(map(PageKey, rows["url"].to_pylist(), rows[CONTENT_HASH].to_pylist()))


def _build_deferred_rows(pages: Sequence[RawPage]) -> dict[int, Row]:
    """Return the row of each page by its index in `pages`, other than those that only a full parse can classify."""
    hosts = {index: parse_original_host(page.url) for index, page in enumerate(pages) if not _can_be_unusable(page)}
    rows = {index: _build_deferred_row(pages[index], host) for index, host in hosts.items() if host}

    markup_indices = [index for index in rows if pages[index].html]
    licences = find_ported_licences([pages[index] for index in markup_indices])
    for index, licence in zip(markup_indices, licences, strict=True):
        if licence is None:
            del rows[index]
        else:
            rows[index]["licence_country"] = licence.country

    undecided_indices = [index for index, row in rows.items() if pages[index].html and not row["target_country"]]
    markets = find_declared_markets([pages[index] for index in undecided_indices])
    for index, market in zip(undecided_indices, markets, strict=True):
        rows[index]["target_country"] = market
    return rows


def _build_deferred_row(page: RawPage, host: Host) -> Row:
    row = extract_host_features(host)
    row["url"] = page.url
    row["target_country"] = parse_target_country(page.url)
    row[IS_DEFERRED] = True
    return _add_content_columns(row, page)


def _add_content_columns(row: Row, page: RawPage) -> Row:
    content_level = URL_LEVEL if UNUSABLE in row else _get_content_level(page)
    return row | {CONTENT_LEVEL: content_level, CONTENT_HASH: hash_content(page)}


def _get_content_level(page: RawPage) -> int:
    if page.html:
        return MARKUP_LEVEL
    return TEXT_LEVEL if page.text else URL_LEVEL


def _can_be_unusable(page: RawPage) -> bool:
    """Return whether `page` may be counted as empty, binary or too large."""
    if page.has_decoder_crash:
        return True
    if not page.html:
        return page.html == b"" or len(page.text or "") > MAX_PAGE_BYTES
    source = encode_content(page.html)
    if len(source) > MAX_PAGE_BYTES or source.isspace():
        return True
    # Null bytes also indicate UTF-16, in which a search of the bytes would miss a licence.
    return b"\0" in source[:BINARY_PREFIX_BYTES]
