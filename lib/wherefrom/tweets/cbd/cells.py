"""Bound the cost of the neighbour search.

A large cluster is partitioned into geographic cells, and each query is routed to the few cells that match it best.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from wherefrom.runtime.run_log import log_note
from wherefrom.runtime.spark.engine import broadcast_value, cache_frame, collect_arrow
from wherefrom.tweets.cbd.vectors import unpack_matrix

CELLS_PER_QUERY = 4
MAX_COLLECTED_WEIGHTS = 5_000_000  # (cell, term) pairs on the driver
_ROW_OVERHEAD_ENTRIES = 30  # the cost of a row apart from its terms
_Z_ORDER_BITS = 16  # for each axis


def count_entries() -> Column:
    """Return the cost of a row in matrix entries: the length of its `terms` plus a fixed overhead."""
    return F.size("terms") + _ROW_OVERHEAD_ENTRIES


def assign_cells(
    queries: DataFrame, candidates: DataFrame, term_count: int, max_entries: int
) -> tuple[DataFrame, DataFrame]:
    """Return `queries` and `candidates` with the column `cell`. A query has one row for each cell that it searches.

    Args:
        queries: Rows with `cluster`, `terms` and `values`.
        candidates: Rows with `key`, `cluster`, `terms`, `values`, `lat` and `lon`.
        term_count: The size of the vocabulary.
        max_entries: The number of candidate entries that a query may search. A cluster within it is a single cell.
    """
    cluster_sizes = candidates.groupBy("cluster").agg(F.sum(count_entries()).alias("size"))
    large_cluster_sizes = dict(map(tuple, cluster_sizes.where(F.col("size") > max_entries).collect()))
    if not large_cluster_sizes:
        return queries.withColumn("cell", F.lit(0)), candidates.withColumn("cell", F.lit(0))
    log_note(
        f"In {len(large_cluster_sizes)} large clusters, the neighbour search was limited to "
        f"each query's {CELLS_PER_QUERY} best-matching cells."
    )
    entries_per_cell = max(max_entries // CELLS_PER_QUERY, 1)
    is_large = F.col("cluster").isin(list(large_cluster_sizes))
    in_z_order = Window.partitionBy("cluster").orderBy(_compute_z_order(), "key")
    cumulative_entries = F.sum(count_entries()).over(in_z_order.rowsBetween(Window.unboundedPreceding, 0))
    cell = F.when(is_large, cumulative_entries / entries_per_cell).otherwise(0).cast("int")
    candidates = cache_frame(candidates.withColumn("cell", cell))

    cell_count = sum(size // entries_per_cell + 1 for size in large_cluster_sizes.values())
    max_terms_per_cell = max(MAX_COLLECTED_WEIGHTS // cell_count, 1)
    max_weights = _collect_max_weights(candidates.where(is_large), term_count, max_terms_per_cell)
    broadcast = broadcast_value(queries.sparkSession, max_weights)

    def route_queries(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            clusters = batch["cluster"].to_numpy()
            for cluster in np.unique(clusters).tolist():
                cluster_queries = batch.filter(clusters == cluster)
                for cells in _select_cells(cluster_queries, broadcast.value.get(cluster), term_count).T:
                    yield cluster_queries.append_column("cell", pa.array(cells))

    routed_schema = queries.withColumn("cell", F.lit(0)).schema
    return queries.mapInArrow(route_queries, routed_schema), candidates


def _select_cells(queries: pa.RecordBatch, max_weights: csr_array | None, term_count: int) -> NDArray[np.int32]:
    """Return the cells to search, with shape (n_queries, n_searched). `max_weights` is None for a small cluster."""
    if max_weights is None:
        return np.zeros((len(queries), 1), np.int32)
    scores = (unpack_matrix(queries, term_count).power(2) @ max_weights).toarray()
    ranking = np.argsort(-scores, axis=1, kind="stable")
    return ranking[:, :CELLS_PER_QUERY].astype(np.int32)


def _collect_max_weights(candidates: DataFrame, term_count: int, max_terms_per_cell: int) -> dict[int, csr_array]:
    """Return, by cluster, each term's maximum weight among each cell's candidates, with shape (n_terms, n_cells)."""
    entries = candidates.select("cluster", "cell", F.inline(F.arrays_zip("terms", "values")))
    weights = entries.groupBy("cluster", "cell", "terms").agg(F.max("values").alias("weight"))
    by_weight = Window.partitionBy("cluster", "cell").orderBy(F.desc("weight"), "terms")
    ranked = weights.withColumn("rank", F.row_number().over(by_weight))
    top_weights = ranked.where(F.col("rank") <= max_terms_per_cell).drop("rank")
    table = collect_arrow(top_weights).to_pandas()
    return {
        cluster: csr_array((rows["weight"], (rows["terms"], rows["cell"])), (term_count, rows["cell"].max() + 1))
        for cluster, rows in table.groupby("cluster")
    }


def _compute_z_order() -> Column:
    """Return the Z-order (Morton) code of `lat` and `lon`, in which nearby points mostly stay adjacent."""
    axes = [((F.col(name) + 180) / 361 * 2**_Z_ORDER_BITS).cast("long") for name in ("lat", "lon")]
    code = F.lit(0)
    for bit in range(_Z_ORDER_BITS):
        for axis_index, axis in enumerate(axes):
            code = code + F.shiftleft(axis.bitwiseAND(1 << bit), bit + axis_index)
    return code
