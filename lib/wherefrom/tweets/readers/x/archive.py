"""Read X's personal archive: JavaScript files that each assign one JSON array, or `tweets.csv` in older archives.

Its posts have no author. Until they are joined to `account.js`, their user id starts with `OWNER_ID_PREFIX`.
"""

from wherefrom.tweets.readers.post_format import (
    Header,
    JsonObject,
    NestedLayout,
    PostFormat,
    TableLayout,
    get_nested_field,
    has_any_signature,
)
from wherefrom.tweets.readers.rows import OTHER_ACTIVITY, Row, Rows
from wherefrom.tweets.readers.x.api import parse_wrapped_post
from wherefrom.tweets.readers.x.notices import build_edit_notices
from wherefrom.tweets.schema import ARCHIVE_OWNER, DELETE, USER_PROFILE, join_links

OWNER_ID_PREFIX = "x-archive:"  # the reader adds the archive's directory
_CSV_HEADER = (
    "tweet_id in_reply_to_status_id in_reply_to_user_id timestamp source text "
    "retweeted_status_id retweeted_status_user_id retweeted_status_timestamp expanded_urls"
)


def _matches_header(header: Header) -> bool:
    return has_any_signature(header, "tweet.full_text", "account.accountId", "profile.description.bio")


def _parse_item(item: JsonObject) -> Rows | None:
    """Return the rows of one array item. Likes, followers and direct messages are only counted."""
    post = item.get("tweet") or item
    if post.get("full_text") is not None:
        if post.get("deleted_at"):
            return [Row(post_id=post["id_str"], kind=DELETE)]
        rows = parse_wrapped_post(post | {"user": {"id_str": OWNER_ID_PREFIX}})
        for row in rows or ():
            row.source = post
        version_ids = get_nested_field(post, "edit_info.initial.editTweetIds")
        if not version_ids:
            version_ids = get_nested_field(post, "edit_info.edit.editControlInitial.editTweetIds")
        return [*rows, *build_edit_notices(version_ids or [])] if rows else None
    if account := item.get("account"):
        profile = Row(
            OWNER_ID_PREFIX, kind=USER_PROFILE, handle=account.get("username"), name=account.get("accountDisplayName")
        )
        return [profile, Row(OWNER_ID_PREFIX, account["accountId"], kind=ARCHIVE_OWNER)]
    if profile_fields := get_nested_field(item, "profile.description"):
        location = profile_fields.get("location")
        bio = profile_fields.get("bio")
        website = join_links([profile_fields.get("website")])
        return [Row(OWNER_ID_PREFIX, kind=USER_PROFILE, location=location, description=bio, website=website)]
    return [OTHER_ACTIVITY]


X_ARCHIVE = PostFormat("x-archive", NestedLayout(_matches_header, _parse_item), prefixes=(b"window.YTD.",))
X_ARCHIVE_CSV = PostFormat("x-archive-csv", table=TableLayout([_CSV_HEADER], default_user_id=OWNER_ID_PREFIX))
