"""Collect the names, translations, codes and nicknames of the gazetteer's places."""

import gettext
import re
import tomllib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import NamedTuple

import pandas as pd
import pycountry
from babel import Locale, localedata
from babel.languages import get_official_languages

from wherefrom.geo.countries import COUNTRY_BY_CODE, load_codes_by_name
from wherefrom.geo.gazetteer import CODE, COUNTY_NAME, MAIN_NAME, OTHER_NAME
from wherefrom.geo.places import COUNTRY, REGION, TOWN
from wherefrom.geo.words import hash_names
from wherefrom.jobs.rebuild.subdivisions import Subdivision, strip_subdivision_type

_MAX_CODE_LENGTH = 3
_MAX_PROFILE_LOCATION_LENGTH = 30  # X truncates a location there, even within a word
_MIN_SUBDIVISION_POPULATION = 200_000  # assumed, since ISO 3166-2 has no populations
_EXTRA_COUNTRY_LANGUAGES = "id th ko hi fa he el uk sv da nb fi cs hu ro vi ms sw ca sr hr bg bn ur zh_Hant"
_SAINT = re.compile(r"(?<![\w-])(Sainte?|Sankt|Ste?\.?)(?=[ -])")
_TO_FLAG_EMOJI = {letter: letter - ord("A") + 0x1F1E6 for letter in range(ord("A"), ord("Z") + 1)}


class PlaceName(NamedTuple):
    """One name of one place.

    Attributes:
        text: The name.
        place: The index of the place.
        name_type: `MAIN_NAME`, `OTHER_NAME`, `CODE` or `COUNTY_NAME`.
        population: The population that the name refers to.
    """

    text: str
    place: int
    name_type: int
    population: float


def list_place_names(
    places: pd.DataFrame,
    towns: pd.DataFrame,
    subdivision_by_region: Mapping[int, Subdivision],
    subdivision_by_town: Mapping[int, Subdivision],
) -> list[PlaceName]:
    """Return all names of all places. A long name is also listed truncated, as it would appear in a profile.

    Args:
        places: The towns, regions and countries.
        towns: The towns alone, with the same indices.
        subdivision_by_region: The ISO subdivision that matches each region.
        subdivision_by_town: The subdivisions that match no region, by the town nearest to their centre.
    """
    names = [
        *_iter_town_names(towns),
        *_iter_region_names(places, subdivision_by_region),
        *_iter_country_names(places),
        *_iter_county_names(towns, subdivision_by_town),
        *_iter_informal_names(places),
    ]
    truncated_names = [
        name._replace(text=name.text[:_MAX_PROFILE_LOCATION_LENGTH])
        for name in names
        if len(name.text) > _MAX_PROFILE_LOCATION_LENGTH
    ]
    return names + truncated_names


def aggregate_areas(towns: pd.DataFrame, key_columns: str | list[str]) -> pd.DataFrame:
    """Return the row of each area's largest town, with the population of all the area's towns.

    Args:
        towns: The towns, in descending order of population.
        key_columns: The columns that identify an area.
    """
    area_populations = towns.groupby(key_columns).population.transform("sum")
    return towns.assign(population=area_populations).drop_duplicates(key_columns)


def _get_name_type(name: str, default: int) -> int:
    is_code = len(name) <= _MAX_CODE_LENGTH and name.isascii()
    return CODE if is_code else default


def _iter_town_names(towns: pd.DataFrame) -> Iterator[PlaceName]:
    for town, name, aliases, population in towns[["name", "alternatenames", "population"]].itertuples():
        yield PlaceName(name, town, MAIN_NAME, population)
        if _SAINT.search(name):
            for saint in ("Saint", "St"):
                yield PlaceName(_SAINT.sub(saint, name), town, MAIN_NAME, population)
        for alias in aliases:
            yield PlaceName(alias, town, _get_name_type(alias, OTHER_NAME), population)


