"""Check that a stored users table and new posts identify accounts in the same way.

Format 1 stored ids as the input wrote them (ann). Since format 2 they name their platform (reddit:ann).
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage.sources import format_path
from wherefrom.tweets.corpus.users import explode_posts, is_format_1

_PLATFORM_USER_ID_PATTERN = "^(reddit|mastodon|x-archive):"
_PLATFORM_POST_ID_PATTERN = "^(t[13]_|at://|https?://)"
_REDDIT_POST_PREFIX_PATTERN = "^t[13]_"


def validate_id_compatibility(users: DataFrame, records: DataFrame, path: str) -> None:
    """Raise if one account may have different ids in `users` and in `records`.

    Args:
        users: A stored users table.
        records: The new records.
        path: The path of `users`, for the error message.

    Raises:
        UserError: `users` is in format 1 and has users from outside X, or has one of `records` under its raw id.
    """
    user_id = F.col("user_id")
    post_id = F.col("post_id")
    has_platform_user_id = user_id.rlike(_PLATFORM_USER_ID_PATTERN)
    is_bluesky = post_id.startswith("at://")
    is_mastodon = post_id.startswith("http") & F.col("community").isNotNull()
    is_reddit_notice = user_id.isNull() & post_id.rlike(_REDDIT_POST_PREFIX_PATTERN)
    platform_records = records.where(has_platform_user_id | is_bluesky | is_mastodon | is_reddit_notice)
    if platform_records.isEmpty():
        return

    has_platform_post_id = F.coalesce(post_id.rlike(_PLATFORM_POST_ID_PATTERN), F.lit(False))
    stored_posts = explode_posts(users).where(~(has_platform_user_id | has_platform_post_id))
    raw_id = F.coalesce("local_id", F.regexp_replace(post_id, _REDDIT_POST_PREFIX_PATTERN, ""))
    new_posts = platform_records.select(raw_id.alias("post_id"), "text")
    join_columns = ["post_id"] if is_format_1(users) else ["post_id", "text"]
    conflicts = stored_posts.join(new_posts, join_columns, "left_semi").select("user_id")
    if is_format_1(users):
        is_from_x = user_id.rlike(r"^x?\d+$") & F.col("handle").isNotNull()
        conflicts = conflicts.union(stored_posts.where(~is_from_x).select("user_id"))
    if not conflicts.isEmpty():
        raise UserError(
            f"{format_path(path)} has ids with no platform, as release 0.1.0 wrote them (ann), and the new posts get "
            "their platform's ids (reddit:ann), so one account would become two users. Extract the table's raw files "
            "again, or keep the old ids with `input.format=table`. If the table is of another platform, first run "
            "`tweets extract` on it alone."
        )
