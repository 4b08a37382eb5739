"""The rows that every format produces, and their conversion to batches of `RECORD_SCHEMA`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import iadd
from typing import Annotated, Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.record_counts import Tally
from wherefrom.tweets.readers.timestamps import parse_epoch_ms
from wherefrom.tweets.schema import (
    ARCHIVE_OWNER,
    DELETE,
    EARLIER_VERSION,
    LOCAL_DELETE,
    MAX_FIELD_LENGTHS,
    MAX_ID_LENGTH,
    OPT_OUT,
    PLACE,
    RECORD_SCHEMA,
    UNDO,
    USER_PROFILE,
)

Id = Annotated[str, msgspec.Meta(max_length=MAX_ID_LENGTH)]

WITHDRAWAL_NOTICE = "withdrawal_notice"
DELETE_NOTICE = "delete_notice"

# The default is WITHDRAWAL_NOTICE. None marks an extra row of a record that is counted through another row.
_SKIP_REASONS_BY_KIND = {
    DELETE: DELETE_NOTICE,
    LOCAL_DELETE: DELETE_NOTICE,
    PLACE: "place",
    EARLIER_VERSION: None,
    ARCHIVE_OWNER: None,
    OPT_OUT: None,
    UNDO + OPT_OUT: None,
}
_MIN_BATCH_ROWS = 100
_MAX_BUFFERED_TEXT_LENGTH = 100_000
_ZERO = pa.scalar(0, pa.int32())
_HTML_ENTITIES = {"&lt;": "<", "&gt;": ">", "&amp;": "&"}  # &amp; is last, so that nothing is unescaped twice


class Row(msgspec.Struct, gc=False):
    """One record of `RECORD_SCHEMA`, which documents the other fields.

    Attributes:
        written_time: The time as text, in place of `time`. A whole batch of these is parsed at once.
        source: The object whose fields `keep` names, if the record contains several posts.
    """

    user_id: Id | None = None
    post_id: Id | None = None
    text: str | None = None
    lat: float | None = None
    lon: float | None = None
    language: str | None = None
    links: str | None = None
    handle: str | None = None
    name: str | None = None
    location: str | None = None
    description: str | None = None
    website: str | None = None
    time_zone: str | None = None
    based_in: str | None = None
    community: str | None = None
    time: Annotated[int, msgspec.Meta(ge=0, le=2**62)] | None = None
    written_time: str | None = None
    local_id: Id | None = None
    original_post_id: str | None = None
    original_user_id: str | None = None
    original_local_id: str | None = None
    kind: str | None = None
    place_id: str | None = None
    source: Any = None


class UnusedRecord(NamedTuple):
    """A record, or one of its items, that produces no row.

    Attributes:
        reason: The key under which it is counted.
        is_rejected: Whether it counts as rejected, and not as skipped.
    """

    reason: str
    is_rejected: bool = False


Rows = list[Row | UnusedRecord]

STREAM_NOTICE = UnusedRecord("stream_notice")
OTHER_ACTIVITY = UnusedRecord("not_a_post")
PRIVATE_POST = UnusedRecord("private_post")
OPTED_OUT = UnusedRecord("opted_out")
PENDING_REVIEW = "pending_review"
# These skips honour a user's or a moderator's decision, so they show that the format was read correctly.
PRIVACY_SKIP_REASONS = frozenset(
    {PRIVATE_POST.reason, OPTED_OUT.reason, PENDING_REVIEW, WITHDRAWAL_NOTICE, DELETE_NOTICE}
)
NO_AUTHOR = UnusedRecord("no_user_or_text", is_rejected=True)


def build_batches(chunks: Iterable[list[Row] | pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
    """Yield `chunks` as batches, in order. Short lists are combined, since even a short batch takes a millisecond.

    Args:
        chunks: Lists of rows, and finished batches.
        tally: See `build_record_batch`.
    """
    buffered_rows: list[Row] = []
    for chunk in chunks:
        if isinstance(chunk, list):
            buffered_rows += chunk
            is_short = len(buffered_rows) < _MIN_BATCH_ROWS
            if is_short and all(len(row.text or "") < _MAX_BUFFERED_TEXT_LENGTH for row in chunk):
                continue
        if buffered_rows:
            yield build_record_batch(convert_rows_to_columns(buffered_rows), tally)
            buffered_rows = []
        if isinstance(chunk, pa.RecordBatch):
            yield chunk
    if buffered_rows:
        yield build_record_batch(convert_rows_to_columns(buffered_rows), tally)


def convert_rows_to_columns(rows: Sequence[Row]) -> dict[str, pa.Array]:
    """Return the columns of `RECORD_SCHEMA` that `rows` have. There must be at least one row."""
    field_names = Row.__struct_fields__
    row_major_values = reduce(iadd, map(msgspec.structs.astuple, rows), list[Any]())

    def build_column(name: str, data_type: pa.DataType) -> pa.Array:
        values = row_major_values[field_names.index(name) :: len(field_names)]
        if values[0] is None and values == [None] * len(values):  # true of most columns, and slow to convert
            return pa.nulls(len(values), data_type)
        return pa.array(values, data_type)

    columns = {field.name: build_column(field.name, field.type) for field in RECORD_SCHEMA if field.name in field_names}
    parsed_times = parse_epoch_ms(build_column("written_time", pa.string()))
    columns["time"] = pc.coalesce(columns["time"], parsed_times)
    return columns


def build_record_batch(columns: Mapping[str, pa.Array], tally: Tally) -> pa.RecordBatch:
    """Return a batch of `RECORD_SCHEMA`.

    Text is trimmed and truncated, "" becomes null, and the three HTML entities that platforms leave are unescaped.

    Args:
        columns: `user_id`, and any other columns of the schema.
        tally: The consumer counts every row as used, so rows that are neither posts nor profiles are subtracted here.
    """
    row_count = len(columns["user_id"])
    arrays = {field.name: columns.get(field.name) or pa.nulls(row_count, field.type) for field in RECORD_SCHEMA}
    is_truncated = pa.repeat(False, row_count)
    for name in ("user_id", "post_id", *MAX_FIELD_LENGTHS):
        values = arrays[name]
        if values.null_count == row_count:
            continue
        max_length = MAX_FIELD_LENGTHS.get(name)
        if max_length and pc.max(pc.binary_length(values)).as_py() > max_length:
            is_too_long = pc.greater(pc.utf8_length(values), max_length).fill_null(False)
            is_truncated = pc.or_(is_truncated, is_too_long)
            values = pc.utf8_slice_codeunits(values, 0, max_length)
        arrays[name] = replace_empty_with_null(pc.utf8_trim_whitespace(values))
    tally.add_warning("characters_past_a_limit", is_truncated.true_count)
    arrays["text"] = _unescape_texts(arrays["text"])
    _count_non_posts(arrays["kind"], tally)
    return pa.record_batch(arrays, schema=RECORD_SCHEMA)


def compute_record_statistics(batch: pa.RecordBatch) -> dict[str, int]:
    """Return the `InputStatistics.counts` of a `batch` of `RECORD_SCHEMA`.

    They are the number of records of each `kind` and `pair_style`, and the bytes of each column that has a value.
    """
    columns = zip(batch.schema.names, batch.columns, strict=True)
    column_sizes = {name: column.nbytes for name, column in columns if column.null_count < len(batch)}
    return count_values(batch["kind"]) | count_values(batch["pair_style"]) | column_sizes


def count_values(values: pa.Array) -> dict[str, int]:
    """Return the number of occurrences of each non-null string in `values`."""
    if values.null_count == len(values):
        return {}
    entries = pc.value_counts(values.drop_null()).to_pylist()
    return {entry["values"]: entry["counts"] for entry in entries}


def replace_empty_with_null(values: pa.Array) -> pa.Array:
    """Return `values` with null in place of each empty string."""
    if values.null_count == len(values):
        return values
    is_empty = pc.equal(pc.binary_length(values), _ZERO)
    return pc.if_else(is_empty, None, values) if is_empty.true_count else values


def _unescape_texts(texts: pa.Array) -> pa.Array:
    texts = texts.fill_null("")
    for entity, character in _HTML_ENTITIES.items():
        texts = pc.replace_substring(texts, entity, character)
    return pc.utf8_trim_whitespace(texts)


def _count_non_posts(kinds: pa.Array, tally: Tally) -> None:
    for kind, row_count in count_values(kinds).items():
        if kind == USER_PROFILE:
            continue
        tally.add_used(-row_count)
        reason = _SKIP_REASONS_BY_KIND.get(kind, WITHDRAWAL_NOTICE)
        if reason:
            tally.add_skipped(reason, row_count)
