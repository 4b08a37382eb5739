"""Notices are parsed, and withdraw posts and users in any order and across runs."""

from itertools import chain

import pandas as pd
import pytest
from samples import build_tweet, read_posts, read_sorted_table, write_json_lines

from wherefrom.tweets.corpus.files import read_corpus

LEEDS_POINT = (53.8, -1.55)
MARCH = "2022-03-01T00:00:00.000Z"
APRIL = "2022-04-01T00:00:00.000Z"
MAY = "2022-05-01T00:00:00.000Z"
JUNE = "2022-06-01T00:00:00.000Z"
APRIL_MS = 1_648_771_200_000


def build_user_notice(kind, user_id, time=None):
    return {"data": {kind: {"user": {"id": str(user_id)}, "event_at": time}}}


def build_post_notice(kind, post_id, time=None):
    return {"data": {kind: {"tweet": {"id": str(post_id), "author_id": "1"}, "event_at": time}}}


def list_notices(rows):
    return [(row["kind"], row["user_id"], row["post_id"], row["time"]) for row in rows if row["kind"]]


def collect_users(workspace, path, **options):
    return read_corpus(workspace, workspace.find_inputs(path), **options).users.collect()


@pytest.mark.parametrize(
    ("notice", "expected_notices"),
    [
        ({"delete": {"status": {"id": 5, "user_id": 1}, "timestamp_ms": "7"}}, [("delete", None, "5", 7)]),
        ({"user_delete": {"id": 1.0, "timestamp_ms": 7.0}}, [("user_delete", "1", None, 7)]),
        ({"status_withheld": {"id": 5, "user_id": 1}}, [("delete", None, "5", None)]),
        ({"status_withheld": {"status": {"id_str": "5"}}}, [("delete", None, "5", None)]),
        ({"user_withheld": {"id": 1, "withheld_in_countries": ["DE"]}}, [("user_withheld", "1", None, None)]),
        ({"user_withheld": {"user": {"id_str": "1"}}}, [("user_withheld", "1", None, None)]),
        ({"user_unsuspend": {"id": 1, "timestamp_ms": "7"}}, [("undo_user_suspend", "1", None, 7)]),
        ({"scrub_geo": {"user_id": 1, "up_to_status_id": 5}}, [("scrub_geo", "1", "5", None)]),
        (
            {"tweet_edit": {"id": 6, "edit_tweet_ids": [4, 5, 6]}},
            [("earlier_version", None, post_id, None) for post_id in "45"],
        ),
        (build_post_notice("withheld", 5), [("delete", None, "5", None)]),
        (build_post_notice("undrop", 5, APRIL), [("undo_drop", None, "5", APRIL_MS)]),
        (build_user_notice("user_protect", 1, APRIL), [("user_protect", "1", None, APRIL_MS)]),
        ({"data": {"scrub_geo": {"user": {"id": "1"}, "up_to_tweet_id": "5"}}}, [("scrub_geo", "1", "5", None)]),
        ({"data": {"tweet_edit": {"edit_tweet_ids": ["5", "6"]}}}, [("earlier_version", None, "5", None)]),
        ({"verb": "delete", "object": {"id": "tag:search.twitter.com,2005:5"}}, [("delete", None, "5", None)]),
        ({"id": "5", "action": "delete", "reason": "scrub_geo"}, [("scrub_geo", None, "5", None)]),
        (
            {"id": "5", "action": "delete", "reason": "suspended", "created_at": MARCH, "redacted_at": APRIL},
            [("user_suspend", "5", "5", APRIL_MS)],
        ),
        (build_user_notice("user_profile_modification", 1), []),
        ({"delete": {"favorite": {"tweet_id": 5, "user_id": 1}}}, []),
        ({"limit": {"track": 5}}, []),
    ],
)
@pytest.mark.parametrize("post", [build_tweet(1, 2), {"user_id": "2", "text": "a row of a table"}])
def test_notice_is_parsed_and_counted_as_one_skipped_record(tmp_path, post, notice, expected_notices):
    rows, tally = read_posts(write_json_lines(tmp_path / "posts", [post] * 60 + [notice]))
    assert list_notices(rows) == expected_notices
    assert tally.used == 60
    assert sum(tally.skipped.values()) == 1
    assert tally.rejected == {}


