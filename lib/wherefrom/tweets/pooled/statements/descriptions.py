"""Read descriptions and display names: the home that they state, their weaker hints, and what would mislead."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.geo.aliases import AliasType
from wherefrom.geo.places import COUNTRY, load_places
from wherefrom.tweets.pooled.statements.cues import (
    Role,
    Subject,
    classify_clause,
    classify_subject,
    fold_text,
    get_clause_before,
)
from wherefrom.tweets.pooled.statements.location_field import (
    HOME_ROLES,
    STATED_PRECISION,
    build_statement,
    resolve_code,
)
from wherefrom.tweets.pooled.statements.mentions import (
    Mention,
    Span,
    find_mentions,
    is_country,
    is_destination_of_redacted_move,
)
from wherefrom.tweets.pooled.statements.places import Statement, raise_country_probability

_UNIVERSITY_TYPES = (AliasType.UNIVERSITY, AliasType.UNIVERSITY_ACRONYM)
_PAST_CLAUSE_CLASSES = {"former", "alumnus"}
# Precisions, as measured on the descriptions of geotagged training users.
_AFFILIATION_PRECISION = 0.7
HINT_PRECISION = 0.5
_HINT_COUNTRY_PRECISION = 0.7
_ALUMNUS_PRECISION = 0.3

_PINNED_CODE = re.compile(r"[📍📌🏠🏡]\W{0,2}(\w{2,5}(?: \d\w{2})?)(?! ?\w)")
# A clause about a relative: "mom of a student", "my son is a nurse".
_RELATIVE = "(?:mom|mum|mother|dad|father|parent|wife|husband|spouse|son|daughter|kid|sister|brother|friend)s?"
_THIRD_PARTY = re.compile(
    rf"\b(?:(?:{_RELATIVE}|married|engaged) (?:of|to) (?:an?|(?:\w+ )?students)|my {_RELATIVE}"
    r"|(?:madre|padre|mae|pai) de u[nm]a?)\b(?!.*(?: and |&))"
)
# It follows a country that need not be the home: "Kenya coffee lover".
_PASTIME = re.compile(r" \w+ (?:lover|fan|enthusiast|addict|nerd|geek|buff|junkie|aficionado|collector)s?\b", re.I)
# Before it, a country of a foreign deployment is where the user served: "Iraq and Kuwait veteran".
_VETERAN = re.compile(r"(?:(?:/| and | & )\w+)? vet(?:eran)?\b", re.I)
_DEPLOYMENT_COUNTRIES = ("AF", "BA", "IQ", "KR", "KW", "PA", "SO", "VN", "XK")
_MISLEADING_PHRASE = re.compile(
    r"#(?:i|we)?(?:stand_?with|free|save|pray_?(?:4|for)|slava|sos|handsoff|boycott|support|ceasefire)\w+"
    r"|\bslava ukra\w+"
    r"|\b(?:learning|studying|aprendiendo|aprendendo) \w+(?:ese|ish|ian|ean|rench|erman|abic|és|ês)\b",
    re.IGNORECASE,
)
# Without a mention, only a text with one of these says anything.
_MARKER_PATTERN = "(?i)#|slava|learning|studying|aprend|[📍📌🏠🏡🇦-🇿]"
_FLAG = re.compile("[\U0001f1e6-\U0001f1ff]{2}")
# The flags that are shown mostly in solidarity, and the letters that those who live there would write.
_SOLIDARITY_FLAGS = {"🇺🇦": re.compile("[а-я]"), "🇵🇸": re.compile("[ء-ي]"), "🇮🇱": re.compile("[א-ת]")}
_MAX_CODE_LENGTH = 2
_MAX_FLAG_GAP = 2  # characters between a topic and its flag


class ProfileText(NamedTuple):
    """What a description or a display name says.

    Attributes:
        home: Its statement of home, or None.
        hints: Its weaker evidence, such as teams.
        home_spans: The spans that state a home.
        misleading_spans: The spans that name a former home or a topic.
    """

    home: Statement | None
    hints: list[Statement]
    home_spans: list[Span]
    misleading_spans: list[Span]


def read_profile_texts(source: str, texts: Sequence[str]) -> dict[int, ProfileText]:
    """Return what each of `texts` says, by index, if it says anything. `source` is the name of their column."""
    mentions_by_text = find_mentions(texts)
    has_marker = pc.match_substring_regex(pa.array(texts, pa.string()), _MARKER_PATTERN)
    indices = sorted({*mentions_by_text, *pc.indices_nonzero(has_marker).to_pylist()})
    profile_texts = {
        index: _read_profile_text(source, texts[index], mentions_by_text.get(index, [])) for index in indices
    }
    return {index: profile_text for index, profile_text in profile_texts.items() if any(profile_text)}


def _read_profile_text(source: str, text: str, mentions: list[Mention]) -> ProfileText:
    misleading_spans = [match.span() for match in _MISLEADING_PHRASE.finditer(text)]
    home = None
    home_spans = []
    if mentions:
        folded_text = fold_text(text)
        mentions = [
            item for item in mentions if not any(start <= item.start < stop for start, stop in misleading_spans)
        ]
        for homes, precision in _iter_home_groups(source, folded_text, mentions):
            home_spans += [(item.cue.start, item.cue.stop) for item in homes]
            home = home or build_statement(source, text, homes, precision)
        # `hide_stated_homes` reads texts that have lost their former homes.
        home_spans += [(item.start, item.stop) for item in mentions if is_destination_of_redacted_move(text, item)]
    for code_match in _PINNED_CODE.finditer(text):
        if probabilities := resolve_code(code_match[1]):
            home = home or Statement(source, code_match[0], "", probabilities)
            home_spans.append(code_match.span())

    misleading_spans += [(item.start, item.stop) for item in mentions if _is_misleading(text, item, home is not None)]
    misleading_spans += list(_find_misleading_flags(text, misleading_spans, home_spans))
    used_spans = (*home_spans, *misleading_spans)
    other_mentions = [item for item in mentions if not any(start <= item.start < stop for start, stop in used_spans)]
    hints = [_build_hint(source, text, mention) for mention in other_mentions if mention.is_hint]
    # As a name in the description, such a country would get a far higher probability than its precision.
    for mention in [item for item in other_mentions if _is_country_of_other_subject(text, item)]:
        probabilities = {mention.candidates[0]: _HINT_COUNTRY_PRECISION}
        hints.append(Statement(source, text[mention.start : mention.stop], "", probabilities))
        misleading_spans.append((mention.start, mention.stop))
    # The gazetteer would take "upstate New York" for the city.
    misleading_spans += [(item.start, item.stop) for item in mentions if item.shares and item.alias_type is None]
    return ProfileText(home, hints, home_spans, misleading_spans)


def _iter_home_groups(source: str, text: str, mentions: list[Mention]) -> Iterator[tuple[list[Mention], float]]:
    """Yield the mentions that state a home in the folded `text`, in groups from the most explicit to the least."""
    places = [item for item in mentions if item.alias_type not in (AliasType.TEAM, *_UNIVERSITY_TYPES)]
    non_teams = [item for item in mentions if item.alias_type != AliasType.TEAM]
    groups: list[tuple[list[Mention], float]] = [
        ([item for item in non_teams if item.cue.role in HOME_ROLES], STATED_PRECISION),
        ([item for item in places if _is_locative_home(text, item)], STATED_PRECISION),
        ([item for item in places if source == "description" and _is_address(text, item)], STATED_PRECISION),
        ([item for item in mentions if _is_affiliation(text, item)][:1], _AFFILIATION_PRECISION),
    ]
    return (group for group in groups if group[0])


def _is_locative_home(text: str, mention: Mention) -> bool:
    """A country is so often a topic that only a person, and no organization, is at home "in" it."""
    if mention.cue.role != Role.LOCATIVE or mention.alias_type == AliasType.WORLD_REGION:
        return False
    subject = classify_subject(text, mention.cue.start)
    if subject == Subject.OTHER or _is_about_third_party(text, mention):
        return False
    if subject == Subject.PERSON or not is_country(mention):
        return True
    return subject == Subject.IMPLICIT and not _is_code(mention)  # "EN-ES" is a pair of languages


def _is_country_of_other_subject(text: str, mention: Mention) -> bool:
    """Return whether `mention` is a country in a clause such as "winter in Kenya" or "Kenya coffee lover"."""
    if mention.cue.role not in (Role.LOCATIVE, Role.NONE) or mention.shares or _is_code(mention):
        return False
    if load_places().kind[mention.candidates[0]] != COUNTRY:  # the most populous candidate
        return False
    if mention.cue.role == Role.NONE:
        return _PASTIME.match(text, mention.stop) is not None
    return classify_subject(fold_text(text), mention.cue.start) == Subject.OTHER


def _is_code(mention: Mention) -> bool:
    return mention.stop - mention.start <= _MAX_CODE_LENGTH


def _is_about_third_party(text: str, mention: Mention) -> bool:
    return _THIRD_PARTY.search(get_clause_before(text, mention.cue.start)) is not None


def _is_address(text: str, mention: Mention) -> bool:
    if not mention.is_qualified or mention.cue.role != Role.NONE or is_country(mention):
        return False
    is_present = classify_clause(text, mention.start).isdisjoint((Role.TOPIC, Role.FORMER))
    return is_present and not _FLAG.search(text, mention.start, mention.stop)


def _is_affiliation(text: str, mention: Mention) -> bool:
    if mention.alias_type not in _UNIVERSITY_TYPES or mention.cue.role in (Role.FAN, Role.FORMER, Role.ORIGIN):
        return False
    context = _classify_university_clause(text, mention)
    return "affiliation" in context and not context & _PAST_CLAUSE_CLASSES and not _is_about_third_party(text, mention)


def _classify_university_clause(text: str, mention: Mention) -> set[str]:
    clause = (
        text.replace(",", " ").replace("grad student", "     student").replace("graduate student", "         student")
    )
    return classify_clause(clause, mention.cue.stop, following_word_count=3)


def _is_misleading(text: str, mention: Mention, has_home: bool) -> bool:
    """A town's fans often live there, and so do its natives, unless they state another home."""
    role = mention.cue.role
    if mention.alias_type in _UNIVERSITY_TYPES and _is_about_third_party(fold_text(text), mention):
        return True
    if role == Role.NONE and is_country(mention) and not _FLAG.match(text, mention.start):
        return _is_place_of_service(text, mention) or Role.TOPIC in classify_clause(fold_text(text), mention.start)
    if role == Role.FAN:
        return is_country(mention)
    is_past_home = role == Role.FORMER or (role == Role.ORIGIN and has_home)
    has_supporters = mention.alias_type in (AliasType.TEAM, *_UNIVERSITY_TYPES)
    return (role == Role.TOPIC and not has_supporters) or (is_past_home and mention.alias_type != AliasType.TEAM)


