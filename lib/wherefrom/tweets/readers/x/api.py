"""Read X's API v1.1 and v2, Gnip, and academictwitteR's directories, which split each v2 page into two files."""

from collections.abc import Iterator
from typing import Any

import msgspec

from wherefrom.tweets.readers.post_format import (
    Header,
    JsonObject,
    NestedLayout,
    PostFormat,
    has_any_signature,
    has_only_fields,
)
from wherefrom.tweets.readers.rows import NO_AUTHOR, STREAM_NOTICE, Row, Rows, UnusedRecord
from wherefrom.tweets.readers.x.notices import OTHER_NOTICE_TYPES, WITHDRAWAL_TYPES, parse_notice
from wherefrom.tweets.readers.x.objects import FIELDS, Includes, MinimalRecord, Record, User
from wherefrom.tweets.readers.x.posts import (
    get_full_text,
    get_place_centre,
    is_native_post,
    parse_id,
    parse_post,
    parse_profile,
)
from wherefrom.tweets.schema import PLACE

_V2_FIELDS = frozenset(
    "id text author_id lang created_at geo entities attachments context_annotations conversation_id source withheld "
    "in_reply_to_user_id referenced_tweets public_metrics possibly_sensitive reply_settings note_tweet edit_controls "
    "edit_history_tweet_ids display_text_range card_uri community_id article media_metadata __twarc".split()
)
# An object with user fields and any of these is a row of a user-defined table.
_NON_PROFILE_FIELDS = frozenset(
    "text full_text body tweet tweet_text content message user_id lat latitude geotag".split()
)
_INCLUDES_FIELDS = frozenset({"users", "places", "tweets", "media", "polls"})
_SIGNATURES = (
    "user.screen_name",
    "user.id_str",
    "author.username author_id",
    "actor.preferredUsername",
    "data includes",
    "statuses search_metadata",
    "id action reason",
    "id_str screen_name followers_count",
    "users places",
    "users tweets",
    "username public_metrics.followers_count",
    "verb object.id",
    *(f"author_id {name}" for name in ("geo", "entities", "referenced_tweets", "edit_history_tweet_ids")),
)
_NOTICE_PREFIXES = tuple(f"{name}." for name in (*WITHDRAWAL_TYPES, "limit"))
_DECODER = msgspec.json.Decoder(Record, strict=False)
_MINIMAL_DECODER = msgspec.json.Decoder(MinimalRecord, strict=False)


def _matches_header(header: Header) -> bool:
    is_page = has_only_fields(header, "data results users", "meta errors next requestParameters matching_rules __twarc")
    is_notice = has_any_signature(header, *(name for name in header if name.startswith(_NOTICE_PREFIXES)))
    has_custom_geotags = has_any_signature(
        header, "geometry", "geom", "geojson", "coords", "point", "lat_lon", "lat_lng"
    )
    return (is_page or is_notice or has_any_signature(header, *_SIGNATURES)) and not has_custom_geotags


def _is_field_used(path: str) -> bool:
    """Return whether the field at `path` is read. A post has hundreds of fields, and few are used."""
    names = path.split(".")
    is_notice = bool({*names[:2]} & {*WITHDRAWAL_TYPES} or OTHER_NOTICE_TYPES.fullmatch(names[0]))
    return is_notice or len(names) == 1 or FIELDS.issuperset(names) or path == "public_metrics.followers_count"


def _parse_bytes(record: bytes, text_only: bool) -> list[Row] | None:
    """Return the rows of the usual record, one post with its author, or None for any other."""
    decoder = _MINIMAL_DECODER if text_only else _DECODER
    post = decoder.decode(record)
    return parse_post(post) if is_native_post(post) else None


