"""What shortens a command's start-up, and what is shipped to a cluster."""

import gc
import os
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import pytest

from wherefrom.jobs.launch import shipping
from wherefrom.jobs.launch.compiler import NO_CODEGEN_FLAGS, QUICK_START_FLAGS, choose_compiler_flags
from wherefrom.jobs.options import Options
from wherefrom.jobs.startup.worker_daemon import ModuleFreezer, remove_redundant_archives

MAX_EXECUTOR_ARCHIVE_BYTES = 700 * 10**6


@pytest.mark.parametrize(("size", "is_interpreted"), [(1 << 20, True), (20 << 20, False), (1 << 30, False)])
def test_only_smallest_inputs_are_interpreted(tmp_path, size, is_interpreted):
    path = tmp_path / "posts.csv"
    path.touch()
    os.truncate(path, size)
    flags = choose_compiler_flags(Options("tweets predict", inputs=[str(path)]))
    assert (NO_CODEGEN_FLAGS in flags) == is_interpreted


@pytest.mark.parametrize(
    ("size", "previous", "is_optimized"), [(200 << 20, None, True), (200 << 20, "old", False), (1 << 30, "old", True)]
)
def test_incremental_run_disables_optimizing_compiler_for_larger_inputs(tmp_path, size, previous, is_optimized):
    path = tmp_path / "users.parquet"
    path.touch()
    os.truncate(path, size)
    flags = choose_compiler_flags(Options("tweets predict", inputs=[str(path)], previous=previous))
    assert (QUICK_START_FLAGS not in flags) == is_optimized


def test_daemon_keeps_pyspark_zip_of_another_installation():
    own_zip, other_zip = "/site/pyspark/python/lib/pyspark.zip", "/opt/spark/python/lib/pyspark.zip"
    search_path = [own_zip, other_zip, "/opt/spark/jars/spark-core_2.13-4.0.1.jar", "", "/site"]
    assert remove_redundant_archives(search_path) == [other_zip, "", "/site"]


def test_objects_are_frozen_only_after_new_imports(monkeypatch):
    calls = []
    monkeypatch.setattr(gc, "freeze", lambda: calls.append(len(sys.modules)))
    freezer = ModuleFreezer()
    for _ in range(2):
        freezer("stop", {"generation": 2})
    monkeypatch.setitem(sys.modules, "new_module", SimpleNamespace())
    freezer("stop", {"generation": 0})
    assert len(calls) == 1
    freezer("stop", {"generation": 2})
    assert len(calls) == 2


def test_packed_archive_is_a_gzipped_tar(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "a.py").write_text("x = 1")
    with tarfile.open(shipping._build_archive("code", {"package/a.py": tmp_path / "a.py"}), "r:gz") as archive:
        assert archive.extractfile("package/a.py").read() == b"x = 1"


@pytest.mark.slow
@pytest.mark.no_spark
def test_executor_archive_is_small_and_has_every_import_of_the_tasks(monkeypatch):
    monkeypatch.setattr(shipping, "_build_archive", lambda _, files: files)
    archives = shipping.build_archives(is_driver_remote=True)
    executor_files = [*archives["wherefrom-code"].values(), *archives["wherefrom-packages"].values()]
    assert sum(path.stat().st_size for path in executor_files) < MAX_EXECUTOR_ARCHIVE_BYTES

    driver_modules = {name.partition("/")[0] for name in archives["wherefrom-driver-packages"]}
    assert {"deltalake", "rich", "vl_convert"} <= driver_modules
    task_packages = ("geo", "modeling", "pages", "runtime", "tweets", "jobs/pages", "jobs/tweets")
    prefixes = tuple(f"wherefrom/{package}/" for package in task_packages)
    paths = [name for name in archives["wherefrom-code"] if name.startswith(prefixes) and name.endswith(".py")]
    modules = [path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in paths]
    program = f"import sys; sys.modules.update(dict.fromkeys({driver_modules})); import {', '.join(modules)}"
    subprocess.run([sys.executable, "-c", program], check=True)
