"""Replace an output directory so that no kill or concurrent run leaves a partial output that looks finished.

A run claims the output, stages its files in the work directory (`work_directory.py`), swaps them in (`swap.py`) and
cleans up. The claim, the swap and the cleanup each hold the lease lock, so those of two runs never overlap.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from wherefrom.runtime.errors import OutputBusyError, UserError
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.manifest import MANIFEST, RUN_RECORD, list_file_sizes, read_manifest, write_manifest
from wherefrom.runtime.storage.sources import format_path
from wherefrom.runtime.storage.swap import OutputSwap
from wherefrom.runtime.storage.work_directory import WorkDirectory


class OutputDirectory:
    """The output of one run. Inside `acquire`, write the files to `staging`, then call `commit`.

    Attributes:
        storage: The client for `path`.
        path: The resolved path of the output directory.
        kind: The kind of output, which its manifest records.
        overwrite: Whether a finished output may be replaced.
        staging: The directory to which this run writes.
    """

    def __init__(self, storage: Storage, path: str, kind: str, overwrite: bool) -> None:
        self.storage = storage
        self.kind = kind
        self.overwrite = overwrite
        self.path = storage.resolve_path(path)
        if not self.path.rpartition("/")[2]:
            raise UserError(f"The output {path} is the root of its file system. Choose a directory in it.")
        self._work = WorkDirectory(storage, self.path)
        self._swap = OutputSwap(storage, self._work, self.path)
        self.staging = self._work.get_path(f"new-{self._work.token}")
        self._staged_record_path = self._work.get_path(f"run-{self._work.token}.json")

    def validate_excludes_inputs(self, input_paths: list[str]) -> None:
        """Raise `UserError` if one of the resolved `input_paths` is the output directory or is inside it."""
        for input_path in input_paths:
            if (input_path + "/").startswith(self.path + "/"):
                raise UserError(
                    f"The output {format_path(self.path)} contains {format_path(input_path)}, which this run reads. "
                    "Write to another directory."
                )

    @contextmanager
    def acquire(self, fingerprint: str) -> Iterator[str | None]:
        """Make this run the only one that may commit, and clean up when the block ends.

        Args:
            fingerprint: Identifies the command, its settings and its inputs.

        Yields:
            The scratch directory. None means that there is nothing to do: a killed run with the same `fingerprint`
            had only its swap left, and that is now complete.
        """
        with self._work.hold_local_lock():
            scratch_directory = None
            try:
                scratch_directory = self._claim_output(fingerprint)
                yield scratch_directory
            except UserError:
                self._clean_up(keep_scratch=False)
                raise
            except BaseException as error:
                is_taken_over = scratch_directory and isinstance(error, Exception) and not self._work.is_owner()
                self._clean_up(keep_scratch=True)
                if is_taken_over:  # the later run deleted this run's files, which caused the error
                    raise self._work.create_takeover_error() from error
                raise
            self._clean_up(keep_scratch=False)

    def commit(self, record: dict[str, Any], fingerprint: str) -> None:
        """Replace the output with the staged files.

        Args:
            record: The content of `_run.json`.
            fingerprint: The value that was passed to `acquire`.

        Raises:
            OutputBusyError: If a later run has taken over the output.
        """
        write_manifest(self.storage, self.staging, self.kind)
        self.storage.write_json(self._staged_record_path, record)
        with self._work.lock.acquire():
            if not self._work.is_owner():
                raise self._work.create_takeover_error()
            self._validate_replaceable()
            self._swap.publish_staged_files(fingerprint)

    def _claim_output(self, fingerprint: str) -> str | None:
        scratch_name = f"scratch-{fingerprint}"
        with self._work.lock.acquire():
            completed_fingerprints = self._swap.recover_swaps()
            if not completed_fingerprints:
                self._validate_replaceable()  # first, so that a run that may not write displaces no other run
            self._work.take_ownership()
            if fingerprint in completed_fingerprints:
                return None
            if completed_fingerprints:
                self._validate_replaceable()
            self._work.delete_entries(excluded_names=("owner", scratch_name))
        self.storage.make_directory(self.staging)
        return self._work.get_path(scratch_name)

    def _clean_up(self, keep_scratch: bool) -> None:
        with self._work.lock.acquire(), suppress(OutputBusyError):
            if self._swap.needs_recovery():
                return
            has_local_lock = not self._work.lock.lease_seconds
            if not keep_scratch and (self._work.is_owner() or has_local_lock):
                self._work.delete_entries()
            self.storage.delete(self.staging)
            self.storage.delete(self._staged_record_path)
        self._work.delete_if_empty()

    def _validate_replaceable(self) -> None:
        entry = self.storage.get_entry(self.path)
        if entry is None:
            return
        label = format_path(self.path)
        if not entry.is_directory:
            raise UserError(f"The output {label} is a file. Choose a new directory.")
        existing_names = set(list_file_sizes(self.storage, self.path))
        manifest = read_manifest(self.storage, self.path) if MANIFEST in existing_names else None
        managed_names = {MANIFEST, RUN_RECORD, *manifest.files} if manifest else set()
        if foreign_names := existing_names - managed_names:
            raise UserError(
                f"The output {label} contains {min(foreign_names)}, which wherefrom did not write and will not "
                "replace. Choose another directory, or move that file."
            )
        if manifest and not self.overwrite and (RUN_RECORD in existing_names or manifest.kind != self.kind):
            raise UserError(
                f"{label} already holds an output. Add `overwrite` to replace it, or choose another directory."
            )
