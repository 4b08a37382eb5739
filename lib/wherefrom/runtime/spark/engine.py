"""Every operation that differs between classic Spark and Spark Connect. No other module checks which one it runs on.

Connect has no `sparkContext`, RDD or broadcast variable. Serverless platforms also reject caching and most settings.
"""

import getpass
import os
import pickle
import platform
import re
import shutil
import sys
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, Generic, Protocol, TypeVar, cast

import pyarrow as pa
from pyspark import StorageLevel, cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from wherefrom.runtime.errors import RunError, UserError
from wherefrom.runtime.spark.ownership import register_release, use_temporary_tables

Item = TypeVar("Item")
Result = TypeVar("Result")
Value_co = TypeVar("Value_co", covariant=True)

MAX_COLLECTED_ROWS = 5_000_000
_MAX_CACHED_BROADCASTS = 2  # per worker, which is not notified when a value is destroyed
_MAX_CORE_COUNT = 1 << 17
_SECRET_SETTING = re.compile(r"\.(key|token|password|secret)\b")

_validated_sessions: weakref.WeakSet[SparkSession] = weakref.WeakSet()
_plan_hash_by_cached_frame: weakref.WeakKeyDictionary[DataFrame, int] = weakref.WeakKeyDictionary()
_cache_lock = threading.Lock()
_in_command_scope = ContextVar("in_command_scope", default=False)


def is_classic(spark: SparkSession) -> bool:
    """Return whether `spark` is a classic session, and not a Spark Connect client."""
    return isinstance(spark, SparkSession)


def is_local(spark: SparkSession) -> bool:
    """Return whether the tasks of `spark` run on this machine, and so can read its files."""
    if is_classic(spark):
        return str(spark.sparkContext.master).startswith("local")
    is_loopback = spark.client.host in ("localhost", "127.0.0.1", "::1")
    return is_loopback and _get_conf(spark, "spark.master").startswith("local")


def get_parallelism(spark: SparkSession) -> int:
    """Return the number of tasks that `spark` can run concurrently."""
    if is_classic(spark):
        return spark.sparkContext.defaultParallelism
    # A range has one partition for each core.
    partition_ids = spark.range(_MAX_CORE_COUNT).select(F.spark_partition_id().alias("partition_id"))
    max_partition_id = partition_ids.agg(F.max("partition_id")).collect()[0][0]
    return int(max_partition_id) + 1


def cancel_jobs(spark: SparkSession) -> None:
    """Cancel the running jobs of all threads of `spark`."""
    if is_classic(spark):
        spark.sparkContext.cancelAllJobs()
    else:
        spark.interruptAll()


def get_checkpoint_directory(spark: SparkSession) -> str | None:
    """Return the checkpoint directory of `spark`, or None if it has none or is a Connect client."""
    return spark.sparkContext.getCheckpointDir() if is_classic(spark) else None


def get_hadoop_setting(spark: SparkSession, name: str) -> str | None:
    """Return the Hadoop setting `name` of `spark`, or None. `user.name` is the current Hadoop user.

    Connect exposes only the settings that were set as Spark properties.
    """
    if not is_classic(spark):
        if name == "user.name":
            return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
        return _get_conf(spark, name) or _get_conf(spark, f"spark.hadoop.{name}") or None
    jvm: Any = spark._jvm
    if name == "user.name":
        return jvm.org.apache.hadoop.security.UserGroupInformation.getCurrentUser().getShortUserName()
    hadoop_conf = spark._jsparkSession.sessionState().newHadoopConf()
    # getPassword searches Hadoop's credential stores first, then the plain settings.
    secret = hadoop_conf.getPassword(name) if _SECRET_SETTING.search(name) else None
    return hadoop_conf.get(name) if secret is None else "".join(secret)


def validate_worker_imports(spark: SparkSession) -> None:
    """Raise `UserError`, before any task fails, if the Python of the executors of `spark` cannot import wherefrom."""
    if spark in _validated_sessions:
        return
    if is_classic(spark) and is_local(spark) and spark.sparkContext.pythonExec == sys.executable:
        return

    # Nested functions are pickled by value, so these two run without wherefrom.
    def get_platform() -> str:
        return f"{platform.system()} {platform.machine()}"

    def find_import_failure() -> list[str] | None:
        try:
            __import__("wherefrom.runtime.settings")
        except ImportError as error:
            return [f"The executors' Python, {sys.executable}, cannot import {error.name}.", get_platform()]
        return None

    import_check = F.udf(find_import_failure, "array<string>", useArrow=False)
    failure = spark.range(1, numPartitions=1).select(import_check()).collect()[0][0]
    if not failure:
        _validated_sessions.add(spark)
        return
    message, executor_platform = failure
    if executor_platform == get_platform():
        remedy = "Install wherefrom there, or set PYSPARK_PYTHON to a Python that has it before Spark starts."
    else:
        remedy = (
            f"They run on {executor_platform}, where packages built for the driver's {get_platform()} do not load. "
            "Submit from a machine with their platform, or install wherefrom there."
        )
    raise UserError(f"{message} {remedy}")


