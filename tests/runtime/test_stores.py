"""Python's storage clients apply Hadoop's settings. Every request goes to a mock on loopback."""

import base64
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from servers import find_free_ports

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage import azure, hdfs, s3
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.filesystems import FileSystemConfig
from wherefrom.runtime.storage.streaming_sinks import SinkLogs
from wherefrom.runtime.writers.models import load_arrays

ACCESS_KEYS = {"access.key": "test-key", "secret.key": "test-secret"}
PROVIDERS = "aws.credentials.provider"
ASSUME_ROLE_RESPONSE = b"""<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role-key</AccessKeyId>
<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleResult></AssumeRoleResponse>"""

# Requester-pays selects the s3fs client.
with_each_s3_client = pytest.mark.parametrize("client_settings", [{}, {"requester.pays.enabled": "true"}])


@pytest.fixture
def mock_aws():
    """A mock of S3, STS and an HTTP proxy, which records its requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def handle_request(self):
            request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=request_body)
            requests.append(request)
            body = {"POST": ASSUME_ROLE_RESPONSE, "PUT": b"<CopyObjectResult/>"}.get(self.command, b"")
            self.send_response(403 if "forbidden" in self.path else 200)
            self.send_header("x-amz-bucket-region", "eu-north-1")
            self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
            self.send_header("ETag", '"1"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = handle_request

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(port=server.server_port, url=f"http://127.0.0.1:{server.server_port}", requests=requests)
        server.shutdown()


def create_s3_storage(settings):
    storage = Storage()
    storage._get_hadoop_setting = {f"fs.s3a.{name}": str(value) for name, value in settings.items()}.get
    return storage


@pytest.mark.parametrize(
    ("settings", "expected_options"),
    [
        ({"endpoint": "s3.amazonaws.com"}, {}),
        ({"endpoint": "s3.eu-west-1.amazonaws.com", "connection.ssl.enabled": "false"},
         {"scheme": "http", "endpoint": "http://s3.eu-west-1.amazonaws.com", "region": "eu-west-1"}),
        (ACCESS_KEYS | {"bucket.b.access.key": "bucket-key"}, {"key": "bucket-key", "secret": "test-secret"}),
        (ACCESS_KEYS | {PROVIDERS: "x.Anonymous, x.Simple"}, {"anonymous": True}),
        (ACCESS_KEYS | {PROVIDERS: "x.Simple, example.Custom"}, {"key": "test-key", "secret": "test-secret"}),
        ({PROVIDERS: "x.Simple, x.Anonymous"}, {"anonymous": True}),
        ({PROVIDERS: "x.IAMInstance, x.Anonymous"}, {}),
    ],
)  # fmt: skip
def test_s3a_settings_become_client_options(settings, expected_options):
    config = create_s3_storage(settings).get_filesystem_config("s3a://b/x")
    assert dict(config.options) == {"scheme": "https"} | expected_options


def test_bucket_region_is_fetched(mock_aws, monkeypatch):
    monkeypatch.setattr(s3, "GLOBAL_ENDPOINT", f"127.0.0.1:{mock_aws.port}")
    monkeypatch.setattr(s3, "ArrowS3", dict)
    options = s3.create_s3_filesystem("b", {"scheme": "http", "key": "test-key", "secret": "test-secret"})
    assert options["region"] == "eu-north-1"
    assert [request.path for request in mock_aws.requests] == ["/b"]


@with_each_s3_client
def test_s3_requests_use_configured_proxy(mock_aws, client_settings):
    endpoint = f"http://127.0.0.1:{find_free_ports(1)[0]}"
    proxy = {"proxy.host": "127.0.0.1", "proxy.port": mock_aws.port, "proxy.username": "ann", "proxy.password": "a/@b"}
    assert create_s3_storage(ACCESS_KEYS | proxy | client_settings | {"endpoint": endpoint}).exists("s3a://b/x")
    assert mock_aws.requests[0].path == f"{endpoint}/b/x"
    assert mock_aws.requests[0].headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"ann:a/@b").decode()


@with_each_s3_client
@pytest.mark.parametrize(
    ("settings", "expected_url"),
    [
        ({"path.style.access": "true"}, "http://localhost:{}/bucket/x"),
        ({"path.style.access": "false", "bucket.bucket.path.style.access": " TRUE"}, "http://localhost:{}/bucket/x"),
        ({"path.style.access": "false"}, "http://bucket.localhost:{}/x"),
        ({}, "http://bucket.localhost:{}/x"),
    ],
)
def test_path_style_access_sets_the_url(mock_aws, client_settings, settings, expected_url):
    """The mock is also the proxy, so no host name is resolved."""
    proxy = {"endpoint": f"http://localhost:{mock_aws.port}", "proxy.host": "127.0.0.1", "proxy.port": mock_aws.port}
    storage = create_s3_storage(ACCESS_KEYS | proxy | client_settings | settings)
    assert storage.exists("s3a://bucket/x")
    assert storage.get_version("s3a://bucket/x") == '"1"'
    assert {request.path for request in mock_aws.requests} == {expected_url.format(mock_aws.port)}


@with_each_s3_client
def test_ip_address_endpoint_gets_path_style_requests(mock_aws, client_settings):
    storage = create_s3_storage(
        ACCESS_KEYS
        | client_settings
        | {"endpoint": mock_aws.url, "proxy.host": "127.0.0.1", "proxy.port": mock_aws.port}
    )
    assert storage.exists("s3a://bucket/x")
    storage.delete_version("s3a://bucket/x", '"1"')
    assert {request.path for request in mock_aws.requests} == {f"{mock_aws.url}/bucket/x"}
    assert mock_aws.requests[-1].headers["If-Match"] == '"1"'


def test_path_style_access_without_an_endpoint_uses_the_regional_endpoint():
    options = {"scheme": "https", "region": "eu-west-1"}
    assert s3._get_endpoint_override(options) is None
    assert s3._get_endpoint_override(options | {"path_style": True}) == "https://s3.eu-west-1.amazonaws.com"


@pytest.mark.parametrize(
    ("settings", "methods", "header", "value"),
    [
        ({"requester.pays.enabled": "true"}, "HEAD PUT DELETE", "x-amz-request-payer", "requester"),
        ({"encryption.algorithm": "SSE-KMS"}, "PUT", "x-amz-server-side-encryption", "aws:kms"),
        ({"server-side-encryption-algorithm": "SSE-KMS", "server-side-encryption.key": "k"},
         "PUT", "x-amz-server-side-encryption-aws-kms-key-id", "k"),
        ({"encryption.algorithm": "SSE-C", "encryption.key": "a2V5"},
         "HEAD PUT", "x-amz-server-side-encryption-customer-key", "a2V5"),
    ],
)  # fmt: skip
def test_encryption_and_requester_pays_headers_are_on_every_request(mock_aws, settings, methods, header, value):
    storage = create_s3_storage(ACCESS_KEYS | settings | {"endpoint": mock_aws.url})
    storage.make_directory("s3a://b/directory")
    storage.write_bytes("s3a://b/x", b"")
    storage.rename("s3a://b/x", "s3a://b/y")
    requests = [request for request in mock_aws.requests if request.method in methods]
    assert {(request.method, request.headers[header]) for request in requests} == {
        (method, value) for method in methods.split()
    }


def test_emr_kms_key_applies_only_to_s3_scheme():
    settings = {"fs.s3.enableServerSideEncryption": "true", "fs.s3.serverSideEncryption.kms.keyId": "k"}
    s3_options = dict(FileSystemConfig.from_path("s3://b/x", settings.get).options)
    s3a_options = dict(FileSystemConfig.from_path("s3a://b/x", settings.get).options)
    assert dict(s3_options["parameters"]) == {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "k"}
    assert "parameters" not in s3a_options


def test_assumed_role_credentials_sign_s3_requests(mock_aws):
    role = {PROVIDERS: "x.AssumedRole", "assumed.role.arn": "arn:aws:iam::0:role/reader"}
    endpoints = {"endpoint": mock_aws.url, "assumed.role.sts.endpoint": mock_aws.url}
    assert create_s3_storage(ACCESS_KEYS | role | endpoints).exists("s3://b/x")
    sts_request, s3_request = mock_aws.requests
    assert "Credential=test-key/" in sts_request.headers["Authorization"]
    assert b"role%2Freader" in sts_request.body
    assert "Credential=role-key/" in s3_request.headers["Authorization"]


@with_each_s3_client
def test_unlistable_directory_is_not_a_streaming_sink(mock_aws, client_settings):
    storage = create_s3_storage(ACCESS_KEYS | client_settings | {"endpoint": mock_aws.url})
    assert not SinkLogs(storage).is_uncommitted("s3a://b/forbidden/a.json")
    assert mock_aws.requests[0].path == "/b/forbidden/_spark_metadata"


def test_storage_error_is_not_reported_as_model_corruption(mock_aws, monkeypatch):
    storage = create_s3_storage(ACCESS_KEYS | {"endpoint": mock_aws.url})
    monkeypatch.setattr(
        Storage, "get_filesystem_config", lambda _, path: FileSystemConfig.from_path(path, storage._get_hadoop_setting)
    )
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        load_arrays(None, "s3a://b/forbidden", "words")


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("s3a://b/x", "fs.s3a.encryption.algorithm", "CSE-KMS"),
        ("s3a://b/x", f"fs.s3a.{PROVIDERS}", "example.Custom"),
        ("s3://b/x", "fs.s3.cse.enabled", "true"),
        ("gs://b/x", "fs.gs.encryption.key", "k"),
        ("gs://b/x", "fs.gs.requester.pays.mode", "ENABLED"),
        ("abfss://c@a.dfs.test/x", "fs.azure.account.auth.type", "Custom"),
    ],
)
def test_unsupported_setting_is_named_in_error(path, name, value):
    with pytest.raises(UserError, match=name):
        FileSystemConfig.from_path(path, {name: value}.get)


def test_azure_options_include_container_and_client_secret(monkeypatch):
    monkeypatch.setattr(azure, "AzureFileSystem", dict)
    oauth = {"auth.type": "OAuth", "oauth2.client.id": "i", "oauth2.client.secret.a.dfs.test": "s"}
    oauth["oauth2.client.endpoint"] = "https://login.test/t/oauth2/token"
    path = "abfss://c@a.dfs.test/x"
    settings = {f"fs.azure.account.{name}": value for name, value in oauth.items()}
    client, inner_path = FileSystemConfig.from_path(path, settings.get).resolve(path)
    assert inner_path == "c/x"
    assert client["dfs_storage_authority"] == ".dfs.test"
    assert [client[name] for name in ("account_name", "tenant_id", "client_id", "client_secret")] == list("atis")


def test_libhdfs_gets_expanded_class_path_and_name_service_without_port(tmp_path, monkeypatch):
    for name in ("lib/native/libhdfs.so", "share/a.jar", "share/b.jar", "bin/hadoop"):
        Storage().write_bytes(tmp_path / name, f"#!/bin/sh\necho '/etc/conf:{tmp_path}/share/*'".encode())
    (tmp_path / "bin/hadoop").chmod(0o755)
    monkeypatch.setattr(os, "environ", {"HADOOP_COMMON_HOME": str(tmp_path)})
    monkeypatch.setattr(hdfs.fs, "HadoopFileSystem", lambda host, port: (host, port))
    assert FileSystemConfig("hdfs", "service").resolve("hdfs://service/a") == (("hdfs://service", 0), "/a")
    assert os.environ["CLASSPATH"] == f"/etc/conf:{tmp_path}/share/a.jar:{tmp_path}/share/b.jar"


def test_kerberos_without_libhdfs_raises_user_error(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    config = FileSystemConfig.from_path("hdfs://127.0.0.1/a", {"hadoop.security.authentication": "kerberos"}.get)
    with pytest.raises(UserError, match="Kerberos needs libhdfs"):
        config.resolve("/a")
