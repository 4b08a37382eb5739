"""Object stores, on emulators. HDFS is tested in test_engines.py."""

import base64
import io
import json
import random
from contextlib import ExitStack

import pandas as pd
import pytest
from servers import run_commands, start_azure_server, start_gcs_server, start_s3_server

from wherefrom.jobs.demo.synthetic import CITIES, SITE_COUNT, write_pages, write_posts
from wherefrom.runtime.storage import s3_requests
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.commit import OutputDirectory

pytestmark = pytest.mark.cluster
SECRET = base64.b64encode(b"a secret that must not leak").decode()
S3 = "s3a://corpus"
PAID_S3 = "s3a://paid"
GCS = "gs://corpus"
AZURE = "abfs://corpus@tests.blob.localhost"
STORES = (S3, PAID_S3, GCS, AZURE)


@pytest.fixture(scope="module")
def settings(tools, tmp_path_factory):
    with ExitStack() as servers:
        s3_server = start_s3_server(tools, tmp_path_factory.mktemp("s3"), "tests", SECRET)
        s3_endpoint, s3_client = servers.enter_context(s3_server)
        s3_client.create_dir("paid")
        gcs_url = servers.enter_context(start_gcs_server(tmp_path_factory.mktemp("gcs")))
        azure_endpoint = servers.enter_context(start_azure_server(tools, tmp_path_factory.mktemp("az"), SECRET))
        yield {
            "fs.s3a.access.key": "tests",
            "fs.s3a.secret.key": SECRET,
            "fs.s3a.endpoint": s3_endpoint,
            "fs.s3a.endpoint.region": "us-east-1",
            "fs.s3a.path.style.access": "true",
            "fs.s3a.bucket.paid.requester.pays.enabled": "true",  # selects the s3fs client
            "fs.gs.storage.root.url": gcs_url,
            "fs.gs.auth.type": "UNAUTHENTICATED",
            "fs.gs.project.id": "tests",
            "fs.azure.abfs.endpoint": azure_endpoint,
            "fs.azure.account.key.tests.blob.localhost": SECRET,
            "fs.azure.account.hns.enabled": "false",
            "fs.azure.always.use.https": "false",
        }


@pytest.fixture(scope="module")
def storage(settings):
    storage = Storage()
    storage._get_hadoop_setting = settings.get
    storage.make_directory(AZURE)
    return storage


def write_output(storage, path, contents):
    output = OutputDirectory(storage, path, "users", overwrite=True)
    with output.acquire("work"):
        for name, content in contents.items():
            storage.write_bytes(f"{output.staging}/{name}", content)
        output.commit({}, "work")


def read_files(storage, path):
    return {entry.path.removeprefix(path): storage.read_bytes(entry.path) for entry in storage.walk(path)}


@pytest.mark.parametrize("store", STORES)
def test_output_is_replaced(storage, store):
    directory = f"{store}/swaps"
    for names in (["a[1]", "gone/b"], ["a[1]", "new/c"]):
        write_output(storage, f"{directory}/out", dict.fromkeys(names, names[1].encode()))
    remaining_names = [
        entry.path.removeprefix(f"{directory}/out/") for entry in storage.walk(directory) if entry.modified
    ]
    assert remaining_names == ["_run.json", "_wherefrom.json", "a[1]", "new/c"]
    assert storage.read_bytes(f"{directory}/out/a[1]") == b"new/c"
    storage.delete(directory)
    assert list(storage.walk(directory)) == []


@pytest.mark.parametrize("store", STORES)
def test_failed_swap_is_rolled_back(storage, store, monkeypatch):
    path = f"{store}/rollback/out"
    write_output(storage, path, {"a": b"old", "gone/b": b"old"})
    expected = read_files(storage, path)

    def rename_with_failure(source, target):
        if "/run-" in source:
            raise OSError("injected failure")
        Storage.rename(storage, source, target)

    monkeypatch.setattr(storage, "rename", rename_with_failure)
    with pytest.raises(OSError, match="injected failure"):
        write_output(storage, path, {"a": b"new", "added/c": b"new"})
    assert read_files(storage, path) == expected
    assert [entry.name for entry in storage.list_directory(path) if entry.is_directory] == ["gone"]
    assert storage.has_same_content(f"{path}/a", f"{path}/gone/b")
    assert not storage.has_same_content(f"{path}/a", f"{path}/_run.json")
    storage.delete(f"{store}/rollback")


