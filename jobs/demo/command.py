"""`demo`: run both products on a small synthetic corpus, through the real commands."""

import csv
import os
from pathlib import Path

from wherefrom.jobs.demo.synthetic import write_corpus, write_pages, write_posts, write_posts_without_geotags
from wherefrom.jobs.options import Options
from wherefrom.jobs.runner import run_command
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.settings import Settings

_MAX_PRINTED_ROWS = 6
# The manual documents these directory and file names.
_DEFAULT_OUTPUT = "wherefrom-demo"
_CORPUS_DIRECTORY = "made-up"
_WRITER_BY_FILE_NAME = {
    "no-geotags.csv": write_posts_without_geotags,
    "corpus.jsonl": write_corpus,
    # Only the manual's examples read these two.
    "posts.jsonl": write_posts,
    "pages.warc.gz": write_pages,
}


def run_demo(options: Options, settings: Settings) -> None:
    """Write the synthetic corpus, run both `predict` commands on it, and print their first rows.

    Args:
        options: The parsed command line. `output` is a local directory.
        settings: The settings for both commands.
    """
    output = options.output or _DEFAULT_OUTPUT
    _validate_output(output)
    directory = Path(output)
    print("The demo's posts and pages are synthetic. They show how the commands work, not how accurate they are.\n")
    corpus_directory = directory / _CORPUS_DIRECTORY
    corpus_directory.mkdir(parents=True, exist_ok=True)
    for file_name, write_file in _WRITER_BY_FILE_NAME.items():
        write_file(corpus_directory / file_name)

    users_directory = directory / "users"
    user_options = _build_options("tweets predict", corpus_directory / "no-geotags.csv", users_directory, "location")
    run_command(user_options, settings)
    _print_first_rows(users_directory, ["user_id", "location", "country", "region", "city", "precision", "explanation"])

    pages_directory = directory / "pages"
    page_options = _build_options(
        "pages predict", corpus_directory / "corpus.jsonl", pages_directory, "*", partition_by=("country",)
    )
    run_command(page_options, settings)
    _print_first_rows(pages_directory, ["site", "country", "confidence", "explanation"])

    program = os.environ.get("WHEREFROM_PROGRAM", "wherefrom")
    print(f"The corpus is in {pages_directory}, with a directory for each country.")
    print(f"Open {users_directory / '_report.html'} for the map. For your own files:")
    print(f"  {program} tweets predict POSTS --output users --format csv")
    print(f"  {program} pages predict CORPUS --output pages --keep '*' --partition-by country")


def _validate_output(output: str) -> None:
    directory = Path(output)
    if "://" in output or directory.is_file():
        raise UserError(f"The demo writes to a local directory, and {output} is not one. Change --output.")
    if not directory.is_dir() or (directory / _CORPUS_DIRECTORY).is_dir():
        return
    if {"users", "pages"} & set(os.listdir(directory)):
        raise UserError(f"{directory} holds users or pages that the demo did not write. Change --output.")


def _build_options(
    command: str, input_path: Path, output_directory: Path, keep: str, partition_by: tuple[str, ...] = ()
) -> Options:
    # On a cluster's gateway, a path with no scheme would refer to HDFS.
    return Options(
        command,
        inputs=[f"file:{input_path.absolute()}"],
        output=f"file:{output_directory.absolute()}",
        format="csv",
        partition_by=partition_by,
        keep=(keep,),
        explain=True,
        overwrite=True,
    )


def _read_rows(output_directory: Path, columns: list[str]) -> list[list[str]]:
    """Return the values of `columns` in a CSV output. A partition column is read from the directory name."""
    rows = []
    for path in output_directory.rglob("part-*.csv"):
        partition_column, _, partition_value = path.parent.name.partition("=")
        with open(path, encoding="utf-8", newline="") as file:
            for record in csv.DictReader(file):
                record.setdefault(partition_column, partition_value)
                rows.append([record[column] for column in columns])
    return rows


def _print_first_rows(output_directory: Path, columns: list[str]) -> None:
    rows = sorted(_read_rows(output_directory, columns))
    table = [columns, *rows[:_MAX_PRINTED_ROWS]]
    widths = [max(map(len, values)) for values in zip(*table, strict=True)]
    print()
    for row in table:
        padded_values = map(str.ljust, row, widths)
        print("  " + "  ".join(padded_values).rstrip())
    print()
