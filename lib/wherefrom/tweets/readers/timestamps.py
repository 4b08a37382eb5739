"""Parse the timestamps of posts and notices into milliseconds since 1970."""

from collections.abc import Iterable
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.tweets.schema import DATE_ONLY_MS

_MONTH_NAMES = pa.array("- Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split())  # indexed by month number
_CLOCK_PATTERN = r"(\d\d?:\d\d(?::\d\d)?)(?:[.,]\d+)? ?"  # without the UTC offset
_ISO_PATTERN = rf"^(\d{{4}}-\d\d?-\d\d?)[T ]{_CLOCK_PATTERN}"
_YEAR_FIRST_PATTERN = r"^(\d{4})[/.](\d\d?)[/.](\d\d?),? "
_YEAR_LAST_PATTERN = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}),? "
_MONTH_NAME_PATTERN = (
    r"(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|(?:nov|dec)(?:ember)?)\.?"
)
_WEEKDAY_PATTERN = r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR_AND_TIME_PATTERN = r"(\d{4}),?( \d.*)?$"
# Patterns and replacements that give `2024-<Jan>-31 10:00`.
_NAMED_MONTH_NORMALIZATIONS = (
    (rf"{_WEEKDAY_PATTERN}(\d\d?)[- ]{_MONTH_NAME_PATTERN}[-, ]+{_YEAR_AND_TIME_PATTERN}", r"\3-<\2>-\1\4"),
    (rf"{_WEEKDAY_PATTERN}{_MONTH_NAME_PATTERN} (\d\d?),? {_YEAR_AND_TIME_PATTERN}", r"\3-<\1>-\2\4"),
    (rf"(?i)^(\d{{4}})-{_MONTH_NAME_PATTERN}-(\d)", r"\1-<\2>-\3"),
)
_NAMED_MONTH_DATE_PATTERN = "|".join(pattern for pattern, _ in _NAMED_MONTH_NORMALIZATIONS)
_MONTH_NUMBER_NORMALIZATIONS = tuple(
    (rf"(?i)^(\d{{4}})-<{name}[a-z]*>-", rf"\1-{month}-")
    for month, name in enumerate(_MONTH_NAMES.to_pylist()[1:], start=1)
)
_SERIAL_PATTERN = r"\d{5}\.\d+"  # a spreadsheet's days since 1899-12-30. An integer has no time of day
_ZONELESS_TIME_PATTERN = rf"^(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}},?[T ]{_CLOCK_PATTERN}|{_SERIAL_PATTERN})$"
# Patterns and replacements that give the midnight of a date whose day and month cannot be swapped.
_DATE_NORMALIZATIONS = (
    (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:,?[T ].*)?$", r"\1-\2-\3 00:00Z"),
    (r"^(\d\d?)\.(\d\d?)\.(\d{4})(?:,? .*)?$", r"\3-\2-\1 00:00Z"),
)
# Patterns and replacements that, applied in order, give the one form that `_parse_iso_times` passes to `strptime`.
_ISO_NORMALIZATIONS = (
    (rf"{_ISO_PATTERN}(?:Z|UTC|GMT)$", r"\1 \2+0000"),
    (rf"{_ISO_PATTERN}(?:GMT)?([-+]\d\d):?(\d\d)$", r"\1 \2\3\4"),
    (rf"{_ISO_PATTERN}([-+]\d\d)$", r"\1 \2\300"),
    (r"( \d\d?:\d\d)([-+]\d{4})$", r"\1:00\2"),
)
_SERIAL_OF_1970 = 25_569
_SECONDS_PER_DAY = 86_400
_MIN_EPOCH_MS = 946_684_800_000  # the year 2000
_MAX_EPOCH_MS = 4_102_444_800_000  # the year 2100


