"""Embedded copies are found and removed in any platform's schema. No test here starts Spark."""

import json

import pandas as pd
import pytest
from samples import DEFAULTS, build_tweet, read_with

from wherefrom import locate_users
from wherefrom.runtime.record_counts import Tally
from wherefrom.tweets.readers.embedded import Reference, find_passthrough_references, remove_embedded
from wherefrom.tweets.readers.files import PostReader

POST_URI = "at://did:plc:ann/app.bsky.feed.post/1"


@pytest.mark.parametrize(
    ("columns", "identifier"),
    [
        ({"quoted_status": {"text": "SECRET", "user": {"id": 7}}}, "user:7"),
        ({"quoted_status.id_str": "5", "quoted_status.text": "SECRET"}, "post:5"),
        ({"quoted_user_id": "x7", "quoted_description": "SECRET", "quoted_followers_count": 1}, "user:7"),
        ({"referenced_tweets": [{"author": {"username": "Ann", "description": "SECRET"}}]}, "user:ann"),
        ({"entities.mentions": '[{"username": "ann", "description": "SECRET"}]'}, "user:ann"),
        ({"quotedTweet": "Tweet(id=5, rawContent='SECRET', user=User(id=7))"}, "user:7"),
        ({"quoted_status_result": {"result": {"core": {"user_results": {"result": {"rest_id": "7"}}}}}}, "user:7"),
        ({"twitter_quoted_status": {"actor": {"id": "id:twitter.com:7"}, "body": "SECRET"}}, "user:7"),
        ({"quote_url": "https://twitter.com/Ann/status/5"}, "post:5"),
        ({"reply": {"root": {"uri": POST_URI, "record": {"text": "SECRET"}}}}, "user:did:plc:ann"),
        ({"embed": {"record": {"uri": POST_URI, "value": {"text": "SECRET"}}}}, f"post:{POST_URI}"),
        ({"quote": {"account": {"url": "https://m.example/@ann", "note": "SECRET"}}}, "user:ann@m.example"),
        ({"crosspost_parent_list": [{"id": "abc", "author": "ann", "selftext": "SECRET"}]}, "post:abc"),
        ({"link_author": "ann", "link_title": "SECRET"}, "user:ann"),
    ],
)
def test_embedded_copy_is_identified_and_removed(columns, identifier):
    post_columns = {"text": "mine", "retweet_count": 3, "parent_id": "t1_xyz", "label": 0.1}
    passthrough_json = json.dumps(post_columns | columns)
    assert Reference(identifier, is_embedded=True) in find_passthrough_references(passthrough_json, ["2"])
    assert json.loads(remove_embedded(passthrough_json)) == post_columns


def test_remove_embedded_clears_repeated_text_and_preserves_number_digits():
    columns = '{"text":"So: my clinic visit","quoted_text":"my clinic visit","price":0.12345678901234567890,"x":NaN}'
    assert remove_embedded(columns) == '{"text":null,"price":0.12345678901234567890,"x":NaN}'


def test_row_ids_and_counts_are_not_references():
    columns = build_tweet(10**12, "7", retweet_count=5, topic_id=5, edit_history_tweet_ids=[str(10**11)])
    assert find_passthrough_references(json.dumps(columns), ["7", str(10**12), "u7"]) == set()


def test_embedded_ids_are_read_from_columns_outside_keep(tmp_path):
    path = tmp_path / "posts.csv"
    path.write_text("user_id,text,quoted_status_id,quoted_user_id,quoted_text\n2,a,x5,x7,b")
    rows, _ = read_with(PostReader(DEFAULTS, ["quoted_text"]), path)
    assert rows[0]["embedded_ids"] == "post:5 user:7"


@pytest.mark.parametrize(
    ("notice", "reason"),
    [
        ({"delete": {"status": {"id_str": "5"}}}, "retweet_of_deleted_post"),
        ({"user_protect": {"id": 7}}, "retweet_of_withdrawn_user"),
    ],
)
def test_locate_users_omits_retweets_of_withdrawn_posts(notice, reason):
    records = [
        build_tweet(1, "2", retweeted_status=build_tweet(5, "7")),
        build_tweet(2, "3", retweeted_status=build_tweet(7, "5")),
        notice,
    ]
    tally = Tally()
    predictions = locate_users(pd.DataFrame(records), tally=tally)
    assert predictions.user_id.tolist() == ["3"]
    assert tally.skipped[reason] == 1


def test_locate_users_reads_geotag_from_separate_place_record():
    place = {"id": "p1", "place_type": "city", "geo": {"bbox": [-1.6, 53.7, -1.4, 53.9]}}
    posts = [{"id": "1", "author_id": "7", "text": "a", "geo": {"place_id": "p1"}}]
    posts.append({"id": "2", "author_id": "8", "text": "b"})
    predictions = locate_users(pd.DataFrame([*posts, {"places": [place]}]))
    assert predictions.source.tolist() == ["geotag", "pooled"]
    assert (predictions.lat[0], predictions.lon[0]) == pytest.approx((53.8, -1.5), abs=0.01)
