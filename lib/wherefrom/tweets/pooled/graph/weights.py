"""The weights by which a user sends and receives locations through a shared handle, on Arrow batches."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from wherefrom.geo.sphere import Floats
from wherefrom.runtime.batching import align_batches_to_key
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS

_PARAMETERS = HYPERPARAMETERS.graph
_DEGREE_DECIMALS = 6  # so that the order of summation has no effect

LINK_SCHEMA = "handle long, user long, lat double, lon double, receive_weight double, send_weight double"


def weigh_links(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield rows of `LINK_SCHEMA`, in batches that split no user.

    Args:
        batches: A row for each user of each shared handle, sorted by `user`. It has `handle`, `user`, `lat`, `lon`
            and `weight`, and the handle's `user_count` and `total_weight`.
    """
    for edges in align_batches_to_key(batches, "user"):
        weights = edges["weight"].to_numpy().astype(float)
        other_user_counts = edges["user_count"].to_numpy() - 1.0
        crowding_factors = _raise_rounded(
            other_user_counts, _PARAMETERS.crowding_steps_per_doubling, -_PARAMETERS.crowding_exponent
        )
        receive_weights = weights * crowding_factors
        link_weights = receive_weights * (edges["total_weight"].to_numpy() - weights)

        # Each link of a user with a high weighted degree is weaker evidence.
        _, user_of_edge = np.unique(edges["user"].to_numpy(), return_inverse=True)
        degrees = np.bincount(user_of_edge, link_weights).round(_DEGREE_DECIMALS)
        saturations = np.sqrt(1 + degrees / _PARAMETERS.saturation_weight)
        rounded_saturations = _raise_rounded(saturations, _PARAMETERS.saturation_steps_per_doubling, exponent=1)
        send_weights = weights / rounded_saturations[user_of_edge]
        columns = {name: edges[name] for name in ("handle", "user", "lat", "lon")}
        yield pa.record_batch(columns | {"receive_weight": receive_weights, "send_weight": send_weights})


def _raise_rounded(values: Floats, steps_per_doubling: int, exponent: float) -> Floats:
    """Round the positive `values` to powers of 2 ** (1 / `steps_per_doubling`), and raise them to `exponent`."""
    steps, step_indices = np.unique(np.rint(np.log2(values) * steps_per_doubling), return_inverse=True)
    # On Python floats, since the last bit of NumPy's `power` depends on the CPU.
    powers = [(2 ** (step / steps_per_doubling)) ** exponent for step in steps.tolist()]
    return np.array(powers)[step_indices]
