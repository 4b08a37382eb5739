"""`tweets predict`: locate each user with the built-in model, a stored model, or CBD trained on the input."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.jobs.options import Options
from wherefrom.jobs.previous import find_previous_output
from wherefrom.jobs.tweets.report_data import add_report_data
from wherefrom.modeling.totals import Grouping, measure_kept_shares
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_note, log_stage
from wherefrom.runtime.spark.threads import use_job_threads
from wherefrom.runtime.writers.tables import write_rows
from wherefrom.runtime.writers.totals import Total, write_totals
from wherefrom.tweets import api, summaries
from wherefrom.tweets.corpus.files import read_corpus
from wherefrom.tweets.incremental.scorer import IncrementalScorer
from wherefrom.tweets.incremental.state import INPUT_USERS_KEY
from wherefrom.tweets.predictions import Predictions
from wherefrom.tweets.total_summaries import summarize_totals


def main(run: Run, options: Options) -> None:
    """Write the predictions and their totals to the output directory of `run`, as `options` specifies."""
    model = _load_stored_model(run, options)
    method = options.method or api.POOLED
    if model is not None:
        run.settings = model.settings
        method = model.method
    api.validate_options(method, options.min_confidence, options.explain, options.level, options.drop_unsure)
    if options.previous:
        api.validate_stores_state(method)
    uses_builtin = model is None and method == api.POOLED
    if uses_builtin and not run.settings.tweet_signals.builtin:
        raise UserError("tweet_signals.builtin is false, so there is no model to apply. Train one, and give --model.")

    per = options.per or "user"
    grouping = Grouping(options.totals_by, options.weight)
    api.validate_grouping(grouping, per)
    areas = api.read_areas(run.spark, method, options.areas)
    previous = find_previous_output(run, options)
    run.accepts_empty_input = bool(options.previous)  # a scheduled run must write an output for the next one
    corpus = read_corpus(
        run,
        run.inputs,
        [*options.keep, *grouping.input_columns],
        history=per == "post",
        text_only=api.get_method_spec(method).is_text_only,
        exclude_users=options.exclude_users,
    )
    users = corpus.users
    run.metrics |= corpus.metrics
    if per != "user" or options.drop_unsure:
        run.metrics[INPUT_USERS_KEY] = users.count()
    if model is None:
        with log_stage("train"):
            model = api.builtin(run.spark, run.settings) if uses_builtin else api.fit(users, method, run.settings)
    scorer = model.build_scorer(previous, corpus.count_notices) if method == api.POOLED else None
    with log_stage("predict"):
        predictions = model.compute_predictions(
            users, per, options.keep, options.explain, grouping, areas, options.topic, scorer
        )
        predictions.points.count()  # fills the cache that all threads read
    # Each of these steps leaves a core idle while Spark plans its queries, or while one task writes a file.
    with use_job_threads(run.spark) as submit:
        totals_future = submit(predictions.compute_totals)
        with log_stage("predict"):
            rows = _write_predictions(run, options, predictions, per)
        # The state has the predictions that a threshold withholds, so with one it is written only on request.
        state_future = None
        if scorer and (options.previous or not options.min_confidence):
            _record_reuse(run, scorer)
            # After the rows, whose writer measures and renames the files below the output.
            state_future = submit(scorer.write_state, run.output_directory)
        _add_report_data(run, users, rows, predictions)
        with log_stage("totals"):
            _write_totals(run, options, predictions, totals_future.result())
        if options.drop_unsure:  # after the notes of the totals, so that their order is fixed
            _log_dropped_rows(run, options, predictions, per)
        if state_future:
            with log_stage("write state"):
                state_future.result()


def _load_stored_model(run: Run, options: Options) -> api.Model | None:
    """Return the model that --model names, or None without that option."""
    if not options.stored_model:
        return None
    model = api.load(run.spark, options.stored_model, run.settings)
    if options.method not in (None, model.method):
        raise UserError(f"{options.model} is a {model.method} model, not {options.method}. Remove --method.")
    return model


def _record_reuse(run: Run, scorer: IncrementalScorer) -> None:
    """Add to the metrics and the counts of `run` what `scorer` has reused of --previous."""
    if scorer.metrics:
        run.metrics["previous"] = scorer.metrics
    if scorer.changes:
        run.counts.move_to_history(Tally(used=scorer.changes.earlier_posts))


def _add_report_data(run: Run, users: DataFrame, rows: DataFrame, predictions: Predictions) -> None:
    """Add the map, the clusters and the confidences of the output `rows` to `run.report_data`."""
    add_report_data(run, users, rows, predictions.fitted)
    for name in ("countries", "regions", "cities"):  # counted rows would inflate the most probable places
        run.report_data.pop(name, None)
    predicted_points = predictions.points.where(~F.col("is_geotag"))
    run.report_data |= summaries.summarize_confidence(predictions.rows.join(predicted_points, "key"))


def _write_totals(run: Run, options: Options, predictions: Predictions, totals: list[Total]) -> None:
    """Write `totals`, and add them to the metrics and the report data of `run`."""
    grouping = predictions.grouping
    write_totals(run.storage, run.output_directory, grouping.select_written_totals(totals), grouping.totals_by)
    if options.min_confidence:
        kept_weights = predictions.sum_kept_weights(options.min_confidence, options.level)
        run.metrics["kept_by_country"] = measure_kept_shares(kept_weights, totals, "country")
    run.report_data |= summarize_totals(totals, predictions.place_sums.sums, grouping, predictions.areas)


def _write_predictions(run: Run, options: Options, predictions: Predictions, per: str) -> DataFrame:
    """Write the output rows, record their counts in `run.metrics`, and return them."""
    rows = predictions.to_rows(options.min_confidence, options.level, options.drop_unsure)
    rows = write_rows(rows, run.output_directory, options.format, options.partition_by)
    row_counts = rows.agg(F.count("*").alias(f"{per}s"), F.count("lat").alias("located"))
    run.metrics |= row_counts.collect()[0].asDict()
    run.metrics |= predictions.fitted.metrics
    return rows


def _log_dropped_rows(run: Run, options: Options, predictions: Predictions, per: str) -> None:
    dropped_count = predictions.rows.count() - run.metrics["located"]
    if dropped_count:
        log_note(f"{dropped_count:,} {per}s are left out: their confidence is below {options.min_confidence}.")
