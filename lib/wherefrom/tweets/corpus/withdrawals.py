"""Apply notices and user exclusions to the posts and profiles on Spark, whatever the order of the records."""

from collections.abc import Collection, Iterable
from functools import partial, reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.tweets.corpus.rules import (
    DELETED_POST,
    DELETION_KINDS_BY_COLUMN,
    EXCLUDED_USER,
    RTWEET_ID_PATTERN,
    RTWEET_ID_PREFIX,
    USER_NAME_PREFIXES,
    WITHDRAWN_USER,
)
from wherefrom.tweets.readers.embedded import ID_AFFIXES, POST_PREFIX, USER_PREFIX
from wherefrom.tweets.schema import DELETIONS, EXCLUDE, LOCAL_DELETE, PROFILE_DELETE, SCRUB_GEO, SUSPENSIONS, UNDO

NOTICE_COLUMNS = ("kind", "user_id", "post_id", "time")
WITHDRAWN = "withdrawn"  # the column with the reason for which a row is dropped, or null

_MAX_TIME = 2**63 - 1
_MAX_ID_DIGITS = 30
_DELETABLE_PROFILE_FIELDS = ("name", "description", "website")


def mark_withdrawn(rows: DataFrame, notices: DataFrame, kinds: Collection[str]) -> DataFrame:
    """Return `rows` with their withdrawn fields cleared, and with the column WITHDRAWN. The first reason applies.

    Args:
        rows: The posts and profiles.
        notices: The notices, with `NOTICE_COLUMNS`.
        kinds: The kinds that `notices` has.
    """
    rows = rows.withColumn(WITHDRAWN, F.lit(None).cast("string"))
    post_id = _strip_rtweet_prefix("post_id")
    if EXCLUDE in kinds:
        excluded_hashes = notices.where(F.col("kind") == EXCLUDE).select(F.col("user_id").alias("hash"))
        excluded_users = list_user_hashes(rows).join(excluded_hashes, "hash", "left_semi")
        rows = _mark_matches(rows, F.col("user_id"), excluded_users.select("id").distinct(), EXCLUDED_USER)
    if _has_any_kind(kinds, SUSPENSIONS):
        user_id = _strip_rtweet_prefix("user_id")
        # A row with no time may be from before the undo, which restores nothing.
        predates_undo = F.coalesce("time", F.lit(-_MAX_TIME)) < F.col("until")
        rows = _mark_matches(rows, user_id, _list_suspensions(notices, "user_id"), WITHDRAWN_USER, predates_undo)
        rows = _mark_matches(rows.drop("until"), post_id, _list_suspended_posts(notices), DELETED_POST)
    for column, deletion_kinds in DELETION_KINDS_BY_COLUMN.items():
        if _has_any_kind(kinds, deletion_kinds):
            deletions = notices.where(F.col("kind").isin(*deletion_kinds))
            deleted_ids = deletions.select(F.col("post_id").alias("id")).distinct()
            key = post_id if column == "post_id" else F.col(column)
            rows = _mark_matches(rows, key, deleted_ids, DELETED_POST)
    if PROFILE_DELETE in kinds:
        rows = _clear_deleted_profiles(rows, notices)
    if SCRUB_GEO in kinds:
        rows = _clear_scrubbed_geotags(rows, notices)
    return rows


def list_withdrawn_ids(
    rows: DataFrame, marked_rows: DataFrame, notices: DataFrame, kinds: Collection[str]
) -> DataFrame:
    """Return the posts and users whose copies must be removed.

    Args:
        rows: The posts and profiles, which give the handles of withdrawn users.
        marked_rows: The result of `mark_withdrawn` for `rows`.
        notices: The notices, with `NOTICE_COLUMNS`.
        kinds: The kinds that `notices` has.

    Returns:
        `hash`, as `hash_aliases` gives it; `until`, the time from which new copies are allowed, or null; and
        `reason`, which is null if only some fields are withdrawn, so that a retweet stays.
    """
    parts = [_hash_notice_targets(notices)]
    if set(kinds) - set(DELETIONS):
        parts.append(_hash_marked_rows(marked_rows))
    user_parts = []
    if _has_any_kind(kinds, (SCRUB_GEO, PROFILE_DELETE)):
        kind = F.col("kind")
        until = F.when(kind == PROFILE_DELETE, F.col("time")).alias("until")
        field_notices = notices.where(kind.isin(SCRUB_GEO, PROFILE_DELETE))
        user_parts.append(field_notices.select(F.col("user_id").alias("id"), until))
    if _has_any_kind(kinds, SUSPENSIONS):
        user_parts.append(_list_suspensions(notices, "user_id").withColumn("reason", F.lit(WITHDRAWN_USER)))
        post_hash = _hash_id(F.col("id"), POST_PREFIX).alias("hash")
        parts.append(_list_suspended_posts(notices).select(post_hash, F.lit(DELETED_POST).alias("reason")))
    if user_parts:
        parts.append(_hash_ids_and_handles(union_frames(user_parts), rows))
    return union_frames(parts).dropna(subset="hash").distinct()


