"""The features and record counts that the page reader gives for real and synthetic files."""

import codecs
import gzip
import io
import zlib
from collections import Counter

import brotli
import pytest
import warcio
from hypothesis import given
from hypothesis import strategies as st
from samples import build_warc_record, read_pages

from wherefrom.pages.features import limits
from wherefrom.pages.lookups.addresses import open_geoip

GERMAN = "<html lang=de><p>Die Straßen der Stadt waren gestern wegen des großen Festes für den Verkehr gesperrt."
RUSSIAN = "<p>Вчера улицы города были закрыты для движения из-за большого праздника, сообщает правительство."
PNG_IMAGE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x06\0\0\0" + bytes(500)


@pytest.fixture(scope="module")
def read_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("archives") / "pages.warc"

    def read_content(content, with_clues=False):
        path.write_bytes(content)
        return read_pages(path, with_clues)

    return read_content


def encode_chunked(body):
    chunks = (body[:10], body[10:], b"")
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)


def is_html_response(record):
    response = record.http_headers
    if record.rec_type != "response" or not response:
        return False
    return response.get_statuscode() == "200" and response.get_header("Content-Type", "").startswith("text/html")


def test_real_archives_give_same_pages_as_warcio(data):
    paths = sorted((data / "pages/archives").iterdir())
    assert len(paths) == 7
    for path in paths:
        with open(path, "rb") as file:
            records = list(warcio.ArchiveIterator(file, arc2warc=True))
        expected_urls = [
            record.rec_headers["WARC-Target-URI"].strip("<>") for record in filter(is_html_response, records)
        ]
        rows, tally = read_pages(path)
        assert [row["url"] for row in rows] == expected_urls, path.name
        assert (tally.read, tally.rejected) == (len(records), {}), path.name


@pytest.mark.parametrize(
    ("body", "header"),
    [
        (encode_chunked(GERMAN.encode()), "Transfer-Encoding: chunked"),
        (gzip.compress(GERMAN.encode()), "Content-Encoding: GZIP"),
        (zlib.compress(GERMAN.encode()), "Content-Encoding: deflate"),
        (zlib.compress(GERMAN.encode(), wbits=-15), "Content-Encoding: deflate"),
        (GERMAN, "Content-Encoding: deflate"),
        (encode_chunked(brotli.compress(GERMAN.encode())), "Content-Encoding: br\r\nTransfer-Encoding: chunked"),
        (GERMAN, "X-Crawler-Content-Encoding: gzip"),
        (GERMAN, "Content-Encoding: gzip\r\nTransfer-Encoding: chunked"),
        (GERMAN, "Content-Encoding: utf-8"),
    ],
    ids=range(9),
)
def test_features_are_independent_of_http_encoding(read_file, body, header):
    record = build_warc_record("http://a.de/", body, f"Content-Type: text/html\r\n{header}")
    rows, _ = read_file(record * 2)
    assert [(row["lang"], row["language"]) for row in rows] == [("de", "de")] * 2


def test_each_record_is_used_or_counted(read_file):
    oversized_body = gzip.compress(b" " * 4 * limits.MAX_PAGE_BYTES)
    records = [
        build_warc_record("http://a.de/", GERMAN),
        build_warc_record("http://empty.de/", ""),
        build_warc_record("http://a.de/", "", kind="revisit"),
        build_warc_record("http://a.de/", "", status="301 Moved"),
        build_warc_record("http://a.de/", GERMAN, status="404 Not Found"),
        build_warc_record("http://a.de/", "%PDF", "Content-Type: application/pdf"),
        build_warc_record("http://a.de/", PNG_IMAGE),
        build_warc_record("nowhere", GERMAN),
        build_warc_record("http://a.de/", "<div>" * 200_000),
        build_warc_record("http://a.de/", oversized_body, "Content-Encoding: gzip"),
    ]
    rows, tally = read_file(b"".join(records))
    assert [row["site"] for row in rows] == ["a.de"]
    skip_reasons = ["empty_page", "revisit_record", "redirect", "http_error", "not_html", "binary_page"]
    assert tally.skipped == dict.fromkeys(skip_reasons, 1)
    assert tally.rejected == dict.fromkeys(["bad_url", "nested_too_deeply", "page_too_large"], 1)


@given(st.integers(1, 3), st.data(), st.sampled_from(["none", "per record", "whole file"]))
def test_truncated_warc_keeps_complete_records_and_is_counted(read_file, complete_count, data, compression):
    record = build_warc_record("http://a.de/", GERMAN)
    if compression == "per record":
        record = gzip.compress(record)
    truncated_length = data.draw(st.integers(1, len(record) - 25))
    content = record * complete_count + record[:truncated_length]
    if compression == "whole file":
        content = gzip.compress(content)
    rows, tally = read_file(content)
    assert len(rows) == complete_count
    assert tally.rejected == {"damaged_file": 1}


