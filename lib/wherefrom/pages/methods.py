"""The table of page methods, and the steps of training and evaluation that differ between them."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from pyspark.sql import DataFrame, SparkSession

from wherefrom.pages.bayes import validation as bayes_validation
from wherefrom.pages.bayes.model import BayesModel
from wherefrom.pages.bayes.page_counts import PageCounts
from wherefrom.pages.classifier import Classifier, Metrics
from wherefrom.pages.evaluation.examples import assign_folds, cache_examples, snapshot_domain_hashes
from wherefrom.pages.evaluation.metrics import add_facet_columns, compute_metrics
from wherefrom.pages.evaluation.validation import FoldPlan, hide_label_tlds
from wherefrom.pages.pooled import validation as pooled_validation
from wherefrom.pages.pooled.model import PooledPageModel
from wherefrom.pages.pooled.sampling import add_tld_labels
from wherefrom.pages.task import COUNTRY_TASK, Task
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_stage
from wherefrom.runtime.settings import Settings

DEFAULT_METHOD = "pooled"


class FitResult(NamedTuple):
    """The result of training.

    Attributes:
        classifier: The fitted model.
        trained_domains: The `domain_hash` of each labelled domain that it was fitted on.
    """

    classifier: Classifier
    trained_domains: DataFrame


class PageMethod(Protocol):
    """A way to fit a `Classifier`.

    Attributes:
        reads_clues: Whether the method needs the clue columns, which are expensive to extract.
        rereads_features: Whether prediction scans the features more than once, so that they are worth caching.
        supports_custom_task: Whether the method takes other features and labels than those of `COUNTRY_TASK`.
    """

    reads_clues: ClassVar[bool]
    rereads_features: ClassVar[bool]
    supports_custom_task: ClassVar[bool]

    def fit(self, features: DataFrame, task: Task, settings: Settings, tally: Tally) -> FitResult:
        """Return a model of `task` fitted on `features` with `settings`. Skipped rows are counted in `tally`."""

    def fit_counts(self, counts: PageCounts, settings: Settings, tally: Tally) -> FitResult:
        """Return a model fitted on `counts` with `settings`. Skipped rows are counted in `tally`."""

    def hide_label_leaks(self, features: DataFrame, task: Task) -> DataFrame:
        """Return `features` as they are evaluated for `task`: without the evidence that a label was derived from."""

    def cross_validate(self, examples: DataFrame, task: Task, settings: Settings, plan: FoldPlan) -> Metrics:
        """Return the held-out metrics.

        Args:
            examples: The pruned rows of `cache_examples`.
            task: The features and the label.
            settings: The settings of the run.
            plan: The numbers of folds and repeats.
        """

    def load(self, spark: SparkSession, directory: str, description: dict[str, Any]) -> Classifier:
        """Return the model stored in `directory`, read through `spark`. `description` is its parsed `model.json`."""


class PooledMethod:
    """The `PageMethod` of the pooled model."""

    reads_clues: ClassVar[bool] = True
    rereads_features: ClassVar[bool] = True
    supports_custom_task: ClassVar[bool] = False

    def fit(self, features: DataFrame, task: Task, settings: Settings, tally: Tally) -> FitResult:
        features = add_tld_labels(task.select_features_and_label(features))
        with cache_examples(features, task, tally) as examples:
            with log_stage("fit"):
                model = PooledPageModel.fit(examples, settings)
            return FitResult(model, snapshot_domain_hashes(examples))

    def fit_counts(self, counts: PageCounts, settings: Settings, tally: Tally) -> FitResult:
        return self.fit(counts.rows, counts.task, settings, tally)

    def hide_label_leaks(self, features: DataFrame, task: Task) -> DataFrame:
        return hide_label_tlds(task.select_features(features))

    def cross_validate(self, examples: DataFrame, task: Task, settings: Settings, plan: FoldPlan) -> Metrics:
        examples = assign_folds(add_facet_columns(examples), task, plan.folds, plan.repeats)
        with log_stage("cross-validate"):
            outcomes = pooled_validation.compute_held_out_outcomes(examples, settings, plan)
            return compute_metrics(outcomes, plan.repeats, pooled_validation.SIGNAL_GROUPS)

    def load(self, spark: SparkSession, directory: str, description: dict[str, Any]) -> Classifier:
        return PooledPageModel.load(directory, description)


@dataclass(frozen=True)
class BayesMethod:
    """The `PageMethod` of NB and HNB.

    Attributes:
        name: "nb" or "hnb".
    """

    name: str
    reads_clues: ClassVar[bool] = False
    rereads_features: ClassVar[bool] = False
    supports_custom_task: ClassVar[bool] = True

    def fit(self, features: DataFrame, task: Task, settings: Settings, tally: Tally) -> FitResult:
        with cache_examples(features, task, tally) as examples:
            counts = PageCounts.from_examples(examples, task, settings)
            return self.fit_counts(counts, settings, tally)

    def fit_counts(self, counts: PageCounts, settings: Settings, tally: Tally) -> FitResult:
        model = BayesModel.from_counts(self.name, counts, settings)
        return FitResult(model, snapshot_domain_hashes(counts.rows))

    def hide_label_leaks(self, features: DataFrame, task: Task) -> DataFrame:
        return features  # the paper's methods are evaluated on the features as they are

    def cross_validate(self, examples: DataFrame, task: Task, settings: Settings, plan: FoldPlan) -> Metrics:
        counts = PageCounts.from_examples(examples, task, settings)
        model = BayesModel.from_counts(self.name, counts, settings)
        examples = assign_folds(add_facet_columns(examples), task, plan.folds, plan.repeats)
        with log_stage("cross-validate"):
            outcomes = bayes_validation.compute_held_out_outcomes(
                examples, task, model.counts, model.build_scorer, plan
            )
            return compute_metrics(outcomes, plan.repeats, task.features) | model.metrics

    def load(self, spark: SparkSession, directory: str, description: dict[str, Any]) -> Classifier:
        return BayesModel.load(spark, directory, description)


# Models store these names.
METHODS: dict[str, PageMethod] = {"pooled": PooledMethod(), "nb": BayesMethod("nb"), "hnb": BayesMethod("hnb")}


def get_method(name: str) -> PageMethod:
    """Return the method `name`.

    Raises:
        UserError: If there is no such method.
    """
    if name not in METHODS:
        raise UserError(f"There is no method {name}. Set `method` to one of {', '.join(METHODS)}.")
    return METHODS[name]


def validate_method(method: str, task: Task) -> None:
    """Raise `UserError` unless `method` is the name of a method that supports `task`."""
    if not get_method(method).supports_custom_task and task != COUNTRY_TASK:
        raise UserError(
            f'The method {method} does not support `features` or `label`. Add `method="nb"` or `method="hnb"`.'
        )
