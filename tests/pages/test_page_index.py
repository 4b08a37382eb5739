"""The index of pages, which defers their parsing, and the second pass that parses the selected ones."""

import gzip
import json
import math
from itertools import cycle, islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastwarc.warc import ArchiveIterator, WarcRecordType
from samples import DEFAULTS

from wherefrom.pages.features.batches import Unusable
from wherefrom.pages.features.extraction import INDEX_FEATURES
from wherefrom.pages.features.limits import MAX_PAGE_BYTES
from wherefrom.pages.readers import index
from wherefrom.pages.readers.files import RECORD_LENGTH, RECORD_OFFSET, ROW_POSITION, UNUSABLE, PageReader
from wherefrom.pages.readers.frames import extract_batch_features
from wherefrom.pages.readers.index import FAILURE, IS_DEFERRED, PageIndexer, read_selected_pages
from wherefrom.pages.readers.records import RawPage
from wherefrom.pages.readers.url_features import extract_host_columns
from wherefrom.runtime.readers.compression import zstd
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.storage.sources import Source

KENYAN_HTML = "<html lang=en-KE><p>Visit us in Nairobi, Kenya, or call +254 20 2221234."
LICENCE = '<a rel="license" href="http://creativecommons.org/licenses/by/3.0/at/">CC</a>'
DEFERRING_INDEXER = PageIndexer(DEFAULTS)
URLS = [
    "http://www.shop.com/en-ie/a",
    "no url",
    "https://Shop.CO.uk:8080?country=NZ",
    "https://web.archive.org/web/2015/http://shop.ie/",
    "shop.com",
    None,
    "http://user:a.b@shop.de/",
    "http://shop.de:80@a.fr/",
    "https://ca.shop.com./#a",
    "http://bücher.de/",
    "http://192.0.2.1/",
    "http://[2001:db8::1]/",
    "http://anna.blogspot.de/ie/",
    "https://shop-com.translate.goog/en-au/",
    " https://linktr.ee/a\n",
    "ftp://shop.fi/",
    "http://shop.c\tom/",
    "http://shop..com/",
    "shop.com/a?next=http://b.de/",
    "anna@shop.com",
    "http://shop.com/ü/at",
]


class RowByRowIndexer(PageIndexer):
    def extract_vectorized(self, columns):
        return None


def extract_row(reader, page, with_text=False):
    (row,) = reader.extract_from_pages([page], with_text)
    return row


def read_table(reader, path):
    return pa.Table.from_batches(reader(Source.from_local_path(path), Tally()), reader.schema).combine_chunks()


def build_record(url, html):
    response = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n{html}"
    headers = f"WARC/1.1\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\nContent-Type: application/http\r\n"
    return f"{headers}Content-Length: {len(response)}\r\n\r\n{response}\r\n\r\n".encode()


@pytest.mark.parametrize(
    "page",
    [
        RawPage("http://www.shop.com/", KENYAN_HTML),
        RawPage("http://shop.com/en-ie/a", KENYAN_HTML),
        RawPage("http://shop.com/a", b'<html lang="en-US"><head><meta property="og:locale" content="en_NZ"><body>a'),
        RawPage("http://shop.com/a", '<LINK rel=alternate hreflang="de-CH" href="http://shop.com/a"><p>a'),
        RawPage("https://web.archive.org/web/2015/http://shop.ie/", text="a"),
    ],
)
def test_deferred_page_has_exact_index_features(page):
    parsed_row = extract_row(PageReader(DEFAULTS), page)
    deferred_row = extract_row(DEFERRING_INDEXER, page)
    assert deferred_row[IS_DEFERRED]
    assert "clues" not in deferred_row
    assert [deferred_row.get(name) for name in INDEX_FEATURES] == [parsed_row[name] for name in INDEX_FEATURES]


@pytest.mark.parametrize(
    "html",
    [LICENCE, LICENCE.encode("utf-16"), LICENCE.replace("/at", "/AT").encode(), LICENCE.replace("/at", "&#47;at")],
    ids=["text", "utf-16", "upper case", "escaped"],
)
def test_index_has_ported_licence(html):
    assert extract_row(DEFERRING_INDEXER, RawPage("http://a.de/", html))["licence_country"] == "AT"


@pytest.mark.parametrize(("html", "reason"), [(b"", "empty_page"), (b" \n", "empty_page"), (b"a\0\0\0", "binary_page")])
def test_index_reports_unusable_page(html, reason):
    assert extract_row(DEFERRING_INDEXER, RawPage("http://a.de/", html)) == Unusable(reason, "http://a.de/")


def test_index_has_licences_of_real_pages(data):
    with open(data / "pages/licensed.warc.gz", "rb") as file:
        pages = [RawPage("a.de", record.reader.read()) for record in ArchiveIterator(file, WarcRecordType.response)]
    rows = DEFERRING_INDEXER.extract_from_pages(pages)
    assert sum(bool(row.get(IS_DEFERRED)) for row in rows) > 50
    parsed_rows = PageReader(DEFAULTS, with_clues=False).extract_from_pages(pages)
    assert [row["licence_country"] for row in rows] == [row["licence_country"] for row in parsed_rows]


def test_passthrough_text_is_parsed():
    assert "clues" in extract_row(DEFERRING_INDEXER, RawPage("a.de", KENYAN_HTML), with_text=True)


