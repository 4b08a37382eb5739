"""The reliability histogram."""

import pytest

from wherefrom.modeling.calibration import ReliabilityHistogram

HISTOGRAM = ReliabilityHistogram.from_predictions([0.25, 0.25, 0.9, 1.0], [True, False, False, True])


def test_calibration_error_equals_computed_example():
    assert HISTOGRAM.calibration_error == pytest.approx((abs(0.5 - 1) + abs(1.9 - 1)) / 4)


def test_bins_equal_computed_example():
    assert HISTOGRAM.list_bins() == [
        {"from": 0.2, "to": 0.3, "answers": 2, "confidence": 0.25, "accuracy": 0.5},
        {"from": 0.9, "to": 1.0, "answers": 2, "confidence": 0.95, "accuracy": 0.5},
    ]


@pytest.mark.parametrize(("coverage", "expected"), [(0.25, 1), (0.5, 0.5), (0.75, 0.5), (1, 0.5)])
def test_accuracy_at_coverage_uses_most_confident_predictions(coverage, expected):
    assert HISTOGRAM.compute_accuracy_at_coverage(coverage) == pytest.approx(expected)


def test_histogram_from_groups_equals_histogram_from_predictions():
    histogram = ReliabilityHistogram.from_groups([(0.25, 2, 1), (0.9, 1, 0), (1.0, 1, 1)])
    assert histogram.list_bins() == HISTOGRAM.list_bins()


def test_empty_histogram_has_no_bins():
    assert ReliabilityHistogram.from_groups([]).list_bins() == []
