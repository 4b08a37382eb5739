"""Choose the JVM's flags for local mode, where its compilers compete with the tasks for CPU."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path

from wherefrom.jobs.options import Options

# NeverActAsServerClassMachine selects the serial collector. Unlike UseSerialGC, it yields to the user's collector.
QUICK_START_FLAGS = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+NeverActAsServerClassMachine -XX:MetaspaceSize=256m"
)
# On few rows, compiling a query takes longer than interpreting it. Spark's options and files override these.
NO_CODEGEN_FLAGS = "-Dspark.sql.codegen.wholeStage=false -Dspark.sql.codegen.factoryMode=NO_CODEGEN"
# About 25 times the default thresholds, which Spark's planner exceeds with code that soon stops running.
HIGH_THRESHOLD_FLAGS = (
    "-XX:Tier4InvocationThreshold=150000 -XX:Tier4MinInvocationThreshold=30000 "
    "-XX:Tier4CompileThreshold=400000 -XX:Tier4BackEdgeThreshold=1000000"
)
_MAX_SMALL_INPUT_FILES = 10_000
_MAX_SMALL_INPUT_ROWS = 250_000
_MAX_SMALL_INPUT_PAGES = 1_000_000  # only a few pages of each site take more than a narrow row
_MAX_SMALL_INCREMENTAL_ROWS = 4_000_000  # of `tweets predict --previous`, whose stages are short unless it refits
_MAX_INTERPRETED_ROWS = 40_000
_BYTES_PER_ROW = 125
_BYTES_PER_WARC_PAGE = 10_000


def choose_compiler_flags(options: Options) -> str:
    """Return JVM flags that disable the optimizing compiler if the input of `options` is small, or else delay it."""
    are_pages = options.command.startswith("pages") and not options.keep
    paths = [*options.inputs, *options.side_inputs]
    if is_small_input(paths, are_pages, _MAX_INTERPRETED_ROWS):
        return f"{QUICK_START_FLAGS} {NO_CODEGEN_FLAGS}"
    if is_small_input(paths, are_pages, _get_max_small_input_rows(options)):
        return QUICK_START_FLAGS
    return HIGH_THRESHOLD_FLAGS


def _get_max_small_input_rows(options: Options) -> int:
    if options.command == "pages predict" and not options.keep:
        return _MAX_SMALL_INPUT_PAGES
    if options.command == "tweets predict" and options.previous:
        return _MAX_SMALL_INCREMENTAL_ROWS
    return _MAX_SMALL_INPUT_ROWS


def is_small_input(paths: list[str], are_pages: bool = False, max_rows: int = _MAX_SMALL_INPUT_ROWS) -> bool:
    """Return whether the input consists of local files with few rows. A `.paths` list of archives is never small.

    Args:
        paths: Files, directories or globs.
        are_pages: Whether the rows are pages of which only the features reach the JVM, whatever their length.
        max_rows: The estimated number of rows from which the input is not small.
    """
    entries = list(islice(_iter_entries(paths), _MAX_SMALL_INPUT_FILES))
    names = [*paths, *(entry.name for entry in entries)]
    is_remote = any(":" in name or ".paths" in name for name in names)
    if is_remote or len(entries) == _MAX_SMALL_INPUT_FILES:
        return False
    row_counts = (_estimate_row_count(entry, are_pages) for entry in entries if entry.is_file())
    return all(total < max_rows for total in accumulate(row_counts))


def _iter_entries(patterns: list[str]) -> Iterator[Path]:
    for pattern in patterns:
        for path in map(Path, glob.iglob(pattern)):
            if path.is_dir():
                yield from path.rglob("*")
            else:
                yield path


def _estimate_row_count(path: Path, are_pages: bool) -> float:
    if are_pages and path.suffix == ".parquet":
        import pyarrow.parquet as pq

        with suppress(OSError, ValueError):  # the reader reports a corrupt file
            return float(pq.read_metadata(path).num_rows)
    is_warc = are_pages and ".warc" in path.suffixes and ".wet" not in path.suffixes
    bytes_per_row = _BYTES_PER_WARC_PAGE if is_warc else _BYTES_PER_ROW
    return path.stat().st_size / bytes_per_row
