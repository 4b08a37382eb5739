"""`PageReader`: the rows of features in one file of any format, or in an Arrow table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeGuard

import pyarrow as pa

from wherefrom.pages.features.batches import PARSER_CRASH, TEXT, Row, Unusable, extract_rows
from wherefrom.pages.readers.arc import is_arc, iter_arc_records
from wherefrom.pages.readers.crawl_indexes import (
    drop_non_pages,
    is_cdx,
    is_vertex_list,
    read_cdx_columns,
    read_vertex_columns,
)
from wherefrom.pages.readers.records import RawPage, TruncatedArchiveError
from wherefrom.pages.readers.table import (
    build_batch,
    build_column_spec,
    extend_feature_schema,
    filter_columns,
    iter_table_pages,
    parse_supplied_features,
    select_custom_columns,
)
from wherefrom.pages.readers.warc import WARC_HINTS, ArchiveRecord, is_warc, iter_warc_records
from wherefrom.runtime.readers.column_mapping import CUSTOM_PREFIX, ColumnSpec, normalize_column_name, select_by_name
from wherefrom.runtime.readers.input_file import InputFile
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.readers.lines import batch_records
from wherefrom.runtime.readers.passthrough import ALL_COLUMNS, PASSTHROUGH
from wherefrom.runtime.readers.registry import Format, detect_format, read_file
from wherefrom.runtime.readers.sampling import infer_table_spec
from wherefrom.runtime.readers.tables import convert_arrow_to_columns, extract_passthrough, read_columns
from wherefrom.runtime.readers.text_columns import POSITION, Columns, flatten_arrow_columns
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.storage.sources import Source

SKIP_REASONS = ("binary_page", "empty_page")  # a page that is unusable for any other reason is rejected
UNUSABLE = "_unusable"  # not a feature: the reason why a row has no features from its page's content
# Not features either: the position of a page's row in a table, and the byte range of its record in a web archive.
ROW_POSITION = "_row_position"
RECORD_OFFSET = "_record_offset"
RECORD_LENGTH = "_record_length"
# The passthrough columns that every record of a web archive has, besides its headers.
_ARCHIVE_SCHEMA = pa.schema(
    {
        "text": pa.string(),
        "warc_file": pa.string(),
        "warc_offset": pa.int64(),
        "warc_length": pa.int64(),
        "warc_record_id": pa.string(),
    }
)
_ROW_BYTES = 16 << 10  # the approximate size of a page's features as Python objects
_MAX_PARSE_BATCH_BYTES = 4 << 20
_MAX_TABLE_BATCH_ROWS = 1000


class VectorizedRows(NamedTuple):
    """The result of `PageReader.extract_vectorized`.

    Attributes:
        arrays: The non-null columns of the reader's schema, for the rows that were extracted.
        is_remaining: For each input row, whether it is not among them.
    """

    arrays: Columns
    is_remaining: pa.BooleanArray

    def build_batch(self, schema: pa.Schema) -> pa.RecordBatch:
        """Return the extracted rows as a batch of `schema`."""
        return build_batch(self.arrays, self.is_remaining.false_count, schema)


@dataclass(frozen=True)
class PageReader:
    """A picklable reader of WARC, WET and ARC files and of tables, which yields batches of page features.

    Attributes:
        settings: The run's settings.
        with_clues: Whether to extract the columns that only the pooled model reads.
        custom_columns: Input columns to copy: the features and the label of a user-defined task.
        needs_url: Whether a table must have a URL column.
        keep: The names of the passthrough columns.
    """

    settings: Settings
    with_clues: bool = True
    custom_columns: Sequence[str] = ()
    needs_url: bool = True
    keep: Sequence[str] = ()

    hints = WARC_HINTS

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of the batches."""
        schema = extend_feature_schema(self.custom_columns)
        if self.keep:
            schema = schema.append(pa.field(PASSTHROUGH, pa.string()))
        return schema

    @cached_property
    def column_spec(self) -> ColumnSpec:
        """The columns that are read from a table."""
        return build_column_spec(self.settings, self.custom_columns, self.needs_url, self.keep)

    def __call__(self, source: Source, tally: Tally) -> Iterator[pa.RecordBatch]:
        """Yield the batches of the one file `source`, and count its unused records in `tally`."""
        return self.read_files([(source, tally)], tally, InputStatistics())

    def read_files(
        self, files: Iterable[tuple[Source, Tally]], total: Tally, statistics: InputStatistics
    ) -> Iterator[pa.RecordBatch]:
        """Yield the batches of a shard, as `CorpusReader.read_files` specifies."""
        get_format = partial(detect_format, FORMATS)
        for source, tally in files:
            yield from read_file(get_format, self, source, tally, self.settings, statistics, self.hints)

    def has_pages(self, columns: Columns) -> bool:
        """Return whether `columns` hold pages. If not, `select_custom_columns` reads them."""
        return self.needs_url or "url" in columns

    def select_rows(self, columns: Columns) -> Columns:
        """Return the rows of `columns`, a batch of a file, that are to be read. The others are not counted."""
        return columns

    def extract_vectorized(self, columns: Columns) -> VectorizedRows | None:
        """Return the rows of `columns` that need no `extract_from_columns`, or None if all of them need it."""
        return None

    def extract_from_columns(self, columns: Columns) -> Iterator[Row | Unusable]:
        """Yield the features of each row, without `PASSTHROUGH`, or the reason why it has none.

        Args:
            columns: A batch of a table for which `has_pages` is true.
        """
        batches = batch_records(iter_table_pages(columns), _estimate_page_bytes, _MAX_PARSE_BATCH_BYTES)
        for pages in batches:
            rows = self.extract_from_pages(pages)
            for page, row in zip(pages, rows, strict=True):
                yield row if isinstance(row, Unusable) else self._add_table_values(row, page)

    def extract_from_pages(self, pages: Sequence[RawPage], with_text: bool = False) -> list[Row | Unusable]:
        """Return the features of each page, or the reason why it has none.

        With `keep`, every page has a row, and that of an unusable page has the key `UNUSABLE`.

        Args:
            pages: The batch.
            with_text: Whether to add each page's text as `TEXT`.
        """
        inputs = [(page.url, page.html, page.text, page.headers, page.addresses) for page in pages]
        parsed_rows = extract_rows(inputs, self.with_clues, with_text)
        rows = [
            Unusable(PARSER_CRASH, page.url) if page.has_decoder_crash else row
            for page, row in zip(pages, parsed_rows, strict=True)
        ]
        return self._replace_unusable_rows(pages, rows) if self.keep else rows

    def _add_table_values(self, row: Row, page: RawPage) -> Row:
        """Return `row` with the table's custom columns, and with its supplied features where `row` has none."""
        has_bad_url = self.needs_url and "site" not in row
        supplied_features = {} if has_bad_url else parse_supplied_features(page.fields)
        table_values = {name: value for name, value in supplied_features.items() if row.get(name) is None}
        for name in self.custom_columns:
            field_name = CUSTOM_PREFIX + name
            if field_name in page.fields:
                table_values[name] = page.fields[field_name]
        return row | table_values

    def _replace_unusable_rows(self, pages: Sequence[RawPage], rows: Sequence[Row | Unusable]) -> list[Row | Unusable]:
        """Give each unusable page the features of its URL, or null features if the URL is unusable too."""
        reason_by_index = {index: row.reason for index, row in enumerate(rows) if isinstance(row, Unusable)}
        url_inputs = [(pages[index].url, None, None, None, pages[index].addresses) for index in reason_by_index]
        url_rows = extract_rows(url_inputs, self.with_clues)
        replaced_rows = list(rows)
        for (index, reason), url_row in zip(reason_by_index.items(), url_rows, strict=True):
            page = pages[index]
            if isinstance(url_row, Unusable):
                url_row = {"url": page.fields.get("url", page.url or None)}
            replaced_rows[index] = url_row | {UNUSABLE: reason, TEXT: page.text}
        return replaced_rows


