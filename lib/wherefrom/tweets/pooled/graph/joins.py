"""The mention graph as Spark joins. Users who share a handle, their own included, receive each other's positions.

Positions are propagated from user to handle to user, so the pairs of users are never materialized.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from wherefrom.geo.places import load_places
from wherefrom.geo.sphere import to_unit_vectors
from wherefrom.runtime.spark.engine import cache_frame, get_parallelism, truncate_plan
from wherefrom.runtime.spark.frames import disable_batch_byte_limit
from wherefrom.tweets.pooled.graph.in_memory import propagate_in_memory
from wherefrom.tweets.pooled.graph.propagation import RELAYED_BYTE_COUNT, aggregate_at_users, propagate_through_handles
from wherefrom.tweets.pooled.graph.weights import LINK_SCHEMA, weigh_links
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS

_PARAMETERS = HYPERPARAMETERS.graph
_AXES = ("lat", "lon")
_LOCATION_SCHEMA = "user long, locations binary"
_NEIGHBOUR_SCHEMA = "user long, neighbours binary, second_neighbours binary"
_TASKS_PER_CORE = 2

USER_HANDLE_SCHEMA = "handle long, user long, weight float, lat double, lon double"  # stored in models


def build_user_handles(documents: DataFrame) -> DataFrame:
    """Return a row of `USER_HANDLE_SCHEMA` for each handle that a user owns or mentions. Both are hashed.

    Args:
        documents: Rows from `derive_links`.
    """
    all_handles = F.split(F.concat_ws(" ", "own_handles", "handles"), " ")
    own_handles = F.split("own_handles", " ").alias("own_tokens")
    tokens = documents.select("user_id", *_AXES, own_handles, F.explode(all_handles).alias("token"))
    is_own_handle = F.array_contains("own_tokens", F.col("token"))
    weight = F.when(is_own_handle, _PARAMETERS.own_handle_weight).otherwise(1).cast("float")
    return tokens.where(F.col("token") != "").select(
        F.xxhash64("token").alias("handle"), F.xxhash64("user_id").alias("user"), weight.alias("weight"), *_AXES
    )


def join_positions(user_handles: DataFrame, positions: DataFrame) -> DataFrame:
    """Return `user_handles` with missing positions filled in.

    Args:
        user_handles: Rows with `user`, `lat` and `lon`, such as those of `USER_HANDLE_SCHEMA` or of `build_links`.
        positions: Rows of `user_id`, `lat` and `lon`, few enough to broadcast.
    """
    labels = positions.select(F.xxhash64("user_id").alias("user"), F.struct(*_AXES).alias("label"))
    joined = user_handles.join(F.broadcast(labels), "user", "left")
    coordinates = {axis: F.coalesce(axis, f"label.{axis}") for axis in _AXES}
    return joined.withColumns(coordinates).select(user_handles.columns)


def snap_to_towns(user_handles: DataFrame) -> DataFrame:
    """Return `user_handles` with each position moved to the nearest town: all that signals read and models store."""
    return user_handles.mapInArrow(_snap_batches, USER_HANDLE_SCHEMA)


def join_neighbours(documents: DataFrame, neighbours: DataFrame | None) -> DataFrame:
    """Return `documents` with their neighbours, spread over all cores: scoring is slow for their size in bytes.

    Args:
        documents: Rows with `user_id`.
        neighbours: The result of `compute_neighbour_locations`, or None to add no column.
    """
    partition_count = _TASKS_PER_CORE * get_parallelism(documents.sparkSession)
    rows = documents.withColumn("user", F.xxhash64("user_id")).repartition(partition_count, "user")
    if neighbours is not None:
        # A join raises the number of partitions to the session's, and small batches are slow to score.
        rows = rows.join(neighbours, "user", "left").coalesce(partition_count)
    return rows.drop("user")


def build_links(user_handles: DataFrame, max_users: int) -> DataFrame:
    """Return a cached row for each user of each shared handle, with the weights by which they send and receive.

    Args:
        user_handles: Rows of `USER_HANDLE_SCHEMA`. The weights do not depend on their positions.
        max_users: A handle of more users than this links none of them.
    """
    coordinates = [F.min_by(axis, _hash_position()).alias(axis) for axis in _AXES]
    edges = _materialize_frame(
        user_handles.groupBy("handle", "user").agg(F.max("weight").alias("weight"), *coordinates)
    )
    handles = edges.groupBy("handle").agg(F.count("*").alias("user_count"), F.sum("weight").alias("total_weight"))
    shared_handles = handles.where(F.col("user_count").between(2, max_users))
    by_user = edges.join(shared_handles, "handle").repartition("user").sortWithinPartitions("user")
    return _materialize_frame(by_user.mapInArrow(weigh_links, LINK_SCHEMA))


def compute_neighbour_locations(links: DataFrame) -> DataFrame:
    """Return rows of `user`, `neighbours` and `second_neighbours`. No user receives their own position.

    Args:
        links: The result of `build_links`.
    """
    first_hop = _materialize_frame(_propagate_locations(links))
    # Cut before the join, which copies a user's locations to each of their links.
    relays = first_hop.withColumn("locations", F.substring("locations", 1, RELAYED_BYTE_COUNT))
    second_hop = _propagate_locations(links.join(relays, "user", "left"))
    neighbours = first_hop.select("user", F.col("locations").alias("neighbours"))
    second_neighbours = second_hop.select("user", F.col("locations").alias("second_neighbours"))
    return _materialize_frame(neighbours.join(second_neighbours, "user", "full"))


def compute_neighbours_in_one_task(user_handles: DataFrame, labels: DataFrame | None, max_users: int) -> DataFrame:
    """Return the result of `compute_neighbour_locations` for a graph that fits in the memory of one task.

    Args:
        user_handles: Rows of `USER_HANDLE_SCHEMA`.
        labels: The `positions` of `join_positions`, or None.
        max_users: As in `build_links`.
    """
    edges = user_handles.withColumn("position_hash", _hash_position())
    if labels is not None:
        edges = join_positions(edges, labels)
    propagate = partial(propagate_in_memory, max_users=max_users)
    with disable_batch_byte_limit(edges.sparkSession):
        neighbours = _materialize_frame(edges.coalesce(1).mapInArrow(propagate, _NEIGHBOUR_SCHEMA))
        neighbours.count()  # runs the task while the setting applies
    return neighbours


def _hash_position() -> Column:
    """A user may have one position in training and another in the input. The lowest hash selects one."""
    return F.when(F.col("lat").isNotNull(), F.xxhash64(*_AXES))


def _snap_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        places = load_places()
        lat = batch["lat"].to_numpy(zero_copy_only=False, writable=True)
        lon = batch["lon"].to_numpy(zero_copy_only=False, writable=True)
        is_located = ~np.isnan(lat)
        towns = places.find_nearest_towns(to_unit_vectors(lat[is_located], lon[is_located]))
        lat[is_located] = places.lat[towns]
        lon[is_located] = places.lon[towns]
        columns = {name: batch[name] for name in ("handle", "user", "weight")}
        columns["lat"] = pa.array(lat, from_pandas=True)
        columns["lon"] = pa.array(lon, from_pandas=True)
        yield pa.record_batch(columns)


def _materialize_frame(frame: DataFrame) -> DataFrame:
    return truncate_plan(cache_frame(frame))


def _propagate_locations(links: DataFrame) -> DataFrame:
    by_handle = links.repartition("handle").sortWithinPartitions("handle")
    received = by_handle.mapInArrow(propagate_through_handles, _LOCATION_SCHEMA)
    by_user = received.repartition("user").sortWithinPartitions("user")
    return by_user.mapInArrow(aggregate_at_users, f"{_LOCATION_SCHEMA}, total_weight double")
