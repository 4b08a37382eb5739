"""Select the town with the least expected loss under a posterior, and compute its uncalibrated probabilities."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from wherefrom.geo.places import COUNTRY, REGION, load_places
from wherefrom.geo.sphere import CITY_KM, EARTH_RADIUS_KM, NEAR_KM, Floats, compute_pairwise_km
from wherefrom.geo.words import Ints
from wherefrom.modeling.column_major import find_entries, find_top_k_columns, sum_rows
from wherefrom.modeling.sparse import take_sparse_entries
from wherefrom.runtime import portable_math
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.posterior import Posterior
from wherefrom.tweets.pooled.spatial.distance_bins import find_distance_bins, get_bin_distances_km
from wherefrom.tweets.pooled.spatial.levels import get_area_level

_PARAMETERS = HYPERPARAMETERS.estimates

RADIUS_QUANTILES = np.linspace(0.5, 0.95, 10)  # part of the stored format: a calibration stores one of them


class Estimates(NamedTuple):
    """Predictions before calibration. All arrays but the last have shape (n_users,).

    Attributes:
        town: The predicted town.
        argmax_region: The most probable region of the most probable country, as a place.
        country_probability: The probability of the town's country, which is the most probable one.
        region_probability: The probability of `argmax_region`.
        city_probability: The probability of being within 40 km of the town.
        near_probability: The probability of being within 161 km of the town.
        named_town_probability: The probability that the profile location means the town.
        radii_km: The `RADIUS_QUANTILES` of the distance from the town, of shape (n_users, n_quantiles).
    """

    town: Ints
    argmax_region: Ints
    country_probability: Floats
    region_probability: Floats
    city_probability: Floats
    near_probability: Floats
    named_town_probability: Floats
    radii_km: Floats


def compute_estimates(
    posterior: Posterior, scale_km: float, profile_scores: Sequence[csr_array], min_region_probabilities: Floats
) -> Estimates:
    """Return the estimates for the town with the least expected loss in each user's most probable country.

    Args:
        posterior: The distribution of each user.
        scale_km: The unit of the distances in the loss.
        profile_scores: For each layer, the probabilities of the places that the profile location names, of shape
            (n_users, n_places).
        min_region_probabilities: From this probability on, a user's town is also in their most probable region. Of
            shape (n_users,).
    """
    zones = posterior.candidates.zones
    regions = get_area_level(REGION)
    country_probabilities = posterior.zone_probabilities @ zones.zone_area_matrices[COUNTRY]
    country = country_probabilities.argmax(axis=1)
    region_probabilities = posterior.zone_probabilities @ zones.zone_area_matrices[REGION]
    region_probabilities *= (regions.country_of_area[:, None] == country).T
    region = find_top_k_columns(region_probabilities, 1)[:, 0]
    region_probability = region_probabilities[np.arange(len(region)), region]
    region_place = region + regions.first_place_index

    # No candidate may lie in that region, so its seat is always an option.
    options = np.column_stack([posterior.candidates.towns, load_places().seat_town[region_place]])
    is_region_uncertain = region_probability < np.minimum(min_region_probabilities, _PARAMETERS.min_region_probability)
    is_eligible = (options >= 0) & (get_area_level(COUNTRY).area_of_town[options] == country[:, None])
    is_eligible &= (regions.area_of_town[options] == region[:, None]) | is_region_uncertain[:, None]
    losses = np.where(is_eligible, _compute_expected_losses(posterior, options, scale_km), np.inf)
    town = _select_town(options, losses, profile_scores, scale_km)

    bin_km, histogram = _compute_distance_histogram(posterior, town, scale_km)
    cumulative = np.cumsum(histogram, axis=1)
    radii_km = [bin_km[(cumulative >= quantile).argmax(axis=1)] for quantile in RADIUS_QUANTILES]
    named_town_probability = np.zeros(len(town))
    for scores in profile_scores:
        named_town_probability = np.maximum(named_town_probability, take_sparse_entries(scores, town[:, None])[:, 0])
    return Estimates(
        town=town,
        argmax_region=region_place,
        country_probability=country_probabilities.max(axis=1).astype(float),
        region_probability=region_probability.astype(float),
        city_probability=(histogram * _apply_soft_step(bin_km, CITY_KM)).sum(axis=1),
        near_probability=(histogram * _apply_soft_step(bin_km, NEAR_KM)).sum(axis=1),
        named_town_probability=named_town_probability,
        radii_km=np.column_stack(radii_km),
    )


def _compute_expected_losses(posterior: Posterior, options: Ints, scale_km: float) -> Floats:
    """Return the expected loss of each option: the log of the distance, a linear term, and a step at 161 km."""
    candidates = posterior.candidates
    # The most probable zones represent the whole residual.
    zone_residuals = np.take_along_axis(posterior.residual_by_zone, candidates.top_zones, axis=1).astype(float) + 1e-30
    factors = sum_rows(posterior.residual_by_zone) / zone_residuals.sum(axis=1)
    probabilities = np.hstack([posterior.candidate_probabilities, zone_residuals * factors[:, None]])
    points = np.concatenate([candidates.points, candidates.zones.mean_vectors[candidates.top_zones]], axis=1)
    distance_bins = find_distance_bins(load_places().town_vectors[options], points)
    distance_losses, city_probabilities, near_probabilities = (
        np.einsum("uop,up->uo", table.take(distance_bins), probabilities) for table in _tabulate_loss_terms(scale_km)
    )
    # A point between several cities is near more of them, but a user with one probable city gets that city.
    is_city_uncertain = city_probabilities.max(axis=1, keepdims=True) < _PARAMETERS.min_city_probability
    near_rewards = np.where(is_city_uncertain, _PARAMETERS.miss_cost * near_probabilities, 0)
    return distance_losses - near_rewards


@lru_cache(maxsize=4)
def _tabulate_loss_terms(scale_km: float) -> Floats:
    """Return the loss of the distance, the step at 40 km and the step at 161 km, with shape (3, n_distance_bins)."""
    distances_km: np.ndarray = get_bin_distances_km()
    distances = distances_km / np.float32(scale_km)
    losses = portable_math.log(distances + _PARAMETERS.loss_offset_scales) + distances / _PARAMETERS.linear_loss_scales
    steps = [_apply_soft_step(distances_km, radius_km) for radius_km in (CITY_KM, NEAR_KM)]
    return np.stack([losses, *steps], dtype=float)


def _compute_distance_histogram(posterior: Posterior, town: Ints, scale_km: float) -> tuple[Floats, Floats]:
    """Return logarithmic bins in km, and the distribution of each user's distance from `town` over those bins."""
    candidates = posterior.candidates
    town_points = load_places().town_vectors[town]
    blur = scale_km * _PARAMETERS.blur_scales / EARTH_RADIUS_KM
    doubling_count = portable_math.log2(np.hypot(2, blur) / blur) + 1
    bin_chords = blur * 2 ** np.arange(0, doubling_count, 1 / _PARAMETERS.bins_per_doubling)
    flat_size = len(town) * len(bin_chords)
    row_offsets = np.arange(len(town)) * len(bin_chords)

    def sum_by_bin(cosines: Floats, probabilities: Floats, offsets: Ints) -> Floats:
        squared_chords = (np.maximum(1 - cosines, 0) * (2 / blur**2) + 1).astype(np.float32)  # in units of `blur`
        bins = np.rint(portable_math.log2(squared_chords) * (_PARAMETERS.bins_per_doubling / 2)).astype(np.intp)
        return np.asarray(np.bincount((offsets + bins).ravel(), probabilities.ravel(), flat_size), float)

    candidate_cosines = np.einsum("ucx,ux->uc", candidates.points, town_points)
    histogram = sum_by_bin(candidate_cosines, posterior.candidate_probabilities, row_offsets[:, None])
    # Most zones have a negligible probability, and move no quantile.
    rows, zones = find_entries(posterior.residual_by_zone > _PARAMETERS.min_zone_probability)
    zone_cosines = (candidates.zones.mean_vectors @ town_points.T)[zones, rows]
    histogram += sum_by_bin(zone_cosines, posterior.residual_by_zone[rows, zones], row_offsets[rows])
    bin_km = 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(bin_chords / 2, 1))
    return bin_km, histogram.reshape(len(town), -1)


