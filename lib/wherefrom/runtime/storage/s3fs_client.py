"""S3 through s3fs, which can assume a role with access keys, and add encryption and requester-pays to requests."""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from aiobotocore.credentials import AioCredentialResolver, AioDeferredRefreshableCredentials
from aiobotocore.session import AioSession
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session
from fsspec.spec import AbstractFileSystem
from s3fs import S3FileSystem

from wherefrom.runtime.errors import RunError, UserError
from wherefrom.runtime.storage.hadoop import ClientOptions
from wherefrom.runtime.storage.s3_requests import S3Requests, get_botocore_config

_BLOCK_BYTES = 8 << 20


class S3fsClient(AbstractFileSystem):
    """s3fs with the semantics of Arrow's client: no globbing, no listing cache, and a marker for each new directory.

    Args:
        options: The result of `build_s3_options`, with a region.

    Attributes:
        requests: Multipart copies and conditional deletes through this client.
    """

    cachable = False

    def __init__(self, options: ClientOptions) -> None:
        super().__init__()
        config = get_botocore_config(options)
        credentials: dict[str, Any]
        if "role" in options:
            credentials = {"session": _create_role_session(options, Config(**config))}
        else:
            credentials = {name: options.get(name) for name in ("key", "secret", "token")}
            credentials["anon"] = "anonymous" in options
        request_parameters = dict(options.get("parameters", ()))
        self._s3 = S3FileSystem(
            endpoint_url=options.get("endpoint"),
            use_ssl=options["scheme"] == "https",
            client_kwargs={"region_name": options["region"]},
            config_kwargs=config,
            s3_additional_kwargs=request_parameters,
            requester_pays=request_parameters.get("RequestPayer") == "requester",
            default_block_size=_BLOCK_BYTES,
            use_listings_cache=False,
            skip_instance_cache=True,
            **credentials,
        )
        self.requests = S3Requests(self._s3.call_s3)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return _add_mtime(self._s3.info(path))

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[dict[str, Any]]:
        listing = self._s3.ls(path, detail=True)
        return [_add_mtime(info) for info in listing if info["name"].rstrip("/") != path.rstrip("/")]

    def _open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        return self._s3.open(path, mode)

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        bucket, key = path.rstrip("/").split("/", 1)
        self._s3.call_s3("put_object", Bucket=bucket, Key=f"{key}/")

    def copy(self, path1: str, path2: str, **_: Any) -> None:
        self.requests.copy_object(path1, path2)

    def mv(self, path1: str, path2: str, **_: Any) -> None:
        if path1 == path2:
            return
        self.copy(path1, path2)
        self.rm(path1)

    def rm(self, path: str, recursive: bool = False, maxdepth: None = None) -> None:
        bucket, _, key = path.partition("/")
        if recursive:
            for info in self.ls(path):
                with suppress(FileNotFoundError):  # a directory that was deleted after the listing
                    self.rm(info["name"], recursive=info["type"] == "directory")
            key = key.rstrip("/") + "/"  # the directory's marker
        self._s3.call_s3("delete_object", Bucket=bucket, Key=key)


def _add_mtime(info: dict[str, Any]) -> dict[str, Any]:
    return info | {"mtime": info.get("LastModified")}


def _create_role_session(options: ClientOptions, config: Config) -> AioSession:
    """Return a session that assumes the role again before its temporary credentials expire."""
    sts_client = Session().create_client(
        "sts",
        region_name=options.get("sts_region", options["region"]),
        endpoint_url=options.get("sts_endpoint"),
        config=config,
        aws_access_key_id=options.get("key"),
        aws_secret_access_key=options.get("secret"),
        aws_session_token=options.get("token"),
    )

    async def assume_role() -> dict[str, str]:
        try:
            credentials = sts_client.assume_role(**dict(options["role"]))["Credentials"]
        except (BotoCoreError, ClientError) as error:
            error_class = UserError if "AccessDenied" in str(error) else RunError
            raise error_class(f"Cannot assume the role in fs.s3a.assumed.role.arn: {error}") from error
        return {
            "access_key": credentials["AccessKeyId"],
            "secret_key": credentials["SecretAccessKey"],
            "token": credentials["SessionToken"],
            "expiry_time": credentials["Expiration"].isoformat(),
        }

    async def load_credentials() -> AioDeferredRefreshableCredentials:
        return AioDeferredRefreshableCredentials(assume_role, "assume-role")

    provider = SimpleNamespace(METHOD="assume-role", load=load_credentials)
    session = AioSession()
    session.register_component("credential_provider", AioCredentialResolver([provider]))
    return session
