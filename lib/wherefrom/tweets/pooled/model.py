"""The pooled model on Spark: training, adaptation to an input, prediction, ablation and storage."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from scipy.sparse import csr_array

from wherefrom.geo.sphere import NEAR_KM, Floats, to_unit_vectors
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.run_log import log_note, log_stage
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import BroadcastValue, broadcast_value, collect_arrow, snapshot_frame
from wherefrom.runtime.spark.frames import sample_by_key
from wherefrom.runtime.writers.models import load_arrays, load_table, save_arrays, save_table
from wherefrom.tweets.pooled.batch import get_positions, iter_user_batches
from wherefrom.tweets.pooled.documents import DOCUMENT_SCHEMA
from wherefrom.tweets.pooled.graph import joins
from wherefrom.tweets.pooled.graph.input_graph import MentionGraph
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.calibration import compute_errors_km
from wherefrom.tweets.pooled.inference.locator import Locator
from wherefrom.tweets.pooled.inference.scoring import build_town_shares, get_prediction_schema, predict_batches
from wherefrom.tweets.pooled.migration import migrate_format_1
from wherefrom.tweets.pooled.serialization import (
    deserialize_locator,
    find_unknown_weights,
    load_builtin_locator,
    serialize_locator,
)
from wherefrom.tweets.pooled.signals import SIGNALS, list_disabled_groups
from wherefrom.tweets.pooled.stored_adaptation import Adaptation, deserialize_adaptation, serialize_adaptation
from wherefrom.tweets.pooled.topics.redaction import Topic, TopicTerms
from wherefrom.tweets.pooled.training.distributed import (
    GEOTAG_COUNT_KEY,
    adapt_to_input,
    extract_handles,
    prepare_users,
    train_on_geotags,
)

_PARAMETERS = HYPERPARAMETERS.training
_USER_ID_SCHEMA = "user_id string"
_DISABLED_SELF_CHECK = {"users": 0, "reason": "tweet_signals.learn_from_input is false"}
_MIN_GEOTAGGED_SHARE = 0.1  # of the users, from which `fit` trains on their geotags however few they are
_NO_GROUP = ""  # the baseline of the ablation


@dataclass(frozen=True)
class PooledModel:
    """A locator and its part of the mention graph. It implements `tweets.method.Method`.

    Attributes:
        locator: The layers and their weights.
        trained_users: The `user_id` of every user whose position it was trained on.
        user_handles: The training input's part of the mention graph.
        metrics: The numbers of users that it was fitted on, and its held-out accuracy, for the run record.
        neighbours: The neighbours' locations for the input that it was adapted to, or None.
        topic: The topic of that input.
        labels: The `user_id`, `lat` and `lon` of that input's users in the input layer, or None.
        is_adapted: Whether `fit` has adapted it to an unlabeled corpus. It then learns from no other input.
    """

    locator: Locator
    trained_users: DataFrame
    user_handles: DataFrame
    metrics: Mapping[str, Any] = field(default_factory=dict)
    neighbours: DataFrame | None = None
    topic: Topic = field(default_factory=Topic)
    labels: DataFrame | None = None
    is_adapted: bool = False

    @classmethod
    def load_builtin(cls, spark: SparkSession) -> Self:
        """Return the model that ships with the package, with empty frames in the session `spark`."""
        # With the limit Spark knows that the frames are empty, and drops every join with them.
        trained_users = spark.createDataFrame([], _USER_ID_SCHEMA).limit(0)
        user_handles = spark.createDataFrame([], joins.USER_HANDLE_SCHEMA).limit(0)
        return cls(load_builtin_locator(), trained_users, user_handles)

    @classmethod
    def fit(cls, documents: DataFrame, settings: Settings) -> Self:
        """Return the model trained on the geotagged users of `documents`, under the `tweet_signals` of `settings`.

        If there are hardly any, it is the built-in model adapted to all users.

        Raises:
            UserError: There are fewer geotagged users than folds, and the built-in model cannot be adapted.
        """
        users = prepare_users(documents, settings)
        geotagged_users = users.where(F.col("lat").isNotNull())
        user_count, geotag_count = users.agg(F.count("*"), F.count("lat")).collect()[0]
        trained_users = snapshot_frame(geotagged_users.select("user_id"))
        user_handles = joins.build_user_handles(users)
        if not settings.tweet_signals.mentions:
            user_handles = user_handles.limit(0)
        if _is_unlabeled(user_count, geotag_count, settings):
            adapted = cls.load_builtin(users.sparkSession)._learn_from_input(users, None, settings)
            if adapted.labels is not None:
                user_handles = joins.join_positions(user_handles, adapted.labels)
            stored_handles = snapshot_frame(joins.snap_to_towns(user_handles))
            model = cls(adapted.locator, trained_users, stored_handles, is_adapted=True)
            return model.with_adaptation(adapted.adaptation)
        if geotag_count < _PARAMETERS.fold_count:
            raise UserError(
                f"The input has {geotag_count or 'no'} geotagged users, and training needs {_PARAMETERS.fold_count}. "
                f"Add posts with coordinates, or give {HYPERPARAMETERS.adaptation.min_prior_users} users or more with "
                "tweet_signals.builtin and tweet_signals.learn_from_input true."
            )
        base = load_builtin_locator() if settings.tweet_signals.builtin else None
        neighbours = MentionGraph(user_handles, settings).neighbours
        locator, metrics = train_on_geotags(base, geotagged_users, geotag_count, neighbours, settings)
        return cls(locator, trained_users, snapshot_frame(joins.snap_to_towns(user_handles)), metrics)

    def adapt(self, documents: DataFrame, settings: Settings, topic_terms: TopicTerms | None = None) -> Self:
        """Return the model for one input: its users join the graph and, by default, the model is fitted to them.

        Args:
            documents: A document for each user of the input.
            settings: The settings of the run.
            topic_terms: The terms that the input was collected by, or None to detect them.
        """
        topic = None if topic_terms is None else Topic.from_terms(topic_terms)
        if settings.tweet_signals.learn_from_input and not self.is_adapted:
            return self._learn_from_input(prepare_users(documents, settings), topic, settings)
        metrics: Mapping[str, Any] = {"self_check": _DISABLED_SELF_CHECK}
        if self.is_adapted:
            log_note("The model was adapted to its training input, so it learns nothing from this one.")
            metrics = self.metrics
        topic = topic or self.topic
        adaptation = Adaptation(self.locator, topic, {**metrics, "topic_terms": list(topic.terms)})
        return self.with_adaptation(adaptation).link_users(documents, settings)

    def link_users(self, documents: DataFrame, settings: Settings) -> Self:
        """Return the model with the `neighbours` of an input's users, who have a geotag or their position in `labels`.

        Args:
            documents: A document for each user of the input.
            settings: The settings of the run.
        """
        if not self.locator.uses_graph:
            return self
        user_handles = self.user_handles.unionByName(joins.build_user_handles(extract_handles(documents)))
        with log_stage("link users"):
            return replace(self, neighbours=MentionGraph(user_handles, settings, self.labels).neighbours)

    @property
    def adaptation(self) -> Adaptation:
        """What the model has learned from its input, apart from `labels`."""
        return Adaptation(self.locator, self.topic, self.metrics)

    def with_adaptation(self, adaptation: Adaptation) -> Self:
        """Return the model with the locator, topic and metrics of `adaptation`."""
        return replace(self, **adaptation._asdict())

    @property
    def has_learned_geotags(self) -> bool:
        """Whether `metrics` say that a layer was fitted on geotags."""
        return bool(self.metrics.get(GEOTAG_COUNT_KEY))

    def _learn_from_input(self, users: DataFrame, topic: Topic | None, settings: Settings) -> Self:
        """Return the model fitted to `users`, from `prepare_users`. A `topic` of None is detected."""
        user_handles = self.user_handles.unionByName(joins.build_user_handles(users))
        result = adapt_to_input(self.locator, users, self.trained_users, user_handles, topic, settings)
        metrics = result.metrics | {"topic_terms": list(result.topic.terms)}
        adapted = self.with_adaptation(Adaptation(result.locator, result.topic, metrics))
        return replace(adapted, neighbours=result.neighbours, labels=result.labels)

    @property
    def centres(self) -> Floats:
        """The centres of the last layer's cells as unit vectors, of shape (n_cells, 3)."""
        return self.locator.layers[-1].prior.grid.centres

    def predict(self, queries: DataFrame, settings: Settings, explain: bool = False) -> DataFrame:
        """Return a row of `get_prediction_schema` for each document.

        Args:
            queries: The documents to predict.
            settings: The settings of the run.
            explain: Whether to add the column `explanation`.
        """
        broadcast = self._locator_broadcast
        disabled_groups = list_disabled_groups(settings.tweet_signals)
        prepare = partial(self.topic.prepare_documents, disabled_signal_groups=disabled_groups)

        def predict_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return predict_batches(broadcast.value, map(prepare, batches), disabled_groups, explain)

        documents = joins.join_neighbours(queries.select(DOCUMENT_SCHEMA.names), self.neighbours)
        return documents.mapInArrow(predict_partition, from_arrow_schema(get_prediction_schema(explain)))

    def build_town_shares(self) -> csr_array:
        """Return each town's share of each node of the predicted distributions, with shape (n_nodes, n_towns)."""
        return build_town_shares(self.locator.zones)

    def measure_signal_gains(self, queries: DataFrame, settings: Settings) -> list[dict[str, Any]]:
        """Return, for each group of signals, the accuracy that is lost when it is excluded without a refit.

        Args:
            queries: Documents with their true positions, of which at most `max_ablation_users` are used.
            settings: The settings of the run.
        """
        broadcast = self._locator_broadcast
        disabled_groups = list_disabled_groups(settings.tweet_signals)
        groups = [group for group in _list_fitted_groups(self.locator) if group not in disabled_groups]
        prepare = partial(self.topic.prepare_documents, disabled_signal_groups=disabled_groups)

        def ablate_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return _iter_ablation_errors(broadcast.value, map(prepare, batches), disabled_groups, [_NO_GROUP, *groups])

        documents = queries.select(DOCUMENT_SCHEMA.names)
        sample = sample_by_key(documents, "key", _PARAMETERS.max_ablation_users, settings.run.seed)
        linked_sample = joins.join_neighbours(sample, self.neighbours)
        errors = linked_sample.mapInArrow(ablate_partition, "excluded_group string, error_km double")
        errors_by_group = collect_arrow(errors).to_pandas().groupby("excluded_group")["error_km"]
        accuracies = errors_by_group.agg(lambda errors_km: np.mean(errors_km <= NEAR_KM))
        medians_km = errors_by_group.median()
        return [
            {
                "signal": group,
                "without_accuracy": accuracies[group],
                "accuracy_gain": accuracies[_NO_GROUP] - accuracies[group],
                "without_median_km": medians_km[group],
            }
            for group in groups
        ]

    def save(self, directory: str) -> dict[str, Any]:
        """Write the tables to `directory`, the built-in layer's included, and return the fields of the description."""
        description, tables = serialize_locator(self.locator)
        if self.is_adapted:
            description["adaptation"], adaptation_tables = serialize_adaptation(self.adaptation)
            tables |= adaptation_tables
        for name, table in tables.items():
            save_arrays(self.trained_users.sparkSession, directory, name, table)
        save_table(self.trained_users.hint("rebalance"), directory, "users")
        save_table(self.user_handles.hint("rebalance"), directory, "mentions")
        return description

    @classmethod
    def load(cls, spark: SparkSession, directory: str, description: Mapping[str, Any]) -> Self:
        """Return the model that `save` wrote, in any stored format.

        Args:
            spark: The session.
            directory: The model's directory.
            description: The model's description, with its `format_version`.

        Raises:
            UserError: The model has a signal or a weight of a later release.
        """
        user_handles = load_table(spark, directory, "mentions", joins.USER_HANDLE_SCHEMA)
        load_locator = deserialize_locator
        if description["format_version"] == 1:
            load_locator = migrate_format_1
            user_handles = joins.snap_to_towns(user_handles)
        load_model_table = partial(load_arrays, spark, directory)
        try:
            locator = load_locator(description, load_model_table)
            unknown_names = find_unknown_weights(locator)
        except KeyError as error:
            unknown_names = {str(error)}
        if unknown_names:
            raise UserError(
                f"{directory} has a weight that this release does not know: {min(unknown_names)}. Upgrade wherefrom."
            )
        model = cls(locator, load_table(spark, directory, "users", _USER_ID_SCHEMA), user_handles)
        if "adaptation" not in description:
            return model
        adaptation = deserialize_adaptation(locator, description["adaptation"], load_model_table)
        return replace(model.with_adaptation(adaptation), is_adapted=True)

    @cached_property
    def _locator_broadcast(self) -> BroadcastValue[Locator]:
        return broadcast_value(self.trained_users.sparkSession, self.locator)