def _iter_region_names(places: pd.DataFrame, subdivision_by_region: Mapping[int, Subdivision]) -> Iterator[PlaceName]:
    for region, row in places[places.kind == REGION].iterrows():
        names = [row["name"]]
        codes = [row.admin1code]
        if region in subdivision_by_region:
            subdivision = subdivision_by_region[region]
            names += subdivision.names
            codes.append(subdivision.code[3:])
        main_names = names[:2]  # those of GeoNames and of ISO
        for name in names:
            name_type = MAIN_NAME if name in main_names else OTHER_NAME
            yield PlaceName(name, region, name_type, row.population)
            is_nickname = name_type == OTHER_NAME and name.endswith(" State")  # Sunshine State, Garden State
            if not is_nickname:
                yield PlaceName(strip_subdivision_type(name), region, name_type, row.population)
        for code in codes:
            if code.isalpha():
                yield PlaceName(code, region, CODE, row.population)


def _iter_country_names(places: pd.DataFrame) -> Iterator[PlaceName]:
    countries = places[places.kind == COUNTRY]
    index_by_code = dict(zip(countries.country, countries.index, strict=True))
    names_and_codes = [(code.translate(_TO_FLAG_EMOJI), code) for code in index_by_code]
    names_and_codes += load_codes_by_name().items()
    for language in _EXTRA_COUNTRY_LANGUAGES.split():
        names_and_codes += [(name, code) for code, name in Locale.parse(language).territories.items()]
    for code in index_by_code:
        names_and_codes += [(name, code) for name in _iter_official_names(code)]

    region_keys = set(hash_names(places.name[places.kind == REGION].tolist()))
    keys = hash_names([name for name, _ in names_and_codes])
    for (name, code), key in zip(names_and_codes, keys, strict=True):
        is_british_region = code == "GB" and key in region_keys  # "England" must not be evidence for Scotland
        if code in index_by_code and not is_british_region:
            population = COUNTRY_BY_CODE[code].population
            yield PlaceName(name, index_by_code[code], _get_name_type(name, MAIN_NAME), population)


def _iter_official_names(code: str) -> Iterator[str]:
    """Yield a country's short and formal names, in English and in each of its official languages."""
    iso_country = pycountry.countries.get(alpha_2=code)
    english_names = [getattr(iso_country, attribute, "") for attribute in ("name", "official_name")]
    for language in ("en", *get_official_languages(code, de_facto=True)):
        catalogue = gettext.translation("iso3166-1", pycountry.LOCALES_DIR, [language], fallback=True)
        yield from (catalogue.gettext(name) for name in english_names if name)
        if localedata.exists(language):
            cldr_name = Locale.parse(language).territories.get(code)
            if cldr_name:
                yield cldr_name


def _iter_county_names(towns: pd.DataFrame, subdivision_by_town: Mapping[int, Subdivision]) -> Iterator[PlaceName]:
    """Yield the names of areas below the regions. Each refers to its largest town, or to the town at its centre."""
    counties = aggregate_areas(towns.dropna(subset="county"), ["region", "county"])
    for town, name, population in counties[["county", "population"]].itertuples():
        yield PlaceName(name, town, COUNTY_NAME, population)
        yield PlaceName(strip_subdivision_type(name), town, COUNTY_NAME, population)
    geonames_counties = set(zip(counties.country, counties.county.map(strip_subdivision_type), strict=True))
    for town, subdivision in sorted(subdivision_by_town.items()):
        population = max(towns.population[town], _MIN_SUBDIVISION_POPULATION)
        for name in subdivision.names:
            is_new = (subdivision.country, strip_subdivision_type(name)) not in geonames_counties
            if is_new and len(name) > _MAX_CODE_LENGTH:
                yield PlaceName(name, town, COUNTY_NAME, population)


def _iter_informal_names(places: pd.DataFrame) -> Iterator[PlaceName]:
    entries = tomllib.loads((files(__package__) / "informal_names.toml").read_text("utf-8"))
    for country, aliases_by_key in entries.items():
        domestic_places = places[places.country == country]
        for key, aliases in aliases_by_key.items():
            for reference in key.split("|"):
                place = _resolve_reference(domestic_places, reference)
                for alias in aliases:
                    yield PlaceName(alias, place, _get_name_type(alias, MAIN_NAME), places.population[place])


def _resolve_reference(domestic_places: pd.DataFrame, reference: str) -> int:
    """Return the index of the place that `reference` denotes, in the syntax of informal_names.toml."""
    if reference:
        kinds = [REGION] if reference.startswith("=") else [TOWN, REGION]
        is_match = domestic_places.kind.isin(kinds) & (domestic_places.name == reference.lstrip("="))
    else:
        is_match = domestic_places.kind == COUNTRY
    return int(domestic_places.index[is_match][0])
