"""wherefrom beside each baseline, on the same input and cores: .venv/bin/python tests/benchmarks/speed.py [CASE ...]"""

import re
import sys
from pathlib import Path
from statistics import median

import pandas as pd
import pyarrow as pa
import synthetic_inputs
from measuring import (
    DATA,
    GEOTEXT,
    MODEL,
    OUT,
    WORK,
    measure_command,
    measure_rate,
    run_baseline,
    run_cases,
    run_wherefrom,
)

from wherefrom.geo.sphere import compute_haversine_km
from wherefrom.pages.features.extraction import PAPER_FEATURES


def measure_training():
    dev, test = (DATA / f"tweets/geotext/{name}.tsv.gz" for name in ("dev", "test"))
    actual = run_wherefrom("tweets", "train", dev, *GEOTEXT, "--method", "cbd-knn", *MODEL)
    baseline = run_baseline("spark_ml", dev, test)
    baseline.seconds -= baseline.result["scoring_seconds"]
    svm_ratio = baseline.result["svm_seconds"] / actual.record["seconds"]["SVM"]
    accuracy = run_wherefrom("tweets", "evaluate", test, *GEOTEXT, *MODEL, *OUT).record["metrics"]["acc_161"]
    print(f"cbd-knn training: {actual}, {accuracy:.1%} within 161 km")
    print(f"Spark ML: {baseline}, {baseline.result['acc_161']:.1%}")
    print(f"  ratio {baseline.seconds / actual.seconds:.1f}, SVM stage {svm_ratio:.0f}")


def measure_cbd(size=5_000_000):
    compare_with_pandas(size, 10, "--method", "cbd-knn")


def measure_pooled(size=5_000_000):
    compare_with_pandas(size, 100)


