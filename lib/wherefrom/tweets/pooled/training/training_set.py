"""The data that all tasks which fit one layer share."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from wherefrom.geo.grid import Grid
from wherefrom.geo.places import load_places
from wherefrom.geo.sphere import Floats
from wherefrom.geo.words import Ints
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.tweets.pooled.inference.locator import Layer, Locator, SignalModels
from wherefrom.tweets.pooled.spatial.prior import SpatialPrior, get_population_prior, smooth_town_counts


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """The labeled users of a new layer, and how they are split.

    Attributes:
        base: The locator that the layer is added to, or None.
        layer_name: The name of the new layer.
        users: The documents, with `lat` and `lon`.
        grid: The cells of the new layer.
        towns: The town of each user, of shape (n_users,).
        folds: For each fold, the users who are held out from its signals, of shape (n_users,).
        is_example: Whether each user, when held out, is used to fit the weights, of shape (n_users,).
        has_geotags: Whether the labels are geotags. Otherwise they come from `base`, and cannot refit its weights.
        disabled_signal_groups: The groups of signals that are switched off.
        sample_weights: Each user's weight in the prior and towards `min_refit_examples`, of shape (n_users,), or None.
    """

    base: Locator | None
    layer_name: str
    users: pa.Table
    grid: Grid
    towns: Ints
    folds: list[Mask]
    is_example: Mask
    has_geotags: bool
    disabled_signal_groups: Collection[str] = ()
    sample_weights: Floats | None = None

    @property
    def scale_km(self) -> float:
        """The scale of the new locator. Pseudo-labels leave the base's."""
        return self.base.scale_km if self.base and not self.has_geotags else self.grid.scale_km

    def get_sample_weights(self) -> Floats:
        """Return `sample_weights`, or 1 for each user if there are none."""
        return np.ones(len(self.towns)) if self.sample_weights is None else self.sample_weights

    def build_prior(self, held_out: Mask | None = None) -> SpatialPrior:
        """Return the prior of the new layer, without the users that the mask `held_out` selects."""
        rows = slice(None) if held_out is None else ~held_out
        town_count = len(load_places().town_vectors)
        user_counts = np.bincount(self.towns[rows], minlength=town_count).astype(float)
        weighted_counts = np.bincount(self.towns[rows], self.get_sample_weights()[rows], town_count).astype(float)
        if np.count_nonzero(user_counts) <= 1:
            # Users who all share one town are weak evidence on where other users are.
            weighted_counts = np.minimum(weighted_counts, 1)
        base_prior = self.base.town_prior if self.base else get_population_prior()
        return SpatialPrior(self.grid, user_counts, smooth_town_counts(weighted_counts, base_prior))

    def build_locator(self, models: SignalModels, held_out: Mask | None = None) -> Locator:
        """Return the base with the new layer added, and without views.

        Args:
            models: The signals of the new layer.
            held_out: The users whom its prior does not count, of shape (n_users,).
        """
        prior = self.build_prior(held_out)
        base_layers = self.base.layers if self.base else ()
        layers = (*base_layers, Layer(self.layer_name, prior, models))
        input_prior = prior.town_prior if self.base and not self.has_geotags else None
        return Locator(layers, self.scale_km, {}, input_prior)
