"""Reversible escaping of CSV fields that a spreadsheet would evaluate as formulas.

Python and Java read the patterns alike, so the driver and Spark escape the same fields.
"""

import re

_END = r"(?![\s\S])"
_SIGNED_NUMBER = r"[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?"
# No call, link or string can be spelled with these characters, and the last operator has no operand.
_INCOMPLETE_EXPRESSION = r"[+-](?:[\w-]*-)?"
# Apostrophes before the prefix are escaped too: otherwise `'=a` could stand for `=a` or for itself.
_FORMULA_PREFIX = r"'*(?:\s*[=+\-@]|[\t\r])"
FORMULA = rf"^(?!(?:{_SIGNED_NUMBER}|{_INCOMPLETE_EXPRESSION}){_END}){_FORMULA_PREFIX}"

_FORMULA = re.compile(FORMULA, re.ASCII)


def escape_formula(value: str) -> str:
    """Return `value`, with a leading apostrophe if it matches `FORMULA`."""
    return f"'{value}" if _FORMULA.match(value) else value


def unescape_formula(value: str) -> str:
    """Return the text for which `escape_formula` gives `value`."""
    return re.sub(rf"^'(?={_FORMULA_PREFIX})", "", value, flags=re.ASCII)
