"""The order of day and month in a column of dates such as `01/02/2024`, which only its other values can show."""

import re
from collections.abc import Collection, Iterable

import pyarrow.compute as pc

from wherefrom.runtime.readers.column_inference import ColumnChooser
from wherefrom.runtime.readers.text_columns import Columns

_ANY_DATE_PATTERN = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b,?"
_MONTH = "(?:0?[1-9]|1[0-2])"
_DAY_ABOVE_12 = r"(?:1[3-9]|2\d|3[01])"
# Dates with dots need no proof: they have the day first.
_PROOF_BY_ORDER = {
    "day_first": re.compile(rf"{_DAY_ABOVE_12}[-/]{_MONTH}[-/]\d{{4}}\b"),
    "month_first": re.compile(rf"{_MONTH}[-/]{_DAY_ABOVE_12}[-/]\d{{4}}\b"),
}
_ISO_TEMPLATE_BY_ORDER = {"day_first": r"\3-\2-\1", "month_first": r"\3-\1-\2"}
_TIME_COLUMNS = ("utc_time", "time")

# The canonical columns that replace one of `_TIME_COLUMNS` when the order is known.
ORDERED_TIME_COLUMNS = tuple(f"{order}_{column}" for order in _ISO_TEMPLATE_BY_ORDER for column in _TIME_COLUMNS)


def choose_date_order(chooser: ColumnChooser) -> None:
    """Move each time column of `chooser` to one of `ORDERED_TIME_COLUMNS`, if its sample allows only one order.

    A column that was inferred stays: files with one header must not infer two roles for it.
    """
    if not chooser.is_empty(*ORDERED_TIME_COLUMNS):
        return
    for column in _TIME_COLUMNS:
        name = chooser.mapping.get(column)
        if name and column not in chooser.choices and (order := _find_date_order(chooser.get_values(name))):
            chooser.assign(f"{order}_{column}", name)


def convert_ordered_times(columns: Columns, mapped_columns: Collection[str]) -> Columns:
    """Return `time` or `utc_time`, with the year first, for each of `ORDERED_TIME_COLUMNS` that a table has.

    Args:
        columns: The table's canonical columns, as text.
        mapped_columns: The names of those that have a source column.
    """
    return {
        column: pc.replace_substring_regex(columns[f"{order}_{column}"], _ANY_DATE_PATTERN, template)
        for order, template in _ISO_TEMPLATE_BY_ORDER.items()
        for column in _TIME_COLUMNS
        if f"{order}_{column}" in mapped_columns
    }


def _find_date_order(values: Iterable[str]) -> str | None:
    """Return the key of `_ISO_TEMPLATE_BY_ORDER` that `values` show, or None if they show neither or both."""
    orders = {order for value in values for order, pattern in _PROOF_BY_ORDER.items() if pattern.match(value)}
    return orders.pop() if len(orders) == 1 else None