def collect_arrow(frame: DataFrame) -> pa.Table:
    """Return the rows of `frame`, whose size the caller has capped, as an Arrow table on the driver."""
    validate_worker_imports(frame.sparkSession)
    if hasattr(type(frame), "toArrow"):  # Spark 4 and later
        return frame.toArrow()
    batches = frame._collect_as_arrow()  # type: ignore[operator]
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()


def run_tasks(spark: SparkSession, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on the executors of `spark` with one task per item.

    Raises:
        RunError: The first one that `function` raised, unchanged.
    """

    def call_function(item: Item) -> Result | RunError:
        try:
            return function(item)
        except RunError as error:  # returned, because Spark would retry a failed task and wrap its message
            return error

    item_list = list(items)
    if not item_list:
        return []
    validate_worker_imports(spark)
    if is_classic(spark):
        results = spark.sparkContext.parallelize(item_list, len(item_list)).map(call_function).collect()
    else:
        results = _run_tasks_as_query(spark, call_function, item_list)
    for result in results:
        if isinstance(result, RunError):
            raise result
    return cast(list[Result], results)


def _run_tasks_as_query(spark: SparkSession, function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    def process_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for index in batch["id"].to_pylist():
                yield pa.record_batch({"id": [index], "result": [cloudpickle.dumps(function(items[index]))]})

    indices = spark.range(0, len(items), 1, len(items))
    table = collect_arrow(indices.mapInArrow(process_batches, "id long, result binary"))
    # The results may be large, so they stay Arrow scalars and are not copied.
    result_by_index = dict(zip(table["id"].to_pylist(), table["result"], strict=True))
    return [pickle.loads(result_by_index[index].as_buffer()) for index in range(len(items))]


class BroadcastValue(Protocol[Value_co]):
    """A handle that a task's closure can capture. Each Python worker loads the value once."""

    @property
    def value(self) -> Value_co:
        """The broadcast value."""

    def destroy(self) -> None:
        """Free the value. No task may read it afterwards."""


def broadcast_value(spark: SparkSession, value: Item) -> BroadcastValue[Item]:
    """Return a handle through which the tasks of `spark` can read the picklable `value`."""
    validate_worker_imports(spark)
    if is_classic(spark):
        return spark.sparkContext.broadcast(value)
    with tempfile.NamedTemporaryFile(suffix=".pickle") as file:
        cloudpickle.dump(value, file)
        file.flush()
        return _FileBroadcast(ship_file(spark, file.name), value)


class _FileBroadcast(Generic[Item]):
    """A broadcast on Spark Connect. Only the name of its shipped file is pickled, not the driver's value."""

    def __init__(self, file_name: str, *driver_value: Item) -> None:
        self._file_name = file_name
        self._driver_value = driver_value  # one item on the driver, and empty on a worker

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return _FileBroadcast, (self._file_name,)

    @property
    def value(self) -> Item:
        return self._driver_value[0] if self._driver_value else _load_shipped_pickle(self._file_name)

    def destroy(self) -> None:
        self._driver_value = ()  # the server keeps the file until the session ends


@lru_cache(_MAX_CACHED_BROADCASTS)
def _load_shipped_pickle(file_name: str) -> Any:
    with open(os.path.join(get_shipped_directory(), file_name), "rb") as file:
        return pickle.load(file)


def ship_file(spark: SparkSession, path: str) -> str:
    """Send the local file `path` to every executor of `spark`. Return its name in `get_shipped_directory()`."""
    # Spark identifies shipped files by name alone, so each gets a unique one.
    file_name = uuid.uuid4().hex + os.path.splitext(path)[1]
    directory = tempfile.TemporaryDirectory(prefix="wherefrom-")
    copy_path = os.path.join(directory.name, file_name)
    shutil.copyfile(path, copy_path)
    if is_classic(spark):
        spark.sparkContext.addFile(copy_path)
        weakref.finalize(spark.sparkContext, directory.cleanup)  # executors fetch the file lazily
    else:
        with directory:
            spark.addArtifact(copy_path, file=True)
    return file_name


def get_shipped_directory() -> str:
    """Return the executor's directory of shipped files. Call it inside a task."""
    from pyspark import SparkFiles

    return SparkFiles.getRootDirectory()


def set_default_conf(spark: SparkSession, key: str, value: str) -> bool:
    """Set `key` to `value` on `spark`, unless the user has set it or the platform rejects it. Return True if set."""
    with suppress(PySparkException):
        if spark.conf.get(key, None) is None:
            spark.conf.set(key, value)
            return True
    return False


@contextmanager
def use_default_conf(spark: SparkSession, key: str, value: int | bool) -> Iterator[None]:
    """Apply `set_default_conf` with `spark`, `key` and `value` until the block ends."""
    was_set = set_default_conf(spark, key, str(value).lower())
    try:
        yield
    finally:
        if was_set:
            spark.conf.unset(key)


def _get_conf(spark: SparkSession, key: str) -> str:
    """Return "" if `key` is unset, or if the platform hides it."""
    with suppress(PySparkException):
        return spark.conf.get(key, None) or ""
    return ""


def cache_frame(frame: DataFrame) -> DataFrame:
    """Return `frame`, cached if the platform allows it. The innermost `TableOwner` releases it.

    It is cached on disk: in local mode the driver shares the heap, and Spark evicts no table for the driver's needs.
    """
    spark = frame.sparkSession
    validate_worker_imports(spark)
    # By default a cached shuffle keeps its 200 partitions however small it is, and each later step runs 200 tasks.
    with _cache_lock, use_default_conf(spark, "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning", True):
        try:
            frame.persist(StorageLevel.DISK_ONLY)
        except PySparkException:
            return frame
        _plan_hash_by_cached_frame[frame] = frame.semanticHash()
    register_release(partial(release_frames, frame))
    return frame


def release_frames(*frames: DataFrame) -> None:
    """Uncache `frames` before their owner does. They remain usable, and are then recomputed."""
    for frame in frames:
        with _cache_lock, suppress(Exception):  # the session may have stopped, which also uncached them
            if frame not in _plan_hash_by_cached_frame:
                continue
            plan_hash = _plan_hash_by_cached_frame.pop(frame)
            # Spark caches one table for all frames with equal plans, so only the last of them unpersists it.
            if plan_hash not in _plan_hash_by_cached_frame.values():
                frame.unpersist()


def truncate_plan(frame: DataFrame, is_small: bool = False) -> DataFrame:
    """Return the rows of `frame` under a one-node plan. Unlike a checkpoint, it survives the loss of an executor.

    Spark copies a frame's plan for each use of it, cached or not, so a few self-joins make planning take minutes.

    Args:
        frame: The rows.
        is_small: Whether the job is short enough to fail with an executor. Spark Connect can truncate a plan only
            with a checkpoint, and otherwise returns `frame`.
    """
    spark = frame.sparkSession
    if not is_classic(spark):
        with suppress(PySparkException):  # Spark 3.5 and serverless platforms have no checkpoints
            return frame.localCheckpoint(eager=False) if is_small else frame
        return frame
    with _propagate_sql_settings(spark):  # `toRdd` runs the plan's shuffles
        internal_rows = frame._jdf.queryExecution().toRdd()
    java_frame = spark._jsparkSession.internalCreateDataFrame(internal_rows, frame._jdf.schema(), False)
    return DataFrame(java_frame, spark)


@contextmanager
def _propagate_sql_settings(spark: SparkSession) -> Iterator[None]:
    """Pass the session's SQL settings to the tasks that this thread starts. Spark does so only inside an action."""
    context = spark.sparkContext
    settings = spark._jsparkSession.sessionState().conf().settings()
    keys = [key for key in settings.keySet().toArray() if key.startswith("spark.sql.")]
    previous_values = {key: context.getLocalProperty(key) for key in keys}
    try:
        for key in keys:
            context.setLocalProperty(key, settings.get(key))
        yield
    finally:
        for key, value in previous_values.items():
            context._jsc.setLocalProperty(key, value)  # None removes the property


def snapshot_frame(frame: DataFrame) -> DataFrame:
    """Return the current rows of `frame`, for a model to keep even if the frame's sources are later deleted.

    Raises:
        UserError: If the platform has no checkpoints, and `frame` has over `MAX_COLLECTED_ROWS` rows.
    """
    spark = frame.sparkSession
    if _in_command_scope.get():
        return cache_frame(frame)  # unlike a local checkpoint, it survives the loss of an executor
    validate_worker_imports(spark)
    try:
        return frame.checkpoint() if get_checkpoint_directory(spark) else frame.localCheckpoint()
    except PySparkException:
        if is_classic(spark):
            raise
    table = collect_arrow(frame.limit(MAX_COLLECTED_ROWS + 1))
    if len(table) > MAX_COLLECTED_ROWS:
        raise UserError(
            f"This platform does not support checkpoints, and the model has a table of over {MAX_COLLECTED_ROWS:,} "
            "rows. Train it with the command line, and load it here."
        )
    return spark.createDataFrame(table, frame.schema)


@contextmanager
def use_command_scope() -> Iterator[None]:
    """Run a command, whose sources outlive its models: snapshots are only cached, and are released at the end."""
    token = _in_command_scope.set(True)
    try:
        with use_temporary_tables():
            yield
    finally:
        _in_command_scope.reset(token)
