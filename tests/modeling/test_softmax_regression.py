"""Both solvers of softmax regression, against scikit-learn."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from wherefrom.modeling.softmax_regression import AdagradOptions, fit_with_adagrad, fit_with_lbfgs

CLASS_COUNT = 3


@pytest.fixture(scope="module")
def samples():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(600, 5)).astype(np.float32)
    logits = features @ generator.normal(size=(5, CLASS_COUNT))
    labels = np.argmax(logits + generator.gumbel(size=logits.shape), axis=1)
    return features, labels


def test_lbfgs_matches_scikit_learn(samples):
    features, labels = samples
    targets = np.eye(CLASS_COUNT)[labels]
    weights = fit_with_lbfgs(csr_array(features), targets, np.zeros_like(targets), l2_penalty=4, max_iterations=100)
    expected = LogisticRegression(C=1 / 4, fit_intercept=False, tol=1e-8).fit(features, labels)
    assert weights == pytest.approx(expected.coef_.T, abs=2e-3)


def test_adagrad_approaches_scikit_learn(samples):
    features, labels = samples
    options = AdagradOptions(epoch_count=30, batch_size=100, min_steps_per_epoch=1, learning_rate=0.5, damping=0.3)
    weights = fit_with_adagrad(csr_array(features), labels, np.zeros(CLASS_COUNT), options)
    expected = LogisticRegression(C=1e6, fit_intercept=False).fit(features, labels)
    assert softmax(features @ weights, axis=1) == pytest.approx(expected.predict_proba(features), abs=0.05)
