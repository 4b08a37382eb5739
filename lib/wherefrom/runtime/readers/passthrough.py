"""Passthrough columns: input columns that are copied to the output with their types, and that no model reads.

A run's types are known only after every file is read. So a reader encodes each row's passthrough values as one JSON
object, and adds their types to its `InputStatistics`. `frames.decode_passthrough` then builds a struct from the two.
"""

import base64
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.errors import UserError

PASSTHROUGH = "kept"
ALL_COLUMNS = "*"
# Marks a column of int64 with a value that a double would round, so that it never widens to one.
LARGE_INTEGER = pa.decimal256(19, 0)

_MAX_FIELDS = 2000  # an object with more keys is a dictionary, and stays JSON text
_MAX_TYPE_DEPTH = 20
_MAX_EXACT_INTEGER = 2**53
_MAX_DECIMAL_PRECISION = 38
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def encode_passthrough_objects(rows: Sequence[Mapping[str, Any]]) -> tuple[pa.Array, pa.Schema]:
    """Return `rows` of Python values as JSON objects, and their schema. A column with no common type is text."""
    schema = pa.schema((name, _infer_value_type(values)) for name, values in _group_by_key(rows).items())
    return _encode_rows(rows), schema


def encode_passthrough_arrays(arrays: Mapping[str, pa.Array], row_count: int) -> tuple[pa.Array, pa.Schema]:
    """Return the `row_count` rows of `arrays` as JSON objects, and their schema, for `describe_conversions` too."""
    fields = []
    columns = []
    conversions: dict[str, str] = {}  # the messages are the keys of the schema's metadata
    for name, array in arrays.items():
        if isinstance(array, pa.ChunkedArray):
            array = array.combine_chunks()
        reasons: set[str] = set()
        fields.append((name, _infer_exact_type(array, reasons)))
        conversions |= {f"The kept column {name} has {reason}.": "" for reason in reasons}
        try:
            columns.append(_convert_values(array))
        except OverflowError:
            raise UserError(
                f"The kept column {name} has a date outside the years 1 to 9999, or a duration of over "
                "999,999,999 days. Leave it out of `keep`."
            ) from None
    rows = [dict(zip(arrays, values, strict=True)) for values in zip(*columns, strict=True)]
    return _encode_rows(rows or [{}] * row_count), pa.schema(fields, conversions)


def unify_schemas(first: pa.Schema, second: pa.Schema) -> pa.Schema:
    """Return the columns of both `first` and `second`. One whose types do not widen to a common type becomes text."""
    types = _unify_fields(first, second)
    if len(types) > _MAX_FIELDS:
        raise UserError(f"The input has more than {_MAX_FIELDS:,} columns. Name the ones to keep.")
    metadata = (first.metadata or {}) | (second.metadata or {})
    return pa.schema(types.items(), metadata)


def describe_conversions(schema: pa.Schema) -> list[str]:
    """Return a message for each column of `schema` whose values Spark cannot store in their input type."""
    return sorted(message.decode() for message in schema.metadata or ())


