"""A crash in native code rejects one record. `sitecustomize` injects the crashes into new interpreters."""

import gzip
import json
import multiprocessing
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from samples import DEFAULTS, read_with, write_json_lines

from wherefrom.pages.local import locate_pages
from wherefrom.pages.readers.files import PageReader
from wherefrom.pages.readers.index import FAILURE, PageIndexer, read_selected_pages
from wherefrom.runtime import isolation
from wherefrom.runtime.errors import RunError
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.storage.sources import Source

SITECUSTOMIZE_SOURCE = """
import ctypes, os
import fastwarc.stream_io, pycld2

def detect(text, original=pycld2.detect, **options):
    if "SEGFAULT" in text:
        ctypes.string_at(0)
    if "ABORT" in text:
        os.abort()
    if "MEMORY" in text:
        raise MemoryError
    return original(text, **options)

pycld2.detect = detect
fastwarc.stream_io.BrotliReader = lambda stream: os.abort()
"""
CRASH_MARKER_BY_ID = {3: "SEGFAULT", 4: "ABORT", 19: "SEGFAULT"}
PAGES = [
    {
        "id": index,
        "url": f"http://site{index}.de/",
        "text": f"Guten Tag aus der Stadt {CRASH_MARKER_BY_ID.get(index, '')}",
    }
    for index in range(20)
]
VALID_URLS = [page["url"] for page in PAGES if page["id"] not in CRASH_MARKER_BY_ID]


@pytest.fixture
def injected_crashes(tmp_path, monkeypatch):
    directory = tmp_path / "injection"
    directory.mkdir()
    (directory / "sitecustomize.py").write_text(SITECUSTOMIZE_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
    isolation._CLIENT.stop_server()
    yield
    isolation._CLIENT.stop_server()


def build_gzip_response_record(declared_encoding):
    header = b"WARC/1.1\r\nWARC-Type: response\r\nWARC-Target-URI: http://a.de/\r\nContent-Type: application/http\r\n"
    response = b"HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\n\r\n" % declared_encoding
    response += gzip.compress(b"<html lang=de>")
    return header + b"Content-Length: %d\r\n\r\n%s\r\n\r\n" % (len(response), response)


def test_parser_crash_affects_one_record(injected_crashes, tmp_path):
    path = write_json_lines(tmp_path / "pages.jsonl", PAGES)
    rows, tally = read_with(PageReader(DEFAULTS, with_clues=False), path)
    assert [row["url"] for row in rows] == VALID_URLS
    assert tally.rejected == {"parser_crash": 3}
    rows, tally = read_with(PageReader(DEFAULTS, with_clues=False, keep=["id"]), path)
    assert [row["tld"] for row in rows] == ["de"] * 20
    assert tally.degraded == {"parser_crash": 3}


@pytest.mark.slow
@pytest.mark.no_spark
def test_parser_crash_in_second_pass_affects_one_page(injected_crashes, tmp_path):
    source = Source.from_local_path(write_json_lines(tmp_path / "pages.jsonl", PAGES[:4]))
    (index_rows,) = filter(len, PageIndexer(DEFAULTS)(source, Tally()))
    parsed_rows = read_selected_pages(source, index_rows, DEFAULTS)
    assert parsed_rows[FAILURE].to_pylist() == [None, None, None, "parser_crash"]
    assert parsed_rows["language"].to_pylist() == ["de", "de", "de", None]


def test_decoder_crash_affects_one_record(injected_crashes, tmp_path):
    path = tmp_path / "pages.warc"
    path.write_bytes(build_gzip_response_record(b"br") + build_gzip_response_record(b"gzip"))
    rows, tally = read_with(PageReader(DEFAULTS, with_clues=False), path)
    assert [row["lang"] for row in rows] == ["de"]
    assert tally.rejected == {"parser_crash": 1}


def test_locate_pages_survives_crash_and_raises_memory_error(injected_crashes):
    predictions = locate_pages(pd.DataFrame(PAGES))
    assert predictions.url.dropna().to_list() == VALID_URLS
    with pytest.raises(MemoryError):
        locate_pages(pd.DataFrame({"url": ["a.de"], "text": "MEMORY " * 9}))


def test_self_test_crash_fails_run():
    with pytest.raises(RunError, match="on valid input"):
        isolation.map_isolated(sys.exit, [1], self_test=os.abort)
    assert isolation.map_isolated(sorted, [2, 1], self_test=int) == [1, 2]


def test_forked_caller_gets_separate_worker():
    sort_isolated = partial(isolation.map_isolated, sorted, self_test=int)
    assert sort_isolated([2, 1]) == [1, 2]
    batches = [[index, 0] for index in range(50)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(sort_isolated, batches) == list(map(sorted, batches))
    assert sort_isolated([4, 3]) == [3, 4]


def test_deep_shadow_root_is_parsed():
    html = "<div>" * 600 + "<template shadowrootmode=open>x"
    predictions = locate_pages(pd.DataFrame({"url": ["a.de"], "html": [html]}))
    assert predictions.country.to_list() == ["DE"]


@pytest.mark.slow
def test_predict_command_finishes_despite_crashes(injected_crashes, tmp_path):
    path = write_json_lines(tmp_path / "pages.jsonl", PAGES)
    launcher = Path(__file__).parents[2] / "spark-submit.sh"
    output_directory = tmp_path / "countries"
    subprocess.run([launcher, "pages", "predict", path, "--output", output_directory, "--keep", "*"], check=True)
    assert pq.read_table(output_directory)["country"].to_pylist() == ["DE"] * 20
    run_record = json.loads((output_directory / "_run.json").read_text())
    assert run_record["counts"]["degraded"] == {"parser_crash": 3}
