"""Read posts from the columns of any table. A known format adapts its columns first."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.readers.text_columns import HAS_NESTED_TEXT, POSITION, Columns
from wherefrom.runtime.record_counts import NO_USER, Tally
from wherefrom.runtime.settings import Settings
from wherefrom.tweets.readers.bluesky import resolve_at_uris
from wherefrom.tweets.readers.column_values import COORDINATE_PREFIX_PATTERN, PERMALINK_PATTERN, PLACEHOLDER_HANDLES
from wherefrom.tweets.readers.date_order import convert_ordered_times
from wherefrom.tweets.readers.embedded import join_embedded_ids
from wherefrom.tweets.readers.geotags.columns import extract_geotags, has_geotag_value
from wherefrom.tweets.readers.geotags.parsing import MAX_VALUE_LENGTH
from wherefrom.tweets.readers.post_format import TableLayout
from wherefrom.tweets.readers.repairs import SERIALIZED_OBJECT_PATTERN, repair_columns, unpack_serialized_users
from wherefrom.tweets.readers.roles import USER_COLUMNS
from wherefrom.tweets.readers.rows import PRIVATE_POST, build_record_batch, count_values, replace_empty_with_null
from wherefrom.tweets.readers.table_columns import COLUMN_ALIASES, EMBEDDED_ID_COLUMNS
from wherefrom.tweets.readers.timestamps import mark_as_utc, parse_calendar_dates, parse_epoch_ms
from wherefrom.tweets.schema import MAX_ID_LENGTH, PROTECT, join_links

TRUNCATED_ID_MESSAGE = "a spreadsheet or a float has cut off its digits. Export the table again, with its ids as text"

_DELETED_AUTHOR = "[deleted]"
_TRUNCATED_ID_REASON = "spoilt_id"
_NESTED_TEXT_REASON = "text_is_not_a_string"
_DERIVED_COLUMNS = ("kind", "handles", "skip_reason")  # only `TableLayout.adapt` sets them
_UNBOUNDED_COLUMNS = ("text", "full_text", PASSTHROUGH, "embedded_ids")
_MAX_QUOTED_ID_LENGTH = 40

_TRUNCATED_ID_PATTERN = r"^(\d([.,]\d+)?[eE]\+\d+|\d{17,}\.0+)$"
_PRIVATE_VISIBILITY_PATTERN = "(?i)^(direct|private)$"
_SHORT_ID_PATTERN = r"^\d{1,9}$"
_FIRST_LIST_ITEM_PATTERN = r"""^\[(?:["']([\w-]+))?.*"""
_NON_HANDLE_PATTERN = r"^[\d.]*$|[^\w.@-]"  # a number is a post's id
_EXPANDED_URL = re.compile(r"expanded_url\W{1,9}?(https?:[^\s\"']+)")
_URL = re.compile(r"https?://[^\s\"',|]+")


@dataclass
class TableReader:
    """Converts the batches of one table, in order.

    Attributes:
        layout: The table's layout.
        settings: The run's settings.
        label: Names the table in messages, and in the ids of rows that have no user.
        tally: Counts skipped and rejected rows.
        archive_directory: The directory of a personal archive, which completes its owner's id.
        has_users: Whether the table has a user column, or None to decide that for each batch.
        row_offset: The number of rows before the next batch.
    """

    layout: TableLayout
    settings: Settings
    label: str
    tally: Tally
    archive_directory: str = ""
    has_users: bool | None = None
    row_offset: int = 0

    def read(self, columns: Columns) -> Iterator[pa.RecordBatch]:
        """Yield the rows of `columns` in batches of `RECORD_SCHEMA`.

        A batch that raises is bisected until the row that causes it is isolated and rejected.
        """
        batch_tally = Tally(self.tally.file, self.tally.max_listed)
        row_count = len(columns[POSITION])
        try:
            batch = self._convert_batch(columns, batch_tally)
        except (UserError, MemoryError):
            raise
        except Exception as error:
            if row_count > 1:
                for half in (slice(row_count // 2), slice(row_count // 2, None)):
                    yield from self.read({name: column[half] for name, column in columns.items()})
                return
            self.tally.add_rejected("unreadable_record", columns[POSITION][0].as_py(), repr(error))
        else:
            self.tally.merge(batch_tally)
            yield batch
        self.row_offset += row_count

    def _convert_batch(self, source_columns: Columns, tally: Tally) -> pa.RecordBatch:
        self._validate_axes(source_columns)
        nulls = pa.nulls(len(source_columns[POSITION]), pa.string())
        columns = dict.fromkeys([*COLUMN_ALIASES, *self.layout.aliases, *_DERIVED_COLUMNS], nulls)
        columns |= {name: _limit_length(name, values) for name, values in source_columns.items()}
        columns |= repair_columns(columns)
        columns |= convert_ordered_times(columns, source_columns.keys())
        columns |= self.layout.adapt(columns)

        # An `author` column maps to `user_id`, and may hold a serialized profile with its labels.
        columns["author_labels"] = pc.coalesce(columns["author_labels"], columns["user_id"])
        columns |= resolve_at_uris(columns)
        columns |= unpack_serialized_users(columns, columns["user_id"])
        for name in ("user_id", "location", "handle"):
            columns[name] = _mask_matches(columns[name], SERIALIZED_OBJECT_PATTERN)
        columns["handle"] = pc.coalesce(pc.utf8_ltrim(columns["handle"], "@"), _parse_authors(columns["permalink_url"]))
        columns["name"] = pc.coalesce(columns["name"], columns["ambiguous_name"])
        texts = pc.coalesce(columns["full_text"], columns["text"], "")
        columns["text"] = _add_retweet_prefixes(texts, columns["retweeted_handle"])
        has_users = bool(source_columns.keys() & USER_COLUMNS) if self.has_users is None else self.has_users
        columns |= self._resolve_ids(columns, has_users, tally)
        columns["handle"] = pc.coalesce(columns["handle"], columns["ambiguous_name"])  # so that it can be excluded

        is_protected = pc.match_substring_regex(columns["user_protected"], "(?i)^(true|1)$").fill_null(False)
        columns["kind"] = pc.if_else(is_protected, PROTECT, columns["kind"])
        columns["skip_reason"] = _mark_private_posts(columns)

        columns |= self._resolve_geotags(columns, tally)
        columns["links"] = _build_links(columns["urls"], _join_referenced_handles(columns))
        columns["website"] = _build_links(columns["website"], nulls)
        columns["time"] = self._resolve_times(columns, tally)
        columns["language"] = pc.replace_substring_regex(columns["language"], _FIRST_LIST_ITEM_PATTERN, r"\1")
        columns["community"] = pc.replace_substring_regex(columns["community"], r"\s+", "_")
        for name in ("original_post_id", "original_user_id"):
            columns[name] = _strip_decimals(_mask_matches(columns[name], _TRUNCATED_ID_PATTERN))
        id_columns = {name: columns[name] for name in EMBEDDED_ID_COLUMNS if name in source_columns}
        if id_columns:
            id_rows = pa.table(id_columns).to_pylist()
            columns["embedded_ids"] = pa.array(map(join_embedded_ids, id_rows), pa.string())

        is_usable = _find_usable_rows(columns, tally)
        if is_usable.false_count:
            columns = {name: values.filter(is_usable) for name, values in columns.items()}
        return build_record_batch(columns, tally)

    def _validate_axes(self, columns: Columns) -> None:
        for present_axis, missing_axis in (("lat", "lon"), ("lon", "lat")):
            if present_axis in columns and missing_axis not in columns:
                raise UserError(
                    f"{self.label} has {present_axis} and no {missing_axis}. "
                    f"Name it with `input.names={missing_axis}=NAME`."
                )

    def _resolve_geotags(self, columns: Columns, tally: Tally) -> Columns:
        """Return the columns `lat`, `lon` and `pair_style`."""
        if columns["geotag"].type == pa.string() and columns["geotag"].null_count < len(columns["geotag"]):
            columns = columns | {"geotag": pc.replace_substring_regex(columns["geotag"], COORDINATE_PREFIX_PATTERN, "")}
        points, pair_styles = extract_geotags(columns, self.settings.input.pair_order)
        is_unparsed = has_geotag_value(columns).filter(np.isnan(points[:, 0]))
        tally.add_warning("unusable_geotag", is_unparsed.true_count)
        return {
            "lat": pa.array(points[:, 0], from_pandas=True),
            "lon": pa.array(points[:, 1], from_pandas=True),
            "pair_style": pair_styles,
        }

    def _resolve_times(self, columns: Columns, tally: Tally) -> pa.Array:
        """Return milliseconds since 1970. Only a plain table's failures are counted: a known tool's are by design."""
        utc_times = parse_epoch_ms(mark_as_utc(columns["utc_time"]))
        times = pc.coalesce(utc_times, parse_epoch_ms(columns["time"]))
        written_times = pc.coalesce(columns["utc_time"], columns["time"])
        if self.layout.is_plain and times.null_count > written_times.null_count:
            times = pc.coalesce(times, parse_calendar_dates(written_times))
            is_unparsed = pc.and_(written_times.is_valid(), times.is_null())
            tally.add_warning("zoneless_or_ambiguous_time", is_unparsed.true_count)
        return times

    def _resolve_ids(self, columns: Columns, has_users: bool, tally: Tally) -> Columns:
        """Return the columns `user_id`, `post_id`, `truncated_id` and `may_share_id`."""
        explicit_post_ids = pc.coalesce(columns["post_id_str"], columns["post_id"])
        post_ids = _mask_matches(pc.coalesce(explicit_post_ids, columns["id"]), SERIALIZED_OBJECT_PATTERN)
        user_ids = pc.coalesce(columns["user_id_str"], columns["user_id"])
        # A post can do without its own id. A notice cannot.
        truncated_post_ids = find_truncated_ids(post_ids)
        truncated_user_ids = find_truncated_ids(user_ids)
        is_notice = columns["kind"].is_valid()
        truncated_ids = pc.coalesce(truncated_user_ids, pc.if_else(is_notice, truncated_post_ids, None))
        tally.add_warning(
            "truncated_post_id", pc.and_(truncated_post_ids.is_valid(), truncated_ids.is_null()).true_count
        )
        post_ids = pc.if_else(truncated_post_ids.is_valid(), None, post_ids)
        user_ids = pc.coalesce(_strip_decimals(user_ids), columns["handle"], _build_name_ids(columns))
        post_ids = _strip_decimals(post_ids)
        if not has_users and self.layout.default_user_id and self.archive_directory:
            user_ids = user_ids.fill_null(self.layout.default_user_id + self.archive_directory)
        elif not has_users and user_ids.null_count:  # each post is then a user of its own
            row_ids = columns.get("unnamed_user") or self._build_row_ids(columns["text"])
            synthetic_ids = pc.if_else(columns["kind"].is_null(), pc.coalesce(post_ids, row_ids), None)
            user_ids = pc.coalesce(user_ids, synthetic_ids)
        is_short = pc.and_(explicit_post_ids.is_null(), pc.match_substring_regex(post_ids, _SHORT_ID_PATTERN))
        may_share_id = pc.if_else(columns.get("may_share_id") or is_short, True, pa.scalar(None, pa.bool_()))
        return {"user_id": user_ids, "post_id": post_ids, "truncated_id": truncated_ids, "may_share_id": may_share_id}

    def _build_row_ids(self, texts: pa.Array) -> pa.Array:
        """Return `label:row:checksum`. The checksum distinguishes the same row of two runs' files of the same name."""
        row_numbers = pa.array(np.arange(len(texts)) + self.row_offset + 1).cast(pa.string())
        return pc.binary_join_element_wise(self.label, row_numbers, _compute_checksums(texts), ":")


def find_truncated_ids(ids: pa.Array) -> pa.Array:
    """Return the `ids` that have lost digits, such as 1.23E+17, with null in place of the others."""
    return pc.if_else(pc.match_substring_regex(ids, _TRUNCATED_ID_PATTERN), ids, None)


def validate_truncated_ids(tally: Tally, settings: Settings) -> None:
    """Raise `UserError` if the truncated ids or nested texts in `tally` exceed `run.max_rejected_share` of `settings`.

    This is for a DataFrame or a table in memory, whose other rejections are only counted.
    """
    nested_count = tally.rejected.get(_NESTED_TEXT_REASON, 0)
    if nested_count > settings.run.max_rejected_share * tally.read:
        raise UserError(
            f"{nested_count:,} of {tally.read:,} rows have a list or an object as their text. "
            "Explode it into one row per post, or name its field with `input.names=text=NAME`."
        )
    truncated_count = tally.rejected.get(_TRUNCATED_ID_REASON, 0)
    if truncated_count > settings.run.max_rejected_share * tally.read:
        raise UserError(
            f"{truncated_count:,} of {tally.read:,} rows have an id such as 1.23E+17: {TRUNCATED_ID_MESSAGE}."
        )


def _parse_authors(permalinks: pa.Array) -> pa.Array:
    if permalinks.null_count == len(permalinks):
        return permalinks
    handles = pc.extract_regex(permalinks, PERMALINK_PATTERN).flatten()[0]
    return pc.if_else(pc.is_in(handles, pa.array(PLACEHOLDER_HANDLES)), None, handles)


def _build_name_ids(columns: Columns) -> pa.Array:
    """Return `name#checksum` for each display name. The checksum is of the account's creation time or location."""
    names = columns["ambiguous_name"]
    if names.null_count == len(names):
        return names
    keys = pc.coalesce(columns["account_key"], pc.utf8_lower(columns["location"]), "")
    return pc.binary_join_element_wise(names, _compute_checksums(keys), "#")


def _compute_checksums(texts: pa.Array) -> pa.Array:
    checksums = np.fromiter(map(zlib.crc32, texts.cast(pa.binary()).to_pylist()), ">u4")
    hex_digits = checksums.tobytes().hex().encode()
    return pa.array(np.frombuffer(hex_digits, "S8")).cast(pa.string())


def _strip_decimals(ids: pa.Array) -> pa.Array:
    """Remove the `.0` of short ids that were stored as floats, and so have lost no digits."""
    if not pc.match_substring(ids, ".").true_count:
        return ids
    return pc.replace_substring_regex(ids, r"^(\d+)\.0+$", r"\1")


def _limit_length(name: str, values: pa.Array) -> pa.Array:
    """Truncate to one character more than any limit, so that a later check still finds the value too long."""
    is_limited = name not in _UNBOUNDED_COLUMNS and values.type == pa.string()
    if is_limited and (pc.max(pc.binary_length(values)).as_py() or 0) > MAX_VALUE_LENGTH:
        values = pc.utf8_slice_codeunits(values, 0, MAX_VALUE_LENGTH + 1)
    return values if name == HAS_NESTED_TEXT else replace_empty_with_null(values)


def _mask_matches(values: pa.Array, pattern: str) -> pa.Array:
    """Return `values` with null in place of those that match `pattern`."""
    if values.null_count == len(values):
        return values
    is_match = pc.match_substring_regex(values, pattern)
    return pc.if_else(is_match, None, values) if is_match.true_count else values


def _mark_private_posts(columns: Columns) -> pa.Array:
    """Return `skip_reason` with the posts added whose `visibility` is direct or private. Notices still apply."""
    if columns["visibility"].null_count == len(columns["visibility"]):
        return columns["skip_reason"]
    is_private = pc.match_substring_regex(columns["visibility"], _PRIVATE_VISIBILITY_PATTERN).fill_null(False)
    is_private_post = pc.and_(is_private, columns["kind"].is_null())
    return pc.if_else(is_private_post, PRIVATE_POST.reason, columns["skip_reason"])


def _find_usable_rows(columns: Columns, tally: Tally) -> pa.Array:
    """Return a mask of the rows to keep, and count each of the others under its first reason."""
    user_ids = columns["user_id"]
    id_lengths = pc.max_element_wise(pc.utf8_length(user_ids), pc.utf8_length(columns["post_id"]))
    rejection_masks = {
        "id_too_long": pc.greater(id_lengths, MAX_ID_LENGTH).fill_null(False),
        _TRUNCATED_ID_REASON: columns["truncated_id"].is_valid(),
        NO_USER: pc.and_(user_ids.is_null(), columns["kind"].is_null()),
    }
    if HAS_NESTED_TEXT in columns:
        is_nested = pc.and_(columns[HAS_NESTED_TEXT], pc.equal(columns["text"], ""))
        rejection_masks = {_NESTED_TEXT_REASON: is_nested, **rejection_masks}
    for reason, row_count in count_values(columns["skip_reason"]).items():
        tally.add_skipped(reason, row_count)
    is_usable = pc.or_(columns["skip_reason"].is_null(), columns["kind"].is_valid())
    for reason, is_rejected in rejection_masks.items():
        if is_rejected.true_count:
            _reject_rows(columns, pc.and_(is_rejected, is_usable), reason, tally)
            is_usable = pc.and_not(is_usable, is_rejected)
    is_deleted = pc.and_(pc.equal(user_ids, _DELETED_AUTHOR).fill_null(False), is_usable)
    tally.add_skipped("deleted_author", is_deleted.true_count)
    return pc.and_not(is_usable, is_deleted)


def _reject_rows(columns: Columns, mask: pa.Array, reason: str, tally: Tally) -> None:
    positions = columns[POSITION].filter(mask).to_pylist()
    truncated_ids = columns["truncated_id"].filter(mask).to_pylist()
    for position, truncated_id in zip(positions, truncated_ids, strict=True):
        detail = f"the id is {truncated_id[:_MAX_QUOTED_ID_LENGTH]}: {TRUNCATED_ID_MESSAGE}" if truncated_id else ""
        tally.add_rejected(reason, position, detail)


def _add_retweet_prefixes(texts: pa.Array, retweeted_handles: pa.Array) -> pa.Array:
    """Return `texts` with `RT @handle: ` before each retweet that lacks it."""
    if retweeted_handles.null_count == len(texts):
        return texts
    prefixed_texts = pc.binary_join_element_wise("RT @", retweeted_handles, ": ", texts, "")
    return pc.if_else(pc.starts_with(texts, "RT @"), texts, pc.coalesce(prefixed_texts, texts))


def _join_referenced_handles(columns: Columns) -> pa.Array:
    """Return the space-separated handles of the other users that each post replies to or quotes."""
    handles = columns["handles"]
    for name in ("replied_to", "quoted"):
        if columns[name].null_count == len(handles):
            continue
        referenced = _mask_matches(pc.utf8_ltrim(columns[name], "@"), _NON_HANDLE_PATTERN)
        is_author = pc.equal(referenced, columns["handle"]).fill_null(False)
        referenced = pc.if_else(is_author, None, referenced)
        handles = pc.coalesce(pc.binary_join_element_wise(handles, referenced, " "), handles, referenced)
    return handles


def _build_links(urls: pa.Array, handles: pa.Array) -> pa.Array:
    if urls.null_count == handles.null_count == len(urls):
        return urls
    rows = zip(urls.fill_null("").to_pylist(), handles.fill_null("").to_pylist(), strict=True)
    links = [join_links(_extract_urls(url_text), handle_text.split()) for url_text, handle_text in rows]
    return pa.array(links, pa.string())


def _extract_urls(text: str) -> list[str]:
    """Return the URLs in a serialized list or entity object, preferring the expanded ones."""
    if "." not in text:
        return []
    return _EXPANDED_URL.findall(text) or _URL.findall(text) or [text]
