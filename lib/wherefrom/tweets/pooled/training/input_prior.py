"""Estimate the prior of an input from a locator's posteriors for its users."""

import numpy as np
import pandas as pd

from wherefrom.geo.grid import build_indicator_matrix
from wherefrom.geo.places import REGION, load_places
from wherefrom.geo.sphere import Floats
from wherefrom.geo.words import Ints
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.spatial.levels import get_area_level
from wherefrom.tweets.pooled.spatial.prior import compute_conditional_shares, estimate_concentration, sum_within_groups

_PARAMETERS = HYPERPARAMETERS.input_prior
_TILE_RADIX = 1000  # more than the number of tiles along either axis


def estimate_input_prior(
    base_prior: Floats,
    region_probabilities: Floats,
    name_probabilities: Floats,
    sample_weights: Floats,
    labeled_town_counts: Floats,
) -> Floats:
    """Return the input's share of each town, with shape (n_towns,).

    The shares of regions come from the posteriors. Within a region those are too noisy, so the shares of its map tiles
    come from the pseudo-labels.

    Args:
        base_prior: The prior under which the posteriors were computed, of shape (n_towns,).
        region_probabilities: The posteriors, of shape (n_users, n_regions).
        name_probabilities: The probability of the places that a user names in each region, of the same shape.
        sample_weights: The weight of each user, of shape (n_users,).
        labeled_town_counts: The summed weights of the users whose pseudo-label is each town, of shape (n_towns,).
    """
    level = get_area_level(REGION)
    regions = level.area_of_town
    region_prior = np.bincount(regions, base_prior, level.area_count).clip(1e-12)
    region_ratios = _estimate_region_ratios(region_prior, region_probabilities, name_probabilities, sample_weights)
    regional_shares = base_prior * region_ratios[regions]

    tiles = _assign_tiles(regions)
    # The fewer users have a label, the less they represent the others.
    unlabeled_per_labeled = sample_weights.sum() / max(labeled_town_counts.sum(), 1) - 1
    smoothing_rate = _PARAMETERS.smoothing_per_unlabeled_user * unlabeled_per_labeled
    smoothing = smoothing_rate * sum_within_groups(regions, labeled_town_counts)
    pseudo_counts = estimate_concentration(labeled_town_counts, base_prior, regions, tiles) + smoothing
    tile_shares = compute_conditional_shares(labeled_town_counts, base_prior, regions, tiles, pseudo_counts)
    tile_ratios = tile_shares * region_prior[regions] / sum_within_groups(tiles, base_prior)

    shares = regional_shares * _shrink_ratios(tile_ratios)
    shares *= sum_within_groups(regions, regional_shares) / sum_within_groups(regions, shares)
    return shares / shares.sum()


def _assign_tiles(region_of_town: Ints) -> Ints:
    """Return the index of each town's map tile, with tiles split at the borders of regions."""
    places = load_places()
    town_count = len(region_of_town)
    tile_rows = (places.lat[:town_count] + 90) // _PARAMETERS.tile_degrees
    tile_columns = (places.lon[:town_count] + 180) // _PARAMETERS.tile_degrees
    tiles, _ = pd.factorize((region_of_town * _TILE_RADIX + tile_rows) * _TILE_RADIX + tile_columns)
    return tiles


def _shrink_ratios(ratios: Floats) -> Floats:
    """Shrink ratios near 1 towards 1: users name some places more readily, so small differences mean nothing."""
    relative_log_ratios = np.log(ratios) / np.log(_PARAMETERS.tolerated_ratio)
    return ratios ** -np.expm1(-(relative_log_ratios**2))


