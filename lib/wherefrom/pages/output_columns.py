"""Convert class probabilities to the columns of a page prediction."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from wherefrom.modeling.conditional_logit import Floats, Mask

ALTERNATIVE_COUNT = 3
_MIN_LISTED_PROBABILITY = 0.0005
_CANDIDATE_LIST = pa.list_(pa.struct([("country", pa.string()), ("confidence", pa.float64())]))
PREDICTION_FIELDS = [
    pa.field("country", pa.string()),
    pa.field("confidence", pa.float64()),
    pa.field("alternatives", _CANDIDATE_LIST),  # the next most probable classes, in descending order
    pa.field("probabilities", _CANDIDATE_LIST),  # for totals: all that are not negligible, normalized to sum to 1
]


def get_prediction_schema(explain: bool) -> pa.Schema:
    """Return the schema of `PREDICTION_FIELDS`, followed by `explanation` if `explain` is set."""
    schema = pa.schema(PREDICTION_FIELDS)
    return schema.append(pa.field("explanation", pa.string())) if explain else schema


def build_prediction_arrays(
    probabilities: Floats, class_names: Sequence[str], max_alternatives: int = ALTERNATIVE_COUNT
) -> list[pa.Array]:
    """Return one array for each of `PREDICTION_FIELDS`. A tie goes to the earlier class.

    Args:
        probabilities: Of shape (n_pages, n_classes).
        class_names: The name of each class.
        max_alternatives: The limit on the length of `alternatives`.
    """
    order = np.argsort(-probabilities, axis=1, kind="stable")
    ranked = np.take_along_axis(probabilities, order, axis=1)
    labels = pa.array(class_names, pa.string())

    def build_candidate_lists(values: Floats, is_listed: Mask) -> pa.Array:
        children = [labels.take(order[is_listed]), pa.array(values[is_listed])]
        candidates = pa.StructArray.from_arrays(children, fields=list(_CANDIDATE_LIST.value_type))
        offsets = np.append(0, np.cumsum(is_listed.sum(axis=1))).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, candidates, type=_CANDIDATE_LIST)

    ranks = np.arange(len(class_names))
    is_alternative = np.broadcast_to((ranks >= 1) & (ranks <= max_alternatives), ranked.shape)
    is_significant = ranked >= _MIN_LISTED_PROBABILITY
    normalized = ranked / ranked.sum(axis=1, where=is_significant, keepdims=True)
    return [
        labels.take(order[:, 0]),
        pa.array(ranked[:, 0]),
        build_candidate_lists(ranked, is_alternative),
        build_candidate_lists(normalized, is_significant),
    ]
