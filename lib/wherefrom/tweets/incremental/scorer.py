"""Adapt and apply the pooled model, reusing the model and the scores of an earlier run where they are still valid.

A score is a function of the adapted model, the user's document and the locations of their neighbours. So it is stored
under the hashes of the last two, and a reused score equals the one that scoring the user again would give.
"""

from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.runtime.run_log import log_note, log_stage
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import cache_frame, truncate_plan
from wherefrom.runtime.storage.client import PathLike, Storage
from wherefrom.runtime.storage.manifest import write_manifest
from wherefrom.tweets.incremental import changes as user_changes
from wherefrom.tweets.incremental.changes import UserChanges
from wherefrom.tweets.incremental.history import NoticeCounter, validate_has_history, validate_user_count
from wherefrom.tweets.incremental.refitting import Configuration, FitAge, describe_stale_fit
from wherefrom.tweets.incremental.state import (
    OUTPUT_KIND,
    STATE_DIRECTORY,
    State,
    UnusableStateError,
    read_user_count,
    write_model,
    write_state,
)
from wherefrom.tweets.pooled.graph.propagation import NEIGHBOUR_COLUMNS
from wherefrom.tweets.pooled.model import PooledModel
from wherefrom.tweets.pooled.topics.redaction import TopicTerms

_NO_NEIGHBOURS = 0  # the `neighbour_hash` of a query without neighbours


