"""The API and the commands return the same rows through a Spark Connect server as on a classic session."""

import json
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from cluster import api_program
from servers import get_clean_environment, run_commands, start_connect_server

from wherefrom.jobs.demo.synthetic import write_pages, write_posts

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_posts(directory / "posts.jsonl")
    write_pages(directory / "pages.warc.gz")
    return directory


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    with start_connect_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture(scope="module")
def classic_predictions(spark, input_directory, tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("classic")):
        return api_program.compute_predictions(spark, input_directory, ["pooled", "cbd-knn"], ["pooled", "hnb"])


def run_api_program(working_directory, *arguments):
    command_line = [sys.executable, api_program.__file__, *arguments]
    subprocess.run(command_line, cwd=working_directory, env=get_clean_environment(), check=True, timeout=600)
    return json.loads((working_directory / "predictions.json").read_text())


def is_paper_method(model_name):
    return "cbd" in model_name or "hnb" in model_name


def read_sorted_csv_lines(output_directory):
    table = pd.read_csv(output_directory / "part-00000.csv")
    return sorted(table.to_csv(index=False).splitlines())


def test_paper_methods_match_classic_session(server_url, input_directory, tmp_path, classic_predictions):
    expected = {name: rows for name, rows in classic_predictions.items() if is_paper_method(name)}
    assert run_api_program(tmp_path, server_url, input_directory) == expected
    assert all(classic_predictions.values())


def test_pooled_and_builtin_models_need_no_caching_or_mllib(server_url, input_directory, tmp_path, classic_predictions):
    expected = {name: rows for name, rows in classic_predictions.items() if not is_paper_method(name)}
    assert run_api_program(tmp_path, server_url, input_directory, "serverless") == expected


def test_cached_table_with_two_owners_is_released_by_the_last(server_url):
    program = """if True:
        import sys
        from pyspark.sql import SparkSession
        from wherefrom.runtime.spark.engine import cache_frame
        from wherefrom.runtime.spark.ownership import use_temporary_tables
        spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
        with use_temporary_tables():
            table = cache_frame(spark.range(103))
            with use_temporary_tables():
                cache_frame(spark.range(103))
            print(table.storageLevel.useDisk)
        print(table.storageLevel.useDisk)
    """
    arguments = [sys.executable, "-c", program, server_url]
    stdout = subprocess.check_output(arguments, env=get_clean_environment(), text=True, timeout=120)
    assert stdout.split() == ["True", "False"]


def test_graph_with_shuffles_equals_one_task(server_url):
    program = """if True:
        import sys, pytest
        sys.path += sys.argv[2:]
        from pyspark.sql import SparkSession
        from test_graph_in_memory import test_one_task_equals_shuffles
        test_one_task_equals_shuffles(SparkSession.builder.remote(sys.argv[1]).getOrCreate(), pytest.MonkeyPatch())
    """
    test_directory = Path(__file__).parents[1]
    arguments = [sys.executable, "-c", program, server_url, test_directory, test_directory / "tweets"]
    assert subprocess.run(arguments, env=get_clean_environment(), check=False, timeout=300).returncode == 0


def test_remote_commands_match_local_commands(server_url, input_directory, command, tmp_path):
    options = ["--format", "csv", "--set", "tweet_signals.learn_from_input=false"]  # the API tests cover learning
    arguments_by_product = {
        "tweets": ["tweets", "predict", input_directory / "posts.jsonl", *options],
        "pages": ["pages", "predict", input_directory / "pages.warc.gz", *options],
    }
    remote_commands = [
        [*arguments, "--output", tmp_path / f"remote-{product}", "--remote", f"{server_url}/;user_id=a-secret"]
        for product, arguments in arguments_by_product.items()
    ]
    run_commands(remote_commands, JAVA_HOME="/nowhere")
    for product, arguments in arguments_by_product.items():
        assert command(*arguments, "--output", tmp_path / product).code == 0
        assert read_sorted_csv_lines(tmp_path / f"remote-{product}") == read_sorted_csv_lines(tmp_path / product)
    output_files = [path for path in tmp_path.glob("remote-*/**/*") if path.is_file()]
    assert not any(b"a-secret" in path.read_bytes() for path in output_files)
