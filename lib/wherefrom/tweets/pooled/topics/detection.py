"""Detect the terms that a corpus was collected by: a few terms, rare elsewhere, of which most users wrote one."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from wherefrom.geo.gazetteer import CODE, MAIN_NAME, load_gazetteer
from wherefrom.geo.sphere import Floats
from wherefrom.geo.words import Ints, Keys, Words, hash_names
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.tweets.pooled.batch import UserBatch
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.serialization import load_builtin_locator
from wherefrom.tweets.pooled.signals.countries import CountryClassifier
from wherefrom.tweets.pooled.signals.hashing import to_buckets
from wherefrom.tweets.pooled.signals.roles import find_check_in_words, get_line_indices
from wherefrom.tweets.pooled.topics.redaction import Topic, hash_lines

_PARAMETERS = HYPERPARAMETERS.topics
_UNSPACED_TERM_LENGTHS = (2, 3, 4)
_MAX_COMPARED_SPELLINGS = 200
_STEM_LENGTH = 5  # the characters that the inflected forms of a word share
_HANGUL_STEM_LENGTH = 2  # each character is a syllable
_FIRST_CJK_CODE_POINT = 0x3000  # the unspaced scripts before it, such as Thai, have a letter for each sound
_SPACE = ord(" ")
_RETWEET_KEY = hash_names(["RT"])


class _Spans(NamedTuple):
    """Occurrences of possible terms. All arrays have shape (n_spans,).

    Attributes:
        starts: The index of the first word.
        stops: The index after the last word.
        is_proper: Whether it is written as a hashtag or a proper name.
    """

    starts: Ints
    stops: Ints
    is_proper: Mask


def fit_topic(users: pa.Table, topic: Topic | None = None) -> Topic:
    """Return the topic of a corpus, which has no terms if the corpus was not collected by keyword.

    Args:
        users: A sample of its prepared documents, in an order independent of their content.
        topic: The terms that it was collected by, or None to detect them.
    """
    texts = pc.utf8_slice_codeunits(users["text"].fill_null(""), 0, _PARAMETERS.max_text_length)
    users = users.set_column(users.schema.get_field_index("text"), "text", texts)
    users = users.filter(pc.not_equal(texts, ""))[: _PARAMETERS.max_users].combine_chunks()
    if len(users) < _PARAMETERS.min_users:
        return topic or Topic()

    batch = UserBatch(users)
    words = batch.post_words
    spans = _list_spans(batch)
    keys, term_of_span = np.unique(words.hash_spans(spans.starts, spans.stops), return_inverse=True)
    coordinates = (words.text_index[spans.starts], term_of_span)
    has_term = csr_array((np.ones(len(term_of_span)), coordinates), (len(users), len(keys))).sign()
    user_shares = has_term.sum(axis=0) / len(users)
    background_shares = _get_background_shares(keys)
    is_unusual = user_shares >= _PARAMETERS.min_lift * background_shares
    is_frequent = is_unusual & (user_shares >= _get_min_share(len(users)))

    if topic is None:
        is_proper = np.bincount(term_of_span, spans.is_proper, len(keys)) >= np.bincount(term_of_span) / 3
        # The function words of a language that is rare elsewhere are unusual too, but fewer users write them.
        is_eligible = is_unusual & (is_proper | (user_shares >= _PARAMETERS.min_common_term_share))
        letter_counts = np.zeros(len(keys))
        letter_counts[term_of_span] = words.letters_before[spans.stops] - words.letters_before[spans.starts]
        terms = _select_covering_terms(has_term, np.flatnonzero(is_eligible), letter_counts)
        # In timelines, a few ordinary words cover many users too, but few of their posts.
        line_coverage = _compute_line_coverage(words, spans.starts[np.isin(term_of_span, terms)])
        top_share = user_shares[terms].max(initial=0)
        is_covering = line_coverage >= _PARAMETERS.min_line_coverage and top_share >= _PARAMETERS.min_top_term_share
        if not is_covering and top_share < _PARAMETERS.min_dominant_term_share:
            forms = _find_inflected_forms(words, spans, term_of_span, has_term, background_shares)
            is_frequent[forms] = True
            terms = [form for form in forms if user_shares[form] >= _get_min_share(len(users))]
        topic = Topic.from_terms([_find_usual_spelling(words, spans, term_of_span == term) for term in terms])
    if not topic.terms:
        return topic
    return replace(topic, frequent_word_keys=keys[is_frequent], shared_line_keys=_find_shared_lines(users))


def _get_min_share(user_count: int) -> float:
    return max(_PARAMETERS.min_term_share, _PARAMETERS.min_term_users / user_count)


def _list_spans(batch: UserBatch) -> _Spans:
    """Return the words, hashtags, place names and short runs of unspaced scripts that are outside check-ins."""
    words = batch.post_words
    span_lists = [_list_words(words), _list_place_names(words), *_list_runs(words)]
    spans = _Spans(*map(np.concatenate, zip(*span_lists, strict=True)))
    is_outside = ~find_check_in_words(batch)[spans.starts]
    is_unspaced_alphabet = words.is_unspaced_script & (words.characters[words.start] < _FIRST_CJK_CODE_POINT)
    is_syllable = is_unspaced_alphabet[spans.starts] & (spans.stops - spans.starts < _PARAMETERS.min_word_length)
    return _Spans._make(values[is_outside & ~is_syllable] for values in spans)


def _list_words(words: Words) -> _Spans:
    """Return the long words, and acronyms such as NHS."""
    indices = np.arange(len(words))
    first_characters = words.characters[words.start].view("U1")
    is_capitalized = np.strings.isupper(first_characters)
    letter_counts = np.diff(words.letters_before)
    is_acronym = is_capitalized & (letter_counts > 1) & np.strings.isupper(words.characters[words.end - 1].view("U1"))
    is_acronym &= words.hash_spans(indices, indices + 1) != _RETWEET_KEY
    min_lengths = np.where(_is_hangul(words, indices), _HANGUL_STEM_LENGTH, _PARAMETERS.min_word_length)
    is_word = is_acronym | ((letter_counts >= min_lengths) & np.strings.isalpha(first_characters))
    # The first word of a sentence is capitalized, name or not.
    follows_word = np.append(False, words.start[1:] - words.end[:-1] == 1) & (
        words.characters[words.start - 1] == _SPACE
    )
    is_proper = is_acronym | (is_capitalized & follows_word)
    return _Spans(indices[is_word], indices[is_word] + 1, is_proper[is_word])


def _list_place_names(words: Words) -> _Spans:
    """Return the names of well-known places. In lower case they must be famous: "police" is a word, and a town."""
    gazetteer = load_gazetteer()
    names = gazetteer.find_names(words)
    candidates = gazetteer.candidate_offsets[names.name_index]
    letter_counts = words.letters_before[names.stop_word] - words.letters_before[names.start_word]
    is_lower_case = np.strings.islower(words.characters[words.start[names.start_word]].view("U1"))
    min_lengths = np.select([is_lower_case, words.is_unspaced_script[names.start_word]], [4, 2], default=3)
    well_known_population = HYPERPARAMETERS.toponyms.min_well_known_population
    min_populations = np.where(is_lower_case, _PARAMETERS.min_famous_population, well_known_population)
    is_name = (gazetteer.candidate_population[candidates] >= min_populations) & (letter_counts >= min_lengths)
    name_types = gazetteer.candidate_name_type[candidates]
    is_name &= np.where(is_lower_case, name_types == MAIN_NAME, name_types != CODE)
    return _Spans(names.start_word[is_name], names.stop_word[is_name], is_name[is_name])


def _list_runs(words: Words) -> list[_Spans]:
    """Return the hashtags, and the runs of a few letters in scripts without spaces."""
    indices = np.arange(len(words))
    gap_lengths = np.append(words.start[1:] - words.end[:-1], 2)
    is_joined = (gap_lengths == 0) | ((gap_lengths == 1) & (words.characters[words.end] == ord("_")))
    run_ends = np.flatnonzero(~is_joined)
    run_stops = run_ends[np.searchsorted(run_ends, indices)] + 1
    is_hashtag = words.characters[words.start - 1] == ord("#")
    span_lists = [_Spans(indices[is_hashtag], run_stops[is_hashtag], is_hashtag[is_hashtag])]
    for length in _UNSPACED_TERM_LENGTHS:
        starts = indices[words.is_unspaced_script & (indices + length <= run_stops)]
        span_lists.append(_Spans(starts, starts + length, np.zeros(len(starts), bool)))
    return span_lists


def _is_hangul(words: Words, indices: Ints) -> Mask:
    first_characters = words.characters[words.start[indices]]
    return (first_characters >= ord("가")) & (first_characters <= ord("힣"))


def _find_inflected_forms(
    words: Words, spans: _Spans, term_of_span: Ints, has_term: csr_array, background_shares: Floats
) -> list[int]:
    """Return the terms that start with one unusual stem, if nearly all users wrote one of them, and else none."""
    _, first_spans = np.unique(term_of_span, return_index=True)
    terms = np.flatnonzero(spans.stops[first_spans] - spans.starts[first_spans] == 1)
    if not len(terms):
        return []
    _, stem_of_term = np.unique(_extract_stems(words, spans.starts[first_spans[terms]]), return_inverse=True)
    is_form = csr_array((np.ones(len(terms)), (terms, stem_of_term)), (len(first_spans), stem_of_term.max() + 1))
    user_shares = (has_term @ is_form).sign().sum(axis=0) / has_term.shape[0]
    user_shares[user_shares < _PARAMETERS.min_lift * (background_shares @ is_form)] = 0
    stem = np.argmax(user_shares)
    forms: list[int] = terms[stem_of_term == stem].tolist()
    return forms if user_shares[stem] >= _PARAMETERS.min_common_term_share else []


def _extract_stems(words: Words, indices: Ints) -> NDArray[np.str_]:
    """Return the first characters of the words at `indices`, in lower case."""
    stem_lengths = np.where(_is_hangul(words, indices), _HANGUL_STEM_LENGTH, _STEM_LENGTH)
    stem_ends = np.minimum(words.start[indices] + stem_lengths, words.end[indices])
    positions = words.start[indices, None] + np.arange(_STEM_LENGTH)
    characters = words.characters.take(positions, mode="clip")
    characters[positions >= stem_ends[:, None]] = 0
    return np.strings.lower(characters.view(f"U{_STEM_LENGTH}")[:, 0])


def _compute_line_coverage(words: Words, term_starts: Ints) -> float:
    """Return the mean over users of the share of their lines that have one of the words at `term_starts`."""
    line_of_word = get_line_indices(words)
    lines, first_words = np.unique(line_of_word, return_index=True)
    user_of_line = words.text_index[first_words]
    line_weights = 1 / np.bincount(user_of_line)[user_of_line]
    has_term = np.isin(lines, line_of_word[term_starts])
    user_count = len(words.text_starts) - 1
    return float(line_weights[has_term].sum() / user_count)


def _get_background_shares(keys: Keys) -> Floats:
    """Return the share of the built-in classifier's training texts that have each word, or 0 for a rare word."""
    models = (model for models in load_builtin_locator().layers[0].models.values() for model in models)
    classifiers = (model for model in models if isinstance(model, CountryClassifier))
    classifier = max(classifiers, key=lambda model: len(model.idf))
    indices, columns = classifier.vocabulary.find_buckets(to_buckets(keys, type_index=0).astype(np.intp))
    shares = np.zeros(len(keys))
    shares[indices] = np.exp(1 - classifier.idf[columns].astype(float))
    return shares


