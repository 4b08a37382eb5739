"""`pages train`: fit a model on labelled pages."""

from pyspark.sql import DataFrame

from wherefrom.jobs.options import Options
from wherefrom.jobs.pages.reading import build_network, read_pages, resolve_task
from wherefrom.pages import api
from wherefrom.pages.methods import DEFAULT_METHOD
from wherefrom.pages.task import Task
from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_stage


def main(run: Run, options: Options) -> None:
    """Write a model fitted on the inputs of `run`, with the method in `options`."""
    method = options.method or DEFAULT_METHOD
    task = resolve_task(run, options)
    api.validate_method(method, task)
    pages: DataFrame | api.PageCounts
    if _can_reuse_counts(run, options, task):
        pages = api.PageCounts.load(run.spark, run.inputs.stored[0].path)
        run.counts.add_used(pages.row_count)
    else:
        pages = read_pages(run, options, task, method)
    model = api.fit(pages, method, run.settings, task=task, tally=run.counts)
    with log_stage("write"):
        model.save(run.output_directory)
    run.metrics |= {"sites": run.counts.used} | model.classifier.metrics


def _can_reuse_counts(run: Run, options: Options, task: Task) -> bool:
    """Return whether the only input is stored counts of `task`, which no side table changes."""
    if len(run.inputs.stored) != 1 or run.inputs.files:
        return False
    if options.labels or build_network(options).supplied_features:
        return False
    stored = run.inputs.stored[0]
    return stored.kind == "page-counts" and api.PageCounts.read_task(run.spark, stored.path) == task
