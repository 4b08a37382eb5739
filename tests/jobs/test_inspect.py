"""`wherefrom inspect`."""

import io
import os
import subprocess
import sys

import pytest
from samples import build_tweet, build_warc_record, write_json_lines

from wherefrom.jobs.cli import main


def test_inspect_shows_mapping_unused_columns_and_records(tmp_path, capsys):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("Nutzer;Nachricht;likes\nann;Grüß euch \x1b[2J;3\n;niemand;4\n")
    write_json_lines(tmp_path / "c.jsonl", [build_tweet(1, 2)])
    (tmp_path / "d.warc").write_bytes(build_warc_record("https://example.at/", "<p>Servus"))
    (tmp_path / "e.csv").write_text("rank,u\n1,example.fi\n")
    assert main(["inspect", str(tmp_path)]) == 0
    output = " ".join(capsys.readouterr().out.split())
    for expected in (
        "a.csv (and 1 more like it): posts, as table",
        "text <- Nachricht (recognized",
        "Unused columns: likes",
        "user_id='ann', text='Grüß euch \\x1b[2J'",
        "1 no user",
        "c.jsonl: posts, as x-api",
        "d.warc: pages, as warc Record 1: url='https://example.at/', html='<p>Servus'",
        "e.csv: pages, as table url <- u",
    ):
        assert expected in output


def test_inspect_shows_the_error_of_a_run_and_applies_its_remedy(tmp_path, capsys):
    (path := tmp_path / "posts.csv").write_text('user,text,c\nann,hi,"Leeds, England"\n')
    assert main(["inspect", str(path)]) == 2
    assert "--set input.names=location=c" in capsys.readouterr().out
    assert main(["inspect", str(path), "--set", "input.names=location=c"]) == 0
    assert "location='Leeds, England'" in capsys.readouterr().out


def test_inspect_escapes_what_stdout_cannot_encode(tmp_path, monkeypatch):
    (path := tmp_path / "posts.csv").write_text("user,text\nann,Grüß euch\n")
    monkeypatch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["inspect", str(path)]) == 0
    assert rb"text='Gr\xfc\xdf euch'" in stdout.buffer.getvalue()


@pytest.mark.slow
def test_inspect_needs_no_java(tmp_path):
    (path := tmp_path / "posts.csv").write_text("user,text\nann,hi\n")
    environment = os.environ | {"PATH": "", "JAVA_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "wherefrom.jobs.launch.submit", "inspect", path]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "user_id='ann'" in result.stdout, result.stderr
