"""Resolve, in Arrow, the values of a record that depend on other records.

Each function returns what the function of the same name in `corpus.references` returns on Spark.
"""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.tweets.corpus.in_memory.columns import look_up_max, replace_columns
from wherefrom.tweets.corpus.in_memory.spark_hash import compute_xxhash64
from wherefrom.tweets.corpus.rules import (
    MAX_SHARED_ID_LENGTH,
    NUMERIC_STATUS_URI_PATTERN,
    PAIR_SAMPLE_SEED,
    USER_FIELDS,
    choose_pair_columns,
    convert_to_re2,
)
from wherefrom.tweets.readers.geotags.parsing import SAMPLED_PAIRS


def resolve_pair_order(rows: pa.Table, style: str) -> pa.Table:
    """Return `rows` with all unlabeled coordinate pairs whose `pair_style` is `style` read in one order."""
    has_style = pc.equal(rows["pair_style"], style).fill_null(False)
    pairs = rows.select(["lat", "lon"]).filter(has_style)
    distinct_pairs = np.unique(np.column_stack([pairs["lat"], pairs["lon"]]), axis=0)
    keys = pa.array([f"{first} {second}" for first, second in distinct_pairs.tolist()], pa.string())
    seeds = pa.repeat(pa.scalar(PAIR_SAMPLE_SEED, pa.int32()), len(keys))
    sample_indices = compute_xxhash64([keys, seeds]).argsort()[:SAMPLED_PAIRS]
    lat_column, lon_column = choose_pair_columns(distinct_pairs[sample_indices], style)
    is_valid = pc.less_equal(pc.abs(rows[lat_column]), 90)
    ordered_axes = {}
    for axis, source_column in (("lat", lat_column), ("lon", lon_column)):
        values = pc.if_else(is_valid, rows[source_column], None)
        ordered_axes[axis] = pc.if_else(has_style, values, rows[axis])
    return replace_columns(rows, ordered_axes)


def resolve_places(rows: pa.Table, places: pa.Table) -> pa.Table:
    """Return `rows`, where one with no coordinates has the centre of its `place_id` in the PLACE records `places`."""
    centres = look_up_max(rows["place_id"], places.filter(places["lat"].is_valid()), "place_id", ["lat", "lon"])
    return replace_columns(rows, {axis: pc.coalesce(rows[axis], centres[axis]) for axis in ("lat", "lon")})


def resolve_archive_owners(rows: pa.Table, owners: pa.Table) -> pa.Table:
    """Return `rows` with each placeholder `user_id` replaced by its real id in the ARCHIVE_OWNER records `owners`."""
    owner_ids = look_up_max(rows["user_id"], owners, "user_id", ["post_id"])["post_id"]
    return replace_columns(rows, {"user_id": pc.coalesce(owner_ids, rows["user_id"])})


def resolve_numeric_actors(notices: pa.Table, rows: pa.Table) -> pa.Table:
    """Return `notices`, plus a copy under `name@server` of each that has the number in a status URI of `rows`."""
    servers, numbers = pc.extract_regex(rows["post_id"], convert_to_re2(NUMERIC_STATUS_URI_PATTERN)).flatten()
    aliases = pa.table({"user_id": pc.binary_join_element_wise(numbers, servers, "@"), "address": rows["user_id"]})
    distinct_aliases = aliases.drop_null().group_by(aliases.column_names).aggregate([])
    matches = notices.join(distinct_aliases, "user_id", join_type="inner")
    resolved_notices = replace_columns(matches, {"user_id": matches["address"]}).select(notices.column_names)
    return pa.concat_tables([notices, resolved_notices])


def join_profiles(posts: pa.Table, profiles: pa.Table) -> pa.Table:
    """Return `posts`, whose `USER_FIELDS` are overridden by the latest non-null ones in `profiles`."""
    fields = {}
    for name in USER_FIELDS:
        profiles_with_value = profiles.filter(profiles[name].is_valid())
        latest_values = look_up_max(posts["user_id"], profiles_with_value, "user_id", ["time", name])[name]
        fields[name] = pc.coalesce(latest_values, posts[name])
    return replace_columns(posts, fields)


def link_parent_authors(posts: pa.Table) -> pa.Table:
    """Return `posts`, where the `links` of a reply include the author of its parent, if that is in `posts` too."""
    parent_handles = look_up_max(posts["parent_id"], posts, "post_id", ["handle"])["handle"]
    has_other_parent = pc.not_equal(parent_handles, posts["handle"]).fill_null(False).combine_chunks()
    reply_links = posts["links"].filter(has_other_parent).to_pylist()
    reply_parents = parent_handles.filter(has_other_parent).to_pylist()
    new_links = pa.array(map(_append_handle, reply_links, reply_parents), pa.string())
    links = pc.replace_with_mask(posts["links"].combine_chunks(), has_other_parent, new_links)
    return replace_columns(posts, {"links": links})


def disambiguate_post_ids(posts: pa.Table) -> pa.Table:
    """Return `posts` with the checksum of the text appended to each `may_share_id` id that has different texts."""
    is_short = pc.less_equal(pc.utf8_length(posts["post_id"]), MAX_SHARED_ID_LENGTH).fill_null(False)
    candidates = posts.select(["user_id", "post_id", "text"]).filter(is_short).to_pandas()
    has_collision = np.zeros(len(posts), bool)
    has_collision[is_short.to_numpy()] = candidates.groupby(["user_id", "post_id"])["text"].transform("nunique") > 1
    is_shared = pc.and_(has_collision, posts["may_share_id"].fill_null(False)).combine_chunks()
    shared_posts = posts.select(["post_id", "text"]).filter(is_shared).to_pylist()
    unique_ids = [f"{post['post_id']}:{zlib.crc32(post['text'].encode()):x}" for post in shared_posts]
    post_ids = pc.replace_with_mask(posts["post_id"].combine_chunks(), is_shared, pa.array(unique_ids, pa.string()))
    is_user_id = pc.equal(posts["user_id"], posts["post_id"]).fill_null(False)
    user_ids = pc.if_else(is_user_id, post_ids, posts["user_id"])
    return replace_columns(posts, {"post_id": post_ids, "user_id": user_ids})


def _append_handle(links: str | None, handle: str) -> str:
    token = f"@{handle}"
    if links is None:
        return token
    return links if token in links.split(" ") else f"{links} {token}"
