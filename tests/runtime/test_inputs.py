"""Finding input files, and selecting their formats."""

import datetime
import gzip
import json
import os

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import DEFAULTS, collect_rows

from wherefrom.pages.readers.files import PageReader
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.readers.inputs import find_inputs
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import load_settings
from wherefrom.runtime.storage.client import Storage


def read_inputs(*paths, keep=(), settings=DEFAULTS):
    """Return the passthrough values of each page by URL, and the tally after a round trip through JSON."""
    reader = PageReader(settings, with_clues=False, keep=keep)
    rows = []
    total = Tally()
    for source in find_inputs(Storage(), paths).files:
        tally = Tally(source.label)
        rows += collect_rows(reader(source, tally))
        total.merge(tally)
    return {row["url"]: json.loads(row.get("kept") or "{}") for row in rows}, Tally.decode(total.encode())


def get_skip_reasons(tally):
    return {os.path.basename(file.file): file.reason for file in tally.skipped_files}


def test_directory_files_are_read_or_counted_by_name(tmp_path):
    (tmp_path / "zürich.csv").write_text("url\na.ch\n")
    with open(os.fsencode(tmp_path) + b"/k\xf6ln.csv", "w") as file:
        file.write("url\na.de\n")
    (tmp_path / "_bob.csv").write_text("url\nbob.fr\n")
    (tmp_path / "gone.csv").symlink_to(tmp_path / "nowhere")
    (tmp_path / "_temporary").mkdir()
    for marker in ("_SUCCESS", ".part-0.crc", "_metadata", ".DS_Store"):
        (tmp_path / marker).write_text("x")
    (tmp_path / "README.md").write_text("See\nhttps://github.com/example/crawler\n")
    (tmp_path / "manifest.txt").write_text("part-0.warc.gz\npart-1.warc.gz\n")
    (tmp_path / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (tmp_path / "sizes.json").write_text('{"bytes": 5}')
    rows, tally = read_inputs(tmp_path)
    assert list(rows) == ["a.de", "a.ch"]
    assert get_skip_reasons(tally) == {
        "_bob.csv": "hidden_file",
        "_temporary": "hidden_folder",
        "gone.csv": "dangling_link",
    } | dict.fromkeys(["README.md", "manifest.txt", "logo.png", "sizes.json"], "file_of_unknown_format")
    assert (tally.read, tally.rejected) == (7, {})

    assert "bob.fr" in read_inputs(tmp_path, tmp_path / "_bob.csv")[0]
    with pytest.raises(UserError, match=r"manifest\.txt has no column named url"):
        read_inputs(tmp_path / "manifest.txt", tmp_path)
    with pytest.raises(UserError, match="dangling link"):
        read_inputs(tmp_path / "gone.csv")


def test_skipped_file_detail_omits_first_row(tmp_path):
    (tmp_path / "notes.csv").write_text("ann,my secret. If it has no header\nbob,hello\n")
    (skipped_file,) = read_inputs(tmp_path)[1].skipped_files
    assert skipped_file.detail.startswith("notes.csv has no column named url. If it has no header, name")
    assert "secret" not in skipped_file.detail
    with pytest.raises(UserError, match="it begins with 'ann', 'my secret"):
        read_inputs(tmp_path / "notes.csv")


def test_formats_and_column_mappings_are_recorded(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"Link,Body,other\n{name}.de,Tag,1\n")
    (tmp_path / "c").write_bytes(gzip.compress(b'{"metadata": {"url": "c.de"}}'))
    assert read_inputs(tmp_path)[1].list_formats() == [
        {"format": "table", "container": "text", "columns": {"content": "Body", "url": "Link"}, "files": 2},
        {"format": "table", "container": "json", "columns": {"url": "metadata.url"}, "files": 1},
    ]


def test_explicit_format_overrides_magic_bytes(tmp_path):
    path = tmp_path / "list"
    path.write_text("PAR1,url\n1,a.de\n")
    assert read_inputs(path)[1].rejected == {"damaged_file": 1}
    assert list(read_inputs(path, settings=load_settings(overrides=["input.format=csv"]))[0]) == ["a.de"]
    with pytest.raises(UserError, match=r"no format xml.*warc"):
        read_inputs(path, settings=load_settings(overrides=["input.format=xml"]))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: pq.write_table(pa.table({"url": ["a.de"]}), path),
        lambda path: path.write_text("url\na.de\n"),
        lambda path: path.write_text('{"url": "a.de"}'),
    ],
    ids=["parquet", "csv", "json"],
)
def test_hive_partitions_become_columns(tmp_path, write):
    directory = tmp_path / "day=2020-02-10/at=10%3A00/_shard=__HIVE_DEFAULT_PARTITION__"
    directory.mkdir(parents=True)
    write(directory / "part-0")
    assert read_inputs(tmp_path, keep=["*"])[0] == {
        "a.de": {"url": "a.de", "day": "2020-02-10", "at": "10:00", "_shard": None}
    }


def test_delta_table_is_read_at_latest_version(tmp_path):
    days = [datetime.date(2020, 2, day) for day in (10, 10, 11)]
    rows = pa.table({"url": ["a.de", "b.de", "c.de"], "day": days, "at": ["x y%:"] * 3})
    deltalake.write_deltalake(tmp_path, rows, partition_by=["day", "at"])
    deltalake.DeltaTable(tmp_path).delete("url = 'a.de'")
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    deltalake.DeltaTable(tmp_path).update(new_values={"url": "d.de"}, predicate="url = 'c.de'")
    passthrough_by_url, tally = read_inputs(tmp_path, keep=["day", "at"])
    assert passthrough_by_url == {
        "b.de": {"day": "2020-02-10", "at": "x y%:"},
        "d.de": {"day": "2020-02-11", "at": "x y%:"},
    }
    files = [(source, Tally()) for source in find_inputs(Storage(), [tmp_path]).files]
    statistics = InputStatistics()
    list(PageReader(DEFAULTS, keep=["day"]).read_files(files, Tally(), statistics))
    assert (statistics.passthrough_types.field("day").type, tally.read) == (pa.date32(), 0)
    for relative_path in ("day=2020-02-10", "*/*/*.parquet"):
        with pytest.raises(UserError, match="Delta table, whose files also hold deleted rows"):
            read_inputs(tmp_path / relative_path)


@pytest.mark.parametrize(
    ("configuration", "feature"),
    [({"delta.enableDeletionVectors": "true"}, "deletionVectors"), ({"delta.columnMapping.mode": "name"}, "Mapping")],
)
def test_delta_table_with_unsupported_feature_is_rejected(tmp_path, configuration, feature):
    deltalake.DeltaTable.create(tmp_path, pa.schema({"url": pa.string()}), configuration=configuration)
    with pytest.raises(UserError, match=f"{feature}. Give it as table:NAME"):
        read_inputs(tmp_path)


def test_iceberg_table_is_rejected(tmp_path):
    for name in ("metadata/v1.metadata.json", "data/0.parquet"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("{}")
    for path in (tmp_path, tmp_path / "data", tmp_path / "data/*"):
        with pytest.raises(UserError, match="Iceberg"):
            read_inputs(path)
