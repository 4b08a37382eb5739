"""Start Spark's JVM from Python, through spark-submit, and filter its start-up messages."""

import locale
import os
import re
import shlex
import sys
import threading
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from wherefrom.jobs.startup.class_archive import build_archive_flags, get_archive_path
from wherefrom.jobs.startup.executables import find_java, find_pyspark_directory
from wherefrom.runtime.errors import UserError

CONF_DIRECTORY = Path(str(resources.files("wherefrom.conf")))
DEFAULT_DRIVER_MEMORY = "2g"
LOG4J_OPTION = f"-Dlog4j2.configurationFile={(CONF_DIRECTORY / 'log4j2.properties').as_uri()}"
# Without this, Spark waits forever for a thread that an OutOfMemoryError has killed.
_EXIT_ON_OOM_OPTION = "-XX:+ExitOnOutOfMemoryError"
_SUPPRESSED_LINE_PATTERN = re.compile(
    r"WARNING: (Using incubator modules|package sun\.|.*sun\.misc\.Unsafe|Please consider reporting)"
    r"|Setting default log level|To adjust logging level|netlib-\w+: JNI_OnLoad"
)


def prepare_jvm() -> None:
    """Set the JVM's defaults in the environment, where the user's options and files take precedence over them."""
    os.environ.setdefault("SPARK_DRIVER_MEMORY", DEFAULT_DRIVER_MEMORY)
    # In the C locale Python encodes file names as UTF-8, but Java would write "?" for "ü".
    if locale.setlocale(locale.LC_CTYPE) == "C":
        os.environ["LC_ALL"] = "C.UTF-8"
    add_default_jvm_options(f"{LOG4J_OPTION} {_EXIT_ON_OOM_OPTION}")


def add_default_jvm_options(jvm_options: str) -> None:
    """Put `jvm_options` at the start of SPARK_SUBMIT_OPTS, so that the options already there override them."""
    existing_options = os.environ.get("SPARK_SUBMIT_OPTS", "")
    os.environ["SPARK_SUBMIT_OPTS"] = f"{jvm_options} {existing_options}"


def launch_jvm() -> None:
    """Start the JVM with the arguments in PYSPARK_SUBMIT_ARGS, and attach PySpark to it.

    Raises:
        UserError: Java is missing or too old, or spark-submit did not start.
    """
    import pyspark
    from pyspark.java_gateway import launch_gateway

    from wherefrom.runtime.spark.driver_jvm import attach_gateway

    java = find_java()
    spark_home = Path(os.environ.get("SPARK_HOME") or find_pyspark_directory())
    archive_path = get_archive_path(java, spark_home, pyspark.__version__)
    add_default_jvm_options(build_archive_flags(archive_path))
    prepare_jvm()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    submit_arguments = shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", "pyspark-shell"))
    os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join(["--conf", "spark.ui.showConsoleProgress=false", *submit_arguments])

    read_descriptor, write_descriptor = os.pipe()
    jvm_stderr = os.fdopen(read_descriptor, errors="replace")
    filter_thread = threading.Thread(target=_filter_stderr, args=(jvm_stderr,), daemon=True)
    filter_thread.start()
    try:
        try:
            gateway = launch_gateway(popen_kwargs={"stderr": write_descriptor})
        finally:
            os.close(write_descriptor)
    except RuntimeError as error:
        filter_thread.join(timeout=1)
        raise UserError("spark-submit did not start; its message is above. Check the options passed to it.") from error
    attach_gateway(gateway)


def _filter_stderr(lines: Iterable[str]) -> None:
    for line in lines:
        if not _SUPPRESSED_LINE_PATTERN.match(line):
            sys.stderr.write(line)
