"""The lexicon of phrases that indicate a country: country names, place names, currencies and regional usage."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import chain, product
from typing import Any

import msgspec
import numpy as np
from babel import Locale
from babel.numbers import get_currency_symbol

from wherefrom.geo.countries import COUNTRY_BY_CODE
from wherefrom.geo.places import COUNTRY, TOWN, load_places
from wherefrom.pages.features.clues.phrase_matcher import Phrase, PhraseMatcher, get_script

_MIN_TOWN_POPULATION = 4000
_MIN_CITY_POPULATION = 50_000
_MIN_TRANSLATED_CITY_POPULATION = 200_000
_MIN_METROPOLIS_POPULATION = 1_000_000
# A place is a candidate for its name if it has this share of the population of the largest place of that name.
_MIN_POPULATION_SHARE = 0.25
_MAX_PLACE_COUNTRIES = 2  # a name with candidates in more countries is dropped
_MAX_TOWN_COUNTRIES = 3

_MIN_NAME_LENGTH = 4
_MIN_CJK_NAME_LENGTH = 2
_MIN_OPEN_ENDED_NAME_LENGTH = 5
_MIN_TOWN_NAME_LENGTH = 5
_MIN_HOST_COUNTRY_LENGTH = 5
_MIN_HOST_PLACE_LENGTH = 6

_COUNTRY_NAME_LOCALES = (
    "ar bg bn cs da de el es fa fi fr he hi hr hu id it ja ko nl no pl pt ro ru sr sv th tr uk vi zh zh_Hant en"
).split()
# Currency codes that are also common words or abbreviations.
_AMBIGUOUS_CURRENCY_CODES = "ALL TOP CUP TRY PHP BOB SOS MAD COP AMD GEL PEN RON BAM CAD MOP SAR AFN NPR CVE".split()
_INFLECTED_SCRIPTS = ("CYRILLIC", "GREEK")
# Transliterated into these scripts, the name of a foreign city is mostly an unrelated word.
_COUNTRIES_BY_SCRIPT = {
    "CYRILLIC": "RU UA BY KZ KG TJ UZ TM MN MD AZ AM GE BG RS MK ME BA EE LV LT",
    "GREEK": "GR CY",
    "ARABIC": "EG SA AE QA KW BH OM YE IQ SY LB JO PS IL SD LY TN DZ MA MR SO DJ TD IR AF PK TR",
}
_CASE_ENDINGS = "аяоеьйαηςί"
_MONTHS = "January February March April May June July August September October November December".split()


@cache
def load_lexicon() -> PhraseMatcher:
    """Return the lexicon for the text of pages."""
    ambiguous_names = _load_ambiguous_names()
    toponyms = chain(iter_town_names(), iter_place_names())
    places = [phrase for phrase in toponyms if phrase.text not in ambiguous_names]
    months = [Phrase("month", name, "") for name in _MONTHS]
    return PhraseMatcher(
        [*places, *_build_currency_phrases(), *_build_country_phrases(), *_build_usage_phrases(), *months]
    )


@cache
def load_host_lexicon() -> PhraseMatcher:
    """Return the lexicon of names as host names spell them, such as the `jamaica` in `jamaicaobserver`."""
    ambiguous_names = _load_ambiguous_names()
    places = [phrase for phrase in iter_place_names(with_translations=False) if phrase.text not in ambiguous_names]
    host_phrases = []
    for phrase in chain(places, _build_country_phrases(), _build_usage_phrases()):
        if not (phrase.text.isascii() and phrase.is_name):
            continue
        text = phrase.text.lower().replace(" ", "")
        kind = "place" if phrase.kind == "place" else "country"
        min_length = _MIN_HOST_PLACE_LENGTH if kind == "place" else _MIN_HOST_COUNTRY_LENGTH
        if len(text) >= min_length:
            host_phrases.append(Phrase(kind, text, phrase.countries))
    return PhraseMatcher(host_phrases)


def load_usage_tables() -> dict[str, Any]:
    """Return the tables of `usage.toml` by name."""
    return load_tables("usage.toml")


@cache
def load_tables(file_name: str) -> dict[str, Any]:
    """Return the tables of this package's TOML file `file_name` by name."""
    path = files(__package__) / file_name
    return tomllib.loads(path.read_text(encoding="utf-8"))


