"""CBD's tokens: words, mentions, hashtags, emoticons, emoji and runs of punctuation."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces: their tokens are character bigrams.
_UNSPACED = r"\u0E00-\u0EFF\u1000-\u109F\u1780-\u17FF\u3040-\u30FF\u3400-\u9FFF"
_LETTERS = rf"[[_\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}\uFE0F]]++"
_WORD = rf"[@#]?{_LETTERS}(?:['’]{_LETTERS})?"
_EMOTICON = r"[:;=]['-]?[dpo3](?![a-z0-9])|<3"
_FLAG = r"[\U0001F1E6-\U0001F1FF]{2}"
_PUNCTUATION = r"[@#]|[[\p{P}\p{Sm}\p{Sc}\p{Sk}]--[@#]]++"
_TOKEN = "|".join([_WORD, _EMOTICON, _PUNCTUATION, _FLAG, r"\p{So}"])
# A URL matches without a group, and so is dropped.
_SCANNER = regex.compile(rf"https?://.+|([{_UNSPACED}]++)|({_TOKEN})", regex.VERSION1)
_ASCII_WORD = r"^[@#]?[0-9A-Za-z_]+$"
_MAX_CACHED_SEGMENT_LENGTH = 30
_CACHE_SIZE = 1 << 17


def tokenize_texts(texts: pa.Array | pa.ChunkedArray) -> pa.ListArray:
    """Return the list of tokens of each of `texts`, dictionary-encoded. A null has no tokens.

    Texts are split at whitespace into segments. Most segments recur, and each distinct one is tokenized once.
    """
    segments = pc.ascii_split_whitespace(pa.chunked_array(texts).combine_chunks().fill_null(""))
    encoded_segments = segments.values.dictionary_encode()
    tokens_by_segment = _tokenize_segments(encoded_segments.dictionary).take(encoded_segments.indices)
    text_offsets = tokens_by_segment.offsets.take(segments.offsets)
    return pa.ListArray.from_arrays(text_offsets, tokens_by_segment.values)


def _tokenize_segments(segments: pa.Array) -> pa.ListArray:
    """Return the tokens of each segment. An ASCII word is a single token, and is never converted to Python."""
    is_word = pc.match_substring_regex(segments, _ASCII_WORD).to_numpy(zero_copy_only=False)
    words = pc.ascii_lower(segments.filter(is_word))
    word_tokens = pa.ListArray.from_arrays(np.arange(len(words) + 1, dtype=np.int32), words)
    other_tokens = [
        _tokenize_segment_cached(segment) if len(segment) <= _MAX_CACHED_SEGMENT_LENGTH else _tokenize_segment(segment)
        for segment in segments.filter(~is_word).to_pylist()
    ]
    grouped_tokens = pa.concat_arrays([word_tokens, pa.array(other_tokens, word_tokens.type)])
    original_order = np.where(is_word, is_word.cumsum(), len(words) + (~is_word).cumsum()) - 1
    tokens = grouped_tokens.take(original_order)
    return pa.ListArray.from_arrays(tokens.offsets, tokens.values.dictionary_encode())


def _tokenize_segment(segment: str) -> tuple[str, ...]:
    tokens: list[str] = []
    for unspaced_run, token in _SCANNER.findall(segment.lower()):
        if token:
            tokens.append(token)
        elif unspaced_run:
            tokens += [unspaced_run[start : start + 2] for start in range(len(unspaced_run))]
    return tuple(tokens)


_tokenize_segment_cached = lru_cache(_CACHE_SIZE)(_tokenize_segment)