def test_only_small_input_is_parsed_in_advance():
    indexer = PageIndexer(DEFAULTS, eager_bytes=10)
    page = RawPage("a.com", text="a")
    assert [extract_row(indexer, page)[IS_DEFERRED] for _ in range(2)] == [False, True]
    assert PageIndexer(DEFAULTS, eager_bytes=math.inf).extract_vectorized({"url": pa.array(["a.com"])}) is None


def test_licensed_page_on_which_parser_fails_is_unusable():
    page = RawPage("http://a.de/", LICENCE + "<br>" * 250_001)
    assert extract_row(DEFERRING_INDEXER, page) == Unusable("too_many_tags", page.url)


def index_both_ways(table):
    """Return the index rows of `table` with and without `extract_vectorized`."""
    schema = DEFERRING_INDEXER.schema.append(pa.field(UNUSABLE, pa.string()))
    (batch,) = table.combine_chunks().to_batches()
    indexers = DEFERRING_INDEXER, RowByRowIndexer(DEFAULTS)
    return [extract_batch_features(batch, indexer, schema).drop_columns(ROW_POSITION) for indexer in indexers]


@pytest.mark.parametrize("names", [["url"], ["url", "text"], ["url", "text", "language", "lang", "geoip"]])
def test_vectorized_index_equals_row_by_row_index(names):
    values = {
        "text": ["Grüße", "", None, " a ", "NULL"],
        "language": ["deu,eng", None, "fi"],
        "lang": ['["fra_Latn"]', "en-IE", None, ""],
        "geoip": ["at", None],
    }
    columns = {name: list(islice(cycle(column), len(URLS))) for name, column in values.items()}
    table = pa.table({"url": URLS} | columns).select(names)
    actual, expected = index_both_ways(table)
    assert actual.to_pylist() == expected.to_pylist()
    assert extract_host_columns(pa.array(URLS)).is_valid().true_count == 8


def test_vectorized_index_equals_row_by_row_index_on_real_pages(data):
    actual, expected = index_both_ways(pq.read_table(data / "pages/open-web/text.parquet")[:1000])
    assert actual.equals(expected)


def test_vectorized_index_counts_unusable_rows(tmp_path):
    texts = ["a", "b", "c" * (MAX_PAGE_BYTES + 1)]
    pq.write_table(pa.table({"url": ["no url", "a.com/1", "a.com/2"], "text": texts}), tmp_path / "a.parquet")
    tally = Tally()
    batches = DEFERRING_INDEXER(Source.from_local_path(tmp_path / "a.parquet"), tally)
    rows = pa.Table.from_batches(batches).select(["url", ROW_POSITION])
    assert rows.to_pylist() == [{"url": "a.com/1", ROW_POSITION: "row 2"}]
    assert tally.rejected == {"bad_url": 1, "page_too_large": 1}


@pytest.mark.parametrize("name", ["a.jsonl", "a.warc", "a.warc.gz", "whole.warc.gz"])
def test_second_pass_gives_features_of_single_pass(tmp_path, name):
    pages = [("http://a.com/", "<p>Wir sind ein Laden in Graz."), ("http://a.com/", KENYAN_HTML), ("b.com", "<p>b")]
    records = [build_record(*page) for page in pages]
    contents = {
        "a.jsonl": "\n".join(json.dumps({"url": url, "html": html}) for url, html in pages).encode(),
        "a.warc": b"".join(records),
        "a.warc.gz": b"".join(map(gzip.compress, records)),
        "whole.warc.gz": gzip.compress(b"".join(records)),
    }
    path = tmp_path / name
    path.write_bytes(contents[name])
    (selected_rows,) = read_table(DEFERRING_INDEXER, path).take([2, 1]).to_batches()
    expected = read_table(PageReader(DEFAULTS), path).take([2, 1])
    parsed_rows = read_selected_pages(Source.from_local_path(path), selected_rows, DEFAULTS)
    assert parsed_rows.drop_columns(FAILURE).to_pylist() == expected.to_pylist()


def test_second_pass_reports_page_that_fails_or_has_changed(tmp_path):
    path = tmp_path / "a.jsonl"
    too_many_tags = json.dumps({"url": "a.com", "html": "<br>" * 250_001})
    path.write_text(too_many_tags + '\n{"url": "b.com", "text": "before"}')
    (selected_rows,) = read_table(DEFERRING_INDEXER, path).to_batches()
    path.write_text(too_many_tags + '\n{"url": "b.com", "text": "after"}')
    parsed_rows = read_selected_pages(Source.from_local_path(path), selected_rows, DEFAULTS)
    assert parsed_rows[FAILURE].to_pylist() == ["too_many_tags", index.CHANGED_INPUT]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd.compress])
@pytest.mark.parametrize("max_concatenated_bytes", [1, 1 << 20])
def test_byte_ranges_give_only_their_pages(tmp_path, monkeypatch, compress, max_concatenated_bytes):
    monkeypatch.setattr(index, "_MAX_CONCATENATED_BYTES", max_concatenated_bytes)
    path = tmp_path / "a.warc"
    path.write_bytes(b"".join(compress(build_record(f"a.com/{number}", f"<p>{number}")) for number in range(6)))
    rows = read_table(DEFERRING_INDEXER, path).take([1, 2, 5]).to_pylist()
    byte_ranges = [(row[RECORD_OFFSET], row[RECORD_LENGTH]) for row in rows]
    pages = index._iter_pages_at_ranges(Source.from_local_path(path), byte_ranges)
    assert [page.html for page in pages] == [b"<p>1", b"<p>2", b"<p>5"]
