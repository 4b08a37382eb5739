"""`pages predict`: predict the country of each page or site."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Literal

from pyspark.sql import DataFrame

from wherefrom.jobs.options import Options
from wherefrom.jobs.pages.reading import build_network, load_model, read_pages
from wherefrom.jobs.previous import find_previous_output
from wherefrom.modeling.thresholds import validate_min_confidence
from wherefrom.modeling.total_summaries import build_time_series, describe_total
from wherefrom.modeling.totals import Grouping, measure_kept_shares
from wherefrom.pages import api
from wherefrom.pages.lookups.known import select_known_sites
from wherefrom.pages.predictions import Predictions, build_passthrough_struct, select_output_columns
from wherefrom.pages.sites.evidence import Evidence
from wherefrom.pages.summaries import PredictionSummary, find_non_us_generic_sites
from wherefrom.pages.totals import compute_totals, drop_input_columns, list_input_columns, validate_site_weights
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_note, log_stage
from wherefrom.runtime.spark.engine import cache_frame
from wherefrom.runtime.spark.frames import disable_batch_byte_limit
from wherefrom.runtime.spark.threads import use_job_threads
from wherefrom.runtime.writers.tables import write_rows
from wherefrom.runtime.writers.totals import Total, write_totals

ACCEPTS_EMPTY_INPUT = True  # a scheduled run with no records must still write an output for the next run


def main(run: Run, options: Options) -> None:
    """Write the predictions and the totals for the inputs of `run`, as `options` specifies."""
    validate_min_confidence(options.min_confidence, drop_unsure=options.drop_unsure)
    min_confidence = options.min_confidence or 0
    per: Literal["page", "site"] = "site" if options.per == "site" else "page"
    model = load_model(run, options)
    if options.labels:
        log_note(
            "--labels is not read: predictions use no label. "
            "Use `pages evaluate` to compare the two, or --known to override predictions."
        )
    known_sites = select_known_sites([api.read_known(run, path) for path in options.known])
    grouping = Grouping(options.totals_by, options.weight)
    keep = options.keep
    totals_columns = list_input_columns(grouping, keep)
    options = replace(options, keep=(*keep, *totals_columns))
    evidence = None
    if model.shares_evidence or options.previous:
        predictions, evidence = _predict_by_site(run, options, model, per, known_sites)
    else:
        predictions = _predict_by_page(run, options, model, per, known_sites)

    def write_aggregates() -> None:
        _write_totals(run, predictions, grouping, model.task.label or "country", min_confidence)
        run.report_data |= summary.report_data | predictions.report_data
        if not model.task.label:
            run.report_data["outside_their_tld"] = find_non_us_generic_sites(predictions.groups, min_confidence)

    with log_stage("write"), use_job_threads(run.spark) as submit:
        rows = drop_input_columns(predictions.rows, totals_columns, keep)
        output = select_output_columns(rows, options.min_confidence, options.drop_unsure)
        with disable_batch_byte_limit(run.spark) if evidence else nullcontext():  # the origins are scored here
            summary = PredictionSummary.from_predictions(predictions.groups, min_confidence)
        # One task writes each million rows, which leaves the other cores free.
        aggregates_future = submit(write_aggregates)
        output_count = summary.located_count if options.drop_unsure else summary.row_count
        row_count = None if options.keep and predictions.passthrough_bytes is None else output_count
        byte_count = predictions.passthrough_bytes or 0
        write_rows(output, run.output_directory, options.format, options.partition_by, row_count, byte_count)
        if evidence:  # after the rows, whose writer commits, measures and renames the files below the output
            evidence.write(run.output_directory)
        aggregates_future.result()

    run.metrics |= {f"{per}s": summary.row_count, "located": summary.located_count} | predictions.metrics
    dropped_count = summary.row_count - output_count
    if dropped_count:
        log_note(f"{dropped_count:,} {per}s are dropped: their confidence is below {options.min_confidence}.")


def _write_totals(run: Run, predictions: Predictions, grouping: Grouping, level: str, min_confidence: float) -> None:
    """Write `_totals.csv`, and give the report its totals."""
    needs_columns = bool(grouping.totals_by or grouping.weight)
    rows = predictions.rows if needs_columns else predictions.groups
    totals: list[Total] = []
    if run.counts.used or not needs_columns:  # an empty input has no columns
        totals, kept_weights = compute_totals(rows, grouping, level, min_confidence, predictions.metrics)
        if min_confidence:
            run.metrics["kept_by_country"] = measure_kept_shares(kept_weights, totals, level)
    write_totals(run.storage, run.output_directory, grouping.select_written_totals(totals), grouping.totals_by)
    overall_totals = [total for total in totals if not total.group]
    overall_weight = sum(total.expected for total in overall_totals)
    run.report_data["totals"] = [
        describe_total(total._replace(level="country"), overall_weight) for total in overall_totals
    ]
    run.report_data["series"] = build_time_series(totals, overall_totals, grouping)


def _predict_by_site(
    run: Run, options: Options, model: api.PageModel, per: Literal["page", "site"], known_sites: DataFrame | None
) -> tuple[Predictions, Evidence]:
    previous = find_previous_output(run, options)
    predictor = model.build_site_predictor(per, options.keep, options.explain, known_sites, previous)
    index = api.read_index(run, run.inputs, build_network(options), predictor)
    _validate_weights(run, options, lambda: predictor.select_passthrough_rows(index))
    with log_stage("predict"), disable_batch_byte_limit(run.spark):  # only features, and no content, reach Python
        return predictor.predict(index, run.counts)


def _predict_by_page(
    run: Run, options: Options, model: api.PageModel, per: Literal["page", "site"], known_sites: DataFrame | None
) -> Predictions:
    pages = read_pages(run, replace(options, labels=None), model.task, model.method)
    with log_stage("predict"):
        keep = options.keep if run.counts.used else ()  # an empty input has no columns
        rows = model.predict_features(pages, per, keep, options.explain, known_sites)
        _validate_weights(run, options, lambda: pages.select("site", *build_passthrough_struct(pages, keep)))
        groups = cache_frame(rows.drop(PASSTHROUGH))  # passthrough columns may hold the whole corpus
        return Predictions(rows if keep else groups, groups)


def _validate_weights(run: Run, options: Options, select_pages: Callable[[], DataFrame]) -> None:
    """Apply `validate_site_weights` to the result of `select_pages`, if the output has weighted sites."""
    if options.per == "site" and options.weight and run.counts.used:
        validate_site_weights(select_pages(), options.weight)
