"""Expand `.paths` files, which list input files one per line, as Common Crawl publishes them."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.streams import open_stream
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.entries import FileEntry
from wherefrom.runtime.storage.sources import Source, format_path


def is_path_list(name: str) -> bool:
    """Return whether the file `name` is a list of paths."""
    return name.endswith((".paths", ".paths.gz"))


def expand_path_list(storage: Storage, list_entry: FileEntry, base: str) -> Iterator[FileEntry]:
    """Yield the files that a list names. Each of their directories is listed once.

    Args:
        storage: Lists the files.
        list_entry: The list.
        base: The directory to which its paths are relative, or "" to search the list's own ancestors.

    Raises:
        UserError: The list is corrupt, or names a missing file.
    """

    @cache
    def list_entries(directory: str) -> dict[str, FileEntry]:
        if not storage.exists(directory):
            return {}
        return {entry.name: entry for entry in storage.list_directory(directory)}

    listed_paths = _read_paths(storage, list_entry)
    base = base or _find_base(storage, list_entry.path, listed_paths)
    for listed_path in listed_paths:
        is_absolute = listed_path.startswith(("/", "file:")) or "://" in listed_path
        path = listed_path if is_absolute else storage.join(base, listed_path)
        directory, _, name = path.rpartition("/")
        entries = list_entries(directory)
        if name not in entries:
            raise UserError(
                f"{format_path(list_entry.path)} lists {listed_path}, which is not in {format_path(base)}. "
                "Set the directory to which its paths are relative, as in `input.base=s3a://commoncrawl`."
            )
        yield entries[name]


def _read_paths(storage: Storage, list_entry: FileEntry) -> list[str]:
    config = storage.get_filesystem_config(list_entry.path)
    with open_stream(Source(list_entry.path, list_entry.size, 0, filesystem_config=config)) as stream:
        content = stream.read()
        if stream.corruption:
            raise UserError(f"{format_path(list_entry.path)} is {stream.corruption}. Download it again.")
    return content.decode("utf-8-sig", errors="replace").split()


def _find_base(storage: Storage, list_path: str, listed_paths: Sequence[str]) -> str:
    """Return the nearest ancestor of `list_path` that contains the first listed path, or else its directory."""
    prefixes = list(accumulate(list_path.split("/")[:-1], "{}/{}".format))
    scheme_part_count = 2 if "://" in list_path else 1
    ancestors = prefixes[scheme_part_count:][::-1]
    for directory in ancestors:
        if listed_paths and storage.exists(f"{directory}/{listed_paths[0]}"):
            return directory
    return ancestors[0]
