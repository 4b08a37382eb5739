"""Find the Java and the PySpark that this Python environment would start."""

import os
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from wherefrom.runtime.errors import UserError


def find_pyspark_directory() -> Path:
    """Return the directory of the importable PySpark, without importing it, or raise `UserError` if there is none."""
    spec = find_spec("pyspark")
    if not (spec and spec.origin):
        raise UserError("There is no Spark. Install pyspark, or point SPARK_HOME at your cluster's Spark.")
    return Path(spec.origin).parent


def find_java() -> Path:
    """Return the program `java` that Spark would run, or raise `UserError` if it is missing or too old."""
    import pyspark

    min_version = 17 if pyspark.__version__ >= "4" else 8
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{java_home}/bin/java" if java_home else "java")
    remedy = f"Install Java {min_version} or newer, or point JAVA_HOME at it."
    if java is None:
        location = f"in {java_home}" if java_home else "on the PATH"
        raise UserError(f"Spark needs Java, and there is none {location}. {remedy}")
    result = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    match = re.search(r'version "(?:1\.)?(\d+)', result.stderr)
    if match is None:
        raise UserError(f"{java} is not working. {remedy}")
    if int(match[1]) < min_version:
        raise UserError(f"{java} is Java {match[1]}, too old for Spark. {remedy}")
    return Path(java)
