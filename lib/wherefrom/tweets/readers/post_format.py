"""The declaration of a post format, and helpers for writing one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wherefrom.runtime.readers.column_inference import ColumnChooser
from wherefrom.runtime.readers.column_mapping import normalize_column_name
from wherefrom.runtime.readers.text_columns import Columns
from wherefrom.tweets.readers.rows import Row, Rows

Header = Collection[str]  # a file's column names, with an object's fields as `user.name` in addition to `user`
JsonObject = dict[str, Any]


@dataclass(frozen=True)
class NestedLayout:
    """A platform's native records: JSON, or the same objects as structs in Parquet or a DataFrame.

    Attributes:
        matches_header: Returns whether a file with these fields has this layout.
        parse_object: Returns the rows of one object, or None for an object that the platform does not produce.
            It must treat null and absent fields alike.
        parse_bytes: An optional fast path to the same rows. It takes JSON text, and whether only CBD will read the
            rows. If it returns None, the record goes to `parse_object`.
        is_field_used: Returns whether `parse_object` may read a field. The others are not loaded from Parquet.
    """

    matches_header: Callable[[Header], bool]
    parse_object: Callable[[JsonObject], Rows | None]
    parse_bytes: Callable[[bytes, bool], list[Row] | None] | None = None
    is_field_used: Callable[[str], bool] = bool


@dataclass(frozen=True, eq=False)
class TableLayout:
    """A table with one row per post.

    Attributes:
        signatures: Space-separated sets of columns. A table matches if it has all columns of one set.
        aliases: Space-separated source names by canonical name. They replace or extend `COLUMN_ALIASES`.
        adapt: Takes every column, null if absent, and returns those that it converts to their standard meaning.
            A row with a `skip_reason` is counted under that reason, and is dropped unless it has a `kind`.
        text_columns: Columns that suffice in a table that has no text, location or description under a name of
            `COLUMN_ALIASES`. Only if they are set do `aliases` help to find a CSV's header.
        excluded_columns: A table with any of these columns does not match.
        default_user_id: For a file of one person's posts, the prefix of the user id, which the file's directory
            completes. A file with a column beyond the signature does not match, since that may distinguish users.
        infer: Fills the roles that no alias does, for a layout whose column names are not fixed.
        is_plain: Whether the table is of no known tool. Its missing values then fall back on the next alias, and its
            times may be calendar dates.
    """

    signatures: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    adapt: Callable[[Columns], Columns] = dict
    text_columns: Sequence[str] = ()
    excluded_columns: Sequence[str] = ()
    default_user_id: str = ""
    infer: Callable[[ColumnChooser], None] | None = None
    is_plain: bool = False

    def matches_header(self, header: Header) -> bool:
        """Return whether a table with the columns `header` has this layout."""
        names = _normalize_names(header)
        if names & _normalize_names(self.excluded_columns):
            return False
        signatures = [_normalize_names(signature.split()) for signature in self.signatures]
        if self.default_user_id:
            return names in signatures
        return any(names >= signature for signature in signatures)


@dataclass(frozen=True)
class PostFormat:
    """A format of posts. `records.FORMATS` lists them all.

    Attributes:
        name: The value of `input.format` that selects it.
        nested: Its layout as nested objects, if it has one.
        table: Its layout as a flat table, if it has one.
        prefixes: First bytes that identify a file, regardless of its records.
    """

    name: str
    nested: NestedLayout | None = None
    table: TableLayout | None = None
    prefixes: tuple[bytes, ...] = ()


def has_any_signature(header: Header, *signatures: str) -> bool:
    """Return whether `header` has all space-separated fields of one of `signatures`.

    `user.name` must be a field of the object `user`, and not a flat column.
    """

    def has_field(name: str) -> bool:
        return name in header and name.partition(".")[0] in header

    return any(all(map(has_field, signature.split())) for signature in signatures)


def has_only_fields(header: Header, names: str, besides: str = "") -> bool:
    """Return whether a file's objects are the envelope of an API response.

    Args:
        header: The fields of the objects.
        names: Space-separated top-level fields, of which at least one must be present.
        besides: The only other top-level fields that are allowed.
    """
    top_level = {name.partition(".")[0] for name in header} - set(besides.split())
    return bool(top_level) and top_level <= set(names.split())


def get_nested_field(value: Any, path: str) -> Any:
    """Return the field of `value` at a `path` such as `a.b.c`, or None."""
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def to_text(value: Any) -> str | None:
    """Return an id or a time as text. In a table, `value` may be a number or a timestamp.

    Raises:
        ValueError: `value` is a float too large to be an exact id.
    """
    if isinstance(value, float):
        if abs(value) >= 2**53:
            raise ValueError("a float has cut off the id's digits")
        value = int(value)
    if isinstance(value, dict) and len(value) == 1:
        return to_text(*value.values())  # MongoDB's {"$date": …}
    return None if value is None else str(value)


def _normalize_names(names: Collection[str]) -> set[str]:
    return set(map(normalize_column_name, names))
