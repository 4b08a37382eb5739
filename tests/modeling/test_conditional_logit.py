"""The conditional logit model, compared with reference solvers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from wherefrom.modeling.conditional_logit import fit_weights, predict_probabilities

TRUE_WEIGHTS = (1.5, -1.0, 0.0)


def generate_dataset(seed, sample_count=200, candidate_count=5):
    """Return random features, and targets drawn from the model with `TRUE_WEIGHTS`."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(sample_count, candidate_count, len(TRUE_WEIGHTS)))
    utilities = features @ TRUE_WEIGHTS + rng.gumbel(size=(sample_count, candidate_count))
    return features, utilities.argmax(axis=1)


def test_probabilities_equal_computed_example():
    features = np.array([[[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]]])
    weights = np.log([5.0, 2.0])
    allowed = np.array([[False, True, True]])
    assert predict_probabilities(features, weights)[0] == pytest.approx([5 / 8, 2 / 8, 1 / 8])
    assert predict_probabilities(features, weights, allowed)[0] == pytest.approx([0, 2 / 3, 1 / 3])


def test_fit_with_two_candidates_equals_logistic_regression():
    features, targets = generate_dataset(0, candidate_count=2)
    reference = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10)
    reference.fit(features[:, 1] - features[:, 0], targets)
    assert fit_weights(features, targets, l2_penalty=2) == pytest.approx(reference.coef_[0], abs=1e-5)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_fit_with_soft_targets_mask_prior_and_bounds_equals_scipy(seed):
    features, _ = generate_dataset(seed, sample_count=30)
    rng = np.random.default_rng(seed)
    allowed = (rng.random((30, 5)) < 0.7) | (np.arange(5) == 0)
    soft_targets = predict_probabilities(features, np.array([1.0, -1.0, 0.5]), allowed)
    prior_means = rng.normal(size=3)

    def compute_loss(weights):
        probabilities = predict_probabilities(features, weights, allowed)
        log_probabilities = np.log(np.where(allowed, probabilities, 1))
        return ((weights - prior_means) ** 2).sum() / 2 - (soft_targets * log_probabilities).sum()

    expected = minimize(compute_loss, np.ones(3), bounds=[(0, None)] * 3, tol=1e-12).x
    actual = fit_weights(
        features, soft_targets, prior_means=prior_means, lower_bounds=0, allowed=allowed, initial_weights=np.ones(3)
    )
    assert actual == pytest.approx(expected, abs=1e-4)


def test_fit_keeps_prior_for_constant_feature_and_empty_dataset():
    features, targets = generate_dataset(1)
    features[:, :, 2] = 7
    assert fit_weights(features, targets, prior_means=[0, 0, 3])[2] == pytest.approx(3)
    assert fit_weights(features[:0], targets[:0], prior_means=[1, 2, 3]) == pytest.approx([1, 2, 3])


def test_fit_converges_from_distant_prior():
    features, targets = generate_dataset(2)
    expected = fit_weights(features, targets, prior_means=0, l2_penalty=1e-4)
    assert fit_weights(features, targets, prior_means=-40, l2_penalty=1e-4) == pytest.approx(expected, abs=1e-3)


def test_fit_converges_on_separable_data():
    _, targets = generate_dataset(2)
    one_hot_features = np.eye(5)[targets][:, :, None]
    assert 3 < fit_weights(one_hot_features, targets)[0] < 10
