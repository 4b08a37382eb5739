"""Aggregate posts that are sorted by user into rows of the users table. Both engines run this Arrow code."""

import sys
from collections.abc import Iterable, Iterator
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wherefrom.geo.sphere import NEAR_KM, Floats, compute_haversine_km, find_medoid
from wherefrom.runtime.batching import group_lazily
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.tweets.corpus.rules import USER_FIELDS
from wherefrom.tweets.schema import DATE_ONLY_MS, POST_SCHEMA

DROP_REASONS = ("duplicate_post", "over_user_limit")
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
USER_SCHEMA = pa.schema(
    [
        POST_SCHEMA.field("user_id"),
        ("posts", pa.int64()),
        *map(POST_SCHEMA.field, ("lat", "lon", "text", "language", "links", *USER_FIELDS)),
        ("communities", pa.string()),
        ("hours", pa.string()),
        ("geotag_count", pa.int64()),  # of the geotags within 161 km of lat and lon
        POST_SCHEMA.field(PASSTHROUGH),
        ("history", pa.list_(pa.struct(list(POST_SCHEMA)[1:]))),
    ]
)

_MIN_BATCH_BYTES = 8 << 20
_OVER_LIMIT_INDEX = DROP_REASONS.index("over_user_limit")
_SEPARATORS = {"text": "\n", "language": " ", "links": " "}


def get_aggregated_schema(history: bool) -> pa.Schema:
    """Return `USER_SCHEMA` plus a count for each of `DROP_REASONS`. `history` says whether to include that column."""
    user_fields = [field for field in USER_SCHEMA if history or field.name != "history"]
    count_fields = [pa.field(reason, pa.int64()) for reason in DROP_REASONS]
    return pa.schema([*user_fields, *count_fields])


def aggregate_sorted_posts(
    batches: Iterable[pa.RecordBatch], max_posts_per_user: int, history: bool
) -> Iterator[pa.RecordBatch]:
    """Yield batches of `get_aggregated_schema(history)`, with a row for each user.

    Args:
        batches: Posts, with each user's adjacent and in `rules.POST_ORDER`. A missing column of `POST_SCHEMA` is null.
        max_posts_per_user: The limit on the posts of one user that are used, and so held in memory.
        history: Whether to list each user's posts in the column `history`.
    """
    schema = get_aggregated_schema(history)
    complete_batches = map(_add_missing_columns, batches)
    for posts, drop_counts in _select_posts_by_user(complete_batches, max_posts_per_user):
        user_columns = _build_user_columns(_sort_by_time(posts), history)
        count_columns = dict(zip(DROP_REASONS, drop_counts.T, strict=True))
        yield pa.record_batch(user_columns | count_columns, schema)


def _add_missing_columns(posts: pa.RecordBatch) -> pa.RecordBatch:
    names = set(posts.schema.names)
    columns = {}
    for field in POST_SCHEMA:
        columns[field.name] = posts[field.name] if field.name in names else pa.nulls(len(posts), field.type)
    return pa.record_batch(columns)


def _select_posts_by_user(
    batches: Iterator[pa.RecordBatch], max_posts_per_user: int
) -> Iterator[tuple[pa.RecordBatch, NDArray[np.int64]]]:
    """Yield the selected posts in batches that never split a user, each with drop counts of shape (n_users, 2).

    Unlike `align_batches_to_key` it carries over only the selected posts of a user, which bounds the memory.
    """
    pending: list[pa.RecordBatch] = []
    carried_counts = np.zeros(len(DROP_REASONS), np.int64)  # of the first user in `pending`
    for group in group_lazily(batches, attrgetter("nbytes"), _MIN_BATCH_BYTES - 1, sys.maxsize):
        carried_batch_count = len(pending)
        pending.extend(group)
        if sum(batch.nbytes for batch in pending[carried_batch_count:]) < _MIN_BATCH_BYTES:
            break  # the input has ended
        posts = pa.concat_batches(pending)
        is_selected, drop_counts, user_starts = _select_posts(posts, max_posts_per_user, carried_counts)
        last_start = user_starts[-1]
        if last_start:
            yield posts[:last_start].filter(is_selected[:last_start]), drop_counts[:-1]
        # The next batch may start with a duplicate of the last post, so that post is carried over even past the limit.
        carried_counts = drop_counts[-1]
        is_at_limit = is_selected[last_start:].sum() == max_posts_per_user
        if not is_selected[-1] and is_at_limit and carried_counts[_OVER_LIMIT_INDEX]:
            is_selected[-1] = True
            carried_counts[_OVER_LIMIT_INDEX] -= 1
        pending = [posts[last_start:].filter(is_selected[last_start:])]
    if any(map(len, pending)):
        posts = pa.concat_batches(pending)
        is_selected, drop_counts, _ = _select_posts(posts, max_posts_per_user, carried_counts)
        yield posts.filter(is_selected), drop_counts


