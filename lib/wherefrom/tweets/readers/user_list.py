"""Read a list of user ids and handles: one per line, or in the columns of a table."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import msgspec
import pyarrow as pa

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.formulas import unescape_formula
from wherefrom.runtime.readers.tables import read_table
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.storage.sources import Source
from wherefrom.tweets.readers.table import TRUNCATED_ID_MESSAGE, find_truncated_ids
from wherefrom.tweets.readers.user_names import parse_user_name

MAX_ROW_COUNT = 1_000_000

_COLUMN_ALIASES = {
    "user_id": ["author_id", "id_str", "id", "did", "user", "author"],
    "handle": ["screen_name", "username", "acct"],
}
_COMMENT = re.compile(r"(?:^|\s)#.*", re.DOTALL)
_SEPARATOR = re.compile(r"[,;\t]")
_INVISIBLE_LETTERS = "\u034f\u115f\u1160\u2800\u3164\ufe0e\ufe0f\uffa0"  # those outside the categories Cf and Cc


def read_user_list(sources: Sequence[Source], settings: Settings) -> Iterator[set[str]]:
    """Yield the aliases of each listed user.

    Args:
        sources: The files of the list.
        settings: The run's settings. `input.columns` and `input.names` describe the posts, and are ignored.

    Raises:
        UserError: The list is too long, or has a truncated id or an unreadable line. To skip that line would leave
            a user unerased.
    """
    input_settings = msgspec.structs.replace(settings.input, columns=(), names=())
    settings = msgspec.structs.replace(settings, input=input_settings)
    required = [tuple(_COLUMN_ALIASES)]
    row_count = 0
    for source in sources:
        tally = Tally(source.label)
        batches = read_table(
            source, tally, settings, _COLUMN_ALIASES, required=required, headerless_columns=["user_id"]
        )
        for batch in batches:
            row_count += len(batch)
            if row_count > MAX_ROW_COUNT:
                raise UserError(f"`exclude_users` has over {MAX_ROW_COUNT:,} rows. Pass the rest to another run.")
            yield from _parse_batch(batch, source.label)
        for error in (*tally.rejections, *tally.skipped_files):
            raise UserError(
                f"{source.label} cannot be read as a list of users ({error.reason} {error.position}). "
                "Write one id or handle per line of `exclude_users`."
            )


def parse_entries(value: str) -> list[set[str]]:
    """Return the aliases of each user in `value`, without its comment and invisible characters.

    Args:
        value: One field of the list. With no header it may name several users, or be a JSON or Python array.
    """
    visible_text = "".join(filter(_is_visible, value))
    items = _SEPARATOR.split(_COMMENT.sub("", visible_text))
    names = [item.strip().strip("[]\"' ") for item in items]
    # A table's user id may contain any of the removed characters, so the whole value is an alias too.
    value_aliases = {parse_user_name(value)}
    unescaped_value = unescape_formula(value)
    if unescaped_value != value:  # an id that was copied from CSV output
        value_aliases.add(unescaped_value)
    return [{parse_user_name(name), *value_aliases} for name in names if name]


def _parse_batch(batch: pa.RecordBatch, source_label: str) -> Iterator[set[str]]:
    truncated_ids = find_truncated_ids(batch["user_id"]).drop_null()
    if truncated_ids:
        raise UserError(f"{source_label} has the id {truncated_ids[0].as_py()[:40]}: {TRUNCATED_ID_MESSAGE}.")
    for row in batch.select(list(_COLUMN_ALIASES)).to_pylist():
        id_entries = parse_entries(row["user_id"] or "")
        handle_entries = parse_entries(row["handle"] or "")
        if len(id_entries) == len(handle_entries) == 1:  # both columns name the same user
            yield id_entries[0] | handle_entries[0]
        else:
            yield from id_entries + handle_entries


def _is_visible(character: str) -> bool:
    is_control = unicodedata.category(character) in ("Cf", "Cc") and not character.isspace()
    return not is_control and character not in _INVISIBLE_LETTERS
