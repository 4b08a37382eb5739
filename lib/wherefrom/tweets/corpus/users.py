"""Build, migrate and unpack the users table: each user's distinct posts, position and latest profile."""

from collections.abc import Sequence
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom.modeling.totals import Grouping
from wherefrom.runtime.readers.frames import decode_passthrough, select_passthrough_columns, unify_passthrough_types
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.settings import Settings
from wherefrom.tweets.corpus.aggregation import (
    DAY_MS,
    HOUR_MS,
    USER_SCHEMA,
    aggregate_sorted_posts,
    get_aggregated_schema,
)
from wherefrom.tweets.corpus.rules import EDITABLE_ID_PATTERN, HASHED_COLUMNS, POST_ORDER
from wherefrom.tweets.corpus.typed_coordinates import (
    AMBIGUOUS_PAIR_PATTERN,
    ANY_PAIR_PATTERN,
    DASHES,
    DECIMAL_PATTERN,
    PLAIN_PAIR_PATTERN,
    PROFILE_TEXT_FIELDS,
)
from wherefrom.tweets.schema import COPY_IDS, DATE_ONLY_MS, MAX_FIELD_LENGTHS, PROFILE_FIELDS

_USER_COLUMNS_SINCE_FORMAT_2 = ("based_in", "communities", "hours")
_POST_FIELDS_SINCE_FORMAT_2 = {
    "based_in": "string",
    "community": "string",
    "time": "long",
    "local_id": "string",
    PASSTHROUGH: "string",
}


def aggregate_by_user(posts: DataFrame, settings: Settings, history: bool = True) -> DataFrame:
    """Return a row of `get_aggregated_schema(history)` for each user.

    Args:
        posts: The posts, partitioned by user. A missing column of `POST_SCHEMA` is null.
        settings: The run's settings, for `input.max_posts_per_user`.
        history: Whether to list each user's posts in the column `history`.
    """
    max_posts_per_user = settings.input.max_posts_per_user
    aggregate = partial(aggregate_sorted_posts, max_posts_per_user=max_posts_per_user, history=history)
    return _sort_posts(posts).mapInArrow(aggregate, from_arrow_schema(get_aggregated_schema(history)))


def _sort_posts(posts: DataFrame) -> DataFrame:
    """Sort each partition by user, then in `POST_ORDER`."""
    names = posts.columns
    serial = F.substring_index("post_id", "/", -1)
    serial_length = F.lpad(F.octet_length(serial).cast("string"), 4, "0")
    # Spark evaluates an expression again for each comparison, so the key that decides most of them is a column.
    posts = posts.withColumn("serial", F.concat(serial_length, serial))
    is_editable = F.isnull("post_id") | F.col("post_id").rlike(EDITABLE_ID_PATTERN)
    keys = {name: F.col(name) for name in (*names, "serial")} | {
        "edit_time": F.when(is_editable, F.col("time")),
        "lacks_geotag": F.isnull("lat"),
        "text_size": F.octet_length("text"),
        "content_hash": F.xxhash64(*(name for name in HASHED_COLUMNS if name in names)),
    }
    order = [keys[name].desc() if is_descending else keys[name] for name, is_descending in POST_ORDER if name in keys]
    return posts.sortWithinPartitions("user_id", *order).drop("serial")


def is_users_table(frame: DataFrame) -> bool:
    """Return whether `frame` has the columns of a users table of any format."""
    optional_columns = {"history", "geotag_count", PASSTHROUGH, *_USER_COLUMNS_SINCE_FORMAT_2}
    return set(USER_SCHEMA.names) - optional_columns <= set(frame.columns)


def is_format_1(users: DataFrame) -> bool:
    """Return whether the users table `users` was written by release 0.1.0."""
    return "hours" not in users.columns


def migrate_users_table(users: DataFrame) -> DataFrame:
    """Return the users table `users` in the current format.

    Format 1 lacks some columns, and stored the coordinates typed into a profile as the position of a user with no
    geotag. Formats 1 and 2 lack `geotag_count`.
    """
    if "geotag_count" not in users.columns:
        geotag_count = F.lit(None)
        if "history" in users.columns:
            geotag_count = F.size(F.filter("history", lambda post: post["lat"].isNotNull()))
        users = users.withColumn("geotag_count", geotag_count.cast("long"))
    if not is_format_1(users):
        return users
    new_columns = dict.fromkeys(_USER_COLUMNS_SINCE_FORMAT_2, F.lit(None).cast("string"))
    is_typed = F.col("lat").eqNullSafe(_parse_typed_coordinates()["typed_lat"])
    if "history" in users.columns:
        is_typed &= ~F.exists("history", lambda post: post["lat"].isNotNull())
        new_columns["history"] = F.transform("history", _migrate_post)
    geotag_axes = {axis: F.when(~is_typed, F.col(axis)) for axis in ("lat", "lon")}
    return users.withColumns(new_columns | geotag_axes).drop("extra")


