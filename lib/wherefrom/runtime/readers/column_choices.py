"""Keep the inferred columns the same in all of a run's files that have one header."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.column_inference import describe_ambiguities, describe_choices

_MAX_HEADERS = 200
_MAX_DESCRIBED_HEADERS = 3
_MAX_LISTED_COLUMNS = 12

Names = tuple[tuple[str, str], ...]  # sorted pairs of a canonical column and its source name


class ColumnChoice(NamedTuple):
    """The result of the inference for one file.

    Attributes:
        header_key: The result of `hash_header`.
        names: The inferred columns.
        unused_columns: The top-level source names that are not read.
    """

    header_key: str
    names: Names
    unused_columns: tuple[str, ...]


def hash_header(header: Iterable[str]) -> str:
    """Return a key that is equal for headers with the same names in any order."""
    return hashlib.sha256(ascii(sorted(header)).encode()).hexdigest()[:16]


def merge_choices(first: Iterable[ColumnChoice], second: Iterable[ColumnChoice]) -> list[ColumnChoice]:
    """Return the distinct choices of `first` and `second`, for a bounded number of headers, in any order of merging."""
    choices = sorted({*first, *second})
    header_keys = set(sorted({choice.header_key for choice in choices})[:_MAX_HEADERS])
    return [choice for choice in choices if choice.header_key in header_keys]


def reconcile_choices(choices: Sequence[ColumnChoice], name_overrides: Mapping[str, str]) -> dict[str, Names]:
    """Return the union of the choices for each header whose files disagree, as when a column is empty in some.

    Args:
        choices: The distinct choices of a run's files.
        name_overrides: The entries of `input.names`, for the message.

    Raises:
        UserError: Files with one header have different columns for one role, or different roles for one column.
    """
    names_by_header: dict[str, set[Names]] = {}
    for choice in choices:
        names_by_header.setdefault(choice.header_key, set()).add(choice.names)
    unions = {}
    for header_key, alternatives in names_by_header.items():
        if len(alternatives) == 1:
            continue
        pairs = sorted({pair for names in alternatives for pair in names})
        for column, name in pairs:
            conflicts = [pair for pair in pairs if pair[0] == column or pair[1] == name]
            if len(conflicts) > 1:
                columns, names = (sorted(set(values)) for values in zip(*conflicts, strict=True))
                ambiguities = {column: (" or ".join(columns), names)}
                raise UserError(describe_ambiguities("files with the same header", ambiguities, name_overrides))
        unions[header_key] = tuple(pairs)
    return unions


def summarize_choices(choices: Sequence[ColumnChoice]) -> Iterator[str]:
    """Yield the sentences of a run's summary that name the inferred and the unused columns of `choices`."""
    inferred_names = sorted({choice.names for choice in choices if choice.names})
    for names in inferred_names[:_MAX_DESCRIBED_HEADERS]:
        yield describe_choices(dict(names))
    unused_columns = list(dict.fromkeys(name for choice in choices for name in choice.unused_columns))
    if unused_columns:
        hidden_count = len(unused_columns) - _MAX_LISTED_COLUMNS
        ending = f" and {hidden_count} more" if hidden_count > 0 else ""
        yield f"Columns that are no evidence: {', '.join(unused_columns[:_MAX_LISTED_COLUMNS])}{ending}."
