"""Find the JVM's archive of Spark's parsed and verified classes. Without it, loading them is a third of a small job."""

import hashlib
import shlex
import sys
from pathlib import Path

ARCHIVE_DIRECTORY = Path(sys.prefix, "class-archive")
# The JVM ignores an archive that does not match its class path or its flags, and would print a warning on stdout.
_SILENCING_FLAG = "-Xlog:cds*=off"


def get_archive_path(java: Path, spark_home: Path, spark_version: str) -> Path:
    """Return the path of the archive for this build of the program `java`, and `spark_version` in `spark_home`."""
    identity = (str(java.resolve()), int(java.stat().st_mtime), str(spark_home.resolve()), spark_version)
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()
    return ARCHIVE_DIRECTORY / f"{digest[:16]}.jsa"


def build_archive_flags(archive_path: Path) -> str:
    """Return the JVM flags that load `archive_path`, or "" if it is absent: an old Java would reject them."""
    if not archive_path.exists():
        return ""
    return shlex.join([f"-XX:SharedArchiveFile={archive_path}", _SILENCING_FLAG])
