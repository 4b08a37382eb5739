"""Nearest neighbour search within a cluster. Among unit vectors, the nearest has the largest dot product."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from wherefrom.geo.sphere import to_unit_vectors
from wherefrom.runtime.batching import split_by_count
from wherefrom.runtime.spark.engine import cache_frame
from wherefrom.tweets.cbd.cells import assign_cells, count_entries

_MAX_BLOCK_ENTRIES = 4_000_000  # of the queries in one Spark group
_MAX_CHUNK_SCORES = 1_000_000
_MAX_DENSE_ENTRIES = 20_000_000
_MIN_DENSE_TERM_FRACTION = 0.08  # of the candidates
_TIE_TOLERANCE = 2e-6  # BLAS gives equal candidates scores that differ in the last digits, by their index
_DOCUMENT_COLUMNS = ("key", "terms", "values")
_CELL_COLUMNS = ["cluster", "cell"]
_MATCH_SCHEMA = "key string, similarity float, neighbour string, x double, y double, z double"


def find_nearest_neighbours(
    queries: csr_array, candidates: csr_array, k: int
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return each query's most similar candidates, in descending order. A tie goes to the lower index.

    Args:
        queries: TF-IDF vectors, of shape (n_queries, n_terms).
        candidates: TF-IDF vectors, of shape (n_candidates, n_terms).
        k: The number of neighbours.

    Returns:
        The candidate indices and their cosine similarities, each of shape (n_queries, min(k, n_candidates)).
    """
    query_count = queries.shape[0]
    candidate_count = candidates.shape[0]
    dense_terms, dense_candidates, sparse_candidates = _split_by_term_frequency(candidates)
    dense_term_queries = queries[:, dense_terms]
    neighbour_count = min(k, candidate_count)
    neighbours = np.zeros((query_count, neighbour_count), np.intp)
    similarities = np.zeros(neighbours.shape, np.float32)
    chunk_size = max(_MAX_CHUNK_SCORES // max(candidate_count, len(dense_terms)), 1)
    for chunk in split_by_count(query_count, chunk_size):
        scores = (queries[chunk] @ sparse_candidates).toarray() + dense_term_queries[chunk].toarray() @ dense_candidates
        rows = np.arange(len(scores))
        for rank in range(neighbour_count):
            thresholds = scores.max(axis=1, keepdims=True) - _TIE_TOLERANCE
            nearest = (scores >= thresholds).argmax(axis=1)
            neighbours[chunk, rank] = nearest
            similarities[chunk, rank] = scores[rows, nearest]
            scores[rows, nearest] = -1
    return neighbours, similarities


def average_neighbour_positions(
    queries: DataFrame, candidates: DataFrame, k: int, term_count: int, max_entries: int
) -> DataFrame:
    """Return `key`, `lat` and `lon` for each query that shares a term with a candidate of its cluster.

    Args:
        queries: Rows with `key`, `cluster`, and a TF-IDF vector in `terms` and `values`.
        candidates: Rows with the same columns, and with `lat` and `lon`.
        k: The number of neighbours to average.
        term_count: The size of the vocabulary.
        max_entries: The number of candidate entries that a query may search.
    """
    queries = queries.select("cluster", *_DOCUMENT_COLUMNS)
    queries, candidates = assign_cells(queries, candidates, term_count, max_entries)
    matches = _search_cells(queries, candidates, k, term_count)
    sortable_match = F.struct(-F.col("similarity"), "neighbour", "x", "y", "z")
    sorted_matches = F.sort_array(F.collect_list(sortable_match))
    neighbours = matches.groupBy("key").agg(F.slice(sorted_matches, 1, k).alias("nearest"))
    x, y, z = (_sum_array(f"nearest.{axis}") for axis in "xyz")
    lat = F.degrees(F.atan2(z, F.hypot(x, y)))
    lon = F.degrees(F.atan2(y, x))
    return neighbours.select("key", lat.alias("lat"), lon.alias("lon"))


def _split_by_term_frequency(candidates: csr_array) -> tuple[NDArray[np.intp], NDArray[np.float32], csr_array]:
    """Return the frequent terms, their columns as a dense array, and the remaining entries. Both are transposed.

    The frequent terms account for most of the multiplications, which BLAS does faster than a sparse product.
    """
    candidate_count, term_count = candidates.shape
    frequencies = np.bincount(candidates.indices, minlength=term_count)
    frequent_terms = np.flatnonzero(frequencies > _MIN_DENSE_TERM_FRACTION * candidate_count + 10)
    dense_terms = frequent_terms[: _MAX_DENSE_ENTRIES // candidate_count]
    remainder = candidates.copy()
    remainder.data[np.isin(remainder.indices, dense_terms)] = 0
    remainder.eliminate_zeros()
    return dense_terms, candidates[:, dense_terms].toarray().T, remainder.T.tocsr()


def _search_cells(queries: DataFrame, candidates: DataFrame, k: int, term_count: int) -> DataFrame:
    """Split each cell's queries into blocks, and search every block against a copy of the cell's candidates."""
    block_count = F.ceil(F.sum(count_entries()) / _MAX_BLOCK_ENTRIES)
    block_counts = queries.groupBy(*_CELL_COLUMNS).agg(block_count.alias("blocks"))
    block_counts = F.broadcast(cache_frame(block_counts))

    query_block = F.pmod(F.hash("key"), "blocks").alias("block")
    queries = queries.join(block_counts, _CELL_COLUMNS).select(*_CELL_COLUMNS, query_block, *_DOCUMENT_COLUMNS)
    every_block = F.explode(F.sequence(F.lit(0).cast("long"), F.col("blocks") - 1)).alias("block")
    candidates = candidates.join(block_counts, _CELL_COLUMNS)
    candidates = candidates.select(*_CELL_COLUMNS, every_block, *_DOCUMENT_COLUMNS, "lat", "lon")

    blocks = queries.groupBy(*_CELL_COLUMNS, "block").cogroup(candidates.groupBy(*_CELL_COLUMNS, "block"))
    return blocks.applyInPandas(lambda left, right: _search_block(left, right, k, term_count), _MATCH_SCHEMA)


def _search_block(queries: pd.DataFrame, candidates: pd.DataFrame, k: int, term_count: int) -> pd.DataFrame:
    """Return a row of `_MATCH_SCHEMA` for each query and each of its `k` neighbours with a positive similarity."""
    if queries.empty or candidates.empty:
        return pd.DataFrame()
    queries = queries.sort_values("key")
    candidates = candidates.sort_values("key")
    query_matrix = _to_sparse_matrix(queries, term_count)
    candidate_matrix = _to_sparse_matrix(candidates, term_count)
    neighbours, similarities = find_nearest_neighbours(query_matrix, candidate_matrix, k)
    query_indices, ranks = np.nonzero(similarities > 0)
    matches = candidates.iloc[neighbours[query_indices, ranks]]
    x, y, z = to_unit_vectors(matches["lat"].to_numpy(), matches["lon"].to_numpy()).T
    columns = {
        "key": queries["key"].to_numpy()[query_indices],
        "neighbour": matches["key"].to_numpy(),
        "similarity": similarities[query_indices, ranks],
        "x": x,
        "y": y,
        "z": z,
    }
    return pd.DataFrame(columns)


def _to_sparse_matrix(rows: pd.DataFrame, term_count: int) -> csr_array:
    data = np.concatenate(rows["values"].tolist())
    indices = np.concatenate(rows["terms"].tolist())
    indptr = np.append(0, np.cumsum(rows["terms"].map(len)))
    return csr_array((data, indices, indptr), shape=(len(rows), term_count))


def _sum_array(column: str) -> Column:
    return F.aggregate(column, F.lit(0.0), lambda total, value: total + value)
