"""Reader of Bluesky: Jetstream events, API responses, minet's CSV, and the at:// URIs of any table.

A user's id is their DID. A post's id is its URI, at://DID/COLLECTION/KEY.
"""

from wherefrom.tweets.readers.bluesky.objects import NESTED_LAYOUT
from wherefrom.tweets.readers.bluesky.tables import MINET_LAYOUT, resolve_at_uris
from wherefrom.tweets.readers.post_format import PostFormat

__all__ = ["BLUESKY", "resolve_at_uris"]

BLUESKY = PostFormat("bluesky", NESTED_LAYOUT, MINET_LAYOUT)
