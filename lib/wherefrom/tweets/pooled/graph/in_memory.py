"""The mention graph in one process. It equals the joins, whose shuffles copy the locations for each link."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.geo.words import Ints
from wherefrom.runtime.batching import align_batches_to_key, find_run_bounds, split_by_count
from wherefrom.tweets.pooled.graph.propagation import (
    NEIGHBOUR_COLUMNS,
    RELAYED_BYTE_COUNT,
    WEIGHTED_LOCATION,
    HandleLocations,
    aggregate_locations,
    collect_at_handles,
    receive_locations,
)
from wherefrom.tweets.pooled.graph.weights import weigh_links

_LINKS_PER_BATCH = 4000  # whose locations fit in the CPU cache


def propagate_in_memory(batches: Iterable[pa.RecordBatch], max_users: int) -> Iterator[pa.RecordBatch]:
    """Yield a row of `user` and `NEIGHBOUR_COLUMNS` for each user who receives a location.

    Args:
        batches: All rows of `USER_HANDLE_SCHEMA` with their `position_hash`, in any order.
        max_users: A handle of more users than this links none of them.
    """
    links = _build_links(batches, max_users)
    # Arrow's allocator retains freed memory, which NumPy cannot reuse, in this task or in the worker's later ones.
    pa.default_memory_pool().release_unused()
    if links is not None:
        yield from _propagate_both_hops(links)
    del links
    pa.default_memory_pool().release_unused()


def _propagate_both_hops(links: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    handle_order = np.argsort(links["handle"].to_numpy())
    positions = _collect_locations(_iter_handle_batches(links, handle_order))
    relays = pa.concat_batches(
        [_cut_to_relayed(_aggregate_locations(batch, positions)) for batch in _iter_user_batches(links)]
    )
    relayed = _collect_locations(_append_relays(batch, relays) for batch in _iter_handle_batches(links, handle_order))
    for batch in _iter_user_batches(links):
        # The first hop is computed again, since it can be three times the size of `relays`.
        first_hop = _aggregate_locations(batch, positions)["locations"]
        second_hop = _aggregate_locations(batch, relayed)["locations"]
        neighbours = pa.record_batch([batch["user"].unique(), first_hop, second_hop], ["user", *NEIGHBOUR_COLUMNS])
        yield neighbours.filter(pc.or_(first_hop.is_valid(), second_hop.is_valid()))


def _build_links(batches: Iterable[pa.RecordBatch], max_users: int) -> pa.RecordBatch | None:
    """Return the rows of `LINK_SCHEMA` with `handle_index` and `user_index`, sorted by user, or None for no row."""
    edge_batches = list(filter(len, batches))
    if not edge_batches:
        return None
    edges = pa.concat_batches(edge_batches)
    edge_batches.clear()
    edges = _deduplicate_edges(edges)
    edges = _select_shared_edges(edges, max_users)
    if not len(edges):
        return None
    edges = edges.take(np.argsort(edges["user"].to_numpy()))
    links = pa.concat_batches(list(weigh_links(_iter_user_batches(edges))))
    for name in ("handle", "user"):
        _, indices = np.unique(links[name].to_numpy(), return_inverse=True)
        links = links.append_column(f"{name}_index", indices)
    return links


def _deduplicate_edges(edges: pa.RecordBatch) -> pa.RecordBatch:
    """Return each pair of a handle and a user, sorted, with its highest weight and its position of the lowest hash."""
    edges = edges.sort_by([(name, "ascending") for name in ("handle", "user", "position_hash")])  # nulls are last
    is_start = np.zeros(len(edges) + 1, bool)
    for name in ("handle", "user"):
        is_start[find_run_bounds(edges[name])] = True
    starts = np.flatnonzero(is_start[:-1])
    weights = np.maximum.reduceat(edges["weight"].to_numpy(), starts)
    return edges.drop_columns(["weight", "position_hash"]).take(starts).append_column("weight", weights)


def _select_shared_edges(edges: pa.RecordBatch, max_users: int) -> pa.RecordBatch:
    """Return the `edges`, sorted by handle, of the handles that link users, with `user_count` and `total_weight`."""
    bounds = find_run_bounds(edges["handle"])
    user_counts = np.diff(bounds)
    total_weights = np.add.reduceat(edges["weight"].to_numpy(), bounds[:-1], dtype=float)
    is_shared = (user_counts >= 2) & (user_counts <= max_users)
    edges = edges.append_column("user_count", user_counts.repeat(user_counts))
    edges = edges.append_column("total_weight", total_weights.repeat(user_counts))
    return edges.filter(is_shared.repeat(user_counts))


def _iter_user_batches(links: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    batches = (links[rows] for rows in split_by_count(len(links), _LINKS_PER_BATCH))
    return align_batches_to_key(batches, "user")


def _iter_handle_batches(links: pa.RecordBatch, handle_order: Ints) -> Iterator[pa.RecordBatch]:
    batches = (links.take(handle_order[rows]) for rows in split_by_count(len(links), _LINKS_PER_BATCH))
    return align_batches_to_key(batches, "handle")


def _collect_locations(by_handle: Iterable[pa.RecordBatch]) -> HandleLocations:
    location_counts = []
    location_bytes = bytearray()  # grows in place, where a concatenation would double the memory
    for links in by_handle:
        handle_indices = links["handle_index"].to_numpy()
        counts, locations = collect_at_handles(links, handle_indices - handle_indices[0])
        location_counts.append(counts)
        location_bytes += locations.tobytes()
    return HandleLocations.from_counts(
        np.concatenate(location_counts), np.frombuffer(location_bytes, WEIGHTED_LOCATION)
    )


def _aggregate_locations(links: pa.RecordBatch, sent: HandleLocations) -> pa.RecordBatch:
    """Return `locations` and `total_weight` for each user of `links`, in order. They are null if there are none."""
    users, user_of_link = np.unique(links["user"].to_numpy(), return_inverse=True)
    receivers, locations = receive_locations(links, links["handle_index"].to_numpy(), sent)
    aggregates = aggregate_locations(users, user_of_link[receivers], locations)
    return aggregates.drop_columns("user").take(pc.index_in(users, aggregates["user"]))


def _cut_to_relayed(aggregates: pa.RecordBatch) -> pa.RecordBatch:
    locations = pc.binary_slice(aggregates["locations"], 0, RELAYED_BYTE_COUNT)
    return aggregates.drop_columns("locations").append_column("locations", locations)


def _append_relays(links: pa.RecordBatch, relays: pa.RecordBatch) -> pa.RecordBatch:
    for name in relays.schema.names:
        links = links.append_column(name, relays[name].take(links["user_index"]))
    return links
