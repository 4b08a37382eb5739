"""Outcomes (`OUTCOME_SCHEMA`) of NB and HNB on labelled rows: of one model, or of one for each fold."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom.pages.bayes.counting import iter_blocks
from wherefrom.pages.bayes.counts import Counts, FeatureValues, Integers, find_indices
from wherefrom.pages.bayes.scoring import Scorer
from wherefrom.pages.evaluation.examples import OTHER_CLASS
from wherefrom.pages.evaluation.metrics import FACETS, OUTCOME_SCHEMA
from wherefrom.pages.evaluation.validation import FoldPlan
from wherefrom.pages.task import Task
from wherefrom.runtime.spark.engine import get_parallelism

ScorerFactory = Callable[[Counts], Scorer]

_FOLD_BLOCK_SCHEMA = pa.schema([("fold", pa.int32()), ("block", pa.binary())])
_CONFIDENCE_STEPS = 1000


def compute_outcomes(examples: DataFrame, task: Task, counts: Counts, build_scorer: ScorerFactory) -> DataFrame:
    """Return the outcomes of one model.

    Args:
        examples: Labelled rows, with `FACETS` and `copies`.
        task: The features and the label.
        counts: The model's counts.
        build_scorer: Builds the scorer of `counts`, on the executors.
    """

    def evaluate_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        scorer = build_scorer(counts)
        for block in iter_blocks(batches, task.features):
            outcomes = _evaluate_block(scorer, _encode_block(scorer.vocabulary, block), fold_id=0)
            yield from pa.Table.from_pandas(outcomes, OUTCOME_SCHEMA, preserve_index=False).to_batches()

    return _select_input(examples, task, counts).mapInArrow(evaluate_partition, from_arrow_schema(OUTCOME_SCHEMA))


def compute_held_out_outcomes(
    examples: DataFrame, task: Task, counts: Counts, build_scorer: ScorerFactory, plan: FoldPlan
) -> DataFrame:
    """Return the outcomes of each fold, which is scored by the total counts minus its own.

    Rows are shuffled to their folds as compressed blocks of value codes, at about ten bytes a row.

    Args:
        examples: Labelled rows, with `FACETS`, `copies` and `folds`.
        task: The features and the label.
        counts: The counts of all `examples`.
        build_scorer: Builds the scorer of a fold's training counts, on the executors.
        plan: The numbers of folds and repeats.
    """
    vocabulary = counts.vocabulary

    def split_into_folds(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for block in iter_blocks(batches, task.features):
            first_folds = block["folds"].combine_chunks().flatten().to_numpy().reshape(-1, plan.repeats)
            encoded = _encode_block(vocabulary, block)
            for repeat, fold in np.ndindex(plan.repeats, plan.folds):
                copies = count_copies_in_fold(encoded["copies"].to_numpy(), first_folds[:, repeat], fold, plan.folds)
                if copies.any():
                    fold_block = encoded.drop_columns("copies").append_column("copies", [copies]).filter(copies > 0)
                    fold_id = repeat * plan.folds + fold
                    yield pa.record_batch([[fold_id], [_serialize_block(fold_block)]], schema=_FOLD_BLOCK_SCHEMA)

    def evaluate_fold(fold_blocks: pd.DataFrame) -> pd.DataFrame:
        training_counts = counts
        for block in map(_deserialize_block, fold_blocks["block"]):
            labels = find_indices(block["label"], vocabulary.classes)
            training_counts -= Counts.from_rows(vocabulary, _get_codes(block), labels, block["copies"].to_numpy())
        if not training_counts.class_counts.any():
            return pd.DataFrame(columns=OUTCOME_SCHEMA.names)
        scorer = build_scorer(training_counts)
        fold_id = fold_blocks["fold"].iloc[0]
        blocks = map(_deserialize_block, fold_blocks["block"])
        return pd.concat(_evaluate_block(scorer, block, fold_id) for block in blocks)

    task_count = min(plan.folds * plan.repeats, 2 * get_parallelism(examples.sparkSession))
    rows = _select_input(examples, task, counts, "folds")
    blocks = rows.mapInArrow(split_into_folds, from_arrow_schema(_FOLD_BLOCK_SCHEMA))
    folds = blocks.repartition(task_count, "fold").groupBy("fold")
    return folds.applyInPandas(evaluate_fold, from_arrow_schema(OUTCOME_SCHEMA))


def count_copies_in_fold(copies: Integers, first_folds: Integers, fold: int, fold_count: int) -> Integers:
    """Return how many of each row's copies are in `fold`, when they are assigned round-robin.

    Args:
        copies: The multiplicity of each row, of shape (n_rows,).
        first_folds: The fold of each row's first copy, of shape (n_rows,).
        fold: The index of the fold.
        fold_count: The number of folds.
    """
    has_extra_copy = (fold - first_folds) % fold_count < copies % fold_count
    return copies // fold_count + has_extra_copy


def _select_input(examples: DataFrame, task: Task, counts: Counts, *extra_columns: str) -> DataFrame:
    """If the model has `OTHER_CLASS`, that is the label of every country that is not one of its classes."""
    classes = list(counts.class_sizes)
    if OTHER_CLASS in classes and not task.label:
        label = F.col("label")
        examples = examples.withColumn("label", F.when(label.isin(classes), label).otherwise(OTHER_CLASS))
    return examples.select(*dict.fromkeys([*task.features, "label", *FACETS, "copies", *extra_columns]))


def _encode_block(vocabulary: FeatureValues, rows: pa.Table) -> pa.Table:
    codes = vocabulary.encode(rows).astype(np.int32)
    code_lists = pa.FixedSizeListArray.from_arrays(codes.ravel(), codes.shape[1])
    return rows.select(["label", *FACETS, "copies"]).append_column("codes", code_lists)


def _get_codes(block: pa.Table) -> Integers:
    return np.asarray(block["codes"].combine_chunks().flatten()).reshape(len(block), -1)


def _evaluate_block(scorer: Scorer, block: pa.Table, fold_id: int) -> pd.DataFrame:
    """Return the outcomes. Rows that differ only past the third decimal of their confidence are merged."""
    classes = scorer.vocabulary.classes
    copies = block["copies"].to_numpy()
    labels = find_indices(block["label"], classes)
    predictions = np.empty(len(block), int)
    confidence = np.empty(len(block))
    ablation_counts = np.zeros(len(scorer.vocabulary.features), np.int64)
    for rows, log_likelihoods in scorer.iter_log_likelihoods(_get_codes(block)):
        probabilities = scorer.compute_probabilities(log_likelihoods)
        predictions[rows] = probabilities.argmax(axis=1)
        confidence[rows] = probabilities.max(axis=1)
        ablated_predictions = (scorer.compute_scores(log_likelihoods) - log_likelihoods).argmax(axis=2)
        ablation_counts += (ablated_predictions == labels[rows]) @ copies[rows]

    block = block.append_column("country", [classes.take(predictions)])
    block = block.append_column("confidence_step", [np.floor(confidence * _CONFIDENCE_STEPS)])
    block = block.append_column("weighted_confidence", [confidence * copies])
    key_columns = ["label", "country", *FACETS]
    groups = block.group_by([*key_columns, "confidence_step"], use_threads=False)
    sums = groups.aggregate([("copies", "sum"), ("weighted_confidence", "sum")])
    group_sizes = sums["copies_sum"].to_numpy()
    outcomes = sums.select(key_columns).to_pandas()
    return outcomes.assign(
        fold=fold_id,
        confidence=sums["weighted_confidence_sum"].to_numpy() / group_sizes,
        copies=group_sizes,
        ablation_counts=[ablation_counts.tolist(), *[None] * (len(sums) - 1)],
    )


def _serialize_block(block: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, block.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(block)
    return bytes(sink.getvalue())


def _deserialize_block(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
