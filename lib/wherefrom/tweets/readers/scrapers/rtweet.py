"""Read the tables of the R package rtweet."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.readers.text_columns import Columns
from wherefrom.tweets.readers.geotags.columns import drop_wide_place_points
from wherefrom.tweets.readers.post_format import PostFormat, TableLayout
from wherefrom.tweets.readers.timestamps import mark_as_utc

_NUMBER = re.compile(r"-?\d{1,3}(?:\.\d+)?(?:e-\d+)?")


def _adapt_columns(columns: Columns) -> Columns:
    """Prefer the box to `lat` and `lng`, which `lat_lng()` fills from any place, even if the post has a point."""
    boxes = pa.array(map(_convert_box, columns["box"].to_pylist()), pa.string())
    axes = drop_wide_place_points(columns, "lat", "lon")
    axes = {name: pc.if_else(boxes.is_valid(), None, axis) for name, axis in axes.items()}
    return axes | {"box": boxes, "time": mark_as_utc(columns["time"])}


def _convert_box(value: str | None) -> str | None:
    """Return `[west, south, east, north]` from four corner longitudes followed by four latitudes."""
    numbers = [float(number) for number in _NUMBER.findall(value or "")]
    if len(numbers) != 8:
        return None
    lons = numbers[:4]
    lats = numbers[4:]
    return str([min(lons), min(lats), max(lons), max(lats)])


RTWEET = PostFormat(
    "rtweet", table=TableLayout(["bbox_coords", "coords_coords"], {"user_protected": "protected"}, _adapt_columns)
)