def _apply_soft_step(distances_km: Floats, radius_km: float) -> Floats:
    """Return about 1 within `radius_km` and about 0 outside. It is soft because a user is seldom at a town's point."""
    return (1 + portable_math.tanh((radius_km - distances_km) * (_PARAMETERS.step_steepness / radius_km))) / 2


def _select_town(options: Ints, losses: Floats, profile_scores: Sequence[csr_array], scale_km: float) -> Ints:
    """Return the best option, or one near it that is larger or that the profile names: Oakland, not San Francisco."""
    places = load_places()
    rows = np.arange(len(options))
    best_points = places.town_vectors[options[rows, losses.argmin(axis=1)], None]
    distances_km = compute_pairwise_km(places.town_vectors[options], best_points)[:, :, 0]

    is_same_city = distances_km <= _PARAMETERS.same_city_scales * scale_km
    bonuses = _PARAMETERS.population_bonus * portable_math.log1p(places.population[options])
    main_towns = options[rows, np.where(is_same_city, losses - bonuses, np.inf).argmin(axis=1)]

    name_scores = np.zeros(options.shape)
    for scores in profile_scores:
        name_scores += take_sparse_entries(scores, options % len(places.town_vectors))
    name_scores[np.isinf(losses) | (distances_km > NEAR_KM)] = 0
    has_named_town = name_scores.max(axis=1) > _PARAMETERS.min_named_town_probability * len(profile_scores)
    return np.where(has_named_town, options[rows, name_scores.argmax(axis=1)], main_towns)
