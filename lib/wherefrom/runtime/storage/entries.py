"""The metadata of one file or directory."""

import errno
import os
import stat
from pathlib import Path
from typing import NamedTuple

from pyarrow.fs import FileInfo, FileType

NANOSECONDS_PER_MILLISECOND = 1_000_000


class FileEntry(NamedTuple):
    """A file or directory in a listing.

    Attributes:
        path: The qualified path.
        is_directory: Whether it is a readable directory.
        size: The size in bytes.
        modified: The modification time, in milliseconds since the epoch.
        error_reason: Why it cannot be read (dangling_link, link_loop, permission_denied or not_a_file), or None.
    """

    path: str
    is_directory: bool
    size: int
    modified: int
    error_reason: str | None = None

    @property
    def name(self) -> str:
        """The last component of the path."""
        return self.path.rpartition("/")[2]


def convert_file_info(path: str, info: FileInfo) -> FileEntry:
    """Return the entry for Arrow's `info` about the qualified `path`."""
    modified = (info.mtime_ns or 0) // NANOSECONDS_PER_MILLISECOND
    return FileEntry(path, info.type == FileType.Directory, info.size or 0, modified)


def get_local_entry(local_path: str) -> FileEntry | None:
    """Return the entry for the absolute `local_path`, or None if it does not exist.

    It calls the operating system, because Arrow and Hadoop omit dangling links and names that are not UTF-8.
    """
    path = "file:" + local_path
    try:
        status = os.stat(local_path)
    except OSError as error:
        if error.errno == errno.EACCES:
            return _create_error_entry(path, "permission_denied")
        if not os.path.islink(local_path):
            return None
        return _create_error_entry(path, "link_loop" if error.errno == errno.ELOOP else "dangling_link")
    is_directory = stat.S_ISDIR(status.st_mode)
    if is_directory and _is_link_to_ancestor(local_path):
        return _create_error_entry(path, "link_loop")
    if not is_directory and not stat.S_ISREG(status.st_mode):
        return _create_error_entry(path, "not_a_file")
    if not os.access(local_path, os.R_OK):
        return _create_error_entry(path, "permission_denied")
    return FileEntry(path, is_directory, status.st_size, status.st_mtime_ns // NANOSECONDS_PER_MILLISECOND)


def list_local_entries(directory: str) -> list[FileEntry]:
    """Return the sorted children of the local `directory`, or an empty list if it does not exist."""
    try:
        names = os.listdir(directory)
    except (FileNotFoundError, NotADirectoryError):
        return []
    entries = (get_local_entry(os.path.join(directory, name)) for name in names)
    return sorted(entry for entry in entries if entry)


def _create_error_entry(path: str, error_reason: str) -> FileEntry:
    return FileEntry(path, is_directory=False, size=0, modified=0, error_reason=error_reason)


def _is_link_to_ancestor(local_path: str) -> bool:
    if not os.path.islink(local_path):
        return False
    return any(os.path.samefile(local_path, ancestor) for ancestor in Path(local_path).parents)
