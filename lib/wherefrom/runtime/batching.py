"""Split streams and arrays into batches of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Item = TypeVar("Item")


def group_by_size(
    items: Iterable[Item], get_size: Callable[[Item], int], max_size: int, max_count: int | None = None
) -> Iterator[list[Item]]:
    """Yield lists of consecutive items whose sizes sum to at most `max_size`.

    Args:
        items: The items, in order.
        get_size: Returns the size of one item. An item larger than `max_size` gets a list of its own.
        max_size: The limit on the sum of the sizes in a list.
        max_count: The limit on the length of a list, or None for no limit.
    """
    group: list[Item] = []
    group_size = 0
    for item in items:
        item_size = get_size(item)
        is_full = len(group) == max_count or group_size + item_size > max_size
        if group and is_full:
            yield group
            group = []
            group_size = 0
        group.append(item)
        group_size += item_size
    if group:
        yield group


def group_lazily(
    items: Iterator[Item], get_size: Callable[[Item], int], max_size: int, max_count: int
) -> Iterator[Iterator[Item]]:
    """Yield iterators over consecutive items. The caller must exhaust each before it takes the next.

    Unlike `group_by_size` it holds no item, so each is processed while it is still in the CPU cache.

    Args:
        items: The items, in order.
        get_size: Returns the size of one item.
        max_size: A group ends with the item that takes the sum of its sizes past this limit.
        max_count: The limit on the number of items in a group.
    """

    def iter_group(first_item: Item) -> Iterator[Item]:
        group_size = 0
        for item in chain([first_item], islice(items, max_count - 1)):
            yield item
            group_size += get_size(item)
            if group_size > max_size:
                return

    return map(iter_group, items)


def split_by_count(item_count: int, max_count: int) -> list[slice]:
    """Return consecutive slices of at most `max_count` items that cover `range(item_count)`."""
    return [slice(start, start + max_count) for start in range(0, item_count, max_count)]


def split_by_size(sizes: NDArray[np.integer], max_size: int) -> list[slice]:
    """Return consecutive slices that cover the items. Only its last item can take a slice past `max_size`.

    Args:
        sizes: The size of each item, of shape (n_items,).
        max_size: The target for the sum of the sizes in a slice.
    """
    offsets = sizes.cumsum() - sizes
    slice_indices = offsets // max_size
    is_start = np.diff(slice_indices, prepend=-1)
    starts = np.flatnonzero(is_start).tolist()
    stops = [*starts[1:], len(sizes)]
    return list(map(slice, starts, stops))


def get_text_sizes(texts: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """Return the size in bytes of each of `texts`, and 0 for a null, with shape (n_texts,)."""
    sizes = pc.binary_length(texts).fill_null(0)
    return np.asarray(sizes, np.int64)


def find_run_bounds(keys: pa.Array | pa.ChunkedArray) -> NDArray[np.intp]:
    """Return the index at which each run of equal `keys` starts, then `len(keys)`, with shape (n_runs + 1,).

    Args:
        keys: At least one key, and no null.
    """
    differs_from_previous = pc.not_equal(keys[1:], keys[:-1])
    later_starts = np.flatnonzero(np.asarray(differs_from_previous)) + 1
    return np.concatenate([[0], later_starts, [len(keys)]])


def align_batches_to_key(batches: Iterable[pa.RecordBatch], key_column: str) -> Iterator[pa.RecordBatch]:
    """Yield the same rows in batches that never split a run of equal values of `key_column`.

    Args:
        batches: Rows in which equal keys are adjacent. No key is null.
        key_column: The name of the column that holds the key.
    """
    pending: list[pa.RecordBatch] = []  # the last run, which the next batch may continue
    for batch in filter(len, batches):
        rows = pa.concat_batches([*pending, batch])
        last_run_start = int(find_run_bounds(rows[key_column])[-2])
        pending = [rows[last_run_start:]]
        if last_run_start:
            yield rows[:last_run_start]
    yield from pending
