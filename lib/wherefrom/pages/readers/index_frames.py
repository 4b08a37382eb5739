"""`PageIndex`: every page of files or of a DataFrame as a narrow row, with a way to parse the selected ones."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import AtomicType, NullType, StructType

from wherefrom.pages.features.extraction import FEATURE_SCHEMA, LIST_COLUMNS
from wherefrom.pages.readers.files import UNUSABLE
from wherefrom.pages.readers.frames import (
    CountsLoader,
    add_missing_columns,
    add_row_counts,
    extract_batch_features,
    ingest_pages,
    read_stored_inputs,
)
from wherefrom.pages.readers.index import (
    CHANGED_INPUT,
    CONTENT_LEVEL,
    FAILURE,
    FILE_KEY,
    INDEX_SCHEMA,
    IS_DEFERRED,
    MARKUP_LEVEL,
    PARSED_SCHEMA,
    SPLIT_END,
    SPLIT_START,
    TEXT_LEVEL,
    URL_LEVEL,
    PageIndexer,
    SelectedPageReader,
    hash_path,
    read_selected_pages,
)
from wherefrom.pages.readers.parquet_passthrough import ParquetPassthrough
from wherefrom.pages.readers.url_hosts import add_url_host
from wherefrom.pages.task import COUNTRY_TASK
from wherefrom.runtime.batching import align_batches_to_key, find_run_bounds
from wherefrom.runtime.readers.catalog import TABLE_PREFIX
from wherefrom.runtime.readers.frames import select_columns
from wherefrom.runtime.readers.inputs import Inputs
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import broadcast_value, cache_frame, get_parallelism
from wherefrom.runtime.storage.sources import Source
from wherefrom.runtime.workspace import Workspace

FrameTransform = Callable[[DataFrame], DataFrame]

_MAX_EAGER_BYTES = 2 << 20  # an input of this size is parsed sooner than a second pass starts
_MIN_TASKS_PER_CORE = 4
_MAX_TASKS_PER_CORE = 16  # splits are assigned by hash, so a few large tasks would leave cores idle at the end
_MIN_TASK_BYTES = 16 << 20
_MAX_TASK_BYTES = 1 << 30  # of the input, of which a task parses only a part
_SPLIT_KEY = "_split_key"
_ROW_KEY = FILE_KEY  # for a DataFrame, the column locates a page by the hash of its row


@dataclass(frozen=True)
class PageIndex:
    """The pages of one input.

    Attributes:
        rows: One row for each page, with the columns of `FEATURE_SCHEMA` and `INDEX_SCHEMA`, and any `PASSTHROUGH`.
        page_count: The number of rows, or None if it is unknown.
        parse_deferred: Fills in the features of deferred rows. None if no row is deferred.
        add_side_features: Adds the features that come from side tables to parsed rows, if there are any.
        parquet_passthrough: The passthrough columns, if `rows` lacks them.
    """

    rows: DataFrame
    page_count: int | None = None
    parse_deferred: FrameTransform | None = None
    add_side_features: FrameTransform | None = None
    parquet_passthrough: ParquetPassthrough | None = None


def index_features(features: DataFrame, page_count: int | None = None) -> PageIndex:
    """Return the index of pages that are already parsed.

    Args:
        features: Page features, or index rows, or both. A missing column is null.
        page_count: The number of rows, if it is known.
    """
    rows = add_missing_columns(add_url_host(features), pa.schema([*FEATURE_SCHEMA, *INDEX_SCHEMA]))
    has_markup = F.col(CONTENT_LEVEL).isNull() & F.col("charset_html").isNotNull()
    feature_level = F.when(has_markup, MARKUP_LEVEL).when(F.col("language").isNotNull(), TEXT_LEVEL)
    content_level = F.greatest(F.col(CONTENT_LEVEL), feature_level, F.lit(URL_LEVEL))
    rows = rows.withColumns({CONTENT_LEVEL: content_level, IS_DEFERRED: F.coalesce(IS_DEFERRED, F.lit(False))})
    return PageIndex(rows, page_count)


def index_inputs(
    workspace: Workspace,
    inputs: Inputs,
    indexer: PageIndexer,
    *,
    load_counts: CountsLoader,
) -> PageIndex:
    """Return the index of all pages in `inputs`.

    Args:
        workspace: The workspace that reads the files and counts their records.
        inputs: Files of pages, and outputs of `pages crawl`, `pages extract` or `pages count`.
        indexer: The reader. None of its passthrough columns may be a feature that needs parsing.
        load_counts: Loads an output of `pages count` from its directory.
    """
    initial_count = workspace.counts.used
    frames, files = read_stored_inputs(workspace, inputs, COUNTRY_TASK, indexer.keep, load_counts)
    has_catalog_table = any(file.path.startswith(TABLE_PREFIX) for file in files)  # it has no path to read again
    is_eager = has_catalog_table or sum(file.size for file in files) <= _MAX_EAGER_BYTES
    indexer = replace(indexer, eager_bytes=math.inf if is_eager else 0)
    passthrough = None
    if indexer.keep and not (is_eager or frames):
        passthrough = ParquetPassthrough.open(workspace, files, indexer.keep)
    initial_counts = deepcopy(workspace.counts)
    rows, read_files = ingest_pages(workspace, frames, files, replace(indexer, reads_passthrough=not passthrough))
    if passthrough and workspace.counts.corrupt_files:  # Spark would fail on the file
        passthrough = None
        workspace.counts = initial_counts
        rows, read_files = ingest_pages(workspace, frames, files, indexer)
    index = index_features(rows, workspace.counts.used - initial_count)
    if is_eager:
        return index
    parse_deferred = partial(_parse_from_files, files=read_files, settings=workspace.settings)
    return replace(index, parse_deferred=parse_deferred, parquet_passthrough=passthrough)


def index_frame(frame: DataFrame, indexer: PageIndexer, tally: Tally) -> PageIndex:
    """Return the index of the pages in `frame`, which is read as a table in a file would be. The index is cached.

    Args:
        frame: Rows of `url`, with `html`, `text` or neither.
        indexer: The reader. With passthrough columns, an unusable page keeps its row.
        tally: Counts the used, skipped and rejected pages.
    """
    indexer = replace(indexer, eager_bytes=_MAX_EAGER_BYTES)
    pages = select_columns(frame, indexer.column_spec)
    content_columns = [
        F.col(field.name) if isinstance(field.dataType, AtomicType) else F.to_json(field.name)  # Spark hashes no map
        for field in pages.schema
        if field.name != PASSTHROUGH and not isinstance(field.dataType, NullType)
    ]
    pages = pages.withColumn(_ROW_KEY, F.xxhash64(*content_columns))
    index_fields = [field for field in indexer.schema if field.name not in (PASSTHROUGH, _ROW_KEY)]
    schema = pa.schema([*index_fields, pa.field(UNUSABLE, pa.string())])
    rows = cache_frame(_extract_in_frame(pages, indexer, schema))

    count_by_reason: dict[str | None, int] = {}
    has_deferred_rows = False
    for reason, count, is_deferred in rows.groupBy(UNUSABLE).agg(F.count("*"), F.max(IS_DEFERRED)).collect():
        count_by_reason[reason] = count
        has_deferred_rows = has_deferred_rows or bool(is_deferred)
    add_row_counts(tally, count_by_reason, keeps_unusable=bool(indexer.keep))
    if not indexer.keep:
        rows = rows.where(F.col(UNUSABLE).isNull())
    index = index_features(rows.drop(UNUSABLE), sum(count_by_reason.values()))
    if not has_deferred_rows:
        return index
    parse_deferred = partial(_parse_from_frame, pages=pages.drop(PASSTHROUGH), settings=indexer.settings)
    return replace(index, parse_deferred=parse_deferred)


def _extract_in_frame(pages: DataFrame, reader: PageIndexer | SelectedPageReader, schema: pa.Schema) -> DataFrame:
    """Return a row of `schema` for each of `pages`, followed by its `_ROW_KEY` and any `PASSTHROUGH`."""
    copied_fields = [field for field in pages.schema if field.name in (_ROW_KEY, PASSTHROUGH)]
    copied_names = [field.name for field in copied_fields]

    def extract_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            features = extract_batch_features(batch.drop_columns(copied_names), reader, schema)
            for name in copied_names:
                features = features.append_column(name, batch[name])
            yield features

    return pages.mapInArrow(extract_batches, StructType([*from_arrow_schema(schema), *copied_fields]))


def _parse_from_frame(rows: DataFrame, pages: DataFrame, settings: Settings) -> DataFrame:
    selected_pages = pages.join(rows.select(_ROW_KEY), _ROW_KEY, "left_semi")
    parsed_rows = _extract_in_frame(selected_pages, SelectedPageReader(settings), PARSED_SCHEMA)
    parsed_rows = parsed_rows.select(_ROW_KEY, F.struct(*PARSED_SCHEMA.names).alias("_parsed"))
    joined = rows.join(parsed_rows.dropDuplicates([_ROW_KEY]), _ROW_KEY, "left")
    columns = {name: F.coalesce(F.col("_parsed")[name], name) for name in PARSED_SCHEMA.names}
    columns["target_country"] = F.col("target_country")
    columns[FAILURE] = F.when(F.col("_parsed").isNull(), CHANGED_INPUT).otherwise(columns[FAILURE])
    return joined.withColumns(columns).select(rows.columns)


def _parse_from_files(rows: DataFrame, files: Sequence[Source], settings: Settings) -> DataFrame:
    spark = rows.sparkSession
    source_by_key = broadcast_value(spark, {hash_path(file.path): file for file in files})
    task_count = _choose_task_count(sum(file.size for file in files), get_parallelism(spark))
    output_columns = rows.columns

    def parse_splits(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in align_batches_to_key(batches, _SPLIT_KEY):
            bounds = find_run_bounds(batch[_SPLIT_KEY])
            for start, stop in pairwise(bounds):
                split_rows = batch[start:stop].drop_columns(_SPLIT_KEY)
                (location,) = split_rows.select([FILE_KEY, SPLIT_START, SPLIT_END])[:1].to_pylist()
                file = source_by_key.value[location[FILE_KEY]]
                source = replace(file, start=location[SPLIT_START], end=location[SPLIT_END])
                parsed_rows = read_selected_pages(source, split_rows, settings)
                yield from _fill_features(pa.table(split_rows), parsed_rows).select(output_columns).to_batches()

    # Spark's check of a batch's size takes quadratic time on a list column of nulls.
    keyed_rows = rows.drop(*LIST_COLUMNS).withColumn(_SPLIT_KEY, F.xxhash64(FILE_KEY, SPLIT_START))
    # With an explicit count Spark does not merge the partitions, whose few bytes stand for much work.
    grouped_rows = keyed_rows.repartition(task_count, _SPLIT_KEY).sortWithinPartitions(_SPLIT_KEY)
    return grouped_rows.mapInArrow(parse_splits, rows.schema)


def _choose_task_count(input_bytes: int, core_count: int) -> int:
    balanced_count = min(_MAX_TASKS_PER_CORE * core_count, input_bytes // _MIN_TASK_BYTES)
    return max(_MIN_TASKS_PER_CORE * core_count, balanced_count, input_bytes // _MAX_TASK_BYTES)


def _fill_features(rows: pa.Table, parsed_rows: pa.Table) -> pa.Table:
    """Return `rows` with the non-null values of `parsed_rows`. A feature that a table supplied fills in the others."""
    for name in LIST_COLUMNS:
        rows = rows.append_column(name, parsed_rows[name])
    for name in set(PARSED_SCHEMA.names) - {"target_country", *LIST_COLUMNS}:
        values = pc.coalesce(parsed_rows[name], rows[name].cast(pa.string()))
        rows = rows.set_column(rows.schema.get_field_index(name), name, values)
    return rows
