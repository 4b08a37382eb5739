"""Passthrough columns through the commands."""

import csv
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq


def test_colliding_columns_of_posts_are_renamed_and_ids_join(command, tmp_path):
    (path := tmp_path / "posts.csv").write_text(
        "user_id,text,location,Country,input_country,key\n--quiet_owl--,hello,Leeds,x,y,z\n-A1,hi there,Lyon,x,y,z\n"
    )
    result = command("tweets", "predict", path, "--output", tmp_path / "out", "--keep", "*", "--format", "csv")
    assert result.code == 0, result.stderr
    rows = csv.DictReader((tmp_path / "out/part-00000.csv").read_text().splitlines())
    names = ["user_id", "country", "input_input_Country", "input_country", "key"]
    assert sorted([row[name] for name in names] for row in rows) == [
        ["'-A1", "FR", "x", "y", "z"],
        ["--quiet_owl--", "GB", "x", "y", "z"],
    ]


def test_timestamps_of_pages_keep_their_instants(command, tmp_path):
    time = datetime(9999, 12, 31, 23, 59, 59, 999999, UTC)
    times = {"seen": pa.array([time]), "local": pa.array([time], pa.timestamp("us", "Asia/Tokyo"))}
    pq.write_table(pa.table({"url": ["https://a.de/"], **times}), path := tmp_path / "pages.parquet")
    result = command("pages", "predict", path, "--output", tmp_path / "out", "--keep", "*")
    assert pq.read_table(tmp_path / "out", columns=list(times)).to_pylist() == [{"seen": time, "local": time}]
    assert "column local has the time zone Asia/Tokyo" in result.stdout + result.stderr


def test_colliding_columns_of_pages_are_renamed(command, tmp_path):
    (path := tmp_path / "pages.csv").write_text("url,Country,input_country,a.b,a_b\nhttps://a.de/,w,x,y,z\n")
    command("pages", "predict", path, "--output", tmp_path / "out", "--keep", "Country,input_country,a.b,a_b")
    expected = {"country": "DE", "input_input_Country": "w", "input_country": "x", "a_b": "y", "a_b_3": "z"}
    assert pq.read_table(tmp_path / "out", columns=list(expected)).to_pylist() == [expected]
