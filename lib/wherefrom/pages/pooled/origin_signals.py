"""The signal functions that separate a site's origin from the topic of its pages.

They follow the conventions of `signal_functions`. A topical signal is scaled by the share of the site's pages that
support the country, so one page about a country counts for little among several.
"""

import numpy as np

from wherefrom.modeling.conditional_logit import Floats
from wherefrom.pages.pooled.batch import PageBatch, Votes
from wherefrom.pages.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.pages.pooled.signal_functions import (
    compute_clue_share,
    compute_joint_lift,
    compute_name_lift,
    compute_vote_lift,
    mask_by_language,
)

NAME_KINDS = ("country", "metropolis", "place", "town")
CONTACT_KINDS = ("phone", "local_phone", "postcode")


def compute_topic_lift(min_passages: int, pages: PageBatch) -> Floats:
    """Return the log likelihood ratio of the countries that are named in `min_passages` passages or more."""
    lift = compute_vote_lift(_count_passage_votes(min_passages, pages), pages)
    return mask_by_language(lift, pages) * _compute_constancy(NAME_KINDS, pages)


def compute_own_place_lift(pages: PageBatch) -> Floats:
    """Return the log likelihood ratio of the places in which the site locates itself."""
    return compute_name_lift({"own_name": 1, "site_name": 1}, pages)


def compute_excess_topic_lift(pages: PageBatch) -> Floats:
    """Return what `compute_topic_lift` adds to `compute_own_place_lift`, whose names it counts too."""
    return np.maximum(compute_topic_lift(1, pages) - compute_own_place_lift(pages), 0)


def compute_topic_share(min_passages: int, pages: PageBatch) -> Floats:
    """Return the share of each country among those that are named in `min_passages` passages or more."""
    votes = _count_passage_votes(min_passages, pages)
    return votes.by_country / (votes.total + 1) * _compute_constancy(NAME_KINDS, pages)


def compute_topic_name_share(kind: str, pages: PageBatch) -> Floats:
    """Return each country's share of the place names of `kind`."""
    return compute_clue_share(kind, pages) * _compute_constancy(NAME_KINDS, pages)


def compute_own_contact_lift(pages: PageBatch) -> Floats:
    """Return the log likelihood ratio of the contacts that the site gives as its own."""
    return _mask_local_phones(compute_joint_lift({"own_contact": 2, "address": 2}, pages), pages)


def compute_own_contact_share(pages: PageBatch) -> Floats:
    """Return each country's share of the contacts that the site gives as its own."""
    return _mask_local_phones(compute_clue_share("own_contact", pages), pages)


def compute_body_contact_lift(pages: PageBatch) -> Floats:
    """Return the log likelihood ratio of the phone numbers and postcodes anywhere in the pages."""
    return _scale_body_contacts(compute_joint_lift(dict.fromkeys(CONTACT_KINDS, 2), pages), pages)


def compute_local_contact_lift(pages: PageBatch) -> Floats:
    """Return the log likelihood ratio of postcodes and of phone numbers with no prefix, which address local readers."""
    return _scale_body_contacts(compute_joint_lift({"local_phone": 2, "postcode": 2}, pages), pages)


def compute_body_contact_share(kind: str, pages: PageBatch) -> Floats:
    """Return each country's share of the contacts of `kind` anywhere in the pages."""
    return _scale_body_contacts(compute_clue_share(kind, pages), pages)


def compute_constant_share(pages: PageBatch) -> Floats:
    """Return the share of a site's pages that name each country or have its contacts, not counting the first page."""
    supporting_pages = pages.count_supporting_pages(("passage", *NAME_KINDS, *CONTACT_KINDS))
    repeats = np.maximum(supporting_pages - 1, 0)
    return repeats / np.maximum(repeats.sum(axis=1, keepdims=True) + 1, pages.page_counts[:, None])


def _scale_body_contacts(values: Floats, pages: PageBatch) -> Floats:
    return _mask_local_phones(values, pages) * _compute_constancy(CONTACT_KINDS, pages)


def _mask_local_phones(values: Floats, pages: PageBatch) -> Floats:
    """Return `values`, masked by language for each country whose only contacts are phone numbers with no prefix.

    National formats overlap: a Finnish mobile number is also a valid Dutch or Australian number.
    """
    has_local_phone = pages.count_votes("local_phone").by_country > 0
    has_other_contact = sum(pages.count_votes(kind).by_country for kind in ("phone", "postcode", "address")) > 0
    return np.where(has_local_phone & ~has_other_contact, mask_by_language(values, pages), values)


def _compute_constancy(kinds: tuple[str, ...], pages: PageBatch) -> Floats:
    """Return 1 for a country that every page of the site supports with a clue of `kinds`, and less for the others."""
    kinds = ("passage", *kinds) if kinds == NAME_KINDS else kinds
    shares = (pages.count_supporting_pages(kinds) + 1) / (pages.page_counts[:, None] + 1)
    return shares**HYPERPARAMETERS.constancy_exponent


def _count_passage_votes(min_passages: int, pages: PageBatch) -> Votes:
    """A country that n passages name has 1 + log(n / `min_passages`) votes, however many names each passage has."""
    passage_votes = pages.count_votes("passage").by_country
    # Feature tables of formats 1 and 2 have names and no passages.
    is_named = sum(pages.count_votes(kind).by_country for kind in NAME_KINDS) > 0
    votes = np.maximum(passage_votes, is_named) - np.float32(np.log(min_passages))
    votes = np.where(votes > 0.99, votes, 0)
    return Votes(votes, votes.sum(axis=1, keepdims=True))
