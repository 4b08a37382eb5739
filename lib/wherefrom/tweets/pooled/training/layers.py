"""Add a layer to a locator: fit its signals on located users, then the views on users held out from the signals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from wherefrom.geo.grid import Grid
from wherefrom.geo.sphere import NEAR_KM, Floats
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.runtime.settings import Settings
from wherefrom.tweets.pooled.batch import UserBatch, get_positions
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.locator import (
    RETRAINED_LAYER,
    TRAINED_LAYER,
    VIEW_INDICES,
    VIEWS,
    Locator,
    Scores,
    SignalModels,
    View,
    select_views,
)
from wherefrom.tweets.pooled.inference.ranker import Ranker
from wherefrom.tweets.pooled.signals import SIGNALS, TRAINABLE_SIGNALS, list_disabled_groups
from wherefrom.tweets.pooled.training.signal_fitting import fit_signal
from wherefrom.tweets.pooled.training.training_set import TrainingSet
from wherefrom.tweets.pooled.training.view_fitting import HeldOutUsers, ViewFit, fit_view

_PARAMETERS = HYPERPARAMETERS.training


class TaskRunner(Protocol):
    """Runs independent tasks, in this process or on Spark's executors."""

    def __call__(self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], /) -> list[Any]:
        """Return `[function(shared, item) for item in items]`."""


