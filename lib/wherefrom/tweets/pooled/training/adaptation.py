"""Adapt a locator to an input without geotags: estimate its prior, then fit a layer on pseudo-labels."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from wherefrom.geo.grid import Grid
from wherefrom.geo.places import REGION, load_places
from wherefrom.geo.sphere import Floats, to_unit_vectors
from wherefrom.geo.words import Ints
from wherefrom.runtime.settings import Settings
from wherefrom.tweets.pooled.batch import get_positions, hash_user_ids, plan_chunks
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.locator import INPUT_LAYER, Locator, View
from wherefrom.tweets.pooled.signals import TRAINABLE_SIGNALS, list_disabled_groups
from wherefrom.tweets.pooled.signals.features import SignalKey
from wherefrom.tweets.pooled.signals.ridge import RidgeSignal
from wherefrom.tweets.pooled.spatial.levels import get_area_level
from wherefrom.tweets.pooled.training.input_prior import estimate_input_prior
from wherefrom.tweets.pooled.training.layers import TaskRunner, fit_layer
from wherefrom.tweets.pooled.training.pseudo_labels import (
    PseudoLabels,
    UnlabeledUsers,
    build_labeled_documents,
    concatenate_labels,
    predict_pseudo_labels,
)
from wherefrom.tweets.pooled.training.sample_weights import compute_sample_weights
from wherefrom.tweets.pooled.training.training_set import TrainingSet

_PARAMETERS = HYPERPARAMETERS.adaptation


class InputOverview(NamedTuple):
    """The result of a first pass over an input.

    Attributes:
        locator: The base with the input's prior, or the base itself if the two priors hardly differ.
        is_dense: Whether the pseudo-labeled users are close enough to each other to share words and neighbours.
    """

    locator: Locator
    is_dense: bool


def inspect_input(
    base: Locator, users: pa.Table, disabled_signal_groups: Collection[str], run_tasks: TaskRunner
) -> InputOverview:
    """Return the input's prior and density, estimated from its first `max_prior_users` users.

    Args:
        base: The locator to adapt.
        users: The documents of the input, in an order independent of their positions.
        disabled_signal_groups: The groups of signals that are switched off.
        run_tasks: Runs the prediction of each chunk.
    """
    sample = users[: _PARAMETERS.max_prior_users]
    unlabeled = UnlabeledUsers(base, sample, disabled_signal_groups)
    labels = concatenate_labels(run_tasks(predict_pseudo_labels, unlabeled, plan_chunks(sample)))
    sample_weights = compute_sample_weights(sample)

    is_labeled = labels.towns >= 0
    mean_neighbour_count = _count_region_neighbours(labels.towns[is_labeled], sample_weights[is_labeled])
    is_dense = mean_neighbour_count * len(users) / len(sample) >= _PARAMETERS.min_users_per_region
    return InputOverview(_adapt_prior(base, labels, sample_weights), bool(is_dense))


def has_shared_regions(labeled_users: pa.Table) -> bool:
    """Return whether `labeled_users` share regions. A layer learns nothing from a few users spread over the world."""
    towns = load_places().find_nearest_towns(to_unit_vectors(*get_positions(labeled_users)))
    return _count_region_neighbours(towns, np.ones(len(towns))) >= _PARAMETERS.min_labels_per_region


def select_pseudo_labeled_users(
    locator: Locator, users: pa.Table, disabled_signal_groups: Collection[str], run_tasks: TaskRunner
) -> pa.Table:
    """Return the users whom a place name locates in a city or region, with its `lat` and `lon`, and without that name.

    Args:
        locator: The model that labels.
        users: The documents of the input.
        disabled_signal_groups: The groups of signals that are switched off.
        run_tasks: Runs the prediction of each chunk.
    """
    unlabeled = UnlabeledUsers(locator, users, disabled_signal_groups)
    chunks = run_tasks(build_labeled_documents, unlabeled, plan_chunks(users))
    return pa.concat_tables(chunks).combine_chunks()


def fit_input_layer(base: Locator, labeled_users: pa.Table, settings: Settings, run_tasks: TaskRunner) -> Locator:
    """Return `base` with a layer of the signals that read no place name. The base's weights and prior stay.

    Args:
        base: The locator to extend.
        labeled_users: Documents with pseudo-labels in `lat` and `lon`.
        settings: The seed, and the settings of `tweet_signals`.
        run_tasks: Runs the fit of each signal and view.
    """
    lat, lon = get_positions(labeled_users)
    grid = Grid.fit(lat, lon, settings.run.seed, is_bounded=True)
    fold_of_user = hash_user_ids(labeled_users["user_id"]) % _PARAMETERS.fold_count
    sample_weights = compute_sample_weights(labeled_users)
    is_example = sample_weights >= HYPERPARAMETERS.sample_weights.min_example_weight
    is_example[sample_weights.argmax()] = True  # at least one, even among bots
    is_example &= np.cumsum(is_example) <= settings.tweet_signals.max_held_out_users
    training_set = TrainingSet(
        base=base,
        layer_name=INPUT_LAYER,
        users=labeled_users,
        grid=grid,
        towns=grid.assign_towns(lat, lon),
        folds=[fold_of_user == fold for fold in range(_PARAMETERS.fold_count)],
        is_example=is_example,
        has_geotags=False,
        disabled_signal_groups=list_disabled_groups(settings.tweet_signals),
    )
    signal_names = [name for name, signal in TRAINABLE_SIGNALS.items() if signal.uses_pseudo_labels]
    locator = fit_layer(training_set, signal_names, run_tasks).locator
    views = {name: _shrink_input_weights(view) for name, view in locator.views.items()}
    return _drop_unweighted_regressions(replace(locator, views=views, input_prior=base.town_prior))


def _drop_unweighted_regressions(locator: Locator) -> Locator:
    """Return `locator` without the ridge regressions of its input layer that have a weight in no view.

    They change no prediction, and each may take 120 MB. Other signals stay, because they propose candidate towns.
    """
    *base_layers, layer = locator.layers
    weight_names = (name for view in locator.views.values() for name in view.ranker.zone_weights)
    weighted_keys = set(map(SignalKey.from_weight_name, weight_names))
    models = {
        name: signal_models
        for name, signal_models in layer.models.items()
        if SignalKey(INPUT_LAYER, name) in weighted_keys or not isinstance(TRAINABLE_SIGNALS[name], RidgeSignal)
    }
    return replace(locator, layers=(*base_layers, replace(layer, models=models)))


def _count_region_neighbours(towns: Ints, sample_weights: Floats) -> float:
    """Return the mean number of other users in a user's region. Both arguments have shape (n_users,)."""
    region_counts = np.bincount(get_area_level(REGION).area_of_town[towns], sample_weights)
    return float(region_counts @ region_counts / max(region_counts.sum(), 1) - 1)


