"""Counting on Spark: one pass over the rows, and one shuffle of partial counts."""

import sys
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom.pages.bayes.counts import COUNT_SCHEMA, Counts, FeatureValues, find_indices
from wherefrom.runtime.batching import group_lazily
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.run_log import log_note, log_stage

MAX_COUNT_ENTRIES = 3_000_000  # the distinct counts that the driver, and so a model, may hold
_BLOCK_ENTRIES = 1 << 25  # the target for a block's rows x pairs of features
_MIN_ENTRIES_PER_ROW = 100


def count_rows(rows: DataFrame, features: Sequence[str], max_values: int) -> pa.Table:
    """Return the counts of `rows` as a sorted table of `COUNT_SCHEMA`.

    Args:
        rows: The features, with `label` and `copies`.
        features: The names of the feature columns.
        max_values: The number of values to keep for each feature, but only if the counts exceed `MAX_COUNT_ENTRIES`.

    Raises:
        UserError: If the counts still exceed that limit, or every feature is null in every row.
    """
    counts = _aggregate_counts(rows, features)
    with log_stage("count"):
        table = _collect_counts(counts)
        if len(table) > MAX_COUNT_ENTRIES:
            log_note(f"The counts hold only the {max_values:,} most frequent values of each feature.")
            table = _collect_counts(_drop_rare_values(counts, max_values))
    if len(table) > MAX_COUNT_ENTRIES:
        raise UserError(
            f"The features have more than {MAX_COUNT_ENTRIES:,} distinct counts. "
            f"Lower pages.max_values from {max_values}, or list fewer `features`."
        )
    if table["feature_a"].null_count == len(table):
        raise UserError(f"No labelled row has a value for {', '.join(features)}. Check the input's columns.")
    return table.sort_by([(name, "ascending") for name in COUNT_SCHEMA.names])


def iter_blocks(batches: Iterable[pa.RecordBatch], features: Sequence[str]) -> Iterator[pa.Table]:
    """Yield Spark's `batches` concatenated into blocks that amortize the overhead of counting pairs of `features`."""
    min_rows = _BLOCK_ENTRIES // max(len(features) ** 2, _MIN_ENTRIES_PER_ROW)
    for group in group_lazily(filter(len, batches), len, max_size=min_rows - 1, max_count=sys.maxsize):
        yield pa.Table.from_batches(group).combine_chunks()


def count_block(vocabulary: FeatureValues, rows: pa.Table) -> Counts:
    """Return the counts of `rows`, which have `label`, `copies` and the features of `vocabulary`."""
    labels = find_indices(rows["label"], vocabulary.classes)
    return Counts.from_rows(vocabulary, vocabulary.encode(rows), labels, rows["copies"].to_numpy())


def _aggregate_counts(rows: DataFrame, features: Sequence[str]) -> DataFrame:
    def count_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for block in iter_blocks(batches, features):
            vocabulary = FeatureValues.from_rows(block, features)
            yield from count_block(vocabulary, block).to_table().to_batches()

    rows = rows.select(*features, "label", "copies")
    partial_counts = rows.mapInArrow(count_partition, from_arrow_schema(COUNT_SCHEMA))
    return partial_counts.groupBy(COUNT_SCHEMA.names[:-1]).agg(F.sum("n").alias("n"))


def _collect_counts(counts: DataFrame) -> pa.Table:
    frame = counts.limit(MAX_COUNT_ENTRIES + 1).toPandas()
    return pa.Table.from_pandas(frame, COUNT_SCHEMA, preserve_index=False).replace_schema_metadata()


def _drop_rare_values(counts: DataFrame, max_values: int) -> DataFrame:
    value_counts = counts.where(F.col("feature_a") == F.col("feature_b"))
    totals = value_counts.groupBy(F.col("feature_a").alias("feature"), F.col("value_a").alias("value")).sum("n")
    rank = F.row_number().over(Window.partitionBy("feature").orderBy(F.desc("sum(n)"), "value"))
    frequent_values = totals.withColumn("rank", rank).where(F.col("rank") <= max_values).select("feature", "value")
    pair_counts = counts
    for key_columns in (["feature_a", "value_a"], ["feature_b", "value_b"]):
        pair_counts = pair_counts.join(F.broadcast(frequent_values.toDF(*key_columns)), key_columns, "left_semi")
    class_counts = counts.where(F.col("feature_a").isNull())
    return pair_counts.unionByName(class_counts).select(COUNT_SCHEMA.names)
