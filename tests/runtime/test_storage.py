"""Listings, globs and path resolution."""

import os

import pytest

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.inputs import find_inputs
from wherefrom.runtime.storage.client import Storage


def test_walk_lists_every_name_as_readable_or_with_an_error_reason(tmp_path):
    latin1_name = os.fsdecode(b"z\xfcrich.csv")
    readable_names = ("zürich.csv", latin1_name, "10:00.csv")
    for name in readable_names:
        (tmp_path / name).write_text("x")
    (tmp_path / "dangling").symlink_to("missing")
    (tmp_path / "itself").symlink_to("itself")
    (tmp_path / "parent").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    storage = Storage()
    entries = list(storage.walk(tmp_path))
    expected = {"dangling": "dangling_link", "itself": "link_loop", "parent": "link_loop", "pipe": "not_a_file"}
    expected |= dict.fromkeys(readable_names)
    assert {entry.name: entry.error_reason for entry in entries} == expected
    assert [storage.read_bytes(entry.path) for entry in entries if not entry.error_reason] == [b"x"] * 3


@pytest.mark.parametrize(
    ("pattern", "expected_names"),
    [
        ("*/*.csv", "a/10:00.csv a/11:00.csv b/[1].csv"),
        ("a/1?:00*", "a/10:00.csv a/11:00.csv"),
        ("a/1[^0]*", "a/11:00.csv"),
        ("{a/10*,b/{c,d}.txt,b/c*}", "a/10:00.csv b/c.txt"),
        ("b/[1].csv", "b/[1].csv"),
        (r"b/\[*", "b/[1].csv"),
        ("a/[", ""),
        ("c/*", ""),
    ],
)
def test_expand_glob_follows_hadoop_syntax(tmp_path, monkeypatch, pattern, expected_names):
    monkeypatch.chdir(tmp_path)
    for name in ("a/10:00.csv", "a/11:00.csv", "b/[1].csv", "b/c.txt"):
        Storage().write_bytes(name, b"")
    expected_paths = [f"file:{tmp_path}/{name}" for name in expected_names.split()]
    assert [entry.path for entry in Storage().expand_glob(pattern)] == expected_paths


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("run-10:00", "hdfs://node:9/user/ann/run-10:00"),
        ("/a//b/../c/", "hdfs://node:9/a/c"),
        ("hdfs:///a", "hdfs://node:9/a"),
        ("s3a://bucket/a%20#?/", "s3a://bucket/a%20#?"),
        ("file:///a", "file:/a"),
    ],
)
def test_resolve_path_matches_hadoop(path, expected):
    storage = Storage()
    storage._get_hadoop_setting = {"fs.defaultFS": "hdfs://node:9", "user.name": "ann"}.get
    assert storage.resolve_path(path) == expected


@pytest.mark.parametrize("path", ["dbfs:/x", "wasbs://c@a.example/x", "oss://bucket/x", "https://example.org/x"])
def test_unsupported_scheme_is_named_in_error(path):
    scheme = path.partition(":")[0]
    with pytest.raises(UserError, match=f"does not support {scheme}:"):
        Storage().exists(path)


@pytest.mark.parametrize("pattern", ["*/*/posts.csv", "*/en/*.csv", "{1,2}/en/*.csv"])
def test_glob_counts_unlistable_directory(tmp_path, pattern):
    Storage().write_bytes(tmp_path / "1/en/posts.csv", b"x")
    (tmp_path / "2").symlink_to("unmounted")
    sources = find_inputs(Storage(), [tmp_path / pattern]).files
    assert {source.name: source.skip_reason for source in sources} == {"posts.csv": "", "2": "dangling_link"}
    with pytest.raises(UserError, match="There is no file or directory"):
        find_inputs(Storage(), [tmp_path / pattern, tmp_path / "2/en/posts.csv"])
