"""Convert between NumPy matrices and Arrow list columns."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_list_array(matrix: NDArray[Any]) -> pa.Array:
    """Return one list for each row of `matrix`, of shape (n_rows, n_columns)."""
    offsets = np.arange(len(matrix) + 1) * matrix.shape[1]
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), matrix.ravel())


def to_matrix(lists: pa.ChunkedArray, column_count: int) -> NDArray[Any]:
    """Return `lists`, each of length `column_count`, as a matrix of shape (n_lists, column_count)."""
    values = lists.combine_chunks().flatten()
    return np.asarray(values).reshape(len(lists), column_count)
