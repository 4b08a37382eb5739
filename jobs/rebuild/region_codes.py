"""Assign an ISO 3166-2 code to each GeoNames region whose name verifies it."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files

import pandas as pd

from wherefrom.jobs.rebuild.subdivisions import Subdivision

_GENERIC_WORD = re.compile(
    r"\b(and|atoll|autonomous|borough|canton|city|comarca|corporation|county|de|del|departamento|department|district|"
    r"division|do|estado|governorate|island|islands|kanton|krai|kraj|kray|municipality|oblast|of|opstina|parish|"
    r"pradesh|prefecture|province|provincia|raionul|rayon|region|regional|republic|republika|respublika|state|the|"
    r"voivodeship)\b"
)


def assign_region_codes(regions: pd.DataFrame, subdivisions: Sequence[Subdivision]) -> dict[int, str]:
    """Match regions to subdivisions by equal names. `region_codes.toml` resolves namesakes and aliases.

    Similar names do not match, because they can be different places: Taiwan and Tainan.

    Args:
        regions: `country` and `name` of each region, in descending order of population.
        subdivisions: All ISO 3166-2 subdivisions.

    Returns:
        The code for each index of `regions` that has exactly one match. No code occurs twice.

    Raises:
        ValueError: If an entry of `region_codes.toml` names an unknown region or subdivision.
    """
    # A region that was split from another can carry its name. Only the most populous one is matched.
    regions = regions.drop_duplicates(["country", "name"])
    overrides = _read_overrides(regions, subdivisions)
    codes = {index: code for index, code in overrides.items() if code}
    reserved_codes = set(codes.values())
    for country, rows in regions.drop(index=list(overrides)).groupby("country"):
        candidates = [item for item in subdivisions if item.country == country and item.code not in reserved_codes]
        codes |= _match_country(rows["name"].to_dict(), candidates)
    code_counts = Counter(codes.values())
    return {index: code for index, code in codes.items() if code_counts[code] == 1}


def _read_overrides(regions: pd.DataFrame, subdivisions: Sequence[Subdivision]) -> dict[int, str]:
    """Return the code for each region index that `region_codes.toml` lists; an empty string means no code."""
    entries = tomllib.loads((files(__package__) / "region_codes.toml").read_text("utf-8"))
    index_by_name = dict(zip(zip(regions.country, regions["name"], strict=True), regions.index, strict=True))
    iso_names = {subdivision.code: subdivision.names[0] for subdivision in subdivisions}
    overrides = {}
    for country, by_name in entries.items():
        for name, entry in by_name.items():
            code, _, iso_name = entry.partition(" ")
            if (country, name) not in index_by_name:
                raise ValueError(f"region_codes.toml: {country} has no region {name!r}. Rename or remove the entry.")
            if code and (code[:2] != country or iso_names.get(code) != iso_name):
                raise ValueError(f"region_codes.toml: {entry!r} is not a subdivision of {country}. Correct the entry.")
            overrides[index_by_name[country, name]] = code
    return overrides


def _match_country(region_names: Mapping[int, str], candidates: Sequence[Subdivision]) -> dict[int, str]:
    """Return the code for each index of `region_names` that matches exactly one of `candidates`."""
    keys = {item.code: {_normalize_name(name) for name in item.names} - {""} for item in candidates}
    region_keys = {index: _normalize_name(name) for index, name in region_names.items()}
    # A region and one of its districts often share a name, so only the level with the most matches is searched.
    top_codes = [item.code for item in candidates if item.is_top_level]
    lower_codes = [item.code for item in candidates if not item.is_top_level]

    def count_matches(codes: list[str]) -> int:
        return sum(any(key in keys[code] for code in codes) for key in region_keys.values())

    level_codes = max(top_codes, lower_codes, key=count_matches)
    codes = {}
    for index, key in region_keys.items():
        matches = [code for code in level_codes if key in keys[code]]
        if len(matches) == 1:
            codes[index] = matches[0]
    return codes


def _normalize_name(name: str) -> str:
    """Return the ASCII letters and digits of `name` in lower case, without generic words such as `province`."""
    decomposed = unicodedata.normalize("NFKD", name.lower())
    unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
    specific_words = _GENERIC_WORD.sub("", unaccented)
    return re.sub("[^a-z0-9]", "", specific_words)
