"""Direct and private posts are skipped in any table, whether or not it is recognized as Mastodon's."""

import pandas as pd
import pyarrow as pa
import pytest
from samples import read_posts

import wherefrom
from wherefrom.runtime.settings import load_settings
from wherefrom.tweets.corpus.in_memory import build_documents_from_table

POSTS = pd.DataFrame(
    {
        "username": ["ann", "bob", "cat", "dan", "eve", "fay"],
        "content": ["one", "two", "three", "four", "five", "six"],
        "visibility": ["public", "direct", "unlisted", "private", None, " Direct"],
    }
)
FILE_FORMATS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("write_table", FILE_FORMATS.values(), ids=FILE_FORMATS)
def test_private_rows_of_plain_table_are_skipped(tmp_path, write_table):
    path = tmp_path / "posts"
    write_table(POSTS, path)
    rows, tally = read_posts(path)
    assert [entry["format"] for entry in tally.list_formats()] == ["table"]
    assert [row["text"] for row in rows] == ["one", "three", "five"]
    assert tally.to_totals() == {"read": 6, "used": 3, "skipped": {"private_post": 3}, "rejected": {}}


def test_private_rows_of_table_in_memory_are_skipped():
    tally = wherefrom.Tally()
    documents = build_documents_from_table(pa.Table.from_pandas(POSTS), load_settings(), tally)
    assert sorted(documents["user_id"].to_pylist()) == ["ann", "cat", "eve"]
    assert tally.skipped == {"private_post": 3}


def test_private_row_of_protected_user_remains_notice(tmp_path):
    path = tmp_path / "posts.csv"
    path.write_text("username,content,visibility,user_protected\nann,one,private,true\n")
    rows, tally = read_posts(path)
    assert [row["kind"] for row in rows] == ["user_protect"]
    assert (tally.read, tally.skipped) == (1, {"withdrawal_notice": 1})
