"""Read files of posts in any format, and the users tables of earlier runs, into one users table."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import takewhile

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.frames import (
    decode_passthrough,
    encode_passthrough,
    select_passthrough_columns,
    unify_passthrough_types,
)
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.readers.inputs import Inputs, StoredOutput
from wherefrom.runtime.readers.passthrough import PASSTHROUGH, deduplicate_names
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_stage
from wherefrom.runtime.spark.frames import count_by_column, disable_batch_byte_limit, with_unique_plan
from wherefrom.runtime.storage.client import PathLike, escape_glob
from wherefrom.runtime.storage.sources import format_path
from wherefrom.runtime.workspace import Workspace
from wherefrom.tweets.corpus.aggregation import USER_SCHEMA
from wherefrom.tweets.corpus.assembly import (
    DELETIONS_DIRECTORY,
    IS_STORED,
    NOTICES_DIRECTORY,
    PROFILES_DIRECTORY,
    STORED_POSTS,
    STORED_PROFILE,
    STORED_USERS,
    Corpus,
    assemble_corpus,
    select_notice_tables,
)
from wherefrom.tweets.corpus.exclusions import read_exclusion_entries, report_unmatched_entries
from wherefrom.tweets.corpus.id_compatibility import validate_id_compatibility
from wherefrom.tweets.corpus.rules import USER_FIELDS
from wherefrom.tweets.corpus.users import explode_posts
from wherefrom.tweets.corpus.withdrawals import build_exclusion_notices
from wherefrom.tweets.readers.files import PostReader
from wherefrom.tweets.readers.rows import PRIVACY_SKIP_REASONS
from wherefrom.tweets.schema import COPY_IDS, DELETE, EXCLUDE, POST_SCHEMA, RECORD_SCHEMA

_MAX_SHORT_POST_BYTES = 10_000  # of input per post, on average
_COLUMNS_UNUSED_BY_CBD = frozenset({"language", "links", *USER_FIELDS, "community"}) - {"location"}
# The kind of the records in each side table, or None if it has a column `kind`.
_SIDE_TABLE_KINDS = {DELETIONS_DIRECTORY: DELETE, NOTICES_DIRECTORY: None, PROFILES_DIRECTORY: STORED_PROFILE}


def read_corpus(
    workspace: Workspace,
    inputs: Inputs,
    keep: Sequence[str] = (),
    history: bool = True,
    text_only: bool = False,
    exclude_users: PathLike | Iterable[str] | None = None,
) -> Corpus:
    """Return the corpus of `inputs`, and add its record counts to `workspace.counts`.

    Args:
        workspace: The run's workspace.
        inputs: Files of posts, and stored users tables.
        keep: The input columns to pass through.
        history: If False, the users can be located, but not stored, merged or located per post.
        text_only: Whether to omit the columns that CBD does not read, except `location`.
        exclude_users: The path of a list of ids and handles, or those names themselves.

    Raises:
        UserError: No post remains, `keep` names an unknown column, or a stored input cannot be merged.
    """
    entries = read_exclusion_entries(workspace, exclude_users)
    corpus = _read_unchanged_table(workspace, inputs) if entries is None else None
    corpus = corpus or _merge_inputs(workspace, inputs, entries, keep, history, text_only)
    if keep:  # raises for an unknown column now, and not after training
        select_passthrough_columns(corpus.users, keep, [*corpus.users.columns, *POST_SCHEMA.names])
    if entries is None or corpus.matched_hashes is None:
        return corpus
    return dataclasses.replace(corpus, metrics=report_unmatched_entries(entries, corpus.matched_hashes))


def _read_unchanged_table(workspace: Workspace, inputs: Inputs) -> Corpus | None:
    """Return the corpus if `inputs` are one users table that `_merge_inputs` would only reproduce, and else None."""
    if inputs.files or [stored.kind for stored in inputs.stored] != ["users"]:
        return None
    (stored,) = inputs.stored
    users = with_unique_plan(workspace.read_stored_table(stored.path))
    if not set(USER_SCHEMA.names) - {PASSTHROUGH} <= set(users.columns):  # an earlier format
        return None
    post_count, max_post_count = users.agg(F.sum("posts"), F.max("posts")).collect()[0]
    if not post_count or max_post_count > workspace.settings.input.max_posts_per_user:
        return None
    workspace.counts.add_used(post_count)
    side_tables = dict(_iter_side_tables(workspace, stored))
    stored_notices = select_notice_tables(side_tables)
    return Corpus(users, side_tables, stored_counts=Tally(used=post_count), stored_notices=stored_notices)


def _merge_inputs(
    workspace: Workspace, inputs: Inputs, entries: DataFrame | None, keep: Sequence[str], history: bool, text_only: bool
) -> Corpus:
    """Return the corpus of all records. `entries` are the names to exclude; `read_corpus` has the other arguments."""
    parts = [] if entries is None else [build_exclusion_notices(entries)]
    statistics = InputStatistics()
    statistics.add_counts({EXCLUDE: len(parts), STORED_USERS: len(inputs.stored)})
    previous_used_count = workspace.counts.used

    stored_users_by_path = {}
    stored_notices = []
    for stored in inputs.stored:
        users = _read_stored_users(workspace, stored)
        stored_users_by_path[stored.path] = users
        statistics.add_passthrough_types(unify_passthrough_types([users]))
        parts.append(explode_posts(users).withColumn(IS_STORED, F.lit(True)))
        side_tables = dict(_iter_side_tables(workspace, stored))
        parts += _iter_side_records(side_tables, statistics)
        stored_notices += select_notice_tables(side_tables)
    statistics.add_counts({STORED_POSTS: workspace.counts.used - previous_used_count})
    if inputs.files:
        records, file_statistics = _ingest_files(workspace, inputs, keep, text_only)
        for path, users in stored_users_by_path.items():
            validate_id_compatibility(users, records, path)
        parts.append(records)
        statistics.merge(file_statistics)

    corpus_counts = Tally()  # the workspace's counts may include other inputs
    corpus_counts.add_used(workspace.counts.used - previous_used_count)
    unused_columns = _list_unused_columns(keep, history, text_only)
    input_bytes = sum(source.size for source in inputs.files)
    has_short_posts = not inputs.stored and input_bytes < _MAX_SHORT_POST_BYTES * corpus_counts.used
    batch_limit = disable_batch_byte_limit(workspace.spark) if has_short_posts else nullcontext()
    with log_stage("gather users"), batch_limit:
        corpus = assemble_corpus(parts, statistics, corpus_counts, workspace.settings, history, unused_columns)
    for reason, post_count in corpus_counts.skipped.items():
        workspace.counts.move_used_to_skipped(reason, post_count)

    if not corpus_counts.used and not workspace.accepts_empty_input:
        reasons = corpus_counts.format_reasons() or workspace.counts.format_reasons() or "it is empty"
        raise UserError(f"No post in the input is left ({reasons}). Add other posts.")
    return dataclasses.replace(corpus, stored_notices=stored_notices)


def _ingest_files(
    workspace: Workspace, inputs: Inputs, keep: Sequence[str], text_only: bool
) -> tuple[DataFrame, InputStatistics]:
    reader = PostReader(workspace.settings, keep, _find_common_directory(inputs), text_only)
    records, statistics = workspace.ingest_encoded("posts", inputs.files, reader, RECORD_SCHEMA, PRIVACY_SKIP_REASONS)
    passthrough_types = statistics.passthrough_types
    if deduplicate_names(passthrough_types.names) != passthrough_types.names:
        # The JSON keys must equal the struct's field names, which decoding deduplicates.
        records = encode_passthrough(decode_passthrough(records, passthrough_types))
    return records, statistics


def _read_stored_users(workspace: Workspace, stored: StoredOutput) -> DataFrame:
    """Return a stored users table, and count its posts as used."""
    if stored.kind != "users":
        raise UserError(
            f"{format_path(stored.path)} holds {stored.kind}. Give posts, or the output of `tweets extract`."
        )
    users = workspace.read_stored_table(stored.path)
    post_count = users.agg(F.sum("posts")).collect()[0][0]
    workspace.counts.add_used(post_count or 0)
    return users


def _iter_side_records(side_tables: Mapping[str, DataFrame], statistics: InputStatistics) -> Iterator[DataFrame]:
    """Yield the side tables of a stored users table as records, and add their kinds to `statistics`."""
    for name, table in side_tables.items():
        if kind := _SIDE_TABLE_KINDS[name]:
            statistics.add_counts({kind: 1})
            yield table.withColumn("kind", F.lit(kind))
        else:
            statistics.add_counts(count_by_column(table, "kind"))
            yield table


def _iter_side_tables(workspace: Workspace, stored: StoredOutput) -> Iterator[tuple[str, DataFrame]]:
    """Yield the name and the rows of each side table that a stored users table has."""
    storage = workspace.storage
    for name in _SIDE_TABLE_KINDS:
        directory = storage.join(stored.path, name)
        if not storage.exists(directory):
            continue
        paths = [escape_glob(file.path) for file in storage.list_directory(directory) if file.name.endswith(".parquet")]
        yield name, workspace.spark.read.parquet(*paths)


def _list_unused_columns(keep: Sequence[str], history: bool, text_only: bool) -> set[str]:
    columns: set[str] = set()
    if text_only:
        columns |= _COLUMNS_UNUSED_BY_CBD.difference(keep)
    if not history:
        columns |= {"local_id", *COPY_IDS}
    if not history and not keep:
        columns.add(PASSTHROUGH)
    return columns


def _find_common_directory(inputs: Inputs) -> str:
    """Return the deepest directory that contains all input files, with a trailing slash, or an empty string."""
    directories = {tuple(source.path.split("/")[:-1]) for source in inputs.files}
    names_by_depth = zip(*directories, strict=False)
    common_levels = takewhile(lambda names: len(set(names)) == 1, names_by_depth)
    return "".join(f"{names[0]}/" for names in common_levels)
