"""The preparation of labelled pages that all methods share: pruning, folds and the merging of rare classes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from wherefrom.pages.task import Task
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_stage
from wherefrom.runtime.spark.engine import cache_frame, release_frames, snapshot_frame
from wherefrom.runtime.spark.frames import with_columns

OTHER_CLASS = "OTHER"
MAX_CLASSES = 1000


@contextmanager
def cache_examples(pages: DataFrame, task: Task, tally: Tally) -> Iterator[DataFrame]:
    """Yield the pruned, labelled rows, cached until the context exits. Each represents `copies` input rows.

    Args:
        pages: Page features. `domain` may be null or absent.
        task: The features and the label.
        tally: Counts the unlabelled and the pruned rows.

    Raises:
        UserError: If no row has a label, or there are more than `MAX_CLASSES` classes.
    """
    pages = task.select_features_and_label(pages)
    defaults = {"copies": F.lit(1).cast("long")}
    defaults |= dict.fromkeys(("url", "domain", "label_source"), F.lit(None).cast("string"))
    pages = with_columns(pages, {name: value for name, value in defaults.items() if name not in pages.columns})
    examples = cache_frame(prune_pages(pages.where(F.col("label").isNotNull()), task))
    try:
        with log_stage("prune"):
            labelled_count = _count_labelled_rows(pages, task, tally)
            tally.move_used_to_skipped("same_domain_and_class", labelled_count - _sum_copies(examples))
        yield examples
    finally:
        release_frames(examples)


def prune_pages(pages: DataFrame, task: Task) -> DataFrame:
    """Return one page for each registered domain and class, and all rows with no domain, grouped into `copies`.

    The selected page is the minimum of a total order, so pruning the union of pruned parts gives the same rows.

    Args:
        pages: Labelled pages.
        task: The features, which break ties and define equal rows.
    """
    content_columns = sorted(set(pages.columns) & {*task.features, "label_source", "clues"})
    content = F.to_json(F.struct(*content_columns))
    window = Window.partitionBy("domain", "label").orderBy(F.xxhash64("url"), F.xxhash64(content))
    ranked_pages = pages.where(F.col("domain").isNotNull()).withColumn("_rank", F.row_number().over(window))
    selected_pages = ranked_pages.where(F.col("_rank") == 1).drop("_rank")
    key_columns = dict.fromkeys([*task.features, "label", "label_source"])
    grouped_rows = pages.where(F.col("domain").isNull()).groupBy(*key_columns).agg(F.sum("copies").alias("copies"))
    return selected_pages.unionByName(grouped_rows, allowMissingColumns=True)


def assign_folds(examples: DataFrame, task: Task, fold_count: int, repeat_count: int) -> DataFrame:
    """Return `examples` with `folds`, the array of a row's fold in each repeat. A domain's pages share their folds.

    Args:
        examples: The rows of `cache_examples`.
        task: The features, which determine the folds of a row with no domain.
        fold_count: The number of folds.
        repeat_count: The number of repeats.
    """
    group = F.when(F.col("domain").isNull(), F.xxhash64(*task.features, "label")).otherwise(hash_domain())
    repeats = F.sequence(F.lit(0), F.lit(repeat_count - 1))
    folds = F.transform(repeats, lambda repeat: F.pmod(F.xxhash64("_group", repeat), fold_count))
    return examples.withColumn("_group", group).withColumn("folds", folds.cast("array<int>")).drop("_group")


def hash_domain() -> Column:
    """Return the hash of the column `domain`, as models store it."""
    return F.xxhash64("domain")


def snapshot_domain_hashes(examples: DataFrame) -> DataFrame:
    """Return the distinct `domain_hash` of the labelled `examples`, materialized so that it outlives them."""
    if "domain" not in examples.columns:
        examples = examples.withColumn("domain", F.lit(None).cast("string"))
    hashes = examples.dropna(subset=["label", "domain"]).select(hash_domain().alias("domain_hash"))
    return snapshot_frame(hashes.distinct())


def merge_rare_classes(class_sizes: Mapping[str, int], min_class_size: int) -> dict[str, str]:
    """Return the new name of each class in `class_sizes`: `OTHER_CLASS` below `min_class_size`, and else its own.

    Raises:
        UserError: If fewer than two classes remain.
    """
    new_names = {name: name if size >= min_class_size else OTHER_CLASS for name, size in class_sizes.items()}
    if len(set(new_names.values())) < 2:
        raise UserError(
            f"Merging the rare classes leaves one class: the largest has only {max(class_sizes.values()):,} pages "
            f"after pruning. Lower pages.min_class_size from {min_class_size}, as in `pages.min_class_size=1`."
        )
    return new_names


def _sum_copies(examples: DataFrame) -> int:
    return int(examples.agg(F.sum("copies")).collect()[0][0] or 0)


def _count_labelled_rows(pages: DataFrame, task: Task, tally: Tally) -> int:
    """Return the number of labelled rows, after validating the number of classes."""
    groups = pages.groupBy("label").agg(F.sum("copies")).limit(MAX_CLASSES + 2).collect()
    class_sizes = dict(map(tuple, groups))
    tally.move_used_to_skipped("no_label", class_sizes.pop(None, 0))
    if not class_sizes and task.label:
        raise UserError(f"The column {task.label} is empty in every row. Check `label`.")
    if not class_sizes:
        raise UserError(
            "No page has a label: none has a country's Creative Commons licence or is listed in `labels`. "
            "Set `labels` to a table of url or site, and country, that covers these pages."
        )
    if len(class_sizes) > MAX_CLASSES:
        raise UserError(f"The label has more than {MAX_CLASSES:,} classes. Set `label` to a categorical column.")
    return int(sum(class_sizes.values()))
