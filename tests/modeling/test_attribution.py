"""Attribution of a prediction to its signals."""

import numpy as np
import pytest

from wherefrom.modeling.attribution import compute_contributions, select_top_signals


def test_contributions_are_relative_to_mean_allowed_candidate():
    features = np.array([[[3.0, 1.0], [1.0, 1.0], [99.0, 99.0]]])
    allowed = np.array([[True, True, False]])
    contributions = compute_contributions(features, np.array([2.0, 5.0]), np.array([0]), allowed)
    assert contributions[0] == pytest.approx([2, 0])


def test_top_signals_sum_features_and_omit_small_and_negative_contributions():
    contributions = np.array([2.0, 2.0, 3.0, 0.1, -5.0])
    assert select_top_signals(contributions, ["a", "a", "b", "c", "d"], top_k=4) == ["a", "b"]
