"""The country that contains a point, from time-zone polygons."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import tzfpy
from babel.core import get_global
from numpy.typing import NDArray

from wherefrom.geo.sphere import Floats


class ZoneOverride(NamedTuple):
    """A part of a time zone that belongs to another country than the zone does.

    Attributes:
        zone: The IANA name of the time zone.
        country: The ISO 3166-1 alpha-2 code of that part.
        polygon: The outline of that part, as a list of [longitude, latitude].
    """

    zone: str
    country: str
    polygon: list[list[float]]


def find_country_codes(lat: Floats, lon: Floats) -> NDArray[np.object_]:
    """Find each point's country. Time zones follow national borders, except as `data/zone_overrides.toml` lists.

    Args:
        lat: Latitudes in degrees, shape (n,).
        lon: Longitudes in degrees, shape (n,).

    Returns:
        ISO 3166-1 alpha-2 codes, shape (n,); None for a point in no country's time zone.
    """
    zones = np.array(list(map(tzfpy.get_tz, lon.tolist(), lat.tolist())), object)
    country_by_zone = _load_country_by_zone()
    codes = np.array([country_by_zone.get(zone) for zone in zones], object)
    for override in _load_zone_overrides():
        rows = np.flatnonzero(zones == override.zone)
        if len(rows):
            is_inside = _is_in_polygon(lat[rows], lon[rows], override.polygon)
            codes[rows[is_inside]] = override.country
    return codes


@cache
def _load_zone_overrides() -> list[ZoneOverride]:
    """Return the entries of `data/zone_overrides.toml`."""
    text = (files("wherefrom.geo") / "data" / "zone_overrides.toml").read_text("utf-8")
    return [ZoneOverride(**entry) for entry in tomllib.loads(text)["overrides"]]


@cache
def _load_country_by_zone() -> dict[str, str | None]:
    codes = get_global("zone_territories")
    aliases = get_global("zone_aliases")
    return {zone: codes.get(zone) or codes.get(aliases.get(zone, zone)) for zone in tzfpy.timezonenames()}


def _is_in_polygon(lat: Floats, lon: Floats, polygon: list[list[float]]) -> NDArray[np.bool_]:
    """Apply the even-odd rule to a ray that runs east from each point."""
    is_inside = np.zeros(len(lat), bool)
    for (start_lon, start_lat), (end_lon, end_lat) in zip(polygon, polygon[1:] + polygon[:1], strict=True):
        if start_lat != end_lat:
            spans_latitude = (start_lat > lat) != (end_lat > lat)
            slope = (end_lon - start_lon) / (end_lat - start_lat)
            crossing_lon = start_lon + (lat - start_lat) * slope
            is_inside ^= spans_latitude & (lon < crossing_lon)
    return is_inside
