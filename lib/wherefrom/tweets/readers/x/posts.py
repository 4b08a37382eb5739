"""Convert one post or user of X to rows.

This runs for nearly every record of a large corpus, so it avoids function calls.
"""

import re
from typing import Any, TypeVar

from wherefrom.tweets.readers.geotags.parsing import CITY_OR_SMALLER, Point, compute_box_centre, to_valid_point
from wherefrom.tweets.readers.post_format import to_text
from wherefrom.tweets.readers.rows import NO_AUTHOR, Row, UnusedRecord
from wherefrom.tweets.readers.x.notices import build_edit_notices
from wherefrom.tweets.readers.x.objects import MinimalRecord, MinimalUser, RawId, Record, Shape, User
from wherefrom.tweets.schema import MAX_ID_LENGTH, PROTECT, USER_PROFILE, join_links, parse_link

Post = TypeVar("Post", bound=MinimalRecord)

_GNIP_ID_PREFIX = re.compile(r"^(?:tag:search\.twitter\.com,2005|id:twitter\.com|object:search\.twitter\.com,2005):")
_EMPTY_USER = User()


def is_native_post(post: MinimalRecord) -> bool:
    """Return whether `post` is X's own object. Any table may have `user.id`, so other fields are tested."""
    author = post.user or post.author or post.actor or _EMPTY_USER
    has_native_author = (
        author.screen_name or author.id_str or author.preferredUsername or (author.username and post.author_id)
    )
    return bool(has_native_author) and post.lat is post.latitude is post.geotag is None and post.verb != "delete"


def parse_post(post: MinimalRecord) -> list[Row] | None:
    """Return the row of `post` and a notice for each earlier version, or None if it has no author or text."""
    author = post.user or post.author or post.actor or _EMPTY_USER
    handle = author.screen_name or _get_handle(author)
    user_id = author.id_str or parse_id(author.id) or parse_id(post.author_id) or handle
    post_id = post.id_str or parse_id(post.id) or parse_id(post.tweet_id)
    text, text_source = get_full_text(post)
    if not user_id or text is None or len(user_id) > MAX_ID_LENGTH or len(post_id or "") > MAX_ID_LENGTH:
        return None
    if author.protected is True:
        return [Row(user_id, kind=PROTECT, written_time=to_text(post.created_at or post.postedTime))]
    original = post.retweeted_status
    if not original and (post.verb or post.referenced_tweets):
        original = _find_retweeted_post(post)
    if original:
        original_text, original_text_source = get_full_text(original)
        original_handle = _get_handle(original.user or original.author or original.actor or _EMPTY_USER)
        if original_text and original_handle:  # the retweet's own text is truncated
            text = f"RT @{original_handle}: {original_text}"
            text_source = original_text_source
    row = Row(user_id, post_id, text)
    row.handle = handle
    if original:
        original_author = original.user or original.author or original.actor or _EMPTY_USER
        row.original_post_id = original.id_str or parse_id(original.id)
        row.original_user_id = original_author.id_str or parse_id(original_author.id) or parse_id(original.author_id)
    row.location = author.location.displayName if type(author.location) is Shape else author.location  # type: ignore[assignment]
    time = post.created_at or post.postedTime
    row.written_time = time if type(time) is str else to_text(time)
    if type(post) is Record and type(text_source) is Record and type(author) is User:
        _add_profile(row, author)
        row.language = post.lang or post.twitter_lang
        row.links = _extract_links(post, text_source, handle)
    if post.geo or post.coordinates or post.place or post.location:
        row.lat, row.lon = _extract_point(post) or (None, None)
        if row.lat is None and post.geo and not (post.place or post.geo.place_type):
            row.place_id = post.geo.place_id
    version_ids = post.edit_history.edit_tweet_ids if post.edit_history else post.edit_history_tweet_ids
    return [row, *build_edit_notices(version_ids)] if version_ids else [row]


def parse_profile(user: User) -> Row | UnusedRecord:
    """Return the profile row of `user`, a notice if it is protected, or `NO_AUTHOR` if it has no id."""
    location = user.location if isinstance(user.location, str) else None
    row = Row(user.id_str or parse_id(user.id), kind=USER_PROFILE, handle=_get_handle(user), location=location)
    _add_profile(row, user)
    if user.protected is True:
        row = Row(row.user_id, kind=PROTECT)
    return row if row.user_id else NO_AUTHOR


