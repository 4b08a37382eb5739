"""Averages and distances near the date line."""

import numpy as np
import pytest
from pyproj import Geod

from wherefrom.geo.sphere import compute_mean_point, compute_median_point
from wherefrom.geo.utm import compute_utm_km


def test_mean_and_median_handle_date_line():
    _, mean_lon = compute_mean_point([0, 0], [179, -179])
    assert abs(mean_lon) == pytest.approx(180)
    assert compute_median_point([1, 2, 9], [178, -179, -170]) == pytest.approx((2, -179))


def test_utm_distance_approximates_geodesic_or_is_nan():
    point_pairs = np.array([[40.0, 179.0, 41.0, -179.0], [0.0, 0.0, 0.0, 170.0]])
    near_km, far_km = compute_utm_km(*point_pairs.T)
    _, _, geodesic_metres = Geod(ellps="WGS84").inv(179, 40, -179, 41)
    assert near_km == pytest.approx(geodesic_metres / 1000, rel=0.002)
    assert np.isnan(far_km)
