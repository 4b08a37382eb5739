"""Clues in legal identifiers: IBANs, and VAT, tax, company and charity numbers.

A number counts only after its label, or with a country prefix and valid check digits.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import NamedTuple

from stdnum import iban, vatin

from wherefrom.geo.countries import COUNTRY_BY_CODE
from wherefrom.pages.features.clues.lexicon import expand_patterns, load_tables
from wherefrom.pages.features.clues.phrase_matcher import Phrase

# What can stand between a label and its number: punctuation, and words such as "registration number".
_FILLER_WORDS = (
    "registration|registered|reg|company|charity|number|nummer|numéro|número|numero|code|id|idnr|no|nr|n|is|with|under|"
    "zahl|tunnus|mf"
)
_FILLER = rf"(?i:[\s:.,#№°º()：–-]|{_FILLER_WORDS}){{0,12}}"
_NUMBER_END = r"(?![\dA-Za-z]|[.,/-]\d)"
_MAX_LABEL_CHARACTERS = 40

# The first digit of a number that has a prefix of capitals, in masked text.
_MASKED_PREFIXED_NUMBER = re.compile(rb"0(?:(?<=\b[A-Z]{2}0)|(?<=\b[A-Z]{2}[ A-Z]0))[0 .A-Z]{6}")
_VAT_NUMBER = re.compile(r"\b([A-Z]{2}) ?[A-Z]?\d(?:[ .]?\d){6,12}(?:B\d\d|[A-Z]{1,3})?\b")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[\dA-Z]){11,30}")
_MIN_IBAN_LENGTH = 15
_MAX_SENTENCE_CHARACTERS = 160
_SENTENCE_BOUNDARY = re.compile(r"(?<=\w{3})[.!?]\s|(?<!:)\n")
_OWNER_WORD = re.compile(r"\b(?:our|unser\w*|notre|nuestr[ao]|nostro|noss[ao]|onze)\b", re.IGNORECASE)
_REPORTED_SPEECH = re.compile(
    r"\b(?:(?:asked|told|sent|gave|wrote to) me|(?:s?he|they) (?:said|asked|told|wrote|sent|gave|quoted)"
    r"|scammers?|fraudsters?)\b",
    re.IGNORECASE,
)
_EXAMPLE_WORD = re.compile(
    r"\b(?:examples?|e\.g|for instance|such as|sample|looks? like|format|beispiel\w*|exemple|ejemplo|exemplo|esempio"
    r"|voorbeeld)\b",
    re.IGNORECASE,
)
_PAYMENT_WORD = re.compile(
    r"\b(?:pay\w*|paid|transfer\w*|dona[tc]\w*|fees?|überweis\w*|spende\w*|virement|bonifico|overmaken)\b",
    re.IGNORECASE,
)
_MAX_PREFIX_LENGTH = 3
_MAX_PREFIXED_NUMBERS = 20  # a page with more is a directory, and validation is slow
_VAT_PREFIXES = frozenset(
    "AT BE BG CY CZ DE DK EE EL ES FI FR GB HR HU IE IT LT LU LV MT NL NO PL PT RO SE SI SK".split()
)


class _IdentifierFormat(NamedTuple):
    countries: str
    pattern: str
    validator: str | None


def build_label_phrases() -> list[Phrase]:
    """Return a phrase for each label of `identifiers.toml`."""
    return [Phrase("label", label, "") for label in _load_formats_by_label()]


def extract_labelled_clues(text: str, label_start: int, label_end: int) -> Iterator[str]:
    """Yield the `legal_id` clue of the number after `text[label_start:label_end]`, if that is its label."""
    label = text[label_start:label_end]
    for identifier_format in _load_formats_by_label().get(label, ()):
        match = _compile_labelled_number(identifier_format.pattern).match(text, label_end)
        if match and _is_valid(match[1], identifier_format.validator):
            wording = " ".join(text[label_start : match.end()].split())
            yield f"legal_id:{identifier_format.countries}:{wording}"
            return


def extract_prefixed_clues(text: str, masked_text: bytes, is_about_site: bool) -> Iterator[str]:
    """Yield the `legal_id` clues of the IBANs and VAT numbers in `text`.

    Args:
        text: Text of a page.
        masked_text: Its `ScannedText.masked_text`.
        is_about_site: Whether the page is a contact, about or imprint page, on which every IBAN is the site's.
    """
    digit_matches = list(_MASKED_PREFIXED_NUMBER.finditer(masked_text))
    iban_end = 0
    for digit_match in digit_matches[:_MAX_PREFIXED_NUMBERS]:
        digit_index = digit_match.start()
        if digit_index < iban_end:  # a group inside an IBAN
            continue
        iban_match = _IBAN.match(text, digit_index - 2)
        if iban_match and _starts_with_iban(iban_match[0]):
            iban_end = iban_match.end()
            if is_about_site or not _is_example_or_third_party(text, iban_match.start()):
                yield f"legal_id:{iban_match[0][:2]}:IBAN {iban_match[0][:4]}"  # the account number stays private
        elif vat_match := _match_vat_number(text, digit_index):
            country = "GR" if vat_match[1] == "EL" else vat_match[1]
            yield f"legal_id:{country}:VAT {vat_match[0]}"


def _is_example_or_third_party(text: str, start: int) -> bool:
    """Return whether the IBAN at index `start` of `text` is an example, or is in reported speech."""
    context = text[max(start - _MAX_SENTENCE_CHARACTERS, 0) : start]
    sentence = _SENTENCE_BOUNDARY.split(context)[-1]
    if _OWNER_WORD.search(sentence):
        return False
    is_example = _EXAMPLE_WORD.search(sentence) is not None and _PAYMENT_WORD.search(sentence) is None
    return is_example or _REPORTED_SPEECH.search(sentence) is not None


def _starts_with_iban(candidate: str) -> bool:
    """Return whether `candidate` is an IBAN, with or without some words after it, such as `BIC`."""
    if candidate[:2] not in COUNTRY_BY_CODE:
        return False
    while len(candidate) >= _MIN_IBAN_LENGTH:
        if iban.is_valid(candidate, check_country=False):
            return True
        candidate = candidate.rpartition(" ")[0]
    return False


def _match_vat_number(text: str, digit_index: int) -> re.Match[str] | None:
    match = _VAT_NUMBER.match(text, digit_index - 2) or _VAT_NUMBER.match(text, digit_index - _MAX_PREFIX_LENGTH)
    if not match or match[1] not in _VAT_PREFIXES:
        return None
    label_start = max(match.start() - _MAX_LABEL_CHARACTERS, 0)
    has_label = _compile_vat_label().search(text, label_start, match.start())
    return match if has_label or vatin.is_valid(match[0]) else None


def _is_valid(number: str, validator: str | None) -> bool:
    return validator is None or bool(import_module(f"stdnum.{validator}").is_valid(number))


@cache
def _compile_labelled_number(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"{_FILLER}({pattern}){_NUMBER_END}")


@cache
def _compile_vat_label() -> re.Pattern[str]:
    labels = load_tables("identifiers.toml")["vat_labels"]
    return re.compile(rf"\b(?:{labels}){_FILLER}$")


@cache
def _load_formats_by_label() -> dict[str, list[_IdentifierFormat]]:
    formats_by_label = defaultdict(list)
    for entry in load_tables("identifiers.toml")["identifiers"]:
        identifier_format = _IdentifierFormat(entry["countries"], entry["pattern"], entry.get("validator"))
        for label in expand_patterns(entry["labels"]):
            formats_by_label[label].append(identifier_format)
    return dict(formats_by_label)
