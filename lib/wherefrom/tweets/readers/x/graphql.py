"""Read the GraphQL responses of X's web site, complete (twscrape) or with one post per line (Zeeschuimer)."""

import re
from collections.abc import Iterator
from typing import Any

from wherefrom.tweets.readers.post_format import Header, JsonObject, NestedLayout, PostFormat, get_nested_field, to_text
from wherefrom.tweets.readers.rows import NO_AUTHOR, STREAM_NOTICE, Row, Rows, UnusedRecord
from wherefrom.tweets.readers.x.api import parse_wrapped_post
from wherefrom.tweets.readers.x.notices import build_edit_notices
from wherefrom.tweets.schema import PROTECT, USER_PROFILE, join_links

_SIGNATURE = re.compile(r"(data\.)?(tweet\.)?(rest_id|legacy\.full_text)|data\..*\.(result|timeline|instructions)")
# X has moved a user's fields out of `legacy`, a few at a time. twscrape's "about" has them at the top level.
_USER_FIELD_PATHS = {
    "id_str": "rest_id",
    "screen_name": "core.screen_name legacy.screen_name screen_name",
    "name": "core.name legacy.name name",
    "location": "location.location legacy.location",
    "description": "profile_bio.description legacy.description",
    "entities": "profile_bio.entities legacy.entities",
    "protected": "privacy.protected legacy.protected",
}


def _matches_header(header: Header) -> bool:
    return any(map(_SIGNATURE.fullmatch, header))


def _parse_response(response: JsonObject) -> Rows:
    return list(_iter_results(response)) or [STREAM_NOTICE]


def _iter_results(value: Any) -> Iterator[Row | UnusedRecord]:
    """Yield the rows at any depth of `value`, since nesting varies by query. Posts within a post are skipped."""
    if isinstance(value, list):
        for item in value:
            yield from _iter_results(item)
    elif isinstance(value, dict):
        if get_nested_field(value, "legacy.full_text") is not None:
            yield from _parse_post_result(value)
        elif value.get("rest_id") and (user := _extract_user(value))["screen_name"]:
            yield _build_profile_row(user, value)
        elif value.get("__typename") in ("TweetTombstone", "TweetUnavailable", "UserUnavailable"):
            yield UnusedRecord("unavailable")
        else:
            yield from _iter_results(list(value.values()))


def _parse_post_result(result: JsonObject) -> Rows:
    rows = parse_wrapped_post(_convert_to_v1(result))
    if not rows:
        return [NO_AUTHOR]
    rows[0].source = result
    rows[0].based_in = get_nested_field(result, "core.user_results.result.about_profile.account_based_in")
    version_ids = get_nested_field(result, "edit_control.edit_tweet_ids")
    if not version_ids:
        version_ids = get_nested_field(result, "edit_control.edit_control_initial.edit_tweet_ids")
    return [*rows, *build_edit_notices(version_ids or [])]


def _convert_to_v1(result: JsonObject | None) -> JsonObject | None:
    """Return a v1.1 post: `legacy`, plus the author, long text and embedded posts that it lacks."""
    result = get_nested_field(result, "tweet") or result  # TweetWithVisibilityResults
    if not result or not result.get("legacy"):
        return None
    legacy: JsonObject = result["legacy"]
    # What Zeeschuimer calls "adaptive" has its author in v1.1 format.
    user = result.get("user") or _extract_user(get_nested_field(result, "core.user_results.result") or {})
    note = get_nested_field(result, "note_tweet.note_tweet_results.result")
    return legacy | {
        "id_str": result.get("rest_id") or legacy.get("id_str"),
        "user": user | {"id_str": user.get("id_str") or legacy.get("user_id_str")},
        "note_tweet": note and {"text": note.get("text"), "entities": note.get("entity_set")},
        "retweeted_status": _convert_to_v1(get_nested_field(legacy, "retweeted_status_result.result")),
        "quoted_status": _convert_to_v1(get_nested_field(result, "quoted_status_result.result")),
    }


def _extract_user(result: JsonObject) -> JsonObject:
    """Return a v1.1 user, with the first non-empty value of each field's paths."""
    user = {}
    for name, paths in _USER_FIELD_PATHS.items():
        values = (get_nested_field(result, path) for path in paths.split())
        user[name] = next(filter(None, values), None)
    return user


def _build_profile_row(user: JsonObject, result: JsonObject) -> Row:
    if user["protected"] is True:
        return Row(to_text(user["id_str"]), kind=PROTECT)
    urls = get_nested_field(user, "entities.url.urls") or ()
    return Row(
        to_text(user["id_str"]),
        kind=USER_PROFILE,
        handle=user["screen_name"],
        name=user["name"],
        location=user["location"],
        description=user["description"],
        website=join_links(url.get("expanded_url") for url in urls),
        based_in=(result.get("about_profile") or result).get("account_based_in"),
        source=result,
    )


X_GRAPHQL = PostFormat("x-graphql", NestedLayout(_matches_header, _parse_response))
