"""List, read, write and rename files on the driver. Paths are interpreted as Spark interprets them."""

import fnmatch
import hashlib
import json
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pyarrow.fs import FileSelector, FileSystem, FileType
from pyspark.sql import SparkSession

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.spark.engine import get_hadoop_setting
from wherefrom.runtime.storage.entries import FileEntry, convert_file_info, get_local_entry, list_local_entries
from wherefrom.runtime.storage.filesystems import FileSystemConfig
from wherefrom.runtime.storage.hadoop import split_path
from wherefrom.runtime.storage.s3 import ArrowS3, ExtendedS3

PathLike = str | os.PathLike[str]


def escape_glob(path: str) -> str:
    """Return `path` with its glob characters escaped, so that `spark.read` treats them literally."""
    return re.sub(r"([\\\[\]{}*?])", r"\\\1", path)


def to_local_path(path: str) -> str | None:
    """Return the qualified `path` without its scheme if it is on the local file system, otherwise None."""
    scheme, _, inner_path = split_path(path)
    return inner_path if scheme in ("", "file") else None


class Storage:
    """One client for every supported file system.

    Args:
        spark: The session whose Hadoop settings apply. With None, a path without a scheme is local.
    """

    def __init__(self, spark: SparkSession | None = None) -> None:
        self._get_hadoop_setting = cache(lambda name: get_hadoop_setting(spark, name) if spark else None)

    @staticmethod
    def join(directory: PathLike, *names: str) -> str:
        """Return the path of `names` below `directory`."""
        return "/".join([os.fspath(directory).rstrip("/"), *names])

    def resolve_path(self, path: PathLike) -> str:
        """Return `path` with its scheme, and with local symbolic links resolved. Pass only such paths to Spark."""
        qualified_path = self._qualify_path(path)
        if local_path := to_local_path(qualified_path):
            return "file:" + os.path.realpath(local_path)
        return qualified_path

    def exists(self, path: PathLike) -> bool:
        """Return whether there is a file or directory at `path`."""
        return self.get_entry(path) is not None

    def get_entry(self, path: PathLike) -> FileEntry | None:
        """Return the metadata of `path`, or None if it does not exist."""
        qualified_path = self._qualify_path(path)
        if local_path := to_local_path(qualified_path):
            return get_local_entry(local_path)
        filesystem, inner_path = self._resolve_filesystem(qualified_path)
        info = filesystem.get_file_info(inner_path)
        return None if info.type == FileType.NotFound else convert_file_info(qualified_path, info)

    def expand_glob(self, pattern: PathLike) -> list[FileEntry]:
        """Return the entry named `pattern` if there is one, otherwise its sorted matches: `*`, `?`, `[a-c]`, `{a,b}`.

        If anything matches, the result also holds each unlistable directory that could contain more matches.
        """
        if entry := self.get_entry(pattern):
            return [entry]
        matches: set[FileEntry] = set()
        for alternative in _expand_braces(self._qualify_path(pattern)):
            matches.update(self._match_glob(alternative))
        return [] if all(map(_is_unlistable, matches)) else sorted(matches)

    def list_directory(self, directory: PathLike) -> list[FileEntry]:
        """Return the sorted children of `directory`, or an empty list if it does not exist."""
        qualified_path = self._qualify_path(directory)
        if local_path := to_local_path(qualified_path):
            return list_local_entries(local_path)
        filesystem, inner_path = self._resolve_filesystem(qualified_path)
        # On GCS, Arrow's non-recursive listing omits directories without a marker object, which most tools create.
        selector = FileSelector(inner_path, allow_not_found=True, recursive=qualified_path.startswith("gs:"))
        entry_by_name = {}
        for info in filesystem.get_file_info(selector):
            relative_path = info.path.removeprefix(inner_path.rstrip("/")).strip("/")
            name, _, descendant_path = relative_path.partition("/")
            if not name:
                continue
            child_path = self.join(qualified_path, name)
            if descendant_path:
                entry_by_name[name] = FileEntry(child_path, is_directory=True, size=0, modified=0)
            else:
                entry_by_name[name] = convert_file_info(child_path, info)
        return sorted(entry_by_name.values())

    def walk(self, directory: PathLike) -> Iterator[FileEntry]:
        """Yield every file below `directory`, depth first."""
        for child in self.list_directory(directory):
            if child.is_directory:
                yield from self.walk(child.path)
            else:
                yield child

    def read_bytes(self, path: PathLike) -> bytes:
        """Return the content of the file at `path`."""
        qualified_path = self._qualify_path(path)
        with self.get_filesystem_config(qualified_path).open(qualified_path) as file:
            return file.read()

    def write_bytes(self, path: PathLike, content: bytes) -> None:
        """Write `content` to `path`, creating its parent directories."""
        self._make_parent_directory(path)
        filesystem, inner_path = self._resolve_filesystem(path)
        with filesystem.open_output_stream(inner_path, compression=None) as file:
            file.write(content)

    def read_json(self, path: PathLike) -> Any:
        """Return the parsed JSON of the file at `path`."""
        return json.loads(self.read_bytes(path))

    def write_json(self, path: PathLike, content: object) -> None:
        """Write `content`, which must not contain NaN, to `path` as indented JSON."""
        text = json.dumps(content, indent=2, allow_nan=False)
        self.write_bytes(path, text.encode() + b"\n")

    def require_empty(self, directory: PathLike) -> str:
        """Return the resolved path of `directory`. Raise `UserError` unless it is absent or empty."""
        entry = self.get_entry(directory)
        if entry and (not entry.is_directory or self.list_directory(directory)):
            raise UserError(f"{directory} is not empty. Save to a new directory.")
        return self.resolve_path(directory)

    def make_directory(self, path: PathLike) -> None:
        """Create the directory `path` and its parents."""
        filesystem, inner_path = self._resolve_filesystem(path)
        filesystem.create_dir(inner_path)

    def rename(self, source: PathLike, target: PathLike) -> None:
        """Rename `source` to `target`. On an object store, `source` must be a file."""
        self._make_parent_directory(target)
        filesystem, inner_source = self._resolve_filesystem(source)
        _, inner_target = self._resolve_filesystem(target)
        filesystem.move(inner_source, inner_target)

    def delete(self, path: PathLike) -> None:
        """Delete the file or directory tree at `path`, if it exists."""
        filesystem, inner_path = self._resolve_filesystem(path)
        with suppress(FileNotFoundError):
            if to_local_path(self._qualify_path(path)):
                _delete_local_path(inner_path)
            elif entry := self.get_entry(path):
                if entry.is_directory:
                    filesystem.delete_dir(inner_path)
                else:
                    filesystem.delete_file(inner_path)

    def copy_file(self, source: PathLike, target: PathLike) -> None:
        """Copy the file `source` to `target`, which is on the same file system."""
        self._make_parent_directory(target)
        filesystem, inner_source = self._resolve_filesystem(source)
        _, inner_target = self._resolve_filesystem(target)
        filesystem.copy_file(inner_source, inner_target)

    def has_same_content(self, first_path: str, second_path: str) -> bool:
        """Return whether the files at the qualified `first_path` and `second_path` hold the same bytes."""
        digests = set()
        for path in (first_path, second_path):
            with self.get_filesystem_config(path).open(path) as file:
                digests.add(hashlib.file_digest(file, "sha256").digest())
        return len(digests) == 1

    def get_version(self, path: PathLike) -> str | None:
        """Return the ETag of the file at `path` on S3, and None elsewhere: other clients lack conditional requests."""
        filesystem, inner_path = self._resolve_filesystem(path)
        if not isinstance(filesystem, ArrowS3 | ExtendedS3):
            return None
        return filesystem.requests.get_etag(inner_path)

    def delete_version(self, path: PathLike, version: str | None) -> None:
        """Delete the file at `path`, unless it has changed since `get_version` returned `version` for it."""
        if version is None:
            self.delete(path)
            return
        filesystem, inner_path = self._resolve_filesystem(path)
        filesystem.requests.delete_if_match(inner_path, version)

    def delete_empty_directory(self, path: PathLike) -> None:
        """Delete the directory `path`. On S3 only its markers are deleted, so a concurrently written file is kept."""
        filesystem, inner_path = self._resolve_filesystem(path)
        if not isinstance(filesystem, ArrowS3 | ExtendedS3):
            self.delete(path)
            return
        for child in self.list_directory(path):
            if child.is_directory:
                self.delete_empty_directory(child.path)
        filesystem.requests.delete_object(f"{inner_path}/")

    def get_filesystem_config(self, path: str) -> FileSystemConfig:
        """Return the configuration with which a Python worker can open the qualified `path`."""
        return FileSystemConfig.from_path(path, self._get_hadoop_setting)

    def _qualify_path(self, path: PathLike) -> str:
        """Return the absolute, normalized `path` with its scheme and authority, as Hadoop completes them."""
        scheme, authority, inner_path = split_path(os.fspath(path))
        if scheme != "file" and not authority:
            default_filesystem = self._get_hadoop_setting("fs.defaultFS") or "file:/"
            default_scheme, default_authority, _ = split_path(default_filesystem)
            if scheme in ("", default_scheme):
                scheme = default_scheme
                authority = default_authority
        if scheme == "file":
            return "file:" + os.path.abspath(inner_path)
        if not inner_path.startswith("/"):
            user_name = self._get_hadoop_setting("user.name")
            inner_path = f"/user/{user_name}/{inner_path}"
        normalized_path = posixpath.normpath("/" + inner_path.lstrip("/"))
        return f"{scheme}://{authority}{normalized_path}"

    def _resolve_filesystem(self, path: PathLike) -> tuple[FileSystem, str]:
        qualified_path = self._qualify_path(path)
        return self.get_filesystem_config(qualified_path).resolve(qualified_path)

    def _make_parent_directory(self, path: PathLike) -> None:
        qualified_path = self._qualify_path(path)
        if not self.get_filesystem_config(qualified_path).is_object_store:
            self.make_directory(qualified_path.rpartition("/")[0] + "/")

    def _match_glob(self, pattern: str) -> list[FileEntry]:
        """Return the matches of a qualified `pattern` without braces, and the unlistable directories on its path."""
        _, _, inner_pattern = split_path(pattern)
        if not re.search(r"[*?\[\\]", inner_pattern):
            entry = self.get_entry(pattern) or _find_unlistable_ancestor(pattern)
            return [entry] if entry else []
        parent_pattern, _, name_pattern = pattern.rpartition("/")
        # fnmatch negates a class with "!" and has no backslash escape.
        name_pattern = re.sub(r"\\(.)", r"[\1]", name_pattern.replace("[^", "[!"))
        parents = self._match_glob(self._qualify_path(parent_pattern + "/"))
        matches: list[FileEntry] = []
        for parent in parents:
            if parent.is_directory:
                children = self.list_directory(parent.path)
                matches.extend(child for child in children if fnmatch.fnmatchcase(child.name, name_pattern))
        return [*matches, *filter(_is_unlistable, parents)]


def _delete_local_path(local_path: str) -> None:
    if stat.S_ISDIR(os.lstat(local_path).st_mode):
        shutil.rmtree(local_path)
    else:
        os.unlink(local_path)


def _find_unlistable_ancestor(path: str) -> FileEntry | None:
    """Return the nearest existing ancestor of a local `path`, if that ancestor is unlistable."""
    local_path = to_local_path(path)
    if not local_path:
        return None
    for ancestor in Path(local_path).parents:
        if entry := get_local_entry(str(ancestor)):
            return entry if _is_unlistable(entry) else None
    return None


def _is_unlistable(entry: FileEntry) -> bool:
    """Return whether `entry` is a directory without read permission, or a broken link that may point to one."""
    _, _, local_path = split_path(entry.path)
    return entry.error_reason is not None and (os.path.isdir(local_path) or not os.path.exists(local_path))


def _expand_braces(pattern: str) -> list[str]:
    """Return one pattern for each combination of the `{a,b}` alternatives in `pattern`."""
    braces = re.search(r"(?<!\\)\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    prefix = pattern[: braces.start()]
    suffix = pattern[braces.end() :]
    patterns = []
    for alternative in braces[1].split(","):
        patterns += _expand_braces(prefix + alternative + suffix)
    return patterns
