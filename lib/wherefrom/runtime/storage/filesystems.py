"""Open a file system from Python, on a worker or the driver, with the settings that Hadoop uses for it."""

import io
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pyarrow import fs

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage import azure, gcs, hdfs, s3, s3_options
from wherefrom.runtime.storage.hadoop import HadoopSettings, split_path

_STORE_BY_SCHEME = {
    "file": "file",
    "hdfs": "hdfs",
    "viewfs": "hdfs",
    "gs": "gcs",
    "s3": "s3",
    "s3a": "s3",
    "s3n": "s3",
    "abfs": "azure",
    "abfss": "azure",
}
_OPTION_BUILDERS = {
    "s3": s3_options.build_s3_options,
    "hdfs": hdfs.build_hdfs_options,
    "gcs": gcs.build_gcs_options,
    "azure": azure.build_azure_options,
}


@dataclass(frozen=True)
class FileSystemConfig:
    """The picklable configuration of a file system's client.

    Attributes:
        scheme: The URL scheme, such as `s3a`.
        authority: The bucket, container or name node.
        options: The client's options as (name, value) pairs. They may hold secrets, so `repr` omits them.
    """

    scheme: str = "file"
    authority: str = ""
    options: tuple[tuple[str, Any], ...] = field(default=(), repr=False)

    @classmethod
    def from_path(cls, path: str, get_hadoop_setting: HadoopSettings) -> "FileSystemConfig":
        """Return the configuration of the file system that holds `path`.

        Args:
            path: A qualified path.
            get_hadoop_setting: Returns the value of a Hadoop setting, or None.

        Raises:
            UserError: If the scheme or one of its settings is not supported.
        """
        scheme, authority, _ = split_path(path)
        if scheme in ("", "file"):
            return cls()
        if scheme not in _STORE_BY_SCHEME:
            raise UserError(
                f"wherefrom does not support {scheme}: paths. Use hdfs://, s3a://, gs://, abfss://, "
                "or a file: path that every machine has mounted."
            )
        if scheme in ("s3", "s3n"):
            get_hadoop_setting = s3_options.add_emr_encryption(authority, get_hadoop_setting)
        build_options = _OPTION_BUILDERS[_STORE_BY_SCHEME[scheme]]
        options = build_options(authority, get_hadoop_setting)
        return cls(scheme, authority, tuple((name, value) for name, value in options.items() if value))

    @property
    def is_object_store(self) -> bool:
        """Whether a directory is only a key prefix, and so cannot be renamed atomically."""
        return _STORE_BY_SCHEME[self.scheme] not in ("file", "hdfs")

    def resolve(self, path: str) -> tuple[fs.FileSystem, str]:
        """Return the Arrow file system for the qualified `path`, and the path within that file system."""
        bucket = self.authority.partition("@")[0] if self.is_object_store else ""
        _, _, inner_path = split_path(path)
        return _create_filesystem(self), bucket + inner_path

    def open(self, path: str) -> io.RawIOBase:
        """Return the file at the qualified `path`, opened for reading, unbuffered and seekable."""
        filesystem, inner_path = self.resolve(path)
        if self.scheme == "file":
            return io.FileIO(inner_path)  # Arrow cannot open a local name that is not UTF-8
        return filesystem.open_input_file(inner_path)


@cache
def _create_filesystem(config: FileSystemConfig) -> fs.FileSystem:
    options = dict(config.options)
    match _STORE_BY_SCHEME[config.scheme]:
        case "s3":
            return s3.create_s3_filesystem(config.authority, options)
        case "gcs":
            return gcs.create_gcs_filesystem(options)
        case "azure":
            return azure.AzureFileSystem(**options)
        case "hdfs":
            return hdfs.create_hdfs_filesystem(config.scheme, config.authority, options)
    return fs.LocalFileSystem()
