"""Reading CSV, TSV, JSON and Parquet as text columns."""

import codecs
import csv
import io
import json
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import DEFAULTS, collect_rows

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers import delimited, json_records, lines
from wherefrom.runtime.readers.tables import read_table
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import load_settings
from wherefrom.runtime.storage.sources import Source

COLUMNS = {"url": ["link"], "country": ["iso code"]}
EXPECTED_ROWS = [{"url": "http://a.no/", "country": "NO"}, {"url": "http://b.fr/é", "country": "FR"}]


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table"

    def read_content(content, *overrides, columns=COLUMNS, required=("url",), **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        tally = Tally()
        run_settings = load_settings(overrides=overrides) if overrides else DEFAULTS
        batches = read_table(Source.from_local_path(path), tally, run_settings, columns, required=required, **options)
        return collect_rows(batches), tally

    return read_content


def encode_parquet(table):
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "url,country\nhttp://a.no/,NO\nhttp://b.fr/é,FR",
        "\ufeffURL;Country\r\nhttp://a.no/;NO\r\n;\r\n\r\nhttp://b.fr/é;FR\r\n",
        "url,country\rhttp://a.no/,NO\rhttp://b.fr/é,FR\r",
        "Sites, by country\n\nid|ISO_code|Link\n1|NO|http://a.no/\n2|FR|http://b.fr/é\n",
        "My list,\nurl,country\nhttp://a.no/,NO\nhttp://b.fr/é,FR\n",
        "url\tcountry\nhttp://a.no/\tNO\nhttp://b.fr/é\tFR\n".encode("utf-16"),
        'sep=;\n"url";"country"\n"http://a.no/"; "NO"\n http://b.fr/é ;FR;;\n',
        "url,country\nhttp://a.no/,NO\n\ufeffurl,country\nhttp://b.fr/é,FR\n",
        "\n".join(map(json.dumps, EXPECTED_ROWS)),
        codecs.BOM_UTF8 + "\r\n".join(map(json.dumps, EXPECTED_ROWS)).encode(),
        json.dumps(EXPECTED_ROWS),
        json.dumps(EXPECTED_ROWS, indent=2).encode("utf-16"),
        "".join(json.dumps(row, indent=2) for row in EXPECTED_ROWS),
        "".join(map(json.dumps, EXPECTED_ROWS)),
        encode_parquet(pa.Table.from_pylist(EXPECTED_ROWS)),
    ],
    ids=range(15),
)
def test_read_table_is_independent_of_serialization(read_content, content):
    rows, tally = read_content(content)
    assert rows == EXPECTED_ROWS
    assert tally.read == 0


def test_absent_column_is_null_and_empty_field_is_empty_string(read_content):
    assert read_content("url,note\na,b\n")[0] == [{"url": "a", "country": None}]
    assert read_content("url,country\na,\nb\n")[0] == [{"url": "a", "country": ""}, {"url": "b", "country": ""}]


def test_positions_are_line_numbers(read_content):
    rows, _ = read_content("Title\nLink,Seen At\na,today\n", positions=True)
    assert rows == [{"url": "a", "country": None, "_position": "line 3"}]


@pytest.mark.parametrize("header", ["", "URL\n"])
def test_single_column_list_needs_no_header(read_content, header):
    rows, _ = read_content(header + 'http://a/?x=1,2\n\n"http://b/"\nc;d\n', headerless_columns=["url"])
    assert [row["url"] for row in rows] == ["http://a/?x=1,2", "http://b/", "c;d"]


def test_input_columns_apply_only_to_headerless_file(read_content):
    assert read_content("1\tNO\ta\n", "input.columns=_,country,url")[0] == [{"url": "a", "country": "NO"}]
    assert read_content("url,country\na,NO\n", "input.columns=_,country,url")[0] == [{"url": "a", "country": "NO"}]
    assert read_content("1,NO,url\n", "input.columns=_,country,url")[0] == [{"url": "url", "country": "NO"}]


def test_name_override_has_priority(read_content):
    assert read_content("url,Adresse\nx,a\n", "input.names=url=adresse")[0] == [{"url": "a", "country": None}]


