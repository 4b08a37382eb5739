"""Run a command's independent Spark jobs in threads, so that one uses the cores that another leaves idle."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any

from pyspark.sql import SparkSession

from wherefrom.runtime.spark.engine import cancel_jobs


@contextmanager
def use_job_threads(spark: SparkSession) -> Iterator[Callable[..., Future[Any]]]:
    """Yield a function like `Executor.submit`, whose threads have the caller's context variables.

    The block waits for its threads. If it raises, it first cancels all jobs of `spark`, so that the wait is short.
    """
    with ThreadPoolExecutor() as executor:

        def submit_job(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
            return executor.submit(copy_context().run, function, *arguments)

        try:
            yield submit_job
        except BaseException:
            with suppress(Exception):  # the error may be that the session has stopped
                cancel_jobs(spark)
            raise
