import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings
from servers import JVM_FLAGS

from wherefrom.jobs.launch.compiler import HIGH_THRESHOLD_FLAGS, NO_CODEGEN_FLAGS

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
hypothesis_settings.load_profile("seeded")

# As the commands do on small inputs. The tests on YARN and Spark Connect run generated code.
os.environ.setdefault("SPARK_SUBMIT_OPTS", f"{JVM_FLAGS} {NO_CODEGEN_FLAGS}")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

ROOT = Path(__file__).parent.parent
MIN_SLOW_TESTS_FOR_OPTIMIZER = 50  # a session this long repays the work of the JVM's optimizing compiler


def pytest_xdist_auto_num_workers(config):
    """The whole suite has one process for the tests that start Spark, and one for the rest. Named files have one."""
    return 2 if config.args_source == pytest.Config.ArgsSource.TESTPATHS else 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Put the tests that start Spark in one process, so that only one Spark job runs at a time.

    A slow test may start Spark in a subprocess, so it joins them unless it is marked `no_spark`.
    """
    for item in items:
        markers = {marker.name for marker in item.iter_markers()}
        may_start_spark = bool(markers & {"slow", "cluster"}) and "no_spark" not in markers
        if may_start_spark or "spark" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.fixture(scope="session")
def spark(request):
    from wherefrom.jobs.startup.session import start_session

    slow_tests = [item for item in request.session.items if item.get_closest_marker("slow")]
    with pytest.MonkeyPatch.context() as patch:
        if len(slow_tests) >= MIN_SLOW_TESTS_FOR_OPTIMIZER:
            flags = f"{os.environ['SPARK_SUBMIT_OPTS']} -XX:TieredStopAtLevel=4 {HIGH_THRESHOLD_FLAGS}"
            patch.setenv("SPARK_SUBMIT_OPTS", flags)
        session = start_session("tests")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def data():
    directory = Path(os.environ.get("WHEREFROM_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not directory.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real data in {directory}: set WHEREFROM_DATA")
    return directory


@pytest.fixture
def workspace(spark, tmp_path):
    from wherefrom.runtime.workspace import Workspace

    return Workspace(spark, scratch=tmp_path / ".scratch")


@pytest.fixture(scope="session")
def tools():
    if not (directory := ROOT / ".tools").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the servers are not installed: run .ci/tools")
    return directory


@dataclass
class CommandResult:
    code: int
    stdout: str
    stderr: str
    record: dict | None


@pytest.fixture(scope="session")
def command(spark):
    """Run the command line in this process, on the test session."""
    from contextlib import redirect_stderr, redirect_stdout
    from io import StringIO

    from wherefrom.jobs.cli import main

    def run(*arguments):
        arguments = [str(argument) for argument in arguments]
        with redirect_stdout(StringIO()) as stdout, redirect_stderr(StringIO()) as stderr:
            code = main(arguments)
        flag = next((flag for flag in ("--output", "--model") if flag in arguments), None)
        record = Path(arguments[arguments.index(flag) + 1], "_run.json") if flag and code == 0 else None
        content = json.loads(record.read_text()) if record and record.exists() else None
        return CommandResult(code, stdout.getvalue(), stderr.getvalue(), content)

    return run
