"""The list of post formats, and the conversion of their JSON records to batches."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa

from wherefrom.runtime.readers.column_inference import count_words
from wherefrom.runtime.readers.column_mapping import ColumnSpec
from wherefrom.runtime.readers.input_file import InputFile
from wherefrom.runtime.readers.json_decoding import decode_record
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.readers.registry import select_format
from wherefrom.runtime.readers.tables import convert_json_to_columns
from wherefrom.runtime.readers.text_columns import (
    POSITION,
    Columns,
    flatten_json_object,
    format_positions,
    join_text_parts,
)
from wherefrom.runtime.readers.wrappers import COMPLETE_RANK, PARTIAL_RANK, WEAK_RANK
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.tweets.readers.bluesky import BLUESKY
from wherefrom.tweets.readers.discord import DISCORD, DISCORD_PACKAGE
from wherefrom.tweets.readers.embedded import join_embedded_ids
from wherefrom.tweets.readers.mastodon import MASTODON
from wherefrom.tweets.readers.post_format import Header, JsonObject, PostFormat
from wherefrom.tweets.readers.reddit import REDDIT
from wherefrom.tweets.readers.role_inference import has_author_name
from wherefrom.tweets.readers.roles import TEXT_ROLE, USER_COLUMNS
from wherefrom.tweets.readers.rows import (
    PRIVACY_SKIP_REASONS,
    Row,
    Rows,
    UnusedRecord,
    build_batches,
    build_record_batch,
    convert_rows_to_columns,
)
from wherefrom.tweets.readers.scrapers.fourcat import FOURCAT
from wherefrom.tweets.readers.scrapers.rtweet import RTWEET
from wherefrom.tweets.readers.scrapers.snscrape import SNSCRAPE
from wherefrom.tweets.readers.scrapers.twarc import TWARC
from wherefrom.tweets.readers.scrapers.twint import TWINT
from wherefrom.tweets.readers.table import TableReader
from wherefrom.tweets.readers.table_columns import PLAIN_TABLE, build_column_spec
from wherefrom.tweets.readers.telegram import TELEGRAM
from wherefrom.tweets.readers.x.api import X_API, parse_object
from wherefrom.tweets.readers.x.archive import OWNER_ID_PREFIX, X_ARCHIVE, X_ARCHIVE_CSV
from wherefrom.tweets.readers.x.compliance import X_COMPLIANCE
from wherefrom.tweets.readers.x.graphql import X_GRAPHQL

ANY_TABLE = PostFormat("table", table=PLAIN_TABLE)
# In order of priority: the scrapers precede the API whose field names they reuse.
FORMATS = (
    X_ARCHIVE,
    X_ARCHIVE_CSV,
    X_GRAPHQL,
    SNSCRAPE,
    TWINT,
    RTWEET,
    FOURCAT,
    TELEGRAM,
    DISCORD,
    DISCORD_PACKAGE,
    BLUESKY,
    MASTODON,
    REDDIT,
    X_API,
    X_COMPLIANCE,
    TWARC,
    ANY_TABLE,
)

NumberedRecord = tuple[int, Any]  # a byte offset or a row number, and JSON text or an object
PassthroughGetter = Callable[[Sequence[NumberedRecord]], pa.Array]  # returns the PASSTHROUGH column of the records

_OTHER_FORMAT = UnusedRecord("not_of_this_format", is_rejected=True)
_NO_TEXT = UnusedRecord("no_text", is_rejected=True)
_MIN_PROSE_WORDS = 4
_X_TEXT_FIELDS = frozenset({"text", "full_text", "body"})


def choose_format(header: Header, settings: Settings, may_be_nested: bool = True) -> PostFormat:
    """Return the one of `FORMATS` that `select_format` selects, with only the layout to read.

    Args:
        header: The input's column names.
        settings: Has `input.format` and `input.names`.
        may_be_nested: Whether the input's container can hold nested objects.
    """
    has_name_override = any(name in header for name in settings.input.name_overrides.values())
    return _select_layout(frozenset(header), settings.input.format, may_be_nested, has_name_override)


@lru_cache(maxsize=100)  # a run's many small files share a few headers
def _select_layout(header: Header, format_name: str, may_be_nested: bool, has_name_override: bool) -> PostFormat:
    # `input.names` describes a table. So do X's users beside a text under another name.
    is_custom_table = has_name_override or ("user" in header and not _X_TEXT_FIELDS & set(header))

    def matches_nested(candidate: PostFormat) -> bool:
        if candidate is X_API and is_custom_table and format_name != X_API.name:
            return False
        return may_be_nested and candidate.nested is not None and candidate.nested.matches_header(header)

    def matches_any_layout(candidate: PostFormat) -> bool:
        return matches_nested(candidate) or (candidate.table is not None and candidate.table.matches_header(header))

    post_format = select_format(FORMATS, format_name, matches_any_layout)
    if matches_nested(post_format) or (may_be_nested and not post_format.table):
        return dataclasses.replace(post_format, table=None)
    return dataclasses.replace(post_format, nested=None)


def rank_record(settings: Settings, value: JsonObject) -> int:
    """Return how complete the object `value` is as a post: by whether it has a text, or a profile or any prose.

    A platform's own envelope is complete too, since its parser joins its parts. `settings` has `input.names`.
    """
    fields = flatten_json_object(value)
    post_format = choose_format(fields, settings)
    if post_format.nested:
        with contextlib.suppress(ValueError, TypeError, AttributeError, LookupError):
            if _is_recognized(post_format.nested.parse_object(value)):
                return COMPLETE_RANK
    joined_fields = {
        name: join_text_parts(field) if isinstance(field, list) and field else field for name, field in fields.items()
    }
    texts = {name: text for name, text in joined_fields.items() if isinstance(text, str)}
    layout = post_format.table or PLAIN_TABLE
    columns = build_column_spec(layout, settings).map_columns(tuple(texts)).keys()
    has_text_name = any(TEXT_ROLE.rank_name(name) is not None and count_words(texts[name]) for name in texts)
    if has_text_name or columns & {"text", "full_text", *layout.text_columns}:
        return COMPLETE_RANK
    has_prose = any(count_words(text) >= _MIN_PROSE_WORDS for text in texts.values())
    if not has_prose and columns.isdisjoint({"location", "description"}):
        return 0
    return PARTIAL_RANK if columns & USER_COLUMNS or has_author_name(texts) else WEAK_RANK


def _is_recognized(items: Rows | None) -> bool:
    """Return whether a parser has understood a record, and has not just counted it."""
    return any(isinstance(item, Row) or item.reason in PRIVACY_SKIP_REASONS for item in items or ())


class RecordReader:
    """Reads the objects of one file or DataFrame.

    Args:
        post_format: The result of `choose_format`.
        settings: The run's settings.
        label: See `TableReader`.
        tally: Counts skipped and rejected records.
        unit: What the numbers of the records count: "byte" or "row".
        archive_directory: See `TableReader`.

    Attributes:
        table: Reads the objects that are table rows.
        column_spec: The columns of those rows.
    """

    def __init__(
        self,
        post_format: PostFormat,
        settings: Settings,
        label: str,
        tally: Tally,
        unit: str,
        archive_directory: str = "",
    ) -> None:
        self._nested = post_format.nested
        self._tally = tally
        self._unit = unit
        self._archive_directory = archive_directory
        # People add their own columns to X's posts, and X's notices to their own tables.
        self._accepts_table_rows = not post_format.nested or post_format.name == X_API.name
        self.table = TableReader(post_format.table or PLAIN_TABLE, settings, label, tally, archive_directory)
        self.column_spec = build_column_spec(self.table.layout, settings)
        self._format = post_format
        self._is_primary = True  # whether it passes records of other formats on
        self._key_field = ""  # a top-level field that marks a row of this table
        self._user_names: set[str] = set()
        self._other_readers: dict[tuple[str, bool], RecordReader] = {}

    def set_table_columns(self, column_spec: ColumnSpec, header: Sequence[str]) -> None:
        """Fix the columns of a JSON file's table rows, so that they do not vary from batch to batch.

        Args:
            column_spec: The columns, with the inferred ones.
            header: The fields of the file's first objects.
        """
        self.column_spec = column_spec
        source_names = column_spec.map_source_names(header)
        self.table.has_users = bool(source_names.keys() & USER_COLUMNS)
        if not self._nested:
            user_names = [source_names[column] for column in USER_COLUMNS if column in source_names]
            self._user_names = set(user_names)
            self._key_field = next(iter(user_names), source_names.get("text", "")).partition(".")[0]

    def read(
        self, records: Iterable[NumberedRecord], get_passthrough: PassthroughGetter | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Return an iterator over batches of `RECORD_SCHEMA`. `iter_rows_or_batches` describes the parameters."""
        return build_batches(self.iter_rows_or_batches(records, get_passthrough), self._tally)

    def iter_rows_or_batches(
        self,
        records: Iterable[NumberedRecord],
        get_passthrough: PassthroughGetter | None,
        text_only: bool = False,
        file: InputFile | None = None,
    ) -> Iterator[list[Row] | pa.RecordBatch]:
        """Yield the rows of one batch of records, for `build_batches`.

        Args:
            records: Few enough records to fit into memory.
            get_passthrough: Returns the passthrough column, or is None if `keep` is empty.
            text_only: Whether the fields that CBD does not read may be omitted.
            file: The file of the records, if any.
        """
        rows: list[Row] = []
        row_sources: list[NumberedRecord] = []
        table_records: dict[RecordReader, list[NumberedRecord]] = {}
        parse_bytes = self._nested.parse_bytes if self._nested and not get_passthrough else None
        for number, record in records:
            if parse_bytes and isinstance(record, bytes):
                try:
                    if fast_rows := parse_bytes(record, text_only):
                        rows += fast_rows
                        continue
                except MemoryError:
                    raise
                except Exception:  # the general path below reports the cause
                    pass
            values = decode_record(number, record, self._tally) if isinstance(record, bytes) else [record]
            for value in values:
                object_rows = self._read_object(value, number)
                if isinstance(object_rows, RecordReader):
                    table_records.setdefault(object_rows, []).append((number, value))
                    continue
                rows += object_rows
                for row in object_rows:
                    source = (row.source or value) if row.kind is None else {}
                    row_sources.append((number, source))
        if rows and get_passthrough:
            columns = convert_rows_to_columns(rows) | _build_passthrough_columns(row_sources, get_passthrough)
            yield build_record_batch(columns, self._tally)
        elif rows:
            yield rows
        for reader, reader_records in table_records.items():
            yield from reader._read_table_records(reader_records, get_passthrough, file)

    def _read_table_records(
        self, records: Sequence[NumberedRecord], get_passthrough: PassthroughGetter | None, file: InputFile | None
    ) -> Iterator[pa.RecordBatch]:
        columns = convert_json_to_columns(records, self.column_spec, file)
        columns = _add_missing_axis(columns)
        columns[POSITION] = format_positions(self._unit, [number for number, _ in records])
        if get_passthrough:
            columns |= _build_passthrough_columns(records, get_passthrough)
        return self.table.read(columns)

    def _read_object(self, value: JsonObject, number: int) -> "list[Row] | RecordReader":
        """Return the validated rows of an object, or the reader of its table. An exception rejects only this record."""
        position = f"{self._unit} {number}"
        try:
            items = self._parse_object(value)
            if isinstance(items, RecordReader):
                return items
            rows = [msgspec.convert(msgspec.structs.asdict(item), Row) for item in items if isinstance(item, Row)]
        except MemoryError:  # a failure of the machine, not of the record
            raise
        except Exception as error:
            self._tally.add_rejected("unreadable_record", position, repr(error))
            return []
        for item in items:
            if not isinstance(item, UnusedRecord):
                continue
            if item.is_rejected:
                self._tally.add_rejected(item.reason, position, f"its fields are {', '.join(value)}")
            else:
                self._tally.add_skipped(item.reason)
        for row in rows:
            if row.user_id == OWNER_ID_PREFIX:
                row.user_id += self._archive_directory
        return rows

    def _parse_object(self, value: JsonObject) -> "Rows | RecordReader":
        """Parse `value` in the file's format or, if it does not fit that, in the format that its own fields match."""
        items = None
        if self._nested:
            try:
                items = self._nested.parse_object(value)
            except (ValueError, TypeError, AttributeError, LookupError):
                if other_reader := self._find_other_reader(value):
                    return other_reader._parse_object(value)
                raise
            if items and (isinstance(items[0], Row) or _is_recognized(items)):
                return items
        elif value.get(self._key_field) is not None and self._has_text(tuple(value)):
            return self  # nearly every row of a table
        if other_reader := self._find_other_reader(value):
            return other_reader._parse_object(value)
        if items or not self._accepts_table_rows:
            return items or [_OTHER_FORMAT]
        header = tuple(flatten_json_object(value))
        if self._has_text(header):
            return self
        if items := parse_object(value):
            return items
        # Writers omit a null text. But the user's id alone does not make an unknown object a post.
        return self if self._has_same_columns(header) else [_NO_TEXT]

    def _has_text(self, header: tuple[str, ...]) -> bool:
        return not self.column_spec.find_missing_requirement(header)

    def _has_same_columns(self, header: tuple[str, ...]) -> bool:
        source_names = self.column_spec.map_source_names(header)
        if self._nested:
            return self._nested.matches_header(header) and not source_names.keys().isdisjoint(USER_COLUMNS)
        return not self._user_names.isdisjoint(source_names.get(column) for column in USER_COLUMNS)

    def _find_other_reader(self, value: JsonObject) -> "RecordReader | None":
        """Return the reader of the format that the fields of `value` match, if that is not this reader's."""
        settings = self.table.settings
        if not self._is_primary:
            return None
        header = [name for name, field in flatten_json_object(value).items() if field is not None]
        post_format = choose_format(header, settings)
        if post_format.name == self._format.name:
            return None
        if post_format.name == ANY_TABLE.name:
            columns = build_column_spec(PLAIN_TABLE, settings).map_columns(header).keys()
            is_post = columns & {"text", "full_text"} and columns & USER_COLUMNS
            if not is_post or (self._accepts_table_rows and (self._nested or self._has_same_columns(tuple(header)))):
                return None
        key = (post_format.name, post_format.nested is None)
        if key not in self._other_readers:
            reader = RecordReader(
                post_format, settings, self.table.label, self._tally, self._unit, self._archive_directory
            )
            reader._is_primary = False
            self._other_readers[key] = reader
        return self._other_readers[key]