class IncrementalScorer:
    """One run of the pooled model. Call `adapt`, then `predict`, then optionally `write_state` or `save_state`.

    Args:
        base: The model before its adaptation.
        settings: The settings of the run.
        previous: An output of `tweets predict`, or None for a first run.
        count_notices: See `validate_has_history`.

    Attributes:
        changes: After `adapt`, how the users differ from those of `previous`, or None if that is unknown.
        metrics: What was reused of `previous`, for the run record. Empty for a first run.
    """

    _configuration: Configuration
    _users: DataFrame
    _adapted: PooledModel
    _scores: DataFrame

    def __init__(
        self, base: PooledModel, settings: Settings, previous: PathLike | None, count_notices: NoticeCounter | None
    ) -> None:
        self.changes: UserChanges | None = None
        self.metrics: dict[str, Any] = {}
        self._base = base
        self._settings = settings
        self._count_notices = count_notices
        self._spark = base.trained_users.sparkSession
        self._earlier: State | None = None  # after `adapt`, None unless it is reused
        self._recorded_user_count = 0  # of a `previous` that has no state to compare the users with
        if previous:
            try:
                self._earlier = State.read(self._spark, previous)
            except UnusableStateError as error:
                self._discard_earlier_state(str(error))
                self._recorded_user_count = read_user_count(self._spark, previous)

    def adapt(self, documents: DataFrame, topic: TopicTerms | None, explain: bool) -> PooledModel:
        """Return the model of `previous` if it is still valid, and otherwise the base adapted to the input.

        Args:
            documents: A document for each user of the input.
            topic: The terms that the input was collected by, or None to detect them.
            explain: Whether `predict` adds the column `explanation`.

        Raises:
            UserError: The input seems to hold only the posts that are newer than `previous`.
        """
        self._configuration = Configuration.from_run(self._base, self._settings, topic, explain)
        self._users = truncate_plan(cache_frame(user_changes.hash_users(documents)))
        if self._recorded_user_count:
            validate_user_count(self._users.count(), self._recorded_user_count, self._count_notices)
        reused = self._reuse_model(self._earlier, documents) if self._earlier else None
        if reason := self.metrics.get("refit_reason"):
            log_note(f"The model was refitted and all users were scored: {reason}.")
        self._adapted = reused or self._base.adapt(documents, self._settings, topic)
        return self._adapted

    def predict(self, queries: DataFrame) -> DataFrame:
        """Return what `PooledModel.predict` returns for `queries`: documents of the input's users, or of venues."""
        hashes = self._hash_queries(queries)
        if self._earlier:
            scores = self._update_scores(queries, hashes, self._earlier.scores)
        else:
            scores = self._score_queries(self._adapted, queries, hashes)
        self._scores = truncate_plan(cache_frame(scores))
        return self._scores.drop("query_hash", "neighbour_hash")

    def write_state(self, output: str) -> None:
        """Write what a later run needs into the directory `output`, a resolved path."""
        directory = Storage.join(output, STATE_DIRECTORY)
        labels = self._adapted.labels
        if self._earlier and self.changes:
            age = self._earlier.age.add_changes(self.changes)
            description = self._earlier.copy_model(directory)
        else:
            age = FitAge(self._users.count())
            if labels is not None:  # a geotagged user's label is the geotag, which the graph reads from the input
                labels = labels.join(self._users.where("has_geotag"), "user_id", "left_anti")
            description = write_model(self._spark, directory, self._base.locator, self._adapted.adaptation)
        users = user_changes.build_stored_users(self._users, labels)
        write_state(State(directory, self._configuration, age, description, users, self._scores.drop("key")))

    def save_state(self, directory: PathLike) -> None:
        """Write the state alone to `directory`, which must be empty or absent, so that `previous` can name it."""
        storage = Storage(self._spark)
        root = storage.require_empty(directory)
        self.write_state(root)
        write_manifest(storage, root, OUTPUT_KIND)

    def _reuse_model(self, earlier: State, documents: DataFrame) -> PooledModel | None:
        """Return the model of `earlier`, with the neighbours of the users of `documents`, or None if it is stale."""
        max_posts_per_user = self._settings.input.max_posts_per_user
        with log_stage("compare users"):
            changes = self.changes = user_changes.count_changes(self._users, earlier.users, max_posts_per_user)
        validate_has_history(changes, self._count_notices)
        self.metrics = {f"{name}_users": getattr(changes, name) for name in ("added", "changed", "removed")}
        if reason := self._configuration.describe_difference(earlier.configuration):
            self._discard_earlier_state(reason)
            return None
        model = self._base.with_adaptation(earlier.load_adaptation(self._base.locator))
        learns_from_input = self._settings.tweet_signals.learn_from_input and not self._base.is_adapted
        age = earlier.age.add_changes(changes)
        if learns_from_input and (reason := describe_stale_fit(age, changes, model.has_learned_geotags)):
            self._discard_earlier_state(reason)
            return None
        self.metrics["refitted"] = False
        model = replace(model, labels=user_changes.select_labels(self._users, earlier.users))
        return model.link_users(documents, self._settings) if changes.total else model

    def _discard_earlier_state(self, reason: str) -> None:
        self.metrics |= {"refitted": True, "refit_reason": reason}
        self._earlier = None

    def _hash_queries(self, queries: DataFrame) -> DataFrame:
        """Return the `key`, `user`, `query_hash` and `neighbour_hash` of each of `queries`."""
        content_hashes = self._users.select("user_id", "content_hash")
        rows = queries.select("key", "user_id").join(content_hashes, "user_id", "left")  # a venue is no user
        query_hash = user_changes.hash_text(F.concat_ws(" ", "key", "content_hash"))
        rows = rows.select("key", F.xxhash64("user_id").alias("user"), query_hash.alias("query_hash"))
        neighbours = self._adapted.neighbours
        if neighbours is None:
            return rows.withColumn("neighbour_hash", F.lit(_NO_NEIGHBOURS).cast("long"))
        neighbour_hash = F.xxhash64(*NEIGHBOUR_COLUMNS, F.isnull(NEIGHBOUR_COLUMNS[0]))
        neighbour_hashes = neighbours.select("user", neighbour_hash.alias("neighbour_hash"))
        return rows.join(neighbour_hashes, "user", "left").fillna(_NO_NEIGHBOURS, ["neighbour_hash"])

    def _score_queries(self, model: PooledModel, queries: DataFrame, hashes: DataFrame) -> DataFrame:
        predictions = model.predict(queries, self._settings, self._configuration.explain)
        return predictions.join(hashes.drop("user"), "key")

    def _update_scores(self, queries: DataFrame, hashes: DataFrame, earlier_scores: DataFrame) -> DataFrame:
        """Return the `earlier_scores` that are still valid, and new scores for the other `queries`."""
        assert self.changes is not None
        join_columns = ["query_hash", "neighbour_hash"] if self.changes.total else ["query_hash"]
        with log_stage("compare users"):
            hashes = cache_frame(hashes)
            stale_hashes = cache_frame(hashes.join(earlier_scores, join_columns, "left_anti"))
            stale_count = stale_hashes.count()  # once Spark knows both sizes, it joins small tables without a shuffle
        self.metrics["scored"] = stale_count
        log_note(f"The model of `previous` was reused, and {stale_count:,} users were scored again.")
        reused_scores = earlier_scores.join(hashes.select("key", *join_columns), join_columns)
        if not stale_count:
            return reused_scores
        model = self._adapted
        if model.neighbours is not None:
            model = replace(model, neighbours=model.neighbours.join(stale_hashes, "user", "left_semi"))
        stale_queries = queries.join(stale_hashes, "key", "left_semi")
        return reused_scores.unionByName(self._score_queries(model, stale_queries, stale_hashes))
