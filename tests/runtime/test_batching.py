"""Property tests: every batcher returns all items in order, within its limits."""

from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from wherefrom.runtime.batching import (
    align_batches_to_key,
    get_text_sizes,
    group_by_size,
    group_lazily,
    split_by_count,
    split_by_size,
)

SIZES = st.lists(st.integers(0, 20), max_size=40)
LIMITS = st.integers(1, 30)


@given(SIZES, LIMITS, LIMITS)
def test_group_by_size_fills_each_group_up_to_its_limits(sizes, max_size, max_count):
    groups = list(group_by_size(sizes, int, max_size, max_count))
    assert list(chain(*groups)) == sizes
    for group in groups:
        assert 0 < len(group) <= max_count
        assert sum(group) <= max_size or len(group) == 1
    for group, next_group in pairwise(groups):
        assert len(group) == max_count or sum(group) + next_group[0] > max_size


@given(SIZES, LIMITS, LIMITS)
def test_group_lazily_exceeds_max_size_by_one_item_at_most(sizes, max_size, max_count):
    groups = [list(group) for group in group_lazily(iter(sizes), int, max_size, max_count)]
    assert list(chain(*groups)) == sizes
    for group in groups:
        assert 0 < len(group) <= max_count
        assert sum(group[:-1]) <= max_size


@given(SIZES, LIMITS)
def test_split_by_size_exceeds_max_size_by_one_item_at_most(sizes, max_size):
    groups = [sizes[indices] for indices in split_by_size(np.array(sizes, int), max_size)]
    assert list(chain(*groups)) == sizes
    assert all(sum(group[:-1]) < max_size for group in groups)


def test_split_by_count_leaves_the_remainder_to_the_last_slice():
    assert ["abcde"[indices] for indices in split_by_count(5, 2)] == ["ab", "cd", "e"]
    assert split_by_count(0, 2) == []


def test_text_sizes_count_bytes():
    assert get_text_sizes(pa.array(["é", None, "abc"])).tolist() == [2, 0, 3]


@given(st.lists(st.integers(0, 5), max_size=30).map(sorted), LIMITS)
def test_aligned_batches_share_no_key(keys, batch_size):
    rows = pa.record_batch({"key": pa.array(keys, pa.int64())})
    batches = [rows[indices] for indices in split_by_count(len(keys), batch_size)]
    groups = [batch["key"].to_pylist() for batch in align_batches_to_key(batches, "key")]
    assert list(chain(*groups)) == keys
    assert all(group[-1] != next_group[0] for group, next_group in pairwise(groups))