def hash_aliases(identifier: Column) -> Column:
    """Return an array of the hashes under which an `identifier` with `POST_PREFIX` or `USER_PREFIX` may be withdrawn.

    An excluded name is stored only as a hash, so a user's name is tried with each of `USER_NAME_PREFIXES`.
    """
    name = F.regexp_replace(identifier, f"^(?:{POST_PREFIX}|{USER_PREFIX})", "")
    post_hashes = F.array(_hash_id(name, POST_PREFIX))
    numeric_id = F.when(name.rlike(r"^x?\d+$"), name)
    name_hashes = [_hash_id(name, prefix) for prefix in USER_NAME_PREFIXES]
    user_hashes = F.array(*name_hashes, _hash_id(numeric_id, RTWEET_ID_PREFIX))
    return F.when(identifier.startswith(POST_PREFIX), post_hashes).otherwise(user_hashes)


def hash_name(name: Column) -> Column:
    """Return the case-insensitive hash of `name`, which is stored in place of an excluded user's id or handle."""
    return F.sha2(F.lower(name), 256)


def list_user_hashes(rows: DataFrame) -> DataFrame:
    """Return the `id` of each user of `rows`, with the `hash` of every name that excludes them."""
    users = rows.select(F.col("user_id").alias("id"), "handle").distinct()
    has_no_platform = F.coalesce("handle", "id") == F.col("id")
    reddit_name = F.when(has_no_platform, F.concat(F.lit("u/"), "id"))
    unprefixed_handle = F.regexp_replace("handle", "^u/", "")
    names = F.array("id", _strip_rtweet_prefix("id"), "handle", unprefixed_handle, reddit_name)
    return users.select("id", F.explode(F.transform(names, hash_name)).alias("hash"))


def build_exclusion_notices(names: DataFrame) -> DataFrame:
    """Return an EXCLUDE notice for each id or handle in the column `name` of `names`. It holds only a hash."""
    return names.select(F.lit(EXCLUDE).alias("kind"), hash_name(F.col("name")).alias("user_id"))


def derive_id_exclusions(marked_rows: DataFrame) -> DataFrame:
    """Return EXCLUDE notices for the ids of the excluded users in `marked_rows`, which outlast a change of handle."""
    excluded_rows = marked_rows.where(F.col(WITHDRAWN) == EXCLUDED_USER)
    return build_exclusion_notices(excluded_rows.select(F.col("user_id").alias("name")))


def union_frames(frames: Iterable[DataFrame]) -> DataFrame:
    """Return the rows of `frames`, with columns matched by name. A column that a frame lacks is null."""
    return reduce(partial(DataFrame.unionByName, allowMissingColumns=True), frames)


def _has_any_kind(kinds: Collection[str], searched_kinds: Collection[str]) -> bool:
    return any(kind in kinds for kind in searched_kinds)


def _mark_matches(
    rows: DataFrame, key: Column, ids: DataFrame, reason: str, condition: Column | None = None
) -> DataFrame:
    """Mark the unmarked rows whose `key` is an `id` of `ids`. A `condition` must be null or false for other rows."""
    is_withdrawn = F.col("id").isNotNull() if condition is None else condition
    joined = rows.join(ids, key == F.col("id"), "left")
    return joined.withColumn(WITHDRAWN, F.coalesce(WITHDRAWN, F.when(is_withdrawn, reason))).drop("id")


def _list_suspensions(notices: DataFrame, id_column: str) -> DataFrame:
    """Return each suspended `id` with `until`: the first undo after its last suspension, maximized over the causes.

    A suspension with no time is never undone, and an undo with no time has no effect.
    """
    cause = F.regexp_replace("kind", f"^{UNDO}", "")
    is_undo = F.col("kind").startswith(UNDO)
    events = notices.where(cause.isin(*SUSPENSIONS) & F.col(id_column).isNotNull())
    suspension_time = F.when(~is_undo, F.coalesce("time", F.lit(_MAX_TIME)))
    undo_time = F.when(is_undo, F.col("time"))
    causes = events.groupBy(F.col(id_column).alias("id"), cause).agg(
        F.max(suspension_time).alias("since"),
        F.collect_set(undo_time).alias("undo_times"),
    )
    later_undo_times = F.filter("undo_times", lambda time: time > F.col("since"))
    until = F.coalesce(F.array_min(later_undo_times), F.lit(_MAX_TIME))
    return causes.where(F.col("since").isNotNull()).groupBy("id").agg(F.max(until).alias("until"))


def _list_suspended_posts(notices: DataFrame) -> DataFrame:
    """Return the `id` of each post whose suspension has not been undone."""
    return _list_suspensions(notices, "post_id").where(F.col("until") == _MAX_TIME).select("id")


