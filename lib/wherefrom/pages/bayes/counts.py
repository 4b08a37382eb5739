"""The counts behind MI, CMI, NB and HNB: n(c), n(a, c) and n(a, b, c), for feature values a and b and a class c.

They are stored and shuffled as a table of `COUNT_SCHEMA`, and held in memory as a sparse matrix over value codes.
A null feature was not supplied: the row then counts only for its other features.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

Integers = NDArray[np.integer]

MISSING = -1  # the code of a null or unknown value
# A row of n(a, c) has the same value twice, and a row of n(c) has nulls for both.
COUNT_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("feature_a", "value_a", "feature_b", "value_b", "label")] + [("n", pa.int64())]
)


@dataclass(frozen=True)
class FeatureValues:
    """The vocabulary, which gives the values of all features consecutive codes, feature by feature.

    Attributes:
        features: The names of the features.
        values: The sorted values of each feature.
        classes: The sorted labels.
    """

    features: tuple[str, ...]
    values: tuple[pa.Array, ...]
    classes: pa.Array

    @classmethod
    def from_rows(cls, rows: pa.Table, features: Sequence[str]) -> Self:
        """Return the vocabulary of the columns `features` and `label` in `rows`."""
        values = tuple(_sort_distinct(rows[feature]) for feature in features)
        return cls(tuple(features), values, _sort_distinct(rows["label"]))

    @cached_property
    def feature_of_value(self) -> Integers:
        """The index of each code's feature, of shape (n_values,)."""
        return np.repeat(np.arange(len(self.features)), [len(values) for values in self.values])

    def encode(self, rows: pa.Table | pa.RecordBatch) -> Integers:
        """Return the codes of the features in `rows`, with shape (n_rows, n_features)."""
        codes = [self.encode_feature(index, rows[name]) for index, name in enumerate(self.features)]
        return np.column_stack(codes)

    def encode_feature(self, feature_index: int, values: pa.Array) -> Integers:
        """Return the codes of `values` of the feature at `feature_index`, with `MISSING` for a null or unknown one."""
        indices = find_indices(values, self.values[feature_index])
        first_code = int(np.searchsorted(self.feature_of_value, feature_index))
        return np.where(indices == MISSING, MISSING, indices + first_code)


