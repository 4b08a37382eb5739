"""Settings, spark-submit options, and the start-up of a command."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from wherefrom.jobs.failures import find_run_error
from wherefrom.jobs.launch.compiler import is_small_input
from wherefrom.jobs.launch.submit import build_shipping_options, split_arguments
from wherefrom.jobs.run_record import _sanitize_value
from wherefrom.jobs.startup.jvm import CONF_DIRECTORY
from wherefrom.jobs.startup.properties import read_user_properties
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.settings import load_settings

SUBMIT_SCRIPT = Path(__file__).parents[2] / "spark-submit.sh"


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("tweets.cluster=3", "Did you mean tweets.clusters"),
        ("tweets.min_class_size=3", "Did you mean pages.min_class_size"),
        ("tweets.clusters=many", "cannot be 'many'"),
        ("tweets.clusters=0", ">= 1"),
        ("tweets.idf=own", "separate, training|training, separate"),
        ("tweets.clusters", "has no value"),
    ],
)
def test_load_settings_rejects_invalid_override(override, expected_message):
    with pytest.raises(UserError, match=expected_message):
        load_settings(overrides=[override])


def test_override_takes_precedence_over_config_file(tmp_path):
    config_path = tmp_path / "a.toml"
    config_path.write_text("[tweets]\ncost = 2\nclusters = 5")
    settings = load_settings(config_path, ["tweets.clusters=7"]).tweets
    assert settings.cost == 2
    assert settings.clusters == 7
    assert settings.neighbours == 1


def test_default_settings_all_have_comments():
    text = (CONF_DIRECTORY / "defaults.toml").read_text()
    lines = text.splitlines()
    key_line_indices = [index for index, line in enumerate(lines) if line[:1].isalpha()]
    setting_count = sum(map(len, tomllib.loads(text).values()))
    assert len(key_line_indices) == setting_count
    assert all(lines[index - 1].startswith("# ") for index in key_line_indices)


def test_entry_point_imports_neither_pyspark_nor_numpy():
    script = "import sys, wherefrom.jobs.launch.submit; sys.exit(bool({'pyspark', 'numpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_missing_java_gives_one_line_error(tmp_path):
    arguments = [SUBMIT_SCRIPT, "tweets", "extract", "a", "--output", "b"]
    environment = os.environ | {"JAVA_HOME": str(tmp_path)}
    result = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("wherefrom: Spark needs Java")


def test_user_spark_options_are_preserved(tmp_path):
    arguments = ["--master=yarn", "-v", "--archives", "mine.zip", "-c", "a=b=c", "demo", "--output", "x"]
    spark_options, command = split_arguments(arguments)
    assert command == ["demo", "--output", "x"]

    properties = read_user_properties(spark_options, tmp_path)
    assert properties["spark.master"] == "yarn"
    assert properties["a"] == "b=c"

    shipping_options = build_shipping_options(properties, {"code": Path("/a.tgz")})
    assert shipping_options[:2] == ["--archives", "mine.zip,file:///a.tgz#code"]


def test_run_record_drops_passwords_and_nan():
    record = {"inputs": ["s3a://key:se/cret@bucket/a"], "x": float("nan")}
    assert _sanitize_value(record) == {"inputs": ["s3a://bucket/a"], "x": None}


def test_find_run_error_reports_full_disk():
    error = find_run_error(OSError("java.io.IOException: No space left on device"))
    assert error.exit_code == 1
    assert "disk is full" in str(error)


def test_is_small_input_requires_small_local_files(tmp_path):
    path = tmp_path / "a"
    path.write_text("x")
    assert is_small_input([str(tmp_path)])
    assert not is_small_input([str(tmp_path), "s3a://bucket/a"])

    os.truncate(path, 1 << 30)
    assert not is_small_input([f"{tmp_path}/*"])


def test_is_small_input_counts_pages_instead_of_bytes(tmp_path):
    warc_path = tmp_path / "a.warc.gz"
    warc_path.touch()
    os.truncate(warc_path, 1 << 30)
    assert is_small_input([str(warc_path)], are_pages=True)
    assert not is_small_input([str(warc_path)])

    parquet_path = tmp_path / "urls.parquet"
    pd.DataFrame({"url": ["a.com"] * 300_000}).to_parquet(parquet_path)
    assert parquet_path.stat().st_size < 1 << 20
    assert not is_small_input([str(parquet_path)], are_pages=True)

    parquet_path.write_bytes(b"truncated")
    assert is_small_input([str(parquet_path)], are_pages=True)


def test_properties_file_supports_java_escapes(tmp_path):
    lines = [b"# Z\xfcrich \\", b"spark.master=spark\\://node\\:7077", b"spark.archives a.zip,\\", b"  b.zip"]
    path = tmp_path / "user.conf"
    path.write_bytes(b"\r\n".join(lines))
    properties = read_user_properties([("--properties-file", str(path))], tmp_path)
    assert properties == {"spark.master": "spark://node:7077", "spark.archives": "a.zip,b.zip"}
