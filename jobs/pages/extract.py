"""`pages extract`: write one row of features for each page."""

from pyspark.sql import functions as F

from wherefrom.jobs.options import Options
from wherefrom.jobs.pages.reading import read_pages
from wherefrom.runtime.readers.frames import select_passthrough_columns
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_note, log_stage
from wherefrom.runtime.spark.frames import count_by_column
from wherefrom.runtime.writers.tables import write_rows

ACCEPTS_EMPTY_INPUT = True  # a scheduled run with no records must still write an output for the next run


def main(run: Run, options: Options) -> None:
    """Write the features of the inputs of `run`, with the passthrough columns in `options`."""
    pages = read_pages(run, options)
    if run.counts.used:  # an empty input has no columns to pass through
        passthrough_columns = select_passthrough_columns(pages, options.keep, frame_columns=pages.columns)
        fields = [column.alias(name) for name, column in passthrough_columns.items()]
        if fields:
            pages = pages.withColumn(PASSTHROUGH, F.struct(*fields))
    with log_stage("write"):
        pages = write_rows(pages, run.output_directory)
        licence_counts = count_by_column(pages.dropna(subset="licence"), "licence")
    run.metrics |= {"pages": run.counts.used, "licences": licence_counts}
    if licence_counts:
        descriptions = [f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in licence_counts.items()]
        log_note(f"Licences: {', '.join(descriptions)}.")
