"""Reader of Mastodon: the API's statuses and accounts, the streaming API, personal archives, and tables of statuses.

An account's number is specific to one server, so a user's id is `name@server`, and a post's id is its URI.
"""

from wherefrom.tweets.readers.mastodon.objects import NESTED_LAYOUT
from wherefrom.tweets.readers.mastodon.tables import TABLE_LAYOUT
from wherefrom.tweets.readers.post_format import PostFormat

MASTODON = PostFormat("mastodon", NESTED_LAYOUT, TABLE_LAYOUT)