def parse_epoch_ms(timestamps: pa.Array) -> pa.Array:
    """Return milliseconds since 1970, or null where a timestamp is invalid, with shape (n_rows,).

    Args:
        timestamps: Strings of shape (n_rows,): Twitter's format, ISO 8601 or another date with a UTC offset,
            or the s, ms, µs or ns since 1970. A time with no offset is invalid, since its hour in UTC is unknown. So
            is a date such as `01/02/2024`, whose day and month can be swapped.
    """
    epoch_ms = pa.nulls(len(timestamps), pa.int64())
    if timestamps.null_count == len(timestamps):
        return epoch_ms
    for parse in _PARSERS:
        if epoch_ms.null_count > timestamps.null_count:
            epoch_ms = pc.coalesce(epoch_ms, parse(timestamps))
    is_in_range = pc.and_(pc.greater(epoch_ms, _MIN_EPOCH_MS), pc.less(epoch_ms, _MAX_EPOCH_MS))
    return pc.if_else(is_in_range, epoch_ms, None)


def parse_calendar_dates(timestamps: pa.Array) -> pa.Array:
    """Return the date of each of `timestamps` as written, marked by `DATE_ONLY_MS`, or null.

    A date such as `31/01/2024` is null too: where `date_order` finds no order, others in its column cannot be read.
    """
    timestamps = _replace_month_names(timestamps)
    timestamps = _replace_patterns(timestamps, _DATE_NORMALIZATIONS)
    return pc.add(parse_epoch_ms(timestamps), DATE_ONLY_MS)


def mark_as_utc(timestamps: pa.Array) -> pa.Array:
    """Return `timestamps` with a Z after each time that has no offset, for sources that write UTC."""
    if not _has_match(timestamps, "[:.]"):
        return timestamps
    timestamps = _replace_month_names(timestamps)
    return pc.replace_substring_regex(timestamps, _ZONELESS_TIME_PATTERN, r"\1Z")


def parse_event_ms(value: object) -> int | None:
    """Return a notice's time in milliseconds since 1970, at full precision, or None if it is invalid.

    Args:
        value: Milliseconds since 1970, or an ISO 8601 time, which is UTC if it has no offset.
    """
    try:
        digits = str(value).removesuffix(".0")
        if digits.isdecimal():
            return min(int(digits), _MAX_EPOCH_MS)
        event_time = datetime.fromisoformat(str(value))
        event_time = event_time.replace(tzinfo=event_time.tzinfo or UTC)
        return max(round(event_time.timestamp() * 1000), 0)
    except ValueError:
        return None


def _replace_month_names(timestamps: pa.Array) -> pa.Array:
    """Return `timestamps` with `31 Jan 2024` and `Wed, January 31, 2024` as `2024-1-31`, followed by any time."""
    if not _has_match(timestamps, _NAMED_MONTH_DATE_PATTERN):
        return timestamps
    return _replace_patterns(timestamps, _NAMED_MONTH_NORMALIZATIONS + _MONTH_NUMBER_NORMALIZATIONS)


def _has_match(timestamps: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(timestamps, pattern).true_count)


def _replace_patterns(timestamps: pa.Array, normalizations: Iterable[tuple[str, str]]) -> pa.Array:
    """Return `timestamps` after each pair of a pattern and its replacement in `normalizations`, in order."""
    for pattern, replacement in normalizations:
        timestamps = pc.replace_substring_regex(timestamps, pattern, replacement)
    return timestamps


def _parse_with_format(timestamps: pa.Array, time_format: str) -> pa.Array:
    return pc.strptime(timestamps, time_format, "ms", error_is_null=True).cast(pa.int64())


def _parse_twitter_times(timestamps: pa.Array) -> pa.Array:
    """Parse `Mon Feb 10 22:30:00 +0000 2020`. The names are replaced first, since `strptime` is slow on them."""
    month_names = pc.utf8_slice_codeunits(timestamps, 4, 7)
    months = pc.index_in(month_names, _MONTH_NAMES).cast(pa.string())
    if months.null_count == len(timestamps):
        return pa.nulls(len(timestamps), pa.int64())
    numeric_times = pc.binary_join_element_wise(months, pc.utf8_slice_codeunits(timestamps, 8, 40), " ")
    return _parse_with_format(numeric_times, "%m %d %H:%M:%S %z %Y")


