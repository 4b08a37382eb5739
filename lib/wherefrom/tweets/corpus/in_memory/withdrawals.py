"""Apply, in Arrow, the notices whose effect does not depend on timestamps.

The result equals that of `corpus.withdrawals` and `corpus.copy_erasure` on Spark.
"""

from collections.abc import Collection
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.record_counts import Tally
from wherefrom.tweets.corpus.in_memory.columns import match_values, select_kinds
from wherefrom.tweets.corpus.rules import (
    DELETED_POST,
    DELETION_KINDS_BY_COLUMN,
    ORIGINAL_ID_PREFIXES,
    RETWEET_PATTERN,
    RETWEET_REASON_PREFIX,
    RTWEET_ID_PATTERN,
    USER_NAME_PREFIXES,
    WITHDRAWN_USER,
    convert_to_re2,
)
from wherefrom.tweets.readers.embedded import POST_PREFIX, USER_PREFIX, normalize_id
from wherefrom.tweets.schema import DELETIONS, LOCAL_DELETE, PROFILE_DELETE, SCRUB_GEO, SUSPENSIONS, UNDO

_ID_COLUMNS = ("user_id", "post_id")


def apply_notices(rows: pa.Table, notices: pa.Table, counts: Tally) -> pa.Table:
    """Return the `rows` that are neither withdrawn nor retweets of a withdrawn post or user.

    Args:
        rows: The posts and profiles.
        notices: The records whose kind is one of `NOTICES`. Most concern none of `rows`.
        counts: The dropped posts are moved from used to skipped.

    Raises:
        UserError: One of `rows` is affected by an undone suspension, a `scrub_geo` or a `profile_delete`.
    """
    _validate_notices(rows, notices)
    is_post = rows["kind"].is_null()
    is_retained = pa.repeat(True, len(rows))
    for reason, is_withdrawn in _match_notices(rows, notices).items():
        is_counted = pc.and_(pc.and_(is_withdrawn, is_retained), is_post)
        counts.move_used_to_skipped(reason, pc.sum(is_counted, min_count=0).as_py())
        is_retained = pc.and_not(is_retained, is_withdrawn)
    return rows.filter(is_retained)


def _validate_notices(rows: pa.Table, notices: pa.Table) -> None:
    masks_by_kind = {}
    for kind in SUSPENSIONS:
        suspensions = select_kinds(notices, [kind])
        undos = select_kinds(notices, [UNDO + kind])
        is_undone = pc.or_(*(match_values(suspensions[name], undos[name]) for name in _ID_COLUMNS))
        if pc.any(is_undone).as_py():
            masks_by_kind[kind] = list(_match_notices(rows, suspensions.filter(is_undone)).values())
    for kind in (SCRUB_GEO, PROFILE_DELETE):
        field_notices = select_kinds(notices, [kind])
        masks_by_kind[kind] = [_match_ids(rows[name], field_notices[name]) for name in _ID_COLUMNS]
    for kind, masks in masks_by_kind.items():
        if any(pc.any(mask).as_py() for mask in masks):
            raise UserError(
                f"The table has a notice ({kind}) whose effect depends on the timestamps of its posts. "
                "Pass it to `tweets.read` or a model's `predict`."
            )


def _match_notices(rows: pa.Table, notices: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Return the mask of the withdrawn rows for each reason, in order of precedence. Undos are ignored."""
    suspensions = select_kinds(notices, SUSPENSIONS)
    is_suspended = _match_ids(rows["user_id"], suspensions["user_id"])
    is_deleted = _match_ids(rows["post_id"], suspensions["post_id"])
    for column, kinds in DELETION_KINDS_BY_COLUMN.items():
        deleted_ids = select_kinds(notices, kinds)["post_id"]
        match = _match_ids if column == "post_id" else match_values
        is_deleted = pc.or_(is_deleted, match(rows[column], deleted_ids))
    is_deleted = pc.and_not(is_deleted, is_suspended)

    post_notices = select_kinds(notices, [*DELETIONS, LOCAL_DELETE, *SUSPENSIONS])
    deleted_names = _normalize_ids(post_notices["post_id"], POST_PREFIX)
    deleted_names |= _normalize_ids(rows["post_id"].filter(is_deleted), POST_PREFIX)
    suspended_names = _normalize_ids(rows["post_id"].filter(is_suspended), POST_PREFIX)
    suspended_names |= _normalize_ids(suspensions["user_id"])
    suspended_names |= _normalize_ids(rows["handle"].filter(is_suspended))
    return {
        WITHDRAWN_USER: is_suspended,
        DELETED_POST: is_deleted,
        RETWEET_REASON_PREFIX + DELETED_POST: _match_retweets(rows, deleted_names),
        RETWEET_REASON_PREFIX + WITHDRAWN_USER: _match_retweets(rows, suspended_names),
    }


def _match_ids(row_ids: pa.ChunkedArray, notice_ids: pa.ChunkedArray) -> pa.ChunkedArray:
    unprefixed_ids = pc.replace_substring_regex(row_ids, RTWEET_ID_PATTERN, r"\1")
    return match_values(unprefixed_ids, notice_ids)


def _normalize_ids(ids: pa.ChunkedArray, prefix: str = "") -> set[str]:
    """Return the strings whose hashes `withdrawals.list_withdrawn_ids` would list for `ids`."""
    return {prefix + normalize_id(name) for name in ids.drop_null().unique().to_pylist()}


def _match_retweets(rows: pa.Table, withdrawn_names: set[str]) -> pa.ChunkedArray:
    """Return the mask of the retweets of `withdrawn_names`, and of all other copies of those retweets."""
    if not withdrawn_names:
        return pa.chunked_array([pa.repeat(False, len(rows))])
    retweeted_handles = pc.struct_field(pc.extract_regex(rows["text"], convert_to_re2(RETWEET_PATTERN)), 0)
    references = [(rows[column], prefix) for column, prefix in ORIGINAL_ID_PREFIXES.items()]
    references.append((retweeted_handles, USER_PREFIX))
    masks = []
    for ids, prefix in references:
        alias_prefixes = USER_NAME_PREFIXES if prefix == USER_PREFIX else (POST_PREFIX,)
        masks.append(_match_aliases(ids, alias_prefixes, withdrawn_names))
    row_keys = _build_row_keys(rows)
    return match_values(row_keys, row_keys.filter(reduce(pc.or_, masks)))


def _match_aliases(ids: pa.ChunkedArray, prefixes: Collection[str], withdrawn_names: set[str]) -> pa.ChunkedArray:
    withdrawn_ids = []
    for name in ids.drop_null().unique().to_pylist():
        normalized_name = normalize_id(name)
        if any(prefix + normalized_name in withdrawn_names for prefix in prefixes):
            withdrawn_ids.append(name)
    return pc.is_in(ids, pa.array(withdrawn_ids, pa.string()))


def _build_row_keys(rows: pa.Table) -> pa.ChunkedArray:
    """Return a key that all copies of one post share, like `copy_erasure.add_row_key`."""
    lacks_id = pc.or_(rows["post_id"].is_null(), rows["may_share_id"].fill_null(False))
    contents = [pc.if_else(lacks_id, rows[name], None) for name in ("text", "original_post_id")]
    return pc.binary_join_element_wise(rows["user_id"], rows["post_id"], *contents, "\0", null_handling="replace")
