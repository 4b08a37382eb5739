"""Compare the users of an input with those of an earlier run, by a hash of each user's data."""

from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from wherefrom.tweets.pooled.documents import DOCUMENT_SCHEMA

# `label_lat` and `label_lon` are the position that a pseudo-label gave the user in the mention graph. It holds
# while the profile has `profile_hash`, which is stored only with a label.
STORED_USER_SCHEMA = (
    "user_hash binary, content_hash long, posts long, has_geotag boolean, profile_hash long, "
    "label_lat double, label_lon double"
)
LABEL_COLUMNS = ("label_lat", "label_lon")

_HASHED_COLUMNS = (*DOCUMENT_SCHEMA.names, "posts", "geotag_count")


class UserChanges(NamedTuple):
    """The numbers by which an input differs from that of an earlier run.

    Attributes:
        added: The users that only the input has.
        changed: The users whose data differs.
        unchanged: The users whose data is equal.
        removed: The users that only the earlier run had.
        removed_labels: The users who had a pseudo-label, and are removed or have fewer posts now.
        removed_geotags: The users who had a geotag, and are removed, or have none or fewer posts now.
        earlier_posts: The posts of the input, up to the number that each user had in the earlier run.
        shortened: The changed users who have fewer posts now, and fewer than `input.max_posts_per_user`.
    """

    added: int
    changed: int
    unchanged: int
    removed: int
    removed_labels: int
    removed_geotags: int
    earlier_posts: int
    shortened: int

    @property
    def total(self) -> int:
        """The number of users that were added, changed or removed."""
        return self.added + self.changed + self.removed


def hash_users(documents: DataFrame) -> DataFrame:
    """Return the `user_id`, `user_hash`, `content_hash`, `posts`, `has_geotag` and `profile_hash` of `documents`."""
    # xxhash64 skips nulls, so without the flags a value that moves to the next column would keep the hash.
    null_flags = [F.isnull(name) for name in _HASHED_COLUMNS]
    return documents.select(
        "user_id",
        hash_text(F.col("user_id")).alias("user_hash"),
        F.xxhash64(*_HASHED_COLUMNS, *null_flags).alias("content_hash"),
        F.col("posts").cast("long").alias("posts"),
        F.col("lat").isNotNull().alias("has_geotag"),
        F.xxhash64("location", "description").alias("profile_hash"),
    )


def hash_text(text: Column) -> Column:
    """Return a 128-bit hash of `text`. It is a join key, and 64 bits would collide among billions of users."""
    return F.unhex(F.md5(text))


def count_changes(users: DataFrame, earlier_users: DataFrame, max_posts_per_user: int) -> UserChanges:
    """Return how `users`, from `hash_users`, differ from `earlier_users`, which have `STORED_USER_SCHEMA`.

    A user with `max_posts_per_user` posts is not shortened, since that limit may have been lowered.
    """
    earlier = earlier_users.select("user_hash", F.struct("*").alias("earlier"))
    is_removed = F.isnull("content_hash")
    has_lost_posts = is_removed | (F.col("posts") < F.col("earlier.posts"))
    conditions = {
        "added": F.isnull("earlier"),
        "changed": F.col("content_hash") != F.col("earlier.content_hash"),
        "unchanged": F.col("content_hash") == F.col("earlier.content_hash"),
        "removed": is_removed,
        "shortened": has_lost_posts & ~is_removed & (F.col("posts") < max_posts_per_user),
        "removed_labels": has_lost_posts & F.col("earlier.label_lat").isNotNull(),
        "removed_geotags": F.col("earlier.has_geotag") & (has_lost_posts | ~F.col("has_geotag")),
    }
    counts = [F.count_if(condition).alias(name) for name, condition in conditions.items()]
    shared_posts = F.when(~is_removed & ~conditions["added"], F.least("posts", "earlier.posts"))
    earlier_posts = F.coalesce(F.sum(shared_posts), F.lit(0)).alias("earlier_posts")
    row = users.join(earlier, "user_hash", "full").agg(*counts, earlier_posts).collect()[0]
    return UserChanges(**row.asDict())


def select_labels(users: DataFrame, earlier_users: DataFrame) -> DataFrame:
    """Return the `user_id`, `lat` and `lon` of the `users` with a label and a profile as in `earlier_users`."""
    keys = ["user_hash", "profile_hash"]
    labels = earlier_users.select(*keys, *LABEL_COLUMNS).dropna().toDF(*keys, "lat", "lon")
    return users.join(F.broadcast(labels), keys).select("user_id", "lat", "lon")


def build_stored_users(users: DataFrame, labels: DataFrame | None) -> DataFrame:
    """Return the rows of `STORED_USER_SCHEMA`, which hold no id and no geotag.

    Args:
        users: The result of `hash_users`.
        labels: The `user_id`, `lat` and `lon` of the pseudo-labeled users, or None.
    """
    if labels is None:
        rows = users.withColumns(dict.fromkeys(LABEL_COLUMNS, F.lit(None).cast("double")))
    else:
        rows = users.join(F.broadcast(labels.toDF("user_id", *LABEL_COLUMNS)), "user_id", "left")
    profile_hash = F.when(F.col("label_lat").isNotNull(), F.col("profile_hash"))
    return rows.withColumn("profile_hash", profile_hash).drop("user_id")
