"""Estimate without labels how far the users of an input mention the places where they live.

A home is the same in the newer and the older half of a user's posts, and a topic or a trip seldom is. If the halves
A and B are independent given the region r, their likelihood is proportional to Σ P(r | A) P(r | B) / P(r).
"""

from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from wherefrom.geo.grid import build_indicator_matrix
from wherefrom.geo.places import COUNTRY, REGION
from wherefrom.geo.sphere import Floats
from wherefrom.tweets.pooled.batch import UserBatch
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.locator import VIEW_INDICES, Locator, View
from wherefrom.tweets.pooled.inference.ranker import BatchEvidence, Ranker
from wherefrom.tweets.pooled.signals import MENTIONED_PLACES
from wherefrom.tweets.pooled.signals.features import SignalKey
from wherefrom.tweets.pooled.signals.place_evidence import MentionEvidence
from wherefrom.tweets.pooled.spatial.levels import get_area_level

_PARAMETERS = HYPERPARAMETERS.mention_strength


def fit_mention_strength(locator: Locator, users: pa.Table) -> Locator:
    """Return `locator` with the weights of mentions scaled to the timelines among the documents `users`."""
    layer = locator.layers[0]
    halves = _split_timelines(users)
    if MENTIONED_PLACES not in layer.models or len(halves[0]) < _PARAMETERS.min_users:
        return locator
    key = SignalKey(layer.name, MENTIONED_PLACES)
    batches = [UserBatch(pa.table({"text": texts})) for texts in halves]
    evidence = [MentionEvidence(layer.score_signal(MENTIONED_PLACES, batch), layer.prior) for batch in batches]

    # Each user is compared within the one country that both halves mention most.
    first_mentions, second_mentions = (half.area_probabilities[COUNTRY].toarray() for half in evidence)
    shared_mentions = np.minimum(first_mentions, second_mentions)
    is_compared = shared_mentions.max(axis=1) >= _PARAMETERS.min_mention_probability
    if np.count_nonzero(is_compared) < _PARAMETERS.min_users:
        return locator
    country_of_region = get_area_level(REGION).country_of_area
    is_in_country = country_of_region == shared_mentions[is_compared].argmax(axis=1)[:, None]
    evidence = [MentionEvidence(half.scores[np.flatnonzero(is_compared)], layer.prior) for half in evidence]
    region_country_matrix = build_indicator_matrix(country_of_region, shared_mentions.shape[1])
    ranker = locator.views[max(locator.views, key=VIEW_INDICES.__getitem__)].ranker

    def compute_log_likelihood(factor: float) -> float:
        posteriors = []
        for half in evidence:
            batch_evidence = BatchEvidence(locator.zones, {key: half}, np.zeros(len(is_in_country), bool))
            zone_probabilities = _scale_weights(ranker, key, factor).predict_zone_probabilities(batch_evidence)
            odds = is_in_country * (zone_probabilities @ locator.zones.zone_area_matrices[REGION]).astype(float)
            posteriors.append(odds / odds.sum(axis=1, keepdims=True))
        return _score_agreement(posteriors[0], posteriors[1], region_country_matrix)

    factor = max(_PARAMETERS.factors, key=compute_log_likelihood) / _PARAMETERS.reference_factor
    if factor <= 1:
        return locator
    views = {
        name: View(_scale_weights(view.ranker, key, factor), view.calibration) for name, view in locator.views.items()
    }
    return replace(locator, views=views)


def _split_timelines(users: pa.Table) -> tuple[list[str], list[str]]:
    """Return the newer and the older half of the posts of the first users who have enough lines."""
    has_timeline = pc.greater_equal(pc.count_substring(users["text"], "\n"), _PARAMETERS.min_lines - 1)
    newer_halves = []
    older_halves = []
    for text in users["text"].filter(has_timeline)[: _PARAMETERS.max_users].to_pylist():
        lines = text[: _PARAMETERS.max_text_length].split("\n")
        middle = len(lines) // 2
        newer_halves.append("\n".join(lines[:middle]))
        older_halves.append("\n".join(lines[middle:]))
    return newer_halves, older_halves


def _scale_weights(ranker: Ranker, key: SignalKey, factor: float) -> Ranker:
    weights = dict(ranker.zone_weights)
    for name in weights:
        if SignalKey.from_weight_name(name) == key:
            weights[name] *= factor
    return msgspec.structs.replace(ranker, zone_weights=weights)


def _score_agreement(first: Floats, second: Floats, region_country_matrix: csr_array) -> float:
    """Return the log likelihood of two posteriors of shape (n_users, n_regions), each within the user's country.

    P(r) is the mean posterior, so a place that everybody mentions is no agreement.
    """
    region_sums = (first + second).sum(axis=0) + 1e-12
    region_prior = region_sums / (region_country_matrix @ (region_sums @ region_country_matrix))
    return float(np.log((first * second / region_prior).sum(axis=1)).mean())
