"""Spark jobs in threads end with the block that started them."""

import time

import pytest

from wherefrom.runtime.spark.threads import use_job_threads


@pytest.mark.slow
def test_error_in_block_cancels_jobs_of_threads(spark):
    endless_query = spark.range(10**15, numPartitions=1).selectExpr("max(hash(id))")
    futures = []

    def raise_during_job():
        with use_job_threads(spark) as submit:
            futures.append(submit(endless_query.collect))
            while not spark.sparkContext.statusTracker().getActiveJobsIds():
                time.sleep(0.05)
            raise KeyError("user_id")

    with pytest.raises(KeyError, match="user_id"):
        raise_during_job()
    assert "cancel" in str(futures[0].exception())
