"""Compute the report's aggregates of user locations."""

from pyspark.sql import DataFrame

from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_stage
from wherefrom.tweets import summaries
from wherefrom.tweets.method import Method


def add_report_data(run: Run, users: DataFrame, positions: DataFrame, fitted: Method) -> None:
    """Add the map, the top places and the clusters to `run.report_data`.

    Args:
        run: The current run.
        users: The users table, which supplies the texts.
        positions: `user_id`, `lat` and `lon`, for each user or for each post.
        fitted: The method whose centres define the clusters.
    """
    with log_stage("summarize"):
        run.report_data |= summaries.summarize_positions(positions)
        run.report_data |= summaries.summarize_clusters(users, positions, fitted.centres)
