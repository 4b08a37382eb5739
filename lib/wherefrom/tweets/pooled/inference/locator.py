"""The pooled model without Spark: layers of signals, and the weights that pool them. Every executor holds one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np

from wherefrom.geo.places import COUNTRY
from wherefrom.geo.sphere import Floats
from wherefrom.geo.words import Ints
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.modeling.sparse import stack_rows
from wherefrom.tweets.pooled.batch import UserBatch
from wherefrom.tweets.pooled.graph.propagation import NEIGHBOUR_COLUMNS
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.calibration import CalibratedEstimates, Calibration, Recalibration
from wherefrom.tweets.pooled.inference.correction import CountryCorrection, compute_country_prior
from wherefrom.tweets.pooled.inference.estimates import Estimates, compute_estimates
from wherefrom.tweets.pooled.inference.posterior import Posterior
from wherefrom.tweets.pooled.inference.ranker import BatchEvidence, Ranker
from wherefrom.tweets.pooled.inference.stated_homes import StatedAreas, StatedHomes
from wherefrom.tweets.pooled.signals import PROFILE_PLACES, SIGNALS
from wherefrom.tweets.pooled.signals.base import FittedSignal
from wherefrom.tweets.pooled.signals.evidence import Evidence, UserCountEvidence
from wherefrom.tweets.pooled.signals.features import SignalKey
from wherefrom.tweets.pooled.signals.place_evidence import PlaceProbabilityEvidence
from wherefrom.tweets.pooled.spatial.levels import get_area_level
from wherefrom.tweets.pooled.spatial.prior import SpatialPrior
from wherefrom.tweets.pooled.spatial.zones import Zones

# The value of a signal depends on what else is known, so each view of a user has its own weights.
# These are the stored names of the views, the fullest first, and the groups of signals that each excludes.
VIEWS = {
    "with_location": (),
    "without_location": ("profile_location",),
    "without_profile": ("profile_location", "description", "language"),
}
VIEW_INDICES = {name: index for index, name in enumerate(VIEWS)}

# The stored names of layers.
BUILTIN_LAYER = "builtin"
TRAINED_LAYER = "trained"
RETRAINED_LAYER = "retrained"  # fitted on an input's geotags, on top of a trained layer
INPUT_LAYER = "input"  # fitted on pseudo-labels
PRIOR_SIGNAL = "prior"  # takes the place of a signal's name in the weights of `UserCountEvidence`

Scores = Mapping[str, Any]  # by signal, an array with a row for each user
SignalModels = Mapping[str, Sequence[FittedSignal]]


@dataclass(frozen=True)
class Layer:
    """The prior and the signals that were fitted on one set of located users.

    Attributes:
        name: The prefix of the names of its weights.
        prior: The distribution of its users.
        models: The models of each signal. With several it is cross-fitted: model i was fitted without fold i.
    """

    name: str
    prior: SpatialPrior
    models: SignalModels

    def score(self, batch: UserBatch, disabled_signal_groups: Collection[str] = ()) -> Scores:
        """Return the scores of `batch` by each signal that is not in `disabled_signal_groups`."""
        enabled_names = [name for name in self.models if SIGNALS[name].group not in disabled_signal_groups]
        return {name: self.score_signal(name, batch) for name in enabled_names}

    def score_signal(self, name: str, batch: UserBatch) -> Any:
        """Return the scores of `batch` by the signal `name`."""
        return _score_by_fold(self.models[name], SIGNALS[name].read(batch), batch)


class View(msgspec.Struct, frozen=True):
    """The parameters for the users of one of `VIEWS`.

    Attributes:
        ranker: The weights of the features.
        calibration: The calibration of the ranker's posterior.
    """

    ranker: Ranker = msgspec.field(name="ranker")
    calibration: Calibration = msgspec.field(name="calibration")


@dataclass(frozen=True)
class ViewPrediction:
    """The prediction for the users of a batch who share a view. Each stage is computed on first use.

    Attributes:
        rows: The indices of the users in their batch, of shape (n_users,).
        evidence: The evidence on them.
        view: The weights and the calibration.
        scale_km: The scale of the locator.
        recalibration: The input's recalibration for the users of `evidence.is_corrected`, or None.
    """

    rows: Ints
    evidence: BatchEvidence
    view: View
    scale_km: float
    recalibration: Recalibration | None = None

    @cached_property
    def posterior(self) -> Posterior:
        """The distribution of each user over towns."""
        return self.view.ranker.compute_posterior(self.evidence)

    @cached_property
    def estimates(self) -> Estimates:
        """The predictions before calibration."""
        signals = self.evidence.signals
        profile_scores = [evidence.scores for key, evidence in signals.items() if key.signal == PROFILE_PLACES]
        thresholds = (calibration.min_region_probability for calibration in self._calibrations)
        min_region_probabilities = np.where(self.evidence.is_corrected, *thresholds)
        return compute_estimates(self.posterior, self.scale_km, profile_scores, min_region_probabilities)

    @cached_property
    def calibrated(self) -> CalibratedEstimates:
        """The final predictions."""
        corrected, uncorrected = (calibration.apply(self.estimates) for calibration in self._calibrations)
        select_by_user = partial(np.where, self.evidence.is_corrected)
        return CalibratedEstimates._make(map(select_by_user, corrected, uncorrected))

    @property
    def _calibrations(self) -> tuple[Calibration, Calibration]:
        """The calibration of the corrected users, and that of the others."""
        calibration = self.view.calibration
        return self.recalibration.apply(calibration) if self.recalibration else calibration, calibration

    def list_place_evidence(self) -> list[PlaceProbabilityEvidence]:
        """Return the evidence of the signals that read place names or typed coordinates."""
        return [signal for signal in self.evidence.signals.values() if isinstance(signal, PlaceProbabilityEvidence)]


@dataclass(frozen=True)
class Locator:
    """A stack of layers, and the views that weight their features.

    Attributes:
        layers: The layers, in the order in which they were fitted.
        scale_km: The scale of the grid of the last layer that was fitted on geotags.
        views: The fitted views, by their name in `VIEWS`.
        input_prior: The prior of the input that it was adapted to, of shape (n_towns,), or None.
        country_correction: The input's correction for the users who state no home, or None.
        recalibration: The input's recalibration for those users, or None.
    """

    layers: tuple[Layer, ...]
    scale_km: float
    views: Mapping[str, View]
    input_prior: Floats | None = None
    country_correction: CountryCorrection | None = None
    recalibration: Recalibration | None = None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Locator, tuple(getattr(self, field.name) for field in fields(self))  # without the cached zones

    def has_layer(self, name: str) -> bool:
        """Return whether a layer has the name `name`."""
        return any(layer.name == name for layer in self.layers)

    @property
    def uses_graph(self) -> bool:
        """Whether a signal reads the mention graph."""
        return any(not layer.models.keys().isdisjoint(NEIGHBOUR_COLUMNS) for layer in self.layers)

    @property
    def trained_user_count(self) -> int:
        """The number of users in the layers other than the built-in one."""
        return int(sum(layer.prior.town_user_counts.sum() for layer in self.layers if layer.name != BUILTIN_LAYER))

    @property
    def training_prior(self) -> Floats:
        """The prior of the last layer that was fitted on geotags, of shape (n_towns,)."""
        geotag_layers = [layer for layer in self.layers if layer.name != INPUT_LAYER]
        return geotag_layers[-1].prior.town_prior

    @property
    def town_prior(self) -> Floats:
        """The prior for predictions, of shape (n_towns,)."""
        return self.training_prior if self.input_prior is None else self.input_prior

    @cached_property
    def zones(self) -> Zones:
        """The zones of the grids of all layers."""
        grids = [layer.prior.grid for layer in self.layers]
        return Zones.from_grids(grids, self.town_prior, self.training_prior)

    def score(self, batch: UserBatch, disabled_signal_groups: Collection[str] = ()) -> list[Scores]:
        """Return, for each layer, the scores of `batch` by the signals that are not in `disabled_signal_groups`."""
        return [layer.score(batch, disabled_signal_groups) for layer in self.layers]

    def build_evidence(
        self, scores: Sequence[Scores], rows: Ints, disabled_signal_groups: Collection[str] = ()
    ) -> BatchEvidence:
        """Return the evidence on part of a batch, without the input's corrections.

        Args:
            scores: The result of `score` for the batch.
            rows: The indices of the users in the batch, of shape (n_users,).
            disabled_signal_groups: The groups of signals to exclude.
        """
        signals: dict[SignalKey, Evidence] = {}
        for layer, layer_scores in zip(self.layers, scores, strict=True):
            signals[SignalKey(layer.name, PRIOR_SIGNAL)] = UserCountEvidence(rows, layer.prior)
            for name, signal_scores in layer_scores.items():
                signal = SIGNALS[name]
                if signal.group not in disabled_signal_groups:
                    signals[SignalKey(layer.name, name)] = signal.build_evidence(signal_scores[rows], layer.prior)
        is_corrected = np.zeros(len(rows), bool)
        profile_evidence = signals.get(SignalKey(self.layers[0].name, PROFILE_PLACES))
        if not isinstance(profile_evidence, PlaceProbabilityEvidence):
            return BatchEvidence(self.zones, signals, is_corrected)
        country_factors = self._compute_country_factors(profile_evidence)
        stated_homes = StatedHomes.from_evidence(profile_evidence)
        return BatchEvidence(self.zones, signals, is_corrected, country_factors, stated_homes)

    def score_stated_places(self, batch: UserBatch) -> PlaceProbabilityEvidence | None:
        """Return the first layer's evidence on the homes that the users of `batch` state, or None if it has none."""
        layer = self.layers[0]
        if PROFILE_PLACES not in layer.models:
            return None
        return PlaceProbabilityEvidence(layer.score_signal(PROFILE_PLACES, batch), layer.prior)

    def locate(
        self, batch: UserBatch, disabled_signal_groups: Collection[str] = (), scores: Sequence[Scores] | None = None
    ) -> Iterator[ViewPrediction]:
        """Yield a prediction for the users of each view.

        Args:
            batch: The users. One whose view is not fitted gets the next smaller fitted view, or else the smallest.
            disabled_signal_groups: The groups of signals to exclude.
            scores: The result of `score` for `batch`, if the caller has it.
        """
        if scores is None:
            scores = self.score(batch, disabled_signal_groups)
        fitted_views = np.array([index for name, index in VIEW_INDICES.items() if name in self.views])
        fullest_views = select_views(batch, disabled_signal_groups)
        user_views = fitted_views.take(np.searchsorted(fitted_views, fullest_views), mode="clip")
        is_corrected = self._select_corrected_users(scores, len(batch))
        for name, excluded_groups in VIEWS.items():
            rows = np.flatnonzero(user_views == VIEW_INDICES[name])
            if not len(rows):
                continue
            evidence = self.build_evidence(scores, rows, (*excluded_groups, *disabled_signal_groups))
            evidence = replace(evidence, is_corrected=is_corrected[rows], country_correction=self.country_correction)
            yield ViewPrediction(rows, evidence, self.views[name], self.scale_km, self.recalibration)

    def _select_corrected_users(self, scores: Sequence[Scores], user_count: int) -> Mask:
        """Return whether the input's corrections apply to each user: to those whose profile names no probable place."""
        if self.country_correction is None and self.recalibration is None:
            return np.zeros(user_count, bool)
        if PROFILE_PLACES not in scores[0]:
            return np.ones(user_count, bool)
        evidence = PlaceProbabilityEvidence(scores[0][PROFILE_PLACES], self.layers[0].prior)
        probabilities = StatedAreas.from_evidence(evidence, COUNTRY).probabilities
        return probabilities < HYPERPARAMETERS.stated_homes.min_probability

    def _compute_country_factors(self, profile_evidence: PlaceProbabilityEvidence) -> Floats | None:
        """Return factors that cancel a later prior's penalty on a country, to the extent that the profile names it.

        A model trained on Swiss users has seen no Brazilians, but that is weak evidence on the users that it predicts.
        """
        first_layer = self.layers[0]
        if self.town_prior is first_layer.prior.town_prior:
            return None
        country_prior = compute_country_prior(self.zones)
        prior_ratios = country_prior / first_layer.prior.area_priors[COUNTRY]
        mean_ratio = country_prior @ prior_ratios
        penalties = np.maximum(mean_ratio / prior_ratios, 1).astype(np.float32)
        name_probabilities = profile_evidence.scores[:, get_area_level(COUNTRY).first_place_index :].toarray()
        return np.power(penalties, name_probabilities, dtype=float).astype(np.float32)


def select_views(batch: UserBatch, disabled_signal_groups: Collection[str]) -> Ints:
    """Return the index in `VIEWS` of the fullest view that each user has the data for, with shape (n_users,).

    Args:
        batch: The users.
        disabled_signal_groups: The groups of signals that are switched off.
    """
    has_location = batch.has_location & ("profile_location" not in disabled_signal_groups)
    return np.select(
        [has_location, batch.has_profile],
        [VIEW_INDICES["with_location"], VIEW_INDICES["without_location"]],
        default=VIEW_INDICES["without_profile"],
    )


def _score_by_fold(models: Sequence[FittedSignal], inputs: Any, batch: UserBatch) -> Any:
    """Score each user with the model that was fitted without their fold."""
    if len(models) == 1:
        return models[0].score(inputs)
    folds = batch.user_hashes % len(models)
    stacked_scores = stack_rows([model.score(inputs[folds == fold]) for fold, model in enumerate(models)])
    stacked_order = np.argsort(folds, kind="stable")
    return stacked_scores[np.argsort(stacked_order)]
