"""The mention graph of one run, whose users may gain positions while the model learns from them."""

from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from wherefrom.runtime.settings import Settings
from wherefrom.runtime.spark.engine import cache_frame, collect_arrow
from wherefrom.tweets.pooled.graph import joins
from wherefrom.tweets.pooled.graph.propagation import NEIGHBOUR_COLUMNS

_MAX_IN_MEMORY_EDGES = 1_500_000  # one task needs up to 600 bytes for each, if every user has a position


class MentionGraph:
    """The graph of the frame `user_handles`, which is computed on first use. It implements `InputGraph`.

    Args:
        user_handles: Rows of `USER_HANDLE_SCHEMA`.
        settings: The settings of the run.
        labels: The `user_id`, `lat` and `lon` that users without a position take, or None.
    """

    def __init__(self, user_handles: DataFrame, settings: Settings, labels: DataFrame | None = None) -> None:
        self._user_handles = user_handles
        self._settings = settings.tweet_signals
        self.labels = labels

    @cached_property
    def neighbours(self) -> DataFrame | None:
        """The result of `compute_neighbour_locations` under `labels`, or None if mentions are switched off."""
        if not self._settings.mentions:
            return None
        if self._edges.count() <= _MAX_IN_MEMORY_EDGES:
            return joins.compute_neighbours_in_one_task(self._edges, self.labels, self._settings.max_handle_users)
        links = self._links if self.labels is None else joins.join_positions(self._links, self.labels)
        return joins.compute_neighbour_locations(links)

    def add_positions(self, labeled_users: pa.Table) -> None:
        """Make the `lat` and `lon` of `labeled_users` the `labels`."""
        rows = labeled_users.select(["user_id", "lat", "lon"]).to_pandas()
        self.labels = self._user_handles.sparkSession.createDataFrame(rows, "user_id string, lat double, lon double")
        vars(self).pop("neighbours", None)

    def append_neighbours(self, users: pa.Table) -> pa.Table:
        """Return `users` with `NEIGHBOUR_COLUMNS`, unless mentions are switched off."""
        if self.neighbours is None:
            return users
        user_ids = self.neighbours.sparkSession.createDataFrame(users.select(["user_id"]).to_pandas(), "user_id string")
        neighbour_rows = collect_arrow(joins.join_neighbours(user_ids, self.neighbours))
        order = pc.index_in(users["user_id"], neighbour_rows["user_id"].combine_chunks())
        for name in NEIGHBOUR_COLUMNS:
            users = users.append_column(name, neighbour_rows[name].take(order))
        return users

    @cached_property
    def _edges(self) -> DataFrame:
        return cache_frame(self._user_handles)

    @cached_property
    def _links(self) -> DataFrame:
        return joins.build_links(self._edges, self._settings.max_handle_users)