def _is_unlabeled(user_count: int, geotag_count: int, settings: Settings) -> bool:
    """Return whether `fit` adapts the built-in model, because the input has users but too few geotags for a layer."""
    limits = HYPERPARAMETERS.adaptation
    can_adapt = settings.tweet_signals.builtin and settings.tweet_signals.learn_from_input
    min_geotag_count = min(limits.min_geotagged_users, _MIN_GEOTAGGED_SHARE * user_count)
    has_few_geotags = geotag_count < max(_PARAMETERS.fold_count, min_geotag_count)
    return can_adapt and has_few_geotags and user_count >= limits.min_prior_users


def _list_fitted_groups(locator: Locator) -> list[str]:
    groups = (SIGNALS[name].group for layer in locator.layers for name in layer.models)
    return list(dict.fromkeys(groups))


def _iter_ablation_errors(
    locator: Locator,
    documents: Iterable[pa.RecordBatch],
    disabled_signal_groups: Collection[str],
    excluded_groups: Sequence[str],
) -> Iterator[pa.RecordBatch]:
    """Yield the error of each prepared document with each of `excluded_groups` excluded in turn."""
    for batch in iter_user_batches(documents):
        scores = locator.score(batch, disabled_signal_groups)
        true_points = to_unit_vectors(*get_positions(batch.rows))
        for group in excluded_groups:
            for prediction in locator.locate(batch, [*disabled_signal_groups, group], scores):
                errors_km = compute_errors_km(prediction.estimates.town, true_points[prediction.rows])
                yield pa.record_batch({"excluded_group": [group] * len(errors_km), "error_km": errors_km})