def build_passthrough_lookup(passthrough: pa.Array | None, first_row: int) -> PassthroughGetter | None:
    """Return a function that gives each post of a nested table the passthrough value of its source row.

    Args:
        passthrough: The `PASSTHROUGH` column of a batch. For None, the result is None.
        first_row: The row number of the batch's first record.
    """
    if passthrough is None:
        return None
    return lambda records: passthrough.take([number - first_row for number, _ in records])


def _build_passthrough_columns(records: Sequence[NumberedRecord], get_passthrough: PassthroughGetter) -> Columns:
    embedded_ids = [join_embedded_ids(record) for _, record in records]
    return {PASSTHROUGH: get_passthrough(records), "embedded_ids": pa.array(embedded_ids, pa.string())}


def _add_missing_axis(columns: Columns) -> Columns:
    """Return `columns` with a null `lat` or `lon` if only one object has the other coordinate.

    That is a defect of the object. In more objects it indicates an unmapped column, which `TableReader` reports.
    """
    for present_axis, missing_axis in (("lat", "lon"), ("lon", "lat")):
        if present_axis in columns and missing_axis not in columns:
            values = columns[present_axis]
            if len(values.drop_null()) <= 1:
                return columns | {missing_axis: pa.nulls(len(values), pa.string())}
    return columns
