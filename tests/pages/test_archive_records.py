"""The records of a web archive: compression layouts, corruption and byte ranges."""

import gzip
import io
import json
import random
import weakref
import zipfile

import pytest
import warcio
from hypothesis import given
from hypothesis import strategies as st
from samples import DEFAULTS, build_warc_record, read_passthrough_types, read_with

from wherefrom.pages.features import batches
from wherefrom.pages.features.limits import UnusablePageError
from wherefrom.pages.readers.files import PageReader
from wherefrom.runtime.readers.compression import zstd

URLS = [f"http://club-{index}.de/" for index in range(5)]
TEXTS = [f"Der Verein Nummer {index} trifft sich. " + random.Random(index).randbytes(300).hex() for index in range(5)]
RECORDS = [
    build_warc_record(url, f"<p>{text}</p>", warc_headers=f"WARC-Record-ID: <urn:{url}>\r\n")
    for url, text in zip(URLS, TEXTS, strict=True)
]
MEMBERS = [gzip.compress(record, mtime=0) for record in RECORDS]
MIN_MEMBER_BYTES = min(map(len, MEMBERS))
PLAIN_WARC = b"".join(RECORDS)
GZIP_WARC = b"".join(MEMBERS)
ZSTD_DICTIONARY_MAGIC = b"\x5d\x2a\x4d\x18"


@pytest.fixture(scope="module")
def read_archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "pages.warc"

    def read_content(content, keep=()):
        path.write_bytes(content)
        return read_with(PageReader(DEFAULTS, with_clues=False, keep=keep), path)

    return read_content


@pytest.fixture
def parse_in_process(monkeypatch):
    """Disable the worker process, to which a monkeypatch would not apply."""
    monkeypatch.setattr(batches, "map_isolated", lambda function, items, self_test: function(items))


def get_urls(rows):
    return [row["url"] for row in rows]


def decode_passthrough(rows):
    return [json.loads(row["kept"]) for row in rows]


def build_wacz(warc):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("pages/pages.jsonl", '{"url": "http://listed.de/"}\n')
        archive.writestr("archive/data.warc.gz", warc)
        archive.writestr("datapackage.json", "{}")
    return buffer.getvalue()


def compress_with_dictionary(records, encode_dictionary=bytes):
    samples = [record + bytes([index]) for record in records for index in range(20)]
    dictionary = zstd.train_dict(samples, 2000)
    encoded_dictionary = encode_dictionary(dictionary.dict_content)
    dictionary_frame = ZSTD_DICTIONARY_MAGIC + len(encoded_dictionary).to_bytes(4, "little") + encoded_dictionary
    record_frames = [zstd.compress(record, zstd_dict=dictionary) for record in records]
    return dictionary_frame + b"".join(record_frames)


def compress_in_blocks(content, block_bytes=333):
    blocks = [content[start : start + block_bytes] for start in range(0, len(content), block_bytes)]
    return b"".join(map(gzip.compress, blocks))


@pytest.mark.parametrize(
    "content",
    [
        build_wacz(GZIP_WARC),
        compress_with_dictionary(RECORDS),
        compress_with_dictionary(RECORDS, zstd.compress),
        gzip.compress(PLAIN_WARC),
        compress_in_blocks(PLAIN_WARC),
        b"\0\0".join(MEMBERS) + gzip.compress(b""),
    ],
    ids=["wacz", "dictionary", "compressed dictionary", "one member", "blocks", "padding"],
)
def test_pages_are_independent_of_compression_layout(read_archive, content):
    rows, tally = read_archive(content)
    assert get_urls(rows) == URLS
    assert tally.read == 5


@pytest.mark.parametrize("line_end", ["\r\n", "\n"])
@pytest.mark.parametrize("interim", ["", "HTTP/1.1 100 Continue\n\n", "HTTP/1.1 103 Early Hints\nLink: </a>\n\n" * 2])
def test_response_is_read_after_interim_statuses_with_any_line_end(read_archive, interim, line_end):
    message = f"{interim}HTTP/1.1 200 OK\nContent-Language: fr\n\n<html lang=de>Tag".replace("\n", line_end)
    headers = "WARC/1.0\nWARC-Type: response\nWARC-Target-URI: http://a.de/\nContent-Type: application/http\n"
    headers += f"Content-Length: {len(message)}\n\n"
    record = headers.replace("\n", line_end) + message + line_end * 2
    rows, tally = read_archive(record.encode() * 2)
    assert [(row["lang"], row["content_language_http"]) for row in rows] == [("de", "fr")] * 2
    assert tally.read == 2


@pytest.mark.parametrize("length_error", [-3, 3, 5000])
def test_wrong_content_length_loses_no_page_with_one_record_per_member(read_archive, length_error):
    headers, _, message = RECORDS[1].partition(b"\r\n\r\n")
    declared_length = len(message) - len(b"\r\n\r\n") + length_error
    headers = headers.rpartition(b" ")[0] + b" %d\r\n\r\n" % declared_length
    members = list(MEMBERS)
    members[1] = gzip.compress(headers + message)
    rows, tally = read_archive(b"".join(members))
    assert get_urls(rows) == URLS
    assert tally.rejected == {}


