"""Outcomes (`OUTCOME_SCHEMA`) of the pooled model on labelled pages: of one model, or of one for each fold."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom.geo.countries import COUNTRY_CODES
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.pages.evaluation.metrics import FACETS, OUTCOME_SCHEMA
from wherefrom.pages.evaluation.validation import FoldPlan
from wherefrom.pages.pooled.batch import INPUT_COLUMNS, iter_page_batches
from wherefrom.pages.pooled.sampling import add_missing_input_columns, collect_training_sample
from wherefrom.pages.pooled.signals import SIGNALS, TERMS_GROUP
from wherefrom.pages.pooled.training import TrainingSet
from wherefrom.pages.pooled.weights import PageEvidence, PageWeights, get_enabled_mask
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import broadcast_value, get_parallelism, run_tasks

# The groups that the ablation disables in turn.
SIGNAL_GROUPS = tuple(dict.fromkeys(signal.group for signal in SIGNALS if signal.group != TERMS_GROUP))
_COUNTRY_CODES = np.array(COUNTRY_CODES)


def convert_to_outcomes(predictions: DataFrame) -> DataFrame:
    """Return the `predictions` for labelled pages as the outcomes of one fold, with no ablation."""
    return predictions.withColumns({"fold": F.lit(0), "ablation_counts": F.lit(None).cast("array<long>")})


def compute_independent_outcomes(weights: PageWeights, examples: DataFrame, settings: Settings) -> DataFrame:
    """Return the outcomes of scoring each page independently.

    Args:
        weights: The model.
        examples: Labelled pages, with `FACETS` and `copies`.
        settings: The source of the enabled signals.
    """
    examples = examples.withColumn("folds", F.array(F.lit(0)))
    return _evaluate_folds({0: weights}, examples, 1, settings)


def compute_held_out_outcomes(examples: DataFrame, settings: Settings, plan: FoldPlan) -> DataFrame:
    """Return the outcomes of each fold, by weights and site counts that the executors fit without it.

    Args:
        examples: Labelled pages, with `FACETS`, `copies` and `folds`.
        settings: The source of the enabled signals and of the seed.
        plan: The numbers of folds and repeats.
    """
    spark = examples.sparkSession
    enabled_mask = get_enabled_mask(settings.page_signals)
    sample = broadcast_value(spark, collect_training_sample(examples, settings, "folds"))
    model_count = plan.folds * plan.repeats
    task_count = min(model_count, get_parallelism(spark))

    def fit_folds(task_index: int) -> list[tuple[int, PageWeights]]:
        rows = sample.value
        training_set = TrainingSet.from_rows(rows)
        fold_ids = _get_fold_ids(rows, plan.folds)
        views = np.unique(training_set.evidence.pages.views).tolist()
        warm_start = training_set.fit(enabled_mask, views)
        fold_models = []
        for fold_id in range(task_index, model_count, task_count):
            is_training = (fold_ids != fold_id).all(axis=1)
            if is_training.any():
                model = training_set.take(is_training).fit(enabled_mask, views, warm_start)
                fold_models.append((fold_id, model))
        return fold_models

    models: dict[int, PageWeights] = {}
    for task_models in run_tasks(spark, fit_folds, range(task_count)):
        models.update(task_models)
    return _evaluate_folds(models, examples, plan.folds, settings)


def _get_fold_ids(rows: pa.Table, fold_count: int) -> NDArray[np.integer]:
    """Return each row's folds, numbered in one sequence over all repeats, with shape (n_rows, n_repeats)."""
    folds = np.array(rows["folds"].to_pylist())
    return folds + fold_count * np.arange(folds.shape[1])


def _evaluate_folds(
    models: Mapping[int, PageWeights], examples: DataFrame, fold_count: int, settings: Settings
) -> DataFrame:
    enabled_mask = get_enabled_mask(settings.page_signals)
    signal_groups = np.array([signal.group for signal in SIGNALS])
    ablation_masks = enabled_mask[:, None] & (signal_groups[:, None] != np.array(SIGNAL_GROUPS))
    signal_mask = np.any([model.signal_mask for model in models.values()], axis=0)

    def evaluate_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for pages in iter_page_batches(batches):
            evidence = PageEvidence.from_batch(pages, signal_mask)
            fold_ids = _get_fold_ids(pages.rows, fold_count)
            for fold_id in sorted(set(fold_ids.ravel().tolist()) & set(models)):
                is_in_fold = (fold_ids == fold_id).any(axis=1)
                rows = pages.rows.filter(is_in_fold)
                fold_evidence = evidence.take(is_in_fold)
                probabilities = models[fold_id].predict_probabilities(fold_evidence, enabled_mask)
                ablation_counts = _count_ablated_correct(models[fold_id], rows, fold_evidence, ablation_masks)
                columns = {
                    "fold": [fold_id] * len(rows),
                    "country": _COUNTRY_CODES[probabilities.argmax(axis=1)],
                    "confidence": probabilities.max(axis=1),
                    "ablation_counts": [ablation_counts, *[None] * (len(rows) - 1)],
                }
                columns |= {name: rows[name] for name in ("label", *FACETS, "copies")}
                yield from pa.table(columns, OUTCOME_SCHEMA).to_batches()

    examples = add_missing_input_columns(examples).select(*INPUT_COLUMNS, "label", *FACETS, "copies", "folds")
    return examples.mapInArrow(evaluate_partition, from_arrow_schema(OUTCOME_SCHEMA))


def _count_ablated_correct(
    model: PageWeights, rows: pa.Table, evidence: PageEvidence, ablation_masks: Mask
) -> list[int]:
    """Return the number of correct predictions under each column of `ablation_masks`, with no refit."""
    labels = np.array(rows["label"].to_pylist())
    copies = rows["copies"].to_numpy()
    correct_counts = np.zeros(len(SIGNAL_GROUPS), np.int64)
    for mask, values, weights in model.iter_views(evidence):
        ablated_weights = (weights[:, None] * ablation_masks).astype(np.float32)
        countries = _COUNTRY_CODES[(values @ ablated_weights).argmax(axis=1)]
        correct_counts += copies[mask] @ (countries == labels[mask, None])
    return list(correct_counts.tolist())
