"""Resolve the user's input paths to raw files and to the outputs of earlier commands."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.catalog import TABLE_PREFIX
from wherefrom.runtime.readers.path_lists import expand_path_list, is_path_list
from wherefrom.runtime.storage.client import PathLike, Storage
from wherefrom.runtime.storage.entries import FileEntry
from wherefrom.runtime.storage.manifest import MANIFEST, RUN_RECORD, Manifest, read_manifest
from wherefrom.runtime.storage.sources import Source, format_path, is_hidden, is_marker, parse_hive_partition
from wherefrom.runtime.storage.streaming_sinks import SinkLogs
from wherefrom.runtime.storage.table_formats import detect_table_format, list_table_files, validate_not_inside_table

__all__ = ["Inputs", "StoredOutput", "find_inputs", "format_path"]

# Each file of these outputs is valid by itself: an archive, or rows that are written for other programs.
_SELF_CONTAINED_KINDS = frozenset(
    {"crawl", "tweet-predictions", "page-predictions", "tweet-evaluation", "page-evaluation", "whois"}
)
_TABLE_ENTRY_NAME = re.compile(r"=|\.parquet$|^data$")  # may be a part of a Delta or Iceberg table


@dataclass(frozen=True)
class StoredOutput:
    """The finished output of an earlier command.

    Attributes:
        kind: The kind in its manifest, such as "users".
        path: Its directory.
        modified: The modification time of its run record.
    """

    kind: str
    path: str
    modified: int = 0


@dataclass(frozen=True)
class Inputs:
    """The inputs of a run, sorted by path.

    Attributes:
        files: Raw files and catalog tables. A hidden or unreadable file has a `skip_reason`.
        stored: The outputs of earlier commands.
    """

    files: list[Source] = field(default_factory=list)
    stored: list[StoredOutput] = field(default_factory=list)


def find_inputs(storage: Storage, paths: Iterable[PathLike], base: str = "") -> Inputs:
    """Return the inputs under `paths`. Each appears once, however many paths match it.

    Args:
        storage: Lists the files.
        paths: Files, directories, glob patterns, `.paths` lists and `table:NAME` references.
        base: The value of `input.base`, to which the entries of a `.paths` list are relative.

    Raises:
        UserError: A path is missing, empty or unreadable, or is only a part of a table or an output.
    """
    collector = _InputCollector(storage, base)
    for path in paths:
        collector.add_path(path)
    files = [collector.files[path] for path in sorted(collector.files)]
    stored = [collector.stored[path] for path in sorted(collector.stored)]
    return Inputs(files, stored)


class _InputCollector:
    """Walks input paths.

    Attributes:
        files: The files so far, by path.
        stored: The stored outputs so far, by path.
    """

    def __init__(self, storage: Storage, base: str) -> None:
        self._storage = storage
        self._base = base
        self._sink_logs = SinkLogs(storage)
        self._get_filesystem_config = cache(storage.get_filesystem_config)
        self._validate_not_inside_table = cache(partial(validate_not_inside_table, storage))
        self._find_manifest = cache(partial(_find_manifest, storage))
        self.files: dict[str, Source] = {}
        self.stored: dict[str, StoredOutput] = {}

    def add_path(self, path: PathLike) -> None:
        """Add all inputs under `path`."""
        if isinstance(path, str) and path.startswith(TABLE_PREFIX):
            self.files[path] = Source(path, 0, 0)
            return
        named_entry = self._storage.get_entry(path)
        if named_entry and named_entry.error_reason:
            raise UserError(f"{path} cannot be read: {named_entry.error_reason.replace('_', ' ')}. Check the path.")
        entries = [named_entry] if named_entry else self._storage.expand_glob(path)
        if not entries:
            raise UserError(f"There is no file or directory {path}. Check the path.")
        parents = {posixpath.dirname(entry.path) for entry in entries if _TABLE_ENTRY_NAME.search(entry.name)}
        for directory in parents:
            self._validate_not_inside_table(directory)
        for entry in entries:
            if entry.is_directory or entry.name.endswith(".parquet"):
                self._validate_not_inside_output(entry.path)
        input_count = sum(self._visit_entry(entry, is_named=entry is named_entry) for entry in entries)
        if not input_count:
            raise UserError(f"{path} holds no files. Check the path.")

    def _validate_not_inside_output(self, path: str) -> None:
        """Raise a UserError if `path` is a part of an output that is only valid as a whole."""
        parent = posixpath.dirname(path)
        for directory in (parent, posixpath.dirname(parent)):  # no such output nests deeper
            manifest = self._find_manifest(directory)
            if manifest is None or manifest.kind in _SELF_CONTAINED_KINDS:
                continue
            relative_path = path.removeprefix(directory).lstrip("/")
            if any(f"{name}/".startswith(f"{relative_path}/") for name in manifest.files):
                raise UserError(
                    f"{format_path(path)} is only a part of the output {format_path(directory)} ({manifest.kind}), "
                    f"whose other files, such as its erasures, would be ignored. Give {format_path(directory)} itself."
                )

    def _visit_entry(self, entry: FileEntry, is_named: bool) -> int:
        """Add the inputs at or under `entry`, and return their number."""
        if not is_named and is_marker(entry.name):
            return 0
        if entry.error_reason or (not is_named and is_hidden(entry.name)):
            reason = entry.error_reason or ("hidden_folder" if entry.is_directory else "hidden_file")
            self.files.setdefault(entry.path, Source(entry.path, 0, 0, is_named=False, skip_reason=reason))
        elif entry.is_directory:
            return self._visit_directory(entry.path)
        elif self._sink_logs.is_uncommitted(entry.path):
            self.files[entry.path] = Source(entry.path, 0, 0, is_named=False, skip_reason="uncommitted_file")
        elif is_path_list(entry.name):
            for listed_entry in expand_path_list(self._storage, entry, self._base):
                self._add_file(listed_entry, is_named)
        else:
            self._add_file(entry, is_named)
        return 1

    def _add_file(self, entry: FileEntry, is_named: bool) -> None:
        if entry.path in self.files and not is_named:
            return
        directory = entry.path.rpartition("/")[0] + "/"
        self.files[entry.path] = Source(
            entry.path,
            entry.size,
            entry.modified,
            filesystem_config=self._get_filesystem_config(directory),
            is_named=is_named,
            partition=parse_hive_partition(entry.path),
        )

    def _visit_directory(self, directory: str) -> int:
        children = {child.name: child for child in self._storage.list_directory(directory)}
        table_format = detect_table_format(self._storage, directory, children)
        if table_format:
            sources = list_table_files(self._storage, directory, table_format)
            self.files |= {source.path: source for source in sources}
            return len(sources)
        if MANIFEST not in children:
            return sum(self._visit_entry(child, is_named=False) for child in children.values())
        if RUN_RECORD not in children:
            raise UserError(f"{format_path(directory)} is an unfinished output. Run the command that writes it again.")
        kind = read_manifest(self._storage, directory).kind
        self.stored[directory] = StoredOutput(kind, directory, children[RUN_RECORD].modified)
        return 1


def _find_manifest(storage: Storage, directory: str) -> Manifest | None:
    if directory.endswith((":", ":/")) or not directory:  # above the root of a store
        return None
    try:
        is_output = storage.exists(storage.join(directory, MANIFEST))
    except (OSError, UserError):  # access may be granted to the input's prefix alone
        return None
    return read_manifest(storage, directory) if is_output else None
