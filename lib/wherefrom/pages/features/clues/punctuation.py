"""Clues in English punctuation. Each is weak, but unlike names and spellings they occur in almost every text."""

import re

_AMERICAN = "style:north_america:"
_BRITISH = "style:british:"
# Each pattern starts with a literal character, which `re` finds eight times as fast as a character class.
_PATTERNS_BY_CLUE = {
    f"{_AMERICAN}serial commas": [r", \w+(?: \w+)?, (?:and|or) "],
    f"{_BRITISH}lists with no serial comma": [r", \w+(?: \w+)? (?:and|or) "],
    f"{_AMERICAN}em dashes": ["—"],
    f"{_BRITISH}spaced dashes": [rf"{dash}(?<=[a-z] .) [a-z]" for dash in "-–"],
    f"{_BRITISH}single quotes": [rf"{quote}(?<= .)[A-Za-z]" for quote in "‘'"],
    f"{_AMERICAN}stops inside quotes": [rf"{quote}(?<=[a-z][.,].)" for quote in '”"'],
    f"{_BRITISH}stops outside quotes": [rf"{quote}(?<=[a-z].)[.,]" for quote in '”’"'],
    f"{_AMERICAN}titles with a stop": [r"\.(?<=\b(?:Dr|St|Ms|Jr)\.) "],
    f"{_BRITISH}titles with no stop": [rf"{title}(?<!\w..) [A-Z]" for title in ("Dr", "St", "Ms")],
    f"{_AMERICAN}middle initials": [r"\.(?<=[a-z] [A-Z]\.) [A-Z][a-z]"],
}
_CLUE_PATTERNS = [(clue, re.compile(pattern)) for clue, patterns in _PATTERNS_BY_CLUE.items() for pattern in patterns]


def extract_punctuation_clues(text: str) -> list[str]:
    """Return one `style` clue for each match of a regional convention in the English `text`."""
    return [clue for clue, pattern in _CLUE_PATTERNS for _ in pattern.findall(text)]
