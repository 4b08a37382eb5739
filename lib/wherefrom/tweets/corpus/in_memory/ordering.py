"""Sort posts in `rules.POST_ORDER`, in Arrow."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wherefrom.tweets.corpus.in_memory.spark_hash import compute_xxhash64
from wherefrom.tweets.corpus.rules import EDITABLE_ID_PATTERN, HASHED_COLUMNS, POST_ORDER, SortKey


def sort_posts(posts: pa.Table) -> pa.Table:
    """Return `posts` with the users in the order of their first posts, and each user's posts in `POST_ORDER`."""
    order = [SortKey("user_index", False), *POST_ORDER]
    keys = _add_derived_keys(posts)
    # Hashing is slow, so it is limited to the posts that the preceding keys do not order.
    key_names = [key.name for key in order]
    preceding_order = order[: key_names.index("content_hash")]
    indices = _compute_sort_indices(keys, preceding_order)
    preceding_keys = keys.select([key.name for key in preceding_order])
    tied_indices = indices[_find_ties(preceding_keys.take(indices))]
    if len(tied_indices):
        hashes = np.zeros(len(posts), np.int64)
        hashes[tied_indices] = compute_xxhash64(posts.select(HASHED_COLUMNS).take(tied_indices).columns)
        indices = _compute_sort_indices(keys.append_column("content_hash", pa.array(hashes)), order)
    return posts.take(indices)


def _add_derived_keys(posts: pa.Table) -> pa.Table:
    serials = pc.replace_substring_regex(posts["post_id"], "(?s)^.*/", "")
    serial_lengths = pc.utf8_lpad(pc.binary_length(serials).cast(pa.string()), 4, "0")
    is_editable = pc.match_substring_regex(posts["post_id"], EDITABLE_ID_PATTERN).fill_null(True)
    derived_keys = {
        "user_index": pc.index_in(posts["user_id"], pc.unique(posts["user_id"])),
        "serial": pc.binary_join_element_wise(serial_lengths, serials, ""),
        "edit_time": pc.if_else(is_editable, posts["time"], None),
        "lacks_geotag": posts["lat"].is_null(),
        "text_size": pc.binary_length(posts["text"]),
    }
    for name, values in derived_keys.items():
        posts = posts.append_column(name, values)
    return posts


def _compute_sort_indices(keys: pa.Table, order: list[SortKey]) -> NDArray[np.uint64]:
    sort_keys = [(name, "descending" if is_descending else "ascending") for name, is_descending in order]
    return pc.sort_indices(keys, sort_keys).to_numpy()


def _find_ties(sorted_keys: pa.Table) -> NDArray[np.bool_]:
    """Return the mask of the rows that equal an adjacent row. Here a null equals a null."""
    equals_next = np.ones(max(len(sorted_keys) - 1, 0), bool)
    for column in sorted_keys.columns:
        are_both_null = pc.and_(column[:-1].is_null(), column[1:].is_null())
        equals_next &= pc.coalesce(pc.equal(column[:-1], column[1:]), are_both_null).to_numpy()
    is_tied = np.zeros(len(sorted_keys), bool)
    is_tied[:-1] |= equals_next
    is_tied[1:] |= equals_next
    return is_tied
