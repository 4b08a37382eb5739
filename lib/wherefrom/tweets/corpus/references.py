"""Resolve, on Spark, the values of a record that depend on other records, which may be in other files.

`in_memory.references` has the same functions for Arrow. Here `rows` are the posts and profiles.
"""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from wherefrom.runtime.spark.engine import collect_arrow
from wherefrom.runtime.spark.frames import take_deterministic_sample
from wherefrom.tweets.corpus.rules import (
    MAX_SHARED_ID_LENGTH,
    NUMERIC_STATUS_URI_PATTERN,
    PAIR_SAMPLE_SEED,
    USER_FIELDS,
    choose_pair_columns,
)
from wherefrom.tweets.readers.geotags.parsing import SAMPLED_PAIRS


def resolve_pair_order(rows: DataFrame, style: str) -> DataFrame:
    """Return `rows` with all unlabeled coordinate pairs whose `pair_style` is `style` read in one order."""
    has_style = F.col("pair_style") == style
    pairs = rows.where(has_style).select("lat", "lon").distinct()
    pairs = pairs.withColumn("key", F.concat_ws(" ", "lat", "lon"))
    sample = collect_arrow(take_deterministic_sample(pairs, "key", SAMPLED_PAIRS, PAIR_SAMPLE_SEED))
    lat_column, lon_column = choose_pair_columns(np.column_stack([sample["lat"], sample["lon"]]), style)
    is_valid = F.abs(F.col(lat_column)) <= 90
    ordered_axes = {}
    for axis, source_column in (("lat", lat_column), ("lon", lon_column)):
        value = F.when(is_valid, F.col(source_column))
        ordered_axes[axis] = F.when(has_style, value).otherwise(F.col(axis))
    return rows.withColumns(ordered_axes)


def resolve_places(rows: DataFrame, places: DataFrame) -> DataFrame:
    """Return `rows`, where one with no coordinates has the centre of its `place_id` in the PLACE records `places`."""
    centre = F.max(F.struct("lat", "lon")).alias("centre")
    centres = places.dropna(subset="lat").groupBy("place_id").agg(centre)
    axes = {axis: F.coalesce(axis, f"centre.{axis}") for axis in ("lat", "lon")}
    return _join_on_nullable_key(rows, centres, "place_id").withColumns(axes).drop("centre")


def resolve_archive_owners(rows: DataFrame, owners: DataFrame) -> DataFrame:
    """Return `rows` with each placeholder `user_id` replaced by its real id in the ARCHIVE_OWNER records `owners`."""
    owner_ids = owners.groupBy("user_id").agg(F.max("post_id").alias("owner"))
    joined = rows.join(F.broadcast(owner_ids), "user_id", "left")
    return joined.withColumn("user_id", F.coalesce("owner", "user_id")).drop("owner")


def resolve_numeric_actors(notices: DataFrame, rows: DataFrame) -> DataFrame:
    """Return `notices`, plus a copy under `name@server` of each that names a Mastodon account by its number.

    The number is read from the status URIs in `rows`, so it also resolves for the posts of a stored table.
    """
    statuses = rows.where(F.col("post_id").rlike(NUMERIC_STATUS_URI_PATTERN))
    server = F.regexp_extract("post_id", NUMERIC_STATUS_URI_PATTERN, 1)
    number = F.regexp_extract("post_id", NUMERIC_STATUS_URI_PATTERN, 2)
    aliases = statuses.select(F.concat_ws("@", number, server).alias("numeric_id"), F.col("user_id").alias("address"))
    matches = notices.join(aliases.distinct(), F.col("user_id") == F.col("numeric_id"))
    resolved_notices = matches.withColumn("user_id", F.col("address")).drop("numeric_id", "address")
    return notices.unionByName(resolved_notices)


def select_latest_profiles(profiles: DataFrame) -> DataFrame:
    """Return a row for each user of `profiles`, with the latest non-null value of each of `USER_FIELDS`."""
    latest_values = map(_aggregate_latest_value, USER_FIELDS)
    return profiles.groupBy("user_id").agg(F.max("time").alias("time"), *latest_values)


def join_profiles(posts: DataFrame, profiles: DataFrame) -> DataFrame:
    """Return `posts`, whose `USER_FIELDS` are overridden by the non-null ones in `profiles` (one row per user)."""
    profile_structs = profiles.select("user_id", F.struct(*USER_FIELDS).alias("profile"))
    fields = {name: F.coalesce(f"profile.{name}", name) for name in USER_FIELDS}
    return posts.join(profile_structs, "user_id", "left").withColumns(fields).drop("profile")


def link_parent_authors(posts: DataFrame) -> DataFrame:
    """Return `posts`, where the `links` of a reply include the author of its parent, if that is in `posts` too."""
    authors = posts.groupBy(F.col("post_id").alias("parent_id")).agg(F.max("handle").alias("parent_handle"))
    token = F.concat(F.lit("@"), "parent_handle")
    existing_tokens = F.split(F.concat_ws("", "links"), " ")
    is_new = (F.col("parent_handle") != F.col("handle")) & ~F.array_contains(existing_tokens, token)
    links = F.when(is_new, F.concat_ws(" ", "links", token)).otherwise(F.col("links"))
    return _join_on_nullable_key(posts, authors, "parent_id").withColumn("links", links).drop("parent_handle")


def disambiguate_post_ids(posts: DataFrame) -> DataFrame:
    """Return `posts` with the checksum of the text appended to each `may_share_id` id that has different texts.

    Such an id is a row number or a thread's id. A `user_id` that was taken from the post's id changes with it.
    """
    key_columns = ["user_id", "post_id"]
    checksum = F.crc32(F.encode("text", "UTF-8"))
    short_id_posts = posts.where(F.length("post_id") <= MAX_SHARED_ID_LENGTH)
    ids = short_id_posts.groupBy(*key_columns).agg((F.min(checksum) < F.max(checksum)).alias("has_collision"))
    joined = posts.join(ids.where("has_collision"), key_columns, "left")
    is_shared = F.col("has_collision") & F.col("may_share_id")
    is_user_id = F.col("user_id") == F.col("post_id")
    unique_id = F.concat_ws(":", "post_id", F.lower(F.hex(checksum)))
    new_ids = {
        "post_id": F.when(is_shared, unique_id).otherwise(F.col("post_id")),
        "user_id": F.when(is_shared & is_user_id, unique_id).otherwise(F.col("user_id")),
    }
    return joined.withColumns(new_ids).drop("has_collision")


def _aggregate_latest_value(name: str) -> Column:
    timed_value = F.when(F.col(name).isNotNull(), F.struct("time", name))
    return F.max(timed_value)[name].alias(name)


def _join_on_nullable_key(rows: DataFrame, other: DataFrame, key: str) -> DataFrame:
    """Left-join on `key`. A null key is salted so that it matches nothing, or one task would get all such rows."""
    salted_key = F.coalesce(key, F.concat(F.lit(" "), "user_id"))
    other = other.withColumnRenamed(key, "other_key")
    return rows.join(other, salted_key == F.col("other_key"), "left").drop("other_key")
