"""Read the results of X's batch compliance jobs as a table. As JSON, their format is `x-api`."""

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.readers.text_columns import Columns
from wherefrom.tweets.readers.post_format import PostFormat, TableLayout
from wherefrom.tweets.readers.rows import convert_rows_to_columns
from wherefrom.tweets.readers.table_columns import COLUMN_ALIASES, TEXT_COLUMNS
from wherefrom.tweets.readers.x.notices import parse_batch_result

_RESULT_COLUMNS = ("action", "reason", "redacted_at")


def _adapt_columns(columns: Columns) -> Columns:
    """Return the notice columns for a table of job results."""
    results = pa.table(columns).select(["id", "redacted_at"])
    for name in ("action", "reason"):
        results = results.append_column(name, pc.utf8_lower(columns[name]))
    rows = list(map(parse_batch_result, results.to_pylist()))
    notices = convert_rows_to_columns(rows)
    return {name: notices[name].cast(pa.string()) for name in ("kind", "user_id", "post_id", "time")}


_POST_COLUMNS = (*TEXT_COLUMNS, *COLUMN_ALIASES["text"].split())
_LAYOUT = TableLayout(
    ["id action reason"],
    dict.fromkeys(_RESULT_COLUMNS, ""),
    _adapt_columns,
    text_columns=["action"],
    excluded_columns=_POST_COLUMNS,
)
X_COMPLIANCE = PostFormat("x-compliance", table=_LAYOUT)
