"""A table in memory gives the same users as the same posts in a file."""

import pandas as pd
import pyarrow as pa
import pytest
from samples import DEFAULTS, build_tweet

from wherefrom import locate_users
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.in_memory import as_arrow
from wherefrom.runtime.record_counts import Tally
from wherefrom.tweets.corpus.frames import read_users_from_frame
from wherefrom.tweets.corpus.in_memory import build_documents_from_table


def read_users(records, *columns, tally=None):
    """Return a tuple of `user_id` and `columns` for each user."""
    documents = build_documents_from_table(as_arrow(pd.DataFrame(records)), DEFAULTS, tally)
    return [tuple(row.values()) for row in documents.select(["user_id", *columns]).to_pylist()]


def build_profile(user_id, location):
    return {"id_str": user_id, "screen_name": f"u{user_id}", "followers_count": 1, "location": location}


def build_event(user, second, **fields):
    return {"did": f"did:plc:{user}", "time_us": (1_700_000_000 + second) * 10**6} | fields


def build_post_event(user, second, text):
    return build_event(user, second, commit={"collection": "app.bsky.feed.post", "rkey": "k", "record": {"text": text}})


def test_profile_joins_its_user_and_is_a_user_only_without_posts():
    profiles = [build_profile("2", "Leeds"), build_profile("7", "Bonn")]
    post = build_tweet(1, 2, profile={"location": "York"})
    assert read_users([post, *profiles], "posts", "location") == [("2", 1, "Leeds")]
    assert read_users(profiles, "location") == [("2", "Leeds"), ("7", "Bonn")]


def test_profiles_do_not_become_users_if_all_posts_are_withdrawn():
    records = [build_tweet(1, 2), build_profile("7", "Bonn"), {"delete": {"status": {"id_str": "1"}}}]
    tally = Tally()
    assert read_users(records, tally=tally) == []
    assert tally.skipped == {"delete_notice": 1, "deleted_post": 1, "profile": 1}


def test_short_id_is_disambiguated_only_if_its_texts_differ():
    assert read_users({"id": [1, 1, 2], "location": ["Leeds", "Leeds", "Bonn"]}) == [("1",), ("2",)]
    assert read_users({"id": [1, 1, 2, 2], "user": "ann", "text": list("aabc")}, "posts") == [("ann", 3)]
    assert read_users({"id": [1, 2, 1], "text": list("abc")}) == [("1:e8b7be43",), ("2",), ("1:6b9df6f",)]


def test_comments_with_only_a_thread_id_are_not_duplicates():
    columns = {"subreddit": "A", "post_id": "1abcdef", "author": ["ann", "ann", "[deleted]"], "body": list("xyz")}
    comments = pd.DataFrame(columns)
    expected = [("reddit:ann", 2)]
    assert read_users(comments, "posts") == expected
    assert read_users(comments.rename(columns={"post_id": "submission_id"}), "posts") == expected
    submission_rows = comments.assign(title="T", selftext="S").rename(columns={"post_id": "id", "body": "comment"})
    assert read_users(submission_rows, "posts") == expected


def test_object_in_id_column_is_accepted():
    assert read_users([{"_id": {"$oid": "5f"}, "user": "ann", "text": "a"}], "posts") == [("ann", 1)]


def test_later_edit_replaces_longer_original():
    events = [build_post_event("a", 1, "I live at 12 Elm Street"), build_post_event("a", 2, "Hi")]
    assert read_users(events, "text") == read_users(events[::-1], "text") == [("did:plc:a", "Hi")]
    comment = {"subreddit": "A", "id": "c1", "author": "ann", "created_utc": 1_700_000_000}
    comments = [comment | {"body": "I live at 12 Elm Street"}, comment | {"body": "Hi", "edited": 1_700_000_500}]
    assert read_users(comments, "text") == read_users(comments[::-1], "text") == [("reddit:ann", "Hi")]


def test_notice_raises_only_if_its_effect_depends_on_timestamps():
    records = [
        build_post_event("a", 1, "x"),
        build_post_event("b", 1, "y"),
        build_event("a", 5, account={"active": True}),
        build_event("b", 5, account={"active": False}),
        build_event("c", 5, account={"active": False}),
    ]
    tally = Tally()
    assert read_users(records, tally=tally) == [("did:plc:a",)]
    assert tally.used == 1
    assert tally.skipped == {"withdrawal_notice": 3, "withdrawn_user": 1}
    with pytest.raises(UserError, match="user_inactive"):
        read_users([*records, build_event("b", 6, account={"active": True})])


def test_locate_users_logs_rejected_rows(caplog):
    predictions = locate_users(pa.table({"user": ["ann", None], "text": ["a", "b"]}))
    assert predictions["user_id"].to_pylist() == ["ann"]
    assert "1 no user" in caplog.text


def test_posts_are_ordered_by_time_only_if_all_posts_of_the_user_have_one():
    times = ["2024-03-01T00:00Z", "2024-01-01T00:00Z", "2024-02-01T00:00Z"]
    posts = {
        "user": list("aaabbb"),
        "post_id": ["0b7e-41", "f3a9-77", "8c02-d5"] * 2,
        "location": ["Leeds", "York", "Hull"] * 2,
        "time": [*times, *times[:2], None],
        "text": list("xyzxyz"),
    }
    assert read_users(posts, "location", "text") == [("a", "Leeds", "x\nz\ny"), ("b", "York", "y\nz\nx")]


def test_duplicate_with_timestamp_is_preferred_by_both_engines(spark):
    column_names = ["user", "post_id", "time", "location"]
    rows = [
        ("a", "f3a9", "2024-01-01T00:00Z", "York"),
        ("a", "0b7e", "2024-03-01T00:00Z", "Leeds"),
        ("a", "0b7e", None, "Leeds"),
    ]
    for ordered_rows in (rows, rows[::-1]):
        assert read_users(pd.DataFrame(ordered_rows, columns=column_names), "location") == [("a", "Leeds")]
    assert read_users_from_frame(spark.createDataFrame(rows, column_names), DEFAULTS).first().location == "Leeds"