def rename_collisions(names: Sequence[str], reserved: Collection[str]) -> list[str]:
    """Return an output name for each of `names`, distinct from the others and from `reserved` in any letter case.

    A reserved name gets the prefix `input_`, repeatedly if the input has that name too.
    """
    reserved_keys = set(map(_fold_case, reserved))
    used_keys = reserved_keys | set(map(_fold_case, names))
    renamed = []
    for name in names:
        if _fold_case(name) in reserved_keys:
            while _fold_case(name) in used_keys:
                name = f"input_{name}"
            used_keys.add(_fold_case(name))
        renamed.append(name)
    return deduplicate_names(renamed)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names` made distinct for Spark, which ignores case. An unnamed column is `_c0`, as in Spark's CSV."""
    names_by_key: dict[str, str] = {}
    for index, name in enumerate(names):
        name = name or f"_c{index}"
        while _fold_case(name) in names_by_key:
            name += f"_{index}"
        names_by_key[_fold_case(name)] = name
    return list(names_by_key.values())


def _fold_case(name: str) -> str:
    """Spark compares names with Java's equalsIgnoreCase, to which a dotless or dotted i is an i."""
    return name.upper().casefold().replace("i\N{COMBINING DOT ABOVE}", "i")


def _group_by_key(objects: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    values_by_key = defaultdict(list)
    for mapping in objects:
        for key, value in mapping.items():
            values_by_key[key].append(value)
    return values_by_key


def _infer_value_type(values: Iterable[Any], depth: int = 0) -> pa.DataType:
    """Arrow's own inference treats True as a number, and builds every key of every object for every row."""
    non_null = [value for value in values if value is not None]
    python_types = set(map(type, non_null))
    if python_types == {dict} and depth < _MAX_TYPE_DEPTH:
        children = _group_by_key(non_null)
        return _build_struct_type({key: _infer_value_type(child, depth + 1) for key, child in children.items()})
    if python_types == {list} and depth < _MAX_TYPE_DEPTH:
        return pa.list_(_infer_value_type(chain.from_iterable(non_null), depth + 1))
    if int in python_types:
        integers = [value for value in non_null if type(value) is int]
        if min(integers) < -(2**63) or max(integers) >= 2**63:
            return pa.string()
        if max(map(abs, integers)) > _MAX_EXACT_INTEGER:
            return LARGE_INTEGER if python_types == {int} else pa.string()
    if python_types == {int, float}:
        return pa.float64()
    if len(python_types) > 1 or python_types & {dict, list, tuple}:
        return pa.string()
    return _to_storable_type(pa.infer_type(non_null))


def _build_struct_type(types: Mapping[str, pa.DataType]) -> pa.DataType:
    """Return a struct, or text if its keys differ only in case, or are too many for Spark."""
    struct = pa.struct(types.items())
    has_collision = len(set(map(_fold_case, types))) < len(types)
    return pa.string() if has_collision or _count_fields(struct) > _MAX_FIELDS else struct


def _count_fields(data_type: pa.DataType) -> int:
    return sum(1 + _count_fields(data_type.field(index).type) for index in range(data_type.num_fields))


def _unify_fields(first: Iterable[pa.Field], second: Iterable[pa.Field]) -> dict[str, pa.DataType]:
    types = {field.name: field.type for field in first}
    return types | {field.name: _unify_types(types.get(field.name, pa.null()), field.type) for field in second}


def _unify_types(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    if first == pa.null():
        return second
    if second in (first, pa.null()):
        return first
    if pa.types.is_struct(first) and pa.types.is_struct(second):
        return _build_struct_type(_unify_fields(first, second))
    if pa.types.is_list(first) and pa.types.is_list(second):
        return pa.list_(_unify_types(first.value_type, second.value_type))
    if pa.types.is_map(first) and pa.types.is_map(second):
        return pa.map_(pa.string(), _unify_types(first.item_type, second.item_type))
    pair = (first, second)
    if LARGE_INTEGER in pair and any(map(pa.types.is_signed_integer, pair)):
        return LARGE_INTEGER
    if any(map(pa.types.is_decimal, pair)) and any(map(pa.types.is_floating, pair)):
        return pa.string()  # a double would round the decimal or the LARGE_INTEGER
    if pa.string() not in pair:  # which Arrow would widen to bytes
        with suppress(pa.ArrowException):
            schemas = [pa.schema({"": first}), pa.schema({"": second})]
            unified_schema = pa.unify_schemas(schemas, promote_options="permissive")
            return _to_storable_type(unified_schema.types[0])
    return pa.string()


def _infer_exact_type(array: pa.Array, reasons: set[str]) -> pa.DataType:
    """Return a type in which Spark stores every value of `array`, and add any conversion to `reasons`."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        return _infer_exact_type(array.dictionary_decode(), reasons)
    if pa.types.is_struct(data_type):
        children = zip(data_type, array.flatten(), strict=True)
        return _build_struct_type({field.name: _infer_exact_type(child, reasons) for field, child in children})
    if pa.types.is_map(data_type):
        return _infer_map_type(array, reasons)
    if hasattr(data_type, "value_field"):
        return pa.list_(_infer_exact_type(array.flatten(), reasons))
    if pa.types.is_timestamp(data_type) and data_type.tz not in (None, "UTC"):
        reasons.add(f"the time zone {data_type.tz}, and is written as the same instants in UTC")
    if pa.types.is_timestamp(data_type) and data_type.unit == "ns":
        nanoseconds = array.cast(pa.int64()).drop_null().to_numpy()
        if (nanoseconds % 1000).any():
            reasons.add("nanoseconds, which Spark's timestamps lack, so they are written as ISO 8601 text")
            return pa.string()
    if data_type == pa.int64():
        bounds = pc.min_max(array).as_py().values()
        if any(abs(bound or 0) > _MAX_EXACT_INTEGER for bound in bounds):
            return LARGE_INTEGER
    storable_type = _to_storable_type(data_type)
    if storable_type == pa.string() and (pa.types.is_temporal(data_type) or pa.types.is_decimal(data_type)):
        reasons.add(f"the type {data_type}, which Spark lacks, so it is written as text")
    return storable_type


def _infer_map_type(maps: pa.Array, reasons: set[str]) -> pa.DataType:
    keys, items = _to_entry_lists(maps).flatten().flatten()
    if _to_storable_type(keys.type) != pa.string():
        reasons.add(f"map keys of type {keys.type}, which are written as text")
    if any(isinstance(value, list) for value in _convert_values(maps)):
        reasons.add("a map with a repeated key, so its maps are written as JSON text")
        return pa.string()
    return pa.map_(pa.string(), _infer_exact_type(items, reasons))


def _to_entry_lists(maps: pa.Array) -> pa.Array:
    entry_type = pa.struct([maps.type.key_field, maps.type.item_field])
    return maps.cast(pa.list_(entry_type))


def _to_storable_type(data_type: pa.DataType) -> pa.DataType:
    """Return the nearest type that Spark has, for a type that is not nested."""
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz and "UTC")
    if pa.types.is_unsigned_integer(data_type):
        return pa.decimal128(20, 0) if data_type == pa.uint64() else pa.int64()
    if pa.types.is_floating(data_type):
        return pa.float64() if data_type == pa.float64() else pa.float32()
    if pa.types.is_decimal(data_type) and data_type.precision <= _MAX_DECIMAL_PRECISION:
        return pa.decimal128(data_type.precision, data_type.scale)
    if pa.types.is_date(data_type):
        return pa.date32()
    if data_type in _BINARY_TYPES or pa.types.is_fixed_size_binary(data_type):
        return pa.binary()
    if pa.types.is_signed_integer(data_type) or pa.types.is_boolean(data_type) or pa.types.is_null(data_type):
        return data_type
    return pa.string()


def _convert_values(array: pa.Array) -> list[Any]:
    """Return the values of `array` as Python objects that JSON encodes without loss."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        return _convert_values(array.dictionary_decode())
    if pa.types.is_timestamp(data_type) and data_type.tz:  # in its own zone, a valid instant may be in year 0 or 10000
        return list(array.cast(pa.timestamp(data_type.unit, "UTC")).to_pylist())
    if data_type == pa.time64("ns"):  # datetime.time has only microseconds
        return list(array.cast(pa.string()).to_pylist())
    if pa.types.is_struct(data_type):
        names = [field.name for field in data_type]
        children = [_convert_values(child) for child in array.flatten()]
        rows = zip(array.is_valid().to_pylist(), *children, strict=True)
        return [dict(zip(names, values, strict=True)) if is_valid else None for is_valid, *values in rows]
    if pa.types.is_map(data_type):
        entry_lists = _to_entry_lists(array)
        keys, items = map(_convert_values, entry_lists.flatten().flatten())
        pairs = zip(map(_format_for_spark, keys), items, strict=True)
        return [None if group is None else _convert_map(group) for group in _split_by_list(pairs, entry_lists)]
    if hasattr(data_type, "value_field"):
        return _split_by_list(iter(_convert_values(array.flatten())), array)
    return list(array.to_pylist())


def _split_by_list(values: Iterator[Any], lists: pa.Array) -> list[list[Any] | None]:
    """Return the flattened `values` grouped by the lengths of `lists`."""
    lengths = pc.list_value_length(lists).to_pylist()
    return [None if length is None else list(islice(values, length)) for length in lengths]


def _convert_map(pairs: list[tuple[str, Any]]) -> dict[str, Any] | list[tuple[str, Any]]:
    """Return a JSON object, or `pairs` itself if a repeated key would lose an entry."""
    mapping = dict(pairs)
    return mapping if len(mapping) == len(pairs) else pairs


def _format_for_spark(value: Any) -> str:
    """Return the text from which Spark's JSON parser restores `value`."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def _encode_rows(rows: Iterable[Mapping[str, Any]]) -> pa.Array:
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_format_for_spark).encode
    return pa.array([encode(row) for row in rows], pa.string())
