"""Erase the copies of withdrawn posts and users from other users' rows: retweets, and embedded posts."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.spark.engine import cache_frame, truncate_plan
from wherefrom.tweets.corpus.rules import ORIGINAL_ID_PREFIXES, RETWEET_PATTERN, RETWEET_REASON_PREFIX
from wherefrom.tweets.corpus.withdrawals import WITHDRAWN, hash_aliases
from wherefrom.tweets.readers.embedded import USER_PREFIX, find_passthrough_references, remove_embedded

# Where a row refers to a withdrawn post or user. The highest scope determines how much of the row is removed.
_EMBEDDED_FIELD_SCOPE = 1
_OTHER_FIELD_SCOPE = 2
_RETWEET_SCOPE = 3
_ROW_ID_COLUMNS = ("user_id", "post_id", "handle", "local_id")
_REFERENCE_SCHEMA = pa.schema(
    {"row_key": pa.int64(), "time": pa.int64(), "identifier": pa.string(), "scope": pa.int32()}
)


def add_row_key(rows: DataFrame) -> DataFrame:
    """Return `rows` with a `row_key` that all copies of one post share. Call it before a notice clears any field."""
    lacks_id = F.col("post_id").isNull() | F.col("may_share_id")
    content = F.concat_ws(" ", "text", "original_post_id", PASSTHROUGH)
    return rows.withColumn("row_key", F.xxhash64("user_id", "post_id", F.when(lacks_id, content)))


def match_copies(rows: DataFrame, withdrawn_ids: DataFrame, has_passthrough: bool) -> DataFrame:
    """Return the `row_key`, `scope`, `hash` and `reason` of each reference from `rows` to one of `withdrawn_ids`.

    Args:
        rows: The posts and profiles, from `add_row_key`.
        withdrawn_ids: The result of `withdrawals.list_withdrawn_ids`.
        has_passthrough: Whether `rows` have passthrough columns to search.
    """
    references = _list_retweet_references(rows)
    if has_passthrough:
        searched_columns = ["row_key", "time", PASSTHROUGH, "embedded_ids", "links", *_ROW_ID_COLUMNS]
        searched_rows = rows.dropna(subset=PASSTHROUGH).select(*searched_columns)
        schema = from_arrow_schema(_REFERENCE_SCHEMA)
        references = references.unionByName(searched_rows.mapInArrow(_list_passthrough_references, schema))
    hashes = hash_aliases(F.col("identifier"))
    matches = references.withColumn("hash", F.explode(hashes)).join(withdrawn_ids, "hash")
    predates_undo = F.col("until").isNull() | F.col("time").isNull() | (F.col("time") < F.col("until"))
    matches = matches.where(predates_undo).select("row_key", "scope", "hash", "reason")
    return cache_frame(truncate_plan(matches))


def mark_copies(rows: DataFrame, matches: DataFrame) -> DataFrame:
    """Return `rows` with the matched retweets marked in WITHDRAWN, and with the highest `scope` of their matches.

    Args:
        rows: The result of `withdrawals.mark_withdrawn`.
        matches: The result of `match_copies`.
    """
    is_retweet = F.col("scope") == _RETWEET_SCOPE
    reason = F.when(is_retweet, F.concat(F.lit(RETWEET_REASON_PREFIX), "reason"))
    row_matches = matches.groupBy("row_key").agg(F.max("scope").alias("scope"), F.min(reason).alias("retweet_reason"))
    joined = rows.join(row_matches, "row_key", "left")
    return joined.withColumn(WITHDRAWN, F.coalesce(WITHDRAWN, "retweet_reason")).drop("row_key", "retweet_reason")


def redact_copies(rows: DataFrame) -> DataFrame:
    """Return the `rows` of `mark_copies` without the passthrough columns that may hold a withdrawn copy."""
    # Any column of a retweet may be the original's, and so may any column beside an id under an unknown name.
    is_copy_only_in_embedded_fields = (F.col("scope") == _EMBEDDED_FIELD_SCOPE) & ~F.col("text").rlike(RETWEET_PATTERN)
    redact = F.udf(lambda passthrough_json: passthrough_json and remove_embedded(passthrough_json), "string")
    redacted = redact(F.when(is_copy_only_in_embedded_fields, F.col(PASSTHROUGH)))
    is_unaffected = F.col("scope").isNull()
    return rows.withColumns(
        {
            PASSTHROUGH: F.when(is_unaffected, F.col(PASSTHROUGH)).otherwise(redacted),
            "embedded_ids": F.when(is_unaffected, F.col("embedded_ids")),
        }
    )


def _list_retweet_references(rows: DataFrame) -> DataFrame:
    identifiers = [F.concat(F.lit(prefix), column) for column, prefix in ORIGINAL_ID_PREFIXES.items()]
    retweeted_handle = F.nullif(F.regexp_extract("text", RETWEET_PATTERN, 1), F.lit(""))
    identifiers.append(F.concat(F.lit(USER_PREFIX), retweeted_handle))
    references = rows.select("row_key", "time", F.explode(F.array(*identifiers)).alias("identifier"))
    return references.dropna(subset="identifier").withColumn("scope", F.lit(_RETWEET_SCOPE))


def _list_passthrough_references(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        references = []
        for row in batch.to_pylist():
            for identifier, scope in _find_scoped_identifiers(row):
                references.append(
                    {"row_key": row["row_key"], "time": row["time"], "identifier": identifier, "scope": scope}
                )
        yield pa.RecordBatch.from_pylist(references, _REFERENCE_SCHEMA)


def _find_scoped_identifiers(row: dict[str, Any]) -> set[tuple[str, int]]:
    row_ids = [row[name] for name in _ROW_ID_COLUMNS]
    scoped_identifiers = {
        (identifier, _EMBEDDED_FIELD_SCOPE if is_embedded else _OTHER_FIELD_SCOPE)
        for identifier, is_embedded in find_passthrough_references(row[PASSTHROUGH], row_ids)
    }
    # These identify a copy whose own id is not among the passthrough columns.
    links = (row["links"] or "").split()
    linked_users = [USER_PREFIX + link[1:] for link in links if link.startswith("@")]
    embedded_ids = (row["embedded_ids"] or "").split()
    return scoped_identifiers | {(identifier, _EMBEDDED_FIELD_SCOPE) for identifier in linked_users + embedded_ids}
