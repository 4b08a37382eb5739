"""Tests of whether the sampled values of a column fit a role. Each takes the non-empty values, at least one."""

import re
import tomllib
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wherefrom.geo.places import DATA_DIRECTORY, TOWN
from wherefrom.runtime.readers.column_inference import (
    count_words,
    is_prose,
    measure_share,
    split_column_name,
)
from wherefrom.tweets.readers.geotags.parsing import parse_coordinates, parse_degrees
from wherefrom.tweets.readers.timestamps import parse_epoch_ms

# The one group is the author. `i` and `user` are placeholders.
PERMALINK_PATTERN = r"^https?://(?:\w+\.)?(?:(?:twitter|x)\.com|bsky\.app/profile)/(?P<handle>[\w.:-]+)/(?:status|post)"
PLACEHOLDER_HANDLES = ("i", "user", "twitter", "undefined", "None", "_")
COORDINATE_PREFIX_PATTERN = r"^(?:loc|coords?|gps): ?"

_HANDLE = re.compile(r"@?[\w.:@-]{1,80}")
_AT_HANDLE = re.compile(r"@[\w.@-]{1,80}")
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_FLOAT = re.compile(r"[-+]?(inf|\d*\.\d+(e[-+]?\d+)?|\d+e[-+]\d+)|-\d{1,5}", re.I)
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d")
_PRECISE_NUMBER = re.compile(r"-?\d{1,3}[.,]\d{3,}")
_IRREGULAR_SPELLING = re.compile(r"\d|[a-z][A-Z]|^_|_$")
_BOOLEANS = frozenset({"true", "false", "yes", "no"})
_MIN_TOWN_POPULATION = 100_000
_MAX_TESTED_VALUES = 100
_MIN_DISTINCT_WORDS = 20
_MAX_NAME_LENGTH = 40
_MIN_POST_EPOCH_MS = 1_136_073_600_000  # the year 2006
_MAX_POST_EPOCH_MS = 2_082_758_400_000  # the year 2036


def has_letters(values: Sequence[str]) -> bool:
    """Return whether `values` are free text, and not numbers, times, flags or links."""

    def is_free_text(value: str) -> bool:
        return bool(count_words(value)) and value.lower() not in _BOOLEANS and not _DATE.match(value)

    return measure_share(is_free_text, values[:_MAX_TESTED_VALUES]) >= 0.5 and not has_times(values)


def has_posts(values: Sequence[str]) -> bool:
    """Return whether `values` are prose, and no times or places."""
    return is_prose(values[:_MAX_TESTED_VALUES], 4) and not has_times(values) and not has_places(values, 0.5)


def has_names(values: Sequence[str]) -> bool:
    """Return whether `values` can be ids, handles or display names."""

    def is_name(value: str) -> bool:
        return count_words(value) <= 5 and value.lower() not in _BOOLEANS and not _DATE.match(value)

    return measure_share(is_name, values[:_MAX_TESTED_VALUES]) >= 0.8


def has_handles(values: Sequence[str]) -> bool:
    """Return whether nearly all `values` have the form of a handle or an id."""
    return measure_share(_HANDLE.fullmatch, values) >= 0.95


def has_at_handles(values: Sequence[str]) -> bool:
    """Return whether nearly all `values` are handles with a leading `@`."""
    return measure_share(_AT_HANDLE.fullmatch, values) >= 0.95


def has_permalinks(values: Sequence[str]) -> bool:
    """Return whether `values` are URLs of posts that name their author."""
    matches = [re.match(PERMALINK_PATTERN, value) for value in values[:_MAX_TESTED_VALUES]]
    return sum(bool(match and match[1] not in PLACEHOLDER_HANDLES) for match in matches) >= 0.9 * len(matches)


def may_be_users(values: Sequence[str], min_distinct_share: float = 0.5) -> bool:
    """Return whether `values` look like ids or handles, and unlike categories, counts, times or post ids.

    Plain words count only if the ratio of distinct values to `values` is at least `min_distinct_share`.
    """
    distinct_values = set(values)
    if measure_share(_FLOAT.fullmatch, distinct_values) > 0.2:
        return False
    if not has_handles(values) or measure_share(_DATE.match, distinct_values) > 0.5 or has_times(values):
        return False
    lengths = sorted(map(len, distinct_values))
    has_repeats = len(distinct_values) < len(values)
    if measure_share(_NUMBER.fullmatch, distinct_values) > 0.9:
        is_integer = measure_share(str.isdecimal, distinct_values) > 0.9
        return is_integer and median(lengths) >= 6 and (has_repeats or lengths[-1] - lengths[0] > 1)
    if len(distinct_values) < 2 or (lengths[0] == lengths[-1] and not has_repeats):
        return False
    min_distinct_count = max(_MIN_DISTINCT_WORDS, len(values) * min_distinct_share)
    is_varied = len(distinct_values) >= min_distinct_count and median(lengths) >= 4
    return is_varied or measure_share(_IRREGULAR_SPELLING.search, distinct_values) >= 0.2


