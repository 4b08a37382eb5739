"""Read CSV, TSV, JSON and Parquet tables as Arrow text columns under canonical names."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import dropwhile
from operator import itemgetter
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.batch_conversion import (
    convert_arrow_to_columns,
    convert_json_to_columns,
    encode_passthrough_columns,
    extract_passthrough,
    format_row_positions,
)
from wherefrom.runtime.readers.column_choices import ColumnChoice, hash_header
from wherefrom.runtime.readers.column_inference import Sample, infer_columns
from wherefrom.runtime.readers.column_mapping import ColumnSpec
from wherefrom.runtime.readers.csv_layout import detect_layout
from wherefrom.runtime.readers.csv_rows import Layout, Line, split_rows
from wherefrom.runtime.readers.csv_splits import ByteRangeReader, find_split_range
from wherefrom.runtime.readers.delimited import parse_blocks
from wherefrom.runtime.readers.input_file import InputFile
from wherefrom.runtime.readers.lines import batch_records, iter_text_lines
from wherefrom.runtime.readers.parquet import iter_parquet_batches, read_parquet_schema
from wherefrom.runtime.readers.passthrough import (
    PASSTHROUGH,
    deduplicate_names,
)
from wherefrom.runtime.readers.registry import Format, read_file
from wherefrom.runtime.readers.sampling import format_values, sample_arrays, sample_objects
from wherefrom.runtime.readers.streams import Stream, UnknownFormatError
from wherefrom.runtime.readers.text_columns import (
    POSITION,
    Columns,
    flatten_arrow_columns,
    flatten_json_object,
    format_positions,
    to_text_columns,
)
from wherefrom.runtime.readers.wrappers import COMPLETE_RANK, PARTIAL_RANK, WRAPPER
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.storage.sources import Source

__all__ = [
    "POSITION",
    "convert_arrow_to_columns",
    "convert_json_to_columns",
    "encode_passthrough_columns",
    "extract_passthrough",
    "infer_file_spec",
    "read_columns",
    "read_header",
    "read_parquet_columns",
    "read_table",
]

_SKIPPED_COLUMN = "_"  # in `input.columns`


def read_table(
    source: Source,
    tally: Tally,
    settings: Settings,
    columns: Mapping[str, Sequence[str]],
    *,
    required: Sequence[str | tuple[str, ...]] = (),
    headerless_columns: Sequence[str] = (),
    is_headerless_row: Callable[[str], bool] = bool,
    binary: Sequence[str] = (),
    positions: bool = False,
) -> Iterator[pa.RecordBatch]:
    """Return an iterator over the batches of a list or side table. A column that the file lacks is null.

    Args:
        source: The file or split.
        tally: Counts skipped and rejected records.
        settings: The run's settings. `input.format` is ignored, since it describes the corpus.
        columns: See `ColumnSpec`.
        required: See `ColumnSpec`.
        headerless_columns: See `ColumnSpec`.
        is_headerless_row: See `ColumnSpec`.
        binary: See `ColumnSpec`.
        positions: Whether to add `POSITION`, for `Tally.add_rejected`.
    """

    def read_batches(file: InputFile, column_spec: ColumnSpec) -> Iterator[pa.RecordBatch]:
        for file_columns in read_columns(file, column_spec):
            nulls = pa.nulls(len(file_columns[POSITION]), pa.string())
            arrays = dict.fromkeys(columns, nulls) | file_columns
            if not positions:
                del arrays[POSITION]
            yield pa.RecordBatch.from_pydict(arrays)

    column_spec = ColumnSpec(
        columns,
        required,
        headerless_columns=headerless_columns,
        is_headerless_row=is_headerless_row,
        binary=binary,
        name_overrides=settings.input.name_overrides,
    )
    input_settings = msgspec.structs.replace(settings.input, format="")
    settings = msgspec.structs.replace(settings, input=input_settings)
    table_format = Format("table", lambda _: True, read_batches, splittable=True)
    return read_file(lambda _: table_format, column_spec, source, tally, settings)


def read_header(file: InputFile, column_spec: ColumnSpec) -> list[str]:
    """Return the column names of `file`, with nested fields as `user.name`.

    A CSV's header is recognized by `column_spec`. The result is empty for text that has none.
    """
    if file.container == "json":
        header: dict[str, Any] = {}
        for record in file.first_objects:
            header |= flatten_json_object(record)
        return list(header)
    if file.container == "parquet":
        schema = read_parquet_schema(file)
        return list(flatten_arrow_columns(schema.empty_table())) if schema else []
    if not file.first_lines:
        return []
    try:
        return list(_detect_file_layout(file, column_spec).header)
    except UnknownFormatError:
        return []


def read_columns(file: InputFile, column_spec: ColumnSpec) -> Iterator[Columns]:
    """Yield the columns of `file` that `column_spec` requests, in batches.

    Values are trimmed text. An empty or missing one is "", or null where the file has a null.

    Raises:
        UnknownFormatError: The file lacks a required column.
    """
    if file.container == "text":
        yield from _read_delimited_columns(file, column_spec)
    elif file.container == "parquet":
        for _, columns in read_parquet_columns(file, column_spec):
            yield columns
    else:
        file.detect_wrappers(partial(_rank_record, column_spec))
        column_spec = infer_file_spec(file, column_spec, read_header(file, column_spec))
        _read_valid_header(file, column_spec)
        for batch in batch_records(file.iter_json_objects(), itemgetter(2)):
            records = [(offset, record) for offset, record, _ in batch]
            yield convert_json_to_columns(records, column_spec, file)


def infer_file_spec(file: InputFile, column_spec: ColumnSpec, header: Sequence[str]) -> ColumnSpec:
    """Return `column_spec` with the columns that are inferred from the start of `file`, which has `header`.

    Every split of a file gets the same result. It is recorded in the file's statistics, and a choice that the run has
    made for all files with this header has priority.

    Raises:
        UserError: See `infer_columns`.
    """
    if not column_spec.infer or not header:
        return column_spec
    header_key = hash_header(header)
    names = dict(file.source.column_choices).get(header_key)
    if names is None:
        partition_names = [name for name, _ in file.source.partition if name not in header]
        sample_columns = partial(_sample_file, file, column_spec)
        names = tuple(
            sorted(infer_columns(column_spec, [*header, *partition_names], sample_columns, file.name).items())
        )
    column_spec = column_spec.with_names(dict(names))
    top_level_names = {name: parent if (parent := name.partition(".")[0]) in header else name for name in header}
    used_names = {top_level_names[name] for name in column_spec.map_source_names(header).values()}
    used_names |= {WRAPPER, _SKIPPED_COLUMN, *column_spec.keep}
    unused_names = [name for name in dict.fromkeys(top_level_names.values()) if name not in used_names]
    if column_spec.find_missing_requirement(header):  # the header of an unreadable file may be someone's post
        unused_names = []
    file.statistics.add_column_choices([ColumnChoice(header_key, names, tuple(unused_names))])
    return column_spec


def read_parquet_columns(file: InputFile, column_spec: ColumnSpec) -> Iterator[tuple[int, Columns]]:
    """Yield each batch of `read_columns(file, column_spec)` after the index in the Parquet file of its first row."""
    column_spec = infer_file_spec(file, column_spec, read_header(file, column_spec))
    header = _read_valid_header(file, column_spec)
    schema = read_parquet_schema(file) or pa.schema([])
    source_names = set(column_spec.map_source_names(header).values())
    source_names.update(column_spec.select_passthrough_columns(header, schema.names).values())
    for row_index, batch in iter_parquet_batches(file, source_names):
        arrays = flatten_arrow_columns(batch)
        positions = format_row_positions(row_index, len(batch))
        yield row_index, _select_file_columns(file, column_spec, arrays, header, schema.names, positions)


def _rank_record(column_spec: ColumnSpec, value: Mapping[str, Any]) -> int:
    """Return how complete the JSON object `value` is as a row: whether it has the required columns, and a text."""
    header = [name for name, field in flatten_json_object(value).items() if isinstance(field, str | int | float)]
    column_spec = _infer_from_object(column_spec, header, value)
    if column_spec.find_missing_requirement(header):
        return 0
    has_content = not column_spec.map_columns(header).keys().isdisjoint(["text", *column_spec.binary])
    return COMPLETE_RANK if has_content or not column_spec.infer else PARTIAL_RANK


def _infer_from_object(column_spec: ColumnSpec, header: Sequence[str], value: Mapping[str, Any]) -> ColumnSpec:
    if not column_spec.find_missing_requirement(header):
        return column_spec
    with contextlib.suppress(UserError):
        return column_spec.with_names(infer_columns(column_spec, header, partial(sample_objects, [value]), ""))
    return column_spec


def _sample_file(file: InputFile, column_spec: ColumnSpec, names: Sequence[str]) -> Sample:
    if file.container == "json":
        sample = dict(sample_objects(file.sample_objects, names))
    elif file.container == "parquet":
        whole_source = dataclasses.replace(file.source, start=0, end=None)
        batches = iter_parquet_batches(dataclasses.replace(file, source=whole_source, tally=Tally()), names)
        _, first_batch = next(batches, (0, pa.record_batch({})))
        sample = dict(sample_arrays(flatten_arrow_columns(first_batch), names))
    else:
        layout = _detect_file_layout(file, column_spec)
        header = _get_distinct_names(layout)
        lines = [line for line in file.sample_lines if line[0] > layout.header_line]
        split_lines = split_rows(lines, layout.separator, len(header), preferred_escape=layout.escape)
        rows = [fields for _, fields in split_lines if len(fields) == len(header)]
        sample = {name: format_values(row[index] for row in rows) for index, name in enumerate(header) if name in names}
    row_count = max(map(len, sample.values()), default=0)
    partition = dict(file.source.partition)
    return {name: sample.get(name) or format_values([partition.get(name)] * row_count) for name in names}


def _get_distinct_names(layout: Layout) -> list[str]:
    return deduplicate_names(name.strip() for name in layout.header)


def _read_valid_header(file: InputFile, column_spec: ColumnSpec) -> list[str]:
    header = read_header(file, column_spec)
    partition_names = dict(file.source.partition)
    if header and column_spec.find_missing_requirement([*header, *partition_names]):
        raise column_spec.build_missing_column_error(file.name, header)
    return header


def _select_file_columns(
    file: InputFile,
    column_spec: ColumnSpec,
    arrays: dict[str, pa.Array],
    flattened_names: Sequence[str],
    top_level_names: Sequence[str],
    positions: pa.Array,
) -> Columns:
    """Return the requested and passthrough columns among a batch's `arrays` and the file's partition columns.

    It also records their source names in `file.columns`. `flattened_names` has nested fields too, as `user.name`.
    """
    if file.max_records:
        positions = positions[: file.max_records]
        arrays = {name: array[: file.max_records] for name, array in arrays.items()}
    row_count = len(positions)
    partition = {
        name: pa.repeat(value, row_count) for name, value in file.source.partition if name not in flattened_names
    }
    arrays = arrays | partition
    flattened_names = [*flattened_names, *partition]
    source_names = column_spec.map_source_names(flattened_names)
    file.columns |= source_names
    columns = to_text_columns({column: arrays[name] for column, name in source_names.items()}, column_spec)
    if column_spec.keep:
        passthrough_names = column_spec.select_passthrough_columns(flattened_names, [*top_level_names, *partition])
        columns[PASSTHROUGH] = encode_passthrough_columns(arrays, passthrough_names, row_count, file)
    columns[POSITION] = positions
    return columns


def _detect_file_layout(file: InputFile, column_spec: ColumnSpec) -> Layout:
    return detect_layout(file.name, file.first_lines, column_spec, file.settings.input.columns)


def _read_delimited_columns(file: InputFile, column_spec: ColumnSpec) -> Iterator[Columns]:
    if not file.first_lines:
        if file.head.strip():
            file.tally.add_corrupt_file("line 1", "the first line exceeds the size limit of a record")
        return
    layout = _detect_file_layout(file, column_spec)
    header = _get_distinct_names(layout)
    if not file.settings.input.columns or layout.header_line:  # `input.columns` leaves nothing to infer
        column_spec = infer_file_spec(file, column_spec, header)
    if column_spec.find_missing_requirement(header):
        raise column_spec.build_missing_column_error(file.name, layout.header)
    top_level = [name for name, raw_name in zip(header, layout.header, strict=True) if raw_name != _SKIPPED_COLUMN]
    code_columns = column_spec.map_columns(header).keys() & column_spec.codes
    quoted_na_lines: set[int] = set()
    lines = _iter_body_lines(file, layout)
    if code_columns:
        lines = _record_quoted_na(lines, quoted_na_lines)
    for line_numbers, block_columns in parse_blocks(lines, layout, file.tally):
        arrays = dict(zip(header, block_columns, strict=True))
        positions = format_positions("line", line_numbers)
        columns = _select_file_columns(file, column_spec, arrays, header, top_level, positions)
        if code_columns:
            is_unquoted = pa.array(
                [line_number not in quoted_na_lines for line_number in line_numbers[: file.max_records]]
            )
            for column in code_columns:
                is_missing = pc.and_(is_unquoted, pc.equal(columns[column], "NA"))
                columns[column] = pc.if_else(is_missing, "", columns[column])
        yield columns


def _iter_body_lines(file: InputFile, layout: Layout) -> Iterator[Line]:
    """Yield the lines of the file or split that follow the header."""
    stream = file.stream
    with contextlib.ExitStack() as exit_stack:
        if file.source.is_split:
            raw_file = exit_stack.enter_context(file.source.open())
            byte_range = find_split_range(raw_file, file.source, layout)
            stream = Stream(ByteRangeReader(raw_file, byte_range))
            if file.source.start:  # line numbers are relative to the split
                file.tally.file += f" from byte {byte_range.start}"
        lines = iter_text_lines(file.name, stream, file.settings.input.encoding, file.tally)
        if not file.source.start:
            lines = dropwhile(lambda line: line[0] <= layout.header_line, lines)
        yield from lines


def _record_quoted_na(lines: Iterator[Line], line_numbers: set[int]) -> Iterator[Line]:
    """Yield `lines`, and add the numbers of those with a quoted NA to `line_numbers`.

    R writes a missing value as NA and Namibia as "NA", which the csv module does not distinguish.
    """
    for line_number, text in lines:
        if '"NA"' in text:
            line_numbers.add(line_number)
        yield line_number, text
