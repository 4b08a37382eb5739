"""The canonical columns of a table of posts, and the source names that map to them."""

from collections.abc import Sequence
from functools import lru_cache

from wherefrom.runtime.readers.column_mapping import ColumnSpec
from wherefrom.runtime.settings import Settings
from wherefrom.tweets.readers.date_order import ORDERED_TIME_COLUMNS
from wherefrom.tweets.readers.geotags.columns import drop_corner_points
from wherefrom.tweets.readers.post_format import TableLayout
from wherefrom.tweets.readers.role_inference import infer_post_columns

# The space-separated source names of each canonical column, in order of priority.
COLUMN_ALIASES = {
    "user_id_str": "",
    "post_id_str": "id_str tweet_id_str",
    "user_id": "author_id actor.id from_user_id owner_id account_id user_did author_did uid user author did",
    "post_id": "tweet_id status_id message_id",
    "id": "",
    "uri": "post_uri at_uri",
    "text": "tweet_text tweet raw_content content body message post posts tweets status_text record.text",
    "full_text": "extended_tweet.full_text note_tweet.text",
    "lat": "latitude geo_lat geo_latitude coordinates.latitude coordinates.lat location.lat location.latitude user_lat",
    "lon": "longitude lng long geo_lon geo_lng geo_longitude coordinates.longitude coordinates.lon coordinates.lng "
    "location.lon location.lng location.longitude user_lon",
    "geotag": "geo.coordinates.coordinates coordinates.coordinates coordinates coords point geometry geom geojson "
    "position",
    "lat_lon": "lat_lng lat_long geo_coords",
    "lon_lat": "lng_lat long_lat coords_coords",
    "geo": "",
    "box": "geo.geo.bbox place.bounding_box.coordinates place.bounding_box bounding_box bbox bbox_coords place_bbox "
    "place_coordinates",
    "place_type": "geo.place_type place.place_type",
    "language": "lang langs tweet_language tweet_lang",
    "urls": "entities.urls expanded_urls urls_expanded_url links",
    "handle": "screen_name user.screen_name author.username user.username username from_user user_handle author_handle",
    "name": "user.name author.name display_name user.display_name author.display_name",
    "ambiguous_name": "",  # a display name that must stand in for the user id
    "account_key": "",  # tells apart the accounts with one `ambiguous_name`
    "permalink_url": "",  # names the author of a post that has no other user column
    "location": "user_location author.location profile_location user_reported_location",
    "description": "user_description author.description user_profile_description bio",
    "website": "user.entities.url.urls author.entities.url.urls user_url profile_expanded_url",
    "time_zone": "user_time_zone",
    "based_in": "account_based_in",
    "user_protected": "author.protected",
    "visibility": "",
    "author_labels": "",
    "serialized_post": "raw raw_json json raw_data post_json post_view feed_item",
    "post_labels": "record.labels.values record.labels labels",
    "community": "",
    "utc_time": "created_utc timestamp_utc",
    "time": "created_at unix_timestamp timestamp timestamp_ms datetime date",
    **dict.fromkeys(ORDERED_TIME_COLUMNS, ""),
    "retweeted_handle": "retweeted_status.user.screen_name retweet_screen_name retweeted_username retweeted_user",
    "original_post_id": "retweeted_status.id_str retweeted_status.id retweet_status_id retweeted_status_id "
    "retweeted_tweet.id retweeted_tweet_id referenced_tweets.retweeted.id retweeted_id",
    "original_user_id": "retweeted_status.user.id_str retweeted_status.user.id retweet_user_id retweeted_user_id "
    "retweeted_tweet.user.id",
    "replied_to": "in_reply_to_screen_name in_reply_to_username reply_to_screen_name to_username replied_user reply_to",
    "quoted": "quoted_status.user.screen_name quoted_screen_name quoted_username quoted_user quoted_uri",
}
# Read with any `keep`, which may name an embedded copy's text and omit its ids.
EMBEDDED_ID_COLUMNS = {
    "quoted_post_id": "quoted_status.id_str quoted_status.id quoted_status_id_str quoted_status_id quoted_tweet.id "
    "quoted_tweet_id referenced_tweets.quoted.id quote_tweet_id quoted_id quoted_uri quote_url",
    "quoted_user_id": "quoted_status.user.id_str quoted_status.user.id quoted_tweet.user.id quoted_user_did",
    "replied_post_id": "in_reply_to_status_id_str in_reply_to_status_id reply_to_status_id in_reply_to_tweet_id "
    "referenced_tweets.replied_to.id in_reply_to_id to_post_uri parent_id",
    "replied_user_id": "in_reply_to_user_id_str in_reply_to_user_id reply_to_user_id in_reply_to_user.id parent_author",
    "crosspost_parent": "crosspost_parent_list",
    "root_post_id": "link_id to_root_post_uri",
    "root_user_id": "link_author to_root_user_did",
    "retweeted_quote_id": "retweeted_status.quoted_status.id_str retweeted_status.quoted_status.id "
    "retweeted_status.quoted_status_id_str retweeted_status.quoted_status_id",
    "retweeted_quote_user_id": "retweeted_status.quoted_status.user.id_str retweeted_status.quoted_status.user.id",
    "retweeted_quote_handle": "retweeted_status.quoted_status.user.screen_name",
    "quoted_status_uri": "quote.quoted_status.uri quote.quoted_status.url",
    "quoted_local_id": "quote.quoted_status.id",
    "reblogged_status_uri": "reblog.uri reblog.url",
    "reblogged_local_id": "reblog.id",
}
PLAIN_TABLE = TableLayout([""], {"place": ""}, drop_corner_points, infer=infer_post_columns, is_plain=True)
TEXT_COLUMNS = ("text", "full_text", "location", "description")

_FALLBACK_COLUMNS = ("user_id", "text", "location", "description", "language")


def build_column_spec(layout: TableLayout, settings: Settings, keep: Sequence[str] = ()) -> ColumnSpec:
    """Return the columns to request from a table of posts.

    Args:
        layout: Adds the format's own aliases and text columns.
        settings: Has `input.names`.
        keep: The passthrough columns.
    """
    return _build_cached_column_spec(layout, tuple(settings.input.name_overrides.items()), tuple(keep))


@lru_cache(maxsize=100)  # so that the spec's cache of headers persists from file to file
def _build_cached_column_spec(
    layout: TableLayout, name_overrides: tuple[tuple[str, str], ...], keep: tuple[str, ...]
) -> ColumnSpec:
    embedded_id_aliases = EMBEDDED_ID_COLUMNS if keep else {}
    aliases = COLUMN_ALIASES | embedded_id_aliases | dict(layout.aliases)
    return ColumnSpec(
        columns={name: source_names.split() for name, source_names in aliases.items()},
        required=[(*TEXT_COLUMNS, *layout.text_columns)],
        binary=["geotag"],
        verbatim=("text", "full_text", *layout.text_columns),
        name_overrides=dict(name_overrides),
        keep=keep,
        with_fallback=_FALLBACK_COLUMNS if layout.is_plain else (),
        infer=layout.infer,
    )
