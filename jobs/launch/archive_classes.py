"""Build the class archive of this Python environment: `python -m wherefrom.jobs.launch.archive_classes`.

It runs `demo`, whose JVM writes the classes that it has loaded when it exits (JEP 350).
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pyspark

from wherefrom.jobs.startup.class_archive import ARCHIVE_DIRECTORY, get_archive_path
from wherefrom.jobs.startup.executables import find_java, find_pyspark_directory
from wherefrom.runtime.errors import RunError

_TIMEOUT_SECONDS = 600
# They select another Spark, or add a directory to its class path, from which the JVM cannot build an archive.
_SITE_VARIABLE_PREFIXES = ("SPARK_", "PYSPARK_", "HADOOP_", "YARN_")


def find_class_archive() -> Path:
    """Return the path of the archive for the present Java and for pip's PySpark, whether or not it exists."""
    return get_archive_path(find_java(), find_pyspark_directory(), pyspark.__version__)


def build_class_archive() -> Path:
    """Replace any earlier archive with one for the present Java and for pip's PySpark, and return its path.

    Raises:
        RunError: There is no Java, or it wrote no archive.
    """
    archive_path = find_class_archive()
    shutil.rmtree(ARCHIVE_DIRECTORY, ignore_errors=True)
    ARCHIVE_DIRECTORY.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_SITE_VARIABLE_PREFIXES)}
    environment["SPARK_HOME"] = str(find_pyspark_directory())
    with tempfile.TemporaryDirectory(dir=ARCHIVE_DIRECTORY) as directory:
        temporary_path = Path(directory, archive_path.name)
        environment["SPARK_SUBMIT_OPTS"] = shlex.quote(f"-XX:ArchiveClassesAtExit={temporary_path}")
        command = [sys.executable, "-m", "wherefrom.jobs.launch.submit", "demo"]
        # The JVM outlives the command. It inherits stdout, so capturing that waits for the JVM too.
        result = subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, timeout=_TIMEOUT_SECONDS, check=False
        )
        if not temporary_path.exists():
            last_error_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise RunError(f"Java wrote no class archive. The last message of `demo` was: {last_error_line}")
        return temporary_path.replace(archive_path)


if __name__ == "__main__":
    try:
        build_class_archive()
    except RunError as error:
        sys.exit(f"wherefrom: {error}")
