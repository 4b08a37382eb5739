"""Select a format for each input file, and read the file with it."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import pyarrow as pa

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.archives import iter_archive_members
from wherefrom.runtime.readers.format_hints import NO_HINTS, FormatHints
from wherefrom.runtime.readers.input_file import CONTAINERS, InputFile
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.readers.streams import UNKNOWN_FORMAT, UnknownFormatError, open_stream
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.storage.sources import Source, parse_hive_partition

_DOCUMENTATION_NAME = re.compile(r"(^|/)(readme|licen[cs]e)(\.txt)?$|\.(md|rst)$", re.IGNORECASE)
_UNREADABLE_REASONS = ("permission_denied", "dangling_link")


class _Named(Protocol):
    @property
    def name(self) -> str: ...


Context = TypeVar("Context")  # what a product's formats need besides the file
NamedFormat = TypeVar("NamedFormat", bound=_Named)


@dataclass(frozen=True)
class Format(Generic[Context]):
    """A file format and its reader.

    Attributes:
        name: The value of `input.format` that selects it.
        recognizes: Returns whether a file is in this format.
        read: Yields the batches of a file, or rows that its caller batches. Before the first it may still raise
            `UnknownFormatError`, to report what the file lacks.
        splittable: Whether `read` gets all its rows from `read_columns` or `InputFile.iter_json_*`, which
            support byte ranges.
    """

    name: str
    recognizes: Callable[[InputFile], bool]
    read: Callable[[InputFile, Context], Iterable[pa.RecordBatch]]
    splittable: bool = False


def select_format(
    formats: Sequence[NamedFormat], format_name: str, recognizes: Callable[[NamedFormat], bool]
) -> NamedFormat:
    """Return the format named `format_name`, or else the first that recognizes the input.

    Args:
        formats: A product's formats, in order of priority. The last is the fallback.
        format_name: The value of `input.format`. An empty name or that of a container, such as csv, selects none.
        recognizes: Returns whether a format recognizes the input.

    Raises:
        UserError: `format_name` is neither a format nor a container.
    """
    formats_by_name = {candidate.name: candidate for candidate in formats}
    if format_name in formats_by_name:
        return formats_by_name[format_name]
    if format_name and format_name not in CONTAINERS:
        valid_names = ", ".join(sorted([*formats_by_name, *CONTAINERS]))
        raise UserError(f"There is no format {format_name}. Set `input.format` to one of {valid_names}.")
    return next(filter(recognizes, formats), formats[-1])


def detect_format(formats: Sequence[Format[Context]], file: InputFile) -> Format[Context]:
    """Return the one of `formats` that `select_format` selects for `file`."""
    return select_format(formats, file.explicit_format, lambda candidate: candidate.recognizes(file))


def read_file(
    get_format: Callable[[InputFile], Format[Context]],
    context: Context,
    source: Source,
    tally: Tally,
    settings: Settings,
    statistics: InputStatistics | None = None,
    hints: FormatHints = NO_HINTS,
) -> Iterator[pa.RecordBatch]:
    """Yield the batches of a file, or of each member of an archive.

    Args:
        get_format: Returns the format of a file or member, as `detect_format` does.
        context: Passed on to `Format.read`.
        source: The file, or a byte range of it.
        tally: Counts skipped and rejected records and files.
        settings: The run's settings.
        statistics: Receives the types of passthrough columns.
        hints: What the archive and JSON readers must know about the product's formats.

    Raises:
        UnknownFormatError: The user named the file, and it fits no format. Any other such file is counted as skipped.
    """
    has_rows = False
    if not source.start or _is_plain_file(source):  # otherwise the first split reads the whole file
        for name, stream in iter_archive_members(source, tally, hints):
            file = InputFile(
                source, name, stream, settings, tally, settings.input.format, statistics or InputStatistics(), hints
            )
            for batch in _read_member(get_format, context, file):
                has_rows = True
                yield batch
    is_corrupt_from_start = tally.corrupt_files and not has_rows and not source.start
    if is_corrupt_from_start or source.skip_reason in _UNREADABLE_REASONS:
        tally.unreadable_file_count += 1


def _read_member(
    get_format: Callable[[InputFile], Format[Context]], context: Context, file: InputFile
) -> Iterator[pa.RecordBatch]:
    in_archive = file.stream.in_archive
    is_named = file.source.is_named and not in_archive
    is_first_split = not file.source.start
    if in_archive:
        partition = file.source.partition + parse_hive_partition(file.name)
        file.source = dataclasses.replace(file.source, partition=partition)
    try:
        if not is_named and _DOCUMENTATION_NAME.search(file.name):
            raise UnknownFormatError("")
        file_format = get_format(file)
        if not (file_format.splittable and file.is_splittable):
            if not is_first_split:
                return
            file.source = dataclasses.replace(file.source, end=None)
        yield from file_format.read(file, context)
    except UnknownFormatError as error:
        if is_named:
            raise
        if is_first_split:
            file.tally.add_skipped_file(UNKNOWN_FORMAT, file.name if in_archive else "", error.redacted_message)
    else:
        if is_first_split:
            file.tally.record_format(file_format.name, file.container, file.columns)


def _is_plain_file(source: Source) -> bool:
    """Return whether `source` is neither compressed nor an archive."""
    with open_stream(source) as stream:
        return not (stream.layers or stream.is_archive)
