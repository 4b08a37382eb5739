"""A MemoryError fails the run, and is never counted as a rejected record."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import read_posts, write_json_lines


def raise_memory_error(*arguments, **options):
    raise pa.ArrowMemoryError


@pytest.mark.parametrize(
    "target", ["wherefrom.tweets.readers.table.TableReader._convert_batch", "pyarrow.parquet.ParquetFile.iter_batches"]
)
def test_memory_error_in_table_propagates(tmp_path, monkeypatch, target):
    path = tmp_path / "posts.parquet"
    pq.write_table(pa.table({"user": ["ann"], "text": ["a"]}), path)
    monkeypatch.setattr(target, raise_memory_error)
    with pytest.raises(MemoryError):
        read_posts(path)


def test_memory_error_in_nested_record_propagates(tmp_path, monkeypatch):
    path = write_json_lines(tmp_path / "posts", [{"data": [{"id": "1", "author_id": "2", "text": "a"}]}])
    monkeypatch.setattr("msgspec.structs.asdict", raise_memory_error)
    with pytest.raises(MemoryError):
        read_posts(path)
