"""Find the Spark installation, and adopt the environment variables that the site sets for it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from wherefrom.jobs.startup.executables import find_pyspark_directory
from wherefrom.runtime.errors import UserError

MIN_SPARK_VERSION = (3, 5)
# These variables select an interpreter and its packages, so the site's values are not adopted.
_IGNORED_VARIABLE_PREFIXES = ("PYSPARK_", "PYTHON")
_PRINT_ENVIRONMENT_SCRIPT = "import json, os; print(); print(json.dumps(dict(os.environ)))"


def activate_spark_home() -> Path:
    """Select a Spark installation, update `os.environ` and `sys.path` for it, and return its home directory.

    The order of preference is SPARK_HOME, the site's spark-submit on the PATH, then the PySpark that pip installed.

    Raises:
        UserError: There is no installation, or it is broken or older than `MIN_SPARK_VERSION`.
    """
    if os.environ.get("SPARK_HOME"):
        spark_home = Path(os.environ["SPARK_HOME"])
        if not (spark_home / "bin" / "spark-submit").is_file():
            raise UserError(
                f"SPARK_HOME is {spark_home}, which has no bin/spark-submit. Point it at Spark, or unset it."
            )
    elif spark_submit := _find_site_spark_submit():
        os.environ.update(_read_site_environment(spark_submit))
        os.environ.setdefault("SPARK_HOME", str(spark_submit.resolve().parents[1]))
        spark_home = Path(os.environ["SPARK_HOME"])
    else:
        spark_home = find_pyspark_directory()
    _validate_spark_version(spark_home)

    has_environment_script = (get_conf_directory(spark_home) / "spark-env.sh").exists()
    if has_environment_script and "SPARK_ENV_LOADED" not in os.environ:
        os.environ.update(_read_site_environment(spark_home / "bin" / "spark-submit"))
    if "SPARK_HOME" in os.environ:  # the PySpark that is imported must then be that installation's
        sys.path[:0] = map(str, sorted(spark_home.glob("python/lib/*.zip")))
    return spark_home


def get_conf_directory(spark_home: Path) -> Path:
    """Return the directory of spark-defaults.conf and spark-env.sh for the installation at `spark_home`."""
    return Path(os.environ.get("SPARK_CONF_DIR", spark_home / "conf"))


def _find_site_spark_submit() -> Path | None:
    """Return the first spark-submit on the PATH that pip did not install, for this interpreter or another."""
    for directory in os.get_exec_path():
        executable = shutil.which("spark-submit", path=directory)
        if executable is None:
            continue
        is_from_pip = Path(executable).with_name("find_spark_home.py").exists()
        if not is_from_pip:
            return Path(executable)
    return None


def _read_site_environment(spark_submit: Path) -> dict[str, str]:
    """Return the variables that wrapper scripts and spark-env.sh set, such as JAVA_HOME and HADOOP_CONF_DIR.

    `spark_submit` is called as bin/pyspark calls it, to start a Python. That Python prints its environment, and
    Spark does not start. The result includes SPARK_ENV_LOADED, which stops spark-env.sh from being read again.
    """
    python_options = shlex.join(["-I", "-c", _PRINT_ENVIRONMENT_SCRIPT])
    result = subprocess.run(
        [spark_submit, "pyspark-shell-main", "--conf", f"spark.pyspark.driver.python={sys.executable}"],
        env=os.environ | {"PYSPARK_DRIVER_PYTHON_OPTS": python_options},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    try:
        variables = json.loads(result.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        last_error_line = result.stderr.strip().rpartition("\n")[2]
        raise UserError(
            f"{spark_submit} does not start: {last_error_line}. Repair it, or point SPARK_HOME at another Spark."
        ) from None
    return {name: value for name, value in variables.items() if not name.startswith(_IGNORED_VARIABLE_PREFIXES)}


def _validate_spark_version(spark_home: Path) -> None:
    for jar in spark_home.glob("jars/spark-core_*.jar"):
        match = re.search(r"-(\d+)\.(\d+)", jar.name.partition("_")[2])
        if match is None:
            continue
        major, minor = map(int, match.groups())
        if (major, minor) < MIN_SPARK_VERSION:
            raise UserError(f"{spark_home} is Spark {major}.{minor}. Point SPARK_HOME at Spark 3.5 or newer.")