def extract_table_features(table: pa.Table, settings: Settings) -> pa.Table:
    """Return one row of features for each row of `table`. The row of an unusable page is all null.

    Args:
        table: Pages, in the columns that a file of pages can have.
        settings: The run's settings.
    """
    reader = PageReader(settings)
    column_spec = infer_table_spec(reader.column_spec, table)
    column_spec.validate_header(list(flatten_arrow_columns(table)), table.column_names)
    feature_batches = []
    for batch in filter(len, table.to_batches(max_chunksize=_MAX_TABLE_BATCH_ROWS)):
        arrays = column_spec.select_columns(flatten_arrow_columns(batch))
        columns = convert_arrow_to_columns(arrays, column_spec, 0)
        rows = [{} if isinstance(row, Unusable) else row for row in reader.extract_from_columns(columns)]
        feature_batches.append(pa.RecordBatch.from_pylist(rows, reader.schema))
    return pa.Table.from_batches(feature_batches, reader.schema)


def _read_table(
    file: InputFile, reader: PageReader, read: Callable[[InputFile, ColumnSpec], Iterator[Columns]] = read_columns
) -> Iterator[pa.RecordBatch]:
    for all_columns in read(file, reader.column_spec):
        columns = reader.select_rows(drop_non_pages(all_columns, file.tally))
        if not reader.has_pages(columns):
            yield select_custom_columns(columns, reader.schema)
            continue
        if vectorized_rows := reader.extract_vectorized(columns):
            yield vectorized_rows.build_batch(reader.schema)
            columns = filter_columns(columns, vectorized_rows.is_remaining)
        rows = _iter_table_rows(columns, file, reader)
        for batch in batch_records(rows, lambda _: _ROW_BYTES):
            yield pa.RecordBatch.from_pylist(batch, reader.schema)


def _iter_table_rows(columns: Columns, file: InputFile, reader: PageReader) -> Iterator[Row]:
    positions = columns[POSITION].to_pylist()
    passthrough_values = [None] * len(positions)
    if PASSTHROUGH in columns:
        passthrough_values = columns.pop(PASSTHROUGH).to_pylist()
    rows = reader.extract_from_columns(columns)
    for row, position, passthrough in zip(rows, positions, passthrough_values, strict=True):
        if _check_row(row, position, file.tally):
            yield row | {PASSTHROUGH: passthrough, ROW_POSITION: position}