@given(st.data())
def test_corrupt_bytes_never_raise(read_file, data):
    record = build_warc_record("http://a.de/", encode_chunked(GERMAN.encode()), "Transfer-Encoding: chunked")
    content = bytearray(record * 3)
    offsets = data.draw(st.lists(st.integers(len(record), len(content) - 1), min_size=1, max_size=5))
    for offset in offsets:
        content[offset] = data.draw(st.integers(0, 255))
    rows, tally = read_file(bytes(content))
    assert rows[0]["language"] == "de"
    assert tally.read >= 2


def test_truncated_arc_is_counted_as_corrupt(read_file, data):
    content = gzip.decompress((data / "pages/archives/aut_example.arc.gz").read_bytes())
    rows, tally = read_file(content[:1_000_000])
    assert rows
    assert tally.rejected == {"damaged_file": 1}


def test_wet_record_is_read_as_text(read_file):
    buffer = io.BytesIO()
    writer = warcio.WARCWriter(buffer)
    payload = io.BytesIO(RUSSIAN.removeprefix("<p>").encode())
    writer.write_record(writer.create_warc_record("http://a.ru/", "conversion", payload))
    (row,), _ = read_file(buffer.getvalue())
    assert row["language"] == "ru"
    assert row["lang"] is None


def test_json_table_gives_features_of_all_its_columns(read_file):
    line = (
        '{"URL": "HTTP://WWW.Bücher.DE:8080/", "html": "<html lang=DE_at>", "ip": "1.2.3.4, ::1",'
        ' "headers": {"Content-Language": "de, FR"}}'
    )
    (row,), _ = read_file(line.encode())
    assert (row["site"], row["lang"], row["content_language_http"]) == ("xn--bcher-kva.de", "de-at", "de,fr")
    assert row["addresses"] == ["1.2.3.4", "::1"]


def test_url_list_gives_url_features(read_file):
    rows, _ = read_file(b"a.co.uk\nhttp://10.0.0.1/x\nme.wordpress.com\n")
    assert [(row["site"], row["tld"], row["language"]) for row in rows] == [
        ("a.co.uk", "uk", None),
        ("10.0.0.1", "", None),
        ("me.wordpress.com", "com", None),
    ]


def test_licences_of_real_pages(data):
    rows, _ = read_pages(data / "pages/licensed.warc.gz")
    licence_by_site = {row["site"]: (row["licence"], row["licence_country"]) for row in rows}
    assert licence_by_site["murdeltas.wordpress.com"] == ("ported", "AT")
    assert licence_by_site["feuerwehrtaucher-oldenburg.de"] == ("ported", "DE")  # in a <meta>
    assert licence_by_site["muffinrezept.net"] == ("credit", None)
    for site in ("reisen-mit-dem-internet.de", "steinhau.com"):  # only their photos are under 3.0 de
        _, country = licence_by_site[site]
        assert country is None
    for site in ("liberation.fr", "news247.gr"):  # the licence is that of a style sheet or a script
        assert licence_by_site[site] == ("none", None)
    assert Counter(row["licence"] for row in rows)["ported"] == 54


@pytest.mark.parametrize(
    ("file_name", "url", "expected"),
    [
        ("whirlwind-python_whirlwind.warc.gz", "https://an.wikipedia.org/wiki/Escopete", ["US", "an", "utf-8"]),
        ("chatnoir-resiliparse_warcfile.warc.gz", "http://01spb.ru/company/", ["RU", "", "windows-1251"]),
        ("dolma_sample-0000.warc.gz", "https://amyxzhang.wordpress.com/", ["US", "", "utf-8"]),
        ("dolma_sample-0001.warc.gz", "https://allenai.org/", ["US", "", "utf-8"]),
        ("aut_example.warc.gz", "http://www.archive.org/index.php", ["US", "", "utf-8"]),
        ("aut_example.arc.gz", "http://www.archive.org/index.php", ["US", "", "utf-8"]),
    ],
)
def test_headers_and_addresses_of_real_records(data, file_name, url, expected):
    get_country = open_geoip(str(data / "network/dbip-country.mmdb"))
    rows, _ = read_pages(data / "pages/archives" / file_name)
    row = next(row for row in rows if row["url"] == url)
    assert [get_country(row["addresses"][0]), row["content_language_http"], row["charset_http"]] == expected


@given(st.data())
def test_invalid_utf_8_byte_changes_no_language_feature(read_file, data):
    html = f'<html lang="ru"><meta name="description" content="Москва">{RUSSIAN * 3}<a href="http://b.ru/я">я</a>'
    encoded = html.encode()
    offset = data.draw(st.integers(16, len(encoded)))
    body = codecs.BOM_UTF8 + encoded[:offset] + b"\xff" + encoded[offset:]
    rows, _ = read_file(build_warc_record("http://a.ru/", body), with_clues=True)
    assert [(row["lang"], row["language"]) for row in rows] == [("ru", "ru")]
