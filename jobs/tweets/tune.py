"""`tweets tune`: the CBD paper's grid search, then the refit on training and validation together."""

import pyarrow as pa

from wherefrom.jobs.options import Options
from wherefrom.jobs.tweets.report_data import add_report_data
from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_stage
from wherefrom.runtime.writers.models import save_arrays
from wherefrom.tweets import api
from wherefrom.tweets.corpus.files import read_corpus


def main(run: Run, options: Options) -> None:
    """Write the refitted model and the evaluated grid to the output directory of `run`, as `options` specifies."""
    corpus = read_corpus(run, run.inputs, history=False, text_only=True, exclude_users=options.exclude_users)
    users = corpus.users
    validation = api.read(run, options.validation, exclude_users=options.exclude_users) if options.validation else None
    method = options.method or "cbd-knn"
    with log_stage("tune"):
        model, grid = api.tune(users, validation, method, run.settings)
    with log_stage("write"):
        model.save(run.output_directory)
        points = [point._asdict() for point in grid]
        save_arrays(run.spark, run.output_directory, "grid", pa.Table.from_pylist(points))
    run.metrics |= points[0] | {"points_tried": len(points)}
    run.report_data["grid"] = points
    add_report_data(run, users, users, model.fitted)