def _read_warc(file: InputFile, reader: PageReader) -> Iterator[pa.RecordBatch]:
    return _read_archive(iter_warc_records(file.stream), file, reader)


def _read_arc(file: InputFile, reader: PageReader) -> Iterator[pa.RecordBatch]:
    return _read_archive(iter_arc_records(file.stream), file, reader)


def _read_archive(records: Iterable[ArchiveRecord], file: InputFile, reader: PageReader) -> Iterator[pa.RecordBatch]:
    sized_rows = _iter_archive_rows(records, file, reader)
    for batch in batch_records(sized_rows, lambda sized_row: sized_row[1]):
        rows = [row for row, _ in batch]
        if reader.keep:
            encoded_values = extract_passthrough([row[PASSTHROUGH] for row in rows], reader.keep, file).to_pylist()
            rows = [row | {PASSTHROUGH: encoded} for row, encoded in zip(rows, encoded_values, strict=True)]
            # The type of a column that is all null would otherwise be inferred as string.
            passthrough_names = file.statistics.passthrough_types.names
            archive_fields = [field for field in _ARCHIVE_SCHEMA if field.name in passthrough_names]
            file.statistics.add_passthrough_types(pa.schema(archive_fields))
        yield pa.RecordBatch.from_pylist(rows, reader.schema)


def _iter_archive_rows(
    records: Iterable[ArchiveRecord], file: InputFile, reader: PageReader
) -> Iterator[tuple[Row, int]]:
    """Yield the row of each page with its size in bytes, and count the other records."""
    keeps_text = any(name == ALL_COLUMNS or normalize_column_name(name) == "text" for name in reader.keep)
    header_names = [*reader.custom_columns, *reader.keep, "warc_record_id"]
    records_and_rows = _extract_from_records(records, reader, keeps_text)
    for record_number, (record, row) in enumerate(records_and_rows, start=1):
        content = record.content
        position = f"record {record_number}"
        if isinstance(content, TruncatedArchiveError):
            file.tally.add_corrupt_file(position, str(content) or "the archive ends inside a record")
        elif isinstance(content, str):
            file.tally.add_skipped(content)
        elif _check_row(row, position, file.tally):
            text = row.pop(TEXT, None)
            row |= {RECORD_OFFSET: record.offset, RECORD_LENGTH: record.length}
            if reader.custom_columns or reader.keep:
                # A custom or passthrough column can name an HTTP header or a header of the record.
                headers = select_by_name(header_names, content.headers or {})
                headers |= select_by_name(header_names, content.fields)
                passthrough: dict[str, Any] = {
                    "text": text,
                    "warc_file": file.source.label,
                    "warc_offset": record.offset,
                    "warc_length": record.length,
                    "warc_record_id": headers.get("warc_record_id"),
                }
                passthrough |= {name: headers[name] for name in reader.keep if name in headers}
                custom_values = {name: headers.get(name) for name in reader.custom_columns}
                row = custom_values | row | {PASSTHROUGH: passthrough}
            yield row, _ROW_BYTES + len(text or "")


def _extract_from_records(
    records: Iterable[ArchiveRecord], reader: PageReader, with_text: bool
) -> Iterator[tuple[ArchiveRecord, Row | Unusable]]:
    """Yield each record with its features. A record that is not a page has an empty row."""
    for batch in batch_records(records, _estimate_record_bytes, _MAX_PARSE_BATCH_BYTES):
        pages = [record.content for record in batch if isinstance(record.content, RawPage)]
        rows = iter(reader.extract_from_pages(pages, with_text))
        for record in batch:
            row = next(rows) if isinstance(record.content, RawPage) else {}
            yield record, row


def _estimate_page_bytes(page: RawPage) -> int:
    return page.get_size() + _ROW_BYTES


def _estimate_record_bytes(record: ArchiveRecord) -> int:
    content_bytes = record.content.get_size() if isinstance(record.content, RawPage) else 0
    return content_bytes + _ROW_BYTES


def _check_row(row: Row | Unusable, position: str, tally: Tally) -> TypeGuard[Row]:
    """Return whether `row` is output, and count it in `tally` if it is degraded, skipped or rejected."""
    if not isinstance(row, Unusable):
        if UNUSABLE in row:
            tally.add_degraded(row[UNUSABLE])
        return True
    if row.reason in SKIP_REASONS:
        tally.add_skipped(row.reason)
    else:
        tally.add_rejected(row.reason, position, row.detail)
    return False


# In order of priority.
FORMATS: list[Format[PageReader]] = [
    Format("warc", is_warc, _read_warc),
    Format("arc", is_arc, _read_arc),
    Format("cdx", is_cdx, partial(_read_table, read=read_cdx_columns)),
    Format("host-graph", is_vertex_list, partial(_read_table, read=read_vertex_columns)),
    Format("table", lambda _: True, _read_table, splittable=True),
]