@pytest.mark.parametrize("store", [S3, PAID_S3])
def test_object_over_copy_limit_is_copied_in_parts(storage, store, monkeypatch):
    monkeypatch.setattr(s3_requests, "MAX_COPY_BYTES", 6 << 20)
    monkeypatch.setattr(s3_requests, "COPY_PART_BYTES", 5 << 20)
    path = f"{store}/large/out"
    for seed in range(2):
        content = random.Random(seed).randbytes(11 << 20)
        write_output(storage, path, {"a b+%20": content})
        assert storage.read_bytes(f"{path}/a b+%20") == content
        assert storage.get_version(f"{path}/a b+%20").endswith('-3"')  # a multipart ETag ends in the part count
    storage.delete(f"{store}/large")


@pytest.mark.parametrize("store", [S3, PAID_S3])
def test_delayed_delete_keeps_newer_object(storage, store):
    path = f"{store}/delayed/a"
    storage.write_bytes(path, b"old")
    old_version = storage.get_version(path)
    storage.write_bytes(path, b"new")
    storage.delete_version(path, old_version)
    storage.delete_empty_directory(f"{store}/delayed")
    assert storage.read_bytes(path) == b"new"
    storage.delete_version(path, storage.get_version(path))
    assert storage.get_version(path) is None


def test_commands_use_inputs_side_files_models_and_outputs_on_object_stores(settings, storage, tools, tmp_path):
    """Spark writes only to S3: the other two emulators lack requests that Hadoop's connectors make."""
    write_pages(tmp_path / "pages.warc.gz")
    write_posts(tmp_path / "posts.jsonl")
    (tmp_path / "rir").write_text("ripencc|NL|ipv4|5.0.0.0|256|2020|allocated\n")
    for store in STORES:
        for name in ("pages.warc.gz", "posts.jsonl", "rir"):
            storage.write_bytes(f"{store}/{name}", (tmp_path / name).read_bytes())
    command_lines = f"""
        pages train {S3}/*.warc.gz --model {S3}/model --method nb --set pages.min_class_size=1 --rir {S3}/rir
        pages predict {GCS}/pages.warc.gz --model {S3}/model --output {S3}/out --format csv
        tweets extract {AZURE}/posts.jsonl --output {S3}/users
        tweets extract {S3}/users {PAID_S3}/posts.jsonl --output {PAID_S3}/merged
        pages predict {AZURE}/pages.warc.gz --output {S3}/out --overwrite
    """
    options = [f"--conf=spark.hadoop.{name}={value}" for name, value in settings.items()]
    options += ["--driver-class-path", f"{tools}/s3a/*"]
    log = run_commands([line.split() for line in command_lines.strip().splitlines()], *options)

    contents = {file.path: storage.read_bytes(file.path) for store in STORES for file in storage.walk(store)}
    parts = [io.BytesIO(content) for path, content in contents.items() if path.startswith(f"{S3}/out/part-")]
    countries = pd.concat(map(pd.read_parquet, parts)).sort_values("site").country
    assert list(countries) == [CITIES[site % len(CITIES)].country.upper() for site in range(SITE_COUNT)]
    assert json.loads(contents[f"{PAID_S3}/merged/_run.json"])["counts"]["skipped"] == {"duplicate_post": 720}
    assert not [path for path in contents if "/." in path]
    assert [path for path in contents if path.endswith(".csv")] == [f"{S3}/out/_totals.csv"]
    assert SECRET not in log
    assert not any(SECRET.encode() in content for content in contents.values())
