"""Load the entries of `exclude_users`, and report those that match no user."""

import os
from collections.abc import Iterable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.runtime.run_log import log_note
from wherefrom.runtime.storage.client import PathLike
from wherefrom.runtime.workspace import Workspace
from wherefrom.tweets.corpus.withdrawals import hash_name
from wherefrom.tweets.readers.user_list import parse_entries, read_user_list


def read_exclusion_entries(workspace: Workspace, exclude_users: PathLike | Iterable[str] | None) -> DataFrame | None:
    """Return a row of `entry` (its index) and `name` for each alias of a listed user, or None if there is none.

    Args:
        workspace: The run's workspace.
        exclude_users: The path of a list of ids and handles, or those names themselves.
    """
    if exclude_users is None:
        return None
    entries: list[set[str]] = []
    if isinstance(exclude_users, str | os.PathLike):
        entries += read_user_list(workspace.find_inputs(exclude_users).files, workspace.settings)
    else:
        for name in exclude_users:
            entries += parse_entries(str(name))
    distinct_entries = dict.fromkeys(map(frozenset, entries))
    rows = []
    for index, aliases in enumerate(distinct_entries):
        rows += [(index, alias) for alias in sorted(aliases)]
    if not rows:
        log_note("`exclude_users` lists no user.")
        return None
    return workspace.spark.createDataFrame(rows, "entry long, name string")


def report_unmatched_entries(entries: DataFrame, matched_hashes: DataFrame) -> dict[str, int]:
    """Return the counts of all entries and of the unmatched ones for the run record, which must not hold the names.

    Args:
        entries: The result of `read_exclusion_entries`.
        matched_hashes: `Corpus.matched_hashes`.
    """
    entry_count = entries.select("entry").distinct().count()
    hashed_entries = entries.withColumn("hash", hash_name(F.col("name")))
    matched_entries = hashed_entries.join(matched_hashes, "hash", "left_semi")
    unmatched_count = entries.join(matched_entries, "entry", "left_anti").select("entry").distinct().count()
    if unmatched_count:
        log_note(
            f"{unmatched_count:,} of the {entry_count:,} entries of `exclude_users` matched no user in this input. "
            "Check their spelling, unless an earlier run erased those users."
        )
    return {"exclude_entries": entry_count, "exclude_entries_unmatched": unmatched_count}
