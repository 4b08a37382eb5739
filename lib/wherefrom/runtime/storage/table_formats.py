"""Delta, Iceberg and Hudi tables, whose directories also hold the files of deleted rows and of earlier versions."""

import posixpath
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.sources import Source, format_path

DELTA_LOG = "_delta_log"
_HUDI_METADATA = ".hoodie"
_ICEBERG_METADATA = "metadata"
_UNSUPPORTED_DELTA_FEATURES = {"deletionVectors", "catalogManaged"}
_ADD_ACTION_COLUMNS = ("path", "size_bytes", "modification_time", "partition")
_CATALOG_REMEDY = "Give it as table:NAME, on a session that has its connector."


def detect_table_format(storage: Storage, directory: str, child_names: Collection[str]) -> str | None:
    """Return "Delta", "Hudi" or "Iceberg" if `directory` is the root of such a table, otherwise None.

    Args:
        storage: The client for `directory`.
        directory: A qualified path.
        child_names: The names of its children.
    """
    if DELTA_LOG in child_names:
        return "Delta"
    if _HUDI_METADATA in child_names:
        return "Hudi"
    if _ICEBERG_METADATA not in child_names:
        return None
    metadata_files = storage.list_directory(storage.join(directory, _ICEBERG_METADATA))
    return "Iceberg" if any(".metadata.json" in file.name for file in metadata_files) else None


def validate_not_inside_table(storage: Storage, directory: str) -> None:
    """Raise `UserError` if `directory` in `storage`, whose files or partitions the user selected, is in a table."""
    while "=" in posixpath.basename(directory):
        directory = posixpath.dirname(directory)
    candidate_roots = [directory]
    if posixpath.basename(directory) == "data":  # Iceberg's layout
        candidate_roots.append(posixpath.dirname(directory))
    metadata_names = (DELTA_LOG, _HUDI_METADATA, _ICEBERG_METADATA)
    for root in candidate_roots:
        child_names = [name for name in metadata_names if storage.exists(storage.join(root, name))]
        if table_format := detect_table_format(storage, root, child_names):
            raise UserError(
                f"{format_path(root)} is a {table_format} table, whose files also hold deleted rows. "
                "Give the table's root directory."
            )


def list_table_files(storage: Storage, directory: str, table_format: str) -> list[Source]:
    """Return the data files of the latest version of a Delta table.

    Args:
        storage: The client for `directory`.
        directory: The qualified root of the table.
        table_format: The result of `detect_table_format`.

    Raises:
        UserError: If the table has another format, or its data files alone do not determine its rows.
    """
    label = format_path(directory)
    if table_format != "Delta":
        raise UserError(f"{label} is a table in the {table_format} format. {_CATALOG_REMEDY}")
    add_actions = _read_add_actions(storage, directory)
    filesystem_config = storage.get_filesystem_config(directory)
    sources = []
    for action in add_actions:
        if ":/" in action["path"]:
            raise UserError(f"{label} is a shallow clone of a Delta table. {_CATALOG_REMEDY}")
        partition_values = action.get("partition") or {}
        source = Source(
            storage.join(directory, unquote(action["path"])),
            action["size_bytes"],
            action["modification_time"],
            filesystem_config=filesystem_config,
            partition=tuple(partition_values.items()),
        )
        sources.append(source)
    return sources


def _read_add_actions(storage: Storage, directory: str) -> list[dict[str, Any]]:
    """Return one record for each data file of the Delta table, as delta-rs reads its log."""
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    label = format_path(directory)
    with tempfile.TemporaryDirectory() as local_directory:
        _download_log(storage, storage.join(directory, DELTA_LOG), Path(local_directory, DELTA_LOG))
        try:
            table = DeltaTable(local_directory)
            unsupported_features = _UNSUPPORTED_DELTA_FEATURES.intersection(table.protocol().reader_features or ())
            if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
                unsupported_features.add("columnMapping")
            if unsupported_features:
                raise UserError(f"{label} is a Delta table with {min(unsupported_features)}. {_CATALOG_REMEDY}")
            actions = pa.table(table.get_add_actions())
        except DeltaError as error:
            raise UserError(f"{label} is a Delta table whose log cannot be read: {error}") from None
    columns = [name for name in _ADD_ACTION_COLUMNS if name in actions.column_names]
    return actions.select(columns).to_pylist()


def _download_log(storage: Storage, log_directory: str, local_directory: Path) -> None:
    """Copy the log from its last checkpoint on, so that delta-rs needs no client or credentials of its own."""
    checkpoint_path = storage.join(log_directory, "_last_checkpoint")
    first_version = storage.read_json(checkpoint_path)["version"] if storage.exists(checkpoint_path) else 0
    for file in storage.walk(log_directory):
        version = file.name.partition(".")[0]
        if version.isdigit() and int(version) < first_version:
            continue
        local_path = local_directory / file.path.partition(f"/{DELTA_LOG}/")[2]
        local_path.parent.mkdir(parents=True, exist_ok=True)
        local_path.write_bytes(storage.read_bytes(file.path))
