"""Translate the settings of Hadoop's S3A connector into the options of Python's S3 clients."""

import base64
import os
import re
from collections.abc import Callable
from urllib.parse import quote

from wherefrom.runtime.storage.hadoop import ClientOptions, HadoopSettings, create_unsupported_setting_error

S3aSettings = Callable[[str], str]  # takes a name without `fs.s3a.`, and returns "" if it is unset

GLOBAL_ENDPOINT = "s3.amazonaws.com"
_REGION_IN_HOST = re.compile(r"s3[.-](?:[\w.-]*\.)?([a-z]{2}-[a-z-]+-\d)\.(?:vpce\.)?amazonaws\.com")
_PROVIDERS_SETTING = "aws.credentials.provider"
_DEFAULT_CHAIN_PROVIDERS = (
    "Default",
    "Environment",
    "Profile",
    "WebIdentity",
    "IAMInstance",
    "InstanceProfile",
    "Container",
    "EC2Container",
)
_KMS_ALGORITHMS = {"SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}
_ROLE_SETTING_BY_PARAMETER = {"RoleArn": "arn", "ExternalId": "external.id", "Policy": "policy"}


def build_s3_options(bucket: str, get_hadoop_setting: HadoopSettings) -> ClientOptions:
    """Return the options for `create_s3_filesystem`.

    Args:
        bucket: The bucket, whose per-bucket settings take precedence.
        get_hadoop_setting: Returns the value of a Hadoop setting, or None.
    """

    def get_setting(name: str) -> str:
        return get_hadoop_setting(f"fs.s3a.bucket.{bucket}.{name}") or get_hadoop_setting(f"fs.s3a.{name}") or ""

    scheme = "http" if get_setting("connection.ssl.enabled") == "false" else "https"
    endpoint = get_setting("endpoint")
    endpoint_host = endpoint.rpartition("://")[2].rstrip("/")
    if endpoint_host == GLOBAL_ENDPOINT:  # Spark 3.5 sets it by default
        endpoint = ""
    region_match = _REGION_IN_HOST.search(endpoint)
    request_parameters = _get_encryption_parameters(get_setting)
    if get_setting("requester.pays.enabled") == "true":
        request_parameters["RequestPayer"] = "requester"
    options = {
        "scheme": scheme,
        "endpoint": _add_scheme(scheme, endpoint),
        "region": get_setting("endpoint.region") or (region_match and region_match[1]),
        "path_style": get_setting("path.style.access").strip().lower() == "true",
        "proxy": _get_proxy_url(get_setting),
        "parameters": tuple(request_parameters.items()),
    }
    return options | _get_credentials(get_setting, _PROVIDERS_SETTING)


def add_emr_encryption(bucket: str, get_hadoop_setting: HadoopSettings) -> HadoopSettings:
    """Return `get_hadoop_setting`, with EMRFS's KMS key for `bucket` translated into S3A settings.

    On EMR, s3:// paths have their own settings. Without the key, a rename would change a file's encryption.
    """

    def get_emr_setting(name: str) -> str | None:
        return get_hadoop_setting(f"fs.s3.bucket.{bucket}.{name}") or get_hadoop_setting(f"fs.s3.{name}")

    if get_emr_setting("cse.enabled") == "true":
        raise create_unsupported_setting_error("fs.s3.cse.enabled", "Use SSE-KMS instead")
    if get_emr_setting("enableServerSideEncryption") != "true":
        return get_hadoop_setting
    key_id = get_emr_setting("serverSideEncryption.kms.keyId")
    if not key_id:
        return get_hadoop_setting
    s3a_settings = {"fs.s3a.encryption.algorithm": "SSE-KMS", "fs.s3a.encryption.key": key_id}
    return lambda name: s3a_settings.get(name) or get_hadoop_setting(name)


def _add_scheme(scheme: str, endpoint: str) -> str:
    return f"{scheme}://{endpoint}" if endpoint and "://" not in endpoint else endpoint


def _get_encryption_parameters(get_setting: S3aSettings) -> ClientOptions:
    """Return the parameters that the configured encryption adds to S3 requests."""
    algorithm = get_setting("encryption.algorithm") or get_setting("server-side-encryption-algorithm")
    key = get_setting("encryption.key") or get_setting("server-side-encryption.key")
    if algorithm in ("", "AES256"):  # S3's default
        return {}
    if algorithm == "SSE-C":
        target_parameters = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": base64.b64decode(key)}
        source_parameters = {f"CopySource{name}": value for name, value in target_parameters.items()}
        return target_parameters | source_parameters
    if algorithm not in _KMS_ALGORITHMS:
        raise create_unsupported_setting_error(f"fs.s3a.encryption.algorithm={algorithm}", "Use SSE-KMS or SSE-C")
    if get_setting("encryption.context"):
        raise create_unsupported_setting_error("fs.s3a.encryption.context", "Use SSE-KMS or SSE-C without it")
    parameters = {"ServerSideEncryption": _KMS_ALGORITHMS[algorithm]}
    if key:
        parameters["SSEKMSKeyId"] = key
    return parameters


def _get_proxy_url(get_setting: S3aSettings) -> str:
    host = get_setting("proxy.host")
    if not host:
        return ""
    uses_tls = get_setting("proxy.ssl.enabled") == "true"
    scheme = "https" if uses_tls else "http"
    default_port = 443 if uses_tls else 80
    port = get_setting("proxy.port") or default_port
    user = quote(get_setting("proxy.username"), safe="")
    password = quote(get_setting("proxy.password"), safe="")
    user_info = f"{user}:{password}@" if user else ""
    return f"{scheme}://{user_info}{host}:{port}"


def _get_credentials(get_setting: S3aSettings, providers_setting: str) -> ClientOptions:
    """Return the credentials of the first listed provider that has any. With none, AWS's default chain applies."""
    providers = get_setting(providers_setting) or "Simple"
    for provider in map(str.strip, providers.split(",")):
        class_name = provider.rpartition(".")[2]
        if class_name.startswith(("Simple", "Temporary")):
            if access_key := get_setting("access.key"):
                return {"key": access_key, "secret": get_setting("secret.key"), "token": get_setting("session.token")}
        elif class_name.startswith("AssumedRole") and providers_setting == _PROVIDERS_SETTING:
            return _get_credentials(get_setting, "assumed.role.credentials.provider") | _get_role_options(get_setting)
        elif class_name.startswith("Anonymous"):
            return {"anonymous": True}
        elif not class_name.startswith(_DEFAULT_CHAIN_PROVIDERS):
            remedy = "List a provider of access keys, of an assumed role or of the instance's role before it"
            raise create_unsupported_setting_error(f"{provider} in fs.s3a.{providers_setting}", remedy)
        elif not class_name.startswith("Environment") or "AWS_ACCESS_KEY_ID" in os.environ:
            break
    return {}


def _get_role_options(get_setting: S3aSettings) -> ClientOptions:
    role_parameters = {}
    for parameter, name in _ROLE_SETTING_BY_PARAMETER.items():
        if value := get_setting(f"assumed.role.{name}"):
            role_parameters[parameter] = value
    role_parameters["RoleSessionName"] = get_setting("assumed.role.session.name") or "wherefrom"
    return {
        "role": tuple(role_parameters.items()),
        "sts_endpoint": _add_scheme("https", get_setting("assumed.role.sts.endpoint")),
        "sts_region": get_setting("assumed.role.sts.endpoint.region"),
    }
