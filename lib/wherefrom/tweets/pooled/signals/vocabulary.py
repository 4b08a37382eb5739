"""The hashed terms that a signal has weights for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from wherefrom.geo.words import Ints
from wherefrom.tweets.pooled.signals.hashing import BUCKET_BITS

# The bitmap has 64 buckets in each block.
_BLOCK_SHIFT = 6
_LAST_BIT = 63


@dataclass(frozen=True)
class HashedVocabulary:
    """A mapping from buckets to consecutive columns.

    Attributes:
        buckets: The bucket of each column, in ascending order, of shape (n_terms,).
    """

    buckets: Ints

    @classmethod
    def select_most_frequent(cls, counts: csr_array, max_terms: int, min_users: int) -> tuple[Self, Ints]:
        """Return the vocabulary of the terms with the most users, and their user frequencies, of shape (n_terms,).

        Args:
            counts: Term counts of shape (n_users, n_buckets).
            max_terms: The limit on the size of the vocabulary.
            min_users: The user frequency that a term needs.
        """
        buckets, user_frequencies = np.unique(counts.indices, return_counts=True)
        term_count = min(max_terms, np.count_nonzero(user_frequencies >= min_users))
        selected = np.sort(np.argsort(-user_frequencies, kind="stable")[:term_count])
        return cls(buckets[selected]), user_frequencies[selected]

    def find_buckets(self, buckets: Ints) -> tuple[Ints, Ints]:
        """Return the indices of those of `buckets` that are in the vocabulary, and their columns."""
        blocks, block_offsets = self._bitmap
        # The shift drops the bits after a bucket's own, which becomes the sign bit.
        leading_bits = blocks.take(buckets >> _BLOCK_SHIFT) << (_LAST_BIT - (buckets & _LAST_BIT)).astype(np.uint64)
        indices = np.flatnonzero(leading_bits.view(np.int64) < 0)
        columns = block_offsets.take(buckets[indices] >> _BLOCK_SHIFT) + np.bitwise_count(leading_bits[indices]) - 1
        return indices, columns

    def select_columns(self, counts: csr_array) -> csr_array:
        """Return the vocabulary's columns of `counts`: from shape (n_users, n_buckets) to (n_users, n_terms)."""
        indices, columns = self.find_buckets(counts.indices)
        indptr = np.searchsorted(indices, counts.indptr).astype(np.int32)
        return csr_array((counts.data[indices], columns, indptr), (counts.shape[0], len(self.buckets)))

    @cached_property
    def _bitmap(self) -> tuple[NDArray[np.uint64], NDArray[np.int32]]:
        """A bit for each bucket, and the count of set bits before each block. It is compact: a model has dozens."""
        blocks = np.zeros(1 << (BUCKET_BITS - _BLOCK_SHIFT), np.uint64)
        bits = np.uint64(1) << (self.buckets & _LAST_BIT).astype(np.uint64)
        np.bitwise_or.at(blocks, self.buckets >> _BLOCK_SHIFT, bits)
        return blocks, np.cumsum(np.append(0, np.bitwise_count(blocks)), dtype=np.int32)

    def __getstate__(self) -> dict[str, Ints]:
        return {"buckets": self.buckets}  # without the bitmap
