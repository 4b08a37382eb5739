"""HDFS over HTTP, for machines without libhdfs."""

from typing import Any

import requests
from fsspec.implementations.webhdfs import WebHDFS


class FailoverWebHdfs(WebHDFS):
    """fsspec's client, extended with failover, modification times, and an error when a rename fails.

    Args:
        urls: The HTTP address of each name node.
        user: The user name for simple authentication.
    """

    def __init__(self, urls: tuple[str, ...], user: str | None) -> None:
        super().__init__(urls[0], user=user)
        self._urls = [f"{url}/webhdfs/v1" for url in urls]
        self.url = self._urls[0]

    def mv(self, path1: str, path2: str, **_: Any) -> None:
        self._call("RENAME", method="put", path=path1, destination=path2, renameoptions="OVERWRITE")

    def _process_info(self, info: dict[str, Any]) -> dict[str, Any]:
        info["mtime"] = info["modificationTime"] / 1000
        return dict(super()._process_info(info))

    def _call(self, *arguments: Any, **options: Any) -> requests.Response:
        for url in dict.fromkeys([self.url, *self._urls]):  # the last active name node first
            self.url = url
            try:
                return super()._call(*arguments, **options)
            except (requests.ConnectionError, RuntimeError) as error:  # the name node is down or in standby
                last_error = error
        raise OSError(f"HDFS failed at {', '.join(self._urls)}: {last_error}") from last_error
