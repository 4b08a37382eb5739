"""HDFS: through libhdfs where Hadoop is installed, because it supports Kerberos, and otherwise through WebHDFS."""

import glob
import os
import subprocess

from pyarrow import fs

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage.hadoop import ClientOptions, HadoopSettings

_DEFAULT_WEBHDFS_PORTS = {"http": 9870, "https": 9871}


def build_hdfs_options(authority: str, get_setting: HadoopSettings) -> ClientOptions:
    """Return the options for `create_hdfs_filesystem`.

    Args:
        authority: A name node or, under high availability, a name service with several name nodes.
        get_setting: Returns the value of a Hadoop setting, or None.
    """
    node_ids = get_setting(f"dfs.ha.namenodes.{authority}")
    suffixes = [f".{authority}.{node_id.strip()}" for node_id in node_ids.split(",")] if node_ids else [""]
    scheme = "https" if get_setting("dfs.http.policy") == "HTTPS_ONLY" else "http"
    default_address = f"0.0.0.0:{_DEFAULT_WEBHDFS_PORTS[scheme]}"
    urls = []
    for suffix in suffixes:
        rpc_address = get_setting(f"dfs.namenode.rpc-address{suffix}") if node_ids else None
        host = (rpc_address or authority).partition(":")[0]
        http_address = get_setting(f"dfs.namenode.{scheme}-address{suffix}") or default_address
        urls.append(f"{scheme}://{http_address.replace('0.0.0.0', host)}")
    uses_kerberos = get_setting("hadoop.security.authentication") == "kerberos"
    return {"urls": tuple(urls), "user": get_setting("user.name"), "kerberos": uses_kerberos}


def create_hdfs_filesystem(scheme: str, authority: str, options: ClientOptions) -> fs.FileSystem:
    """Return the Arrow file system for `scheme://authority`, with `options` from `build_hdfs_options`."""
    if _configure_libhdfs():
        # With port 0, Hadoop receives the address unchanged. Arrow would append 8020 to a name service.
        return fs.HadoopFileSystem(f"{scheme}://{authority}", port=0)
    if scheme == "viewfs" or "kerberos" in options:
        feature = "viewfs:" if scheme == "viewfs" else "HDFS with Kerberos"
        raise UserError(
            f"{feature} needs libhdfs.so. Set ARROW_LIBHDFS_DIR to its directory, on the driver and the executors."
        )
    from wherefrom.runtime.storage.webhdfs import FailoverWebHdfs

    client = FailoverWebHdfs(options["urls"], options.get("user"))
    return fs.PyFileSystem(fs.FSSpecHandler(client))


def _configure_libhdfs() -> bool:
    """Set the environment of libhdfs, which starts its own JVM. Return False if it is not installed."""
    hadoop_home = os.environ.get("HADOOP_HOME") or os.environ.get("HADOOP_COMMON_HOME")  # YARN sets the latter
    library_directory = _find_libhdfs_directory(hadoop_home)
    if library_directory is None:
        return False
    class_path = _build_class_path(hadoop_home)
    os.environ.update(ARROW_LIBHDFS_DIR=library_directory, CLASSPATH=class_path)
    os.environ.setdefault("LIBHDFS_OPTS", "-Xmx256m")  # by default each worker's JVM may use a quarter of the memory
    return True


def _find_libhdfs_directory(hadoop_home: str | None) -> str | None:
    directories = [os.environ.get("ARROW_LIBHDFS_DIR")]
    if hadoop_home:
        directories += [f"{hadoop_home}/lib/native", f"{hadoop_home}/../../lib64"]  # Apache's and Cloudera's layouts
    for directory in directories:
        if directory and os.path.exists(f"{directory}/libhdfs.so"):
            return directory
    return None


def _build_class_path(hadoop_home: str | None) -> str:
    """Return Hadoop's class path with wildcards expanded: the `java` launcher does that, an embedded JVM does not."""
    class_path = os.environ.get("CLASSPATH", "")
    if "hadoop" not in class_path:
        executable = f"{hadoop_home}/bin/hadoop" if hadoop_home else "hadoop"
        class_path = subprocess.check_output([executable, "classpath"], text=True).strip()
    entries = []
    for entry in class_path.split(":"):
        entries += sorted(glob.glob(f"{entry}.jar")) if entry.endswith("*") else [entry]
    return ":".join(entries)
