"""Hashes of a page's words, on which the model fits term weights for the input corpus."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from wherefrom.pages.features.clues.text import truncate_middle

Integer = TypeVar("Integer", bound=np.integer)

_HEAD_CHARACTERS = 3000
_TAIL_CHARACTERS = 1500
# A table for `bytes.translate` that maps every ASCII byte but the letters to 0.
_LETTER_TABLE = bytes(byte if byte > 127 or chr(byte).isalpha() else 0 for byte in range(256))
_PADDING = bytes(8)
_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


class Tokens(NamedTuple):
    """The words of a text, in their order. Each array has shape (n_tokens,).

    Attributes:
        letters: The lower-cased text in UTF-8, with a zero byte in place of each separator.
        starts: The offset of each word in `letters`.
        ends: The offset after each word.
        hashes: The 31-bit hash of each word.
    """

    letters: bytes
    starts: NDArray[np.integer]
    ends: NDArray[np.integer]
    hashes: NDArray[np.int32]

    @property
    def distinct_hashes(self) -> NDArray[np.int32]:
        """The sorted, distinct hashes."""
        return sort_unique(self.hashes.copy())


def hash_words(text: str) -> NDArray[np.int32]:
    """Return the sorted, distinct hashes of the words at both ends of `text`, of shape (n_words,)."""
    return tokenize_words(text).distinct_hashes


def tokenize_words(text: str) -> Tokens:
    """Return the lower-cased words at both ends of `text`.

    The hash is vectorized over the words. It mixes a word's length with its first, middle and last eight bytes.
    Hashes are stored in feature tables and models, so the function must not change.
    """
    sample = truncate_middle(text, _HEAD_CHARACTERS, _TAIL_CHARACTERS)
    encoded = sample.lower().encode(errors="replace")
    letters = _PADDING + encoded.translate(_LETTER_TABLE) + _PADDING

    is_letter = np.frombuffer(letters, np.uint8) != 0
    is_boundary = is_letter[1:] != is_letter[:-1]
    boundaries = is_boundary.nonzero()[0] + 1
    starts = boundaries[::2]
    ends = boundaries[1::2]
    lengths = (ends - starts).view(np.uint64)

    # `windows[offset]` is the eight bytes from `offset` on, as one integer.
    windows = np.ndarray(len(letters) - 7, "<u8", letters, strides=(1,))
    excess_bits = 64 - 8 * np.minimum(lengths, 8)  # the part of a window that lies outside a short word
    middle_starts = np.maximum((starts + ends - 8) >> 1, starts)
    first = windows[starts] << excess_bits
    middle = windows[middle_starts] << excess_bits
    last = windows[ends - 8] >> excess_bits

    mixed = (first + lengths) * _MULTIPLIERS[0] ^ middle * _MULTIPLIERS[1] ^ last * _MULTIPLIERS[2]
    hashes = (mixed * _MULTIPLIERS[0]) >> 33
    return Tokens(letters, starts, ends, hashes.astype(np.int32))


def sort_unique(values: NDArray[Integer]) -> NDArray[Integer]:
    """Return `np.unique(values)`, several times as fast. It sorts `values` in place."""
    values.sort()
    differs_from_previous = values[1:] != values[:-1]
    return np.concatenate([values[:1], values[1:][differs_from_previous]])
