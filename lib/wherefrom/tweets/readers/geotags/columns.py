"""Extract the geotag of each row of a table."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.geo.sphere import Floats, mask_invalid_points
from wherefrom.runtime.readers.text_columns import Columns
from wherefrom.tweets.readers.geotags.geoparquet import parse_wkb_coordinates
from wherefrom.tweets.readers.geotags.parsing import (
    CITY_OR_SMALLER,
    parse_coordinates,
    parse_degrees,
    resolve_point,
    to_valid_point,
)

_PAIR_COLUMNS = ("geotag", "lat_lon", "lon_lat", "geo", "box")  # the columns that hold both coordinates, by priority
_HEX_WKB = re.compile(r"0[01](?:[\dA-Fa-f]{2}){20,}")
_SCRAPED_WIDE_PLACE = r"""fullName.*\btype['"]?[:=] ?['"](admin|country)['"]"""


def extract_geotags(columns: Columns, pair_order: str) -> tuple[Floats, pa.Array]:
    """Return the geotag of each row of a table.

    Args:
        columns: The table's canonical columns, each of shape (n_rows,).
        pair_order: The setting `input.pair_order`.

    Returns:
        Latitudes and longitudes of shape (n_rows, 2), with NaN for no geotag, and pair styles of shape (n_rows,).
        A row has a style only if it is a pair of unknown order, which is then returned as written.
    """
    points = mask_invalid_points(
        np.column_stack([_parse_degree_column(columns["lat"]), _parse_degree_column(columns["lon"])])
    )
    styles: list[str | None] = [None] * len(points)
    for column in _PAIR_COLUMNS:
        has_value = columns[column].is_valid().to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(np.isnan(points[:, 0]) & has_value)
        values = columns[column].take(rows).to_pylist()
        place_types = columns["place_type"].take(rows).to_pylist()
        for row, value, place_type in zip(rows, values, place_types, strict=True):
            numbers, lon_first = _parse_value(value, column)
            if lon_first is None and pair_order != "auto":
                lon_first = pair_order == "lon-lat"
            if lon_first is not None:
                points[row] = resolve_point(numbers, lon_first, place_type) or np.nan
            elif numbers and (to_valid_point(*numbers) or to_valid_point(*numbers[::-1])):
                points[row] = numbers
                if column == "geo":
                    styles[row] = "geo"
                else:
                    styles[row] = "array" if "[" in value else "typed"
    return points, pa.array(styles, pa.string())


def has_geotag_value(columns: Columns) -> pa.Array:
    """Return whether each row of `columns` has a non-zero value in a coordinate column, valid or not."""
    names = ("lat", "lon", "geotag", "lat_lon", "lon_lat")
    text_columns = [columns[name] for name in names if columns[name].type == pa.string()]
    return pc.match_substring_regex(pc.coalesce(*text_columns), "[1-9]").fill_null(False)


def drop_wide_place_points(columns: Columns, *names: str) -> Columns:
    """Return coordinate columns with nulls where the place is larger than a city.

    Args:
        columns: A table from a tool that converts any place, even a country, to a point.
        *names: The coordinate columns to return.
    """
    place_types = columns["place_type"]
    is_wide = pc.and_(place_types.is_valid(), pc.invert(pc.is_in(place_types, pa.array(CITY_OR_SMALLER))))
    return {name: pc.if_else(is_wide, None, columns[name]) for name in names}


def drop_corner_points(columns: Columns) -> Columns:
    """Return the coordinates of `columns` with nulls where `place` is a wide place serialized by snscrape.

    Such a point is a corner of the place's bounding box. The result is empty if no row has one.
    """
    is_wide = pc.match_substring_regex(columns["place"], _SCRAPED_WIDE_PLACE).fill_null(False)
    return {name: pc.if_else(is_wide, None, columns[name]) for name in ("lat", "lon", "geotag") if is_wide.true_count}


def _parse_value(value: str | bytes, column: str) -> tuple[list[float], bool | None]:
    """Return `parse_coordinates` of a text or WKB value, with the order that its `column` implies."""
    if isinstance(value, bytes):
        if value[0] <= 1:  # the byte order flag of WKB
            return parse_wkb_coordinates(value), True
        return _parse_value(value.decode(errors="replace"), column)
    if _HEX_WKB.fullmatch(value):
        return parse_wkb_coordinates(bytes.fromhex(value)), True
    numbers, lon_first = parse_coordinates(value)
    if len(numbers) == 2 and column in ("geo", "lat_lon") and value.count("coordinates") == 1:
        lon_first = None  # these look like GeoJSON, but Twitter and twint put latitude first
    if lon_first is None and column in ("lat_lon", "lon_lat"):
        lon_first = column == "lon_lat"
    return numbers, lon_first


def _parse_degree_column(values: pa.Array) -> Floats:
    try:
        return values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return np.array([parse_degrees(value) for value in values.to_pylist()])
