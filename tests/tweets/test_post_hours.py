"""The column `hours` of a row for each post."""

import pytest
from samples import DEFAULTS

from wherefrom.tweets.corpus.frames import read_users_from_frame
from wherefrom.tweets.corpus.users import build_documents

pytestmark = pytest.mark.slow


def test_post_has_the_hour_of_the_users_table(spark):
    rows = [("ann", "a", "2024-01-31T10:30:00Z"), ("bob", "b", "2024-01-31"), ("cy", "c", "2024-01-31T00:00:00Z")]
    users = read_users_from_frame(spark.createDataFrame(rows, ["user_id", "text", "time"]), DEFAULTS)
    for per in ("user", "post"):
        documents = build_documents(users, per).orderBy("user_id").collect()
        assert [document.hours or None for document in documents] == ["10", None, "0"]