def _is_place_of_service(text: str, mention: Mention) -> bool:
    if not _VETERAN.match(text, mention.stop):
        return False
    return load_places().country[mention.candidates[0]] in _DEPLOYMENT_COUNTRIES


def _find_misleading_flags(text: str, topic_spans: list[Span], home_spans: list[Span]) -> Iterator[Span]:
    for flag in _FLAG.finditer(text):
        is_beside_topic = any(
            start - _MAX_FLAG_GAP <= flag.end() and flag.start() <= stop + _MAX_FLAG_GAP for start, stop in topic_spans
        )
        is_solidarity = flag[0] in _SOLIDARITY_FLAGS and not _SOLIDARITY_FLAGS[flag[0]].search(text)
        is_home = any(start <= flag.start() < stop for start, stop in home_spans)
        if (is_beside_topic or is_solidarity) and not is_home:
            yield flag.span()


def _build_hint(source: str, text: str, mention: Mention) -> Statement:
    clause_classes = _classify_university_clause(fold_text(text), mention)
    is_past = mention.cue.role == Role.ORIGIN or clause_classes & _PAST_CLAUSE_CLASSES
    hint = build_statement(source, text, [mention], _ALUMNUS_PRECISION if is_past else HINT_PRECISION)
    return hint._replace(probabilities=raise_country_probability(hint.probabilities, _HINT_COUNTRY_PRECISION))
