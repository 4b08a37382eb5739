"""The CBD paper's Euclidean distance: a straight line in the UTM projection."""

from functools import cache

import numpy as np
from pyproj import Proj

from wherefrom.geo.sphere import Floats, to_coordinates, to_unit_vectors, wrap_longitude

_ZONE_COUNT = 60
_ZONE_WIDTH_DEGREES = 6
_FIRST_CENTRAL_MERIDIAN = -177
_MAX_DEGREES_FROM_MERIDIAN = 60  # the scale factor is 2 there, and diverges soon after


def compute_utm_km(lat1: Floats, lon1: Floats, lat2: Floats, lon2: Floats) -> Floats:
    """Return the distance between pairs of points, each pair projected into the UTM zone of its midpoint.

    Args:
        lat1: The latitudes of the first points in degrees, of shape (n_pairs,), like the other arguments.
        lon1: The longitudes of the first points.
        lat2: The latitudes of the second points.
        lon2: The longitudes of the second points.

    Returns:
        Kilometres, of shape (n_pairs,); NaN where a point is too far from the zone.
    """
    _, midpoint_lon = to_coordinates(to_unit_vectors(lat1, lon1) + to_unit_vectors(lat2, lon2))
    zones = ((midpoint_lon + 180) // _ZONE_WIDTH_DEGREES).astype(int) % _ZONE_COUNT
    central_meridians = _ZONE_WIDTH_DEGREES * zones + _FIRST_CENTRAL_MERIDIAN
    # Zones differ only by a rotation about the axis, so all points are rotated into the first and projected together.
    lon_offsets = wrap_longitude(np.stack([lon1, lon2]) - central_meridians)
    projection = _create_first_zone_projection()
    x, y = projection(lon_offsets + _FIRST_CENTRAL_MERIDIAN, np.stack([lat1, lat2]))
    is_in_range = abs(lon_offsets).max(axis=0) <= _MAX_DEGREES_FROM_MERIDIAN
    with np.errstate(invalid="ignore"):
        distances_km = np.hypot(x[0] - x[1], y[0] - y[1]) / 1000
    return np.where(is_in_range, distances_km, np.nan)


@cache
def _create_first_zone_projection() -> Proj:
    return Proj(proj="utm", zone=1, ellps="WGS84")
