"""Fit the ranker and the calibration of one view on held-out users."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from wherefrom.geo.sphere import to_unit_vectors
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.tweets.pooled.batch import get_positions, iter_user_batches
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.calibration import Calibration, compute_errors_km
from wherefrom.tweets.pooled.inference.estimates import Estimates
from wherefrom.tweets.pooled.inference.locator import (
    VIEW_INDICES,
    VIEWS,
    Locator,
    Scores,
    View,
    ViewPrediction,
    select_views,
)
from wherefrom.tweets.pooled.inference.ranker import Ranker
from wherefrom.tweets.pooled.training.penalties import PenaltyRule
from wherefrom.tweets.pooled.training.ranker_fitting import TrainingExamples, fit_town_weights, fit_zone_weights
from wherefrom.tweets.pooled.training.training_set import TrainingSet


class HeldOutUsers(NamedTuple):
    """The data that the tasks which fit the views share.

    Attributes:
        training_set: The training set. To save memory, its `users` has only the rows that `is_example` selects.
        is_example: Whether each user is both held out and an example, of shape (n_users,).
        fold_scores: For each fold, the scores of its examples by the new layer's signals, fitted without it.
    """

    training_set: TrainingSet
    is_example: Mask
    fold_scores: Sequence[Scores]


class ViewFit(NamedTuple):
    """The result of fitting one view.

    Attributes:
        view: The weights and the calibration.
        errors_km: The error of each example, by index in the training set. Empty for pseudo-labels.
    """

    view: View
    errors_km: dict[int, float]


def fit_view(held_out: HeldOutUsers, view_name: str) -> ViewFit:
    """Return the view `view_name`, fitted on those of the `held_out` users who have its data."""
    training_set = held_out.training_set
    batches, user_indices = _build_examples(held_out, view_name)
    base_view = _get_base_view(training_set.base, view_name)
    # With pseudo-labels, or too few geotags, only the new layer's weights are fitted.
    example_weight = training_set.get_sample_weights()[user_indices].sum()
    has_enough_geotags = training_set.has_geotags and example_weight >= HYPERPARAMETERS.training.min_refit_examples
    rule = PenaltyRule(
        layer_name=training_set.layer_name,
        has_base=base_view is not None,
        has_geotags=training_set.has_geotags,
        refits_base=bool(base_view is None or has_enough_geotags),
    )

    base_ranker = base_view.ranker if base_view else Ranker({}, {})
    ranker = fit_zone_weights(base_ranker, batches, rule)
    if not rule.refits_base:
        ranker = msgspec.structs.replace(ranker, away_shares=base_ranker.away_shares)
    if base_view and not training_set.has_geotags:
        # Pseudo-labels are too coarse for towns, and measure no accuracy.
        return ViewFit(View(ranker, base_view.calibration), {})
    ranker = fit_town_weights(ranker, batches, training_set.scale_km, rule)

    estimates = _predict_uncalibrated(ranker, batches, training_set.scale_km)
    true_points = np.concatenate([examples.points for examples in batches])
    true_towns = np.concatenate([examples.towns for examples in batches])
    if base_view is None:
        calibration = Calibration.fit(estimates, true_points, true_towns)
    elif rule.refits_base:
        calibration = Calibration.fit(estimates, true_points, true_towns)
        calibration = msgspec.structs.replace(calibration, country_curve=base_view.calibration.country_curve)
    else:
        calibration = base_view.calibration
    errors_km = compute_errors_km(estimates.town, true_points).tolist()
    return ViewFit(View(ranker, calibration), dict(zip(user_indices, errors_km, strict=True)))


def _get_base_view(base: Locator | None, view_name: str) -> View | None:
    """Return the base's view of this name, or else its smallest."""
    if base is None:
        return None
    smallest_view_name = max(base.views, key=VIEW_INDICES.__getitem__)
    return base.views.get(view_name, base.views[smallest_view_name])


def _predict_uncalibrated(ranker: Ranker, batches: Sequence[TrainingExamples], scale_km: float) -> Estimates:
    view = View(ranker, Calibration())
    batch_estimates = []
    for examples in batches:
        rows = np.arange(examples.evidence.user_count)
        batch_estimates.append(ViewPrediction(rows, examples.evidence, view, scale_km).estimates)
    return Estimates(*map(np.concatenate, zip(*batch_estimates, strict=True)))


def _build_examples(held_out: HeldOutUsers, view_name: str) -> tuple[list[TrainingExamples], list[int]]:
    """Return the examples of a view and their indices. Users with more data count too, with that data excluded."""
    training_set, is_example, fold_scores = held_out
    excluded_groups = (*training_set.disabled_signal_groups, *VIEWS[view_name])
    batches = []
    user_indices: list[int] = []
    for fold, new_layer_scores in zip(training_set.folds, fold_scores, strict=True):
        locator = training_set.build_locator({}, held_out=fold)
        fold_indices = np.flatnonzero(fold & is_example)
        documents = training_set.users.filter(fold[is_example]).combine_chunks()
        start = 0
        for batch in iter_user_batches(documents.to_batches()):
            chunk = slice(start, start + len(batch))
            start = chunk.stop
            fullest_views = select_views(batch, training_set.disabled_signal_groups)
            rows = np.flatnonzero(fullest_views <= VIEW_INDICES[view_name])
            if not len(rows):
                continue
            scores = [layer.score(batch, excluded_groups) for layer in locator.layers[:-1]]
            scores.append({name: values[chunk] for name, values in new_layer_scores.items()})
            evidence = locator.build_evidence(scores, rows, excluded_groups)
            lat, lon = get_positions(batch.rows)
            indices = fold_indices[chunk][rows]
            batches.append(
                TrainingExamples(evidence, to_unit_vectors(lat[rows], lon[rows]), training_set.towns[indices])
            )
            user_indices += indices.tolist()
    return batches, user_indices
