"""The Python API for locating the authors of posts. An input DataFrame holds posts, or is a users table."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from wherefrom.geo.area_files import load_areas
from wherefrom.geo.areas import Areas
from wherefrom.modeling.totals import Grouping
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_stage
from wherefrom.runtime.settings import Settings, load_settings
from wherefrom.runtime.spark.engine import cache_frame, validate_worker_imports
from wherefrom.runtime.spark.ownership import TableOwner, use_temporary_tables
from wherefrom.runtime.storage.client import PathLike, Storage
from wherefrom.runtime.workspace import Workspace
from wherefrom.runtime.writers.models import load_description, save_description
from wherefrom.runtime.writers.stored_settings import serialize_sections
from wherefrom.tweets.cbd.model import METHODS as CBD_METHODS
from wherefrom.tweets.cbd.model import CbdModel
from wherefrom.tweets.cbd.tuning import GridPoint, search_grid
from wherefrom.tweets.corpus.files import read_corpus
from wherefrom.tweets.corpus.frames import read_users_from_frame
from wherefrom.tweets.corpus.users import build_documents
from wherefrom.tweets.evaluation import (
    INTERNAL_COLUMNS,
    Evaluation,
    add_labels,
    compute_errors,
    compute_metrics,
    exclude_training_users,
    has_label,
    measure_classes,
)
from wherefrom.tweets.incremental.history import NoticeCounter
from wherefrom.tweets.incremental.scorer import IncrementalScorer
from wherefrom.tweets.labels import LABEL_SCHEMA
from wherefrom.tweets.method import Method
from wherefrom.tweets.method_registry import METHODS, POOLED, get_method_spec, validate_options, validate_stores_state
from wherefrom.tweets.model_settings import STORED_SECTIONS, merge_settings
from wherefrom.tweets.output_columns import Level
from wherefrom.tweets.points import locate_rows
from wherefrom.tweets.pooled.model import PooledModel
from wherefrom.tweets.predictions import Predictions, add_place_columns, build_assigner, join_areas

_GEOTAG_COLUMNS = ("lat", "lon")
_TYPED_COORDINATE_COLUMNS = ("typed_lat", "typed_lon")
_SPLIT_BUCKET_COUNT = 1000


def read(
    workspace: Workspace,
    paths: PathLike | Iterable[PathLike],
    *,
    keep: Sequence[str] = (),
    exclude_users: PathLike | Iterable[str] | None = None,
) -> DataFrame:
    """Return the users table of input files.

    Args:
        workspace: Holds the intermediate files. Its `counts` receive the numbers of used and omitted records.
        paths: Files or directories, in any format that the commands read.
        keep: The input columns to pass through.
        exclude_users: The users to omit, or the path of a file that lists them.
    """
    with workspace.tables.collect_tables():
        inputs = workspace.find_inputs(paths)
        return read_corpus(workspace, inputs, keep, exclude_users=exclude_users).users


def builtin(spark: SparkSession, settings: Settings | None = None) -> "Model":
    """Return the model that ships in the package, which needs no geotags.

    Args:
        spark: The session to predict on.
        settings: None means the defaults.
    """
    return Model(POOLED, PooledModel.load_builtin(spark), settings or load_settings())


def fit(
    posts: DataFrame, method: str = POOLED, settings: Settings | None = None, *, tally: Tally | None = None
) -> "Model":
    """Return a model fitted on the geotagged users or, for "pooled" where there are hardly any, adapted to all users.

    Args:
        posts: A frame of posts, or a users table.
        method: A key of `METHODS`.
        settings: None means the defaults.
        tally: Receives the number of rows used, and of the other rows by reason.

    Raises:
        UserError: `method` is unknown, or there are too few users to learn from.
    """
    settings = settings or load_settings()
    method_spec = get_method_spec(method)
    tables = TableOwner()
    with tables.collect_tables():
        documents = _read_documents(posts, settings, tally)
        if method != POOLED:
            _require_users(_filter_geotagged(documents), "to train on")
        fitted = method_spec.fit(documents, settings)
    return Model(method, fitted, settings, tables)


def tune(
    posts: DataFrame, validation: DataFrame | None = None, method: str = "cbd-knn", settings: Settings | None = None
) -> tuple["Model", list[GridPoint]]:
    """Search CBD's hyperparameters, then refit with the best on the training and validation users together.

    Args:
        posts: A frame of posts, or a users table.
        validation: The same for the validation users. None holds out `tune.validation_share` of the users in `posts`.
        method: A CBD variant.
        settings: None means the defaults.

    Returns:
        The refitted model, and the evaluated grid points, best first.
    """
    settings = settings or load_settings()
    if method not in CBD_METHODS:
        raise UserError(f"`method` cannot be {method!r}: only CBD can be tuned. Choose from {', '.join(CBD_METHODS)}.")
    tables = TableOwner()
    with tables.collect_tables():
        training = _filter_geotagged(_read_documents(posts, settings))
        if validation is None:
            training, held_out = _split_for_validation(training, settings)
        else:
            held_out = _filter_geotagged(_read_documents(validation, settings))
            held_out = held_out.join(training, "user_id", "left_anti")
        _require_users(training, "to train on")
        _require_users(held_out, "left to validate on")
        grid = search_grid(training, held_out, method, settings)
        best_settings = grid[0].apply_to(settings)
        fitted = CbdModel.fit(training.unionByName(held_out), best_settings, method)
    return Model(method, fitted, best_settings, tables), grid


def load(spark: SparkSession, folder: PathLike, settings: Settings | None = None) -> "Model":
    """Return a stored model.

    Args:
        spark: The session to predict on.
        folder: The directory that `Model.save` wrote.
        settings: Its overrides and non-default values take precedence over the settings stored with the model.
    """
    directory = os.fspath(folder)
    description = load_description(spark, directory, "tweets")
    method = description["method"]
    if method not in METHODS:
        raise UserError(f"{directory} holds a {method} model, which this release does not support. Upgrade wherefrom.")
    settings = merge_settings(settings or load_settings(), description, directory)
    fitted = METHODS[method].load(spark, directory, description, settings)
    return Model(method, fitted, settings)


@dataclass(frozen=True)
class Model:
    """A fitted method with its settings, as `builtin`, `fit`, `tune` and `load` return it.

    Attributes:
        method: The name of the method.
        fitted: The fitted method.
        settings: The settings that it predicts with.
        tables: The frames that fitting cached, which are released with the model.
    """

    method: str
    fitted: Method
    settings: Settings
    tables: TableOwner = field(default_factory=TableOwner, repr=False)

    def predict(
        self,
        posts: DataFrame,
        per: Literal["user", "post"] = "user",
        min_confidence: float | None = None,
        keep: Sequence[str] = (),
        explain: bool = False,
        *,
        level: Level | None = None,
        drop_unsure: bool = False,
        topic: str | Iterable[str] | None = None,
        areas: PathLike | None = None,
        previous: PathLike | None = None,
        state_directory: PathLike | None = None,
        tally: Tally | None = None,
    ) -> DataFrame:
        """Return one row for each user or post. A post gets its author's home, unless it is geotagged or a check-in.

        Args:
            posts: A frame of posts, or a users table.
            per: The unit of an output row.
            min_confidence: The location of a row with less confidence is null. None sets no threshold.
            keep: The input columns to pass through.
            explain: Whether to add the column `explanation`.
            level: The level whose confidence is compared with `min_confidence`; None compares `confidence`.
            drop_unsure: Whether to drop the rows below `min_confidence`.
            topic: The terms that the posts were collected by, which are no evidence. None detects them.
            areas: "us-county", "us-metro", or a file of polygons. Adds `area_code`, `area_name` and `area_confidence`.
            previous: An output of `tweets predict`, or an earlier `state_directory`, whose adapted model and scores
                are reused where they are still valid. `posts` must hold the earlier posts too.
            state_directory: An empty or absent directory in which to store the state for a later `previous`.
            tally: Receives the number of rows used, and of the other rows by reason.
        """
        validate_options(self.method, min_confidence, explain, level, drop_unsure)
        tables = TableOwner()
        with tables.collect_tables():
            users = read_users_from_frame(posts, self.settings, keep, tally)
            scorer = self.build_scorer(previous) if previous or state_directory else None
            loaded_areas = read_areas(posts.sparkSession, self.method, areas)
            predictions = self.compute_predictions(users, per, keep, explain, None, loaded_areas, topic, scorer)
            if scorer and state_directory:
                scorer.save_state(state_directory)
            return tables.attach_to(predictions.to_rows(min_confidence, level, drop_unsure))

    def compute_totals(
        self,
        posts: DataFrame,
        per: Literal["user", "post"] = "user",
        *,
        totals_by: str | Sequence[str] = (),
        weight: str | None = None,
        topic: str | Iterable[str] | None = None,
        areas: PathLike | None = None,
        previous: PathLike | None = None,
        tally: Tally | None = None,
    ) -> pd.DataFrame:
        """Return the table that the command writes as `_totals.csv`.

        Args:
            posts: A frame of posts, or a users table.
            per: The unit that is counted.
            totals_by: Input columns, or "day", "week" or "month", to group by.
            weight: An input column to sum. None counts the rows.
            topic: As in `predict`.
            areas: As in `predict`.
            previous: As in `predict`.
            tally: Receives the number of rows used, and of the other rows by reason.
        """
        grouping = Grouping.from_options(totals_by, weight)
        with use_temporary_tables():
            users = read_users_from_frame(posts, self.settings, grouping.input_columns, tally)
            scorer = self.build_scorer(previous) if previous else None
            loaded_areas = read_areas(posts.sparkSession, self.method, areas)
            predictions = self.compute_predictions(users, per, (), False, grouping, loaded_areas, topic, scorer)
            return grouping.to_pandas(predictions.compute_totals())

    def build_scorer(self, previous: PathLike | None, count_notices: NoticeCounter | None = None) -> IncrementalScorer:
        """Return the scorer of a run that continues from `previous`, or that stores its state.

        Args:
            previous: As in `predict`.
            count_notices: Returns the number of withdrawals in the input. None counts as 0.

        Raises:
            UserError: The method is not "pooled", or `previous` is not an output of `tweets predict`.
        """
        validate_stores_state(self.method)
        assert isinstance(self.fitted, PooledModel)
        return IncrementalScorer(self.fitted, self.settings, previous, count_notices)

    def compute_predictions(
        self,
        users: DataFrame,
        per: str,
        keep: Sequence[str],
        explain: bool,
        grouping: Grouping | None = None,
        areas: Areas | None = None,
        topic: str | Iterable[str] | None = None,
        scorer: IncrementalScorer | None = None,
    ) -> Predictions:
        """Return the predictions from which both the output rows and their totals are derived.

        Args:
            users: A users table.
            per: "user" or "post".
            keep: The input columns to pass through.
            explain: Whether to add the column `explanation`.
            grouping: How the rows enter the totals. None counts them all alike.
            areas: The result of `read_areas`.
            topic: The terms that the posts were collected by, which are no evidence. None detects them.
            scorer: The result of `build_scorer`. None reuses and stores nothing.
        """
        if topic is not None and not isinstance(topic, str):
            topic = tuple(topic)  # it is read twice
        if per not in ("user", "post"):
            raise UserError(f"`per` cannot be {per!r}. Choose from user, post.")
        validate_worker_imports(users.sparkSession)
        grouping = grouping or Grouping()
        validate_grouping(grouping, per)
        documents = build_documents(users, per, keep, grouping)
        user_documents = documents if per == "user" else build_documents(users)
        adapted: Method
        if scorer:
            adapted = scorer.adapt(user_documents, topic, explain)
            score = scorer.predict
        else:
            adapted = self.fitted.adapt(user_documents, self.settings, topic)
            score = partial(_score_queries, adapted, self.settings, explain)
        reads_check_ins = get_method_spec(self.method).is_probabilistic
        predict = partial(_predict_without_geotags, score)
        rows, points = locate_rows(user_documents, documents if per == "post" else None, predict, reads_check_ins)
        if areas:
            points = join_areas(points, "geotag", areas)
        return Predictions(rows, points, self.method, adapted, grouping, areas)

    def evaluate(
        self,
        posts: DataFrame,
        *,
        labels: DataFrame | None = None,
        areas: PathLike | None = None,
        tally: Tally | None = None,
    ) -> Evaluation:
        """Return the errors and metrics on the labelled users outside the training set, with all coordinates hidden.

        Args:
            posts: A frame of posts, or a users table.
            labels: `user_id`, with `country`, `region`, `region_code`, `area_code`, or `lat` and `lon`. None takes
                each user's geotags as the label.
            areas: As in `predict`. Adds the level `area`.
            tally: Receives the number of rows used, and of the other rows by reason.

        Raises:
            UserError: There is no such user.
        """
        settings = self.settings
        loaded_areas = read_areas(posts.sparkSession, self.method, areas)
        all_coordinates = (*_GEOTAG_COLUMNS, *_TYPED_COORDINATE_COLUMNS)
        tables = TableOwner()
        with tables.collect_tables():
            documents = _read_documents(posts, settings, tally)
            documents = add_labels(documents, labels, loaded_areas)
            documents, skipped_counts = exclude_training_users(documents, self.fitted.trained_users)
            queries = _clear_columns(documents, all_coordinates)
            adapted = self.fitted.adapt(queries.drop(*LABEL_SCHEMA.names), settings)
            test_documents = cache_frame(queries.where(has_label()))
            with log_stage("predict"):
                method_output = adapted.predict(test_documents.drop(*LABEL_SCHEMA.names), settings)
                predictions = add_place_columns(method_output, assigner=build_assigner(adapted, loaded_areas))
                errors = cache_frame(compute_errors(test_documents, predictions, loaded_areas))
                metrics = compute_metrics(errors) | dict(adapted.metrics)
                classes = measure_classes(errors, loaded_areas)
            with log_stage("weigh signals"):  # a key of `seconds` in _run.json
                true_positions = {axis: F.col(f"true_{axis}") for axis in _GEOTAG_COLUMNS}
                labelled_queries = _filter_geotagged(test_documents.withColumns(true_positions))
                has_positions = metrics["mean_km"] is not None
                signal_gains = adapted.measure_signal_gains(labelled_queries, settings) if has_positions else []
            if signal_gains:
                metrics["signals"] = signal_gains
        return Evaluation(tables.attach_to(errors.drop(*INTERNAL_COLUMNS)), metrics, skipped_counts, classes)

    def save(self, folder: PathLike) -> None:
        """Write the model to the directory `folder`, which must be new or empty."""
        spark = self.fitted.trained_users.sparkSession
        directory = Storage(spark).require_empty(folder)
        fields = self.fitted.save(directory) | {"settings": serialize_sections(self.settings, STORED_SECTIONS)}
        save_description(spark, directory, "tweets", self.method, fields)


def read_areas(spark: SparkSession, method: str, areas: PathLike | None) -> Areas | None:
    """Return what the option `areas` names, read through `spark`, or None. `method` must give probabilities."""
    if areas is None:
        return None
    if not get_method_spec(method).is_probabilistic:
        raise UserError(f"{method} gives no probabilities. Remove `areas`, or use the pooled method.")
    return load_areas(areas, Storage(spark).read_bytes)


def validate_grouping(grouping: Grouping, per: str) -> None:
    """Raise `UserError` if `grouping` needs the time of a post, and `per` is not "post"."""
    if grouping.has_period and per != "post":
        raise UserError('`totals_by` can be day, week or month only for posts. Add `per="post"`.')


def _read_documents(posts: DataFrame, settings: Settings, tally: Tally | None = None) -> DataFrame:
    """Return one document for each user in `posts`."""
    return build_documents(read_users_from_frame(posts, settings, tally=tally))


def _score_queries(fitted: Method, settings: Settings, explain: bool, queries: DataFrame) -> DataFrame:
    return fitted.predict(queries, settings, explain)


def _predict_without_geotags(score: Callable[[DataFrame], DataFrame], queries: DataFrame) -> DataFrame:
    return score(_clear_columns(queries, _GEOTAG_COLUMNS))


def _filter_geotagged(documents: DataFrame) -> DataFrame:
    return documents.where(F.col("lat").isNotNull())


def _clear_columns(documents: DataFrame, columns: Sequence[str]) -> DataFrame:
    return documents.withColumns(dict.fromkeys(columns, F.lit(None).cast("double")))


def _require_users(geotagged: DataFrame, purpose: str) -> None:
    if geotagged.isEmpty():
        raise UserError(
            f"The input has no geotagged user {purpose}. Add posts with coordinates or a city-sized place; "
            "in a table, name the columns lat and lon."
        )


def _split_for_validation(documents: DataFrame, settings: Settings) -> tuple[DataFrame, DataFrame]:
    """Return the training and the validation documents, split by a hash of the user."""
    user_hash = F.xxhash64("user_id", F.lit("validation"), F.lit(settings.run.seed))
    bucket = F.pmod(user_hash, F.lit(_SPLIT_BUCKET_COUNT))
    is_held_out = bucket < _SPLIT_BUCKET_COUNT * settings.tune.validation_share
    return documents.where(~is_held_out), documents.where(is_held_out)