@pytest.mark.parametrize(
    ("notice", "expected_row"),
    [
        ({"verb": "delete", "object": {"id": "tag:search.twitter.com,2005:5"}}, ("delete", None, "5")),
        ({"delete": {"status": {"id": 5}}}, ("delete", None, "5")),
        ({"id": "5", "action": "delete", "reason": "deleted"}, ("user_delete", "5", "5")),
        (build_user_notice("user_protect", 1), ("user_protect", "1", None)),
        (
            {"type": "Delete", "actor": "https://a.example/users/al", "object": "https://a.example/users/al"},
            ("user_delete", "al@a.example", None),
        ),
    ],
)
def test_file_of_only_notices_is_read(tmp_path, notice, expected_row):
    rows, _ = read_posts(write_json_lines(tmp_path / "notices", [notice]))
    assert [(row["kind"], row["user_id"], row["post_id"]) for row in rows] == [expected_row]


def test_compliance_job_csv_is_read_as_notices(tmp_path):
    path = tmp_path / "results.csv"
    path.write_text(
        f"id,action,created_at,redacted_at,reason\n5,delete,{MARCH},{APRIL},suspended\n6,delete,{MARCH},,scrub_geo\n"
    )
    rows, tally = read_posts(path)
    assert len(rows) == 2
    assert list_notices(rows) == [("user_suspend", "5", "5", APRIL_MS), ("scrub_geo", None, "6", None)]
    assert tally.used == 0
    assert tally.skipped == {"withdrawal_notice": 2}


def test_csv_with_action_and_text_columns_is_read_as_posts(tmp_path):
    path = tmp_path / "results.csv"
    path.write_text("id,action,reason,message\n5,delete,spam,a moderator's table of posts\n")
    _, tally = read_posts(path)
    assert tally.used == 1


RECORDS_BY_RUN = [
    [
        build_tweet(101, "11", point=LEEDS_POINT),  # its geotag is scrubbed, and that of 1001 is not
        build_tweet(102, "12", point=LEEDS_POINT),  # deleted with its user
        build_tweet(103, "13", created_at=MARCH),  # protected in April; the undo in May restores nothing
        build_tweet(104, "14", created_at=MARCH),  # the undo is older than the suspension
        build_tweet(105, "15"),  # edited into 205
        build_tweet(106, "16", point=LEEDS_POINT),  # the batch job scrubs it
        build_tweet(107, "17", profile={"screen_name": "Gone"}),  # excluded by handle in the second run
        build_post_notice("drop", 308, APRIL),
        build_user_notice("user_unprotect", 13, MAY),
    ],
    [
        {"scrub_geo": {"user_id": 11, "up_to_status_id": 999}},
        {"user_delete": {"id": 12}},
        build_user_notice("user_undelete", 12, JUNE),  # with no time, the withdrawal wins
        build_user_notice("user_protect", 13, APRIL),
        build_user_notice("user_suspend", 14, MAY),
        build_user_notice("user_unsuspend", 14, APRIL),
        build_user_notice("user_unprotect", 14, JUNE),  # another cause
        build_tweet(205, "15", "edited", edit_history={"edit_tweet_ids": ["105", "205"]}),
        {"id": "106", "action": "delete", "reason": "scrub_geo"},
        {"id": "309", "action": "delete", "reason": "deleted"},
        build_post_notice("undrop", 308, MAY),
    ],
    [
        build_tweet(101, "11", point=LEEDS_POINT),
        build_tweet(1001, "11", point=(1.0, 2.0)),
        build_tweet(302, "12", created_at=JUNE),
        build_tweet(303, "13", created_at=JUNE),
        build_tweet(305, "13", created_at=None),  # it may be from before the undo
        build_tweet(304, "14", created_at=JUNE),
        build_tweet(307, "17", profile={"screen_name": "renamed"}),
        build_tweet(308, "18"),
        build_tweet(309, "19"),
    ],
]
# The id and latitude of each remaining post, by user.
EXPECTED_HISTORIES = {
    "11": [("1001", 1.0), ("101", None)],
    "13": [("303", None)],
    "15": [("205", None)],
    "16": [("106", None)],
    "18": [("308", None)],
}