def may_be_users_or_categories(values: Sequence[str]) -> bool:
    """Return whether `values` may be authors, even if brands, teams or candidates would look the same."""
    return _has_given_names(set(values)) or may_be_users(values, min_distinct_share=0)


def _has_given_names(distinct_values: Collection[str]) -> bool:
    """Return whether several of `distinct_values`, and at least a quarter, are short and start with a given name."""
    short_values = [value for value in distinct_values if len(value) <= _MAX_NAME_LENGTH and "," not in value]
    first_words = [words[0] for words in map(split_column_name, short_values) if 0 < len(words) <= 3]
    name_count = sum(word in _load_given_names() for word in first_words)
    return name_count >= max(2, len(distinct_values) / 4)


@cache
def _load_given_names() -> frozenset[str]:
    table = tomllib.loads((files(__package__) / "given_names.toml").read_text("utf-8"))
    return frozenset(table["names"].split())


def has_places(values: Sequence[str], min_share: float = 0.25) -> bool:
    """Return whether `min_share` of `values` name a place, as profiles do. Only countries or states are labels."""
    values = values[:_MAX_TESTED_VALUES]
    if measure_share(lambda value: 0 < count_words(value) <= 6 and not value.islower(), values) < min_share:
        return False
    towns, areas = _load_place_names()
    if measure_share(lambda value: value.casefold() in areas, values) >= 0.9:
        return False

    def is_place(value: str) -> bool:
        first_part, *other_parts = (part.strip() for part in value.casefold().split(","))
        if other_parts:
            return count_words(first_part) <= 4 and (other_parts[-1] in areas or other_parts[-1] in towns)
        return first_part in towns or (len(first_part) > 3 and first_part in areas)

    places = set(filter(is_place, values))
    is_coincidence = len(places) == 1 and "," not in min(places)  # many a brand is also a town
    return not is_coincidence and measure_share(places.__contains__, values) >= min_share


@cache
def _load_place_names() -> tuple[frozenset[str], frozenset[str]]:
    """Return the lower-case names of large towns, and the names and codes of countries and regions."""
    columns = ["name", "kind", "population", "country", "iso_code"]
    places = pq.ParquetFile(DATA_DIRECTORY / "places.parquet").read(columns)
    is_town = pc.equal(places["kind"], TOWN)
    towns = places.filter(pc.and_(is_town, pc.greater(places["population"], _MIN_TOWN_POPULATION)))
    areas = places.filter(pc.invert(is_town)).to_pydict()
    state_codes = [code.removeprefix("US-") for code in areas["iso_code"] if code and code.startswith("US-")]
    area_names = [*areas["name"], *areas["country"], *state_codes, "UK", "USA"]
    return frozenset(map(str.casefold, towns["name"].to_pylist())), frozenset(map(str.casefold, area_names))


def has_points(values: Sequence[str]) -> bool:
    """Return whether most `values` parse as coordinates."""

    def is_point(value: str) -> bool:
        numbers, _ = parse_coordinates(re.sub(COORDINATE_PREFIX_PATTERN, "", value))
        return bool(numbers) and max(map(abs, numbers)) <= 180

    return measure_share(is_point, values[:_MAX_TESTED_VALUES]) >= 0.8


def has_precise_points(values: Sequence[str]) -> bool:
    """Return whether `values` are points, and not pairs of offsets or of probabilities."""
    has_degrees = measure_share(re.compile(r"[1-9]\d?\.\d\d").search, values) >= 0.5
    return has_degrees and has_points(values)


def has_degrees(values: Sequence[str]) -> bool:
    """Return whether half of `values` parse as a latitude or a longitude."""
    return measure_share(lambda value: abs(parse_degrees(value)) <= 180, values[:_MAX_TESTED_VALUES]) >= 0.5


def may_be_degrees(values: Sequence[str]) -> bool:
    """Return whether `values` are degrees with three decimals or more."""
    return measure_share(_PRECISE_NUMBER.fullmatch, values) >= 0.8 and has_degrees(values)


def has_times(values: Sequence[str]) -> bool:
    """Return whether `values` are times at which a post can have been written."""
    if measure_share(re.compile(r"\d:\d\d|^\d{10}").search, values[:_MAX_TESTED_VALUES]) < 0.9:
        return False
    times = parse_epoch_ms(pa.array(values[:_MAX_TESTED_VALUES], pa.string())).to_pylist()
    if not all(time and _MIN_POST_EPOCH_MS < time < _MAX_POST_EPOCH_MS for time in times):
        return False
    return not values[0].isdecimal() or len(values[0]) <= 13  # a post id has the digits of nanoseconds
