"""Clues in what a site says of itself, as opposed to what a page is about.

A self-description is a copyright line, the words after a cue such as "we are based", or the address around the site's
own telephone number, postcode or legal identifier. It needs no markup.
"""

import re
from collections.abc import Iterator
from functools import cache

from ahocorasick_rs import Implementation

from wherefrom.pages.features.clues import identifiers
from wherefrom.pages.features.clues.contacts import Contact, ScannedText
from wherefrom.pages.features.clues.lexicon import iter_table_phrases, load_lexicon, load_tables
from wherefrom.pages.features.clues.phrase_matcher import PhraseMatcher

Span = tuple[int, int]

# The characters before and after each kind of cue that belong to the self-description.
_EXTENT_BY_CUE = {"copyright": (0, 100), "rights": (80, 60), "location": (0, 100)}
_ADDRESS_EXTENT = (90, 50)  # around a contact or an identifier
# A contact this near to the end is in the footer, unless it is in prose. Plain text has lost most of its footer.
_MARKUP_FOOTER_CHARACTERS = 1000
_TEXT_FOOTER_CHARACTERS = 200
_MAX_SPANS = 30
# A line is prose if it has two lower-case words in a row this near before the contact.
_PROSE_CONTEXT_CHARACTERS = 80

_COPYRIGHT_YEAR = re.compile(r"[^\d]{0,12}(?:19|20)\d\d")
_PROSE = re.compile(r" [a-z]{2,} [a-z]{2,} ")
_ADDRESS_PREFIX = re.compile(r"(?:[\d,|–-]|\bin|\bà|\ben|\bem)\s$")
_MAX_ADDRESS_PREFIX_LENGTH = 3
_MAX_NAME_LENGTH = 30


def extract_self_description_clues(scanned: ScannedText, has_markup: bool, is_about_site: bool) -> Iterator[str]:
    """Yield the `legal_id`, `company`, `own_contact` and `own_name` clues of a page.

    Args:
        scanned: The page's text and its contacts.
        has_markup: Whether the text is all that a browser shows, and so ends in the footer.
        is_about_site: Whether the page is a contact, about or imprint page, on which every contact is the site's.
    """
    text = scanned.text
    yield from identifiers.extract_prefixed_clues(text, scanned.masked_text, is_about_site)
    spans: list[Span] = []
    for phrase, start, end in _load_cue_lexicon().iter_word_matches(text):
        for clue in identifiers.extract_labelled_clues(text, start, end):  # a legal form can be a label too
            yield clue
            spans.append(_extend_span(start, end, _ADDRESS_EXTENT))
        if phrase.kind == "company":
            yield phrase.clue
        elif phrase.kind in _EXTENT_BY_CUE and (phrase.kind != "copyright" or _COPYRIGHT_YEAR.match(text, end)):
            spans.append(_extend_span(start, end, _EXTENT_BY_CUE[phrase.kind]))
    cue_spans = spans[-_MAX_SPANS:]

    footer_length = _MARKUP_FOOTER_CHARACTERS if has_markup else _TEXT_FOOTER_CHARACTERS
    own_contacts = []
    for contact in scanned.contacts:
        is_in_footer = contact.end > len(text) - footer_length and not _is_in_prose(contact, text)
        if is_about_site or is_in_footer or _overlaps_any_span(contact, cue_spans):
            own_contacts.append(contact)
    for contact in own_contacts:
        yield contact.own_clue
    address_spans = [_extend_span(contact.start, contact.end, _ADDRESS_EXTENT) for contact in own_contacts]
    for start, end in _merge_spans(cue_spans + address_spans[-_MAX_SPANS:]):
        yield from _extract_own_names(text, start, end)


def _extract_own_names(text: str, span_start: int, span_end: int) -> Iterator[str]:
    """Yield the place names that start in the span. A small town counts only where an address would have it."""
    # The margins show whether a name at either end is a whole word.
    offset = max(span_start - _MAX_ADDRESS_PREFIX_LENGTH, 0)
    excerpt = text[offset : span_end + _MAX_NAME_LENGTH]
    for phrase, start, _ in load_lexicon().iter_word_matches(excerpt):
        if not span_start <= offset + start < span_end:
            continue
        prefix_start = max(start - _MAX_ADDRESS_PREFIX_LENGTH, 0)
        if phrase.is_name or (phrase.kind == "town" and _ADDRESS_PREFIX.search(excerpt, prefix_start, start)):
            yield f"own_name:{phrase.countries}:{phrase.text}"


def _extend_span(start: int, end: int, extent: tuple[int, int]) -> Span:
    characters_before, characters_after = extent
    return max(start - characters_before, 0), end + characters_after


def _is_in_prose(contact: Contact, text: str) -> bool:
    context_start = max(contact.start - _PROSE_CONTEXT_CHARACTERS, 0)
    line_prefix = text[context_start : contact.start + 1].rpartition("\n")[2]
    return _PROSE.search(line_prefix) is not None


def _overlaps_any_span(contact: Contact, spans: list[Span]) -> bool:
    return any(start < contact.end and contact.start < end for start, end in spans)


def _merge_spans(spans: list[Span]) -> list[Span]:
    merged_spans: list[Span] = []
    for start, end in sorted(spans):
        if merged_spans and start <= merged_spans[-1][1]:
            previous_start, previous_end = merged_spans.pop()
            merged_spans.append((previous_start, max(previous_end, end)))
        else:
            merged_spans.append((start, end))
    return merged_spans


@cache
def _load_cue_lexicon() -> PhraseMatcher:
    tables = load_tables("self_description.toml")
    phrases = list(iter_table_phrases("company", tables["company"]))
    for kind, patterns in tables["cue"].items():
        phrases += iter_table_phrases(kind, {"": patterns})
    return PhraseMatcher(identifiers.build_label_phrases() + phrases, Implementation.DFA)
