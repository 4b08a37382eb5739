"""Fit layers from Spark frames. The mention graph takes every user; the other signals are fitted on capped samples."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from wherefrom.runtime.run_log import log_note, log_stage
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import broadcast_value, cache_frame, run_tasks
from wherefrom.tweets.mentions import extract_mentioned_handles, get_own_handles
from wherefrom.tweets.pooled.documents import DOCUMENT_SCHEMA, LINK_COLUMNS, derive_links
from wherefrom.tweets.pooled.graph import joins
from wherefrom.tweets.pooled.graph.input_graph import MentionGraph
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.locator import Locator
from wherefrom.tweets.pooled.topics.redaction import Topic
from wherefrom.tweets.pooled.training.input_learning import clean_sample, learn_from_sample
from wherefrom.tweets.pooled.training.layers import TaskRunner, train_locator
from wherefrom.tweets.pooled.training.notes import (
    describe_adaptation,
    describe_crowds,
    describe_self_check,
    describe_topic,
)
from wherefrom.tweets.pooled.training.sample_weights import compute_sample_weights
from wherefrom.tweets.pooled.training.sampling import collect_input_sample, collect_training_sample

_PARAMETERS = HYPERPARAMETERS.adaptation
# Keys of `metrics` in the run record.
GEOTAG_COUNT_KEY = "learnt_from_geotags"
_PSEUDO_LABEL_COUNT_KEY = "learnt_from_names"


class AdaptationResult(NamedTuple):
    """A locator that was adapted to an input.

    Attributes:
        locator: The adapted locator.
        topic: The input's topic.
        neighbours: The locations of the input's users' neighbours, or None if the locator does not use the graph.
        metrics: The numbers of users that it was fitted on and the self-check, for the run record.
        labels: The `user_id`, `lat` and `lon` of the users of its input layer, or None if it has no such layer.
    """

    locator: Locator
    topic: Topic
    neighbours: DataFrame | None
    metrics: dict[str, Any]
    labels: DataFrame | None


def prepare_users(documents: DataFrame, settings: Settings) -> DataFrame:
    """Return the result of `derive_links` on `documents`, cached. Statements are derived only for the samples."""
    inputs = documents.select(DOCUMENT_SCHEMA.names)
    derived_fields = [StructField(name, StringType()) for name in LINK_COLUMNS]
    schema = StructType([*inputs.drop("links").schema, *derived_fields])
    return cache_frame(inputs.mapInArrow(lambda batches: map(derive_links, batches), schema))


def extract_handles(documents: DataFrame) -> DataFrame:
    """Return those columns of `prepare_users` that the mention graph reads, for `documents`. It is far cheaper."""
    inputs = documents.select("user_id", "lat", "lon", "handle", "text", "links", "description")
    schema = "user_id string, lat double, lon double, handles string, own_handles string"
    return inputs.mapInArrow(lambda batches: map(_extract_batch_handles, batches), schema)


def _extract_batch_handles(documents: pa.RecordBatch) -> pa.RecordBatch:
    columns = {name: documents[name] for name in ("user_id", "lat", "lon")}
    columns["handles"] = extract_mentioned_handles(documents)
    columns["own_handles"] = get_own_handles(documents)
    return pa.record_batch(columns)


def train_on_geotags(
    base: Locator | None,
    geotagged_users: DataFrame,
    user_count: int,
    neighbours: DataFrame | None,
    settings: Settings,
    input_topic: Topic | None = None,
) -> tuple[Locator, dict[str, Any]]:
    """Return `base` with a layer fitted on a sample of geotagged users, and the metrics for the run record.

    Args:
        base: The locator to extend, or None.
        geotagged_users: Rows from `prepare_users` that have `lat` and `lon`.
        user_count: The number of those rows.
        neighbours: `MentionGraph.neighbours`.
        settings: The settings of the run.
        input_topic: For the users of a prediction's input, its topic. It is removed, and users who post from a
            template get a lower sample weight.
    """
    with log_stage("link users"):
        linked_users = joins.join_neighbours(cache_frame(geotagged_users), neighbours)
        sample = collect_training_sample(linked_users, settings)
    if user_count > settings.tweet_signals.max_users:
        log_note(
            f"The text and profile signals are fitted on a sample of {len(sample):,} of the {user_count:,} geotagged "
            "users. Raise tweet_signals.max_users to use more."
        )
    with log_stage("learn from geotags"):
        sample_weights = None
        if input_topic is not None:
            sample_weights = compute_sample_weights(sample)
            sample = input_topic.redact(sample)
        result = train_locator(base, sample, settings, _build_task_runner(geotagged_users.sparkSession), sample_weights)
    held_out_metrics = {f"held_out_{name}": value for name, value in result.held_out_metrics.items()}
    return result.locator, {GEOTAG_COUNT_KEY: user_count} | held_out_metrics


def adapt_to_input(
    base: Locator,
    users: DataFrame,
    trained_users: DataFrame,
    user_handles: DataFrame,
    topic: Topic | None,
    settings: Settings,
) -> AdaptationResult:
    """Return `base` adapted to an input: to its geotags, its prior and its stated homes, where it has enough of each.

    Args:
        base: The locator to adapt.
        users: The input, from `prepare_users`.
        trained_users: The `user_id` of the users whose geotags `base` was fitted on.
        user_handles: The mention graph of the training users and the input.
        topic: The terms that the input was collected by, or None to detect them.
        settings: The settings of the run.
    """
    with log_stage("learn from the input"):
        sample = clean_sample(base, collect_input_sample(users, settings), topic, settings)
    locator = base
    graph = MentionGraph(user_handles, settings)
    metrics: dict[str, Any] = {}
    geotagged_users = users.where(F.col("lat").isNotNull()).join(trained_users, "user_id", "left_anti")
    geotag_count = geotagged_users.count()
    # A model that was fitted on more geotags than these gains nothing from a layer of them.
    has_geotag_layer = geotag_count >= max(_PARAMETERS.min_geotagged_users, base.trained_user_count)
    if has_geotag_layer:
        locator, metrics = train_on_geotags(
            base, geotagged_users, geotag_count, graph.neighbours, settings, input_topic=sample.topic
        )

    with log_stage("learn from the input"):
        few_geotagged_users = None
        if geotag_count and not has_geotag_layer:
            few_geotagged_users = sample.topic.redact(collect_training_sample(geotagged_users, settings))
        task_runner = _build_task_runner(users.sparkSession)
        result = learn_from_sample(locator, sample, few_geotagged_users, graph, settings, task_runner)
    if result.pseudo_label_count is not None:
        metrics = {GEOTAG_COUNT_KEY: geotag_count} | metrics | {_PSEUDO_LABEL_COUNT_KEY: result.pseudo_label_count}

    notes = (
        describe_topic(sample.topic, is_detected=topic is None),
        describe_crowds(sample.crowd_user_count),
        describe_adaptation(base, metrics.get(GEOTAG_COUNT_KEY), result.pseudo_label_count, result.has_input_prior),
        describe_self_check(result.self_check),
    )
    for note in filter(None, notes):
        log_note(note)
    metrics["self_check"] = result.self_check
    neighbours = graph.neighbours if result.locator.uses_graph else None
    return AdaptationResult(result.locator, sample.topic, neighbours, metrics, graph.labels)


def _build_task_runner(spark: SparkSession) -> TaskRunner:
    def run_on_executors(function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> list[Any]:
        broadcast = broadcast_value(spark, shared)
        try:
            return run_tasks(spark, lambda item: function(broadcast.value, item), items)
        finally:
            broadcast.destroy()

    return run_on_executors
