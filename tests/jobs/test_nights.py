"""Nightly runs on empty or partly unreadable inputs."""

import pandas as pd
import pytest
from samples import build_tweet, write_json_lines
from servers import ROOT

from wherefrom.jobs.runner import _is_empty_directory
from wherefrom.runtime.storage.client import Storage


@pytest.mark.slow
def test_empty_input_gives_outputs_that_later_runs_accept(command, tmp_path):
    def run_and_read(*arguments, output):
        result = command(*arguments, "--output", tmp_path / output)
        assert result.code == 0, result.stderr
        return pd.read_parquet(tmp_path / output / ("rows" if output == "counts" else ""))

    (empty := tmp_path / "empty").mkdir()
    (empty / "_SUCCESS").touch()
    write_json_lines(tmp_path / "posts.jsonl", [build_tweet(1, "ann", "hello", (52.0, 5.0))])
    assert run_and_read("tweets", "extract", empty, output="first").empty
    assert list(
        run_and_read("tweets", "extract", tmp_path / "first", tmp_path / "posts.jsonl", output="second").posts
    ) == [1]

    last_night = ROOT / "tests/formats/2/counts"
    assert run_and_read("pages", "extract", empty, output="features").empty
    assert run_and_read("pages", "predict", tmp_path / "features", output="countries").empty
    merged_counts = run_and_read("pages", "count", last_night, tmp_path / "features", output="counts")
    assert len(merged_counts) == len(pd.read_parquet(last_night / "rows"))


def test_empty_output_of_failed_run_is_not_an_empty_input(tmp_path):
    (users := tmp_path / "users").mkdir()
    assert _is_empty_directory(Storage(), str(users))
    (tmp_path / ".users.wherefrom").mkdir()
    assert not _is_empty_directory(Storage(), str(users))


def test_empty_directory_is_not_accepted_as_previous_users_table(command, tmp_path):
    (last_night := tmp_path / "users").mkdir()
    tonight = write_json_lines(tmp_path / "posts.jsonl", [build_tweet(1, "ann")])
    result = command("tweets", "extract", last_night, tonight, "--output", tmp_path / "out")
    assert result.code == 2
    assert "earlier users table" in result.stderr


def test_many_unreadable_files_fail_the_run_and_one_does_not(command, tmp_path):
    (night := tmp_path / "night").mkdir()
    pd.DataFrame({"user": range(100), "text": "hello"}).to_parquet(intact_file := night / "0.parquet")
    (night / "1.parquet").write_bytes(intact_file.read_bytes()[:-20])
    assert command("tweets", "extract", night, "--output", tmp_path / "one").code == 0
    (night / "2.parquet").write_bytes(intact_file.read_bytes()[:-20])
    result = command("tweets", "extract", night, "--output", tmp_path / "two")
    assert result.code == 2
    assert "2 of the 3 files" in result.stderr


@pytest.mark.slow
def test_night_of_only_withdrawals_is_stored_and_applies_later(command, tmp_path):
    notices = write_json_lines(tmp_path / "notices.jsonl", [{"delete": {"status": {"id_str": "1"}}}])
    first = command("tweets", "extract", notices, "--output", tmp_path / "first")
    assert first.record["counts"] == {"read": 1, "used": 0, "skipped": {"delete_notice": 1}, "rejected": {}}
    posts = write_json_lines(tmp_path / "posts.jsonl", [build_tweet(1, "ann"), build_tweet(2, "bob")])
    command("tweets", "extract", tmp_path / "first", posts, "--output", tmp_path / "second")
    assert pd.read_parquet(tmp_path / "second").user_id.tolist() == ["bob"]