def _select_posts(
    posts: pa.RecordBatch, max_posts_per_user: int, carried_counts: NDArray[np.int64]
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the mask of the posts to use, each user's drop counts, and the index of each user's first post."""
    is_user_start = ~_mark_repeated_values(posts["user_id"])
    user_starts = np.flatnonzero(is_user_start)
    user_indices = np.cumsum(is_user_start) - 1
    is_duplicate = _mark_repeated_values(posts["post_id"]) & ~is_user_start
    distinct_counts = np.cumsum(~is_duplicate)
    ranks_in_user = distinct_counts - distinct_counts[user_starts][user_indices]
    is_over_limit = ~is_duplicate & (ranks_in_user >= max_posts_per_user)
    is_dropped = np.column_stack([is_duplicate, is_over_limit])
    drop_counts = np.add.reduceat(is_dropped.astype(np.int64), user_starts)
    drop_counts[0] += carried_counts
    return ~is_duplicate & ~is_over_limit, drop_counts, user_starts


def _mark_repeated_values(values: pa.Array) -> NDArray[np.bool_]:
    """Return the mask of the values that equal the one before. A null equals nothing."""
    is_equal = pc.equal(values[1:], values[:-1]).fill_null(False)
    return np.append(False, is_equal.to_numpy(zero_copy_only=False))


def _sort_by_time(posts: pa.RecordBatch) -> pa.RecordBatch:
    """Put the newest post first for each user whose posts all have a time, since not all ids grow with time."""
    user_indices = np.cumsum(~_mark_repeated_values(posts["user_id"]))
    times = posts["time"].to_numpy(zero_copy_only=False)
    is_out_of_order = (np.diff(times) > 0) & (np.diff(user_indices) == 0)
    if not is_out_of_order.any():
        return posts
    user_lacks_time = np.bincount(user_indices, np.isnan(times)) > 0
    time_keys = np.where(user_lacks_time[user_indices], 0, -times)
    return posts.take(np.lexsort((time_keys, user_indices)))


def _build_user_columns(posts: pa.RecordBatch, history: bool) -> dict[str, pa.Array]:
    user_starts = np.flatnonzero(~_mark_repeated_values(posts["user_id"]))
    user_bounds = np.append(user_starts, len(posts)).astype(np.int32)
    columns = {name: posts[name].take(user_starts) for name in ("user_id", PASSTHROUGH)}
    columns["posts"] = np.diff(user_bounds).astype(np.int64)
    for name in USER_FIELDS:  # the newest post may be from a table that has no profile columns
        columns[name] = _take_first_valid(posts[name], user_starts)
    for name, separator in _SEPARATORS.items():
        columns[name] = _join_by_user(posts[name], user_bounds, separator)
    for name, values in (("communities", posts["community"]), ("hours", _format_utc_hours(posts["time"]))):
        joined_values = _join_by_user(values, user_bounds, " ")
        columns[name] = pc.if_else(pc.equal(joined_values, ""), None, joined_values)
    if history:
        post_structs = posts.drop_columns("user_id").to_struct_array()
        columns["history"] = pa.ListArray.from_arrays(user_bounds, post_structs)
    lat, lon = _find_user_medoids(posts, user_bounds).T
    columns["lat"] = pa.array(lat, from_pandas=True)
    columns["lon"] = pa.array(lon, from_pandas=True)
    post_lat, post_lon = (posts[axis].to_numpy(zero_copy_only=False) for axis in ("lat", "lon"))
    post_counts = np.diff(user_bounds)
    distances_km = compute_haversine_km(post_lat, post_lon, lat.repeat(post_counts), lon.repeat(post_counts))
    columns["geotag_count"] = np.add.reduceat(distances_km <= NEAR_KM, user_starts, dtype=np.int64)
    return columns


def _take_first_valid(values: pa.Array, user_starts: NDArray[np.intp]) -> pa.Array:
    """Return each user's first non-null value, or null."""
    is_valid = values.is_valid().to_numpy(zero_copy_only=False)
    valid_indices = np.where(is_valid, np.arange(len(values)), len(values))
    first_indices = np.minimum.reduceat(valid_indices, user_starts)
    return values.take(pa.array(first_indices, mask=first_indices == len(values)))


def _format_utc_hours(times: pa.Array) -> pa.Array:
    epoch_hours = pc.divide(times, HOUR_MS)
    midnight_hours = pc.multiply(pc.divide(epoch_hours, 24), 24)
    is_date_only = pc.equal(pc.subtract(times, pc.multiply(midnight_hours, HOUR_MS)), DATE_ONLY_MS)
    return pc.if_else(is_date_only, None, pc.subtract(epoch_hours, midnight_hours).cast(pa.string()))


def _join_by_user(values: pa.Array, user_bounds: NDArray[np.int32], separator: str) -> pa.Array:
    """Return each user's non-null `values`, joined by `separator`."""
    is_valid = values.is_valid().to_numpy(zero_copy_only=False)
    valid_offsets = np.append(0, np.cumsum(is_valid)).astype(np.int32)
    value_lists = pa.ListArray.from_arrays(valid_offsets[user_bounds], values.drop_null())
    return pc.binary_join(value_lists, separator)


def _find_user_medoids(posts: pa.RecordBatch, user_bounds: NDArray[np.int32]) -> Floats:
    """Return the medoid of each user's geotags, or NaN, with shape (n_users, 2)."""
    medoids = np.full((len(user_bounds) - 1, 2), np.nan)
    points = np.column_stack([posts[axis].to_numpy(zero_copy_only=False) for axis in ("lat", "lon")])
    is_geotagged = ~np.isnan(points[:, 0])
    points = points[is_geotagged]
    point_bounds = np.append(0, np.cumsum(is_geotagged))[user_bounds]
    geotagged_users = np.flatnonzero(np.diff(point_bounds))
    if not len(geotagged_users):
        return medoids
    point_starts = point_bounds[geotagged_users]
    medoids[geotagged_users] = points[point_starts]
    axis_varies = np.maximum.reduceat(points, point_starts) > np.minimum.reduceat(points, point_starts)
    for user_index in geotagged_users[axis_varies.any(axis=1)]:
        user_points = points[point_bounds[user_index] : point_bounds[user_index + 1]]
        medoids[user_index] = find_medoid(*user_points.T)
    return medoids
