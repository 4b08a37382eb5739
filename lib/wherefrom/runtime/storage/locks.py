"""Mutual exclusion in a directory, on a store without locks: Burns and Lamport's one-bit algorithm, with leases.

A process writes the request file `turn-TOKEN`, then lists the directory. It holds the lock if it sees no other request.
Each process writes before it lists, so two never both see none. While it waits for or holds the lock, it keeps
rewriting the heartbeat file `alive-TOKEN`.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wherefrom.runtime.storage.client import Storage

LEASE_SECONDS = 30.0
POLL_SECONDS = 0.5
_REQUEST_PREFIX = "turn-"
_HEARTBEAT_PREFIX = "alive-"
LOCK_FILE_PREFIXES = (_REQUEST_PREFIX, _HEARTBEAT_PREFIX)


class LeaseLock:
    """A lock that other processes break once its holder stops sending heartbeats.

    Args:
        storage: The client for `directory`.
        directory: Where the lock files are written.
        token: A unique identifier of this process.
        lease_seconds: The time without a heartbeat after which another process's lease has expired.
    """

    def __init__(self, storage: Storage, directory: str, token: str, lease_seconds: float = LEASE_SECONDS) -> None:
        self._storage = storage
        self._directory = directory
        self._token = token
        self._request_path = storage.join(directory, _REQUEST_PREFIX + token)
        self.lease_seconds = lease_seconds

    @contextmanager
    def acquire(self) -> Iterator[None]:
        """Wait for the lock, and hold it until the block ends."""
        stop_event = threading.Event()
        heartbeat_thread = threading.Thread(target=self._send_heartbeats, args=(stop_event,), daemon=True)
        heartbeat_thread.start()
        try:
            self._wait_for_lock()
            yield
        finally:
            stop_event.set()
            heartbeat_thread.join()
            self._delete_lock_files(self._token)

    def is_held(self) -> bool:
        """Return False once another process has broken the lock, because this one was suspended past its lease."""
        return self._storage.exists(self._request_path)

    def _wait_for_lock(self) -> None:
        first_seen_times: dict[tuple[str, int], float] = {}  # by token and heartbeat time
        other_tokens: list[str] = []
        while True:
            # Of two concurrent requests, the one with the greater token backs off.
            is_requesting = not any(token < self._token for token in other_tokens)
            if is_requesting:
                self._storage.write_bytes(self._request_path, b"")
            else:
                self._storage.delete(self._request_path)
            modified_by_name = {entry.name: entry.modified for entry in self._storage.list_directory(self._directory)}
            request_names = [name for name in modified_by_name if name.startswith(_REQUEST_PREFIX)]
            tokens = [name.removeprefix(_REQUEST_PREFIX) for name in request_names]
            other_tokens = [token for token in tokens if token != self._token]
            if is_requesting and not other_tokens:
                return
            for token in other_tokens:
                heartbeat_time = modified_by_name.get(_HEARTBEAT_PREFIX + token, 0)
                # The lease is measured on the local clock, which may differ from the store's.
                first_seen_time = first_seen_times.setdefault((token, heartbeat_time), time.monotonic())
                if time.monotonic() - first_seen_time >= self.lease_seconds:
                    self._delete_lock_files(token)
            time.sleep(min(POLL_SECONDS, self.lease_seconds))

    def _send_heartbeats(self, stop_event: threading.Event) -> None:
        heartbeat_path = self._storage.join(self._directory, _HEARTBEAT_PREFIX + self._token)
        while not stop_event.wait(LEASE_SECONDS / 10):
            with suppress(OSError):
                self._storage.write_bytes(heartbeat_path, b"")

    def _delete_lock_files(self, token: str) -> None:
        for prefix in LOCK_FILE_PREFIXES:
            self._storage.delete(self._storage.join(self._directory, prefix + token))