def parse_object(value: JsonObject) -> Rows | None:
    """Return the rows of `value`, a page, post, user or notice, or None if X does not produce such an object."""
    value = {name: field for name, field in value.items() if field is not None}
    items = value.get("statuses") or value.get("results")
    if items and "text" not in value:
        rows: list[Row | UnusedRecord] = []
        for item in items:
            item_rows = parse_object(item) or [NO_AUTHOR]
            rows += _attach_source(item_rows, item)
        return rows
    if value.keys() <= _INCLUDES_FIELDS and (value.get("users") or value.get("places")):
        includes = msgspec.convert(_drop_empty_objects(value), Includes, strict=False)
        return list(_parse_includes(includes))
    try:
        data = value.get("data")
        if isinstance(data, list | dict) and "text" not in value:
            items = data if isinstance(data, list) else [data]
            return list(_parse_page(items, value.get("includes") or {}))
        is_user = "followers_count" in value or (value.get("public_metrics") and "username" in value)
        if is_user and _NON_PROFILE_FIELDS.isdisjoint(value):
            return [parse_profile(msgspec.convert(value, User, strict=False))]
        is_unexpanded_v2 = "author_id" in value and value.keys() <= _V2_FIELDS
        post_fields = _drop_empty_objects(value) if is_unexpanded_v2 else value
        post = msgspec.convert(post_fields, Record, strict=False)
        if is_unexpanded_v2 or is_native_post(post):
            post_rows = parse_post(post)
            return [*post_rows] if post_rows else None
    except ValueError:
        return None  # a user-defined table that reuses X's field names
    text, _ = get_full_text(post)
    if text and post.verb != "delete":
        return None
    return parse_notice(value)


def parse_wrapped_post(post: JsonObject | None) -> list[Row] | None:
    """Return `parse_post` of the v1.1 object `post`, for the formats that wrap one."""
    return parse_post(msgspec.convert(post, Record, strict=False))


def _drop_empty_objects(value: Any) -> Any:
    """Return `value` without its `{}` fields, which R writes for any missing value, even a list or a number."""
    if isinstance(value, dict):
        return {name: _drop_empty_objects(field) for name, field in value.items() if field != {}}
    return list(map(_drop_empty_objects, value)) if isinstance(value, list) else value


def _attach_source(rows: Rows, source: JsonObject) -> Rows:
    if isinstance(rows[0], Row):
        rows[0].source = source
    return rows


def _parse_page(items: list[JsonObject], raw_includes: JsonObject) -> Iterator[Row | UnusedRecord]:
    """Yield the rows of a v2 page, with each post joined to its includes, as `twarc flatten` does."""
    includes = msgspec.convert(raw_includes, Includes, strict=False)
    users = {parse_id(user.id): user for user in includes.users or ()}
    places = {place.id: place for place in includes.places or ()}
    referenced_posts = {parse_id(post.id): post for post in includes.tweets or ()}
    for included_post in referenced_posts.values():
        included_post.author = included_post.author or users.get(parse_id(included_post.author_id))
    if not items:
        yield STREAM_NOTICE
    for item in items:
        if item.get("text") is None:
            if item.get("username"):
                yield parse_profile(msgspec.convert(item, User))
            else:
                yield from parse_notice(item) or [NO_AUTHOR]
            continue
        try:
            post = msgspec.convert(item, Record, strict=False)
        except msgspec.ValidationError:
            yield UnusedRecord("unreadable_record", is_rejected=True)
            continue
        post.author = post.author or users.get(parse_id(post.author_id))
        post.in_reply_to_user = post.in_reply_to_user or users.get(item.get("in_reply_to_user_id"))
        post.place = places.get(post.geo.place_id) if post.geo else None
        for reference in post.referenced_tweets or ():
            if referenced := referenced_posts.get(parse_id(reference.id)):
                reference.text, text_source = get_full_text(referenced)
                reference.entities = text_source.entities
                reference.author = referenced.author
        rows = parse_post(post)
        yield from _attach_source([*rows], item) if rows else [NO_AUTHOR]


def _parse_includes(includes: Includes) -> Iterator[Row | UnusedRecord]:
    yield from map(parse_profile, includes.users or ())
    for place in includes.places or ():
        lat, lon = get_place_centre(place) or (None, None)
        yield Row(kind=PLACE, place_id=place.id, lat=lat, lon=lon)
    yield from (UnusedRecord("referenced_post") for _ in includes.tweets or ())


X_API = PostFormat("x-api", NestedLayout(_matches_header, parse_object, _parse_bytes, _is_field_used))
