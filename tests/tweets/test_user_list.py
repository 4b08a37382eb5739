"""Parsing of the list of excluded users. No test here starts Spark."""

import pytest
from samples import DEFAULTS

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.formulas import escape_formula
from wherefrom.runtime.settings import load_settings
from wherefrom.runtime.storage.sources import Source
from wherefrom.tweets.readers.user_list import parse_entries, read_user_list
from wherefrom.tweets.readers.user_names import parse_user_name


def read_entries(path, content, settings=DEFAULTS):
    path.write_text(content)
    return list(read_user_list([Source.from_local_path(path)], settings))


@pytest.mark.parametrize(
    "content",
    [
        "123\n@Ann\n",
        "\ufeffuser_id,screen_name\r\n123.0,\r\n,Ann\r\n",
        "https://x.com/Ann?s=20\n\n 123 \n",
        "handle\nAnn\n123",
    ],
)
def test_user_list_accepts_lines_and_tables(tmp_path, content):
    settings = load_settings(overrides=["input.columns=user,_,text"])
    entries = read_entries(tmp_path / "list", content, settings)
    assert set().union(*entries) == {"123", "Ann"}


@pytest.mark.parametrize("content", ['["123", "Ann"]', '[\n "123",\n "@Ann"\n]', "[123, 'Ann']"])
def test_user_list_accepts_array(tmp_path, content):
    entries = read_entries(tmp_path / "list.json", content)
    assert {"123", "Ann"} <= set().union(*entries)


@pytest.mark.parametrize(
    "content",
    [
        "\u200eann\n@bob\u200b\n",
        "ann  # ticket 12, from carl\n# dora\nbob\u00a0\n",
        "# requests, March\n\nann\nbob\t# ticket\n",
        "# requests of March\nuser_id,handle\n,ann\n,bob # ticket\n",
        "ann, bob\n",
    ],
)
def test_user_list_ignores_comments_and_invisible_characters(tmp_path, content):
    entries = read_entries(tmp_path / "list.txt", content)
    assert [min(aliases, key=len) for aliases in entries] == ["ann", "bob"]


def test_user_list_with_truncated_id_raises(tmp_path):
    with pytest.raises(UserError, match="cut off"):
        read_entries(tmp_path / "list", "1.23E+17\n")


@pytest.mark.parametrize("user_id", ["-A1", "@ann", "'=a", "=SUM(1,2)", "-o'"])
def test_parse_entries_accepts_id_escaped_by_csv_output(user_id):
    entries = parse_entries(escape_formula(user_id))
    assert user_id in set().union(*entries)


@pytest.mark.parametrize(
    ("text", "expected_name"),
    [
        ("twitter.com/Ann", "Ann"),
        ("https://mobile.twitter.com/@Ann/status/5", "Ann"),
        ("https://x.com/i/user/123", "123"),
        ("https://twitter.com/intent/user?user_id=123", "123"),
        ("https://old.reddit.com/user/ann/", "u/ann"),
        ("https://a.example/@ann", "ann@a.example"),
        ("https://a.example/@ann@b.example", "ann@b.example"),
        ("@ann.x.com", "ann.x.com"),
        ("123.0", "123"),
    ],
)
def test_parse_user_name_extracts_id_or_handle(text, expected_name):
    assert parse_user_name(text) == expected_name
