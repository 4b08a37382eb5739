"""Entropy, mutual information and conditional mutual information, in bits, from the counts alone.

Each value is computed over the rows in which both of its features were supplied.
"""

import numpy as np
import pandas as pd
from scipy.stats import entropy

from wherefrom.modeling.conditional_logit import Floats
from wherefrom.pages.bayes.counts import Counts, Integers


def compute_mutual_information(counts: Counts) -> Floats:
    """Return the paper's Table 1: I(A; B) for the features of `counts` and, last, the class.

    The shape is (n_features + 1, n_features + 1), and the diagonal holds the entropies.
    """
    a, b, c, n = counts.nonzero_entries
    is_diagonal = a == b
    a, c, n = (column[is_diagonal] for column in (a, c, n))
    feature_indices = counts.vocabulary.feature_of_value[a]
    with_class = _compute_table_information(feature_indices, len(counts.vocabulary.features), a, c, 0, n)
    between_features = _compute_pair_information(counts, condition=0)
    class_entropy = entropy(counts.class_counts, base=2)
    return np.block([[between_features, with_class[:, None]], [with_class, class_entropy]])


def compute_conditional_information(counts: Counts) -> Floats:
    """Return I(A; B | class) for `counts`, with shape (n_features, n_features). The diagonal holds H(A | class)."""
    _, _, classes, _ = counts.nonzero_entries
    return _compute_pair_information(counts, condition=classes)


def _compute_pair_information(counts: Counts, condition: Integers | int) -> Floats:
    a, b, _, n = counts.nonzero_entries
    feature_of_value = counts.vocabulary.feature_of_value
    feature_count = len(counts.vocabulary.features)
    table_indices = feature_of_value[a] * feature_count + feature_of_value[b]
    bits = _compute_table_information(table_indices, feature_count**2, a, b, condition, n)
    return bits.reshape(feature_count, feature_count)


def _compute_table_information(
    table_indices: Integers, table_count: int, x: Integers, y: Integers, z: Integers | int, n: Integers
) -> Floats:
    """Return I(X; Y | Z) for each of several contingency tables, whose entries are interleaved."""
    z_groups = _factorize_pairs(table_indices, z)
    xz_groups = _factorize_pairs(z_groups, x)
    yz_groups = _factorize_pairs(z_groups, y)
    xyz_groups = _factorize_pairs(xz_groups, y)
    n_z, n_xz, n_yz, n_xyz = (np.bincount(groups, n)[groups] for groups in (z_groups, xz_groups, yz_groups, xyz_groups))
    # As a single ratio of integers, independence gives exactly 0, which HNB tests for.
    bit_sums = np.bincount(table_indices, n * np.log2(n_xyz * n_z / (n_xz * n_yz)), table_count)
    table_sizes = np.bincount(table_indices, n, table_count)
    return np.maximum(bit_sums, 0) / np.maximum(table_sizes, 1)


def _factorize_pairs(first: Integers, second: Integers | int) -> Integers:
    """Return the index of each (first, second) among the distinct pairs."""
    keys = first * (np.max(second, initial=0) + 1) + second
    return pd.factorize(keys)[0]
