"""`PhraseMatcher`: a search for phrases between word boundaries, in any script."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

# Scripts with no space between words, or between a word and its particles.
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "HEBREW")
_ARABIC_PROCLITICS = "وبل"


@dataclass
class Phrase:
    """An entry of a lexicon. Most entries never match, so the properties are computed on first use.

    Attributes:
        kind: The kind of clue, such as `place` or `idiom`.
        text: The text to match, in this letter case.
        countries: Space-separated country codes, or the name of a group in `usage.toml`.
        is_open_ended: Whether a match may be followed by more letters.
        languages: The page languages in which the phrase is a clue. Empty for all languages.
    """

    kind: str
    text: str
    countries: str
    is_open_ended: bool = False
    languages: tuple[str, ...] = ()

    @cached_property
    def is_name(self) -> bool:
        """Whether the phrase names a country, a region or a city."""
        return self.kind in ("country", "place", "metropolis")

    @cached_property
    def clue(self) -> str:
        """The clue that a match yields."""
        return f"{self.kind}:{self.countries}:{self.text}"

    @cached_property
    def needs_start_boundary(self) -> bool:
        """Whether a match must start at a word boundary."""
        return _is_word_character(self.text[0])

    @cached_property
    def needs_end_boundary(self) -> bool:
        """Whether a match must end at a word boundary."""
        return _is_word_character(self.text[-1]) and not self.is_open_ended


class PhraseMatcher:
    """A leftmost-longest matcher of phrases.

    Args:
        phrases: The entries. A phrase replaces an earlier one with the same text.
        implementation: The kind of automaton. A DFA is fastest, but too large for a gazetteer. None is automatic.

    Attributes:
        phrases: The entries, with distinct texts.
    """

    def __init__(self, phrases: Iterable[Phrase], implementation: Implementation | None = None) -> None:
        phrase_by_text = {phrase.text: phrase for phrase in phrases}
        self.phrases = list(phrase_by_text.values())
        self._automaton = AhoCorasick(list(phrase_by_text), MatchKind.LeftmostLongest, implementation=implementation)

    def iter_substring_matches(self, text: str) -> Iterator[tuple[Phrase, int]]:
        """Yield each phrase that occurs in `text`, even inside a word, with its start index."""
        for phrase_index, start, _ in self._automaton.find_matches_as_indexes(text):
            yield self.phrases[phrase_index], start

    def iter_word_matches(self, text: str) -> Iterator[tuple[Phrase, int, int]]:
        """Yield each phrase that occurs in `text` between word boundaries, with its start and end indices."""
        for phrase_index, start, end in self._automaton.find_matches_as_indexes(text):
            phrase = self.phrases[phrase_index]
            if phrase.needs_end_boundary and _is_word_character(text[end : end + 1]):
                continue
            if phrase.needs_start_boundary and not _is_word_start(text, start):
                continue
            yield phrase, start, end


@lru_cache(1 << 12)
def get_script(character: str) -> str:
    """Return the first word of the Unicode name of `character`, such as `CYRILLIC`."""
    if character < "ɐ":  # U+0250, the end of Latin Extended-B
        return "LATIN"
    return unicodedata.name(character, "?").partition(" ")[0]


def _is_word_start(text: str, index: int) -> bool:
    """Return whether a word starts at `index`, or follows an Arabic conjunction or preposition of one letter there."""
    previous_character = text[index - 1 : index]
    if not _is_word_character(previous_character):
        return True
    return previous_character in _ARABIC_PROCLITICS and not _is_word_character(text[index - 2 : index - 1])


@lru_cache(1 << 12)
def _is_word_character(character: str) -> bool:
    """Return whether `character`, which may be "", is a letter or mark of a script that delimits its words."""
    is_letter = bool(character) and unicodedata.category(character)[0] in "LM"
    return is_letter and get_script(character) not in _UNSPACED_SCRIPTS
