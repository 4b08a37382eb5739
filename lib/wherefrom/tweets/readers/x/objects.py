"""The objects of X's API v1.1 and v2, and of Gnip. Only the fields declared here are decoded.

The field names are X's JSON keys.
`MinimalUser` and `MinimalRecord` have the fields that CBD needs, and decode in two thirds of the time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

RawId = str | int | float | dict[str, str] | None  # an id; MongoDB exports {"$numberLong": "1"}


class Url(Struct, gc=False):
    """A link in a post or a profile."""

    expanded_url: str | None = None
    url: str | None = None


class Entities(Struct, gc=False):
    """The links that X extracted from a text."""

    urls: list[Url] | None = None
    url: Entities | None = None  # in a profile


class Shape(Struct, gc=False):
    """Any object that v1.1, v2 or Gnip calls `geo`, `coordinates`, `place` or `location`."""

    id: str | None = None
    place_id: str | None = None
    place_type: str | None = None
    twitter_place_type: str | None = None
    displayName: str | None = None
    coordinates: list[float | list[list[float]]] | Shape | None = None
    bounding_box: Shape | None = None
    geo: Shape | None = None
    bbox: list[float] | None = None
    latitude: float | None = None
    longitude: float | None = None
    lat: float | None = None
    lon: float | None = None
    lng: float | None = None


class Link(Struct, gc=False):
    """A link in Gnip's format."""

    href: str | None = None
    link: str | None = None


class MinimalUser(Struct, gc=False):
    """The fields of a user that CBD needs."""

    id: RawId = None
    id_str: str | None = None
    screen_name: str | None = None
    username: str | None = None
    preferredUsername: str | None = None
    location: str | Shape | None = None
    protected: Any = None  # true if only followers may read the posts


class User(MinimalUser, gc=False):
    """A user with the profile fields."""

    name: str | None = None
    displayName: str | None = None
    description: str | None = None
    summary: str | None = None
    url: str | None = None
    entities: Entities | None = None
    links: list[Link] | None = None
    time_zone: str | None = None
    twitterTimeZone: str | None = None


class Includes(Struct, gc=False):
    """The objects that the posts of a v2 page refer to by id."""

    users: list[User] | None = None
    places: list[Shape] | None = None
    tweets: list[Record] | None = None


class Edits(Struct, gc=False):
    """The ids of all versions of a post, oldest first."""

    edit_tweet_ids: list[str | int] | None = None


class Quoted(Struct, gc=False):
    """A quoted post, of which only the author is read."""

    user: MinimalUser | None = None
    actor: MinimalUser | None = None


class MinimalRecord(Struct, gc=False):
    """The fields of a post that CBD needs."""

    created_at: Any = None
    id: RawId = None
    text: str | None = None
    geo: Shape | None = None
    # v1.1
    id_str: str | None = None
    full_text: str | None = None
    extended_tweet: MinimalRecord | None = None
    retweeted_status: MinimalRecord | None = None
    user: MinimalUser | None = None
    coordinates: Shape | None = None
    place: Shape | None = None
    edit_history: Edits | None = None
    # v2
    author_id: RawId = None
    author: MinimalUser | None = None
    note_tweet: MinimalRecord | None = None
    referenced_tweets: Sequence[MinimalRecord] | None = None
    type: str | None = None
    edit_history_tweet_ids: list[str | int] | None = None
    # Gnip
    verb: str | None = None
    postedTime: Any = None
    actor: MinimalUser | None = None
    body: str | None = None
    long_object: MinimalRecord | None = None
    object: MinimalRecord | None = None
    location: Shape | None = None
    tweet_id: RawId = None  # what collectors rename `id` to
    # These fields indicate a user-defined table, and not X's own object.
    lat: Any = None
    latitude: Any = None
    geotag: Any = None


class Record(MinimalRecord, gc=False):
    """A post with its language, links and author profile."""

    lang: str | None = None
    entities: Entities | None = None
    # v1.1
    extended_tweet: Record | None = None
    retweeted_status: Record | None = None
    user: User | None = None
    in_reply_to_screen_name: str | None = None
    quoted_status: Quoted | None = None
    # v2
    author: User | None = None
    note_tweet: Record | None = None
    referenced_tweets: Sequence[Record] | None = None
    in_reply_to_user: MinimalUser | None = None
    # Gnip
    actor: User | None = None
    long_object: Record | None = None
    object: Record | None = None
    inReplyTo: Link | None = None
    twitter_quoted_status: Quoted | None = None
    twitter_entities: Entities | None = None
    twitter_lang: str | None = None


_STRUCTS = Url, Entities, Shape, Link, User, Includes, Edits, Quoted, Record
FIELDS = frozenset({"data", "includes", *(name for struct in _STRUCTS for name in struct.__struct_fields__)})
