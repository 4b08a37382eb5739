"""The check that the input of `tweets predict --previous` holds the earlier posts. Each case had 100 users before."""

from unittest.mock import Mock

import pytest

from wherefrom.runtime.errors import UserError
from wherefrom.tweets.corpus.assembly import NOTICES_DIRECTORY, Corpus
from wherefrom.tweets.incremental.changes import UserChanges
from wherefrom.tweets.incremental.history import validate_has_history, validate_user_count


def validate_counts(notice_count, **counts):
    changes = UserChanges(**dict.fromkeys(UserChanges._fields, 0) | counts)
    validate_has_history(changes, None if notice_count is None else lambda: notice_count)


@pytest.mark.parametrize(
    ("notice_count", "counts"),
    [
        pytest.param(0, {"added": 80, "changed": 20, "removed": 80}, id="other users"),
        pytest.param(30, {"added": 80, "changed": 20, "removed": 80}, id="stream with deletions"),
        pytest.param(0, {"changed": 100, "shortened": 90}, id="same users with fewer posts"),
        pytest.param(0, {"unchanged": 30, "removed": 70}, id="last night again"),
        pytest.param(0, {"removed": 100}, id="empty night"),
        pytest.param(None, {"added": 80, "changed": 20, "removed": 80}, id="frame"),
        pytest.param(None, {"unchanged": 1, "removed": 99}, id="frame with one unchanged user"),
    ],
)
def test_one_night_alone_is_rejected(notice_count, counts):
    with pytest.raises(UserError, match=r"of the 100 users of `previous`.*Give all posts so far"):
        validate_counts(notice_count, **counts)


@pytest.mark.parametrize(
    ("notice_count", "counts"),
    [
        pytest.param(0, {"added": 500, "changed": 100}, id="all users post again"),
        pytest.param(1, {"unchanged": 70, "removed": 30}, id="deleted post with many retweets"),
        pytest.param(90, {"unchanged": 10, "removed": 90}, id="most users excluded"),
        pytest.param(100, {"removed": 100}, id="all users excluded"),
        pytest.param(100, {"changed": 100, "shortened": 100}, id="each user deletes a post"),
        pytest.param(None, {"unchanged": 70, "removed": 30}, id="frame after exclusions"),
    ],
)
def test_history_with_erasures_is_accepted(notice_count, counts):
    assert validate_counts(notice_count, **counts) is None


@pytest.mark.parametrize(("user_count", "notice_count"), [(49, 0), (0, 0), (10, 79)])
def test_under_half_of_the_users_are_rejected_without_a_state(user_count, notice_count):
    with pytest.raises(UserError, match=f"only {user_count} users, and `previous` has 100.*Give all posts so far"):
        validate_user_count(user_count, 100, lambda: notice_count)


@pytest.mark.parametrize(("user_count", "notice_count"), [(50, 0), (500, 0), (10, 80)])
def test_enough_users_or_notices_are_accepted_without_a_state(user_count, notice_count):
    assert validate_user_count(user_count, 100, lambda: notice_count) is None


@pytest.mark.parametrize(("stored_count", "withdrawn_count", "expected"), [(0, 0, 0), (5, 2, 7), (0, 9000, 1000)])
def test_unmatched_new_notices_are_not_counted(stored_count, withdrawn_count, expected):
    side_tables = {NOTICES_DIRECTORY: Mock(count=lambda: 1000)}
    stored_notices = [Mock(count=lambda: stored_count)]
    corpus = Corpus(Mock(), side_tables, stored_notices=stored_notices, withdrawn_count=withdrawn_count)
    assert corpus.count_notices() == expected
