"""Parse X's compliance notices: from the v1.1 and v2 streams, from Gnip, and from batch jobs."""

import re

from wherefrom.tweets.readers.post_format import JsonObject, get_nested_field, to_text
from wherefrom.tweets.readers.rows import STREAM_NOTICE, WITHDRAWAL_NOTICE, Row, Rows, UnusedRecord
from wherefrom.tweets.readers.timestamps import parse_event_ms
from wherefrom.tweets.schema import DELETE, EARLIER_VERSION, SCRUB_GEO, UNDO

_POST_NOTICE_KINDS = {
    "delete": DELETE,
    "status_withheld": DELETE,
    "withheld": DELETE,
    "drop": "drop",
    "undrop": UNDO + "drop",
}
_USER_NOTICE_KINDS = {
    "user_withheld": "user_withheld",
    **{f"user_{action}": f"user_{action}" for action in ("delete", "protect", "suspend")},
    **{f"user_un{action}": f"{UNDO}user_{action}" for action in ("delete", "protect", "suspend")},
}
_BATCH_ACTIONS = ("delete", "rehydrate")
_BATCH_REASONS = {"protected": "user_protect", "suspended": "user_suspend"}  # any other is a deletion
WITHDRAWAL_TYPES = (*_POST_NOTICE_KINDS, *_USER_NOTICE_KINDS, SCRUB_GEO, "tweet_edit")
OTHER_NOTICE_TYPES = re.compile(
    "limit|disconnect|warning|friends(_str)?|event|verb|info|errors?|meta|system|connection_issue|control"
    "|user_profile_modification|search_metadata"
)


def parse_notice(value: JsonObject) -> Rows | None:
    """Return the rows of the notice `value`, or None if it is not a notice."""
    if value.get("action") in _BATCH_ACTIONS and value.get("id"):
        return [parse_batch_result(value)]
    if value.get("verb") == "delete":
        gnip_id = _get_id(value.get("object") or value, "id")
        return [Row(post_id=gnip_id.rpartition(":")[2], kind=DELETE)]
    for name in WITHDRAWAL_TYPES:
        notice = value.get(name)
        # A post that is withheld somewhere has a field `withheld` too.
        if isinstance(notice, dict) and not value.get("text"):
            return _parse_withdrawal(name, notice)
    is_notice = any(OTHER_NOTICE_TYPES.fullmatch(name) for name, field in value.items() if field is not None)
    return [STREAM_NOTICE] if is_notice else None


def build_edit_notices(version_ids: list) -> list[Row]:
    """Return a notice for each version of a post except the latest.

    Args:
        version_ids: The ids of all versions, oldest first. Each edit creates a post with a new id.
    """
    return [Row(post_id=to_text(post_id), kind=EARLIER_VERSION) for post_id in version_ids[:-1]]


def _parse_withdrawal(name: str, notice: JsonObject) -> Rows:
    time = parse_event_ms(notice.get("event_at") or notice.get("timestamp_ms") or notice.get("timestampMs"))
    if name == "tweet_edit":
        return [UnusedRecord(WITHDRAWAL_NOTICE), *build_edit_notices(notice.get("edit_tweet_ids") or [])]
    if name == SCRUB_GEO:
        last_post_id = (
            notice.get("up_to_status_id_str") or notice.get("up_to_status_id") or notice.get("up_to_tweet_id")
        )
        return [Row(_get_id(notice, "user_id", "user.id"), to_text(last_post_id), kind=SCRUB_GEO, time=time)]
    if name in _USER_NOTICE_KINDS:
        return [Row(_get_id(notice, "user.id", "id"), kind=_USER_NOTICE_KINDS[name], time=time)]
    if notice.get("favorite") or notice.get("like") or notice.get("direct_message"):
        return [STREAM_NOTICE]
    return [Row(post_id=_get_id(notice, "status.id", "tweet.id", "id"), kind=_POST_NOTICE_KINDS[name], time=time)]


def parse_batch_result(result: JsonObject) -> Row:
    """Return the notice for one `result` of a batch compliance job.

    A result does not specify whether its id is a post's or a user's, so the notice has it as both.
    X never assigns one id to both.

    Raises:
        ValueError: `result` has no id, or an unknown action.
    """
    object_id = _get_id(result, "id")
    reason = result.get("reason")
    if result["action"] not in _BATCH_ACTIONS:
        raise ValueError(f"unknown compliance action {result['action']!r}: expected one of {_BATCH_ACTIONS}")
    if reason == SCRUB_GEO:
        return Row(post_id=object_id, kind=SCRUB_GEO)
    if result["action"] == "rehydrate":  # the post has been edited
        return Row(post_id=object_id, kind=DELETE)
    # `created_at` is when the post or the account was created.
    time = parse_event_ms(result.get("redacted_at"))
    return Row(object_id, object_id, kind=_BATCH_REASONS.get(reason or "", "user_delete"), time=time)


def _get_id(notice: JsonObject, *paths: str) -> str:
    """Return the first id at one of `paths`, preferring its `_str` variant."""
    for path in paths:
        raw_id = get_nested_field(notice, f"{path}_str") or get_nested_field(notice, path)
        if object_id := to_text(raw_id):
            return object_id
    raise ValueError(f"the notice has no id in {', '.join(paths)}")