@given(st.integers(0, 4), st.integers(20, MIN_MEMBER_BYTES - 30), st.booleans())
def test_corrupt_member_loses_only_its_page(read_archive, member_index, offset, is_truncated):
    corrupt_member = bytearray(MEMBERS[member_index])
    if is_truncated:
        del corrupt_member[offset:]
    else:
        corrupt_member[offset] ^= 0xFF
    members = list(MEMBERS)
    members[member_index] = corrupt_member
    rows, tally = read_archive(b"".join(members))
    assert get_urls(rows) == URLS[:member_index] + URLS[member_index + 1 :]
    assert tally.rejected == {"damaged_file": 1}


@pytest.mark.parametrize(
    ("content", "decompress"),
    [
        (PLAIN_WARC, bytes),
        (GZIP_WARC, gzip.decompress),
        (b"".join(map(zstd.compress, RECORDS)), zstd.decompress),
        (build_wacz(GZIP_WARC), gzip.decompress),
    ],
    ids=["plain", "gzip", "zstd", "wacz"],
)
def test_byte_range_decodes_to_its_record(read_archive, content, decompress):
    rows, _ = read_archive(content, keep=["*"])
    passthrough_rows = decode_passthrough(rows)
    for passthrough, record, text, url in zip(passthrough_rows, RECORDS, TEXTS, URLS, strict=True):
        start = passthrough["warc_offset"]
        end = start + passthrough["warc_length"]
        assert decompress(content[start:end]) == record
        assert passthrough["text"].strip() == text
        assert passthrough["warc_record_id"] == f"<urn:{url}>"
    assert passthrough_rows[0]["warc_file"].endswith("/pages.warc")


def test_byte_range_is_null_in_single_member_archive(read_archive, tmp_path):
    content = gzip.compress(PLAIN_WARC)
    rows, _ = read_archive(content, keep=["warc_offset", "Content-Type"])
    assert decode_passthrough(rows)[0] == {"warc_offset": None, "Content-Type": "application/http; msgtype=response"}
    path = tmp_path / "pages.warc"
    path.write_bytes(content)
    types = read_passthrough_types(PageReader(DEFAULTS, keep=["warc_offset"]), path)
    assert types.field("warc_offset").type == "int64"


@pytest.mark.parametrize(
    ("keep", "column"),
    [("*", "warc_record_id"), ("warc_record_id", "warc_record_id"), ("WARC-Record-ID", "WARC-Record-ID")],
)
def test_record_id_is_null_in_arc_file(read_archive, keep, column):
    version_block = b"1 0 Test\nURL IP-address Archive-date Content-type Archive-length\n"
    response = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>Der Verein trifft sich.</p>"
    content = b"filedesc://pages.arc 0.0.0.0 20080430204825 text/plain %d\n%s\n" % (len(version_block), version_block)
    content += b"http://club.de/ 192.0.2.1 20080430204826 text/html %d\n%s\n" % (len(response), response)
    rows, _ = read_archive(content, keep=[keep, "WARC-Date"])
    [passthrough] = decode_passthrough(rows)
    assert passthrough["WARC-Date"] == "2008-04-30T20:48:26Z"
    assert passthrough.get(column) is None


def test_byte_ranges_of_real_records_match_warcio(read_archive, data):
    content = (data / "pages/archives/aut_example.warc.gz").read_bytes()
    records = warcio.ArchiveIterator(io.BytesIO(content))
    expected_range_by_id = {
        record.rec_headers["WARC-Record-ID"]: (records.get_record_offset(), records.get_record_length())
        for record in records
    }
    rows, _ = read_archive(content, keep=["*"])
    assert len(rows) > 50
    for passthrough in decode_passthrough(rows):
        expected = expected_range_by_id[passthrough["warc_record_id"]]
        assert (passthrough["warc_offset"], passthrough["warc_length"]) == expected


def test_parser_exception_rejects_one_page(read_archive, parse_in_process, monkeypatch):
    original_parse_page = batches.parse_page

    def parse_page(url, *args, **kwargs):
        if url == URLS[2]:
            raise IndexError
        return original_parse_page(url, *args, **kwargs)

    monkeypatch.setattr(batches, "parse_page", parse_page)
    rows, tally = read_archive(PLAIN_WARC)
    assert len(rows) == 4
    assert tally.rejected == {"parser_error": 1}
    assert tally.rejections[0].position == "record 3"
    assert "IndexError" in tally.rejections[0].detail


def test_rejected_page_is_freed_before_next_is_parsed(read_archive, parse_in_process, monkeypatch):
    class Tree:
        pass

    live_trees = weakref.WeakSet()
    live_tree_counts = []

    def parse_page(*args, **kwargs):
        live_tree_counts.append(len(live_trees))
        tree = Tree()  # only this frame, and so the exception's traceback, refers to it
        live_trees.add(tree)
        raise UnusablePageError("too_many_tags")

    monkeypatch.setattr(batches, "parse_page", parse_page)
    read_archive(PLAIN_WARC)
    assert live_tree_counts == [0] * 5


@pytest.mark.parametrize(
    "address_headers",
    ["WARC-IP-Address: 5.6.7.8\r\nWARC-IP-Address: ::1", "Wherefrom-Other-IP-Addresses: 5.6.7.8, ::1"],
)
def test_addresses_are_read_from_both_header_forms(read_archive, address_headers):
    warc_headers = f"WARC-IP-Address: 1.2.3.4\r\n{address_headers}\r\n"
    rows, _ = read_archive(build_warc_record(URLS[0], "<p>Tag", warc_headers=warc_headers))
    assert rows[0]["addresses"] == ["1.2.3.4", "5.6.7.8", "::1"]
