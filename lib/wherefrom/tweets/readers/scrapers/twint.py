"""Read the posts and users of the scraper twint: its CSV, JSON and pandas tables."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.readers.text_columns import Columns
from wherefrom.tweets.readers.post_format import PostFormat, TableLayout
from wherefrom.tweets.schema import USER_PROFILE

_ALIASES = {
    "text": "tweet",  # a user's `tweets` is the post count
    "lat_lon": "place",
    "website": "url",
    "offset": "timezone",
    **dict.fromkeys(["date", "created_at", "join_date", "quote_url"], ""),
}
_HANDLE = re.compile(r"""(?:screen_name|username)['"]: ['"](\w+)""")


def _adapt_columns(columns: Columns) -> Columns:
    """Drop `geo`, which is the search circle, and `timezone`, which is the scraper's and applies to the time."""
    nulls = pa.nulls(len(columns["text"]), pa.string())
    replies = zip(columns["replied_to"].fill_null("").to_pylist(), columns["handle"].to_pylist(), strict=True)
    replied_handles = []
    for reply_targets, author_handle in replies:
        handles = _HANDLE.findall(reply_targets)
        replied_handles.append(" ".join(handle for handle in handles if handle != author_handle))
    time_of_day = pc.binary_join_element_wise(columns["time"], columns["offset"], "")
    date_time = pc.binary_join_element_wise(columns["date"], time_of_day, " ")
    is_epoch_time = pc.match_substring_regex(columns["created_at"], r"^\d{10}").fill_null(False)
    is_profile = pc.and_(columns["join_date"].is_valid(), columns["text"].is_null())
    return {
        "geo": nulls,
        "time_zone": nulls,
        "time": pc.if_else(is_epoch_time, columns["created_at"], date_time),
        "handles": pa.array(replied_handles, pa.string()),
        "urls": pc.binary_join_element_wise(columns["urls"], columns["quote_url"], " ", null_handling="replace"),
        "user_id": pc.coalesce(columns["user_id"], pc.if_else(is_profile, columns["id"], None)),
        "kind": pc.if_else(is_profile, USER_PROFILE, columns["kind"]),
    }


_SIGNATURES = ["username tweet near geo", "username bio join_date join_time"]
TWINT = PostFormat("twint", table=TableLayout(_SIGNATURES, _ALIASES, _adapt_columns))
