"""Vectors of shape (n_countries,) that need no training, in the order of `COUNTRY_CODES`."""

import zoneinfo
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from functools import cache, lru_cache

import numpy as np
from babel.core import get_global

from wherefrom.geo.countries import COUNTRY_BY_CODE, COUNTRY_CODES
from wherefrom.modeling.conditional_logit import Floats
from wherefrom.pages.features.clues.lexicon import load_usage_tables
from wherefrom.pages.tlds import get_tld_country

COUNTRY_INDEX = {code: index for index, code in enumerate(COUNTRY_CODES)}
POPULATION = np.array([COUNTRY_BY_CODE[code].population + 1000.0 for code in COUNTRY_CODES])
# The CLDR codes of the languages that the detector also reports under each of its codes.
_EQUIVALENT_LANGUAGES = {
    "no": ("nb", "nn"),
    "tl": ("fil",),
    "hr": ("bs", "sr"),
    "sr": ("bs", "hr"),
    "id": ("ms",),
    "ms": ("id",),
}


def build_country_vector(values: Mapping[str, float]) -> Floats:
    """Return `values`, which are keyed by country code, as a vector with 0 for each absent country."""
    return np.array([values.get(code, 0) for code in COUNTRY_CODES], float)


@lru_cache(1 << 12)
def build_country_mask(countries: str) -> Floats:
    """Return 1 for each of `countries` and 0 for the others.

    Args:
        countries: Country codes separated by spaces, or the name of a group in `usage.toml`.
    """
    codes = load_usage_tables()["groups"].get(countries, countries).split()
    indices = [COUNTRY_INDEX[code] for code in codes if code in COUNTRY_INDEX]
    mask = np.zeros(len(COUNTRY_CODES), np.float32)
    mask[indices] = 1
    return mask


@lru_cache(1 << 10)
def get_speaker_shares(language: str) -> Floats:
    """Return the share of each country's population that speaks `language`, or one that is detected as it."""
    language_codes = (language, *_EQUIVALENT_LANGUAGES.get(language, ()))
    shares = np.zeros(len(COUNTRY_CODES), np.float32)
    for country, languages in get_global("territory_languages").items():
        for locale, usage in languages.items():
            if country in COUNTRY_INDEX and locale.partition("_")[0] in language_codes:
                index = COUNTRY_INDEX[country]
                shares[index] = max(shares[index], usage["population_percent"] / 100)
    return shares


def get_utc_offset_mask(offset: str) -> Floats:
    """Return 1 for each country that uses the UTC `offset`, such as "+0545"."""
    countries = _load_countries_by_offset().get(offset, "")
    return build_country_mask(countries)


def get_locale_region_mask(tags: str, default: bool) -> Floats:
    """Return 1 for each country that is the region of a language tag.

    Args:
        tags: Lowercase language tags separated by commas.
        default: Whether to read only `en-us`, which software writes by default, or only the other tags.
    """
    regional_tags = (tag for tag in tags.split(",") if "-" in tag)
    regions = (tag.rpartition("-")[2] for tag in regional_tags if (tag == "en-us") == default)
    return build_country_mask(" ".join(map(get_tld_country, regions)))


@cache
def _load_countries_by_offset() -> dict[str, str]:
    # Winter and summer, both before and after some countries changed their offsets permanently.
    dates = [datetime(year, month, 15) for year in (2013, 2024) for month in (1, 7)]
    available_zones = zoneinfo.available_timezones()
    countries_by_offset = defaultdict(set)
    for country, zones in get_global("territory_zones").items():
        for zone in set(zones) & available_zones:
            for date in dates:
                offset = date.replace(tzinfo=zoneinfo.ZoneInfo(zone)).strftime("%z")
                countries_by_offset[offset].add(country)
    return {offset: " ".join(countries) for offset, countries in countries_by_offset.items()}
