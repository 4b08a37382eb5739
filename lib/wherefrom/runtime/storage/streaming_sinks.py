"""The output directory of a Structured Streaming file sink, which also holds the files of failed batches."""

import json
import posixpath
import re
from collections import defaultdict
from functools import cache
from urllib.parse import unquote

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.entries import FileEntry
from wherefrom.runtime.storage.sources import format_path

SINK_LOG = "_spark_metadata"
_BATCH_FILE_NAME = re.compile(r"(?P<batch_id>[0-9]+)(?P<compact>\.compact)?")
_ACCESS_DENIED = re.compile("ACCESS_DENIED|PERMISSION_DENIED|AuthorizationPermissionMismatch")
_REMEDY = f"Restore {SINK_LOG}, or remove it to read every file, committed or not."

PathsByName = dict[str, set[str]]


class SinkLogs:
    """The commit logs of the sinks in `storage`. Each is read once."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._find_sink = cache(self._search_ancestors)

    def is_uncommitted(self, path: str) -> bool:
        """Return whether the file at the qualified `path` is in a sink whose log does not list it."""
        sink = self._find_sink(posixpath.dirname(path))
        if sink is None:
            return False
        sink_directory, committed_paths = sink
        # The log holds absolute paths, whose prefix is outdated once the directory has been moved.
        suffix = path.removeprefix(sink_directory)
        candidates = committed_paths.get(posixpath.basename(path), ())
        return not any(candidate.endswith(suffix) for candidate in candidates)

    def _search_ancestors(self, directory: str) -> tuple[str, PathsByName] | None:
        """Return the enclosing sink's directory and committed paths. Only partition directories may lie between."""
        try:
            log = self._storage.get_entry(self._storage.join(directory, SINK_LOG))
        except OSError as error:
            if not isinstance(error, PermissionError) and not _ACCESS_DENIED.search(str(error)):
                raise
            return None  # the credentials may cover only the input's own prefix or objects
        if log and log.error_reason:
            raise UserError(f"{format_path(log.path)} cannot be read: {log.error_reason.replace('_', ' ')}. {_REMEDY}")
        if log and log.is_directory:
            return directory, _read_committed_paths(self._storage, log.path)
        if "=" in posixpath.basename(directory):
            return self._find_sink(posixpath.dirname(directory))
        return None


def _list_batch_files(storage: Storage, log_directory: str) -> list[FileEntry]:
    """Return the last `.compact` file, which replaces all earlier batches, and the batches after it."""
    batch_files = {}
    first_batch_id = 0
    for entry in storage.list_directory(log_directory):
        if match := _BATCH_FILE_NAME.fullmatch(entry.name):
            batch_id = int(match["batch_id"])
            batch_files[batch_id] = entry
            if match["compact"]:
                first_batch_id = max(first_batch_id, batch_id)
    batch_ids = range(first_batch_id, max(batch_files, default=-1) + 1)
    for batch_id in batch_ids:
        if batch_id not in batch_files:
            raise UserError(f"The streaming log {format_path(log_directory)} lacks batch {batch_id}. {_REMEDY}")
    return [batch_files[batch_id] for batch_id in batch_ids]


def _read_committed_paths(storage: Storage, log_directory: str) -> PathsByName:
    committed_paths: PathsByName = defaultdict(set)
    for batch_file in _list_batch_files(storage, log_directory):
        try:
            version, *lines = storage.read_bytes(batch_file.path).splitlines()
            if version != b"v1":
                raise ValueError(f"its version is {version[:20]!r}, not v1")
            for status in map(json.loads, filter(None, lines)):
                path = unquote(status["path"])
                paths = committed_paths[posixpath.basename(path)]
                if status["action"] == "add":
                    paths.add(path)
                else:
                    paths.discard(path)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"The streaming log {format_path(batch_file.path)} is unreadable ({error}). {_REMEDY}"
            ) from error
    return committed_paths
