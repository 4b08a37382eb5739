"""Swap staged files into an output directory, or roll the swap back. Every step can be repeated after a kill.

`work_directory.py` lists the files that record a swap's progress.
"""

import uuid
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from wherefrom.runtime.errors import RunError, UserError
from wherefrom.runtime.run_log import logger
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.manifest import MANIFEST, RUN_RECORD, list_file_sizes, read_manifest
from wherefrom.runtime.storage.sources import format_path
from wherefrom.runtime.storage.work_directory import WorkDirectory

MAX_PARALLEL_MOVES = 16

MoveFunction = Callable[[str, str], None]  # takes the source and the target


class _Commit(NamedTuple):
    token: str
    fingerprint: str


class _SwapError(Exception):
    """The swap failed with `cause`, and its commit file has been deleted."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(cause)
        self.cause = cause


class OutputSwap:
    """The swaps of the qualified `output_path`. The caller of each method holds the lock of `work`."""

    def __init__(self, storage: Storage, work: WorkDirectory, output_path: str) -> None:
        self._storage = storage
        self._work = work
        self._output_path = output_path
        self._record_path = storage.join(output_path, RUN_RECORD)

    def publish_staged_files(self, fingerprint: str) -> None:
        """Swap in this run's files under `fingerprint`. On failure, restore the previous output and raise."""
        token = self._work.token
        commit_path = self._work.get_path(f"commit-{token}.json")
        self._storage.write_json(commit_path, {"token": token, "fingerprint": fingerprint})
        try:
            commit = self._execute_commit(commit_path)
        except _SwapError as error:
            self._roll_back_aborted_swaps()
            raise error.cause from None
        if commit is None:
            raise self._work.create_takeover_error()

    def recover_swaps(self) -> list[str]:
        """Complete or roll back the swaps of earlier runs. Return the fingerprints of the completed ones."""
        fingerprints = []
        for commit_file in self._work.list_entries("commit"):
            try:
                commit = self._execute_commit(commit_file.path)
            except _SwapError as error:
                logger.warning("Rolling back an earlier run's swap of %s: %s", format_path(self._output_path), error)
                continue
            if commit and commit.fingerprint:
                fingerprints.append(commit.fingerprint)
        self._roll_back_aborted_swaps()
        return fingerprints

    def needs_recovery(self) -> bool:
        """Return whether the work directory holds a swap that is neither complete nor rolled back."""
        return bool(self._work.list_entries("commit") or self._list_aborted_tokens())

    @property
    def _is_object_store(self) -> bool:
        return self._storage.get_filesystem_config(self._output_path).is_object_store

    def _execute_commit(self, commit_path: str) -> _Commit | None:
        """Execute and delete the commit file. Return its content, or None if it is invalid."""
        commit = self._read_valid_commit(commit_path)
        failure = None
        if commit:
            try:
                self._swap_files(commit.token)
            except Exception as error:
                # A request can fail after it has published the run record, and the swap is then complete.
                if not (self._is_cleared(commit.token) and self._has_run_record()):
                    failure = error
        self._work.require_lock()
        self._storage.delete(commit_path)
        if failure:
            raise _SwapError(failure) from failure
        return commit

    def _read_valid_commit(self, commit_path: str) -> _Commit | None:
        """Return None if the commit file is truncated, or was written after its staged files had been deleted."""
        with suppress(FileNotFoundError, ValueError, UserError):
            content = self._storage.read_json(commit_path)
            token = content["token"]
            if self._is_cleared(token) or self._is_fully_staged(token):
                return _Commit(token, content["fingerprint"])
        return None

    def _swap_files(self, token: str) -> None:
        """The run record, which marks a finished output, is removed first and published last."""
        staging = self._work.get_path(f"new-{token}")
        if not self._is_cleared(token):
            backup_directory = self._work.get_path(f"old-{token}-{uuid.uuid4().hex}")
            self._evict_path(self._record_path, f"{backup_directory}.json")
            self._clear_output(backup_directory, replaced_names=list_file_sizes(self._storage, staging))
            self._storage.write_bytes(self._work.get_path(f"cleared-{token}"), b"")
        publish = self._copy_file if self._is_object_store else self._move_path
        self._move_directory(staging, self._output_path, publish)
        self._delete_empty_directories()
        # An old file that was to be overwritten must not be mistaken for a staged file that has been deleted.
        stale_names = self._list_backed_up_objects(token).difference(list_file_sizes(self._storage, staging))
        if self._has_all_files(excluded_names=stale_names):
            self._move_path(self._work.get_path(f"run-{token}.json"), self._record_path)
        if not self._has_run_record():
            raise RunError(f"Staged files were deleted from {format_path(self._work.path)}. Run the command again.")

    def _clear_output(self, backup_directory: str, replaced_names: Container[str]) -> None:
        """Move the output to `backup_directory`. On an object store, `replaced_names` are only copied there."""

        def back_up_path(source: str, target: str) -> None:
            if source.removeprefix(f"{self._output_path}/") in replaced_names:
                self._copy_file(source, target)
            else:
                self._evict_path(source, target)

        self._move_directory(self._output_path, backup_directory, back_up_path)

    def _list_aborted_tokens(self) -> list[str]:
        """Return the runs whose swap began but published no run record. Valid only while there is no commit file."""
        names = {entry.name for entry in self._work.list_entries()}
        started_tokens = {name.split("-")[1] for name in names if name.startswith(("old-", "cleared-"))}
        tokens = sorted(token for token in started_tokens if f"run-{token}.json" in names)
        return tokens if tokens and not self._has_run_record() else []

    def _roll_back_aborted_swaps(self) -> None:
        for token in self._list_aborted_tokens():
            self._roll_back_swap(token)

    def _roll_back_swap(self, token: str) -> None:
        """Restore the output that the run `token` began to replace."""
        backups = self._work.list_entries(f"old-{token}-")
        backup_directories = [entry.path for entry in backups if entry.is_directory]
        backup_records = [entry.path for entry in backups if not entry.is_directory]
        if self._is_cleared(token):
            discard_directory = self._work.get_path(f"discarded-{uuid.uuid4().hex}")
            restored_names = self._list_backed_up_objects(token)
            self._move_directory(self._output_path, discard_directory, self._evict_path, excluded_names=restored_names)
            self._work.require_lock()
            self._storage.delete(self._work.get_path(f"cleared-{token}"))
        for backup_directory in backup_directories:
            self._move_directory(backup_directory, self._output_path, self._restore_path)
        self._delete_empty_directories()
        if backup_records and self._has_all_files():
            self._move_path(backup_records[0], self._record_path)
        self._work.require_lock()
        self._storage.delete(self._work.get_path(f"run-{token}.json"))

    def _list_backed_up_objects(self, token: str) -> set[str]:
        """Return the previous output's file names on an object store, where files are overwritten in place."""
        names: set[str] = set()
        if self._is_object_store:
            for backup in self._work.list_entries(f"old-{token}-"):
                if backup.is_directory:
                    names.update(list_file_sizes(self._storage, backup.path))
        return names

    def _is_cleared(self, token: str) -> bool:
        return self._storage.exists(self._work.get_path(f"cleared-{token}"))

    def _is_fully_staged(self, token: str) -> bool:
        staging = self._work.get_path(f"new-{token}")
        expected_names = set(read_manifest(self._storage, staging).files)
        staged_names = set(list_file_sizes(self._storage, staging))
        return expected_names <= staged_names and self._storage.exists(self._work.get_path(f"run-{token}.json"))

    def _has_run_record(self) -> bool:
        return self._storage.exists(self._record_path)

    def _has_all_files(self, excluded_names: Iterable[str] = ()) -> bool:
        """Return whether the output has a manifest and every file that it lists, ignoring `excluded_names`."""
        names = set(list_file_sizes(self._storage, self._output_path)).difference(excluded_names)
        return MANIFEST in names and names.issuperset(read_manifest(self._storage, self._output_path).files)

    def _move_directory(
        self, source: str, target: str, move: MoveFunction, excluded_names: Container[str] = ()
    ) -> None:
        """Call `move` once if the store can rename the directory, otherwise for each file not in `excluded_names`."""
        if not self._is_object_store and not self._storage.exists(target):
            move(source, target)
            return
        all_names = [file.path[len(source) + 1 :] for file in self._storage.walk(source)]
        names = [name for name in all_names if name not in excluded_names]
        with ThreadPoolExecutor(MAX_PARALLEL_MOVES) as pool:
            list(pool.map(lambda name: move(f"{source}/{name}", f"{target}/{name}"), names))

    def _move_path(self, source: str, target: str) -> None:
        if self._storage.exists(source):
            self._work.require_lock()
            self._storage.rename(source, target)

    def _copy_file(self, source: str, target: str) -> None:
        self._work.require_lock()
        self._storage.copy_file(source, target)

    def _restore_path(self, backup: str, target: str) -> None:
        try:
            self._move_path(backup, target)
        except OSError:
            # The swap may have failed because `target` cannot be overwritten, and `target` is then intact.
            entry = self._storage.get_entry(target)
            if not entry or entry.is_directory or not self._storage.has_same_content(backup, target):
                raise

    def _evict_path(self, source: str, target: str) -> None:
        """Move `source` out of the output directory, without losing a later run's data if the lease has expired."""
        if self._is_object_store:
            self._evict_object(source, target)
            return
        self._move_path(source, target)
        # If this run was suspended past its lease just before the rename, it has moved a later run's output.
        if not self._work.lock.is_held() and self._storage.exists(target) and not self._storage.exists(source):
            self._storage.rename(target, source)
        self._work.require_lock()

    def _evict_object(self, source: str, target: str) -> None:
        """The version is read while the lease is held, so a delayed delete cannot match a later run's object."""
        if not self._storage.exists(source):
            return
        version = self._storage.get_version(source)
        self._copy_file(source, target)
        self._work.require_lock()
        self._storage.delete_version(source, version)
        self._work.require_lock()
        if self._storage.exists(source):
            raise RunError(f"{format_path(source)} changed while it was being replaced. Run the command again.")

    def _delete_empty_directories(self) -> None:
        """An object store keeps the previous output's directory markers, because its files were moved one by one."""
        if not self._is_object_store:
            return
        for child in self._storage.list_directory(self._output_path):
            if child.is_directory and not any(self._storage.walk(child.path)):
                self._work.require_lock()
                self._storage.delete_empty_directory(child.path)
