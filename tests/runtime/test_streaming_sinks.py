"""Only the files that a streaming sink's `_spark_metadata` lists are read."""

import json
from urllib.parse import quote

import pytest

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.inputs import find_inputs
from wherefrom.runtime.storage.client import Storage


def write_batch(sink, batch_name, *paths, action="add"):
    """The logged paths have a different prefix from `sink`, as after a move."""
    statuses = [json.dumps({"path": f"hdfs://node/a=1/{quote(path, '/=')}", "action": action}) for path in paths]
    Storage().write_bytes(sink / "_spark_metadata" / batch_name, "\n".join(["v1", *statuses]).encode())
    for path in paths:
        Storage().write_bytes(sink / path, b"{}")


def get_skip_reasons(sink, pattern=""):
    sources = find_inputs(Storage(), [sink / pattern]).files
    return {source.path.removeprefix(f"file:{sink}/"): source.skip_reason for source in sources}


@pytest.mark.parametrize("pattern", ["", "*", "*/*.json", "day=*"])
def test_uncommitted_files_are_skipped(tmp_path, pattern):
    sink = tmp_path / "topic=posts"
    write_batch(sink, "8", "day=1/expired.json")
    write_batch(sink, "9.compact", "day=1/a.json", "day=a b%3A/b.json", "day=1/deleted.json")
    write_batch(sink, "10", "day=2/c.json")
    write_batch(sink, "11", "day=1/deleted.json", action="delete")
    write_batch(sink, ".12.tmp", "day=2/a.json")
    committed = dict.fromkeys(["day=1/a.json", "day=a b%3A/b.json", "day=2/c.json"], "")
    uncommitted = dict.fromkeys(["day=1/expired.json", "day=1/deleted.json", "day=2/a.json"], "uncommitted_file")
    assert get_skip_reasons(sink, pattern) == committed | uncommitted


def test_missing_batch_raises_user_error(tmp_path):
    write_batch(tmp_path, "0", "a.json")
    write_batch(tmp_path, "2", "b.json")
    with pytest.raises(UserError, match="lacks batch 1"):
        get_skip_reasons(tmp_path)


@pytest.mark.parametrize("content", ["", "v2", 'v1\n{"path": "/a', "v1\n[]"])
def test_corrupt_batch_raises_user_error(tmp_path, content):
    write_batch(tmp_path, "0", "a.json")
    (tmp_path / "_spark_metadata/0").write_text(content)
    with pytest.raises(UserError, match="0 is unreadable"):
        get_skip_reasons(tmp_path)


@pytest.mark.slow
def test_sink_written_by_spark_is_readable_after_move(spark, tmp_path):
    (tmp_path / "in").mkdir()
    for index in range(11):  # batch 9 is compacted
        (tmp_path / f"in/{index}.json").write_text(json.dumps({"id": index, "day": "é b:%+"}))
    rows = spark.readStream.schema("id int, day string").option("maxFilesPerTrigger", 1).json(str(tmp_path / "in"))
    writer = rows.writeStream.format("json").partitionBy("day").trigger(availableNow=True)
    writer.start(str(tmp_path / "sink"), checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination()
    sink = (tmp_path / "sink").rename(tmp_path / "moved")
    (next(sink.glob("day=*")) / "part-00000-failed.json").write_text("{}")
    assert (sink / "_spark_metadata/9.compact").exists()
    assert sorted(get_skip_reasons(sink).values()) == [""] * 11 + ["uncommitted_file"]
