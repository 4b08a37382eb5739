"""Splitting input files into shards, and writing the shards."""

import csv
import gzip
import io
import json
import random
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import DEFAULTS, build_tweet, collect_rows, write_json_lines

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers import csv_splits, parquet
from wherefrom.runtime.readers.ingest import ShardWriter, plan_shards, plan_tasks, split_source
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.readers.tables import read_table
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.storage.filesystems import FileSystemConfig
from wherefrom.runtime.storage.sources import Source
from wherefrom.tweets.readers.files import PostReader
from wherefrom.tweets.schema import RECORD_SCHEMA

SCHEMA = pa.schema({"url": pa.string(), "text": pa.string()})
READER = partial(read_table, settings=DEFAULTS, columns={"url": [], "text": []}, required=["url"])


def generate_rows(seed, alphabet):
    generator = random.Random(seed)
    texts = ["".join(generator.choices(alphabet, k=30)) for _ in range(600)]
    return [{"url": f"{index}.de", "text": f"<{text}>"} for index, text in enumerate(texts)]


def encode_csv(rows, **dialect):
    buffer = io.StringIO()
    writer = csv.writer(buffer, **dialect)
    writer.writerow(["url", "text"])
    writer.writerows(row.values() for row in rows)
    return buffer.getvalue().encode()


def encode_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def encode_parquet(rows, row_group_size=20):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer, row_group_size=row_group_size, write_statistics=False)
    return buffer.getvalue()


def read_splits(path, split_count):
    """Return the rows of each split, and the tally of all."""
    source = Source.from_local_path(path)
    tally = Tally()
    splits = split_source(source, source.size / split_count / 2**20)
    return [collect_rows(READER(split, tally)) for split in splits], tally


def write_shard(reader, schema, directory, shard):
    return ShardWriter(reader, schema, f"file:{directory}", FileSystemConfig(), max_listed=10).write_if_absent(shard)


@pytest.mark.parametrize("split_count", [2, 5, 300])
@pytest.mark.parametrize(
    ("encode", "is_splittable"),
    [
        (encode_csv, True),
        (partial(encode_csv, quoting=csv.QUOTE_ALL, delimiter=";"), True),
        (partial(encode_csv, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL), True),
        (encode_json_lines, True),
        (encode_parquet, True),
        (partial(encode_parquet, row_group_size=600), True),
        (lambda rows: encode_csv(rows).decode().encode("utf-16"), False),
        (lambda rows: json.dumps(rows, indent=1).encode(), False),
        (lambda rows: gzip.compress(encode_json_lines(rows)), False),
    ],
    ids=["csv", "quoted", "escaped", "json", "parquet", "one-group", "utf-16", "array", "gzip"],
)
def test_splits_yield_each_row_once(tmp_path, monkeypatch, encode, is_splittable, split_count):
    monkeypatch.setattr(csv_splits, "_MIN_RUN_BYTES", 500)
    monkeypatch.setattr(parquet, "_SLICE_BYTES", 500)
    rows = generate_rows(split_count, 'aaaaabé,;"\n')
    path = tmp_path / "table"
    path.write_bytes(encode(rows))
    rows_by_split, tally = read_splits(path, split_count)
    assert [row for split_rows in rows_by_split for row in split_rows] == rows
    assert (tally.rejected, [entry["files"] for entry in tally.list_formats()]) == ({}, [1])
    if split_count < 10:
        assert (max(map(len, rows_by_split)) < 450) == is_splittable


def test_splits_count_corrupt_file_once(tmp_path):
    path = tmp_path / "table"
    path.write_bytes(encode_parquet(generate_rows(0, "abc"))[:-9])
    assert read_splits(path, 4)[1].rejected == {"damaged_file": 1}


def test_plan_shards_groups_small_files_and_splits_large_files():
    small_sources = [Source(f"{index}.json", 300, 0) for index in range(20_000)]
    shards = plan_shards([*small_sources, Source("large.csv", 100 << 20, 0), Source("large.gz", 100 << 20, 0)], 32)
    assert [source for shard in shards[:-5] for source in shard] == small_sources
    assert len(shards) < 200
    assert [source.length >> 20 for (source,) in shards[-5:]] == [25, 25, 25, 24, 100]
    assert [shard for task in plan_tasks(shards, core_count=2) for shard in task] == shards


def test_plan_shards_splits_parquet_finer_in_small_run():
    assert [len(plan_shards([Source("a.parquet", mb << 20, 0)], 32)) for mb in (1, 8, 60, 1024)] == [1, 4, 16, 32]


def test_shard_is_written_once_and_stores_counts_of_all_files(tmp_path):
    for name, content in (("a", "url,text\n1.de,x\n2.de,x,y\n"), ("b", "url\n3.de\n4.de\n")):
        (tmp_path / name).write_text(content)
    shard = [Source.from_local_path(tmp_path / name) for name in "ab"]
    directory = tmp_path / "shards"
    directory.mkdir()
    tally, statistics = write_shard(READER, SCHEMA, directory, shard)
    assert tally.used == 3
    assert [(rejection.file, rejection.position) for rejection in tally.rejections] == [(f"{tmp_path}/a", "line 3")]
    assert write_shard(None, SCHEMA, directory, shard) == (tally, statistics)
    assert pq.read_table(directory)["url"].to_pylist() == ["1.de", "3.de", "4.de"]


def test_small_post_files_share_batch_and_keep_separate_counts(tmp_path):
    for number in range(5):
        records = [build_tweet(number, 7), {"delete": {"status": {"id": 9}}}]
        if number == 3:
            records.append({"lang": "en"})
        write_json_lines(tmp_path / str(number), records)
    shard = [Source.from_local_path(tmp_path / str(number)) for number in range(5)]
    reader = PostReader(DEFAULTS)
    files = [(source, Tally()) for source in shard]
    assert len(list(reader.read_files(files, Tally(), InputStatistics()))) == 1
    tally, statistics = write_shard(reader, RECORD_SCHEMA, tmp_path, shard)
    assert write_shard(None, RECORD_SCHEMA, tmp_path, shard) == (tally, statistics)
    assert (tally.used, tally.skipped, statistics.counts["delete"]) == (5, {"delete_notice": 5}, 5)
    assert [rejection.file for rejection in tally.rejections] == [f"{tmp_path}/3"]


def test_catalog_table_is_read_and_counted(spark, workspace):
    spark.sql("select 'a.de' as Link_, 'b.de' as URL").createOrReplaceTempView("synthetic")
    rows = workspace.ingest("rows", workspace.find_inputs("table:synthetic").files, READER, SCHEMA)
    assert ([row.url for row in rows.collect()], workspace.counts.used) == (["b.de"], 1)
    with pytest.raises(UserError, match="Spark cannot read table:absent"):
        workspace.ingest("rows", workspace.find_inputs("table:absent").files, READER, SCHEMA)
