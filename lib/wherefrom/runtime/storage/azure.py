"""Azure Blob Storage and Data Lake Storage, with the settings of Hadoop's ABFS connector."""

from collections.abc import Callable

from pyarrow import fs

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage.hadoop import ClientOptions, HadoopSettings, create_unsupported_setting_error, split_path

_UNSUPPORTED_SETTINGS = ("sas.token.provider.type", "encryption.encoded.client-provided-key")


class AzureFileSystem(fs.AzureFileSystem):
    """Arrow's client, extended to accounts without a hierarchical namespace, which cannot rename."""

    def move(self, source: str, target: str) -> None:
        try:
            super().move(source, target)
        except NotImplementedError:
            self.copy_file(source, target)
            self.delete_file(source)


def build_azure_options(authority: str, get_hadoop_setting: HadoopSettings) -> ClientOptions:
    """Return the arguments of `AzureFileSystem`.

    Args:
        authority: `CONTAINER@ACCOUNT.dfs.core.windows.net`.
        get_hadoop_setting: Returns the value of a Hadoop setting, or None.
    """
    host = authority.partition("@")[2]
    if not host:
        raise UserError(f"{authority} has no container. Write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH.")

    def get_setting(name: str) -> str:
        return get_hadoop_setting(f"fs.azure.{name}.{host}") or get_hadoop_setting(f"fs.azure.{name}") or ""

    for name in _UNSUPPORTED_SETTINGS:
        if get_setting(name):
            remedy = "Unset it, and use a key, a fixed SAS token or OAuth"
            raise create_unsupported_setting_error(f"fs.azure.{name}", remedy)
    account_name, _, service_domain = host.partition(".")
    cloud_domain = service_domain.partition(".")[2]
    endpoint = get_setting("abfs.endpoint")
    options = {"account_name": account_name}
    for service in ("blob", "dfs"):
        options[f"{service}_storage_authority"] = endpoint or f".{service}.{cloud_domain}"
        if endpoint and get_setting("always.use.https") == "false":
            options[f"{service}_storage_scheme"] = "http"
    return options | _get_credentials(get_setting)


def _get_credentials(get_setting: Callable[[str], str]) -> ClientOptions:
    auth_type = get_setting("account.auth.type") or "SharedKey"
    if auth_type == "SharedKey":
        return {"account_key": get_setting("account.key")}
    if auth_type == "SAS":
        return {"sas_token": "?" + get_setting("sas.fixed.token").lstrip("?")}
    if auth_type != "OAuth":
        raise create_unsupported_setting_error(f"fs.azure.account.auth.type={auth_type}", "Use SharedKey, SAS or OAuth")
    client_secret = get_setting("account.oauth2.client.secret")
    if not client_secret:
        return {}  # Azure's default credential chain finds a managed or workload identity
    _, _, endpoint_path = split_path(get_setting("account.oauth2.client.endpoint"))
    tenant_id = endpoint_path.lstrip("/").partition("/")[0]
    client_id = get_setting("account.oauth2.client.id")
    return {"tenant_id": tenant_id, "client_id": client_id, "client_secret": client_secret}
