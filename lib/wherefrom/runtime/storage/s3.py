"""S3 clients: Arrow's, or s3fs for an assumed role, encryption and requester-pays, which Arrow lacks."""

import os
from functools import cached_property
from typing import Any

from pyarrow import fs

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage import s3_requests
from wherefrom.runtime.storage.hadoop import ClientOptions
from wherefrom.runtime.storage.s3_options import GLOBAL_ENDPOINT


def create_s3_filesystem(bucket: str, options: ClientOptions) -> fs.FileSystem:
    """Return the Arrow file system for `bucket`, with `options` from `build_s3_options`."""
    if "region" not in options:
        bucket_region = None if "endpoint" in options else _fetch_bucket_region(bucket, options)
        options["region"] = bucket_region or os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or "us-east-1"
    if "parameters" not in options and "role" not in options:
        return ArrowS3(options)
    try:
        from wherefrom.runtime.storage.s3fs_client import S3fsClient
    except ModuleNotFoundError as error:
        raise UserError(
            f"A role, encryption or requester-pays on S3 needs {error.name}. "
            "Install wherefrom with its extra: pip install '.[s3]'."
        ) from error
    return ExtendedS3(S3fsClient(options))


class ExtendedS3(fs.PyFileSystem):
    """The Arrow file system for `client`, an `S3fsClient`."""

    def __init__(self, client: Any) -> None:
        super().__init__(fs.FSSpecHandler(client))
        self.requests: s3_requests.S3Requests = client.requests


class ArrowS3(fs.S3FileSystem):
    """Arrow's client for `options` from `build_s3_options`, extended to objects over the CopyObject limit."""

    def __init__(self, options: ClientOptions) -> None:
        super().__init__(
            access_key=options.get("key"),
            secret_key=options.get("secret"),
            session_token=options.get("token"),
            anonymous="anonymous" in options,
            region=options["region"],
            scheme=options["scheme"],
            endpoint_override=_get_endpoint_override(options),
            force_virtual_addressing="path_style" not in options,
            proxy_options=options.get("proxy"),
        )
        self._options = options

    @cached_property
    def requests(self) -> s3_requests.S3Requests:
        """Created on first use, so that a worker that only reads does not import botocore."""
        return s3_requests.create_botocore_requests(self._options)

    def copy_file(self, source: str, target: str) -> None:
        """Copy the object `source`, of any size, to `target`."""
        if self._exceeds_copy_limit(source):
            self.requests.copy_object(source, target)
        else:
            super().copy_file(source, target)

    def move(self, source: str, target: str) -> None:
        """Rename the object `source`, of any size, to `target`."""
        if source != target and self._exceeds_copy_limit(source):
            self.requests.copy_object(source, target)
            self.delete_file(source)
        else:
            super().move(source, target)

    def _exceeds_copy_limit(self, path: str) -> bool:
        size: int = self.get_file_info(path).size or 0
        return size > s3_requests.MAX_COPY_BYTES


def _get_endpoint_override(options: ClientOptions) -> str | None:
    """Arrow sends path-style requests only to an explicit endpoint, so `path_style` needs the region's."""
    if "endpoint" in options or "path_style" not in options:
        return options.get("endpoint")
    domain = "amazonaws.com.cn" if options["region"].startswith("cn-") else "amazonaws.com"
    return f"{options['scheme']}://s3.{options['region']}.{domain}"


def _fetch_bucket_region(bucket: str, options: ClientOptions) -> str | None:
    """S3 returns the region without authentication. Arrow's own lookup would bypass the proxy."""
    import requests

    url = f"{options['scheme']}://{GLOBAL_ENDPOINT}/{bucket}"
    proxies = {options["scheme"]: options["proxy"]} if "proxy" in options else None
    try:
        response = requests.head(url, proxies=proxies, timeout=5)
    except requests.RequestException:  # a private network may reach only its own region
        return None
    return response.headers.get("x-amz-bucket-region")
