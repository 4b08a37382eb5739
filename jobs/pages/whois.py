"""`pages whois`: look up the registrant of each domain, and of each address outside the delegation files."""

from pyspark.sql import DataFrame

from wherefrom.jobs.options import Options
from wherefrom.jobs.pages.reading import build_network
from wherefrom.pages.bayes.page_counts import PageCounts
from wherefrom.pages.readers.frames import read_features
from wherefrom.pages.whois.lookup import look_up_names, select_lookup_names
from wherefrom.runtime.errors import RunError, UserError
from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_note, log_stage
from wherefrom.runtime.spark.engine import cache_frame
from wherefrom.runtime.spark.frames import count_by_column
from wherefrom.runtime.writers.tables import write_rows


def main(run: Run, options: Options) -> None:
    """Write a table of domain, country, status and date for the pages in the input.

    Args:
        run: The inputs, settings and output directory.
        options: The parsed command line. `whois` is a previous output whose unexpired rows are reused.
    """
    previous_table = _read_previous_table(run, options.whois) if options.whois else None
    with run.count_separately() as page_counts:
        pages = read_features(run, run.inputs, with_clues=False, load_counts=PageCounts.load)
    run.counts.merge(page_counts.copy_rejections())

    delegations = build_network(options).load_delegations(run)
    names = cache_frame(select_lookup_names(pages, delegations))
    table = look_up_names(run, names, previous_table, options.allow_private)
    has_results = run.counts.used or "still_fresh" in run.counts.skipped
    if not has_results and previous_table is None:
        raise RunError(f"No registry responded: {run.counts.format_reasons()}. Check the network, and run again.")

    with log_stage("write"):
        table = write_rows(table, run.output_directory)
    run.metrics |= count_by_column(table, "status")
    log_note(f"The records are the domains and addresses of {page_counts.used:,} pages.")


def _read_previous_table(run: Run, path: str) -> DataFrame:
    output_kinds = [stored_output.kind for stored_output in run.find_inputs(path).stored]
    if output_kinds != ["whois"]:
        raise UserError(f"{path} is not an output of `pages whois`. Pass the previous run's output, or omit --whois.")
    return run.read_stored_table(path)