def _hash_notice_targets(notices: DataFrame) -> DataFrame:
    """Return the `list_withdrawn_ids` of the deleted posts, scrubbed posts and excluded names in `notices`."""
    kind = F.col("kind")
    is_deletion = kind.isin(*DELETIONS, LOCAL_DELETE)
    is_exclusion = kind == EXCLUDE
    post_hash = _hash_id(F.col("post_id"), POST_PREFIX)
    return notices.where(is_deletion | kind.isin(SCRUB_GEO, EXCLUDE)).select(
        F.when(is_exclusion, F.col("user_id")).otherwise(post_hash).alias("hash"),
        F.lit(None).cast("long").alias("until"),
        F.when(is_deletion, DELETED_POST).when(is_exclusion, EXCLUDED_USER).alias("reason"),
    )


def _hash_marked_rows(marked_rows: DataFrame) -> DataFrame:
    """Return the `hash` and `reason` of each withdrawn post, and of the id and handle of each excluded user."""
    reason = F.col(WITHDRAWN)
    post_hash = _hash_id(F.col("post_id"), POST_PREFIX)
    user_hashes = [F.when(reason == EXCLUDED_USER, _hash_id(F.col(name))) for name in ("user_id", "handle")]
    # One explode and no union, since each use of `marked_rows` copies its plan.
    hashes = F.explode(F.array(post_hash, *user_hashes)).alias("hash")
    return marked_rows.dropna(subset=WITHDRAWN).select(hashes, reason.alias("reason"))


def _hash_ids_and_handles(users: DataFrame, rows: DataFrame) -> DataFrame:
    """Return `users` with their `id` replaced by the `hash` of that id and of each handle that it has in `rows`."""
    handles = rows.select(_strip_rtweet_prefix("user_id").alias("id"), "handle").distinct()
    hashes = F.explode(F.array(_hash_id(F.col("id")), _hash_id(F.col("handle"))))
    return users.join(handles, "id", "left").withColumn("hash", hashes).drop("id", "handle")


def _clear_deleted_profiles(rows: DataFrame, notices: DataFrame) -> DataFrame:
    deletions = notices.where(F.col("kind") == PROFILE_DELETE)
    deletion_time = F.max(F.coalesce("time", F.lit(_MAX_TIME))).alias("deletion_time")
    latest_deletions = deletions.groupBy(F.col("user_id").alias("id")).agg(deletion_time)
    joined = rows.join(latest_deletions, F.col("user_id") == F.col("id"), "left")
    is_retained = F.col("deletion_time").isNull() | (F.col("time") > F.col("deletion_time"))
    fields = {name: F.when(is_retained, F.col(name)) for name in _DELETABLE_PROFILE_FIELDS}
    return joined.withColumns(fields).drop("id", "deletion_time")


def _clear_scrubbed_geotags(rows: DataFrame, notices: DataFrame) -> DataFrame:
    """Clear the passthrough columns with the geotag, since any of them may hold a copy of it, or a larger place."""
    scrubs = notices.where(F.col("kind") == SCRUB_GEO)
    last_id = F.coalesce(F.lpad("post_id", _MAX_ID_DIGITS, "0"), F.lit("9" * _MAX_ID_DIGITS))
    user_scrubs = scrubs.groupBy(F.col("user_id").alias("scrubbed_user")).agg(F.max(last_id).alias("last_id"))
    post_scrubs = scrubs.where(F.col("user_id").isNull()).select(F.col("post_id").alias("scrubbed_post")).distinct()
    post_id = _strip_rtweet_prefix("post_id")
    joined = rows.join(user_scrubs, _strip_rtweet_prefix("user_id") == F.col("scrubbed_user"), "left")
    joined = joined.join(post_scrubs, post_id == F.col("scrubbed_post"), "left")
    # A post with no numeric id may be older than `last_id`, so it sorts first.
    padded_id = F.when(post_id.rlike(r"^\d+$"), F.lpad(post_id, _MAX_ID_DIGITS, "0")).otherwise("")
    is_scrubbed = F.col("scrubbed_post").isNotNull() | (padded_id <= F.col("last_id"))
    is_retained = ~F.coalesce(is_scrubbed, F.lit(False))
    fields = {name: F.when(is_retained, F.col(name)) for name in ("lat", "lon", PASSTHROUGH)}
    return joined.withColumns(fields).drop("scrubbed_user", "last_id", "scrubbed_post")


def _strip_rtweet_prefix(column: str) -> Column:
    return F.regexp_replace(column, RTWEET_ID_PATTERN, "$1")


def _hash_id(name: Column, prefix: str = "") -> Column:
    """Return the hash of `prefix` followed by `embedded.normalize_id(name)`."""
    normalized_name = F.regexp_replace(F.lower(name), ID_AFFIXES, "")
    return hash_name(F.concat(F.lit(prefix), normalized_name))
