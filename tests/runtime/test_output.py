"""Replacing an output directory on the local file system, and reading one as an input."""

import pytest

from wherefrom.runtime.errors import OutputBusyError, UserError
from wherefrom.runtime.readers.inputs import find_inputs
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.commit import OutputDirectory


def write_output(storage, directory, content, overwrite=True):
    output = OutputDirectory(storage, str(directory), "users", overwrite)
    with output.acquire(fingerprint=content):
        storage.write_bytes(f"{output.staging}/a", content.encode())
        output.commit({"run": content}, fingerprint=content)


def list_names(directory):
    return [path.name for path in directory.iterdir()]


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_output_is_replaced_only_with_overwrite_and_without_foreign_files_or_inputs(tmp_path):
    storage = Storage()
    write_output(storage, tmp_path / "out", "old")
    with pytest.raises(UserError, match="`overwrite`"):
        write_output(storage, tmp_path / "out", "new", overwrite=False)
    (tmp_path / "out/notes.txt").write_text("foreign")
    with pytest.raises(UserError, match=r"notes\.txt"):
        write_output(storage, tmp_path / "out", "new")
    parent_output = OutputDirectory(storage, str(tmp_path), "users", overwrite=True)
    with pytest.raises(UserError, match="which this run reads"):
        parent_output.validate_excludes_inputs([storage.resolve_path(tmp_path / "out")])
    assert (tmp_path / "out/a").read_text() == "old"
    assert list_names(tmp_path) == ["out"]


def test_concurrent_local_run_raises_output_busy_error(tmp_path):
    first_output = OutputDirectory(Storage(), str(tmp_path / "out"), "users", overwrite=False)
    with first_output.acquire("first"), pytest.raises(OutputBusyError):
        write_output(Storage(), tmp_path / "out", "second")


def test_lock_of_killed_local_run_is_broken_without_waiting(tmp_path, monkeypatch):
    (tmp_path / ".out.wherefrom").mkdir()
    (tmp_path / ".out.wherefrom/turn-0").touch()
    monkeypatch.setattr("time.monotonic", lambda: 0)
    write_output(Storage(), tmp_path / "out", "new")
    assert list_names(tmp_path) == ["out"]


@pytest.mark.parametrize("source_part", ["/out/_run.json", "/out", "/new-", "/run-"])
def test_failed_rename_restores_local_output(tmp_path, source_part):
    class FailingStorage(Storage):
        def rename(self, source, target):
            is_backup = source.endswith(source_part) and "/old-" in target
            if is_backup or f".wherefrom{source_part}" in source:
                raise OSError("injected failure")
            super().rename(source, target)

    write_output(Storage(), tmp_path / "out", "old")
    expected = read_files(tmp_path / "out")
    with pytest.raises(OSError, match="injected failure"):
        write_output(FailingStorage(), tmp_path / "out", "new")
    assert read_files(tmp_path / "out") == expected
    write_output(Storage(), tmp_path / "out", "new")
    assert (tmp_path / "out/a").read_text() == "new"
    assert list_names(tmp_path) == ["out"]


def test_find_inputs_lists_files_and_stored_outputs(tmp_path):
    storage = Storage()
    (tmp_path / "in/sub").mkdir(parents=True)
    for name in ("a [1].json", "sub/b%20.json", "_SUCCESS", ".hidden"):
        (tmp_path / "in" / name).write_text("x")
    write_output(storage, tmp_path / "out", "old")
    inputs = find_inputs(storage, [tmp_path / "in", tmp_path / "in/*.json", tmp_path / "out"])
    assert [(source.name, source.skip_reason) for source in inputs.files] == [
        (".hidden", "hidden_file"),
        ("a [1].json", ""),
        ("b%20.json", ""),
    ]
    assert inputs.stored[0].kind == "users"
    with pytest.raises(UserError, match="no file or directory"):
        find_inputs(storage, [tmp_path / "missing*"])
    (tmp_path / "out/_wherefrom.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="Upgrade wherefrom"):
        find_inputs(storage, [tmp_path / "out"])
