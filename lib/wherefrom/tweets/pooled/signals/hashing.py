"""Extract hashed terms from texts. Hashing needs no vocabulary, and a model then stores no word."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from wherefrom.geo.words import Ints, Keys, Words, encode_code_points
from wherefrom.modeling.tfidf import build_count_matrix
from wherefrom.tweets.pooled.batch import UserBatch

# These define the hash, and so the buckets in stored models. They are not hyperparameters.
BUCKET_BITS = 22
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Terms(NamedTuple):
    """Occurrences of terms of one type, such as words or bigrams.

    Attributes:
        rows: The index of each occurrence's text, of shape (n_occurrences,).
        hashes: The 64-bit hash of each occurrence, of shape (n_occurrences,).
    """

    rows: Ints
    hashes: Keys


# Extracts the terms that a signal reads. The index of each `Terms` in the list is part of the hash.
TermField = Callable[[UserBatch], list[Terms]]


def count_terms(batch: UserBatch, field: TermField) -> csr_array:
    """Return the counts of the terms of `field` in `batch`, with shape (n_users, n_buckets). The batch caches them."""

    def build_counts() -> csr_array:
        term_types = field(batch)
        rows = np.concatenate([terms.rows for terms in term_types])
        buckets = np.concatenate([to_buckets(terms.hashes, index) for index, terms in enumerate(term_types)])
        return build_count_matrix(rows, buckets, (len(batch), 1 << BUCKET_BITS))

    return batch.get_or_compute(field, build_counts)


def to_buckets(hashes: Keys, type_index: int) -> Keys:
    """Return the bucket of each of `hashes`, for the terms at `type_index` in the list of their field."""
    return (hashes + np.uint64(type_index)) * _HASH_MULTIPLIER >> np.uint64(64 - BUCKET_BITS)


def hash_words(words: Words) -> Terms:
    """Return each of `words` as a term."""
    indices = np.arange(len(words))
    return Terms(words.text_index, words.hash_spans(indices, indices + 1))


def hash_bigrams(words: Words, unspaced_only: bool = False) -> Terms:
    """Return each pair of adjacent `words` as a term; with `unspaced_only`, only in scripts without spaces."""
    starts_bigram = np.diff(words.text_index) == 0
    if unspaced_only:
        starts_bigram &= words.is_unspaced_script[1:]
    starts = np.flatnonzero(starts_bigram)
    return Terms(words.text_index[starts], words.hash_spans(starts, starts + 2))


def hash_whole_texts(words: Words) -> Terms:
    """Return all `words` of each text as one term."""
    starts = np.flatnonzero(np.diff(words.text_index, prepend=-1))
    stops = np.append(starts, len(words))[1:]
    return Terms(words.text_index[starts], words.hash_spans(starts, stops))


def hash_character_ngrams(texts: Sequence[str], sizes: Sequence[int]) -> list[Terms]:
    """Return the character n-grams of `texts`, accents and emoji included, for each of the ascending `sizes`."""
    padded_texts = [f" {text.lower()} " if text.strip() else "" for text in texts]
    code_points, text_starts = encode_code_points(padded_texts)
    rows = np.repeat(np.arange(len(texts)), np.diff(text_starts))
    characters = code_points[1:].astype(np.uint64)
    hashes = characters
    is_within_line = characters != ord("\n")
    ngrams = []
    for size in range(1, max(sizes) + 1):
        if size in sizes:
            ngrams.append(Terms(rows[: len(hashes)][is_within_line], hashes[is_within_line]))
        hashes = hashes[:-1] * _HASH_MULTIPLIER + characters[size:]
        is_within_line = is_within_line[:-1] & is_within_line[1:]
    return ngrams


def hash_tokens(texts: Sequence[str]) -> Terms:
    """Return each handle, host or code in `texts` as one term, in spite of its punctuation."""
    unpunctuated = [text.replace("_", "0").replace(".", "").replace("-", "") for text in texts]
    return hash_words(Words.from_texts(unpunctuated))


def hash_top_level_domains(host_lists: Sequence[str]) -> Terms:
    """Return the top-level domain of each host in the space-separated `host_lists` as a term."""
    return hash_tokens([_extract_top_level_domains(hosts) for hosts in host_lists])


def _extract_top_level_domains(hosts: str) -> str:
    return " ".join(host.rpartition(".")[2] for host in hosts.split() if "." in host)
