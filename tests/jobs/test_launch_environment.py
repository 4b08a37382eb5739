"""Exit codes with Spark's log enabled, and the dependencies of PySpark 3.5 and Azure."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from wherefrom.jobs import cli
from wherefrom.jobs.launch.shipping import map_distutils_files


def read_requirement(name):
    pyproject_path = Path(__file__).parents[2] / "pyproject.toml"
    dependencies = tomllib.loads(pyproject_path.read_text())["project"]["dependencies"]
    return next(requirement for requirement in map(Requirement, dependencies) if requirement.name == name)


def test_spark_log_adds_traceback_and_keeps_exit_code(monkeypatch, capsys):
    monkeypatch.setenv("WHEREFROM_SPARK_LOG", "info")
    assert cli.main(["tweets", "predict", "posts", "--output", "out", "--set", "tweets.clusters=0"]) == 2
    stderr = capsys.readouterr().err
    assert "Traceback" in stderr
    assert stderr.splitlines()[-1].startswith("wherefrom: ")


def test_pyarrow_bound_excludes_versions_without_azure_credentials():
    specifier = read_requirement("pyarrow").specifier
    assert list(specifier.filter(["19.0.1", "20.0.0", "21.0.0"])) == ["21.0.0"]


def test_setuptools_is_required_where_python_has_no_distutils():
    assert read_requirement("setuptools").marker.evaluate({"python_version": "3.12"})


def test_shipped_distutils_is_importable_without_site_packages(tmp_path):
    import setuptools

    site_packages = Path(setuptools.__file__).parents[1]
    files = {str(path.relative_to(site_packages)): path for path in (site_packages / "setuptools").rglob("*.py")}
    for name, path in map_distutils_files(files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(path.read_bytes())
    program = "import distutils.version; print(distutils.version.__file__)"
    output = subprocess.check_output([sys.executable, "-S", "-c", program], cwd=tmp_path, text=True)
    assert Path(output.strip()) == tmp_path / "distutils/version.py"
