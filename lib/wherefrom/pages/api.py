"""The country of web pages, for notebooks and pipelines: DataFrames in and out, on the caller's session.

Pages are a frame of page features, or of `url` with `html` or `text`. Training and evaluation also need `label`, or
else a licence. Each function that skips rows counts them, by reason, in `tally`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame, SparkSession

from wherefrom.pages.bayes.page_counts import PageCounts
from wherefrom.pages.classifier import Metrics
from wherefrom.pages.evaluation.examples import cache_examples
from wherefrom.pages.evaluation.validation import FoldPlan
from wherefrom.pages.lookups.known import read_known
from wherefrom.pages.lookups.network import Network, join_network_features
from wherefrom.pages.lookups.side_tables import join_labels, read_entries
from wherefrom.pages.methods import DEFAULT_METHOD, METHODS, get_method, validate_method
from wherefrom.pages.model import PageModel, names_content_feature
from wherefrom.pages.pooled.model import PooledPageModel
from wherefrom.pages.pooled.weights import PageWeights
from wherefrom.pages.readers.frames import extract_frame_features, read_features
from wherefrom.pages.readers.index_frames import PageIndex, index_features, index_inputs
from wherefrom.pages.site_prediction import SitePredictor
from wherefrom.pages.task import COUNTRY_TASK, Task, escape_column_name
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.inputs import Inputs
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings, load_settings
from wherefrom.runtime.spark.ownership import use_temporary_tables
from wherefrom.runtime.storage.client import PathLike, Storage
from wherefrom.runtime.workspace import Workspace
from wherefrom.runtime.writers.models import load_description, load_table
from wherefrom.runtime.writers.stored_settings import merge_stored_settings

__all__ = [
    "METHODS",
    "Network",
    "PageCounts",
    "PageModel",
    "Task",
    "builtin",
    "count",
    "cross_validate",
    "escape_column_name",
    "fit",
    "load",
    "read",
    "read_known",
    "validate_method",
]

_REMOVED_PAGE_SETTINGS = ("parse_all_mb",)  # that models of format 2 store
_FORMAT_1_SETTINGS = {"pages": {"learn_from_input": False, "share_within_site": False}}


def read(
    workspace: Workspace,
    paths: PathLike | Iterable[PathLike] | Inputs,
    network: Network | None = None,
    labels: PathLike | None = None,
    *,
    task: Task = COUNTRY_TASK,
    keep: Sequence[str] = (),
    method: str = DEFAULT_METHOD,
) -> DataFrame:
    """Return the features of the pages in any files that the commands read.

    Args:
        workspace: The session, settings and record counts.
        paths: The files, directories or globs.
        network: The side tables of the network features.
        labels: The path of a table of `url` or `site`, and `country`.
        task: The features and the label to read.
        keep: The input columns to pass through.
        method: The method that will use the features. Pages read for `nb` or `hnb` have no clues.
    """
    with_clues = get_method(method).reads_clues and task == COUNTRY_TASK
    with workspace.tables.collect_tables():
        label_entries = read_entries(workspace, labels, "labels") if labels else None
        inputs = paths if isinstance(paths, Inputs) else workspace.find_inputs(paths)
        pages = read_features(workspace, inputs, task, keep, with_clues, load_counts=PageCounts.load)
        pages = join_network_features(workspace, pages, network or Network())
    return pages if label_entries is None else join_labels(pages, label_entries)


def read_index(workspace: Workspace, inputs: Inputs, network: Network, predictor: SitePredictor) -> PageIndex:
    """Return the index of the pages in `inputs`. They are parsed only if a passthrough column needs that.

    Args:
        workspace: The session, settings and record counts.
        inputs: The files and stored outputs.
        network: The side tables of the network features.
        predictor: The predictor that will use the index.
    """
    if names_content_feature(predictor.keep):
        features = read(workspace, inputs, network, keep=predictor.keep)
        return index_features(features, workspace.counts.used)
    index = index_inputs(workspace, inputs, predictor.build_indexer(), load_counts=PageCounts.load)
    if not network.supplied_features:
        return index
    return replace(index, add_side_features=partial(join_network_features, workspace, network=network))


def count(
    pages: DataFrame, settings: Settings | None = None, *, task: Task = COUNTRY_TASK, tally: Tally | None = None
) -> PageCounts:
    """Return the counts that `nb` and `hnb` are fitted on. To merge counts, count the union of their `rows`.

    Args:
        pages: Pages with labels or licences.
        settings: The settings, or None for the defaults.
        task: The features and the label.
        tally: Counts the skipped rows.
    """
    settings = settings or load_settings()
    features = extract_frame_features(pages, settings, task, tally=tally)
    with cache_examples(features, task, tally or Tally()) as examples:
        return PageCounts.from_examples(examples, task, settings)


@use_temporary_tables()
def fit(
    pages: DataFrame | PageCounts,
    method: str = DEFAULT_METHOD,
    settings: Settings | None = None,
    *,
    task: Task = COUNTRY_TASK,
    tally: Tally | None = None,
) -> PageModel:
    """Return a model fitted on `pages`.

    Args:
        pages: Pages with labels or licences, or their counts. For `pooled`, a national TLD serves as a label too.
        method: "pooled", "nb" or "hnb".
        settings: The settings, or None for the defaults.
        task: The features and the label. Counts override it with theirs.
        tally: Counts the skipped rows.
    """
    settings = settings or load_settings()
    tally = tally or Tally()
    if isinstance(pages, PageCounts):
        validate_method(method, pages.task)
        spark = pages.rows.sparkSession
        classifier, trained_domains = get_method(method).fit_counts(pages, settings, tally)
    else:
        validate_method(method, task)
        spark = pages.sparkSession
        features = extract_frame_features(pages, settings, task, tally=tally)
        classifier, trained_domains = get_method(method).fit(features, task, settings, tally)
    return PageModel(spark, method, classifier.task, classifier, trained_domains, settings)


@use_temporary_tables()
def cross_validate(
    pages: DataFrame,
    method: str = DEFAULT_METHOD,
    settings: Settings | None = None,
    *,
    task: Task = COUNTRY_TASK,
    folds: int = 10,
    repeats: int = 10,
    tally: Tally | None = None,
) -> Metrics:
    """Return the metrics of repeated cross-validation. Folds are by registered domain, and equal for all methods.

    Args:
        pages: Pages with labels or licences.
        method: "pooled", "nb" or "hnb".
        settings: The settings, or None for the defaults.
        task: The features and the label.
        folds: The number of folds.
        repeats: The number of different assignments to folds.
        tally: Counts the skipped rows.
    """
    settings = settings or load_settings()
    validate_method(method, task)
    page_method = get_method(method)
    features = extract_frame_features(pages, settings, task, tally=tally)
    features = page_method.hide_label_leaks(features, task)
    with cache_examples(features, task, tally or Tally()) as examples:
        metrics = page_method.cross_validate(examples, task, settings, FoldPlan(folds, repeats))
    return {"method": method} | metrics | {"folds": folds, "repeats": repeats}


def load(spark: SparkSession, folder: PathLike, settings: Settings | None = None) -> PageModel:
    """Return a stored model.

    Args:
        spark: The session on which the model runs.
        folder: The model's directory.
        settings: The model keeps its training settings, except those that these override or change.
    """
    description = load_description(spark, folder, "pages")
    stored_settings = description.get("settings", _FORMAT_1_SETTINGS)
    for name in _REMOVED_PAGE_SETTINGS:
        stored_settings.get("pages", {}).pop(name, None)
    settings = merge_stored_settings(settings or load_settings(), stored_settings, folder)
    method = description["method"]
    if method not in METHODS:
        raise UserError(f"The model {folder} has the method {method}, which this release lacks. Upgrade wherefrom.")
    storage = Storage(spark)
    trained_domains = None
    if storage.exists(storage.join(folder, "domains")):
        trained_domains = load_table(spark, folder, "domains", "domain_hash long")
    classifier = METHODS[method].load(spark, str(folder), description)
    return PageModel(spark, method, classifier.task, classifier, trained_domains, settings)


def builtin(spark: SparkSession, settings: Settings | None = None) -> PageModel:
    """Return the shipped model, to run on `spark` with `settings` or else the defaults."""
    classifier = PooledPageModel(PageWeights.load_builtin())
    return PageModel(spark, "pooled", classifier.task, classifier, None, settings or load_settings())