def iter_place_names(with_translations: bool = True) -> Iterator[Phrase]:
    """Yield a `place` or `metropolis` phrase for each unambiguous name of a city or region.

    Args:
        with_translations: Whether to include the names of large cities in other languages.
    """
    gazetteer = load_places()
    is_selected = (gazetteer.population >= _MIN_CITY_POPULATION) & (gazetteer.kind != COUNTRY)
    populations_by_name: dict[str, dict[str, float]] = defaultdict(dict)  # the largest in each country
    for index in np.flatnonzero(is_selected).tolist():
        population = float(gazetteer.population[index])
        country = gazetteer.country[index]
        names = [gazetteer.name[index]]
        if with_translations and gazetteer.kind[index] == TOWN and population >= _MIN_TRANSLATED_CITY_POPULATION:
            translations = msgspec.json.decode(gazetteer.other_names[index])
            is_metropolis = population >= _MIN_METROPOLIS_POPULATION
            names += [name for name in translations if name and (is_metropolis or _is_local_name(name, country))]
        for name in names:
            if _is_long_enough(name) and not name[0].islower() and not name.isupper():
                populations = populations_by_name[name]
                populations[country] = max(populations.get(country, 0), population)

    for name, populations in populations_by_name.items():
        max_population = max(populations.values())
        min_population = max_population * _MIN_POPULATION_SHARE
        countries = sorted(country for country, population in populations.items() if population >= min_population)
        if len(countries) <= _MAX_PLACE_COUNTRIES:
            kind = "metropolis" if max_population >= _MIN_METROPOLIS_POPULATION else "place"
            yield _build_name_phrase(kind, name, " ".join(countries))


def iter_town_names() -> Iterator[Phrase]:
    """Yield a `town` phrase for each unambiguous name of a small town.

    Many of these names are also words or surnames, so they are clues only in a locative context.
    """
    gazetteer = load_places()
    is_small = (gazetteer.population >= _MIN_TOWN_POPULATION) & (gazetteer.population < _MIN_CITY_POPULATION)
    is_selected = is_small & (gazetteer.kind == TOWN)
    countries_by_name: dict[str, set[str]] = defaultdict(set)
    for name, country in zip(gazetteer.name[is_selected], gazetteer.country[is_selected], strict=True):
        countries_by_name[name].add(country)
    for name, countries in countries_by_name.items():
        if len(name) >= _MIN_TOWN_NAME_LENGTH and len(countries) <= _MAX_TOWN_COUNTRIES:
            yield Phrase("town", name, " ".join(sorted(countries)))


@cache
def get_currency_countries() -> dict[str, str]:
    """Return the space-separated countries of each currency code, except USD, in which prices are quoted worldwide."""
    countries_by_currency: dict[str, list[str]] = defaultdict(list)
    for code, country in COUNTRY_BY_CODE.items():
        if country.currency not in ("", "USD"):
            countries_by_currency[country.currency].append(code)
    return {currency: " ".join(codes) for currency, codes in countries_by_currency.items()}


@cache
def _load_ambiguous_names() -> frozenset[str]:
    """Return the place names that are mostly personal names or lower-case words in web text, such as Mobile."""
    common_words = (files(__package__) / "everyday-words.txt").read_text(encoding="utf-8")
    excluded_names = load_usage_tables()["not_places"]["names"]
    return frozenset(common_words.split() + excluded_names.split())


def _is_local_name(name: str, country: str) -> bool:
    """Return whether `name` is not ASCII, and is in a script that can be expected for a city of `country`."""
    if name.isascii():
        return False
    script_countries = _COUNTRIES_BY_SCRIPT.get(get_script(name[0]))
    return script_countries is None or country in script_countries