def test_stray_quotes_do_not_merge_rows(read_content):
    rows, tally = read_content('url\tcountry\na\t"one\nb\ttwo"\nc\t"three" more\nd\t"four\nlines"\n')
    assert [row["country"] for row in rows] == ['"one', 'two"', '"three" more', "four\nlines"]
    rows, tally = read_content('url,country\na,"open\nb,two\nc,"x,y"\nd,"say \\"hi\\", ok"\ne,1,2\n')
    assert [row["country"] for row in rows] == ['"open', "two", "x,y", 'say "hi", ok']
    assert [(rejection.position, rejection.reason) for rejection in tally.rejections] == [
        ("line 6", "wrong_cell_count")
    ]


@pytest.mark.parametrize(
    ("content", "overrides", "expected_message"),
    [
        ("address,country\na,NO\n", (), "no column named url"),
        ('{"address": "a"}', (), "no column named url"),
        (encode_parquet(pa.table({"address": ["a"]})), (), "no column named url"),
        ("url\nhttp://b.fr/é\n".encode("cp1252"), (), "input.encoding"),
        ("url\na\n", ("input.encoding=klingon",), "no encoding 'klingon'"),
        ("a,b,c\n", ("input.columns=url,country",), "3 columns, but .* names 2"),
        (b"\xd0\xcf\x11\xe0\0\0\0", (), "not .*text"),
    ],
    ids=range(7),
)
def test_error_message_names_cause(read_content, content, overrides, expected_message):
    with pytest.raises(UserError, match=expected_message):
        read_content(content, *overrides)


def test_explicit_encoding_and_truncated_character_are_decoded(read_content):
    assert read_content("url\né\n".encode("cp1252"), "input.encoding=cp1252")[0][0]["url"] == "é"
    assert read_content("url\néé".encode() + b"\xc3\n")[0][0]["url"] == "éé\ufffd"


def test_parquet_values_become_text(read_content):
    table = pa.table({"url": [2**62, None], "country": [5.0, float("nan")], "s": [{"a": [1]}] * 2, "b": [b"x"] * 2})
    columns = {**COLUMNS, "nested": ["s.a"], "b": []}
    rows, _ = read_content(encode_parquet(table), columns=columns, binary=["b"])
    assert rows[0] == {"url": str(2**62), "country": "5", "nested": "[1]", "b": b"x"}
    assert (rows[1]["url"], rows[1]["country"]) == (None, None)


def test_corruption_and_malformed_records_are_counted(read_content):
    assert read_content(encode_parquet(pa.Table.from_pylist(EXPECTED_ROWS))[:-20])[1].rejected == {"damaged_file": 1}
    rows, tally = read_content(json.dumps(EXPECTED_ROWS)[:-9])
    assert (rows, tally.rejected) == (EXPECTED_ROWS[:1], {"damaged_file": 1})
    rows, tally = read_content('{"url": "a\\ud83d", "x": NaN}\n[1]\n{"url": \n{"url":' + "[" * 100_000)
    assert rows == [{"url": "a\ufffd", "country": None}]
    assert tally.rejected == {"malformed_json": 1, "unexpected_json": 1, "nested_too_deeply": 1}


@pytest.mark.parametrize("template", ["url\na\n{}\nb\n", '{{"url":"a"}}\n{{"url":"{}"}}\n{{"url":"b"}}\n'])
def test_oversized_line_rejects_only_itself(read_content, monkeypatch, template):
    monkeypatch.setattr(lines, "MAX_RECORD_BYTES", 100)
    monkeypatch.setattr(json_records, "MAX_RECORD_BYTES", 100)
    rows, tally = read_content(template.format("x" * 1000))
    assert ([row["url"] for row in rows], tally.rejected) == (["a", "b"], {"record_too_long": 1})


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.text('ab",;|\n\\é ', max_size=6), min_size=2, max_size=2), max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_writer_output_round_trips(read_content, field_rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["url", "country"], *field_rows])
    rows, tally = read_content(text.getvalue())
    trimmed_rows = [[field.strip() for field in row] for row in field_rows]
    assert [list(row.values()) for row in rows] == [row for row in trimmed_rows if any(row)]
    assert not tally.rejected