def _parse_iso_times(timestamps: pa.Array) -> pa.Array:
    timestamps = _replace_patterns(timestamps, _ISO_NORMALIZATIONS)
    return _parse_with_format(timestamps, "%Y-%m-%d %H:%M:%S%z")


def _parse_numeric_dates(timestamps: pa.Array) -> pa.Array:
    """Parse `31/01/2024 10:00Z`, `1/31/2024 10:00Z` and `2024/01/31 10:00Z`. With dots, the day is before the month."""
    if not _has_match(timestamps, f"{_YEAR_FIRST_PATTERN}|{_YEAR_LAST_PATTERN}"):
        return pa.nulls(len(timestamps), pa.int64())
    timestamps = pc.replace_substring_regex(timestamps, _YEAR_FIRST_PATTERN, r"\1-\2-\3 ")
    day_first_texts = pc.replace_substring_regex(timestamps, _YEAR_LAST_PATTERN, r"\3-\2-\1 ")
    month_first_texts = pc.replace_substring_regex(timestamps, _YEAR_LAST_PATTERN, r"\3-\1-\2 ")
    has_dots = pc.match_substring_regex(timestamps, r"^\d\d?\.")
    month_first_texts = pc.if_else(has_dots, None, month_first_texts)
    day_first_ms = _parse_iso_times(day_first_texts)
    month_first_ms = _parse_iso_times(month_first_texts)
    is_ambiguous = pc.not_equal(day_first_ms, month_first_ms).fill_null(False)
    return pc.if_else(is_ambiguous, None, pc.coalesce(day_first_ms, month_first_ms))


def _parse_named_months(timestamps: pa.Array) -> pa.Array:
    """Parse `Wed, 31 Jan 2024 10:00:00 +0000` and `January 31, 2024 10:00 UTC`."""
    if not _has_match(timestamps, _NAMED_MONTH_DATE_PATTERN):
        return pa.nulls(len(timestamps), pa.int64())
    return _parse_iso_times(_replace_month_names(timestamps))


def _parse_serial_times(timestamps: pa.Array) -> pa.Array:
    """Parse a spreadsheet's serial number that `mark_as_utc` has marked, such as `45322.41667Z`."""
    is_serial = pc.match_substring_regex(timestamps, f"^{_SERIAL_PATTERN}Z$")
    marked_serials = pc.if_else(is_serial, timestamps, None)
    serials = pc.utf8_rtrim(marked_serials, "Z").cast(pa.float64())
    days = pc.subtract(serials, _SERIAL_OF_1970)
    seconds = pc.round(pc.multiply(days, _SECONDS_PER_DAY))
    return pc.multiply(seconds.cast(pa.int64()), 1000)


def _parse_nitter_times(timestamps: pa.Array) -> pa.Array:
    """Parse `Mar 2, 2024 · 1:05 PM UTC`."""
    return _parse_with_format(timestamps, "%b %d, %Y · %I:%M %p UTC")


def _parse_unix_times(timestamps: pa.Array) -> pa.Array:
    """Parse the s, ms, µs or ns since 1970. In each unit the first ten digits are the seconds."""
    is_unix_time = pc.match_substring_regex(timestamps, r"^\d{10}(\d{3}){0,3}(\.\d*)?$")
    unix_times = pc.if_else(is_unix_time, timestamps, None)
    seconds = pc.utf8_slice_codeunits(unix_times, 0, 10).cast(pa.int64())
    return pc.multiply(seconds, 1000)


_PARSERS = (
    _parse_twitter_times,
    _parse_unix_times,
    _parse_iso_times,
    _parse_nitter_times,
    _parse_numeric_dates,
    _parse_serial_times,
    _parse_named_months,
)
