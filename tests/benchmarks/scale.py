"""Ten times the input, and skew, in 2 GB of heap: .venv/bin/python tests/benchmarks/scale.py [CASE ...]

`extract`, `pages`, `features` and `rows` take the size of the smaller input, as in `extract=200000`.
"""

import pandas as pd
import synthetic_inputs
from measuring import DATA, GEOTEXT, MODEL, OUT, WORK, run_cases, run_wherefrom

from wherefrom.geo.sphere import compute_haversine_km
from wherefrom.pages.features.extraction import PAPER_FEATURES

POST_COUNTS = 2_000_000, 20_000_000
PAGE_COUNT = 10_000
ROW_COUNT = 5_000_000
DEV, TEST = (DATA / f"tweets/geotext/{name}.tsv.gz" for name in ("dev", "test"))
CBD = "--method", "cbd-knn"


def time_command(command, source, *options):
    run = run_wherefrom("--driver-memory", "2g", *command.split(), source, *options)
    print(f"{command} {source.name}: {run}\n  {run.record['seconds']} {run.record['notes']}", flush=True)
    return run


def print_time_ratio(first, second):
    print(f"  the second takes {second.seconds / first.seconds:.1f} times as long", flush=True)


def compare_post_sizes(command, *options, sizes=POST_COUNTS, **shape):
    print_time_ratio(
        *(time_command(command, synthetic_inputs.generate_table_posts(size, **shape), *options) for size in sizes)
    )


def measure_extract(size=POST_COUNTS[0]):
    compare_post_sizes("tweets extract", *OUT, sizes=(size, 10 * size))


def measure_cbd():
    compare_post_sizes("tweets predict", *CBD, *OUT)


def measure_pooled():
    compare_post_sizes("tweets predict", *OUT, sizes=(400_000, 4_000_000))


def measure_train():
    """Every user is geotagged, so the larger input fills the capped sample."""
    compare_post_sizes("tweets train", *MODEL, sizes=(200_000, 2_000_000), geotagged_every=1)


def measure_evaluate():
    run_wherefrom("tweets", "train", DEV, *GEOTEXT, *MODEL)
    compare_post_sizes("tweets evaluate", *MODEL, *OUT, sizes=(200_000, 2_000_000))


def measure_tune():
    compare_post_sizes("tweets tune", "--set", "tune.max_clusters=16", *MODEL, sizes=(200_000, 2_000_000))


def measure_pages(page_count=PAGE_COUNT):
    sizes = page_count, 10 * page_count
    print_time_ratio(*(time_command("pages predict", synthetic_inputs.generate_archives(size), *OUT) for size in sizes))


def measure_features(page_count=PAGE_COUNT):
    sizes = page_count, 10 * page_count
    tables = [WORK / f"features-{size}" for size in sizes]
    print_time_ratio(
        *(
            time_command(
                "pages extract",
                synthetic_inputs.generate_archives(size),
                "--labels",
                synthetic_inputs.generate_labels(size),
                "--output",
                table,
            )
            for size, table in zip(sizes, tables, strict=True)
        )
    )
    for command, *options in (("pages train", *MODEL), ("pages evaluate", "--folds", 3, "--repeats", 1, *OUT)):
        print_time_ratio(*(time_command(command, table, *options) for table in tables))


def measure_rows(row_count=ROW_COUNT):
    sizes = row_count, 10 * row_count
    task = "--features", ",".join(PAPER_FEATURES), "--label", "label"
    print_time_ratio(
        *(time_command("pages count", synthetic_inputs.generate_feature_rows(size), *task, *OUT) for size in sizes)
    )


def measure_skew():
    """Each takes as many records as the smaller input of `cbd` or `pages`."""
    time_command("tweets predict", synthetic_inputs.generate_table_posts(POST_COUNTS[0], skewed=True), *CBD, *OUT)
    time_command("tweets predict", synthetic_inputs.generate_table_posts(POST_COUNTS[0], skewed=True), *OUT)
    time_command("pages predict", synthetic_inputs.generate_archives(PAGE_COUNT, skewed=True), "--per", "site", *OUT)


def measure_neighbours():
    """Compare the bounded search with the exact one, at bounds low enough to affect real users."""
    run_wherefrom("tweets", "train", DEV, *GEOTEXT, *CBD, *MODEL)
    exact = None
    for entries in (4_000_000, 40_000, 10_000):
        run = time_command(
            "tweets evaluate", TEST, *GEOTEXT, "--set", f"tweets.max_searched_entries={entries}", *MODEL, *OUT
        )
        points = pd.read_parquet(OUT[1]).sort_values("user_id")[["lat", "lon"]].to_numpy().T
        exact = points if exact is None else exact
        recall = (compute_haversine_km(*points, *exact) < 0.001).mean()
        print(f"  {entries:,} entries: recall {recall:.1%}, {run.record['metrics']['acc_161']:.1%} within 161 km")


def measure_solvers():
    for setting in ("tweets.max_terms=5000", "tweets.max_liblinear_entries=1000"):
        time_command(
            "tweets train", DEV, *GEOTEXT, *CBD, "--set", "tweets.max_spark_terms=5000", "--set", setting, *MODEL
        )
        metrics = run_wherefrom("tweets", "evaluate", TEST, *GEOTEXT, *MODEL, *OUT).record["metrics"]
        print(f"  {setting}: {metrics['acc_161']:.1%} within 161 km", flush=True)


CASES = {
    "extract": measure_extract,
    "cbd": measure_cbd,
    "pooled": measure_pooled,
    "train": measure_train,
    "evaluate": measure_evaluate,
    "tune": measure_tune,
    "pages": measure_pages,
    "features": measure_features,
    "rows": measure_rows,
    "skew": measure_skew,
    "neighbours": measure_neighbours,
    "solvers": measure_solvers,
}

if __name__ == "__main__":
    run_cases(CASES)
