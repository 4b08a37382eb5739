"""Tasks, the lifetime of cached tables, and the scratch directory."""

import gc
import os
import subprocess
import sys
from functools import partial

import pyarrow as pa
import pytest
from servers import create_empty_venv, get_clean_environment, wait_until

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.spark.engine import broadcast_value, cache_frame, run_tasks, snapshot_frame, truncate_plan
from wherefrom.runtime.spark.ownership import TableOwner, use_temporary_tables
from wherefrom.runtime.workspace import Workspace


def test_run_tasks_preserves_order_and_reraises_user_error(spark):
    factor = broadcast_value(spark, 10)
    assert run_tasks(spark, lambda item: item * factor.value, [3, 1, 2]) == [30, 10, 20]

    def raise_user_error(_):
        raise UserError("No.")

    with pytest.raises(UserError, match=r"^No\.$"):
        run_tasks(spark, raise_user_error, [1])


def test_truncated_plan_runs_its_shuffles_with_the_session_settings(spark, request):
    key = "spark.sql.execution.arrow.maxRecordsPerBatch"
    request.addfinalizer(partial(spark.conf.set, key, spark.conf.get(key)))
    spark.conf.set(key, "3")

    def count_rows(batches):
        return (pa.record_batch({"row_count": [len(batch)]}) for batch in batches)

    row_counts = spark.range(7, numPartitions=1).mapInArrow(count_rows, "row_count long").repartition("row_count")
    assert sorted(row.row_count for row in truncate_plan(row_counts).collect()) == [1, 3, 3]
    assert spark.sparkContext.getLocalProperty(key) is None


def test_cached_table_is_released_with_its_owner(spark):
    owner = TableOwner()
    with use_temporary_tables():
        temporary_table = cache_frame(spark.range(101))
        with owner.collect_tables():
            owned_table = cache_frame(spark.range(102))
    result = owner.attach_to(owned_table.select("id"))
    del owner
    gc.collect()
    assert owned_table.storageLevel.useDisk
    assert not temporary_table.storageLevel.useDisk
    del result
    gc.collect()
    wait_until(lambda: not owned_table.storageLevel.useDisk, timeout_seconds=10)


def test_cached_table_with_two_owners_is_released_by_the_last(spark):
    with use_temporary_tables():
        table = cache_frame(spark.range(103))
        with use_temporary_tables():
            cache_frame(spark.range(103))
        assert table.storageLevel.useDisk
    assert not table.storageLevel.useDisk


def test_snapshot_survives_deletion_of_its_source(spark, tmp_path):
    source_path = tmp_path / "a"
    source_path.write_text("x")
    snapshot = snapshot_frame(spark.read.text(str(source_path)))
    source_path.unlink()
    assert snapshot.first()[0] == "x"


def test_workspace_deletes_only_its_scratch_subdirectory(spark, tmp_path):
    (tmp_path / "unrelated").touch()
    with Workspace(spark, scratch=tmp_path) as workspace:
        workspace.storage.write_bytes(f"{workspace.scratch}/shard", b"")
        assert len(os.listdir(tmp_path)) == 2
    assert os.listdir(tmp_path) == ["unrelated"]


@pytest.mark.slow
def test_worker_import_failure_is_reported_and_scratch_is_deleted_at_exit(tmp_path):
    worker_python = create_empty_venv(tmp_path) / "python"
    (tmp_path / "urls.csv").write_text("url\nhttps://example.at/\n")
    program = """if True:
        from pyspark.sql import SparkSession
        from wherefrom import Workspace, pages
        pages.read(Workspace(SparkSession.builder.master("local").getOrCreate(), scratch="scratch"), "urls.csv")
    """
    environment = get_clean_environment(PYSPARK_PYTHON=worker_python)
    arguments = [sys.executable, "-c", program]
    result = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert f"UserError: The executors' Python, {worker_python}, cannot import wherefrom" in result.stderr
    assert os.listdir(tmp_path / "scratch") == []
