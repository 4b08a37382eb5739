"""The prior probability of each country, given only the language of a page.

    P(country | language) ∝ sites(country) * P(language | country)

`web.json` holds both factors. They come from lists of sites and from a crawl of every national TLD, and not from the
labelled pages.
"""

from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import msgspec
import numpy as np
from babel.core import get_global

from wherefrom.geo.countries import COUNTRY_CODES
from wherefrom.modeling.conditional_logit import Floats, Mask
from wherefrom.pages.pooled.country_vectors import COUNTRY_INDEX, POPULATION, build_country_vector
from wherefrom.pages.pooled.hyperparameters import HYPERPARAMETERS

WEB_STATISTICS_PATH = files(__package__) / "web.json"
_LANGUAGE_ALIASES = {"nb": "no", "nn": "no", "fil": "tl", "ckb": "ku", "bho": "bh", "yue": "zh", "prs": "fa"}
_CONFUSABLE_LANGUAGES = {"hr": ("bs", "sr"), "sr": ("bs", "hr"), "bs": ("hr", "sr"), "id": ("ms",), "ms": ("id",)}
_LANGUAGES_WITHOUT_COUNTRY = ("eo", "ia", "ie", "la", "vo")


class WebStatistics(msgspec.Struct):
    """The contents of `web.json`.

    Attributes:
        generic_sites: The number of listed sites under generic TLDs, by country.
        national_sites: The number of listed sites under national TLDs, by country.
        language_shares: By language and country, the language's share of the pages under the country's TLD.
    """

    generic_sites: dict[str, int] = msgspec.field(name="generic_sites")
    national_sites: dict[str, int] = msgspec.field(name="national_sites")
    language_shares: dict[str, dict[str, float]] = msgspec.field(name="languages")


class _LanguageUsage(NamedTuple):
    country_index: int
    speaker_share: float
    is_official: bool


def normalize_language(code: str) -> str:
    """Return the canonical form of a language `code` of CLDR, CLD2 or ISO 639-3."""
    code = code.partition("_")[0]
    code = get_global("language_aliases").get(code, code)
    code = code.partition("_")[0]
    return _LANGUAGE_ALIASES.get(code, code)


@lru_cache(1 << 10)
def get_country_shares(language: str, national: bool = False) -> Floats:
    """Return P(country | language), of shape (n_countries,).

    Args:
        language: A language code. For "" and for a language of no country, the result is the share of all sites.
        national: Whether to describe the sites under national TLDs, of which few are American, or under generic ones.
    """
    site_shares = _estimate_site_shares(national)
    language = normalize_language(language)
    confusable_languages = _CONFUSABLE_LANGUAGES.get(language, ())
    confusable_likelihood = sum(map(get_language_likelihood, confusable_languages), 0.0)
    likelihood = get_language_likelihood(language) + HYPERPARAMETERS.confusable_language_weight * confusable_likelihood
    joint = site_shares * likelihood
    if not joint.any():
        return site_shares
    noise = HYPERPARAMETERS.language_noise
    return (1 - noise) * joint / joint.sum() + noise * site_shares


@lru_cache(1 << 10)
def get_language_likelihood(language: str) -> Floats:
    """Return P(`language` | country), of shape (n_countries,). It is all zero for a language of no country."""
    speaker_shares = np.zeros(len(COUNTRY_CODES))
    status_factors = np.full(len(COUNTRY_CODES), HYPERPARAMETERS.foreign_language_factor)
    for index, speaker_share, is_official in _load_language_usage().get(language, ()):
        status_factor = 1 if is_official else HYPERPARAMETERS.unofficial_language_factor
        speaker_shares[index] = max(speaker_shares[index], speaker_share)
        status_factors[index] = max(status_factors[index], status_factor)
    if language in _LANGUAGES_WITHOUT_COUNTRY or not speaker_shares.any():
        return np.zeros(len(COUNTRY_CODES))

    crawled_shares = build_country_vector(_load_web_statistics().language_shares.get(language, {}))
    imputed_shares = HYPERPARAMETERS.uncrawled_country_factor * speaker_shares * status_factors
    page_shares = np.where(_get_crawled_mask(), crawled_shares, imputed_shares)
    # Lists and crawls both overrepresent the sites that are written for other countries.
    page_shares = page_shares * np.sqrt(np.minimum(speaker_shares + HYPERPARAMETERS.speaker_share_offset, 1))
    speaker_weight = HYPERPARAMETERS.speaker_mixture_weight
    likelihood = (1 - speaker_weight) * page_shares + speaker_weight * speaker_shares
    return likelihood if language == "en" else status_factors * likelihood


@cache
def _estimate_site_shares(national: bool) -> Floats:
    statistics = _load_web_statistics()
    generic_counts = build_country_vector(statistics.generic_sites)
    national_counts = build_country_vector(statistics.national_sites)
    # Lists favour large firms, which favour `.com`, so the generic count is averaged with the total count.
    counts = national_counts if national else np.sqrt(generic_counts * (generic_counts + national_counts))
    exponent = HYPERPARAMETERS.population_exponent
    estimates = (counts + HYPERPARAMETERS.site_pseudocount) ** (1 - exponent) * POPULATION**exponent
    return estimates / estimates.sum()


@cache
def _load_language_usage() -> dict[str, list[_LanguageUsage]]:
    usage_by_language: dict[str, list[_LanguageUsage]] = {}
    for country, languages in get_global("territory_languages").items():
        if country not in COUNTRY_INDEX:
            continue
        for locale, entry in languages.items():
            speaker_share = entry["population_percent"] / 100
            usage = _LanguageUsage(COUNTRY_INDEX[country], speaker_share, bool(entry["official_status"]))
            usage_by_language.setdefault(normalize_language(locale), []).append(usage)
    return usage_by_language


@cache
def _get_crawled_mask() -> Mask:
    """Return which countries the crawl covers. A vanity TLD is no sample of its country's languages."""
    language_shares = _load_web_statistics().language_shares
    crawled_countries = [country for shares in language_shares.values() for country in shares]
    return np.isin(COUNTRY_CODES, crawled_countries)


@cache
def _load_web_statistics() -> WebStatistics:
    return msgspec.json.decode(WEB_STATISTICS_PATH.read_bytes(), type=WebStatistics)
