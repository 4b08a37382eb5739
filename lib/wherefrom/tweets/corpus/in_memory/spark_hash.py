"""Spark's `xxhash64` function in NumPy, so that Arrow breaks ties and draws samples as Spark does.

Spark hashes each non-null value with XXH64, seeded with the hash of the values before it.
Reference: https://github.com/Cyan4973/xxHash/blob/dev/doc/xxhash_spec.md
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Words = NDArray[np.uint64]

_SPARK_SEED = 42
_PRIME_1 = np.uint64(0x9E3779B185EBCA87)
_PRIME_2 = np.uint64(0xC2B2AE3D27D4EB4F)
_PRIME_3 = np.uint64(0x165667B19E3779F9)
_PRIME_4 = np.uint64(0x85EBCA77C2B2AE63)
_PRIME_5 = np.uint64(0x27D4EB2F165667C5)
_STRIPE_BYTES = 32
# Added to the seed to initialize the four accumulators: PRIME_1 + PRIME_2, PRIME_2, 0 and -PRIME_1, modulo 2**64.
_ACCUMULATOR_OFFSETS = np.array([0x60EA27EEADC0B5D6, _PRIME_2, 0, 0x61C8864E7A143579], np.uint64)
_ACCUMULATOR_ROTATIONS = np.array([1, 7, 12, 18], np.uint64)


def compute_xxhash64(columns: Sequence[pa.Array | pa.ChunkedArray]) -> NDArray[np.int64]:
    """Return the hash of each row, with shape (n_rows,).

    Args:
        columns: At least one column of shape (n_rows,), of the type string, int32, int64 or float64.
    """
    hashes = np.full(len(columns[0]), _SPARK_SEED, np.uint64)
    for column in columns:
        if column.null_count < len(column):
            is_valid = np.asarray(column.is_valid())
            content, offsets = _get_bytes(column.drop_null())
            hashes[is_valid] = _hash_byte_ranges(content, offsets, hashes[is_valid])
    return hashes.view(np.int64)


def _get_bytes(values: pa.Array | pa.ChunkedArray) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the concatenated bytes of the non-null `values`, and their offsets, of shape (n_values + 1,)."""
    if pa.types.is_string(values.type):
        strings = pa.chunked_array(values if isinstance(values, pa.ChunkedArray) else [values])
        strings = strings.cast(pa.large_string()).combine_chunks()
        _, offset_buffer, content_buffer = strings.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset :][: len(strings) + 1]
        return np.frombuffer(content_buffer, np.uint8), offsets
    numbers = np.asarray(values) + 0  # -0.0 becomes 0.0, as in Spark
    return numbers.view(np.uint8), np.arange(len(numbers) + 1) * numbers.itemsize


def _hash_byte_ranges(content: NDArray[np.uint8], offsets: NDArray[np.int64], seeds: Words) -> Words:
    """Return the XXH64 of the bytes of `content` between each two consecutive `offsets`."""
    positions = offsets[:-1].copy()
    ends = offsets[1:]

    def read_words(rows: NDArray[np.intp], byte_count: int, dtype: str) -> Words:
        """Consume `byte_count` bytes of each of `rows`, and return them with shape (len(rows), n_words)."""
        chunks = content[positions[rows, None] + np.arange(byte_count)]
        positions[rows] += byte_count
        return chunks.view(dtype).astype(np.uint64)

    def find_rows_with(byte_count: int) -> NDArray[np.intp]:
        return np.flatnonzero(ends - positions >= byte_count)

    long_rows = find_rows_with(_STRIPE_BYTES)
    accumulators = seeds[:, None] + _ACCUMULATOR_OFFSETS
    rows = long_rows
    while len(rows):
        accumulators[rows] = _mix_words(accumulators[rows], read_words(rows, _STRIPE_BYTES, "<u8"))
        rows = rows[ends[rows] - positions[rows] >= _STRIPE_BYTES]
    hashes = seeds + _PRIME_5
    hashes[long_rows] = _merge_accumulators(accumulators[long_rows])
    hashes += np.diff(offsets).astype(np.uint64)

    while len(rows := find_rows_with(8)):
        words = _mix_words(np.uint64(0), read_words(rows, 8, "<u8")[:, 0])
        hashes[rows] = _rotate_left(hashes[rows] ^ words, 27) * _PRIME_1 + _PRIME_4
    while len(rows := find_rows_with(4)):
        words = read_words(rows, 4, "<u4")[:, 0] * _PRIME_1
        hashes[rows] = _rotate_left(hashes[rows] ^ words, 23) * _PRIME_2 + _PRIME_3
    while len(rows := find_rows_with(1)):
        words = read_words(rows, 1, "u1")[:, 0] * _PRIME_5
        hashes[rows] = _rotate_left(hashes[rows] ^ words, 11) * _PRIME_1

    hashes = (hashes ^ (hashes >> np.uint64(33))) * _PRIME_2
    hashes = (hashes ^ (hashes >> np.uint64(29))) * _PRIME_3
    return hashes ^ (hashes >> np.uint64(32))


def _merge_accumulators(accumulators: Words) -> Words:
    """Return one hash for each row of `accumulators`, of shape (n_rows, 4)."""
    hashes = _rotate_left(accumulators, _ACCUMULATOR_ROTATIONS).sum(axis=1)
    for accumulator in accumulators.T:
        hashes = (hashes ^ _mix_words(np.uint64(0), accumulator)) * _PRIME_1 + _PRIME_4
    return hashes


def _mix_words(accumulators: Words | np.uint64, words: Words) -> Words:
    """Return the specification's `round`."""
    return _rotate_left(accumulators + words * _PRIME_2, 31) * _PRIME_1


def _rotate_left(words: Words, bit_count: int | Words) -> Words:
    shifts = np.asarray(bit_count, np.uint64)
    return (words << shifts) | (words >> (np.uint64(64) - shifts))