@pytest.mark.parametrize("batch_rows", [1, 2, 3])
def test_quoted_line_break_may_span_batches(read_content, monkeypatch, batch_rows):
    monkeypatch.setattr(lines, "BATCH_ROWS", batch_rows)
    rows, _ = read_content('url,country\na,1\nb,"two\nx,y\nlines"\nc,3\n\nd,4')
    assert [row["country"] for row in rows] == ["1", "two\nx,y\nlines", "3", "4"]


@pytest.mark.parametrize("marker", ["NA", "NULL", "\\N", "N/A"])
def test_missing_value_marker_is_empty_except_in_free_text(read_content, marker):
    row = {"url": "a", "user": marker, "text": marker}
    columns = {"url": [], "user": [], "text": []}
    for content in (
        f"url,user,text\na,{marker},{marker}\n",
        json.dumps(row),
        encode_parquet(pa.Table.from_pylist([row])),
    ):
        assert read_content(content, columns=columns)[0] == [{"url": "a", "user": "", "text": marker}]


def test_namibia_is_distinguished_from_missing_country(read_content):
    rows, _ = read_content('"url","country"\n"a.de","DE"\n"b.com",NA\n"c.com","N/A"\n"d.com.na","NA"\n')
    assert [row["country"] for row in rows] == ["DE", "", "", "NA"]
    assert read_content('{"url": "d.com.na", "country": "NA"}')[0][0]["country"] == "NA"


@pytest.mark.parametrize("line", ["Housing crisis deepens | Post", "Post | Text", "Nice, text", "post"])
@pytest.mark.parametrize("index", [0, 1, 3])
def test_data_line_is_not_detected_as_header(read_content, line, index):
    posts = ["Rain again today", "Off to the market, at last", "Late train home"]
    posts.insert(index, line)
    rows, _ = read_content("\n".join(["text", *posts]), columns={"text": ["post"]}, required=["text"])
    assert [row["text"] for row in rows] == posts


def test_title_may_match_column_name(read_content):
    rows, _ = read_content("Posts\n\nuser,text\n1,hello\n", columns={"text": ["posts"]}, required=["text"])
    assert rows == [{"text": "hello"}]


def test_deeply_nested_record_rejects_only_itself(read_content):
    rows, tally = read_content('{"url":"a"}\n{"url":"b","z":' + '{"a":' * 990 + "1" + "}" * 991 + '\n{"url":"c"}')
    assert ([row["url"] for row in rows], tally.rejected) == (["a", "c"], {"nested_too_deeply": 1})


def test_first_record_may_exceed_preview_size(read_content):
    long_value = "x" * (3 << 20)
    for content in (json.dumps({"country": long_value, "url": "a"}), f"url,country\na,{long_value}"):
        assert read_content(content)[0] == [{"url": "a", "country": long_value}]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(["a", "b,c", ',"d\ne"', '"', '""', " ", ",", "\n", "\nf,"]), max_size=12))
def test_arrow_parser_matches_fallback_parser(read_content, fragments):
    content = "url,country\nx," + "".join(fragments)
    arrow_result = read_content(content, positions=True)
    with mock.patch.object(delimited, "_parse_regular_block", return_value=None):
        assert read_content(content, positions=True) == arrow_result


def test_invalid_utf8_in_parquet_loses_no_row(read_content):
    rows, tally = read_content(encode_parquet(pa.table({"url": pa.array([b"a\xff", b"b"]).view(pa.string())})))
    assert ([row["url"] for row in rows], tally.read) == (["a\ufffd", "b"], 0)


def test_parquet_storage_error_is_not_counted_as_corruption(read_content, monkeypatch):
    class FailingFile(io.BytesIO):
        def read(self, size=-1):
            raise OSError("corrupt page in the network's buffer")

    content = encode_parquet(pa.Table.from_pylist(EXPECTED_ROWS))
    monkeypatch.setattr(Source, "open", lambda _: FailingFile(content))
    with pytest.raises(OSError, match="network"):
        read_content(content)
