"""One hop of label propagation on Arrow batches. A row's weighted locations are packed into one binary value."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wherefrom.geo.gazetteer import expand_ranges
from wherefrom.geo.words import Ints
from wherefrom.modeling.sparse import build_sort_keys
from wherefrom.runtime.batching import align_batches_to_key
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS

_PARAMETERS = HYPERPARAMETERS.graph
_OUTPUT_SCHEMA = pa.schema([("user", pa.int64()), ("locations", pa.binary())])

# The locations at one hop and at two. These are also the stored names of the signals that read them.
NEIGHBOUR_COLUMNS = ("neighbours", "second_neighbours")
# `source` is the user whose position it is, and `via` the user who passed it on.
WEIGHTED_LOCATION = np.dtype(
    [("weight", "<f8"), ("source", "<i8"), ("via", "<i8"), ("lat", "<f8"), ("lon", "<f8"), ("via_is_located", "?")]
)

RELAYED_BYTE_COUNT = _PARAMETERS.max_relayed_locations * WEIGHTED_LOCATION.itemsize

Locations = NDArray[np.void]


class HandleLocations(NamedTuple):
    """The highest-weighted locations that the users of each handle send to it.

    Attributes:
        starts: The index of each handle's first location, of shape (n_handles,).
        stops: The index after each handle's last location, of shape (n_handles,).
        locations: The locations, of shape (n_locations,).
    """

    starts: Ints
    stops: Ints
    locations: Locations

    @classmethod
    def from_counts(cls, location_counts: Ints, locations: Locations) -> Self:
        """Return `locations`, which are sorted by handle, divided by the `location_counts` of the handles."""
        stops = np.cumsum(location_counts)
        return cls(stops - location_counts, stops, locations)


def propagate_through_handles(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield rows of `user` and `locations`: what each user receives through each of their handles.

    Args:
        batches: Links sorted by `handle`, with `user`, `receive_weight`, `send_weight`, `lat` and `lon`. Users send
            their `locations`, divided by `total_weight`, if the links have those columns, and else their own position.
    """
    for links in align_batches_to_key(batches, "handle"):
        _, handle_indices = np.unique(_get_column(links, "handle"), return_inverse=True)
        sent = HandleLocations.from_counts(*collect_at_handles(links, handle_indices))
        receivers, received = receive_locations(links, handle_indices, sent)
        if len(received):
            yield _pack_locations(_get_column(links, "user"), receivers, received)


def collect_at_handles(links: pa.RecordBatch, handle_indices: Ints) -> tuple[Ints, Locations]:
    """Return the arguments of `HandleLocations.from_counts`.

    Args:
        links: All links of some handles, as `propagate_through_handles` takes them.
        handle_indices: The index of each link's handle, counted from 0, of shape (n_links,).
    """
    senders, locations = _build_sent_locations(links)
    location_handles, locations = _select_top_locations(handle_indices[senders], locations)
    return np.bincount(location_handles, minlength=handle_indices[-1] + 1), locations


def receive_locations(links: pa.RecordBatch, handle_indices: Ints, sent: HandleLocations) -> tuple[Ints, Locations]:
    """Return the index of the link that receives each location, and the locations, both of shape (n_locations,).

    Args:
        links: Rows with `user` and `receive_weight`.
        handle_indices: The index in `sent` of each link's handle, of shape (n_links,).
        sent: The locations of the handles.
    """
    receivers, location_indices = expand_ranges(sent.starts[handle_indices], sent.stops[handle_indices])
    received = sent.locations.take(location_indices)
    received["weight"] *= _get_column(links, "receive_weight")[receivers]
    users = _get_column(links, "user")[receivers]
    foreign_indices = np.flatnonzero((received["source"] != users) & (received["via"] != users))
    return receivers[foreign_indices], received.take(foreign_indices)


def aggregate_locations(users: NDArray[np.int64], user_indices: Ints, locations: Locations) -> pa.RecordBatch:
    """Return the `user`, the highest-weighted `locations` and their `total_weight`, for each user who has any.

    Args:
        users: Distinct users, of shape (n_users,).
        user_indices: The index in `users` of each location's receiver, sorted, of shape (n_locations,).
        locations: The received locations, of shape (n_locations,).
    """
    user_indices, locations = _select_top_locations(user_indices, locations)
    total_weights = np.bincount(user_indices, locations["weight"]).astype(float)
    has_locations = np.bincount(user_indices) > 0
    return _pack_locations(users, user_indices, locations).append_column("total_weight", total_weights[has_locations])


