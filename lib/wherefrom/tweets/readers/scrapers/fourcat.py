"""Read 4CAT's CSV export of X's posts."""

import pyarrow.compute as pc

from wherefrom.runtime.readers.text_columns import Columns
from wherefrom.tweets.readers.post_format import PostFormat, TableLayout

_ALIASES = {
    "handle": "author",
    "name": "author_fullname",
    "description": "author_bio",
    "language": "language_guess",
    "replied_to": "replied_author replied_user",
    "quoted": "quote_author quoted_user",
}


def _adapt_columns(columns: Columns) -> Columns:
    """Keep only exact points.

    From X's API, 4CAT writes the post's point as `lon, lat`. From Zeeschuimer, it writes `lon,lat` of any place.
    """
    is_exact = pc.match_substring(columns["lon_lat"], ", ")
    return {"lon_lat": pc.if_else(is_exact, columns["lon_lat"], None)}


FOURCAT = PostFormat("4cat", table=TableLayout(["long_lat place_name body"], _ALIASES, _adapt_columns))