def _adapt_prior(base: Locator, labels: PseudoLabels, sample_weights: Floats) -> Locator:
    """Return `base` itself if the users are spread much as it expects, because an estimate would only add noise."""
    region_prior = base.town_prior @ get_area_level(REGION).town_area_matrix
    mean_posterior = sample_weights @ labels.region_probabilities / sample_weights.sum()
    if _compute_total_variation(mean_posterior, region_prior) < _PARAMETERS.min_posterior_shift:
        return base
    has_city = labels.has_city_label
    town_counts = np.bincount(labels.towns[has_city], sample_weights[has_city], len(base.town_prior)).astype(float)
    input_prior = estimate_input_prior(
        base.town_prior, labels.region_probabilities, labels.name_probabilities, sample_weights, town_counts
    )
    if _compute_total_variation(input_prior, base.town_prior) > _PARAMETERS.min_prior_shift:
        return replace(base, input_prior=input_prior)
    return base


def _compute_total_variation(first: Floats, second: Floats) -> float:
    return abs(first - second).sum() / 2


def _shrink_input_weights(view: View) -> View:
    """Return `view` with the input layer's zone weights reduced, and without those that are 0.

    They were fitted to the places that users name, which are not always where they are.
    """
    weights = {}
    for name, weight in view.ranker.zone_weights.items():
        if SignalKey.from_weight_name(name).layer != INPUT_LAYER:
            weights[name] = weight
        elif weight:
            weights[name] = weight * _PARAMETERS.weight_factor
    return View(msgspec.structs.replace(view.ranker, zone_weights=weights), view.calibration)
