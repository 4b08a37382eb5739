"""Arrow equivalents of the DataFrame operations that the corpus rules use."""

from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc


def replace_columns(table: pa.Table, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> pa.Table:
    """Return `table` with each of `columns`, of shape (n_rows,), in place of the column of the same name."""
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, values)
    return table


def select_kinds(records: pa.Table, kinds: Collection[str | None]) -> pa.Table:
    """Return the `records` whose `kind` is one of `kinds`. The kind of a post is None."""
    is_selected = pc.is_in(records["kind"], pa.array(list(kinds), pa.string()))
    return records if pc.all(is_selected).as_py() else records.filter(is_selected)


def match_values(values: pa.ChunkedArray, value_set: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the mask of the `values` that are in `value_set`. As in a join, a null matches nothing."""
    return pc.is_in(values, value_set.combine_chunks(), skip_nulls=True)


def look_up_max(keys: pa.ChunkedArray, table: pa.Table, key_column: str, value_columns: Iterable[str]) -> pa.Table:
    """Return the maximal row of `table` for each key, or a row of nulls, like a left join with `max(struct(...))`.

    Args:
        keys: The values to look up, of shape (n_keys,).
        table: The rows to search.
        key_column: The column of `table` that `keys` are matched with.
        value_columns: The columns to return, which are compared in this order. A null is the lowest value.
    """
    names = list(value_columns)
    table = table.select([key_column, *names]).sort_by([(name, "descending") for name in names])
    indices = pc.index_in(keys, table[key_column].combine_chunks(), skip_nulls=True)
    return table.select(names).take(indices)