def aggregate_at_users(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield one row for each user: the highest-weighted `locations` that they received, and their `total_weight`.

    Args:
        batches: The output of `propagate_through_handles`, sorted by `user`.
    """
    # The last user may continue in the next batch. Holding their aggregate, and not their rows, bounds the memory.
    pending: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        carried = [rows.select(_OUTPUT_SCHEMA.names) for rows in pending]
        received = pa.concat_batches([*carried, batch.cast(_OUTPUT_SCHEMA)])
        users, user_of_row = np.unique(received["user"].to_numpy(), return_inverse=True)
        rows, locations = unpack_locations(received["locations"])
        aggregates = aggregate_locations(users, user_of_row[rows], locations)
        if len(aggregates) > 1:
            yield aggregates[:-1]
        pending = [aggregates[-1:]]
    yield from pending


def unpack_locations(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, Locations]:
    """Return the row of each location in the binary `column`, and the locations, both of shape (n_locations,)."""
    values = column.fill_null(b"").to_pylist()
    location_counts = np.fromiter(map(len, values), np.intp, len(values)) // WEIGHTED_LOCATION.itemsize
    rows = np.repeat(np.arange(len(values)), location_counts)
    return rows, np.frombuffer(bytearray().join(values), WEIGHTED_LOCATION)


def _get_column(links: pa.RecordBatch, name: str) -> np.ndarray:
    return links[name].to_numpy(zero_copy_only=False)


def _build_sent_locations(links: pa.RecordBatch) -> tuple[Ints, Locations]:
    """Return the index of the link that sends each location, and the locations."""
    users = _get_column(links, "user")
    send_weights = _get_column(links, "send_weight")
    lat = _get_column(links, "lat")
    if "locations" in links.schema.names:
        senders, locations = unpack_locations(links["locations"])
        total_weights = 1 + np.nan_to_num(_get_column(links, "total_weight"))
        send_weights = send_weights / _round_mantissas(total_weights, _PARAMETERS.relay_steps_per_doubling)
    else:
        senders = np.flatnonzero(~np.isnan(lat))
        locations = np.ones(len(senders), WEIGHTED_LOCATION)
        locations["source"] = users[senders]
        locations["lat"] = lat[senders]
        locations["lon"] = _get_column(links, "lon")[senders]
    locations["weight"] *= send_weights[senders]
    locations["via"] = users[senders]
    locations["via_is_located"] = ~np.isnan(lat[senders])
    return senders, locations


def _round_mantissas(values: NDArray[np.floating], steps_per_doubling: int) -> NDArray[np.float64]:
    """Return the positive `values` rounded to `steps_per_doubling` equal steps between adjacent powers of 2."""
    mantissas, exponents = np.frexp(values)
    step = 0.5 / steps_per_doubling  # a mantissa is between 0.5 and 1
    return np.asarray(np.ldexp(np.rint(mantissas / step) * step, exponents), float)


def _pack_locations(users: NDArray[np.int64], user_indices: Ints, locations: Locations) -> pa.RecordBatch:
    """Return a row for each run of equal `user_indices`, which give each location's index in `users`."""
    starts = np.flatnonzero(np.diff(user_indices, prepend=-1))
    offsets = np.append(starts, len(user_indices)) * WEIGHTED_LOCATION.itemsize
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(locations.tobytes())]
    packed = pa.Array.from_buffers(pa.binary(), len(starts), buffers)
    return pa.record_batch({"user": users[user_indices[starts]], "locations": packed})


def _select_top_locations(groups: Ints, locations: Locations) -> tuple[Ints, Locations]:
    """Return at most `max_locations` of each of the sorted `groups`, by descending weight, with their groups."""
    # A fast sort by rounded weight leaves few locations for the slow sort, which breaks ties.
    rounded_keys = build_sort_keys(groups, locations["weight"])
    group_starts = np.arange(len(groups)) - _rank_within_groups(groups)
    cutoff_indices = np.minimum(group_starts + _PARAMETERS.max_locations, len(groups)) - 1
    contenders = np.flatnonzero(rounded_keys <= np.sort(rounded_keys)[cutoff_indices])
    exact_keys = (
        ~locations["via"][contenders],
        ~locations["source"][contenders],
        -locations["weight"][contenders],
        groups[contenders],
    )
    order = contenders[np.lexsort(exact_keys)]
    order = order[_rank_within_groups(groups[order]) < _PARAMETERS.max_locations]
    return groups[order], locations.take(order)


def _rank_within_groups(groups: Ints) -> Ints:
    """Return the index of each entry within its run of the sorted `groups`."""
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    return np.arange(len(groups)) - starts[groups]
