"""Convert a batch of JSON objects or Arrow arrays to text columns, with its positions and passthrough column."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from wherefrom.runtime.readers.column_mapping import FALLBACK_SUFFIX, ColumnSpec
from wherefrom.runtime.readers.input_file import InputFile
from wherefrom.runtime.readers.passthrough import (
    PASSTHROUGH,
    encode_passthrough_arrays,
    encode_passthrough_objects,
)
from wherefrom.runtime.readers.text_columns import (
    POSITION,
    Columns,
    encode_json_texts,
    encode_json_values,
    flatten_json_object,
    format_positions,
    to_text_columns,
)
from wherefrom.runtime.readers.wrappers import WRAPPER


def convert_json_to_columns(
    records: Sequence[tuple[int, Mapping[str, Any]]], column_spec: ColumnSpec, file: InputFile | None = None
) -> Columns:
    """Return JSON objects as text columns. Each object may use other aliases.

    Args:
        records: The offset and value of each object.
        column_spec: The columns to select.
        file: The file of the objects, if any. It supplies partition columns, and receives the column mapping.
    """
    partition = dict(file.source.partition) if file else {}
    candidates_by_keys: dict[tuple[str, ...], list[str]] = {}  # the few of a record's many fields worth flattening
    column_values: dict[str, list[Any]] = {}
    for row_index, (_, record) in enumerate(records):
        if partition:
            record = {**partition, **record}
        keys = tuple(record)
        candidates = candidates_by_keys.get(keys)
        if candidates is None:
            candidates = candidates_by_keys[keys] = list(filter(column_spec.can_contain_column, keys))
        source_values = flatten_json_object({name: record[name] for name in candidates})
        # This is `ColumnSpec.select_columns` without its dict, which would be built for every record.
        header = tuple(source_values)
        values = tuple(source_values.values())
        for column, index in column_spec.map_columns(header).items():
            if column not in column_values:
                column_values[column] = [None] * len(records)
                if file:
                    file.columns.setdefault(column, header[index])
            column_values[column][row_index] = values[index]
    arrays: Columns = {}
    for column, values_by_row in column_values.items():
        if column.removesuffix(FALLBACK_SUFFIX) in column_spec.verbatim:
            arrays |= encode_json_texts(column, values_by_row)
        else:
            arrays[column] = encode_json_values(values_by_row)
    columns = to_text_columns(arrays, column_spec)
    if file and column_spec.keep:
        columns[PASSTHROUGH] = extract_passthrough([record for _, record in records], column_spec.keep, file)
    columns[POSITION] = format_positions("byte", [offset for offset, _ in records])
    return columns


def convert_arrow_to_columns(arrays: Mapping[str, pa.Array], column_spec: ColumnSpec, rows_before: int) -> Columns:
    """Return Arrow arrays as text columns.

    Args:
        arrays: Columns by canonical name, as from `ColumnSpec.select_columns`. `PASSTHROUGH` is not converted.
        column_spec: Lists the columns that stay binary or verbatim.
        rows_before: The number of rows in earlier batches, for `POSITION`.
    """
    convertible_arrays = {name: array for name, array in arrays.items() if name != PASSTHROUGH}
    columns = to_text_columns(convertible_arrays, column_spec)
    row_count = max(map(len, arrays.values()))
    return {**arrays, **columns, POSITION: format_row_positions(rows_before, row_count)}


def extract_passthrough(records: Sequence[Mapping[str, Any]], keep: Sequence[str], file: InputFile) -> pa.Array:
    """Return the `PASSTHROUGH` column of JSON objects.

    Args:
        records: One object for each row.
        keep: The fields to copy.
        file: Supplies partition columns. Its statistics receive the types of the values.
    """
    column_spec = ColumnSpec({}, keep=keep)
    partition = dict(file.source.partition)
    source_names_by_header: dict[tuple[str, ...], dict[str, str]] = {}
    rows = []
    for record in records:
        partition_values = {name: value for name, value in partition.items() if name not in record}
        record = {**record, **partition_values}
        record.pop(WRAPPER, None)
        source_values = flatten_json_object(record)
        header = tuple(source_values)
        if header not in source_names_by_header:
            source_names_by_header[header] = column_spec.select_passthrough_columns(header, list(record))
        source_names = source_names_by_header[header]
        rows.append({name: source_values[source_name] for name, source_name in source_names.items()})
    passthrough, types = encode_passthrough_objects(rows)
    file.statistics.add_passthrough_types(types)
    return passthrough


def encode_passthrough_columns(
    arrays: Mapping[str, pa.Array], source_names: Mapping[str, str], row_count: int, file: InputFile
) -> pa.Array:
    """Return the `PASSTHROUGH` column of a batch.

    Args:
        arrays: The batch's columns by source name.
        source_names: The result of `ColumnSpec.select_passthrough_columns`.
        row_count: The length of the batch.
        file: Its statistics receive the types of the columns.
    """
    selected_arrays = {name: arrays[source_name] for name, source_name in source_names.items()}
    passthrough, types = encode_passthrough_arrays(selected_arrays, row_count)
    file.statistics.add_passthrough_types(types)
    return passthrough


def format_row_positions(rows_before: int, row_count: int) -> pa.Array:
    """Return the `POSITION` column of `row_count` rows that follow `rows_before` others."""
    return format_positions("row", range(rows_before + 1, rows_before + 1 + row_count))
