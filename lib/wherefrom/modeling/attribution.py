"""Attribute a prediction of a conditional logit model to its signals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wherefrom.modeling.conditional_logit import Floats, Mask

_MAX_CONTRIBUTION_RATIO = 10  # a signal that contributes this many times less than the top one is omitted


def compute_contributions(
    features: Floats, weights: Floats, predictions: NDArray[np.integer], allowed: Mask | None = None
) -> Floats:
    """Return what each feature adds to the predicted candidate's score, relative to the mean candidate.

    Args:
        features: The feature values, of shape (n_samples, n_candidates, n_features).
        weights: The model's weights, of shape (n_features,).
        predictions: The index of each sample's predicted candidate, of shape (n_samples,).
        allowed: Which candidates are not padding, of shape (n_samples, n_candidates). None allows all.

    Returns:
        The contributions, of shape (n_samples, n_features).
    """
    mask = True if allowed is None else allowed[:, :, None]
    mean_features = features.mean(axis=1, where=mask)
    predicted_features = features[np.arange(len(features)), predictions]
    return (predicted_features - mean_features) * weights


def select_top_signals(contributions: Floats, signals: Sequence[str], top_k: int = 3) -> list[str]:
    """Return the signals with the largest positive contributions to one prediction, in descending order.

    Args:
        contributions: One row of `compute_contributions`, of shape (n_features,).
        signals: The signal name of each feature. The contributions of features with the same name are summed.
        top_k: The maximum number of signals to return.
    """
    totals: dict[str, float] = {}
    for signal, contribution in zip(signals, contributions.tolist(), strict=True):
        totals[signal] = totals.get(signal, 0.0) + contribution
    top_signals = sorted(totals, key=lambda signal: -totals[signal])[:top_k]
    if not top_signals:
        return []
    threshold = max(0.0, totals[top_signals[0]] / _MAX_CONTRIBUTION_RATIO)
    return [signal for signal in top_signals if totals[signal] > threshold]
