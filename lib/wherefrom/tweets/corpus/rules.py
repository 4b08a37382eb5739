"""The corpus rules, declared once for Spark (`assembly`) and for Arrow (`in_memory`).

Each pattern is valid in Java and in RE2. tests/tweets/test_engine_parity.py checks that the engines agree.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from wherefrom.geo.sphere import Floats
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_note
from wherefrom.tweets.readers.embedded import POST_PREFIX, USER_PREFIX
from wherefrom.tweets.readers.geotags.parsing import is_lon_first
from wherefrom.tweets.schema import (
    COPY_IDS,
    DELETIONS,
    LOCAL_DELETE,
    ORIGINAL_IDS,
    POST_SCHEMA,
    PROFILE_FIELDS,
    USER_PROFILE,
)


class SortKey(NamedTuple):
    """One key of `POST_ORDER`.

    Attributes:
        name: A column of `POST_SCHEMA`, or one of the derived keys that `POST_ORDER` describes.
        is_descending: Whether the highest value comes first, and nulls last.
    """

    name: str
    is_descending: bool


# The order of one user's posts. The first two keys put the newest post first. The others order the copies of one
# post, of which only the first is used, and the posts that have no id.
POST_ORDER = (
    SortKey("serial", True),  # post_id after its last slash, which grows with time; compared by length, then bytewise
    SortKey("post_id", True),
    SortKey("edit_time", True),  # `time`, if post_id is null or matches EDITABLE_ID_PATTERN
    SortKey("lacks_geotag", False),
    SortKey("text_size", True),  # in bytes
    SortKey("time", True),
    SortKey("content_hash", False),  # Spark's xxhash64 of HASHED_COLUMNS
    *(SortKey(name, True) for name in ORIGINAL_IDS),
    SortKey(PASSTHROUGH, False),  # last, so that `keep` changes no prediction
    SortKey("embedded_ids", False),
)
HASHED_COLUMNS = tuple(name for name in POST_SCHEMA.names if name not in (PASSTHROUGH, *COPY_IDS))
EDITABLE_ID_PATTERN = "/|^t[13]_"  # the ids that an edit preserves: URIs, and Reddit's

USER_FIELDS = (*PROFILE_FIELDS, "based_in")  # a user has the latest non-null value of each
MAX_SHARED_ID_LENGTH = 14  # no row number or Reddit id is longer
PAIR_SAMPLE_SEED = 0

# The reasons under which withdrawn posts are counted.
EXCLUDED_USER = "excluded_user"
WITHDRAWN_USER = "withdrawn_user"
DELETED_POST = "deleted_post"
RETWEET_REASON_PREFIX = "retweet_of_"

# For each column of a post, the kinds of notice that delete the post by giving that column's value as `post_id`.
DELETION_KINDS_BY_COLUMN: Mapping[str, Collection[str]] = {"post_id": DELETIONS, "local_id": (LOCAL_DELETE,)}
# The columns by which a retweet identifies its original, with the prefix of each identifier.
ORIGINAL_ID_PREFIXES = {
    "original_post_id": POST_PREFIX,
    "original_local_id": POST_PREFIX,
    "original_user_id": USER_PREFIX,
}
RETWEET_PATTERN = r"^RT @(?<handle>[^\s:]+):"
USER_NAME_PREFIXES = ("", "u/", "reddit:", "mastodon:")  # a user may be withdrawn under a name with any of these
RTWEET_ID_PREFIX = "x"  # a numeric user id may be withdrawn with this one too
RTWEET_ID_PATTERN = r"^x(\d+)$"  # rtweet writes an x before each id, and X's notices do not
NUMERIC_STATUS_URI_PATTERN = r"^https?://(?<server>[^/]+)/ap/users/(?<number>\d+)/"
NUMERIC_ACTOR_KIND = "user_delete"  # the notice that may name a Mastodon account by its number alone


def convert_to_re2(pattern: str) -> str:
    """Return `pattern` with its named groups in the syntax that all versions of RE2 accept."""
    return pattern.replace("(?<", "(?P<")


def assign_profile_role(profile_count: int, counts: Tally) -> bool:
    """Return whether the profiles are located as posts, which is so only if the input has no posts.

    Args:
        profile_count: The number of profile records, before any withdrawal.
        counts: Has the posts and profiles as used. Profiles that only describe authors are moved to skipped.
    """
    if profile_count == counts.used:
        return True
    counts.move_used_to_skipped(USER_PROFILE, profile_count)
    return False


def choose_pair_columns(pairs: Floats, style: str) -> tuple[str, str]:
    """Return the columns that hold the latitude and the longitude of all unlabeled pairs of one style, and log them.

    Args:
        pairs: A sample of the distinct values of the columns `lat` and `lon`, of shape (n_pairs, 2). The whole input
            is sampled, since the few pairs of one file or partition can mislead.
        style: One of `PAIR_STYLES`.
    """
    lat_column, lon_column = ("lon", "lat") if is_lon_first(pairs, style) else ("lat", "lon")
    log_note(
        f"Unlabeled coordinate pairs are read as {lat_column}-{lon_column}. "
        f"If that is wrong, set `input.pair_order={lon_column}-{lat_column}`."
    )
    return lat_column, lon_column
