"""Private posts, opt-outs, suspensions and removals are counted skips in every serialization."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import DEFAULTS, read_posts, write_json_lines

from wherefrom.tweets.corpus.files import read_corpus
from wherefrom.tweets.corpus.in_memory import build_documents_from_table

PUBLIC = "https://www.w3.org/ns/activitystreams#Public"
ACTOR = "https://m.example/ap/users/1153"
LABEL = {"val": "!no-unauthenticated"}
SELF_LABEL = LABEL | {"src": "did:plc:a", "cts": "2026-01-01T00:00:00Z"}


def write_parquet(path, records):
    pq.write_table(pa.Table.from_struct_array(pa.array(records)), path)


def write_flat_csv(path, records):
    pd.json_normalize(records).to_csv(path, index=False)


def write_nested_csv(path, records):
    pd.DataFrame(records).to_csv(path, index=False)


def write_csv_with_serialized_author(path, views):
    write_nested_csv(path, [{"uri": view["uri"], "text": "hi", "author": view["author"]} for view in views])


FILE_FORMATS = [write_json_lines, write_parquet, write_flat_csv, write_nested_csv]


@pytest.fixture
def read_records(tmp_path):
    def read_records(records, write=write_json_lines):
        write(tmp_path / "posts", records)
        rows, tally = read_posts(tmp_path / "posts")
        assert not tally.rejected
        assert tally.used == sum(row["kind"] in (None, "profile") for row in rows)
        return [(row["kind"], row["user_id"]) for row in rows], tally.skipped

    return read_records


def build_status(username, visibility="public", reblog=None, **flags):
    account = {"acct": username, "url": f"https://m.example/@{username}"} | flags
    status = {"uri": f"https://m.example/users/{username}/statuses/1", "content": "<p>hi</p>", "spoiler_text": ""}
    return status | {"visibility": visibility, "account": account, "reblog": reblog}


def build_activity(activity_type="Create", **audience):
    note = {"id": f"{ACTOR}/statuses/1", "url": "https://m.example/@ann/1", "content": "hi"}
    target = "https://b.example/users/bob/statuses/2" if activity_type == "Announce" else note
    return {"id": f"{ACTOR}/statuses/3/activity", "type": activity_type, "actor": ACTOR, "object": target} | audience


def build_view(did, *labels):
    author = {"did": did, "handle": "user.example", "labels": list(labels)}
    return {"uri": f"at://{did}/app.bsky.feed.post/1", "record": {"text": "hi"}, "author": author}


def build_event(collection, seconds, **record):
    commit = {"operation": "update", "collection": f"app.bsky.{collection}", "rkey": str(seconds), "record": record}
    return {"did": "did:plc:a", "time_us": (1_790_000_000 + seconds) * 10**6, "commit": commit}


@pytest.mark.parametrize("write", FILE_FORMATS)
def test_private_statuses_and_their_boosts_are_skipped(read_records, write):
    statuses = [build_status(name, name) for name in ("public", "unlisted", "private", "direct", "limited")]
    statuses.append(build_status("bob", reblog=build_status("ann", "private")))
    expected = [(None, "public@m.example"), (None, "unlisted@m.example")]
    assert read_records(statuses, write) == (expected, {"private_post": 4})


def test_direct_status_in_a_stream_event_is_skipped(read_records):
    event = {"event": "update", "payload": json.dumps(build_status("ann", "direct"))}
    assert read_records([event]) == ([], {"private_post": 1})


@pytest.mark.parametrize("write", FILE_FORMATS)
def test_noindex_and_suspended_restrict_an_account_and_defaults_do_not(read_records, write):
    statuses = [
        build_status("ann", noindex=True),
        build_status("bob", noindex=False, indexable=False, discoverable=False),
        build_status("cy", noindex=None),
        build_status("di", suspended=True),
        build_status("ed", reblog=build_status("ann", noindex=True)),
    ]
    rows, skipped = read_records(statuses, write)
    expected = {("user_opt_out", "ann"), (None, "bob"), (None, "cy"), ("user_suspend", "di")}
    assert set(rows) == {(kind, f"{name}@m.example") for kind, name in expected}
    assert skipped == {"opted_out": 2, "withdrawal_notice": 1}


@pytest.mark.parametrize("write", FILE_FORMATS)
def test_boost_of_a_suspended_account_is_skipped(read_records, write):
    statuses = [build_status("bob"), build_status("ed", reblog=build_status("ann", suspended=True))]
    rows, skipped = read_records(statuses, write)
    assert [user_id for kind, user_id in rows if kind is None] == ["bob@m.example"]
    assert skipped == {"withdrawal_notice": 1}


@pytest.mark.parametrize("null_text", ["None", "nan", "null"])
def test_missing_boost_visibility_is_not_private(read_records, null_text):
    status = build_status("ann") | {"reblog": {"visibility": null_text}}
    assert read_records([status], write_flat_csv) == ([(None, "ann@m.example")], {})


def test_suspended_account_record_is_a_notice(read_records):
    account = build_status("ann", suspended=True, noindex=True, note="")["account"]
    assert read_records([account]) == ([("user_suspend", "ann@m.example")], {"withdrawal_notice": 1})


@pytest.mark.parametrize("activity_type", ["Create", "Update", "Announce"])
@pytest.mark.parametrize(
    ("to", "cc", "is_private"),
    [
        ([PUBLIC], [], False),
        ([f"{ACTOR}/followers"], [PUBLIC], False),
        ("as:Public", None, False),
        ([f"{ACTOR}/followers"], [], True),
        (["https://m.example/users/bob"], [], True),
        ([], [], True),
    ],
)
def test_activity_is_private_without_the_public_collection(read_records, activity_type, to, cc, is_private):
    rows, skipped = read_records([build_activity(activity_type, to=to, cc=cc)])
    assert (bool(rows), skipped) == ((False, {"private_post": 1}) if is_private else (True, {}))


def test_numeric_actor_uri_resolves_to_the_username(read_records):
    actor = {"id": ACTOR, "preferredUsername": "ann", "inbox": f"{ACTOR}/inbox"}
    alias = ("archive_owner", "1153@m.example")
    assert read_records([actor]) == ([("profile", "ann@m.example"), alias], {})
    assert read_records([build_activity(to=[PUBLIC])]) == ([(None, "ann@m.example"), alias], {})


@pytest.mark.parametrize("write", [*FILE_FORMATS[:3], write_csv_with_serialized_author])
@pytest.mark.parametrize(
    ("labels", "is_opted_out"),
    [
        ([SELF_LABEL], True),
        ([SELF_LABEL | {"neg": False}], True),
        ([SELF_LABEL | {"src": "did:plc:labeler"}], False),
        ([SELF_LABEL | {"val": "nudity"}], False),
        ([SELF_LABEL | {"neg": True, "cts": "2026-02-01T00:00:00Z"}, SELF_LABEL], False),
        ([SELF_LABEL | {"neg": True, "cts": "2025-02-01T00:00:00Z"}, SELF_LABEL], True),
    ],
)
def test_only_a_current_self_label_is_an_opt_out(read_records, write, labels, is_opted_out):
    expected = ([("user_opt_out", "did:plc:a")], {"opted_out": 1}) if is_opted_out else ([(None, "did:plc:a")], {})
    assert read_records([build_view("did:plc:a", *labels)], write) == expected


def test_repost_of_an_opted_out_account_is_skipped_and_a_reply_is_used(read_records):
    original, notice = build_view("did:plc:a", SELF_LABEL), ("user_opt_out", "did:plc:a")
    repost = {"post": original, "reason": {"by": {"did": "did:plc:b"}}}
    reply = {"post": build_view("did:plc:b"), "reply": {"parent": original}}
    assert read_records([repost, reply]) == ([notice, (None, "did:plc:b"), notice], {"opted_out": 1})


def test_label_on_a_post_skips_only_that_post(read_records):
    events = [build_event("feed.post", 1, text="a", labels={"values": [LABEL]}), build_event("feed.post", 2, text="b")]
    assert read_records(events) == ([(None, "did:plc:a")], {"opted_out": 1})


def test_label_in_a_jetstream_profile_withdraws_the_posts_of_other_records():
    events = [build_event("feed.post", 1, text="a"), build_event("actor.profile", 2, labels={"values": [LABEL]})]
    events.append(build_event("feed.post", 3, text="b") | {"did": "did:plc:b"})
    users = build_documents_from_table(pa.Table.from_struct_array(pa.array(events)), DEFAULTS)
    assert users["user_id"].to_pylist() == ["did:plc:b"]


def test_profile_update_without_the_label_undoes_the_opt_out(read_records):
    expected = [("profile", "did:plc:a"), ("undo_user_opt_out", "did:plc:a")]
    assert read_records([build_event("actor.profile", 1, description="hi")]) == (expected, {})


@pytest.mark.parametrize("write", FILE_FORMATS[:3])
def test_removed_reddit_submissions_are_skipped(read_records, write):
    variants = [
        {"removed_by_category": None},
        {"removed_by_category": "moderator"},
        {"title": "[ Removed by moderator ]"},
        {"selftext": "[ Removed by Reddit on account of violating the [content policy](/help/contentpolicy). ]"},
        {"removed_by_category": "automod_filtered"},
    ]
    submission = {"author": "ann", "subreddit": "leeds", "title": "A link", "selftext": ""}
    submissions = [submission | {"id": f"s{index}"} | variant for index, variant in enumerate(variants)]
    expected = [(None, "reddit:ann"), *[("delete", None)] * 3]
    assert read_records(submissions, write) == (expected, {"delete_notice": 3, "pending_review": 1})


def test_comment_in_the_row_of_a_removed_submission_is_used(read_records):
    submission = {"subreddit": "leeds", "title": "[ Removed by moderator ]", "removed_by_category": "moderator"}
    comment = {"comment_id": "c1", "comment_author": "bob", "comment_body": "hi"}
    assert read_records([submission | comment]) == ([(None, "reddit:bob")], {})


@pytest.mark.parametrize("write", FILE_FORMATS[:3])
def test_posts_of_a_protected_x_account_are_skipped(read_records, write):
    users = [{"id_str": str(index), "protected": flag} for index, flag in enumerate([True, False, None])]
    posts = [{"id_str": f"1{user['id_str']}", "text": "hi", "user": user} for user in users]
    assert read_records(posts, write) == ([("user_protect", "0"), (None, "1"), (None, "2")], {"withdrawal_notice": 1})


def test_graphql_posts_and_profiles_of_a_protected_account_are_skipped(read_records):
    user = {"rest_id": "7", "core": {"screen_name": "ann"}, "privacy": {"protected": True}}
    post = {"rest_id": "1", "core": {"user_results": {"result": user}}, "legacy": {"full_text": "hi"}}
    assert read_records([post, user]) == ([("user_protect", "7")] * 2, {"withdrawal_notice": 2})


def test_boost_by_a_numeric_actor_resolves_in_memory():
    boost = build_activity("Announce") | {"object": {"id": "https://b.example/users/bob/statuses/2"}}
    users = build_documents_from_table(pa.Table.from_pylist([build_activity(), boost]), DEFAULTS)
    assert users.select(["user_id", "posts"]).to_pylist() == [{"user_id": "ann@m.example", "posts": 2}]


def test_deleting_a_numeric_actor_withdraws_the_account(workspace, tmp_path):
    archive = write_json_lines(tmp_path / "archive", [build_activity(), build_activity("Announce")])
    users = read_corpus(workspace, workspace.find_inputs(archive)).users
    assert [(user.user_id, user.posts) for user in users.collect()] == [("ann@m.example", 2)]
    deletion = write_json_lines(tmp_path / "deletion", [{"type": "Delete", "actor": ACTOR, "object": ACTOR}])
    statuses = write_json_lines(tmp_path / "statuses", [build_status("bob")])
    users = read_corpus(workspace, workspace.find_inputs([archive, deletion, statuses])).users
    assert [user.user_id for user in users.collect()] == ["bob@m.example"]
