"""`PageModel`: a fitted model of any method, which predicts, evaluates and saves itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from wherefrom.modeling.thresholds import validate_min_confidence
from wherefrom.pages.classifier import Classifier, Metrics
from wherefrom.pages.evaluation.examples import cache_examples
from wherefrom.pages.evaluation.metrics import add_facet_columns
from wherefrom.pages.evaluation.validation import select_unseen_domains
from wherefrom.pages.features.extraction import CONTENT_FEATURES, URL_HOST
from wherefrom.pages.lookups.known import join_known_sites, parse_known_frame, select_known_sites
from wherefrom.pages.methods import get_method
from wherefrom.pages.pooled.model import PooledPageModel
from wherefrom.pages.predictions import (
    LACKS_FEATURES,
    OUTPUT_COLUMNS,
    aggregate_by_site,
    apply_known_countries,
    build_passthrough_struct,
    clear_featureless_predictions,
    select_output_columns,
)
from wherefrom.pages.readers.frames import extract_frame_features, is_feature_frame, lacks_features
from wherefrom.pages.readers.index_frames import PageIndex, index_features, index_frame
from wherefrom.pages.readers.url_hosts import add_url_host
from wherefrom.pages.site_prediction import SitePredictor
from wherefrom.pages.sites.evidence import Evidence
from wherefrom.pages.task import Task
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_stage
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import cache_frame, validate_worker_imports
from wherefrom.runtime.spark.frames import with_columns
from wherefrom.runtime.spark.ownership import TableOwner, use_temporary_tables
from wherefrom.runtime.storage.client import PathLike, Storage
from wherefrom.runtime.writers.models import save_description, save_table
from wherefrom.runtime.writers.stored_settings import serialize_sections

_STORED_SETTINGS_SECTIONS = ("pages", "page_signals")
# The output and the summaries need these, whatever the classifier reads.
_METADATA_COLUMNS = ("url", URL_HOST, "site", "licence_country", "target_country", "language", "tld")


@dataclass(frozen=True)
class PageModel:
    """A fitted model of any method.

    Attributes:
        spark: The session on which it runs.
        method: The name of the method, a key of `METHODS`.
        task: The features and the label.
        classifier: The method's fitted model.
        trained_domains: The hashes of the training domains, or None for the built-in model.
        settings: The settings with which it predicts.
    """

    spark: SparkSession
    method: str
    task: Task
    classifier: Classifier
    trained_domains: DataFrame | None
    settings: Settings

    def predict(
        self,
        pages: DataFrame,
        per: Literal["page", "site"] = "page",
        min_confidence: float | None = None,
        keep: Sequence[str] = (),
        explain: bool = False,
        *,
        known: DataFrame | Sequence[DataFrame] | None = None,
        previous: PathLike | None = None,
        evidence_directory: PathLike | None = None,
        drop_unsure: bool = False,
        tally: Tally | None = None,
    ) -> DataFrame:
        """Return the predictions, with the columns of `pages predict`.

        Args:
            pages: Page features, or `url` with `html`, `text` or neither.
            per: Whether to return one row for each page or for each site.
            min_confidence: The confidence below which the country is null.
            keep: The input columns to pass through. One that has the name of an output column becomes `input_<name>`.
            explain: Whether to add the column `explanation`.
            known: A table of `site` and `country` that overrides the model, or several. The earlier table wins.
            previous: An output of `pages predict`, or an earlier `evidence_directory`, to continue from.
            evidence_directory: An empty or absent directory in which to store the evidence for a later `previous`.
            drop_unsure: Whether to drop the rows below `min_confidence`.
            tally: Counts the skipped rows.
        """
        validate_min_confidence(min_confidence, drop_unsure=drop_unsure)
        known_frames = [] if known is None else known if isinstance(known, Sequence) else [known]
        table_owner = TableOwner()
        with table_owner.collect_tables():
            known_sites = select_known_sites(list(map(parse_known_frame, known_frames)))
            if previous or evidence_directory or (self.shares_evidence and not pages.isStreaming):
                predictor = self.build_site_predictor(per, keep, explain, known_sites, previous)
                tally = tally or Tally()
                predictions, evidence = predictor.predict(self._index_frame(pages, predictor, tally), tally)
                if evidence_directory:
                    evidence.save(evidence_directory)
                rows = predictions.rows
            else:
                features = self._extract_features(pages, keep, tally)
                rows = self.predict_features(features, per, keep, explain, known_sites)
        return table_owner.attach_to(select_output_columns(rows, min_confidence, drop_unsure))

    @property
    def shares_evidence(self) -> bool:
        """Whether the pages of a site are predicted together, by a `SitePredictor`."""
        return isinstance(self.classifier, PooledPageModel) and self.settings.pages.share_within_site

    def build_site_predictor(
        self,
        per: Literal["page", "site"],
        keep: Sequence[str],
        explain: bool,
        known_sites: DataFrame | None,
        previous: PathLike | None,
    ) -> SitePredictor:
        """Return the predictor for the arguments of `predict`. `known_sites` is the result of `select_known_sites`.

        Raises:
            UserError: The model does not share evidence, or `previous` holds none.
        """
        _validate_per(per)
        if not (self.shares_evidence and isinstance(self.classifier, PooledPageModel)):
            raise UserError(
                "`previous` needs the method pooled with pages.share_within_site=true, and this model predicts each "
                "page independently. Use `known` to carry its predictions over."
            )
        validate_worker_imports(self.spark)
        evidence = Evidence.read(self.spark, previous) if previous else None
        scorer = self.classifier.build_scorer(self.settings)
        return SitePredictor(scorer, self.settings, per == "site", keep, explain, known_sites, evidence)

    def predict_features(
        self,
        pages: DataFrame,
        per: Literal["page", "site"],
        keep: Sequence[str],
        explain: bool,
        known_sites: DataFrame | None,
    ) -> DataFrame:
        """Return `Predictions.rows` for a model that predicts each page independently.

        Args:
            pages: Page features.
            per: Whether to return one row for each page or for each site.
            keep: The input columns to pass through.
            explain: Whether to add the column `explanation`.
            known_sites: The result of `select_known_sites`, or None.
        """
        validate_worker_imports(self.spark)
        pages = self.task.select_features(pages)
        _validate_per(per)
        _validate_sites(pages, per == "site")
        passthrough_struct = build_passthrough_struct(pages, keep)
        pages = self._select_model_input(pages, passthrough_struct)
        if known_sites is not None:
            pages = join_known_sites(pages, known_sites)
        predictions = self.classifier.predict(pages, self.settings, explain)
        if known_sites is not None:
            predictions = apply_known_countries(predictions)

        extra_columns = ["probabilities", "language", "tld"]
        if explain:
            extra_columns.append("explanation")
        if passthrough_struct:
            extra_columns.append(PASSTHROUGH)
        if per == "site":
            return aggregate_by_site(predictions.where(~F.col(LACKS_FEATURES)), extra_columns)
        return clear_featureless_predictions(predictions).select(*OUTPUT_COLUMNS, *extra_columns)

    def evaluate(self, pages: DataFrame, *, tally: Tally | None = None) -> Metrics:
        """Return the metrics on the pruned, labelled pages, without the domains that the model was trained on.

        Args:
            pages: Pages with labels or licences.
            tally: Counts the skipped rows.
        """
        tally = tally or Tally()
        with use_temporary_tables():
            features = self._extract_features(pages, (), tally)
            features = get_method(self.method).hide_label_leaks(features, self.task)
            with cache_examples(features, self.task, tally) as examples:
                unseen_examples, overlap_metrics = select_unseen_domains(examples, self.trained_domains, tally)
                with log_stage("evaluate"):
                    metrics = self.classifier.evaluate(add_facet_columns(unseen_examples), features, self.settings)
        return {"method": self.method} | metrics | overlap_metrics

    def save(self, folder: PathLike) -> None:
        """Write the model to the directory `folder`, which must be empty or absent."""
        Storage(self.spark).require_empty(folder)
        if self.trained_domains is not None:
            save_table(self.trained_domains, folder, "domains")
        settings = serialize_sections(self.settings, _STORED_SETTINGS_SECTIONS)
        fields = self.classifier.save(self.spark, str(folder))
        save_description(self.spark, folder, "pages", self.method, fields | {"settings": settings})

    def _index_frame(self, pages: DataFrame, predictor: SitePredictor, tally: Tally) -> PageIndex:
        if pages.isStreaming:
            raise UserError("`previous` and `evidence_directory` need a finite input, and `pages` is a stream.")
        keep = tuple(predictor.keep)
        if is_feature_frame(pages, self.task) or names_content_feature(keep):
            features = self._extract_features(pages, keep, tally)
            _validate_sites(features, predictor.per_site)
            return index_features(self.task.select_features(features))
        return index_frame(pages, predictor.build_indexer(), tally)

    def _extract_features(self, pages: DataFrame, keep: Sequence[str], tally: Tally | None) -> DataFrame:
        """Return the features, cached if the method would otherwise parse the pages more than once."""
        features = extract_frame_features(pages, self.settings, self.task, keep, tally)
        is_parsed_lazily = tally is None and "clues" not in pages.columns
        if get_method(self.method).rereads_features and is_parsed_lazily and not pages.isStreaming:
            return cache_frame(features)
        return features

    def _select_model_input(self, pages: DataFrame, passthrough_struct: Sequence[Column]) -> DataFrame:
        pages = add_url_host(pages).withColumn(LACKS_FEATURES, lacks_features(pages, self.task))
        missing_columns = [name for name in _METADATA_COLUMNS if name not in pages.columns]
        pages = with_columns(pages, {name: F.lit(None).cast("string") for name in missing_columns})
        needed_columns = {*_METADATA_COLUMNS, LACKS_FEATURES, *self.classifier.input_columns}
        selected_columns = [name for name in pages.columns if name in needed_columns]
        return pages.select(*selected_columns, *passthrough_struct)


def _validate_per(per: str) -> None:
    if per not in ("page", "site"):
        raise UserError(f'`per` is {per!r}. Use `per="page"` or `per="site"`.')


def _validate_sites(features: DataFrame, per_site: bool) -> None:
    if per_site and "site" not in features.columns:
        raise UserError('`per="site"` needs URLs, and the input has none. Use `per="page"`.')


def names_content_feature(keep: Sequence[str]) -> bool:
    """Return whether any of the passthrough columns `keep` is a feature that only parsing gives."""
    return not set(keep).isdisjoint(CONTENT_FEATURES)
