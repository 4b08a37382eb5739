"""`wherefrom inspect`: show how the readers see the input, without Spark."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from wherefrom.jobs.flags import replace_parameters_with_flags
from wherefrom.jobs.options import Options
from wherefrom.pages.readers import files as page_files
from wherefrom.pages.readers.arc import iter_arc_records
from wherefrom.pages.readers.records import RawPage
from wherefrom.pages.readers.warc import iter_warc_records
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.catalog import TABLE_PREFIX
from wherefrom.runtime.readers.column_inference import AMBIGUITY_PHRASE
from wherefrom.runtime.readers.column_mapping import FALLBACK_SUFFIX, INSPECT_HINT
from wherefrom.runtime.readers.format_hints import FormatHints
from wherefrom.runtime.readers.input_file import InputFile
from wherefrom.runtime.readers.inputs import find_inputs
from wherefrom.runtime.readers.registry import Format, detect_format, read_file
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.sources import Source, format_path
from wherefrom.tweets.readers.files import PostReader
from wherefrom.tweets.readers.roles import USER_COLUMNS
from wherefrom.tweets.readers.rows import build_batches

Record = dict[str, Any]

_MAX_FILES = 20
_MAX_MEMBERS = 10  # of one archive
_MAX_READ_RECORDS = 20
_MAX_SHOWN_RECORDS = 3
_MAX_SHOWN_LENGTH = 70
_POST_FIELDS = "kind user_id post_id handle name text location description lat lon language time community".split()
_PAGE_FIELDS = ("url", "site", "language", "lang", "charset", "html", "text", "addresses")
_ARCHIVE_READERS = {"warc": iter_warc_records, "arc": iter_arc_records}


@dataclass
class Preview:
    """How one product reads one file or archive member.

    Attributes:
        name: The path of the file, and the name of any member.
        product: "posts" or "pages".
        format_name: The value of `input.format` that would select its format.
        columns: The source name of each canonical column.
        inferred_columns: The canonical columns that no alias gave.
        unused_columns: The source names that are not read.
        records: The first records.
        problem: The error, or the counts of the unused among the first records.
        is_error: Whether a run would fail on the file, or skip it.
    """

    name: str
    product: str
    format_name: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    inferred_columns: list[str] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    problem: str = ""
    is_error: bool = False


def run_inspection(options: Options, settings: Settings) -> None:
    """Print each layout among the first files of `options.inputs`, as they are read with `settings`.

    Raises:
        UserError: No file can be read.
    """
    inputs = find_inputs(Storage(), options.inputs, settings.input.base)
    for stored in inputs.stored:
        print(f"{format_path(stored.path)}: the output of an earlier command ({stored.kind})\n")
    step = max(len(inputs.files) // _MAX_FILES, 1)
    sources = inputs.files[::step][:_MAX_FILES]
    previews = [preview for source in sources for preview in preview_source(source, settings)]
    keys = [
        json.dumps([item.product, item.format_name, item.columns, item.is_error and item.problem]) for item in previews
    ]
    file_counts = Counter(keys)
    for key, preview in zip(keys, previews, strict=True):
        if file_count := file_counts.pop(key, 0):
            print(*format_preview(preview, file_count), "", sep="\n")
    if len(sources) < len(inputs.files):
        print(f"These are {len(sources)} of {len(inputs.files):,} files.")
    if not inputs.stored and all(preview.is_error for preview in previews):
        raise UserError("No input can be read.")


def preview_source(source: Source, settings: Settings) -> list[Preview]:
    """Return the previews of `source` with `settings`: as posts or as pages, or as both if its columns do not tell."""
    if source.path.startswith(TABLE_PREFIX):
        return [Preview(source.path, "table", problem="A catalog's table needs Spark. Give its files.", is_error=True)]
    post_reader = PostReader(settings)
    posts = _preview_members(source, settings, "posts", post_reader.hints, post_reader.get_format, _read_posts)
    readable_posts = [preview for preview in posts if not preview.is_error]
    if any(preview.format_name != "table" or preview.columns.keys() & USER_COLUMNS for preview in readable_posts):
        return posts
    page_reader = page_files.PageReader(settings, with_clues=False)
    get_format = partial(detect_format, page_files.FORMATS)
    pages = _preview_members(
        source, settings, "pages", page_reader.hints, get_format, partial(_read_pages, page_reader)
    )
    readable_pages = [preview for preview in pages if not preview.is_error]
    if not readable_posts and not readable_pages:
        return posts + [preview for preview in pages if preview.problem not in {post.problem for post in posts}]
    return _select_relevant(pages) + _select_relevant(posts)


def format_preview(preview: Preview, file_count: int) -> Iterator[str]:
    """Yield the lines that describe `preview`, whose layout `file_count` files have."""
    others = f" (and {file_count - 1} more like it)" if file_count > 1 else ""
    outcome = f"not read as {preview.product}" if preview.is_error else f"{preview.product}, as {preview.format_name}"
    yield f"{_escape_controls(preview.name)}{others}: {outcome}"
    for column, source_name in preview.columns.items():
        suffix = " (recognized by its name and values)" if column in preview.inferred_columns else ""
        if column.endswith(FALLBACK_SUFFIX):
            suffix = " (where the first is missing)"
        yield f"  {column.removesuffix(FALLBACK_SUFFIX):<14} <- {_escape_controls(source_name)}{suffix}"
    if preview.unused_columns:
        yield f"  Unused columns: {_escape_controls(', '.join(preview.unused_columns))}"
    for number, record in enumerate(preview.records, start=1):
        yield f"  Record {number}: " + ", ".join(f"{name}={_truncate_value(value)!r}" for name, value in record.items())
    if preview.problem:
        yield f"  {_escape_controls(replace_parameters_with_flags(preview.problem.replace(f' {INSPECT_HINT}', '')))}"


def _select_relevant(previews: list[Preview]) -> list[Preview]:
    """Return one product's `previews` of a file, or none if the file is clearly not for that product."""
    is_relevant = any(not preview.is_error or AMBIGUITY_PHRASE in preview.problem for preview in previews)
    return previews if is_relevant else []


