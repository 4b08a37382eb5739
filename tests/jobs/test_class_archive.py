"""The archive of Spark's classes is loaded by the Java and the Spark that it was built for, and by no other."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from servers import get_clean_environment

from wherefrom.jobs.launch import archive_classes
from wherefrom.jobs.startup.class_archive import build_archive_flags, get_archive_path
from wherefrom.runtime.errors import RunError

LAUNCHER = Path(__file__).parents[2] / "spark-submit.sh"


def test_archive_path_changes_with_java_and_spark(tmp_path):
    java = tmp_path / "java"
    java.touch()
    (tmp_path / "link").symlink_to(java)
    path = get_archive_path(java, Path("/spark"), "4.0")
    assert get_archive_path(tmp_path / "link", Path("/spark"), "4.0") == path
    assert get_archive_path(java, Path("/other-spark"), "4.0") != path
    assert get_archive_path(java, Path("/spark"), "4.1") != path
    os.utime(java, (0, 0))
    assert get_archive_path(java, Path("/spark"), "4.0") != path


def test_only_an_existing_archive_has_flags(tmp_path):
    path = tmp_path / "with space.jsa"
    assert build_archive_flags(path) == ""
    path.touch()
    assert shlex.split(build_archive_flags(path))[0] == f"-XX:SharedArchiveFile={path}"


def test_java_ignores_a_damaged_archive_silently(tmp_path):
    path = tmp_path / "damaged.jsa"
    path.write_bytes(b"x" * 10_000)
    result = subprocess.run(["java", *shlex.split(build_archive_flags(path)), "-version"], capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"")


def test_failed_build_leaves_no_archive(tmp_path, monkeypatch):
    directory = tmp_path / "archives"
    monkeypatch.setattr(archive_classes, "ARCHIVE_DIRECTORY", directory)
    monkeypatch.setattr(archive_classes, "find_class_archive", lambda: directory / "a.jsa")
    monkeypatch.setattr(archive_classes.sys, "executable", "false")
    with pytest.raises(RunError, match="no class archive"):
        archive_classes.build_class_archive()
    assert not list(directory.iterdir())


@pytest.mark.slow
def test_command_loads_spark_from_the_archive(tmp_path):
    if not archive_classes.find_class_archive().exists():  # Java was installed or upgraded after the first command
        archive_classes.build_class_archive()
    log_path = tmp_path / "classes.log"
    environment = get_clean_environment(SPARK_SUBMIT_OPTS=f"-Xlog:class+load:file={log_path}")
    arguments = [LAUNCHER, "tweets", "extract", tmp_path / "absent.csv", "--output", tmp_path / "out"]
    assert subprocess.run(arguments, env=environment, capture_output=True).returncode == 2
    assert "org.apache.spark.SparkContext source: shared objects file" in log_path.read_text()
