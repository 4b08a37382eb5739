"""Whether a few labeled users are worth a layer."""

import pyarrow as pa
import pytest

from wherefrom.tweets.pooled.training.adaptation import has_shared_regions

DES_MOINES, AMES, LYON = (41.59, -93.62), (42.03, -93.62), (45.76, 4.84)
CAPITALS = [(51.5, -0.1), (35.7, 139.7), (-34.6, -58.4), (-1.3, 36.8), (28.6, 77.2), (19.4, -99.1), (59.9, 10.8)]


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([DES_MOINES, AMES] * 5, True),
        ([DES_MOINES, LYON] * 5, True),
        ([*CAPITALS, *[DES_MOINES] * 5], False),  # 5 users with 4 neighbours each, among 12
        ([*CAPITALS, *[DES_MOINES] * 6], True),  # 6 with 5 each, among 13
    ],
)
def test_labels_need_two_neighbours_in_their_region_on_average(points, expected):
    lat, lon = zip(*points, strict=True)
    assert has_shared_regions(pa.table({"lat": lat, "lon": lon})) == expected
