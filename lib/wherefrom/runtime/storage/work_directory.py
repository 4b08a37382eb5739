"""The hidden directory beside an output, `.NAME.wherefrom`, in which runs stage and commit their files.

It holds the lock files of `locks.py`, and:

    owner              the token of the run that may commit, which is the last one to start
    scratch-HASH/      intermediate results, from which the same command on the same inputs can resume
    new-TOKEN/         the staged output
    run-TOKEN.json     its run record, until the swap is complete or has been rolled back
    commit-TOKEN.json  while it exists, any run completes the swap; a run that fails to do so deletes it and rolls back
    old-TOKEN-ID/      the previous output, with its run record in old-TOKEN-ID.json; each attempt has its own ID
    cleared-TOKEN      the previous output is backed up, and new files may be in the output directory
"""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from wherefrom.runtime.errors import OutputBusyError, UserError
from wherefrom.runtime.storage.client import Storage, to_local_path
from wherefrom.runtime.storage.entries import FileEntry
from wherefrom.runtime.storage.locks import LOCK_FILE_PREFIXES, LeaseLock
from wherefrom.runtime.storage.sources import format_path


def get_work_directory(output_path: str) -> str:
    """Return the path of the work directory of the qualified `output_path`."""
    parent, _, name = output_path.rpartition("/")
    return f"{parent}/.{name}.wherefrom"


class WorkDirectory:
    """One run's handle on the work directory of the qualified `output_path`.

    Attributes:
        path: The qualified path of the work directory.
        token: The unique identifier of this run.
        lock: Serializes the claim, commit and cleanup phases of concurrent runs.
    """

    def __init__(self, storage: Storage, output_path: str) -> None:
        self._storage = storage
        self._output_label = format_path(output_path)
        self.path = get_work_directory(output_path)
        self.token = uuid.uuid4().hex
        self.lock = LeaseLock(storage, self.path, self.token)

    def get_path(self, name: str) -> str:
        """Return the qualified path of the child `name`."""
        return self._storage.join(self.path, name)

    def list_entries(self, prefix: str = "") -> list[FileEntry]:
        """Return the children whose names start with `prefix`."""
        return [entry for entry in self._storage.list_directory(self.path) if entry.name.startswith(prefix)]

    def take_ownership(self) -> None:
        """Record this run as the only one that may commit."""
        self.require_lock()
        self._storage.write_bytes(self.get_path("owner"), self.token.encode())

    def is_owner(self) -> bool:
        """Return whether this run is still the one that may commit."""
        try:
            return self._storage.read_bytes(self.get_path("owner")).decode() == self.token
        except FileNotFoundError:
            return False

    def require_lock(self) -> None:
        """Raise `OutputBusyError` if another run has broken this run's lock."""
        if not self.lock.is_held():
            raise self.create_takeover_error()

    def create_takeover_error(self) -> OutputBusyError:
        """Return the error for a run that has lost its ownership or its lock."""
        return OutputBusyError(f"A later run has taken over {self._output_label}, so this run stops. Use its result.")

    def delete_entries(self, excluded_names: tuple[str, ...] = ()) -> None:
        """Delete every child except the lock files and `excluded_names`."""
        for entry in self.list_entries():
            if entry.name not in excluded_names and not entry.name.startswith(LOCK_FILE_PREFIXES):
                self.require_lock()
                self._storage.delete(entry.path)

    def delete_if_empty(self) -> None:
        """Delete the directory if it is empty and local. Elsewhere the delete would race with a starting run."""
        if local_path := to_local_path(self.path):
            with suppress(OSError):
                os.rmdir(local_path)

    @contextmanager
    def hold_local_lock(self) -> Iterator[None]:
        """Hold `flock` on a local directory, so that a second run fails at once. The kernel releases it at a kill."""
        with ExitStack() as descriptors:
            local_path = to_local_path(self.path)
            if local_path and self._try_flock(local_path, descriptors):
                self.lock.lease_seconds = 0  # any other holder of the lease lock has terminated
            yield

    def _try_flock(self, local_path: str, descriptors: ExitStack) -> bool:
        """Return False if the file system does not support `flock`, as on some network mounts."""
        label = self._output_label
        try:
            os.makedirs(local_path, exist_ok=True)
        except (FileExistsError, NotADirectoryError) as error:
            raise UserError(f"A parent of the output {label} is a file. Choose another directory.") from error
        busy_error = OutputBusyError(f"Another run is writing {label}. Wait for it, or choose another directory.")
        try:
            descriptor = os.open(local_path, os.O_RDONLY)
            descriptors.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(descriptor), os.stat(local_path)):
                raise busy_error
        except (BlockingIOError, FileNotFoundError) as error:
            raise busy_error from error
        except OSError:
            return False
        return True
