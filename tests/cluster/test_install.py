"""The package works when pip installs it from a Git URL, with PySpark or with a Spark installation."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from servers import ROOT, SPARK_HOME, get_clean_environment

from wherefrom.jobs.launch.shipping import list_dependency_files

pytestmark = pytest.mark.cluster


def link_dependencies(site_packages):
    """Link only the declared dependencies, since installing them would take minutes."""
    for relative_path, file in list_dependency_files().items():
        top_level_name, *nested_names = Path(relative_path).parts
        link = site_packages / top_level_name
        if not link.exists():
            link.symlink_to(file.parents[len(nested_names) - 1] if nested_names else file)


def test_installed_package_runs_outside_the_checkout(tools, tmp_path):
    def run_program(*arguments, expected_code=0, **variables):
        environment = get_clean_environment(**variables)
        result = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == expected_code, result.stderr[-3000:]
        return result.stdout + result.stderr

    repository = tmp_path / "source"
    ignore = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
    shutil.copytree(ROOT, repository, ignore=ignore)
    git = ["git", "-C", repository, "-c", "user.name=tests", "-c", "user.email=tests@example.invalid"]
    run_program(*git, "init")
    run_program(*git, "add", ".")
    run_program(*git, "commit", "-m", "Copy")
    run_program(sys.executable, "-m", "venv", "venv")
    run_program(tmp_path / "venv/bin/pip", "install", "--no-deps", f"git+{repository.as_uri()}")
    (site_packages,) = tmp_path.glob("venv/lib/*/site-packages")
    link_dependencies(site_packages)
    for name in ("pyspark", "py4j"):
        (site_packages / name).symlink_to(SPARK_HOME.with_name(name))
    wherefrom = tmp_path / "venv/bin/wherefrom"
    assert "profile says" in run_program(wherefrom, "demo")
    assert "[crawl]" in run_program(wherefrom, "pages", "crawl", "seeds", "--output", "crawl", expected_code=2)

    # Without PySpark, as on a cluster that has its own Spark.
    for name in ("pyspark", "py4j"):
        (site_packages / name).unlink()
    assert "no Spark" in run_program(wherefrom, "demo", expected_code=2)
    (tmp_path / "urls.csv").write_text("url\nhttps://example.at/\n")
    arguments = ["pages", "extract", "urls.csv", "--output", "features"]
    run_program(wherefrom, *arguments, SPARK_HOME=tools / "spark-3.5/pyspark")
    assert json.loads((tmp_path / "features/_run.json").read_text())["counts"]["used"] == 1
