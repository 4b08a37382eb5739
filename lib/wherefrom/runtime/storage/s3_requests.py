"""The S3 requests that Arrow's client lacks: multipart copies and conditional deletes."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

MAX_COPY_BYTES = 5_000_000_000  # the limit of one CopyObject request
COPY_PART_BYTES = 1 << 30  # an upload has at most 10,000 parts
_NOT_FOUND = 404
_CONDITION_FAILED = (_NOT_FOUND, 409, 412)
_NOT_IMPLEMENTED = 501

SendRequest = Callable[..., dict[str, Any]]


class S3Requests:
    """Operations on objects, whose paths have the form `BUCKET/KEY`.

    Args:
        send_request: Takes a botocore method name and its parameters, and returns the response. It raises
            `OSError`, with botocore's `ClientError` as the cause.
    """

    def __init__(self, send_request: SendRequest) -> None:
        self._send_request = send_request

    def get_etag(self, path: str) -> str | None:
        """Return the ETag of the object at `path`, or None if there is no object."""
        try:
            return str(self._send_request("head_object", **_parse_path(path))["ETag"])
        except OSError as error:
            if _get_http_status(error) != _NOT_FOUND:
                raise
            return None

    def delete_object(self, path: str) -> None:
        """Delete the object at `path`, and nothing below it."""
        self._send_request("delete_object", **_parse_path(path))

    def delete_if_match(self, path: str, etag: str) -> None:
        """Delete the object at `path` only if its ETag is still `etag`."""
        try:
            self._send_conditional_request("delete_object", {"IfMatch": etag}, **_parse_path(path))
        except OSError as error:
            if _get_http_status(error) not in _CONDITION_FAILED:
                raise

    def copy_object(self, source: str, target: str) -> None:
        """Copy `source`, of any size, to `target` on the server. `target` changes atomically."""
        size = self._send_request("head_object", **_parse_path(source))["ContentLength"]
        if size > MAX_COPY_BYTES:
            self._copy_parts(source, target, size)
        else:
            self._send_request("copy_object", CopySource=_parse_path(source), **_parse_path(target))

    def _copy_parts(self, source: str, target: str, size: int) -> None:
        # The condition keeps a process that was suspended during the copy from overwriting a newer object.
        etag = self.get_etag(target)
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        upload = _parse_path(target)
        upload["UploadId"] = self._send_request("create_multipart_upload", **upload)["UploadId"]
        try:
            parts = []
            for part_number, first_byte in enumerate(range(0, size, COPY_PART_BYTES), start=1):
                last_byte = min(first_byte + COPY_PART_BYTES, size) - 1
                response = self._send_request(
                    "upload_part_copy",
                    CopySource=_parse_path(source),
                    CopySourceRange=f"bytes={first_byte}-{last_byte}",
                    PartNumber=part_number,
                    **upload,
                )
                parts.append({"PartNumber": part_number, "ETag": response["CopyPartResult"]["ETag"]})
            completion = {"MultipartUpload": {"Parts": parts}, **upload}
            self._send_conditional_request("complete_multipart_upload", condition, **completion)
        except BaseException:
            with suppress(OSError):  # S3 bills the parts of an incomplete upload until it is aborted
                self._send_request("abort_multipart_upload", **upload)
            raise

    def _send_conditional_request(self, method: str, condition: dict[str, str], **parameters: Any) -> None:
        """An S3-compatible store that rejects `condition` as not implemented gets the request without it."""
        try:
            self._send_request(method, **parameters, **condition)
        except OSError as error:
            if _get_http_status(error) != _NOT_IMPLEMENTED:
                raise
            self._send_request(method, **parameters)


def create_botocore_requests(options: dict[str, Any]) -> S3Requests:
    """Return requests that go through botocore, configured by `options` from `build_s3_options`."""
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    config = Config(signature_version=UNSIGNED if "anonymous" in options else None, **get_botocore_config(options))
    client = Session().create_client(
        "s3",
        region_name=options["region"],
        use_ssl=options["scheme"] == "https",
        endpoint_url=options.get("endpoint"),
        aws_access_key_id=options.get("key"),
        aws_secret_access_key=options.get("secret"),
        aws_session_token=options.get("token"),
        config=config,
    )

    def send_request(method: str, **parameters: Any) -> dict[str, Any]:
        try:
            return dict(getattr(client, method)(**parameters))
        except (BotoCoreError, ClientError) as error:
            raise OSError(f"AWS Error for {parameters['Bucket']}/{parameters['Key']}: {error}") from error

    return S3Requests(send_request)


def get_botocore_config(options: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of botocore's `Config` for the proxy and the addressing style in `options`."""
    config: dict[str, Any] = {"s3": {"addressing_style": "path" if "path_style" in options else "virtual"}}
    if "proxy" in options:
        config["proxies"] = dict.fromkeys(("http", "https"), options["proxy"])
    return config


def _parse_path(path: str) -> dict[str, str]:
    bucket, _, key = path.partition("/")
    return {"Bucket": bucket, "Key": key}


def _get_http_status(error: OSError) -> int | None:
    response = getattr(error.__cause__, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status
