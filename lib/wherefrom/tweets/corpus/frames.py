"""Build the users table from a caller's DataFrame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.column_mapping import ColumnSpec
from wherefrom.runtime.readers.frames import (
    encode_passthrough,
    flatten_frame_columns,
    select_columns,
    select_passthrough_columns,
    unify_passthrough_types,
)
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.readers.tables import convert_arrow_to_columns
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import cache_frame
from wherefrom.runtime.spark.frames import quote_column, with_unique_plan
from wherefrom.tweets.corpus.assembly import assemble_corpus
from wherefrom.tweets.corpus.users import is_users_table, migrate_users_table
from wherefrom.tweets.readers.post_format import PostFormat
from wherefrom.tweets.readers.records import RecordReader, build_passthrough_lookup, choose_format
from wherefrom.tweets.readers.roles import USER_COLUMNS
from wherefrom.tweets.readers.rows import compute_record_statistics
from wherefrom.tweets.readers.table import validate_truncated_ids
from wherefrom.tweets.readers.table_columns import build_column_spec
from wherefrom.tweets.schema import POST_SCHEMA, RECORD_SCHEMA

_SOURCE_LABEL = "The DataFrame"
_MAX_LISTED_REJECTIONS = 10  # per partition
_JSON_COLUMN = "_record"
# The kinds of the rows by which a task reports to the driver. The report is in `text`.
_TALLY_KIND = "tally"
_STATISTICS_KIND = "statistics"
_ERROR_KIND = "error"


def read_users_from_frame(
    frame: DataFrame, settings: Settings, keep: Sequence[str] = (), tally: Tally | None = None
) -> DataFrame:
    """Return the users table of `frame`.

    Args:
        frame: A users table, which is only migrated, or posts, which are read as they would be from a file.
        settings: The run's settings.
        keep: The input columns to pass through.
        tally: Receives the count of the rows used, and of the others by reason.
    """
    frame = with_unique_plan(frame)
    if is_users_table(frame):
        return migrate_users_table(frame)
    leaves = flatten_frame_columns(frame)
    post_format = choose_format(leaves, settings)
    if post_format.table:
        column_spec = build_column_spec(post_format.table, settings, keep)
        reader_input = _add_missing_user_ids(select_columns(frame, column_spec))
    else:
        reader_input = _serialize_rows(frame, leaves, keep)
    select_passthrough_columns(reader_input, keep, POST_SCHEMA.names)  # raises for an unknown column
    read_partition = partial(_read_partition, post_format, settings)
    records = encode_passthrough(reader_input).mapInArrow(read_partition, from_arrow_schema(RECORD_SCHEMA))
    records = cache_frame(records)

    counts = Tally(max_listed=settings.run.max_rejected_listed)
    statistics = InputStatistics()
    statistics.add_passthrough_types(unify_passthrough_types([reader_input]))
    _merge_task_reports(records, counts, statistics)
    validate_truncated_ids(counts, settings)
    users = assemble_corpus([records], statistics, counts, settings).users
    if tally is not None:
        tally.merge(counts)
    return users


def _serialize_rows(frame: DataFrame, leaves: Mapping[str, Column], keep: Sequence[str]) -> DataFrame:
    """Return each row as JSON in `_JSON_COLUMN`, and the columns that `keep` names in the struct PASSTHROUGH."""
    row_struct = F.struct(*map(quote_column, frame.columns))
    columns = [F.to_json(row_struct).cast("binary").alias(_JSON_COLUMN)]
    source_names = ColumnSpec({}, keep=keep).select_passthrough_columns(list(leaves), frame.columns)
    if source_names:
        fields = [leaves[source_name].alias(name) for name, source_name in source_names.items()]
        columns.append(F.struct(*fields).alias(PASSTHROUGH))
    return frame.select(*columns)


def _add_missing_user_ids(frame: DataFrame) -> DataFrame:
    """If no column names the user, make each row a user, with an id that does not depend on the row order."""
    names = frame.columns
    if set(USER_COLUMNS) & set(names):
        return frame
    content_columns = [name for name in names if name != PASSTHROUGH]
    content_hash = F.hex(F.xxhash64(F.to_json(F.struct(*content_columns))))
    duplicate_order = F.to_json(PASSTHROUGH) if PASSTHROUGH in names else F.col("unnamed_user")
    duplicate_number = F.row_number().over(Window.partitionBy("unnamed_user").orderBy(duplicate_order))
    frame = frame.withColumn("unnamed_user", content_hash)
    return frame.withColumn("unnamed_user", F.concat_ws(":", "unnamed_user", duplicate_number))


def _read_partition(
    post_format: PostFormat, settings: Settings, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield a partition's records, then its reports. Unlike an accumulator, these count once if a task is retried."""
    tally = Tally(_SOURCE_LABEL, max_listed=_MAX_LISTED_REJECTIONS)
    statistics = InputStatistics()
    try:
        for records in _read_records(post_format, settings, batches, tally):
            tally.add_used(len(records))
            statistics.add_counts(compute_record_statistics(records))
            yield records
        reports = [
            {"kind": _TALLY_KIND, "text": tally.encode().decode()},
            {"kind": _STATISTICS_KIND, "text": statistics.encode().decode()},
        ]
    except UserError as error:
        reports = [{"kind": _ERROR_KIND, "text": str(error)}]
    yield pa.RecordBatch.from_pylist(reports, RECORD_SCHEMA)


def _read_records(
    post_format: PostFormat, settings: Settings, batches: Iterable[pa.RecordBatch], tally: Tally
) -> Iterator[pa.RecordBatch]:
    reader = RecordReader(post_format, settings, _SOURCE_LABEL, tally, "row")
    row_offset = 0
    for batch in filter(len, batches):
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        if post_format.table:
            yield from reader.table.read(convert_arrow_to_columns(arrays, reader.column_spec, row_offset))
        else:
            first_row_number = row_offset + 1
            numbered_records = list(enumerate(arrays[_JSON_COLUMN].to_pylist(), first_row_number))
            passthrough_lookup = build_passthrough_lookup(arrays.get(PASSTHROUGH), first_row_number)
            yield from reader.read(numbered_records, passthrough_lookup)
        row_offset += len(batch)


def _merge_task_reports(records: DataFrame, counts: Tally, statistics: InputStatistics) -> None:
    """Merge the reports of `_read_partition` into `counts` and `statistics`, or raise a task's UserError."""
    reports = records.where(F.col("kind").isin(_TALLY_KIND, _STATISTICS_KIND, _ERROR_KIND))
    for kind, report in reports.select("kind", "text").collect():
        if kind == _ERROR_KIND:
            raise UserError(report)
        if kind == _TALLY_KIND:
            counts.merge(Tally.decode(report.encode()))
        else:
            statistics.merge(InputStatistics.decode(report.encode()))