def run_locally(function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> list[Any]:
    """Return `function(shared, item)` for each of `items`. This is the `TaskRunner` that needs no Spark."""
    return [function(shared, item) for item in items]


@dataclass(frozen=True)
class FitResult:
    """The result of adding a layer.

    Attributes:
        locator: The locator with the new layer.
        held_out_metrics: Its accuracy on the users that the views were fitted on. Empty for pseudo-labels.
    """

    locator: Locator
    held_out_metrics: dict[str, float]


def train_locator(
    base: Locator | None,
    users: pa.Table,
    settings: Settings,
    run_tasks: TaskRunner,
    sample_weights: Floats | None = None,
) -> FitResult:
    """Return `base` with a layer fitted on geotagged users.

    Args:
        base: The locator to extend, or None to start without one.
        users: Documents with `lat` and `lon`, in an order independent of their positions. The first are held out.
        settings: The seed, and the settings of `tweet_signals`.
        run_tasks: Runs the fit of each signal and view.
        sample_weights: The weight of each user, of shape (n_users,), or None for equal weights.
    """
    lat, lon = get_positions(users)
    grid = Grid.fit(lat, lon, settings.run.seed, is_bounded=base is not None)
    folds = _assign_folds(len(users), settings.tweet_signals.max_held_out_users)
    training_set = TrainingSet(
        base=base,
        layer_name=RETRAINED_LAYER if base and base.has_layer(TRAINED_LAYER) else TRAINED_LAYER,
        users=users,
        grid=grid,
        towns=grid.assign_towns(lat, lon),
        folds=folds,
        is_example=_select_examples(len(users), folds, sample_weights),
        has_geotags=True,
        disabled_signal_groups=list_disabled_groups(settings.tweet_signals),
        sample_weights=sample_weights,
    )
    return fit_layer(training_set, list(TRAINABLE_SIGNALS), run_tasks)


def fit_layer(training_set: TrainingSet, signal_names: Sequence[str], run_tasks: TaskRunner) -> FitResult:
    """Return the base locator with a new layer, and with fitted views.

    Args:
        training_set: The users and the base.
        signal_names: The signals of the layer. Those that are disabled, or have no input, are omitted.
        run_tasks: Runs the fit of each signal and view.
    """
    enabled_names = [name for name in signal_names if SIGNALS[name].group not in training_set.disabled_signal_groups]
    results = run_tasks(fit_signal, training_set, enabled_names)
    fits = {name: fit for name, fit in zip(enabled_names, results, strict=True) if fit is not None}
    models = {name: fit.models for name, fit in fits.items()}
    fold_scores = []
    for fold_index in range(len(training_set.folds)):
        fold_scores.append({name: fit.held_out_scores[fold_index] for name, fit in fits.items()})
    return fit_views(training_set, models, fold_scores, run_tasks)


def fit_views(
    training_set: TrainingSet, models: SignalModels, fold_scores: Sequence[Scores], run_tasks: TaskRunner
) -> FitResult:
    """Return the base locator with a layer of already fitted signals, and with fitted views.

    Args:
        training_set: The users and the base.
        models: The signals of the new layer.
        fold_scores: For each fold, the scores of its examples by models that were fitted without it.
        run_tasks: Runs the fit of each view.
    """
    base = training_set.base
    is_example = np.any(training_set.folds, axis=0) & training_set.is_example
    example_set = replace(training_set, users=training_set.users.filter(is_example).combine_chunks())
    view_names = _select_views_to_fit(example_set)
    results = run_tasks(fit_view, HeldOutUsers(example_set, is_example, fold_scores), view_names)
    fits: dict[str, ViewFit] = dict(zip(view_names, results, strict=True))

    views: dict[str, View] = {}
    errors_km: dict[int, float] = {}  # under the fullest view of each example, which comes last
    for name in reversed(VIEWS):
        if name in fits:
            views[name] = fits[name].view
            errors_km |= fits[name].errors_km
        elif base and name in base.views:
            smallest_fitted_view = fits[view_names[-1]].view
            views[name] = _extend_view(base.views[name], smallest_fitted_view.ranker)
    locator = replace(training_set.build_locator(models), views=views)
    return FitResult(locator, _summarize_errors(np.array(list(errors_km.values()))))


def _assign_folds(user_count: int, max_held_out_users: int) -> list[Mask]:
    """Return masks of consecutive users: only as many folds as hold out half of `max_held_out_users`."""
    fold_size = min(ceil(user_count / _PARAMETERS.fold_count), max_held_out_users)
    fold_of_user = np.arange(user_count) // fold_size
    return [fold_of_user == fold for fold in np.unique(fold_of_user[: max_held_out_users // 2])]


def _select_examples(user_count: int, folds: list[Mask], sample_weights: Floats | None) -> Mask:
    """Return the users who are not bots if enough of them are held out, and otherwise all users."""
    if sample_weights is not None:
        is_person = sample_weights >= HYPERPARAMETERS.sample_weights.min_example_weight
        if np.count_nonzero(np.any(folds, axis=0) & is_person) >= _PARAMETERS.min_refit_examples:
            return is_person
    return np.ones(user_count, bool)


def _select_views_to_fit(example_set: TrainingSet) -> list[str]:
    """Return the views with enough examples, and the smallest view that any example has."""
    fullest_views = select_views(UserBatch(example_set.users), example_set.disabled_signal_groups)
    example_counts = np.bincount(fullest_views, minlength=len(VIEWS))
    # A view is fitted on all users with its data or more. With a base to fall back on, only views in use are fitted.
    if example_set.base is None:
        example_counts = np.cumsum(example_counts)
    is_fitted = example_counts >= _PARAMETERS.min_view_examples
    is_fitted[fullest_views.max()] = True
    return [name for name, index in VIEW_INDICES.items() if is_fitted[index]]


def _extend_view(base_view: View, fitted_ranker: Ranker) -> View:
    """Return `base_view` with the weights that it lacks, those of the new layer, taken from `fitted_ranker`."""
    zone_weights = fitted_ranker.zone_weights | base_view.ranker.zone_weights
    town_weights = fitted_ranker.town_weights | base_view.ranker.town_weights
    return View(Ranker(zone_weights, town_weights, base_view.ranker.away_shares), base_view.calibration)


def _summarize_errors(errors_km: Floats) -> dict[str, float]:
    if not len(errors_km):
        return {}
    return {
        "users": len(errors_km),
        "acc_161": float(np.mean(errors_km <= NEAR_KM)),
        "median_km": float(np.median(errors_km)),
        "mean_km": float(errors_km.mean()),
    }
