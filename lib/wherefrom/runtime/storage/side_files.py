"""A file, such as a GeoIP database, that every worker needs on its local disk."""

import os
import shutil
import uuid
from dataclasses import dataclass

from wherefrom.runtime.spark.engine import get_shipped_directory
from wherefrom.runtime.storage.client import to_local_path
from wherefrom.runtime.storage.sources import Source


@dataclass(frozen=True)
class SideFile:
    """A picklable handle on a side file.

    Attributes:
        source: The original file.
        shipped_name: The name under which Spark has sent it to the executors, or None if it was not sent.
    """

    source: Source
    shipped_name: str | None = None

    def get_local_path(self) -> str:
        """Return the file's path on this worker. A remote file is downloaded on first use."""
        if self.shipped_name:
            return os.path.join(get_shipped_directory(), self.shipped_name)
        if local_path := to_local_path(self.source.path):
            return local_path
        source_id = uuid.uuid5(uuid.NAMESPACE_URL, repr(self.source)).hex
        cached_path = os.path.join(get_shipped_directory(), f"{source_id}-{self.source.name}")
        if not os.path.exists(cached_path):
            temporary_path = f"{cached_path}.{os.getpid()}"  # other workers may download it concurrently
            with self.source.open() as remote_file, open(temporary_path, "wb") as local_file:
                shutil.copyfileobj(remote_file, local_file)
            os.replace(temporary_path, cached_path)
        return cached_path
