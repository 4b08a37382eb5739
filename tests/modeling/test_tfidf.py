"""Count matrices and TF-IDF weights."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

from wherefrom.modeling.tfidf import apply_tfidf, build_count_matrix, compute_smooth_idf


def test_tfidf_equals_computed_example():
    counts = csr_array([[1.0, np.e, 0], [0, 0, 0], [0, 0, 5]])
    weights = apply_tfidf(counts, np.array([3.0, 2.0, 0.0]))
    assert weights.toarray() == pytest.approx(np.array([[0.6, 0.8, 0], [0, 0, 0], [0, 0, 0]]))


def test_tfidf_adds_smoothing_to_squared_norm():
    weights = apply_tfidf(csr_array([[1.0, 1.0]]), np.array([3.0, 4.0]), norm_smoothing=75)
    assert weights.toarray() == pytest.approx(np.array([[0.3, 0.4]]))


def test_smooth_idf_equals_scikit_learn():
    counts = np.array([[1, 2, 0], [3, 0, 0]])
    expected = TfidfTransformer().fit(counts).idf_
    assert compute_smooth_idf(np.count_nonzero(counts, axis=0), len(counts)) == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 1023), st.integers(0, 3))), st.sampled_from([4, 5, 2**22, 2**30]))
def test_count_matrix_equals_counter(rows_and_offsets, column_count):
    pairs = [(row, column_count - 1 - offset) for row, offset in rows_and_offsets]
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    counts = build_count_matrix(rows, columns, (1024, column_count))
    assert dict(counts.todok().items()) == Counter(pairs)