def parse_id(value: RawId) -> str | None:
    """Return the id `value` as text, without Gnip's prefix."""
    text = to_text(value)
    return _GNIP_ID_PREFIX.sub("", text) if text and ":" in text else text


def get_full_text(post: Post) -> tuple[str | None, Post]:
    """Return the untruncated text of `post`, and the object that contains it."""
    text_source: Any = post.extended_tweet or post.note_tweet or post.long_object or post
    text = text_source.full_text or text_source.body or text_source.text
    if text is None and "" in (text_source.full_text, text_source.body):
        text = ""
    return text, text_source


def _get_handle(user: MinimalUser) -> str | None:
    return user.screen_name or user.username or user.preferredUsername


def _find_retweeted_post(post: MinimalRecord) -> MinimalRecord | None:
    if post.verb == "share":
        return post.object
    return next((reference for reference in post.referenced_tweets or () if reference.type == "retweeted"), None)


def _add_profile(row: Row, user: User) -> None:
    row.name = user.name or user.displayName
    row.description = user.description or user.summary
    row.time_zone = user.time_zone or user.twitterTimeZone
    if user.entities and user.entities.url and user.entities.url.urls:
        url = user.entities.url.urls[0].expanded_url
    else:
        url = user.links[0].href if user.links else user.url
    if url:
        row.website = parse_link(url)


def _extract_links(post: Record, text_source: Record, author_handle: str | None) -> str | None:
    """Return the post's URLs and the replied-to and quoted handles, which the text may omit."""
    entities = text_source.entities or text_source.twitter_entities
    urls = [url.expanded_url or url.url for url in entities.urls] if entities and entities.urls else ()
    if post.user and not (urls or post.quoted_status):  # the fast path for most v1.1 posts
        replied_to = post.in_reply_to_screen_name
        return "@" + replied_to if replied_to and replied_to != author_handle else None
    handles: list[str | None] = [post.in_reply_to_screen_name] if post.in_reply_to_screen_name else []
    if post.inReplyTo and post.inReplyTo.link:
        handles += post.inReplyTo.link.split("/")[3:4]
    if post.in_reply_to_user:
        handles.append(post.in_reply_to_user.username)
    if quoted := post.quoted_status or post.twitter_quoted_status:
        handles.append(_get_handle(quoted.user or quoted.actor or _EMPTY_USER))
    if post.referenced_tweets:
        handles += [
            _get_handle(reference.author)
            for reference in post.referenced_tweets
            if reference.author and reference.type == "quoted"
        ]
    if author_handle in handles:
        handles = [handle for handle in handles if handle != author_handle]
    return join_links(urls, handles)


def _extract_point(post: MinimalRecord) -> Point | None:
    """Return the post's exact coordinates, or else the centre of its place."""
    geo = post.geo
    if not (geo or post.coordinates or post.location):
        return get_place_centre(post.place)
    exact_shape = post.coordinates or (geo.coordinates if geo and isinstance(geo.coordinates, Shape) else None)
    point = None
    match exact_shape, geo:
        case Shape(coordinates=[float(lon), float(lat), *_]), _:
            point = to_valid_point(lat, lon)
        case _, Shape(coordinates=[float(lat), float(lon)]):  # the one field that puts latitude first
            point = to_valid_point(lat, lon)
    return (
        point
        or _parse_named_coordinates(exact_shape or geo or post.location)
        or get_place_centre(post.place or post.location or geo)
    )


def _parse_named_coordinates(shape: Shape | None) -> Point | None:
    match shape:
        case Shape(latitude=float(lat), longitude=float(lon)):
            return to_valid_point(lat, lon)
        case Shape(lat=float(lat), lon=float(lon)) | Shape(lat=float(lat), lng=float(lon)):
            return to_valid_point(lat, lon)
    return None


def get_place_centre(place: Shape | None) -> Point | None:
    """Return the centre of `place`, or None unless it is a city or smaller."""
    if place is None or (place.place_type or place.twitter_place_type) not in CITY_OR_SMALLER:
        return None
    match place.bounding_box or place.geo:
        case Shape(bbox=[west, south, east, north]):
            return compute_box_centre((west, east), (south, north))
        case Shape(coordinates=[list(ring)]) if ring and min(map(len, ring)) >= 2:
            lons, lats, *_ = zip(*ring, strict=False)
            return compute_box_centre(lons, lats)
        case Shape(coordinates=[float(lon), float(lat)]):
            return to_valid_point(lat, lon)
    return None