def _estimate_region_ratios(
    region_prior: Floats, region_probabilities: Floats, name_probabilities: Floats, sample_weights: Floats
) -> Floats:
    """Return the maximum likelihood prior over `region_prior`, by EM (Saerens, Latinne and Decaestecker 2002).

    A common word that is also a village would let a tiny area grow without bound. So an area can hardly grow unless
    it has support: users with a name in the region, or with a probability over 0.5 for the country.
    """
    countries, _ = pd.factorize(load_places().country_place[get_area_level(REGION).first_place_index :])
    country_prior = np.bincount(countries, region_prior).astype(float)
    region_country_matrix = build_indicator_matrix(countries, len(country_prior))
    is_confident = region_probabilities @ region_country_matrix > _PARAMETERS.min_country_probability
    confident_users = sample_weights @ is_confident
    region_support = sample_weights @ np.minimum(name_probabilities, 1)
    country_naming_users = np.bincount(countries, region_support)
    country_support = np.maximum(confident_users, country_naming_users)

    # Weak evidence that all users share would accumulate, so a user distinguishes only the regions that they name.
    is_named = name_probabilities >= HYPERPARAMETERS.adaptation.min_name_probability
    unnamed_posteriors = np.where(is_named, 0, region_probabilities) @ region_country_matrix
    unnamed_priors = np.where(is_named, 0, region_prior) @ region_country_matrix
    unnamed_likelihoods = unnamed_posteriors / (unnamed_priors + 1e-15)
    # In float64: the rounding error of a float32 sum over all users depends on the CPU's BLAS kernel.
    likelihoods = np.where(is_named, region_probabilities / region_prior, unnamed_likelihoods[:, countries])

    def combine_ratios(country_ratios: Floats, conditional_ratios: Floats) -> Floats:
        """Return each region's ratio, from its country's ratio and its ratio within that country."""
        normalizers = np.bincount(countries, region_prior * conditional_ratios) / country_prior
        return country_ratios[countries] * conditional_ratios / normalizers[countries]

    conditional_prior = region_prior / country_prior[countries]
    ratios = np.ones(len(region_prior))
    for _ in range(_PARAMETERS.iteration_count):
        shares = region_prior * ratios
        region_users = shares * ((sample_weights / (likelihoods @ shares)) @ likelihoods)
        country_users = np.bincount(countries, region_users).astype(float)
        country_ratios = _compute_capped_ratios(country_users, region_users.sum(), country_prior, country_support)
        conditional_ratios = _compute_capped_ratios(
            region_users, country_users[countries], conditional_prior, region_support
        )
        ratios = combine_ratios(country_ratios, conditional_ratios)

    # EM fits sampling noise too, so its shares are smoothed as counts of only the users who support them.
    shares = region_prior * ratios
    region_counts = shares * (country_naming_users / np.bincount(countries, shares))[countries]
    country_counts = country_prior * country_ratios * confident_users.sum()
    single_group = np.zeros(len(country_prior), np.intp)
    return combine_ratios(
        _shrink_ratios(_compute_smoothed_ratios(country_counts, country_prior, single_group)),
        _shrink_ratios(_compute_smoothed_ratios(region_counts, region_prior, countries)),
    )


def _compute_smoothed_ratios(user_counts: Floats, base_prior: Floats, groups: Ints) -> Floats:
    """Return each area's share of its group over its base share, under the most probable Dirichlet prior."""
    areas = np.arange(len(user_counts))
    concentrations = estimate_concentration(user_counts, base_prior, groups, areas)
    shares = compute_conditional_shares(user_counts, base_prior, groups, areas, concentrations)
    return shares * sum_within_groups(groups, base_prior) / base_prior


def _compute_capped_ratios(user_counts: Floats, total_count: Floats, base_prior: Floats, support: Floats) -> Floats:
    """Return each area's smoothed share over its base share, with its count capped by its supporting users."""
    supported_counts = _PARAMETERS.max_users_per_naming_user * support
    unsupported_counts = _PARAMETERS.max_unnamed_growth * base_prior * total_count
    capped_counts = np.minimum(user_counts, np.maximum(supported_counts, unsupported_counts))
    return (capped_counts / base_prior + _PARAMETERS.pseudo_count) / (total_count + _PARAMETERS.pseudo_count)
