"""Load the ISO 3166-2 subdivisions with their names in many languages, and match them to GeoNames regions."""

import gettext
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import pycountry

_LANGUAGES = "de es fr it nl pl pt pt_BR id tr ru uk el he fa hi th vi ja ko zh_CN zh_TW sv da fi cs hu ro ca"
_SUBDIVISION_TYPE = re.compile(
    r"^(State|Province|Prov[ií]ncia|Estado|Departamento|Regi[oó]n|Canton|Kanton|County)( of| de| del| do)? |"
    r" (State|Province|Region|Prefecture|Governorate|Department|County|District|Oblast|City)$|(?<=..)[県府都省]$"
)
_NAME_WITH_LANGUAGE = re.compile(r"([^,()]+) \(\w+\)")
_BRACKETED_SUFFIX = re.compile(r"\[.*|\(.*")

_MIN_SIMILARITY = 0.8  # for a match by name alone
_MIN_SIMILARITY_WITH_LOCATION = 0.5  # for a lower-level subdivision whose centre is in the region
_LOCATION_BONUS = 0.3
_LEVEL_BONUS = 0.6


@dataclass(frozen=True)
class Subdivision:
    """An ISO 3166-2 subdivision.

    Attributes:
        code: The code, such as US-TX.
        names: The ISO name, then local names and translations.
        is_top_level: Whether it has no parent subdivision.
        centre: Its (latitude, longitude), or None if that is unknown.
    """

    code: str
    names: tuple[str, ...]
    is_top_level: bool
    centre: tuple[float, float] | None

    @property
    def country(self) -> str:
        """The ISO 3166-1 alpha-2 code of its country."""
        return self.code[:2]


class _ScoredPair(NamedTuple):
    score: float
    region: int
    subdivision: Subdivision


def strip_subdivision_type(name: str) -> str:
    """Return `name` without its type: "Texas" for "State of Texas". A nickname, "The Empire State", is unchanged."""
    return name if name.startswith("The ") else _SUBDIVISION_TYPE.sub("", name)


def load_subdivisions() -> list[Subdivision]:
    """Return all subdivisions of the package iso3166-2, with the translations of pycountry."""
    path = Path(str(distribution("iso3166-2").locate_file("iso3166_2/iso3166-2.json")))
    records_by_country = json.loads(path.read_bytes())
    catalogues = [gettext.translation("iso3166-2", pycountry.LOCALES_DIR, [name]) for name in _LANGUAGES.split()]
    subdivisions = []
    for records in records_by_country.values():
        subdivisions += [_parse_subdivision(code, record, catalogues) for code, record in records.items()]
    return subdivisions


def match_regions(
    regions: Mapping[int, tuple[str, str]], subdivisions: Sequence[Subdivision], region_by_code: Mapping[str, int]
) -> dict[int, Subdivision]:
    """Return a subdivision for each region index that matches one, by similarity of name and by location.

    The matches are approximate and supply alternative names only. `region_codes.py` assigns the codes.

    Args:
        regions: The country code and the name of each region, by its index.
        subdivisions: The subdivisions to match.
        region_by_code: For each subdivision code, the index of the region that contains its centre.
    """
    pairs = _score_pairs(regions, subdivisions, region_by_code)
    # A region and one of its provinces often share a name, so the level with more matches in the country is preferred.
    level_counts = Counter((match.country, match.is_top_level) for match in _match_greedily(pairs).values())
    adjusted_pairs = []
    for score, region, subdivision in pairs:
        same_level_count = level_counts[subdivision.country, subdivision.is_top_level]
        other_level_count = level_counts[subdivision.country, not subdivision.is_top_level]
        bonus = _LEVEL_BONUS if same_level_count > other_level_count else 0
        adjusted_pairs.append(_ScoredPair(score + bonus, region, subdivision))
    return _match_greedily(adjusted_pairs)


def _parse_subdivision(
    code: str, record: Mapping[str, Any], catalogues: Sequence[gettext.NullTranslations]
) -> Subdivision:
    names = [record["name"], *_NAME_WITH_LANGUAGE.findall(record["localOtherName"] or "")]
    pycountry_entry = pycountry.subdivisions.get(code=code)
    if pycountry_entry:
        names += [catalogue.gettext(pycountry_entry.name) for catalogue in catalogues]
    cleaned_names = [_BRACKETED_SUFFIX.sub("", name).strip(" '\"") for name in names]
    distinct_names = tuple(dict.fromkeys(filter(None, cleaned_names)))
    centre = (record["latLng"][0], record["latLng"][1]) if record["latLng"] else None
    return Subdivision(code, distinct_names, is_top_level=not record["parentCode"], centre=centre)


def _score_pairs(
    regions: Mapping[int, tuple[str, str]], subdivisions: Sequence[Subdivision], region_by_code: Mapping[str, int]
) -> list[_ScoredPair]:
    """Return the plausible pairs of a region and a subdivision of the same country."""
    subdivisions_by_country = defaultdict(list)
    for subdivision in subdivisions:
        subdivisions_by_country[subdivision.country].append(subdivision)
    pairs = []
    for region, (country, name) in regions.items():
        for subdivision in subdivisions_by_country[country]:
            similarity = _compute_name_similarity(name, subdivision)
            is_in_region = region_by_code.get(subdivision.code) == region
            can_match_by_location = subdivision.is_top_level or similarity > _MIN_SIMILARITY_WITH_LOCATION
            if similarity >= _MIN_SIMILARITY or (is_in_region and can_match_by_location):
                bonus = _LOCATION_BONUS if is_in_region else 0
                pairs.append(_ScoredPair(similarity + bonus, region, subdivision))
    return pairs


def _compute_name_similarity(name: str, subdivision: Subdivision) -> float:
    """Return the highest similarity, from 0 to 1, between `name` and any name of `subdivision`."""
    letters = _to_ascii_letters(name)
    aliases = {_to_ascii_letters(alias) for alias in subdivision.names} - {""}
    return max((SequenceMatcher(None, letters, alias).ratio() for alias in aliases), default=0)


def _match_greedily(pairs: Sequence[_ScoredPair]) -> dict[int, Subdivision]:
    """Return a one-to-one matching, taken in descending order of score. A tie goes to a top-level subdivision."""
    matches: dict[int, Subdivision] = {}
    matched_codes = set()
    for _, region, subdivision in sorted(pairs, key=lambda pair: (-pair.score, not pair.subdivision.is_top_level)):
        if region not in matches and subdivision.code not in matched_codes:
            matches[region] = subdivision
            matched_codes.add(subdivision.code)
    return matches


def _to_ascii_letters(name: str) -> str:
    decomposed = unicodedata.normalize("NFKD", strip_subdivision_type(name))
    return re.sub("[^a-z]", "", decomposed.lower())