def _preview_members(
    source: Source,
    settings: Settings,
    product: str,
    hints: FormatHints,
    get_format: Callable[[InputFile], Format[Any]],
    read_records: Callable[[InputFile, Format[Any]], Iterable[Record]],
) -> list[Preview]:
    """Run `read_file` with formats that yield one `Preview` in place of their batches."""

    def read_preview(file_format: Format[Any], file: InputFile, _context: None) -> Iterator[Any]:
        file.max_records = _MAX_READ_RECORDS
        file.tally = Tally()
        records = list(islice(read_records(file, file_format), _MAX_SHOWN_RECORDS))
        name = f"{source.label}/{file.name}" if file.stream.in_archive else source.label
        preview = Preview(name, product, file_format.name, dict(file.columns), records=records)
        for choice in file.statistics.column_choices:
            preview.inferred_columns += dict(choice.names)
            preview.unused_columns += choice.unused_columns
        if reasons := file.tally.format_reasons():
            preview.problem = f"Not used among the first records: {reasons}."
        preview.is_error = not records and bool(file.tally.rejected)
        yield preview

    def get_preview_format(file: InputFile) -> Format[None]:
        file_format = get_format(file)
        return Format(file_format.name, file_format.recognizes, partial(read_preview, file_format))

    tally = Tally()
    try:
        previews = list(islice(read_file(get_preview_format, None, source, tally, settings, hints=hints), _MAX_MEMBERS))
    except UserError as error:
        return [Preview(source.label, product, problem=str(error), is_error=True)]
    if previews:
        return previews
    details = [item.detail or item.reason.replace("_", " ") for item in (*tally.skipped_files, *tally.corrupt_files)]
    return [Preview(source.label, product, problem=next(iter(details), "It is empty."), is_error=True)]


def _read_posts(file: InputFile, file_format: Format[Any]) -> Iterator[Record]:
    for batch in build_batches(file_format.read(file, None), file.tally):
        for row in batch.slice(0, _MAX_SHOWN_RECORDS).to_pylist():
            yield _select_fields(row, _POST_FIELDS)


def _read_pages(reader: page_files.PageReader, file: InputFile, file_format: Format[Any]) -> Iterator[Record]:
    if file_format.name not in _ARCHIVE_READERS:
        for batch in file_format.read(file, reader):
            for row in batch.slice(0, _MAX_SHOWN_RECORDS).to_pylist():
                yield _select_fields(row, _PAGE_FIELDS)
        return
    # The format's own `read` would parse a whole batch of pages.
    for record in islice(_ARCHIVE_READERS[file_format.name](file.stream), _MAX_READ_RECORDS):
        if isinstance(record.content, RawPage):
            yield _select_fields(record.content._asdict(), _PAGE_FIELDS)
        elif isinstance(record.content, str):
            file.tally.add_skipped(record.content)
        else:
            file.tally.add_corrupt_file("")


def _select_fields(record: Record, names: Iterable[str]) -> Record:
    return {name: record[name] for name in names if record.get(name) not in (None, "", (), [])}


def _truncate_value(value: Any) -> Any:
    if isinstance(value, bytes):
        value = value[: 4 * _MAX_SHOWN_LENGTH].decode(errors="replace")
    return f"{value[:_MAX_SHOWN_LENGTH]}..." if isinstance(value, str) and len(value) > _MAX_SHOWN_LENGTH else value


def _escape_controls(text: str) -> str:
    """Return `text` with its control characters escaped, since a terminal would act on them."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
