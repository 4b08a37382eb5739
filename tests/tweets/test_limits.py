"""Pathological and random values up to the record size limit, read in a process with resource limits."""

import random
import re
import resource
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from samples import DEFAULTS, read_posts, write_json_lines

from wherefrom.tweets.corpus.in_memory import build_documents_from_table
from wherefrom.tweets.mentions import extract_mentioned_handles
from wherefrom.tweets.readers.geotags.parsing import MAX_VALUE_LENGTH
from wherefrom.tweets.readers.table_columns import COLUMN_ALIASES

PATTERNS = (
    "1",
    "1.1 ",
    "1,",
    "[",
    " ",
    "ab cd ",
    "@",
    "@a.",
    "@a@",
    "<",
    "<a ",
    "lat",
    "http://a.",
    "u/",
    '"',
    "1°",
    "expanded_url",
)
FRAGMENTS = (
    *PATTERNS,
    *"(){}]>'-+.,;:/=_é\n\\",
    "POINT",
    "coordinates",
    "at://",
    "N",
    "e9",
    "&amp;",
    'href="',
    "2020-02-10T",
)
ID_COLUMNS = {"user_id_str", "post_id_str", "user_id", "post_id", "id"}
TEXT_PATTERNS = "@a.", "<a ", "http://a."
CONTEXTS = (
    {},
    {"subreddit": "a", "author": "b"},
    {"acct": "a@b.c", "content": "x"},
    {"renderedContent": "a"},
    {"bbox_coords": "1", "coords_coords": ""},
    {"username": "a", "tweet": "b", "near": "", "geo": ""},
    {"conversation_id": "1", "author.username": "a"},
)
MAX_SECONDS = 5
MAX_BYTES = 1 << 30


def generate_repetitive_posts(pattern, text_size):
    """Yield posts whose columns all repeat `pattern`, at sizes below, at and above the length limit."""
    for size in (100, 1_000, MAX_VALUE_LENGTH, 100_000):
        value = pattern * (size // len(pattern))
        columns = dict.fromkeys(COLUMN_ALIASES.keys() - ID_COLUMNS, value)
        for context in CONTEXTS:
            yield {"user_id": "a", "id": "1"} | context | columns
    for context in CONTEXTS[:3] if pattern in TEXT_PATTERNS else ():
        yield {"user_id": "a", "text": pattern * (text_size // len(pattern))} | context


def generate_random_posts(seed):
    """Yield posts whose values have a prefix, a repeated body, and a suffix that makes a regex backtrack."""
    generator = random.Random(seed)

    def generate_value():
        prefix, body, suffix = ("".join(generator.choices(FRAGMENTS, k=generator.randint(1, 4))) for _ in range(3))
        return prefix + body * (generator.choice((90, 450, MAX_VALUE_LENGTH - 60, 100_000)) // len(body)) + suffix

    for context in CONTEXTS:
        yield (
            {"user_id": "a", "id": "1"}
            | context
            | {name: generate_value() for name in sorted(COLUMN_ALIASES.keys() - ID_COLUMNS)}
        )


def main(text_size):
    """Read every generated post. The kernel kills the process if one takes over `MAX_SECONDS` of CPU time."""
    build_documents_from_table(pa.table({"text": ["a"], "geotag": ["1.5 2.5"]}), DEFAULTS)  # loads the gazetteer
    cases = {pattern: generate_repetitive_posts(pattern, text_size) for pattern in PATTERNS} | {
        seed: generate_random_posts(seed) for seed in range(15)
    }
    for pattern, posts in cases.items():
        for post in posts:
            cpu_seconds = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
            resource.setrlimit(resource.RLIMIT_CPU, (int(cpu_seconds) + 1 + MAX_SECONDS, resource.RLIM_INFINITY))
            print(repr(pattern), len(post["text"]), list(post)[:5], flush=True)
            assert (
                len(extract_mentioned_handles(build_documents_from_table(pa.Table.from_pylist([post]), DEFAULTS))) <= 1
            )
            peak_kb = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
            assert int(peak_kb) * 1024 < MAX_BYTES


@pytest.mark.slow
@pytest.mark.no_spark
def test_no_value_exceeds_cpu_or_memory_limit():
    program = f"import runpy; runpy.run_path({__file__!r})['main'](30 << 20)"
    tests = Path(__file__).parents[1]
    process = subprocess.run([sys.executable, "-c", program], cwd=tests, capture_output=True, text=True)
    assert process.returncode == 0, (process.stdout.splitlines()[-1:], process.stderr)


def test_long_value_is_truncated_and_long_id_is_rejected(tmp_path):
    posts = [{"user_id": "a", "text": "hi", "handle": "ab cd " * 20_000, "geotag": "1" * 1000}]
    rows, tally = read_posts(write_json_lines(tmp_path / "posts", [*posts, {"user_id": "b" * 3000, "text": "hi"}]))
    assert [(len(row["handle"]), row["lat"]) for row in rows] == [(320, None)]
    assert (tally.warnings, tally.rejected) == (
        {"characters_past_a_limit": 1, "unusable_geotag": 1},
        {"id_too_long": 1},
    )