@dataclass(frozen=True)
class Counts:
    """The counts in memory.

    Attributes:
        vocabulary: The codes of the values and classes.
        class_counts: n(c), of shape (n_classes,).
        pair_counts: n(a, b, c) at [a, b * n_classes + c], in both orders of a and b. Where a is b, it is n(a, c).
    """

    vocabulary: FeatureValues
    class_counts: Integers
    pair_counts: csr_array

    @classmethod
    def from_rows(cls, vocabulary: FeatureValues, codes: Integers, labels: Integers, copies: Integers) -> Self:
        """Return all counts of some rows, as the product of two indicator matrices.

        Args:
            vocabulary: The vocabulary that encoded the rows.
            codes: The value codes, of shape (n_rows, n_features).
            labels: The class indices, of shape (n_rows,).
            copies: The multiplicity of each row, of shape (n_rows,).
        """
        value_count = len(vocabulary.feature_of_value)
        class_count = len(vocabulary.classes)
        rows, features = np.nonzero(codes != MISSING)
        values = codes[rows, features].astype(np.int64)
        value_by_row = csr_array((copies[rows].astype(np.int64), (values, rows)), (value_count, len(codes)))
        row_by_value_and_class = csr_array(
            (np.ones_like(values), (rows, values * class_count + labels[rows])), (len(codes), value_count * class_count)
        )
        class_counts = np.bincount(labels, copies, class_count).astype(np.int64)
        return cls(vocabulary, class_counts, value_by_row @ row_by_value_and_class)

    @classmethod
    def from_table(cls, table: pa.Table, features: Sequence[str], max_values: int | None = None) -> Self:
        """Return the counts in a table.

        Args:
            table: Rows of `COUNT_SCHEMA`. Those with equal keys are summed.
            features: The names of the features.
            max_values: The number of most frequent values to keep for each feature, or None for all.
        """
        value_rows = table.filter(pc.field("feature_a") == pc.field("feature_b"))
        values = tuple(_select_most_frequent_values(value_rows, feature, max_values) for feature in features)
        vocabulary = FeatureValues(tuple(features), values, _sort_distinct(table["label"]))
        value_count = len(vocabulary.feature_of_value)
        class_count = len(vocabulary.classes)

        a = _encode_mixed_features(vocabulary, table["feature_a"], table["value_a"])
        b = _encode_mixed_features(vocabulary, table["feature_b"], table["value_b"])
        c = find_indices(table["label"], vocabulary.classes)
        n = table["n"].to_numpy()
        is_class_row = table["feature_a"].is_null().to_numpy()
        class_counts = np.bincount(c[is_class_row], n[is_class_row], class_count).astype(np.int64)

        is_encoded = (a != MISSING) & (b != MISSING)
        is_mirrored = is_encoded & (a != b)
        rows = np.append(a[is_encoded], b[is_mirrored])
        columns = np.append((b * class_count + c)[is_encoded], (a * class_count + c)[is_mirrored])
        entries = np.append(n[is_encoded], n[is_mirrored])
        pair_counts = csr_array((entries, (rows, columns)), (value_count, value_count * class_count))
        return cls(vocabulary, class_counts, pair_counts)

    def __sub__(self, other: Self) -> Self:
        class_counts = self.class_counts - other.class_counts
        return replace(self, class_counts=class_counts, pair_counts=self.pair_counts - other.pair_counts)

    @cached_property
    def nonzero_entries(self) -> tuple[Integers, Integers, Integers, Integers]:
        """The arrays a, b, c and n of the nonzero `pair_counts`, sorted by a, b and c."""
        entries = self.pair_counts.sorted_indices().tocoo()
        b, c = np.divmod(entries.col.astype(np.int64), len(self.class_counts))
        return entries.row.astype(np.int64), b, c, entries.data

    @property
    def class_sizes(self) -> dict[str, int]:
        """n(c), by label."""
        return dict(zip(self.vocabulary.classes.to_pylist(), self.class_counts.tolist(), strict=True))

    def to_table(self) -> pa.Table:
        """Return the counts as a table of `COUNT_SCHEMA`, with each pair in one order only."""
        is_upper_triangle = self.nonzero_entries[0] <= self.nonzero_entries[1]
        a, b, c, n = (column[is_upper_triangle] for column in self.nonzero_entries)
        features = pa.array(self.vocabulary.features).take(self.vocabulary.feature_of_value)
        values = pa.concat_arrays(self.vocabulary.values)
        classes = self.vocabulary.classes
        nulls = pa.nulls(len(classes), pa.string())
        class_columns = [nulls, nulls, nulls, nulls, classes, self.class_counts]
        pair_columns = [features.take(a), values.take(a), features.take(b), values.take(b), classes.take(c), n]
        return pa.concat_tables(pa.table(columns, schema=COUNT_SCHEMA) for columns in (class_columns, pair_columns))


def rename_classes(table: pa.Table, new_names: Mapping[str, str]) -> pa.Table:
    """Return `table`, of `COUNT_SCHEMA`, with each label replaced by its value in `new_names`."""
    indices = find_indices(table["label"], pa.array(new_names.keys()))
    labels = pa.array(new_names.values()).take(indices)
    return table.set_column(COUNT_SCHEMA.get_field_index("label"), "label", labels)


def find_indices(values: pa.Array, value_set: pa.Array) -> Integers:
    """Return the index of each of `values` in `value_set`, or `MISSING`, with shape (n_values,)."""
    indices = pc.index_in(values.cast(pa.string()), value_set=value_set)
    return np.asarray(indices.fill_null(MISSING))


def _sort_distinct(column: pa.ChunkedArray) -> pa.Array:
    return column.unique().drop_null().cast(pa.string()).sort()


def _select_most_frequent_values(value_rows: pa.Table, feature: str, max_values: int | None) -> pa.Array:
    totals = value_rows.filter(pc.field("feature_a") == feature).group_by("value_a").aggregate([("n", "sum")])
    ranked = totals.sort_by([("n_sum", "descending"), ("value_a", "ascending")])
    return _sort_distinct(ranked["value_a"][:max_values])


def _encode_mixed_features(vocabulary: FeatureValues, features: pa.ChunkedArray, values: pa.ChunkedArray) -> Integers:
    feature_indices = find_indices(features, pa.array(vocabulary.features))
    codes = np.full(len(feature_indices), MISSING)
    for feature_index in range(len(vocabulary.features)):
        mask = feature_indices == feature_index
        codes[mask] = vocabulary.encode_feature(feature_index, values.filter(mask))
    return codes
