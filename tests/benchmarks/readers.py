"""The readers' speed: .venv/bin/python tests/benchmarks/readers.py [formats] [pages[=ROWS]] [posts[=ROWS]]

formats: each reader in this process, on a real sample and on that sample repeated.
pages, posts: the same rows in 16 files, in one, and in thousands, through the command line.
"""

import bz2
import json
import re
import time
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import synthetic_inputs
from measuring import DATA, OUT, WORK, run_cases, run_wherefrom

from wherefrom.pages.readers.files import PageReader
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import load_settings
from wherefrom.runtime.storage.sources import Source
from wherefrom.tweets.readers.files import PostReader

LARGE_BYTES = 20 << 20
PLATFORMS = DATA / "tweets/platforms"


def repeat_bytes(content):
    return content * (LARGE_BYTES // len(content) + 1)


def repeat_lines(content):
    return repeat_bytes(content.rstrip() + b"\n")


def repeat_csv_rows(content):
    header, body = content.split(b"\n", 1)
    return header + b"\n" + repeat_lines(body)


def repeat_as_json_lines(content):
    return repeat_lines(json.dumps(json.loads(content)).encode())


def repeat_array_items(content):
    """Return `content` with the items of its last array repeated."""
    start = list(re.finditer(rb'^[^\[{]*\[|"orderedItems":\[', content))[-1].end()
    end = content.rindex(b"]")
    return content[:start] + repeat_bytes(content[start:end] + b",") + content[start:]


def repeat_parquet_rows(content):
    table, sink = pq.read_table(pa.BufferReader(content)), pa.BufferOutputStream()
    pq.write_table(pa.concat_tables([table] * (LARGE_BYTES // table.nbytes + 1)), sink)
    return sink.getvalue().to_pybytes()


SAMPLES = {
    "X API v1.1": (DATA / "tweets/formats/v1-extended.json", repeat_lines),
    "X API v2": (DATA / "tweets/formats/v2-pages.jsonl.gz", lambda compressed: compressed * 30),
    "X archive": (PLATFORMS / "x-archive/data/tweets.js", repeat_array_items),
    "Zeeschuimer": (PLATFORMS / "x-graphql/zeeschuimer-2023.ndjson", repeat_lines),
    "twscrape": (PLATFORMS / "x-graphql/twscrape-raw_search.json", repeat_as_json_lines),
    "snscrape": (PLATFORMS / "snscrape/tweets-2021.jsonl", repeat_lines),
    "twint": (PLATFORMS / "twint/2022.csv", repeat_csv_rows),
    "academictwitteR": (PLATFORMS / "academictwitteR/data_1399524961891532805.json", repeat_array_items),
    "Jetstream": (PLATFORMS / "bluesky/jetstream-2026.jsonl", repeat_lines),
    "Bluesky API": (PLATFORMS / "bluesky/twitwi-bluesky-posts.json", repeat_array_items),
    "minet": (PLATFORMS / "bluesky/twitwi-bluesky-posts-export.csv", repeat_csv_rows),
    "Mastodon": (PLATFORMS / "mastodon/stream.jsonl", repeat_lines),
    "Mastodon archive": (PLATFORMS / "mastodon/archive/outbox.json", repeat_array_items),
    "Reddit dump": (PLATFORMS / "reddit/GermanRap_comments_small.zst", lambda compressed: compressed * 15),
    "Parquet": (DATA / "tweets/reddit-2020.parquet", repeat_parquet_rows),
    "WARC": (min((DATA / "pages/sites").iterdir()), lambda compressed: compressed * 2),
}


def time_reader(reader, path):
    """Return the number of records that `reader` reads from `path`, and the CPU seconds."""
    tally, start_time = Tally(), time.process_time()
    tally.add_used(sum(map(len, reader(Source.from_local_path(path), tally))))
    return tally.read, time.process_time() - start_time


def measure_formats():
    settings = load_settings()
    for name, (path, enlarge) in SAMPLES.items():
        reader = PageReader(settings, with_clues=False) if name == "WARC" else PostReader(settings)
        (large := WORK / path.name).write_bytes(enlarge(path.read_bytes()))
        time_reader(reader, path)  # loads what it needs
        small_count, small_seconds = time_reader(reader, path)
        large_count, seconds = time_reader(reader, large)
        rates = f"{large_count / seconds:9,.0f} records/s, {large.stat().st_size / seconds / 1e6:4.0f} MB/s"
        print(f"{name:17}{small_count:7,} records in {small_seconds:5.3f} s;{large_count:8,} at {rates}", flush=True)
        large.unlink()


@cache
def build_texts(size):
    """Return `size` copies of real texts, each with a unique word, on a unique site under the original's TLD."""
    real = pq.read_table(DATA / "pages/open-web/text.parquet", columns=["url", "text"]).to_pylist()
    copies = ((number, real[number * 37 % len(real)]) for number in range(size))
    suffix = re.compile(r"\.(\w+)(?:[:/]|$)")
    return pa.Table.from_pylist(
        [
            {"url": f"http://site{n}.{(suffix.findall(page['url']) or ['com'])[0]}/", "text": f"{page['text']} w{n:x}"}
            for n, page in copies
        ]
    )


def _write_texts(size, file_count, directory, _):
    for number, numbers in enumerate(np.array_split(np.arange(size), file_count)):
        pq.write_table(build_texts(size).slice(numbers[0], len(numbers)), directory / f"{number:05}.parquet")


def _write_posts(size, file_count, directory, _):
    posts_json = bz2.decompress((DATA / "tweets/iowa-2017.jsonl.bz2").read_bytes()).splitlines(keepends=True)
    for number, numbers in enumerate(np.array_split(np.arange(size), file_count)):
        (directory / f"{number:05}.jsonl").write_bytes(b"".join(posts_json[index] for index in numbers))


def measure_layouts(command, write, size, max_file_count):
    runs = {}
    for file_count in (16, 1, max_file_count):
        directory = synthetic_inputs.build_input_directory(
            f"{command[0]}-{size}-in-{file_count}", partial(write, size, file_count), [0]
        )
        runs[file_count] = run = run_wherefrom(*command, directory, *OUT)
        reading = sum(seconds for stage, seconds in run.record["seconds"].items() if stage.startswith(("read", "list")))
        ratio = run.seconds / runs[16].seconds
        print(
            f"{size:,} in {file_count:,} files: {run}, of which {reading:.1f} s to list and read; {ratio:.2f}",
            flush=True,
        )


def measure_pages(size=100_000):
    measure_layouts(("pages", "predict"), _write_texts, size, size // 20)


def measure_posts(size=20_000):
    measure_layouts(("tweets", "extract"), _write_posts, size, size)


CASES = {
    "formats": measure_formats,
    "pages": measure_pages,
    "posts": measure_posts,
}

if __name__ == "__main__":
    run_cases(CASES)