def _is_long_enough(name: str) -> bool:
    if len(name) >= _MIN_NAME_LENGTH:
        return True
    return len(name) >= _MIN_CJK_NAME_LENGTH and get_script(name[0]) in ("CJK", "HANGUL")


def _build_name_phrase(kind: str, name: str, countries: str, is_open_ended: bool = False) -> Phrase:
    """Return the phrase for a name. Greek and Cyrillic names inflect for case, so only their stem is matched."""
    if get_script(name[0]) in _INFLECTED_SCRIPTS and len(name) >= _MIN_OPEN_ENDED_NAME_LENGTH:
        stem = name[:-1] if name[-1] in _CASE_ENDINGS else name
        return Phrase(kind, stem, countries, is_open_ended=True)
    return Phrase(kind, name, countries, is_open_ended)


@cache
def _build_country_phrases() -> list[Phrase]:
    """Return the country names in all locales. A long English name is open-ended: `Kenya` matches `Kenyan`."""
    codes_and_names: list[tuple[str, str]] = []
    for locale in _COUNTRY_NAME_LOCALES:
        codes_and_names += Locale.parse(locale).territories.items()
    codes_and_names += [(code, country.name) for code, country in COUNTRY_BY_CODE.items()]
    phrases = []
    for code, name in codes_and_names:
        if code in COUNTRY_BY_CODE and _is_long_enough(name):
            is_open_ended = name == COUNTRY_BY_CODE[code].name and len(name) >= _MIN_OPEN_ENDED_NAME_LENGTH
            phrases.append(_build_name_phrase("country", name, code, is_open_ended))
    return phrases


def _build_currency_phrases() -> list[Phrase]:
    """Return a phrase for each currency code and symbol."""
    countries_by_symbol: dict[str, list[str]] = defaultdict(list)
    for currency, countries in get_currency_countries().items():
        for symbol in {currency, get_currency_symbol(currency, "en")}:
            countries_by_symbol[symbol].append(countries)
    return [
        Phrase("currency", symbol, " ".join(codes))
        for symbol, codes in countries_by_symbol.items()
        if symbol not in _AMBIGUOUS_CURRENCY_CODES
    ]


@cache
def _build_usage_phrases() -> list[Phrase]:
    """Return the phrases of `scripts.toml` and `usage.toml`."""
    tables = load_usage_tables()
    phrases: list[Phrase] = []
    for kind, table in load_tables("scripts.toml").items():
        phrases += iter_table_phrases(kind, table)
    for kind in ("idiom", "date", "place", "currency", "country", "decoy"):
        phrases += iter_table_phrases(kind, tables[kind])
    for kind in ("spelling", "dialect"):
        for table_name, table in tables[kind].items():
            languages = tuple(table_name.split())
            words = list(iter_table_phrases(kind, table, languages))
            capitalized_words = [replace(word, text=word.text[0].upper() + word.text[1:]) for word in words]
            phrases += words + capitalized_words
    return phrases


def iter_table_phrases(kind: str, table: dict[str, str], languages: tuple[str, ...] = ()) -> Iterator[Phrase]:
    """Yield the phrases of a table in the syntax of `usage.toml`.

    Args:
        kind: The kind of each phrase.
        table: The patterns of the phrases, by their countries.
        languages: The page languages in which the phrases are clues. Empty for all languages.
    """
    for countries, patterns in table.items():
        for text in expand_patterns(patterns):
            is_open_ended = text.endswith("*")
            yield Phrase(kind, text.removesuffix("*"), countries, is_open_ended, languages)


def expand_patterns(patterns: str) -> Iterator[str]:
    """Yield the expansions of `patterns`, which are separated by `|` or a line feed."""
    for pattern in re.split(r"[|\n]", patterns):
        yield from _expand_braces(pattern)


def _expand_braces(pattern: str) -> Iterator[str]:
    """Return the expansions of `pattern`: `a{b,c}` gives `ab` and `ac`."""
    parts = re.split(r"[{}]", pattern)  # the parts at odd indices were in braces
    alternatives = [part.split(",") if index % 2 else [part] for index, part in enumerate(parts)]
    return map("".join, product(*alternatives))
