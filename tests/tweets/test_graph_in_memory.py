"""The mention graph gives the same bytes in one task as with shuffles."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from samples import DEFAULTS

from wherefrom.tweets.pooled.graph import in_memory, input_graph, joins
from wherefrom.tweets.pooled.graph.propagation import WEIGHTED_LOCATION
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS

USER_COUNT = 300


def build_edges(located_share):
    """Return random edges, among which some users have one handle, and some handles too many users."""
    generator = np.random.default_rng(0)
    users = generator.integers(0, USER_COUNT, 1200)
    lat = np.where(generator.random(USER_COUNT) < located_share, generator.uniform(-60, 60, USER_COUNT), np.nan)
    handles = (generator.random(len(users)) ** 3 * 400).astype(int)
    weights = generator.choice([1.0, 2.0], len(users))
    return pd.DataFrame({"handle": handles, "user": users, "weight": weights, "lat": lat[users], "lon": lat[users]})


def propagate_edges(edges, batch_size, max_users=50):
    position_hashes = pa.array(edges["lat"] * 1e9, from_pandas=True).cast(pa.int64(), safe=False)
    table = pa.Table.from_pandas(edges, preserve_index=False).append_column("position_hash", position_hashes)
    batches = in_memory.propagate_in_memory(table.to_batches(batch_size), max_users)
    return [row for batch in batches for row in batch.to_pylist()]


def test_result_is_independent_of_batch_sizes_and_row_order(monkeypatch):
    edges = build_edges(located_share=0.3)
    expected = propagate_edges(edges, len(edges))
    monkeypatch.setattr(in_memory, "_LINKS_PER_BATCH", 20)
    assert propagate_edges(edges[::-1], 100) == expected
    max_byte_count = max(len(row["second_neighbours"] or b"") for row in expected)
    assert max_byte_count == HYPERPARAMETERS.graph.max_locations * WEIGHTED_LOCATION.itemsize


def test_graph_without_positions_has_no_rows():
    assert propagate_edges(build_edges(located_share=0), 100) == []


def test_graph_without_shared_handles_has_no_rows():
    edges = build_edges(located_share=1)
    assert propagate_edges(edges, 100, max_users=1) == []
    assert propagate_edges(edges[:0], 100) == []


@pytest.mark.slow
def test_one_task_equals_shuffles(spark, monkeypatch):
    user_ids = [str(index) for index in range(USER_COUNT)]
    user_hashes = spark.createDataFrame(list(zip(user_ids)), "user_id string").select(F.xxhash64("user_id")).toPandas()
    edges = build_edges(located_share=0.3)
    edges["user"] = user_hashes.to_numpy()[edges["user"], 0]
    # These users have a second position, or none, as if a model had stored them too.
    edges = pd.concat([edges, edges[:200].assign(lat=1.0, lon=2.0), edges[200:400].assign(lat=np.nan, lon=np.nan)])
    edges = edges.astype(object).where(edges.notna(), None)
    user_handles = spark.createDataFrame(edges.to_numpy().tolist(), joins.USER_HANDLE_SCHEMA)
    label_rows = [(user_id, 3.0, 4.0) for user_id in user_ids[::3]]
    labels = spark.createDataFrame(label_rows, "user_id string, lat double, lon double")

    def collect_neighbours():
        return input_graph.MentionGraph(user_handles, DEFAULTS, labels).neighbours.orderBy("user").collect()

    actual = collect_neighbours()
    monkeypatch.setattr(input_graph, "_MAX_IN_MEMORY_EDGES", 0)
    assert actual == collect_neighbours()
    assert len(actual) > USER_COUNT // 2