def _migrate_post(post: Column) -> Column:
    for name, data_type in _POST_FIELDS_SINCE_FORMAT_2.items():
        post = post.withField(name, F.lit(None).cast(data_type))
    return post.dropFields("extra")


def explode_posts(users: DataFrame) -> DataFrame:
    """Return a row for each post in the `history` of the users table `users`."""
    return migrate_users_table(users).select("user_id", F.inline("history"))


def build_documents(
    users: DataFrame, per: str = "user", keep: Sequence[str] = (), grouping: Grouping | None = None
) -> DataFrame:
    """Return the input of a method: a row for each user or post, with a unique `key`.

    Coordinates typed into the profile become `typed_lat` and `typed_lon`, and are removed from its text.

    Args:
        users: A users table of any format.
        per: "user" or "post".
        keep: The columns to return as the fields of the struct PASSTHROUGH. A user's are those of the newest post.
        grouping: Adds the columns of the totals, if it is not None.
    """
    users = migrate_users_table(users)
    if per == "post":
        rows = _build_post_documents(users, [*keep, *(grouping.input_columns if grouping else ())])
    else:
        rows = users.drop("history").withColumn("key", F.col("user_id"))
    if grouping:
        rows = rows.withColumns(grouping.build_columns(rows, rows.columns, F.col("time")))
    passthrough_columns = select_passthrough_columns(rows, keep, rows.columns)
    if passthrough_columns:
        fields = [column.alias(name) for name, column in passthrough_columns.items()]
        rows = rows.withColumn(PASSTHROUGH, F.struct(*fields))
    else:
        rows = rows.drop(PASSTHROUGH)
    rows = rows.drop("community", "time", "local_id", *COPY_IDS)
    # The readers truncate these fields, but format 1 stored them whole.
    rows = rows.withColumns({name: F.substring(name, 1, MAX_FIELD_LENGTHS[name]) for name in PROFILE_FIELDS})
    texts_without_pairs = {name: _remove_pairs(F.col(name)) for name in PROFILE_TEXT_FIELDS}
    return rows.withColumns(_parse_typed_coordinates()).withColumns(texts_without_pairs)


def _build_post_documents(users: DataFrame, keep: Sequence[str]) -> DataFrame:
    user_share = (1 / F.greatest("posts", F.lit(1))).alias("user_share")
    posts = users.select("user_id", user_share, F.posexplode("history")).select("user_id", "user_share", "pos", "col.*")
    time_of_day = F.pmod("time", F.lit(DAY_MS))
    hour = F.when(time_of_day != DATE_ONLY_MS, F.floor(time_of_day / HOUR_MS))
    user_columns = {
        "key": F.concat_ws(" ", "user_id", "pos"),
        "posts": F.lit(1),
        "communities": F.col("community"),
        "hours": hour.cast("string"),  # no method reads it, but `keep` may name it
    }
    passthrough_types = unify_passthrough_types([users] if keep else [])
    return decode_passthrough(posts.withColumns(user_columns).drop("pos"), passthrough_types)


def _remove_pairs(text: Column) -> Column:
    return F.when(text.rlike(DECIMAL_PATTERN), F.regexp_replace(text, ANY_PAIR_PATTERN, "")).otherwise(text)


def _parse_typed_coordinates() -> dict[str, Column]:
    """Return `parse_typed_coordinates` as Spark expressions, so that the posts need not pass through Python."""
    location = F.translate("location", DASHES, "-" * len(DASHES))
    has_pair = F.col("location").rlike(DECIMAL_PATTERN) & location.rlike(PLAIN_PAIR_PATTERN)
    is_plain = has_pair & ~location.rlike(AMBIGUOUS_PAIR_PATTERN)
    lat = F.when(is_plain, F.regexp_extract(location, PLAIN_PAIR_PATTERN, 1).cast("double"))
    lon = F.when(is_plain, F.regexp_extract(location, PLAIN_PAIR_PATTERN, 2).cast("double"))
    is_valid = (F.abs(lat) <= 90) & (F.abs(lon) <= 180) & ((lat != 0) | (lon != 0))
    return {"typed_lat": F.when(is_valid, lat), "typed_lon": F.when(is_valid, lon)}
