"""Read twarc's CSV export of X's API v2."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.readers.text_columns import Columns
from wherefrom.tweets.readers.post_format import PostFormat, TableLayout
from wherefrom.tweets.schema import PROFILE_FIELDS


def _adapt_columns(columns: Columns) -> Columns:
    """Undo twarc's escaping: of line breaks by default, or with one option of every string as JSON, ids included."""
    has_json_ids = pc.starts_with(columns["id"], '"').fill_null(False).true_count > 0
    unescaped = {name: pc.replace_substring(columns[name], "\\n", "\n") for name in ("text", *PROFILE_FIELDS)}
    if has_json_ids:
        names = [name for name, column in columns.items() if column.type == pa.string()]
    elif pc.starts_with(columns["text"], '"').true_count:
        names = list(unescaped)
    else:
        return unescaped
    adapted = {}
    for name in names:
        decoded = pa.array(map(_decode_json_string, columns[name].to_pylist()), pa.string())
        adapted[name] = pc.coalesce(decoded, unescaped.get(name, columns[name]))
    return adapted


def _decode_json_string(value: str | None) -> str | None:
    """Return the decoded string with lone surrogates replaced, or None if `value` is not a JSON string."""
    if not value or value[0] != '"':
        return None
    try:
        text: str = json.loads(value)
    except ValueError:
        return None
    return text.encode(errors="replace").decode()


_SIGNATURES = ["conversation_id author.username", "__twarc.version"]
TWARC = PostFormat("twarc-csv", table=TableLayout(_SIGNATURES, {}, _adapt_columns))
