"""Find the crowds of bots that claim one place, so that nothing is learned from them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import bdtr

from wherefrom.geo.gazetteer import load_gazetteer
from wherefrom.geo.places import REGION, load_places
from wherefrom.geo.words import Ints, Words, hash_names
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.tweets.pooled.batch import UserBatch, plan_chunks
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.serialization import load_builtin_locator
from wherefrom.tweets.pooled.signals.roles import find_written_names
from wherefrom.tweets.pooled.spatial.levels import count_regions, get_area_level
from wherefrom.tweets.pooled.training.sample_weights import compute_sample_weights
from wherefrom.tweets.pooled.training.stated_labels import StatedLabels

_PARAMETERS = HYPERPARAMETERS.crowds


def find_crowd_members(users: pa.Table, labels: StatedLabels) -> Mask:
    """Return whether each user is in a crowd that real residents would not form, with shape (n_users,).

    Args:
        users: Prepared documents.
        labels: Their stated homes.
    """
    # The stated region or, without one, the stated country, numbered in one range.
    areas = np.where(labels.regions >= 0, labels.regions, labels.countries + count_regions())
    rows = np.flatnonzero(labels.countries >= 0)
    is_member = np.zeros(len(users), bool)
    for find_members in (_find_silent_crowds, _find_identical_profiles, _find_local_templates, _find_uncorroborated):
        rows = rows[~is_member[rows]]
        if len(rows) >= _PARAMETERS.min_size:
            is_member[rows] = find_members(users.take(rows).combine_chunks(), areas[rows])
    return is_member


def _find_silent_crowds(users: pa.Table, areas: Ints) -> Mask:
    """Find the users without posts in the areas where most have none, although most users elsewhere have."""
    is_silent = np.asarray(pc.equal(pc.utf8_trim_whitespace(users["text"].fill_null("")), ""))
    user_counts = np.bincount(areas)[areas]
    silent_counts = np.bincount(areas, is_silent)[areas]
    is_crowded = (silent_counts >= _PARAMETERS.min_size) & (silent_counts > user_counts / 2)
    others_have_posts = np.count_nonzero(~is_silent) > np.count_nonzero(is_silent & ~is_crowded)
    return is_silent & is_crowded & others_have_posts


def _find_identical_profiles(users: pa.Table, areas: Ints) -> Mask:
    """Find the locations that are far more frequent than the other spellings of their area, and than other locations.

    Residents spell their home in many ways, and the frequencies of locations follow Zipf's law.
    """
    spellings, _ = pd.factorize(hash_names(users["location"].fill_null("").to_pylist()))
    has_location = np.asarray(users["location"].is_valid())
    spelling_counts = np.bincount(spellings, has_location)
    ranked_counts = np.sort(spelling_counts[spelling_counts > 0])[::-1]
    located_area_count = len(np.unique(areas[has_location]))
    is_country = areas >= count_regions()
    # A column with only one name for each country was normalized, so its spellings are not the users'.
    if len(ranked_counts) == located_area_count and is_country[has_location].all():
        return np.zeros(len(users), bool)
    zipf_quota = _PARAMETERS.zipf_rank * ranked_counts[: _PARAMETERS.zipf_rank].min(initial=len(users))
    counts = spelling_counts[spellings]
    # A country's other spellings include its regions.
    countries = load_places().country_place[areas + get_area_level(REGION).first_place_index]
    resident_counts = np.where(is_country, np.bincount(countries)[countries], np.bincount(areas)[areas])
    spelling_quota = _PARAMETERS.max_spelling_ratio * (resident_counts - counts)
    return has_location & (counts >= _PARAMETERS.min_size) & (counts > np.maximum(zipf_quota, spelling_quota))


def _find_local_templates(users: pa.Table, areas: Ints) -> Mask:
    """Find the users of a template whose users all state one area. Those who share a retweet live in many."""
    weights = compute_sample_weights(users)
    weights_within_area = compute_sample_weights(users, areas)
    is_templated = weights <= HYPERPARAMETERS.sample_weights.tolerated_user_frequency / _PARAMETERS.min_size
    return is_templated & (weights >= _PARAMETERS.min_template_locality * weights_within_area)


def _find_uncorroborated(users: pa.Table, areas: Ints) -> Mask:
    """Find the large groups who hardly ever name their own area, although the other users of the input do."""
    user_counts = np.bincount(areas)
    # The base prior explains a large group from a large area.
    area_prior = load_builtin_locator().town_prior @ get_area_level(REGION).town_area_matrix
    is_region = np.arange(len(user_counts)) < count_regions()
    expected_counts = area_prior[: len(user_counts)] * len(users)
    is_surge = is_region & (user_counts >= np.maximum(_PARAMETERS.min_size, _PARAMETERS.min_surge * expected_counts))
    if not is_surge.any():
        return np.zeros(len(users), bool)
    is_corroborated = np.concatenate([_names_own_area(users[chunk], areas[chunk]) for chunk in plan_chunks(users)])
    corroborated_counts = np.bincount(areas, is_corroborated)
    other_rates = (corroborated_counts.sum() - corroborated_counts) / np.maximum(len(users) - user_counts, 1)
    p_values = bdtr(corroborated_counts, user_counts, _PARAMETERS.min_corroboration_ratio * other_rates)  # binomial CDF
    return (is_surge & (p_values < _PARAMETERS.significance))[areas]


def _names_own_area(users: pa.Table, areas: Ints) -> Mask:
    """Return whether each user's posts or description have a name whose largest place is in their area."""
    gazetteer = load_gazetteer()
    places = load_places()
    words = Words.from_texts(UserBatch(users).join_columns("text", "description"))
    matches = gazetteer.find_names(words)
    named_places = gazetteer.candidate_place[gazetteer.candidate_offsets[matches.name_index]]
    is_own = places.area_place[named_places] == areas[matches.text_index] + get_area_level(REGION).first_place_index
    is_own &= find_written_names(words, matches)
    return np.bincount(matches.text_index, is_own, len(users)) > 0
