"""Naive Bayes and Hidden Naive Bayes, on arrays of value codes.

A feature that was not supplied, a value that training never saw, and a value too rare to keep are all omitted from the
score. Below, a and b are feature values, c is a class, and v is the number of distinct values of a's feature.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import softmax

from wherefrom.modeling.conditional_logit import Floats
from wherefrom.pages.bayes.counts import MISSING, Counts, Integers
from wherefrom.pages.bayes.information import compute_conditional_information
from wherefrom.runtime.batching import split_by_count

_MAX_CHUNK_ENTRIES = 1 << 21  # rows x features x classes


class Scorer(ABC):
    """A model of the form P(c | row) ∝ P(c) * the product over features of P(a | ..., c).

    Attributes:
        vocabulary: The codes of the values and classes.
        log_prior: log P(c), of shape (n_classes,).
        class_counts: n(c), of shape (n_classes,).
        value_counts: n(a, c), of shape (n_values, n_classes).
        feature_counts: n(c) over the rows that supply each feature, of shape (n_features, n_classes).
        is_seen: Whether a value has a nonzero count, of shape (n_values + 1,). The last is false, for `MISSING`.
        cardinalities: v, of shape (n_features,).
        seen_class_count: The number of classes with a nonzero count.
    """

    log_prior: Floats

    def __init__(self, counts: Counts) -> None:
        self.vocabulary = counts.vocabulary
        self.class_counts = counts.class_counts
        feature_of_value = self.vocabulary.feature_of_value
        feature_count = len(self.vocabulary.features)
        a, b, c, n = counts.nonzero_entries
        is_diagonal = a == b
        a, c, n = (column[is_diagonal] for column in (a, c, n))
        self.value_counts = self._sum_by_class(a, c, n, len(feature_of_value)).toarray()
        self.feature_counts = self._sum_by_class(feature_of_value[a], c, n, feature_count).toarray()
        # After a fold is subtracted, the counts can lack a value or a class of the vocabulary.
        self.is_seen = np.append(self.value_counts.any(axis=1), False)
        self.cardinalities = np.maximum(np.bincount(feature_of_value, self.is_seen[:-1], feature_count), 1)
        self.seen_class_count = np.count_nonzero(self.class_counts)

    def iter_log_likelihoods(self, codes: Integers) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the rows, each with its log P(a | ..., c) of shape (n_features, n_slice_rows, n_classes).

        Args:
            codes: The value codes, of shape (n_rows, n_features).
        """
        codes = np.where(self.is_seen[codes], codes, MISSING).astype(np.int64)
        row_count, feature_count = codes.shape
        max_rows = max(1, _MAX_CHUNK_ENTRIES // (feature_count * len(self.class_counts)))
        for rows in split_by_count(row_count, max_rows):
            yield rows, np.stack([self._compute_log_likelihood(index, codes[rows]) for index in range(feature_count)])

    def compute_scores(self, log_likelihoods: Floats) -> Floats:
        """Return the log joint probabilities, of shape (n_rows, n_classes), from a chunk's `log_likelihoods`."""
        return np.where(self.class_counts > 0, self.log_prior, -np.inf) + log_likelihoods.sum(axis=0)

    def compute_probabilities(self, log_likelihoods: Floats) -> Floats:
        """Return P(c | row), of shape (n_rows, n_classes), from a chunk's `log_likelihoods`."""
        return softmax(self.compute_scores(log_likelihoods), axis=1)

    @abstractmethod
    def _compute_log_likelihood(self, feature_index: int, codes: Integers) -> Floats:
        """Return log P(a | ..., c) of one feature, with shape (n_rows, n_classes)."""

    def _sum_by_class(self, rows: Integers, classes: Integers, counts: Integers, row_count: int) -> csr_array:
        return csr_array((counts.astype(np.float64), (rows, classes)), (row_count, len(self.class_counts)))


class NaiveBayes(Scorer):
    """Naive Bayes with additive smoothing.

        P(a | c) = (n(a, c) + alpha) / (n(c) + alpha * v)

    Args:
        counts: The training counts.
        add_one: If true, alpha is 1, as in Weka's `NaiveBayes`. Otherwise it is 1 / v, as in HNB.
    """

    def __init__(self, counts: Counts, add_one: bool = True) -> None:
        super().__init__(counts)
        feature_of_value = self.vocabulary.feature_of_value
        self.log_prior = np.log((self.class_counts + 1) / (self.class_counts.sum() + self.seen_class_count))
        cardinalities = self.cardinalities[feature_of_value, None]
        alpha = 1 if add_one else 1 / cardinalities
        likelihoods = (self.value_counts + alpha) / (self.feature_counts[feature_of_value] + alpha * cardinalities)
        self._log_likelihoods = np.log(_append_missing_row(likelihoods))

    def _compute_log_likelihood(self, feature_index: int, codes: Integers) -> Floats:
        return self._log_likelihoods[codes[:, feature_index]]


class HiddenNaiveBayes(Scorer):
    """Hidden Naive Bayes (Jiang, Zhang and Cai 2009). Each feature has a hidden parent that mixes the other features.

        P(a | hidden parent, c) = the sum over the row's other values b of w(A, B) * P(a | b, c)
        P(a | b, c) = (n(a, b, c) + 1 / v) / (n(b, c) + 1)

    The weights w(A, B) are proportional to I(A; B | class) and sum to 1. With no usable parent, P(a | c) is used.

    Args:
        counts: The training counts.
    """

    def __init__(self, counts: Counts) -> None:
        super().__init__(counts)
        feature_of_value = self.vocabulary.feature_of_value
        value_count = len(feature_of_value)
        feature_count = len(self.vocabulary.features)
        self.log_prior = np.log((self.class_counts + 1 / self.seen_class_count) / (self.class_counts.sum() + 1))
        self._parent_weights = compute_conditional_information(counts) * (1 - np.eye(feature_count))
        smoothed_counts = self.value_counts + 1 / self.cardinalities[feature_of_value, None]
        self._fallback_likelihoods = _append_missing_row(smoothed_counts / (self.feature_counts[feature_of_value] + 1))
        a, b, c, n = counts.nonzero_entries
        self._pair_keys, pair_indices = np.unique(a * value_count + b, return_inverse=True)
        # The extra row of zeros is that of an unseen pair.
        self._pair_counts = self._sum_by_class(pair_indices, c, n, len(self._pair_keys) + 1)
        # n(b, c) over the rows that supply a's feature.
        parent_keys = b * feature_count + feature_of_value[a]
        self._parent_counts = self._sum_by_class(parent_keys, c, n, value_count * feature_count)

    def _compute_log_likelihood(self, feature_index: int, codes: Integers) -> Floats:
        values = codes[:, feature_index]
        parent_weights = self._parent_weights[feature_index]
        is_parent = (codes != MISSING) & (values != MISSING)[:, None] & (parent_weights > 0)
        weights = is_parent * parent_weights
        weight_sums = weights.sum(axis=1)
        # Each distinct pair is smoothed once, and a sparse product mixes them for all rows.
        pair_indices, pair_keys = pd.factorize((values[:, None] * len(self.value_counts) + codes)[is_parent])
        row_offsets = np.append(0, np.cumsum(is_parent.sum(axis=1)))
        normalized_weights = weights[is_parent] / np.repeat(weight_sums, np.diff(row_offsets))
        mixture = csr_array((normalized_weights, pair_indices, row_offsets), (len(codes), len(pair_keys)))
        likelihoods = mixture @ self._compute_pair_likelihoods(feature_index, pair_keys)
        has_no_parent = weight_sums == 0
        likelihoods[has_no_parent] = self._fallback_likelihoods[values[has_no_parent]]
        return np.log(likelihoods, out=likelihoods)

    def _compute_pair_likelihoods(self, feature_index: int, pair_keys: Integers) -> Floats:
        """Return P(a | b, c), with shape (n_pairs, n_classes)."""
        pair_indices = np.searchsorted(self._pair_keys, pair_keys)
        is_unseen = self._pair_keys.take(pair_indices, mode="clip") != pair_keys
        pair_indices[is_unseen] = len(self._pair_keys)
        parent_values = pair_keys % len(self.value_counts)
        parent_keys = parent_values * len(self.cardinalities) + feature_index
        likelihoods = self._pair_counts[pair_indices].toarray() + 1 / self.cardinalities[feature_index]
        likelihoods /= self._parent_counts[parent_keys].toarray() + 1
        return likelihoods


SCORERS: dict[str, type[Scorer]] = {"nb": NaiveBayes, "hnb": HiddenNaiveBayes}


def _append_missing_row(likelihoods: Floats) -> Floats:
    """Append the row that the index `MISSING` selects: a factor of 1 for every class."""
    return np.vstack([likelihoods, np.ones(likelihoods.shape[1])])
