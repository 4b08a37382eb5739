"""The two conditional logits that turn features into a posterior. `training.ranker_fitting` fits their weights."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from wherefrom.geo.places import COUNTRY, REGION
from wherefrom.geo.sphere import Floats
from wherefrom.geo.words import Ints
from wherefrom.modeling.column_major import sum_rows, take_columns
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.runtime import portable_math
from wherefrom.tweets.pooled.inference.correction import CountryCorrection
from wherefrom.tweets.pooled.inference.posterior import Posterior
from wherefrom.tweets.pooled.inference.stated_homes import StatedHomes
from wherefrom.tweets.pooled.signals.evidence import Evidence
from wherefrom.tweets.pooled.signals.features import FeatureSpec, PartitionKey, SignalKey, TownFeature, ZoneFeature
from wherefrom.tweets.pooled.spatial.candidates import CandidateSet
from wherefrom.tweets.pooled.spatial.zones import Zones

# The town features that carry the first step into the second. They belong to no layer, and are never fitted.
LOG_ZONE_PROBABILITY = FeatureSpec("zone", initial_weight=1)
LOG_SHARE_OF_ZONE = FeatureSpec("share of zone", initial_weight=1)

_MIN_LOGIT = -50  # relative to the maximum; it avoids subnormal numbers, which are slow

Weights = dict[str, float]


class PartitionSum(NamedTuple):
    """The weighted sum of the zone features that share a partition, which has far fewer units than there are zones.

    Attributes:
        values: The sum, of shape (n_users, n_units).
        unit_of_town: The unit of each town, of shape (n_towns,).
    """

    values: Floats | csr_array
    unit_of_town: Ints


@dataclass(frozen=True)
class BatchEvidence:
    """The evidence of all signals on a batch of users.

    Attributes:
        zones: The zones of the locator.
        signals: The evidence of each signal.
        is_corrected: Whether the input's corrections apply to each user, of shape (n_users,).
        country_factors: Final multipliers of the probabilities, of shape (n_users, n_countries), or None.
        stated_homes: The homes that the users state, or None if no signal reads them.
        country_correction: The input's correction, or None.
    """

    zones: Zones
    signals: Mapping[SignalKey, Evidence]
    is_corrected: Mask
    country_factors: Floats | None = None
    stated_homes: StatedHomes | None = None
    country_correction: CountryCorrection | None = None

    @property
    def user_count(self) -> int:
        """The number of users."""
        return len(self.is_corrected)

    def iter_zone_features(self) -> Iterator[ZoneFeature]:
        """Yield the features of the first step, with qualified specs."""
        for key, evidence in self.signals.items():
            for feature in evidence.iter_zone_features():
                yield feature._replace(spec=feature.spec.qualify(key))

    def iter_town_features(self, candidates: CandidateSet) -> Iterator[tuple[FeatureSpec, Floats]]:
        """Yield the qualified spec of each feature of the second step, and its values for `candidates`.

        The values have shape (n_users, n_candidates + 1), with the residual last.
        """
        for feature in self._iter_qualified_town_features(candidates):
            values = np.empty((self.user_count, candidates.towns.shape[1] + 1), np.float32)
            values[:, :-1] = feature.candidate_values
            values[:, -1] = feature.residual_values
            yield feature.spec, values

    def _iter_qualified_town_features(self, candidates: CandidateSet) -> Iterator[TownFeature]:
        probabilities = candidates.gather_at_candidates(candidates.zone_probabilities, self.zones.zone_of_town)
        yield TownFeature(
            LOG_ZONE_PROBABILITY,
            portable_math.log(probabilities + 1e-30),
            portable_math.log(candidates.residual_probability),
        )
        yield TownFeature(LOG_SHARE_OF_ZONE, portable_math.log(self.zones.town_shares[candidates.towns]))
        for key, evidence in self.signals.items():
            for feature in evidence.iter_town_features(candidates):
                yield feature._replace(spec=feature.spec.qualify(key))


class Ranker(msgspec.Struct, frozen=True):
    """Two softmax regressions whose weights belong to features and not to places, so that any town can be predicted.

        home(zone) ∝ training prior(zone) · exp(zone_weights · zone features)
        P(zone) ∝ (a mixture of home, the regions near it, its country, anywhere) · prior(zone) / training prior(zone)
        P(candidate) ∝ exp(town_weights · town features)

    The mixture accounts for users who are away from the place that all their evidence indicates. Two of the town
    features, with weight 1, are log P(zone) and the log of the town's share of its zone. Each step is a conditional
    logit (McFadden 1974, Conditional logit analysis of qualitative choice behavior).

    Attributes:
        zone_weights: The weights of the first step, by stored name. A missing weight is 0.
        town_weights: The same for the second step.
        away_shares: The shares of the last three components of the mixture.
    """

    zone_weights: Weights = msgspec.field(name="of_zones")
    town_weights: Weights = msgspec.field(name="of_towns")
    away_shares: tuple[float, float, float] = msgspec.field(name="away", default=(0.0, 0.0, 0.0))

    def predict_zone_probabilities(self, evidence: BatchEvidence) -> Floats:
        """Return P(zone) for the users of `evidence`, with shape (n_users, n_zones)."""
        zones = evidence.zones
        sums = sum_zone_features(self.zone_weights, evidence.iter_zone_features())
        home_probabilities = compute_home_probabilities(evidence, sums)
        nearby_share, country_share, anywhere_share = self.away_shares
        home_share = 1 - sum(self.away_shares)

        country_ratios = country_share * compute_country_ratios(zones, home_probabilities) + anywhere_share
        nearby_ratios = compute_nearby_ratios(zones, home_probabilities)
        nearby_ratios *= nearby_share
        # In place: a new array of this size costs as much as the arithmetic.
        probabilities = home_probabilities
        probabilities *= home_share / zones.training_prior
        probabilities += take_columns(country_ratios, zones.country)
        probabilities += take_columns(nearby_ratios, zones.region)
        probabilities *= zones.prior.astype(np.float32)
        if evidence.country_factors is not None:
            probabilities *= take_columns(evidence.country_factors, zones.country)
        probabilities /= sum_rows(probabilities)[:, None]
        if evidence.country_correction is not None:
            evidence.country_correction.apply(zones, probabilities, evidence.is_corrected)
        if evidence.stated_homes is not None:
            evidence.stated_homes.apply_floors(zones, probabilities)
        return probabilities

    def select_candidates(self, evidence: BatchEvidence) -> CandidateSet:
        """Return the candidate towns for the users of `evidence`."""
        zone_probabilities = self.predict_zone_probabilities(evidence)
        proposals = csr_array((evidence.user_count, len(evidence.zones.zone_of_town)), dtype=np.float32)
        for signal_evidence in evidence.signals.values():
            proposals = sum(signal_evidence.propose_candidates(), proposals)
        return CandidateSet.select(evidence.zones, zone_probabilities, proposals)

    def compute_posterior(self, evidence: BatchEvidence) -> Posterior:
        """Return the result of both steps for the users of `evidence`."""
        informative_signals = {key: signal for key, signal in evidence.signals.items() if not signal.is_empty}
        evidence = replace(evidence, signals=informative_signals)
        candidates = self.select_candidates(evidence)
        weighted_keys = {SignalKey.from_weight_name(name) for name, weight in self.town_weights.items() if weight}
        weighted_signals = {key: signal for key, signal in evidence.signals.items() if key in weighted_keys}
        features = replace(evidence, signals=weighted_signals).iter_town_features(candidates)
        logits = sum(self.town_weights.get(spec.name, 0) * values for spec, values in features)
        probabilities = softmax(np.where(candidates.is_allowed, np.asarray(logits, float), -np.inf), axis=1)
        # A model of format 1 has no weight for the zone, and distinguishes regions only in the second step.
        area_kind = REGION if self.town_weights.get(LOG_ZONE_PROBABILITY.name) else COUNTRY
        return Posterior.from_probabilities(candidates, probabilities).scale_to_zone_model(area_kind)


def sum_zone_features(weights: Weights, features: Iterable[ZoneFeature]) -> list[PartitionSum]:
    """Return the sum of `features` under `weights` for each partition. A feature with no weight is not computed."""
    sums: dict[PartitionKey, PartitionSum] = {}
    for feature in features:
        weight = np.float32(weights.get(feature.spec.name, 0))
        if not weight:
            continue
        key = feature.partition_key
        values = weight * feature.compute_values()
        sums[key] = PartitionSum(sums[key].values + values if key in sums else values, feature.unit_of_town)
    return list(sums.values())


def compute_home_probabilities(evidence: BatchEvidence, sums: Iterable[PartitionSum]) -> Floats:
    """Return the ranker's home(zone), with shape (n_users, n_zones), in column-major order.

    Args:
        evidence: The evidence on the users.
        sums: Its weighted zone features, from `sum_zone_features`.
    """
    zones = evidence.zones
    logits = np.repeat(portable_math.log(zones.training_prior)[:, None], evidence.user_count, axis=1).T
    for values, unit_of_town in sums:
        logits += take_columns(values, unit_of_town[zones.top_town])
    logits -= logits.max(axis=1, keepdims=True)
    np.maximum(logits, _MIN_LOGIT, out=logits)
    odds = portable_math.exp(logits)
    odds /= sum_rows(odds)[:, None]
    return odds


def compute_country_ratios(zones: Zones, home_probabilities: Floats) -> Floats:
    """Return each country's probability over its training prior, with shape (n_users, n_countries).

    Args:
        zones: The zones.
        home_probabilities: home(zone), of shape (n_users, n_zones).
    """
    zone_country_matrix = zones.zone_area_matrices[COUNTRY]
    return home_probabilities @ zone_country_matrix / (zones.training_prior @ zone_country_matrix)


def compute_nearby_ratios(zones: Zones, home_probabilities: Floats) -> Floats:
    """Return each region's probability for a user who is near home, over its prior, with shape (n_users, n_regions).

    Args:
        zones: The zones.
        home_probabilities: home(zone), of shape (n_users, n_zones).
    """
    return home_probabilities @ zones.zone_area_matrices[REGION] @ zones.nearby_ratios
