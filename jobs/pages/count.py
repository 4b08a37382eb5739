"""`pages count`: count the features of labelled pages, and compute their MI and CMI."""

from wherefrom.jobs.options import Options
from wherefrom.jobs.pages.reading import read_pages, resolve_task
from wherefrom.pages import api
from wherefrom.pages.bayes.paper_tables import PaperTables
from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_stage


def main(run: Run, options: Options) -> None:
    """Write the counts of the inputs of `run`, for the task that `options` defines."""
    task = resolve_task(run, options)
    pages = read_pages(run, options, task)
    counts = api.count(pages, run.settings, task=task, tally=run.counts)
    with log_stage("write"):
        counts.save(run.output_directory)
    run.metrics |= {"sites": counts.row_count} | PaperTables.from_counts(counts.raw).metrics