def compare_with_pandas(size, geotagged_every, *options):
    directory = synthetic_inputs.generate_json_posts(size, geotagged_every)

    def describe_accuracy(path):
        rows = pd.read_parquet(path)
        rows = rows[rows.source != "geotag"] if "source" in rows else rows
        truth = synthetic_inputs.sample_homes(
            rows.user_id.astype(int).to_numpy(), size // synthetic_inputs.POSTS_PER_USER
        )
        share = (compute_haversine_km(rows.lat, rows.lon, *truth.T) <= 161).mean()
        return f"{len(rows):,} users, {share:.1%} near their synthetic home"

    tenth_directory = synthetic_inputs.generate_json_posts(size // 10, geotagged_every)
    tenth = run_wherefrom("tweets", "predict", tenth_directory, *options, *OUT)
    actual = run_wherefrom("tweets", "predict", directory, *options, *OUT)
    print(f"a tenth of the posts: {tenth}; all take {actual.seconds / tenth.seconds:.1f} times as long")
    print(
        f"{size:,} posts {' '.join(options)}: {actual}, {describe_accuracy(OUT[1])}\n  {actual.record['seconds']}",
        flush=True,
    )
    baseline = run_baseline("pandas_cbd", directory, WORK / "baseline.parquet")
    print(f"pandas: {baseline}, {describe_accuracy(WORK / 'baseline.parquet')}")
    print(f"  ratio {baseline.seconds / actual.seconds:.2f}", flush=True)


def measure_night(user_count=100_000):
    """The nightly recipe: a first night, then one on which 1% of the users have a new post."""
    size = user_count * synthetic_inputs.POSTS_PER_USER
    history = synthetic_inputs.generate_table_posts(size, geotagged_every=100)
    new_posts = synthetic_inputs.generate_night_posts(size)
    run_wherefrom("tweets", "extract", history, "--output", WORK / "users-1")
    first = run_wherefrom("tweets", "predict", WORK / "users-1", *OUT)
    print(f"first night of {user_count:,} users: {first}\n  {first.record['seconds']}", flush=True)
    merge = run_wherefrom("tweets", "extract", WORK / "users-1", new_posts, "--output", WORK / "users-2")
    second = run_wherefrom("tweets", "predict", WORK / "users-2", "--previous", OUT[1], *OUT)
    print(f"second night: {second}, {second.record['metrics']['previous']}\n  {second.record['seconds']}")
    print(f"  ratio {second.seconds / first.seconds:.2f}; `tweets extract` before it: {merge}", flush=True)


def measure_small_input():
    """The first 1,000 users of the sample stream, and the first predictions with no Spark."""
    lines = pa.input_stream(DATA / "tweets/stream-2019.jsonl.zst").read().splitlines(keepends=True)
    (path := WORK / "small.jsonl").write_bytes(b"".join(lines[:1000]))
    pairs = [(run_wherefrom("tweets", "predict", path, *OUT), run_baseline("count_lines", path)) for _ in range(3)]
    actual, baseline = (median(run.seconds for run in runs) for runs in zip(*pairs, strict=True))
    print(f"tweets predict: {actual:.1f} s; counting lines: {baseline:.1f} s; ratio {actual / baseline:.2f}")
    print(f"  {pairs[-1][0].record['seconds']}")
    for name, row in (
        ("locate_users", {"location": ["Leeds"]}),
        ("locate_pages", {"url": ["https://a.com/"], "text": ["Hi"]}),
    ):
        code = f"import pandas, wherefrom; wherefrom.{name}(pandas.DataFrame({row}))"
        print(
            f"{name}: {median(measure_command(sys.executable, '-P', '-c', code).seconds for _ in range(3)):.1f} s",
            flush=True,
        )


def measure_bayes(size=1_500_000):
    (rows,) = synthetic_inputs.generate_feature_rows(size).iterdir()
    task = "--features", ",".join(PAPER_FEATURES), "--label", "label"
    actual = run_wherefrom("pages", "evaluate", rows, *task, "--method", "hnb", "--repeats", 1, *OUT)
    print(f"counts, MI, CMI and 10-fold HNB: {actual}, {actual.record['metrics']['accuracy']:.2%}")
    print(f"  {actual.record['seconds']}")
    baseline = measure_command(
        "java",
        "-Xmx8g",
        "-cp",
        "/usr/share/java/weka.jar",
        "weka.classifiers.bayes.HNB",
        "-t",
        rows,
        "-x",
        10,
        "-v",
        "-o",
    )
    accuracy = re.findall(r"Correctly Classified Instances\s+\d+\s+([\d.]+)", baseline.output)[-1]
    print(f"Weka: {baseline}, {accuracy}%\n  ratio {baseline.seconds / actual.seconds:.2f}")


def measure_api():
    for post_count, page_count in ((20_000, 200), (400_000, 10_000)):
        for engine in ("classic", "connect"):
            inputs = (
                synthetic_inputs.generate_table_posts(post_count),
                synthetic_inputs.generate_table_pages(page_count),
            )
            run = measure_command(sys.executable, Path(__file__).with_name("notebook.py"), engine, *inputs)
            print(f"{engine} API on {post_count:,} posts and {page_count:,} pages: {run.result}, {run}", flush=True)


def measure_crawl():
    sys.path.append(str(Path(__file__).parents[1]))
    from web import MockWeb, build_site

    text = "<p>It was a long day, and there was little to tell of it.</p>" * 500
    with MockWeb() as net:
        net.sites |= dict.fromkeys(
            (f"s{n}.test" for n in range(2500)),
            build_site({"/": f"{text}<a href=/a></a><a href=/b></a>", "/a": text, "/b": text}),
        )

        def write_seeds(pages):
            (WORK / "seeds").write_text("\n".join(map(net.build_url, list(net.sites)[: pages // 3])))
            return WORK / "seeds"

        options = "--allow-private", *net.options, *OUT
        baseline = measure_rate("Scrapy", lambda size: run_baseline("bare_scrapy", write_seeds(size)), (300, 7500))
        measure_rate(
            "crawl", lambda size: run_wherefrom("pages", "crawl", write_seeds(size), *options), (300, 7500), baseline
        )


CASES = {
    "training": measure_training,
    "posts": measure_cbd,
    "pooled": measure_pooled,
    "night": measure_night,
    "small": measure_small_input,
    "bayes": measure_bayes,
    "api": measure_api,
    "crawl": measure_crawl,
}

if __name__ == "__main__":
    run_cases(CASES)
