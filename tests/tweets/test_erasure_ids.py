"""Readers record the ids by which an erasure finds embedded copies. No test here starts Spark."""

import pandas as pd
import pytest
from samples import DEFAULTS, build_tweet, read_with

from wherefrom.tweets.readers.files import PostReader

STATUS_URI = "https://m.example/users/ann/statuses/5"
STATUS = {"id": "5", "uri": STATUS_URI, "content": "SECRET"}
OUTER_STATUS = {"uri": "https://m.example/users/bob/statuses/6", "account": {"acct": "bob"}, "content": "look"}
STATUS_IDS = {"post:5", f"post:{STATUS_URI}", "user:ann@m.example"}


@pytest.mark.parametrize(
    ("record", "passthrough_column", "expected_ids"),
    [
        (
            build_tweet(1, 2, retweeted_status=build_tweet(3, 4, quoted_status=build_tweet(5, 7, "SECRET"))),
            "retweeted_status.quoted_status.text",
            {"post:5", "user:7", "user:u7"},
        ),
        (OUTER_STATUS | {"quote": {"quoted_status": STATUS}}, "quote.quoted_status.content", STATUS_IDS),
        (OUTER_STATUS | {"reblog": STATUS}, "reblog.content", STATUS_IDS),
    ],
)
def test_flattened_table_gives_ids_of_embedded_copy(tmp_path, record, passthrough_column, expected_ids):
    path = tmp_path / "posts.csv"
    pd.json_normalize(record).to_csv(path, index=False)
    rows, _ = read_with(PostReader(DEFAULTS, [passthrough_column]), path)
    assert set(rows[0]["embedded_ids"].split()) >= expected_ids
