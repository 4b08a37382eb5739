"""`SitePredictor`: predict with the pooled model site by site, and join the result to the rows of the output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import Column, DataFrame

from wherefrom.pages.features.extraction import FEATURE_SCHEMA
from wherefrom.pages.pooled.inference import predict_origins
from wherefrom.pages.pooled.scoring import PageScorer
from wherefrom.pages.predictions import HISTORY_COLUMNS, LACKS_FEATURES, Predictions, build_passthrough_struct
from wherefrom.pages.readers.frames import lacks_features
from wherefrom.pages.readers.index import INDEX_SCHEMA, PageIndexer
from wherefrom.pages.readers.index_frames import PageIndex
from wherefrom.pages.readers.parquet_passthrough import ParquetPassthrough
from wherefrom.pages.sites.evidence import Evidence
from wherefrom.pages.sites.outputs import count_pages_by_unit, find_changes, join_to_pages, join_to_sites, predict_sites
from wherefrom.pages.sites.sample import SiteSample, coalesce_if_small
from wherefrom.pages.task import COUNTRY_TASK
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_note, log_stage
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import cache_frame


@dataclass(frozen=True)
class SitePredictor:
    """One prediction of the pooled model, in which the pages of a site share their evidence.

    Attributes:
        scorer: The model.
        settings: The run's settings.
        per_site: Whether the output has one row for each site, and not for each page.
        keep: The names of the passthrough columns.
        explain: Whether to add the column `explanation`.
        known_sites: The result of `select_known_sites`, or None.
        previous: The evidence of earlier runs, or None.
    """

    scorer: PageScorer
    settings: Settings
    per_site: bool
    keep: Sequence[str]
    explain: bool
    known_sites: DataFrame | None
    previous: Evidence | None

    def build_indexer(self) -> PageIndexer:
        """Return the reader of the index that `predict` takes."""
        return PageIndexer(self.settings, keep=tuple(self.keep))

    def predict(self, index: PageIndex, tally: Tally) -> tuple[Predictions, Evidence]:
        """Return the predictions, and the evidence for a later run.

        Args:
            index: The input.
            tally: Counts the selected pages that cannot be parsed. They keep their rows.
        """
        passthrough = index.parquet_passthrough
        pages = self._select_input_columns(index.rows, ())
        add_passthrough = partial(self._join_passthrough, passthrough) if passthrough else None
        passthrough_rows = self.select_passthrough_rows(index) if self.per_site else pages
        sample = self._build_sample(replace(index, rows=pages), passthrough_rows)
        for reason, page_count in sample.failure_counts.items():
            tally.add_degraded(reason, page_count)
        if sample.failure_counts:
            reasons = Tally(rejected=sample.failure_counts).format_reasons()
            log_note(f"Some pages cannot be parsed, and are predicted from the rest of their sites: {reasons}.")
        origins, metrics = predict_origins(self.scorer, sample, self.settings, self.explain)
        site_predictions = predict_sites(origins, sample.has_tenants)

        report_data = {}
        if self.per_site or self.previous:
            previous_countries = self.previous.countries if self.previous else None
            sites = join_to_sites(sample.statistics, site_predictions, previous_countries)
            rows = groups = coalesce_if_small(cache_frame(sites), sample.origin_count)
        if self.previous:
            change_counts, report_data["changes"] = find_changes(rows)
            metrics |= change_counts
        if not self.per_site:
            output_pages = pages if passthrough else self.select_passthrough_rows(index)
            rows = join_to_pages(sample.resolver.add_units(output_pages), origins, add_passthrough)
            unit_counts = count_pages_by_unit(sample.resolver.add_units(coalesce_if_small(pages, index.page_count)))
            groups = coalesce_if_small(cache_frame(join_to_pages(unit_counts, origins)), sample.origin_count)
        byte_count = passthrough.byte_count if passthrough and not self.per_site else None
        predictions = Predictions(rows, groups.drop(PASSTHROUGH), metrics, report_data, byte_count)
        return predictions, Evidence(sample.statistics, sample.pages, site_predictions, sample.page_hashes)

    def select_passthrough_rows(self, index: PageIndex) -> DataFrame:
        """Return the rows of `index`, with the columns that `keep` names in `PASSTHROUGH`."""
        if index.parquet_passthrough:
            return self._join_passthrough(index.parquet_passthrough, self._select_input_columns(index.rows, ()))
        keep = () if index.page_count == 0 else self.keep  # an empty input has no columns
        return self._select_input_columns(index.rows, keep)

    def _select_input_columns(self, pages: DataFrame, keep: Sequence[str]) -> DataFrame:
        passthrough_struct = self._build_passthrough_struct(pages, keep)
        has_no_features = lacks_features(pages, COUNTRY_TASK).alias(LACKS_FEATURES)
        return pages.select(*FEATURE_SCHEMA.names, *INDEX_SCHEMA.names, has_no_features, *passthrough_struct)

    def _join_passthrough(self, passthrough: ParquetPassthrough, pages: DataFrame) -> DataFrame:
        rows = passthrough.join_to(pages)
        return rows.select(*pages.columns, *self._build_passthrough_struct(rows, self.keep))

    def _build_passthrough_struct(self, pages: DataFrame, keep: Sequence[str]) -> list[Column]:
        return build_passthrough_struct(pages, keep, HISTORY_COLUMNS if self.per_site else ())

    def _build_sample(self, index: PageIndex, passthrough_rows: DataFrame) -> SiteSample:
        previous = self.previous
        if previous and not (self.per_site and self.keep):
            previous = replace(previous, statistics=previous.statistics.drop(PASSTHROUGH))
        with log_stage("select and parse pages"):
            tlds = self.scorer.resolving_tlds
            return SiteSample.build(index, tlds, self.settings, self.known_sites, previous, passthrough_rows)
