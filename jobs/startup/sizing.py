"""Defaults for the memory of containers and the number of shuffle partitions."""

import os
import re
from collections.abc import Mapping

from wherefrom.jobs.startup.properties import Properties, is_cluster_mode

PYTHON_PROCESS_MB = 2048
MIN_JVM_OVERHEAD_MB = 384  # Spark's overhead for the JVM alone is a tenth of the heap, and at least this
HEAP_MB_PER_TASK = 1024
PARTITIONS_PER_CORE = 4
MIN_PARTITIONS = 32
MAX_ASSUMED_CORES = 250  # under dynamic allocation, whose limit is often unset or a nominal 10,000 executors
_MEGABYTES_BY_UNIT = {"": 1, "m": 1, "g": 1024, "t": 1024 * 1024}


def compute_container_defaults(properties: Properties, user_properties: Properties) -> Properties:
    """Return the properties to add on YARN and Kubernetes, which kill a container that exceeds its memory.

    Args:
        properties: The properties of the user and the site. None of them is overridden.
        user_properties: The user's alone. An overhead factor counts only if it is here, because a site's factor is
            meant for jobs that do little work in Python.
    """
    if not properties["spark.master"].startswith(("yarn", "k8s")):
        return {}
    default_cores = _get_positive_int(os.environ, "SPARK_EXECUTOR_CORES", 1)
    executor_cores = _get_positive_int(properties, "spark.executor.cores", default_cores)
    task_cores = _get_positive_int(properties, "spark.task.cpus", 1)
    tasks_per_executor = max(executor_cores // task_cores, 1)

    defaults = {}
    if is_cluster_mode(properties):
        # A second attempt would repeat an error in the input, and a scheduler retries the other failures.
        defaults["spark.yarn.maxAppAttempts"] = "1"
    if "SPARK_EXECUTOR_MEMORY" not in os.environ:
        defaults["spark.executor.memory"] = f"{tasks_per_executor * HEAP_MB_PER_TASK}m"
    for role, process_count in (("executor", tasks_per_executor), ("driver", 1)):
        if not _has_explicit_overhead(role, properties, user_properties):
            overhead_mb = _compute_overhead_mb(role, defaults | properties, process_count)
            defaults[f"spark.{role}.memoryOverhead"] = f"{overhead_mb}m"
    return {key: value for key, value in defaults.items() if key not in properties}


def _has_explicit_overhead(role: str, properties: Properties, user_properties: Properties) -> bool:
    factor_keys = {f"spark.{role}.memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor"}
    size_keys = {f"spark.yarn.{role}.memoryOverhead", f"spark.{role}.pyspark.memory"}
    return bool(user_properties.keys() & factor_keys or properties.keys() & size_keys)


def _compute_overhead_mb(role: str, properties: Properties, process_count: int) -> int:
    """Return the off-heap memory of the JVM of `role`, plus that of `process_count` Python processes."""
    heap_size = properties.get(f"spark.{role}.memory") or os.getenv(f"SPARK_{role.upper()}_MEMORY", "")
    min_overhead_size = properties.get(f"spark.{role}.minMemoryOverhead", "")
    min_overhead_mb = _parse_megabytes(min_overhead_size) or MIN_JVM_OVERHEAD_MB
    jvm_overhead_mb = max(_parse_megabytes(heap_size) // 10, min_overhead_mb)
    return jvm_overhead_mb + process_count * PYTHON_PROCESS_MB


def choose_shuffle_partitions(properties: Properties, current_cores: int) -> int:
    """Return a partition count for the cores that the job has or has requested. Spark coalesces small partitions.

    Args:
        properties: The properties of the session.
        current_cores: The number of cores that the job has now.
    """
    core_counts = [current_cores]
    if not properties["spark.master"].startswith("local"):
        executor_cores = _get_positive_int(properties, "spark.executor.cores", 1)
        executor_count = _get_positive_int(properties, "spark.executor.instances", 0)
        core_counts.append(executor_cores * executor_count)
        core_counts.append(_get_positive_int(properties, "spark.cores.max", 0))
        if properties.get("spark.dynamicAllocation.enabled", "").lower() == "true":
            max_executors = _get_positive_int(properties, "spark.dynamicAllocation.maxExecutors", MAX_ASSUMED_CORES)
            core_counts.append(min(executor_cores * max_executors, MAX_ASSUMED_CORES))
    return max(MIN_PARTITIONS, PARTITIONS_PER_CORE * max(core_counts))


def _parse_megabytes(size: str) -> int:
    """Return the megabytes of a size such as `4g`, or 0 for other text, which Spark validates."""
    match = re.fullmatch(r"(\d+)([mgt]?)b?", size.strip().lower())
    if match is None:
        return 0
    number, unit = match.groups()
    return int(number) * _MEGABYTES_BY_UNIT[unit]


def _get_positive_int(properties: Mapping[str, str], key: str, default: int) -> int:
    """Return the value of `key`, or `default` if it is not a positive integer. Spark rejects an invalid value."""
    value = properties.get(key, "")
    if value.isdecimal() and int(value) > 0:
        return int(value)
    return default
