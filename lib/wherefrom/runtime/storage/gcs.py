"""Google Cloud Storage, with the settings of Hadoop's GCS connector."""

import os
from datetime import timedelta

from pyarrow import fs

from wherefrom.runtime.storage.hadoop import ClientOptions, HadoopSettings, create_unsupported_setting_error, split_path

_UNSUPPORTED_SETTINGS = ("fs.gs.encryption.key", "fs.gs.proxy.address", "fs.gs.auth.access.token.provider")
_KEY_FILE_SETTINGS = (
    "fs.gs.auth.service.account.json.keyfile",
    "google.cloud.auth.service.account.json.keyfile",
    "fs.gs.auth.workload.identity.federation.credential.config.file",
)


def build_gcs_options(bucket: str, get_setting: HadoopSettings) -> ClientOptions:
    """Return the options for `create_gcs_filesystem` from `get_setting`. They are the same for every `bucket`."""
    for name in _UNSUPPORTED_SETTINGS:
        if get_setting(name):
            raise create_unsupported_setting_error(name, "Unset it, or copy the files to another store")
    if get_setting("fs.gs.requester.pays.mode") in ("ENABLED", "CUSTOM"):
        remedy = "Copy the files to a bucket of your own, and unset it"
        raise create_unsupported_setting_error("fs.gs.requester.pays.mode", remedy)
    auth_type = get_setting("fs.gs.auth.type")
    if auth_type == "USER_CREDENTIALS":
        remedy = "Use APPLICATION_DEFAULT or a service account"
        raise create_unsupported_setting_error(f"fs.gs.auth.type={auth_type}", remedy)
    scheme, host, _ = split_path(get_setting("fs.gs.storage.root.url") or "")
    key_files = filter(None, map(get_setting, _KEY_FILE_SETTINGS))
    return {
        "scheme": scheme,
        "endpoint_override": host,
        "anonymous": auth_type == "UNAUTHENTICATED",
        "target_service_account": get_setting("fs.gs.auth.impersonation.service.account"),
        "key_file": next(key_files, None),
    }


def create_gcs_filesystem(options: ClientOptions) -> fs.FileSystem:
    """Return Arrow's client for `options` from `build_gcs_options`."""
    if key_file := options.pop("key_file", None):
        os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = key_file
    return fs.GcsFileSystem(retry_time_limit=timedelta(minutes=1), **options)
