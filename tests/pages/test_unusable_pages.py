"""Unusable pages are counted, and with `keep` they still have a row."""

import csv
import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import DEFAULTS, read_with, write_json_lines

from wherefrom.pages import api
from wherefrom.pages.features import batches
from wherefrom.pages.readers.files import PageReader, extract_table_features
from wherefrom.pages.readers.frames import extract_frame_features
from wherefrom.runtime.record_counts import Tally

PAGES = [
    {"id": 0, "url": "https://a.at/", "html": "<p>Servus"},
    {"id": 1, "url": "https://big.de/", "html": "<br>" * 250_001},
    {"id": 2, "url": "https://binary.fr/", "html": "\0" * 9},
    {"id": 3, "url": "no url", "html": "<p>Bonjour", "language": "fr"},
    {"id": 4, "url": None, "html": "<p>Bonjour"},
]
EXPECTED_DEGRADED = {"bad_url": 2, "binary_page": 1, "too_many_tags": 1}
EXPECTED_PREDICTIONS = [
    (0, "https://a.at/", "AT"),
    (1, "https://big.de/", "DE"),
    (2, "https://binary.fr/", "FR"),
    (3, "no url", None),
    (4, None, None),
]


def read_predictions(directory):
    rows = pq.read_table(directory).to_pylist()
    return sorted((row["id"], row["url"], row["country"]) for row in rows)


def test_unusable_page_has_url_features_with_keep(tmp_path):
    path = write_json_lines(tmp_path / "pages.jsonl", PAGES)
    rows, tally = read_with(PageReader(DEFAULTS, keep=["id"]), path)
    assert [row["tld"] for row in rows] == ["at", "de", "fr", None, None]
    assert tally.to_totals() == {"read": 5, "used": 5, "skipped": {}, "rejected": {}, "degraded": EXPECTED_DEGRADED}
    merged_tally = Tally.decode(tally.encode()).merge(tally)
    assert merged_tally.degraded["bad_url"] == 4
    rows, tally = read_with(PageReader(DEFAULTS), path)
    assert (len(rows), tally.read, tally.degraded) == (1, 5, {})


@pytest.mark.parametrize("record_type", [b"conversion", b"resource"])
def test_empty_archived_page_has_row_with_keep(tmp_path, record_type):
    header = b"WARC/1.1\r\nWARC-Type: %s\r\nWARC-Target-URI: http://a.de/\r\nContent-Length: 1\r\n\r\n" % record_type
    path = tmp_path / "pages.warc.gz"
    path.write_bytes(gzip.compress(header + b" \r\n\r\n"))
    rows, tally = read_with(PageReader(DEFAULTS, keep=["*"]), path)
    assert [row["site"] for row in rows] == ["a.de"]
    assert tally.degraded == {"empty_page": 1}


def test_extract_table_features_gives_null_row_for_unusable_page():
    features = extract_table_features(pa.table({"Link": ["a.de", None, "b.fr"]}), DEFAULTS)
    assert features["tld"].to_pylist() == ["de", None, "fr"]


def test_memory_error_is_not_counted_as_unusable_page(monkeypatch):
    def raise_memory_error(page):
        raise MemoryError

    monkeypatch.setattr(batches, "extract_features", raise_memory_error)
    with pytest.raises(MemoryError):
        batches._extract_batch([("a.de", "<p>Tag", None, None, ())], with_clues=False, with_text=False)


@pytest.mark.slow
def test_predict_and_extract_keep_every_row(command, tmp_path):
    path = write_json_lines(tmp_path / "pages.jsonl", PAGES)
    assert command("pages", "extract", path, "--output", tmp_path / "features", "--keep", "*").code == 0
    result = command("pages", "predict", tmp_path / "features", "--output", tmp_path / "all", "--keep", "*")
    assert read_predictions(tmp_path / "all") == EXPECTED_PREDICTIONS
    assert result.record["metrics"]["pages"] == 5
    assert result.record["metrics"]["located"] == 3
    with open(tmp_path / "all" / "_totals.csv") as totals:
        assert any("unknown" in row for row in csv.reader(totals))
    result = command("pages", "predict", tmp_path / "features", "--output", tmp_path / "valid")
    assert result.record["counts"] == {"read": 5, "used": 3, "skipped": {"bad_url": 2}, "rejected": {}}


def test_frame_prediction_keeps_every_row(spark):
    input_rows = [(page["id"], page["url"], page["html"]) for page in PAGES]
    frame = spark.createDataFrame(input_rows, ["id", "url", "html"])
    tally = Tally()
    rows = api.builtin(spark).predict(frame, keep=["id"], tally=tally).collect()
    assert sorted((row.id, row.url, row.country) for row in rows) == EXPECTED_PREDICTIONS
    assert (tally.read, tally.used, tally.degraded) == (5, 5, EXPECTED_DEGRADED)


def test_extract_frame_features_counts_dropped_rows(spark):
    frame = spark.sql(
        "select * from values ('a.de', '<p>Tag'), ('nowhere', ''), ('b.de', repeat('\\0', 9)) t(url, html)"
    )
    tally = Tally()
    rows = extract_frame_features(frame, DEFAULTS, tally=tally).collect()
    assert [row.url for row in rows] == ["a.de"]
    assert tally.to_totals() == {"read": 3, "used": 1, "skipped": {"binary_page": 1}, "rejected": {"bad_url": 1}}