def summarize_history(history):
    return [(post["post_id"], post["lat"]) for post in history]


def test_withdrawals_apply_in_reversed_record_order(workspace, tmp_path):
    records = list(chain.from_iterable(RECORDS_BY_RUN))
    path = write_json_lines(tmp_path / "posts", records[::-1])
    users = collect_users(workspace, path, exclude_users=["@gone"])
    assert {user.user_id: summarize_history(user.history) for user in users} == EXPECTED_HISTORIES
    assert {user.user_id for user in users if user.lat} == {"11"}
    skipped = {"deleted_post": 2, "duplicate_post": 1, "excluded_user": 2, "withdrawal_notice": 12, "withdrawn_user": 6}
    assert workspace.counts.to_totals() == {"read": 29, "used": 6, "skipped": skipped, "rejected": {}}


@pytest.mark.parametrize("excluded_name", ["@ANN", "1", "old"])
def test_exclusion_removes_retweets_and_retains_mentions(workspace, tmp_path, excluded_name):
    posts = [
        build_tweet(1, "1", "her secret", profile={"screen_name": "ann"}),
        build_tweet(2, "2", "RT @Ann: her secret"),
        build_tweet(3, "3", "Hello @ann: hi"),
        build_tweet(4, "4", "RT @anna: news"),
        build_tweet(5, "1", profile={"screen_name": "old"}),
    ]
    users = collect_users(workspace, write_json_lines(tmp_path / "posts", posts), exclude_users=[excluded_name])
    assert sorted(user.user_id for user in users) == ["3", "4"]
    assert workspace.counts.skipped == {"excluded_user": 2, "retweet_of_excluded_user": 1}


@pytest.mark.parametrize("column", ["user", "username"])
def test_reddit_profile_url_excludes_user_of_generic_table(workspace, tmp_path, column):
    path = tmp_path / "posts.csv"
    path.write_text(f"{column},text\nann,hello\nbob,hello\n")
    users = collect_users(workspace, path, exclude_users=["reddit.com/u/ann"])
    assert [user.user_id for user in users] == ["bob"]


def test_scrub_geo_clears_passthrough_place_too_large_for_geotag(workspace, tmp_path):
    place = {"full_name": "Iowa, USA", "place_type": "admin"}
    posts = [build_tweet(number, str(number), place=place) for number in (1, 2)]
    path = write_json_lines(tmp_path / "posts", [*posts, {"scrub_geo": {"user_id": 1, "up_to_status_id": 9}}])
    users = collect_users(workspace, path, keep=["place"])
    assert {user.user_id: "Iowa" in str(user) for user in users} == {"1": False, "2": True}


@pytest.mark.slow
def test_withdrawals_apply_across_runs(command, tmp_path):
    (tmp_path / "erase.txt").write_text("GONE\n")
    stored_inputs = []
    for index, records in enumerate(RECORDS_BY_RUN):
        options = ["--exclude-users", tmp_path / "erase.txt"] if index == 1 else []
        path = write_json_lines(tmp_path / f"{index}.jsonl", records)
        output_directory = tmp_path / f"users{index}"
        result = command("tweets", "extract", *stored_inputs, path, "--output", output_directory, *options)
        assert result.code == 0, result.stderr
        stored_inputs = [output_directory]
    users = read_sorted_table(output_directory, "user_id")
    assert {user.user_id: summarize_history(user.history) for user in users.itertuples()} == EXPECTED_HISTORIES
    assert pd.read_parquet(output_directory / "_deleted").post_id.tolist() == ["105"]
    assert "gone" not in pd.read_parquet(output_directory / "_notices").to_csv().lower()
