"""Read the Spark properties that the user and the site have set."""

import os
import re
from pathlib import Path

SparkOptions = list[tuple[str, str | None]]  # spark-submit's flags in order, each with its value, or None for a switch
Properties = dict[str, str]

_PROPERTY_BY_FLAG = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--archives": "spark.archives",
    "--driver-memory": "spark.driver.memory",
    "--executor-cores": "spark.executor.cores",
    "--executor-memory": "spark.executor.memory",
}
_COMMENT_PATTERN = re.compile(r"(?m)^[ \t]*[#!].*")
_ESCAPE_PATTERN = re.compile(r"\\(?:\n[ \t]*|(\W))")
_ENTRY_PATTERN = re.compile(r"(?m)^[ \t]*([^\s=:]+)[ \t=:]+(.*?)\s*$")


def read_properties(path: Path) -> Properties:
    """Return the properties in `path`, a file in the format of spark-defaults.conf.

    A backslash continues a line, or escapes a character such as `:`.
    """
    text = path.read_text("utf-8", errors="replace")
    text = _COMMENT_PATTERN.sub("", text)
    text = _ESCAPE_PATTERN.sub(r"\1", text)
    return dict(_ENTRY_PATTERN.findall(text))


def read_user_properties(spark_options: SparkOptions, conf_directory: Path | None = None) -> Properties:
    """Return the properties that spark-submit would apply, merged in its order of precedence.

    Args:
        spark_options: The user's options for spark-submit.
        conf_directory: The directory of the site's spark-defaults.conf, or None to exclude the site's properties.
    """
    value_by_flag = dict(spark_options)
    properties_file = value_by_flag.get("--properties-file")
    paths = []
    if conf_directory and (not properties_file or "--load-spark-defaults" in value_by_flag):
        paths.append(conf_directory / "spark-defaults.conf")
    if properties_file:
        paths.append(Path(properties_file))

    properties = {"spark.master": os.environ.get("MASTER", "local[*]")}
    for path in paths:
        if path.is_file():
            properties |= read_properties(path)
    for flag, assignment in spark_options:
        if flag in ("--conf", "-c") and assignment:
            key, _, value = assignment.partition("=")
            properties[key] = value
    for flag, key in _PROPERTY_BY_FLAG.items():
        if flag_value := value_by_flag.get(flag):
            properties[key] = flag_value
    return properties


def is_cluster_mode(properties: Properties) -> bool:
    """Return whether `properties` run the driver on the cluster instead of in this process."""
    return properties.get("spark.submit.deployMode") == "cluster"
