"""What each option adds to a command, on a small and a large input: .venv/bin/python tests/benchmarks/options.py"""

import sys

import pandas as pd
import pyarrow.parquet as pq
import synthetic_inputs
from measuring import OUT, ROOT, WORK, measure_command, run_cases, run_wherefrom
from page_speed import PAGES_PER_SITE, generate_texts

POST_COUNTS = 2000, 100_000
PAGE_COUNTS = 1000, 20_000
_TIMED_CALL = """
import sys, time, pandas, wherefrom
rows = pandas.read_parquet(sys.argv[2])
start_time = time.monotonic()
getattr(wherefrom, sys.argv[1])(rows)
print(time.monotonic() - start_time)
"""


def write_posts(size, extension):
    """Return a file of `size` posts over 30 days."""
    posts = pq.read_table(synthetic_inputs.generate_table_posts(size, geotagged_every=100)).to_pandas()
    posts["id"] = posts["id"].astype(str)
    posts["text"] = posts["text"].str.replace(r"[\x00-\x1f]", " ", regex=True)
    posts["created_at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(posts.index % 720, unit="h")
    path = WORK / f"dated-{size}.{extension}"
    if not path.exists():
        posts.to_excel(path, index=False) if extension == "xlsx" else posts.to_parquet(path)
    return path


def measure_inspect():
    paths = [write_posts(size, extension) for extension in ("parquet", "xlsx") for size in POST_COUNTS]
    for path in (*paths, synthetic_inputs.generate_json_posts(500_000, 100)):
        print(f"inspect {path.name}: {measure_command(ROOT / 'spark-submit.sh', 'inspect', path)}", flush=True)


def measure_excel():
    for size in POST_COUNTS:
        for extension in ("parquet", "xlsx"):
            run = run_wherefrom("tweets", "extract", write_posts(size, extension), *OUT)
            print(f"extract {size:,} posts of {extension}: {run}; {run.record['seconds']}", flush=True)


def measure_totals():
    for size in POST_COUNTS:
        for options in ((), ("--areas", "us-county"), ("--totals-by", "day")):
            run = run_wherefrom("tweets", "predict", write_posts(size, "parquet"), "--per", "post", *options, *OUT)
            print(f"{size:,} posts {' '.join(options)}: {run}; {run.record['seconds']}", flush=True)


def measure_local_functions():
    inputs = [("locate_users", size, write_posts(size, "parquet")) for size in POST_COUNTS]
    inputs += [("locate_pages", size, generate_texts(size, PAGES_PER_SITE)) for size in PAGE_COUNTS]
    for name, size, path in inputs:
        run = measure_command(sys.executable, "-P", "-c", _TIMED_CALL, name, path)
        print(f"{name} on {size:,} rows: {run.result:.1f} s in the call; {run}", flush=True)


CASES = {
    "inspect": measure_inspect,
    "excel": measure_excel,
    "totals": measure_totals,
    "local": measure_local_functions,
}

if __name__ == "__main__":
    run_cases(CASES)
