"""Assemble a run's records into users on Spark: resolve references, apply withdrawals, and aggregate the posts."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom.runtime.readers.frames import decode_passthrough
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import cache_frame, truncate_plan
from wherefrom.runtime.spark.frames import with_columns
from wherefrom.tweets.corpus import copy_erasure, references, rules, withdrawals
from wherefrom.tweets.corpus.aggregation import DROP_REASONS
from wherefrom.tweets.corpus.users import aggregate_by_user
from wherefrom.tweets.corpus.withdrawals import NOTICE_COLUMNS, WITHDRAWN
from wherefrom.tweets.readers.geotags.parsing import PAIR_STYLES
from wherefrom.tweets.schema import (
    ARCHIVE_OWNER,
    DELETIONS,
    EXCLUDE,
    NOTICES,
    PLACE,
    POST_SCHEMA,
    RECORD_SCHEMA,
    USER_PROFILE,
)

# The side tables that a users table carries to the next run. Spark and pandas skip directories with an underscore.
DELETIONS_DIRECTORY = "_deleted"
NOTICES_DIRECTORY = "_notices"
PROFILES_DIRECTORY = "_profiles"
STORED_PROFILE = "stored_profile"  # the kind of a profile that an earlier run has counted
STORED_USERS = "stored_users"  # in `InputStatistics.counts`: no reader has measured the columns of some posts
STORED_POSTS = "stored_posts"  # in `InputStatistics.counts`: the number of posts in stored users tables
IS_STORED = "is_stored"  # a column that is true in the posts of a stored users table

_MAX_SINGLE_PARTITION_BYTES = 2 << 20  # about what Spark would put into one partition anyway
_REQUIRED_COLUMNS = ("user_id", "post_id", "text", "lat", "lon", "time", "links")  # sort keys, or filled by a join


@dataclass(frozen=True)
class Corpus:
    """The users of a run, and what is stored with them.

    Attributes:
        users: The users table.
        side_tables: The notices and profiles that later runs need, by the name of their subdirectory.
        matched_hashes: If the input has notices, the `hash` of each user name and withdrawn reference in it.
        metrics: Counts for the run record.
        stored_counts: The counts of the posts of stored users tables, which are a part of the run's counts.
        stored_notices: The notices of the stored users tables in the input, whose posts earlier runs have removed.
        withdrawn_count: The number of posts that notices have removed in this run.
    """

    users: DataFrame
    side_tables: dict[str, DataFrame] = field(default_factory=dict)
    matched_hashes: DataFrame | None = None
    metrics: dict[str, int] = field(default_factory=dict)
    stored_counts: Tally = field(default_factory=Tally)
    stored_notices: Sequence[DataFrame] = ()
    withdrawn_count: int = 0

    def count_notices(self) -> int:
        """Return an upper bound on the number of notices that have removed a post, in this run or an earlier one."""
        notice_count = sum(table.count() for table in select_notice_tables(self.side_tables))
        stored_count = sum(table.count() for table in self.stored_notices)
        return min(notice_count, stored_count + self.withdrawn_count)


def select_notice_tables(side_tables: Mapping[str, DataFrame]) -> list[DataFrame]:
    """Return those of `side_tables`, by the name of their subdirectory, that hold notices."""
    return [table for name, table in side_tables.items() if name != PROFILES_DIRECTORY]


def assemble_corpus(
    parts: Sequence[DataFrame],
    statistics: InputStatistics,
    counts: Tally,
    settings: Settings,
    history: bool = True,
    unused_columns: Collection[str] = (),
) -> Corpus:
    """Return the corpus of the records in `parts`.

    Args:
        parts: Frames with any of the columns of `RECORD_SCHEMA`. With `STORED_USERS`, some have `IS_STORED`.
        statistics: Those of `parts`, which determine the steps to run. Most runs have only posts, and need no join.
        counts: Has the posts and profiles as used. Those that are dropped here are moved to skipped.
        settings: The run's settings.
        history: Whether to list each user's posts in the column `history`.
        unused_columns: Columns that no later step reads. Like the empty columns, they stay out of the shuffle.
    """
    input_counts = Counter(statistics.counts)
    passthrough_types = pa.schema([]) if PASSTHROUGH in unused_columns else statistics.passthrough_types
    records = _union_records(parts)
    input_bytes = sum(input_counts[name] for name in POST_SCHEMA.names)
    is_small = input_bytes < _MAX_SINGLE_PARTITION_BYTES and not input_counts[STORED_USERS]
    if is_small:
        records = records.coalesce(1)  # one partition needs no shuffle, here or in any later step

    kind = F.col("kind")
    rows = records.where(kind.isNull() | kind.isin(USER_PROFILE, STORED_PROFILE))
    if rules.assign_profile_role(input_counts[USER_PROFILE], counts):
        rows = rows.withColumn("kind", F.when(kind == STORED_PROFILE, kind))
    rows = _resolve_references(rows, records, input_counts)

    side_tables: dict[str, DataFrame] = {}
    matched_hashes = None
    stored_counts = Tally(used=input_counts[STORED_POSTS])
    previous_used_count = counts.used
    notice_kinds = NOTICES & input_counts.keys()
    if notice_kinds:
        notices = records.where(kind.isin(*notice_kinds))
        if rules.NUMERIC_ACTOR_KIND in notice_kinds:
            notices = references.resolve_numeric_actors(notices, rows)
        has_passthrough = bool(passthrough_types.names)
        rows, notices, matched_hashes = _apply_notices(
            rows, notices, notice_kinds, counts, stored_counts, has_passthrough
        )
        side_tables = _build_notice_tables(notices, notice_kinds)
    withdrawn_count = previous_used_count - counts.used

    posts = rows.where(kind.isNull())
    if input_counts[USER_PROFILE] or input_counts[STORED_PROFILE]:
        profiles = references.select_latest_profiles(rows.where(kind.isNotNull()))
        posts = references.join_profiles(posts, profiles)
        side_tables[PROFILES_DIRECTORY] = profiles
    if input_counts["parent_id"] and "links" not in unused_columns:
        posts = references.link_parent_authors(posts)
    if input_counts["may_share_id"]:
        posts = references.disambiguate_post_ids(posts)

    posts = posts.select(*_list_shuffled_columns(input_counts, unused_columns))
    if notice_kinds:  # every later step would copy the plan of their joins
        posts = truncate_plan(posts)
    posts = posts.coalesce(1) if is_small else posts.repartition("user_id")
    users = cache_frame(aggregate_by_user(posts, settings, history))
    drop_counts = users.agg(*map(F.sum, DROP_REASONS)).collect()[0]
    for reason, post_count in zip(DROP_REASONS, drop_counts, strict=True):
        counts.move_used_to_skipped(reason, post_count or 0)
    _attribute_drops(counts, stored_counts)
    # Decoded after the cache, so that only the steps that read these columns pay for it.
    users = decode_passthrough(users.drop(*DROP_REASONS), passthrough_types)
    return Corpus(users, side_tables, matched_hashes, stored_counts=stored_counts, withdrawn_count=withdrawn_count)


def _attribute_drops(counts: Tally, stored_counts: Tally) -> None:
    """Add to `stored_counts` its share of the `DROP_REASONS` in `counts`, which has the new and the stored posts.

    A duplicate counts as a new post, and a post over the limit as a stored one, as far as there are any.
    """
    duplicate_reason, limit_reason = DROP_REASONS
    over_limit_count = counts.skipped.get(limit_reason, 0)
    stored_duplicate_count = max(stored_counts.used - counts.used - over_limit_count, 0)
    stored_counts.move_used_to_skipped(duplicate_reason, stored_duplicate_count)
    stored_counts.move_used_to_skipped(limit_reason, min(over_limit_count, stored_counts.used))


def _union_records(parts: Sequence[DataFrame]) -> DataFrame:
    """Return the rows of `parts`, with every column of `RECORD_SCHEMA`."""
    records = withdrawals.union_frames(parts)
    names = records.columns
    missing_fields = [column for column in from_arrow_schema(RECORD_SCHEMA) if column.name not in names]
    return with_columns(records, {column.name: F.lit(None).cast(column.dataType) for column in missing_fields})


def _resolve_references(rows: DataFrame, records: DataFrame, input_counts: Counter[str]) -> DataFrame:
    """Return the posts and profiles in `rows` with their final coordinates and user ids."""
    kind = F.col("kind")
    for style in sorted(PAIR_STYLES.keys() & input_counts.keys()):
        rows = references.resolve_pair_order(rows, style)
    if input_counts[PLACE]:
        rows = references.resolve_places(rows, records.where(kind == PLACE))
    if input_counts[ARCHIVE_OWNER]:
        rows = references.resolve_archive_owners(rows, records.where(kind == ARCHIVE_OWNER))
    return rows


def _apply_notices(
    rows: DataFrame,
    notices: DataFrame,
    kinds: Collection[str],
    counts: Tally,
    stored_counts: Tally,
    has_passthrough: bool,
) -> tuple[DataFrame, DataFrame, DataFrame]:
    """Return the rows that are not withdrawn, the notices to store, and `Corpus.matched_hashes`."""
    notices = cache_frame(notices.select(*NOTICE_COLUMNS).distinct())
    notices.count()  # once Spark knows their size, it joins a few notices without shuffling the posts
    rows = copy_erasure.add_row_key(rows)
    marked_rows = withdrawals.mark_withdrawn(rows, notices, kinds)
    withdrawn_ids = withdrawals.list_withdrawn_ids(rows, marked_rows, notices, kinds)
    matches = copy_erasure.match_copies(rows, withdrawn_ids, has_passthrough)
    matches.count()  # as for the notices
    user_hashes = withdrawals.list_user_hashes(rows).select("hash")
    matched_hashes = user_hashes.union(matches.select("hash"))
    marked_rows = copy_erasure.mark_copies(marked_rows, matches)

    withdrawn_posts = marked_rows.where(F.col("kind").isNull()).dropna(subset=WITHDRAWN)
    stored_flag = F.col(IS_STORED) if IS_STORED in rows.columns else F.lit(None)
    reason_counts = withdrawn_posts.groupBy(WITHDRAWN).agg(F.count("*"), F.count(stored_flag))
    for reason, post_count, stored_count in sorted(reason_counts.collect()):
        counts.move_used_to_skipped(reason, post_count)
        stored_counts.move_used_to_skipped(reason, stored_count)
    if EXCLUDE in kinds:
        id_exclusions = withdrawals.derive_id_exclusions(marked_rows)
        notices = withdrawals.union_frames([notices, id_exclusions]).distinct()
    remaining_rows = marked_rows.where(F.col(WITHDRAWN).isNull()).drop(WITHDRAWN)
    if has_passthrough:
        remaining_rows = copy_erasure.redact_copies(remaining_rows)
    return remaining_rows, notices, matched_hashes


def _build_notice_tables(notices: DataFrame, kinds: Collection[str]) -> dict[str, DataFrame]:
    is_deletion = F.col("kind").isin(*DELETIONS)
    tables = {}
    if set(kinds) & set(DELETIONS):
        tables[DELETIONS_DIRECTORY] = notices.where(is_deletion).select("post_id").distinct()
    if set(kinds) - set(DELETIONS):
        tables[NOTICES_DIRECTORY] = notices.where(~is_deletion)
    return tables


def _list_shuffled_columns(input_counts: Counter[str], unused_columns: Collection[str]) -> list[str]:
    non_empty_columns = POST_SCHEMA.names if input_counts[STORED_USERS] else {*input_counts, *_REQUIRED_COLUMNS}
    return [name for name in POST_SCHEMA.names if name in non_empty_columns and name not in unused_columns]