def _select_covering_terms(has_term: csr_array, candidates: Ints, letter_counts: Floats) -> list[int]:
    """Greedily select the terms that cover the most users. Return none if together they cover few."""
    user_count = has_term.shape[0]
    has_candidate = has_term[:, candidates].tocsc()
    is_uncovered = np.ones(user_count)
    terms = []
    while len(candidates):
        gains = is_uncovered @ has_candidate
        if gains.max() < _get_min_share(user_count) * user_count:
            break
        # Of "Hong" and "Hong Kong", which the same users wrote, the longer is the term.
        is_near_best = gains >= _PARAMETERS.near_best_ratio * gains.max()
        best = np.argmax(is_near_best * (letter_counts[candidates] + gains / (user_count + 1)))
        terms.append(int(candidates[best]))
        is_uncovered[has_candidate[:, [best]].indices] = 0
    return terms if 1 - is_uncovered.mean() >= _PARAMETERS.min_coverage else []


def _find_usual_spelling(words: Words, spans: _Spans, is_term: Mask) -> str:
    spellings: Counter[str] = Counter()
    for index in np.flatnonzero(is_term)[:_MAX_COMPARED_SPELLINGS]:
        start = spans.starts[index]
        prefix = "#" if words.characters[words.start[start] - 1] == ord("#") else ""
        spellings[prefix + words.get_span_text(start, spans.stops[index])] += 1
    return max(sorted(spellings), key=spellings.__getitem__)


def _find_shared_lines(users: pa.Table) -> Keys:
    """Return the keys of the lines that many `users` wrote: retweets, and the templates of a campaign."""
    user_of_line = pc.list_parent_indices(pc.split_pattern(users["text"], "\n")).to_numpy()
    user_lines = np.unique(np.column_stack([hash_lines(users["text"]), user_of_line.astype(np.uint64)]), axis=0)
    keys, user_counts = np.unique(user_lines[:, 0], return_counts=True)
    min_user_count = max(_PARAMETERS.min_shared_line_share * len(users), _PARAMETERS.min_term_users)
    return keys[(user_counts >= min_user_count) & (keys != 0)]
