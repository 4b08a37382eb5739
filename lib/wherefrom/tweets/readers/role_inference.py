"""Choose a column of a table of posts for each role that no alias fills."""

import dataclasses
import re
from collections.abc import Iterable
from statistics import median

from wherefrom.runtime.readers.column_inference import (
    LANGUAGE_ROLE,
    ColumnChooser,
    measure_share,
    split_column_name,
)
from wherefrom.runtime.readers.column_mapping import NO_COLUMN
from wherefrom.runtime.readers.wrappers import LIST_KEY, WRAPPER
from wherefrom.tweets.readers.column_values import (
    has_at_handles,
    has_handles,
    may_be_degrees,
    may_be_users_or_categories,
)
from wherefrom.tweets.readers.date_order import choose_date_order
from wherefrom.tweets.readers.geotags.parsing import parse_degrees
from wherefrom.tweets.readers.repairs import SERIALIZED_OBJECT_PATTERN
from wherefrom.tweets.readers.roles import (
    ACCOUNT_KEY_ROLE,
    AUTHOR_CONTENT_ROLES,
    GEOTAG_COLUMNS,
    GEOTAG_ROLE,
    HANDLE_ROLE,
    LATITUDE_ROLE,
    LOCATION_ROLE,
    LONGITUDE_ROLE,
    PROFILE_ROLES,
    TEXT_ROLE,
    TIME_ROLE,
    UNNAMED_USER_ROLE,
    USER_COLUMNS,
    USER_ROLE,
)

_COMMENT_LISTS = frozenset({"comments", "replies", "messages", "reviews", "answers"})
_UNINFORMATIVE_WORDS = frozenset("col column field var variable attr value unnamed spalte feld who by".split())


def infer_post_columns(chooser: ColumnChooser) -> None:
    """Fill the empty roles of `chooser`, which has a table of no known format."""
    chooser.choose_by_name([TEXT_ROLE, USER_ROLE, *PROFILE_ROLES, TIME_ROLE, LANGUAGE_ROLE])
    _choose_geotag(chooser)
    content_roles = [TEXT_ROLE] if len(chooser.header) > 1 else []  # any text file is one column of prose
    chooser.choose_by_content([*content_roles, *AUTHOR_CONTENT_ROLES, TIME_ROLE, LANGUAGE_ROLE])
    choose_date_order(chooser)
    _inherit_wrapper_profile(chooser)
    _separate_display_names(chooser)
    chooser.choose_by_content([UNNAMED_USER_ROLE])
    _record_author_ambiguity(chooser)
    chooser.choose_by_content([LOCATION_ROLE])
    if chooser.is_empty("text", "full_text", "description") and "text" not in chooser.ambiguities:
        # The table is an error anyway, so a column such as `place` or `home` is worth naming in it.
        chooser.mapping.pop("place", None)
        chooser.choose_by_content([dataclasses.replace(LOCATION_ROLE, excluded_words="")])


def infer_forum_columns(chooser: ColumnChooser) -> None:
    """Fill the text and the author of `chooser`, which has a table of Reddit's posts."""
    text_role = dataclasses.replace(TEXT_ROLE, filled_by=("title", "selftext", "body"))
    user_role = dataclasses.replace(USER_ROLE, filled_by=("submitter",))
    chooser.choose_by_name([text_role, user_role, dataclasses.replace(HANDLE_ROLE, column="user_id")])
    chooser.choose_by_content([text_role])


def has_author_name(names: Iterable[str]) -> bool:
    """Return whether one of the source `names` says that its column holds the author."""
    return any(role.rank_name(name) is not None for name in names for role in (USER_ROLE, HANDLE_ROLE))


def _record_author_ambiguity(chooser: ColumnChooser) -> None:
    """Record the columns of plain words or given names that may hold the author, if their names are uninformative."""
    role = UNNAMED_USER_ROLE
    if not chooser.is_empty(role.column, *role.filled_by) or role.column in chooser.ambiguities:
        return
    candidates = chooser.find_columns(role, may_be_users_or_categories)
    if names := list(filter(_is_uninformative_name, candidates)):
        chooser.ambiguities[role.column] = (role.description, names)


def _is_uninformative_name(name: str) -> bool:
    """Return whether the source name `name` does not describe its values, as `c`, `_c0` and `Column 2` do not."""
    words = split_column_name(name)
    return all(word in _UNINFORMATIVE_WORDS or (len(word) == 1 and word.isascii()) for word in words)


def _choose_geotag(chooser: ColumnChooser) -> None:
    has_axis = not (chooser.is_empty("lat") and chooser.is_empty("lon"))
    if has_axis or chooser.is_empty(*GEOTAG_COLUMNS):
        chooser.choose_by_name([LATITUDE_ROLE, LONGITUDE_ROLE])
    if not has_axis and len(chooser.choices.keys() & {"lat", "lon"}) == 1:  # `Länge` alone is a length
        for column in ("lat", "lon"):
            chooser.choices.pop(column, None)
            chooser.mapping.pop(column, None)
    chooser.choose_by_name([GEOTAG_ROLE])
    chooser.choose_by_content([GEOTAG_ROLE])
    if not chooser.is_empty(*GEOTAG_COLUMNS) or chooser.ambiguities.keys() & GEOTAG_COLUMNS:
        return
    # Two anonymous numbers do not say which is the latitude. Scores are small, and so are not degrees.
    names = chooser.find_columns(LATITUDE_ROLE, may_be_degrees)
    magnitudes = {name: median(abs(parse_degrees(value)) for value in chooser.get_values(name)) for name in names}
    names = [name for name in names if magnitudes[name] > 1]
    names.sort(key=lambda name: (magnitudes[name] > 90, "x" in split_column_name(name)))  # latitude first
    if len(names) >= 2 and max(magnitudes.values()) > 10:
        for role in (LATITUDE_ROLE, LONGITUDE_ROLE):
            chooser.ambiguities[role.column] = (role.description, names)


def _inherit_wrapper_profile(chooser: ColumnChooser) -> None:
    """Take the author from the wrapper of posts that name none, as in `{"user": "ann", "posts": [...]}`."""
    prefix = f"{WRAPPER}."
    if not chooser.is_empty(*USER_COLUMNS, "name") or prefix + LIST_KEY not in chooser.header:
        return
    if not _COMMENT_LISTS.isdisjoint(chooser.get_values(prefix + LIST_KEY)):  # others wrote these
        return
    wrapper_header = [name.removeprefix(prefix) for name in chooser.header if name.startswith(prefix)]
    source_names = chooser.column_spec.map_source_names(wrapper_header)
    if source_names.keys().isdisjoint(USER_COLUMNS):
        return
    for column in ("user_id", "user_id_str", "handle", "name", "location", "description"):
        if column in source_names and chooser.is_empty(column):
            chooser.assign(column, prefix + source_names[column])


def _separate_display_names(chooser: ColumnChooser) -> None:
    """Keep a display name, which many people share, from serving as a user id."""
    mapping = chooser.mapping
    overrides = chooser.column_spec.name_overrides
    id_column = next((column for column in USER_COLUMNS if column in mapping), None)
    if id_column is None:
        _use_name_as_author(chooser)
        return
    name = mapping[id_column]
    if id_column in overrides or not {"id", "uid", "did", "userid"}.isdisjoint(split_column_name(name)):
        return
    if any(re.match(SERIALIZED_OBJECT_PATTERN, value) for value in chooser.get_values(name)):
        return
    other_handles = [other for other in chooser.header if other != name and HANDLE_ROLE.rank_name(other) is not None]
    if id_column == "user_id" and "handle" in mapping:
        other_handles.insert(0, mapping["handle"])
    for handle_name in other_handles:
        if _is_better_id(chooser, handle_name, name):
            chooser.assign("handle", handle_name)
            chooser.assign("name", name)
            if id_column == "user_id":
                chooser.choices["user_id"] = NO_COLUMN
            return
    key_name = _find_account_key(chooser)
    if key_name:
        values = chooser.get_values(name)
        is_shared = _measure_conflicts(chooser, name, key_name) > 0 or (values and not has_handles(values))
    else:  # people move, so only a name that is no handle, or whose rows mostly disagree, is split by location
        is_name = split_column_name(name)[-1:] == ("name",) and "screen" not in split_column_name(name)
        is_shared = "location" in mapping and _measure_conflicts(chooser, name, mapping["location"]) > 0.5
        is_shared = is_shared and (is_name or not has_handles(chooser.get_values(name)))
    if is_shared:
        _assign_ambiguous_name(chooser, name)


def _use_name_as_author(chooser: ColumnChooser) -> None:
    name = chooser.mapping.get("name")
    if not name or not chooser.is_empty(*USER_COLUMNS) or chooser.is_empty("text", "full_text"):
        return
    values = chooser.get_values(name)
    if not values or ("id" in chooser.mapping and len(set(values)) == len(values)):  # `id` then identifies people
        return
    if has_handles(values) and not _find_account_key(chooser):
        location = chooser.mapping.get("location")
        if not location or _measure_conflicts(chooser, name, location) <= 0.5:
            chooser.assign("handle", name)
            return
    _assign_ambiguous_name(chooser, name)


def _assign_ambiguous_name(chooser: ColumnChooser, name: str) -> None:
    chooser.assign("ambiguous_name", name)
    if key_name := _find_account_key(chooser):
        chooser.assign("account_key", key_name)


def _find_account_key(chooser: ColumnChooser) -> str | None:
    """Return the column with the creation time of the account, and not of the post."""
    for name in chooser.list_unused(ACCOUNT_KEY_ROLE):
        is_of_account = not {"user", "author", "account", "join", "joined"}.isdisjoint(split_column_name(name))
        if is_of_account and ACCOUNT_KEY_ROLE.rank_name(name) is not None:
            return name
    return None


def _is_better_id(chooser: ColumnChooser, handle_name: str, name: str) -> bool:
    """Return whether `handle_name` holds the handles of people whose display names are in `name`."""
    handles = chooser.get_values(handle_name)
    names = chooser.get_values(name)
    if not handles or not names or not has_handles(handles) or measure_share(str.isdecimal, names) > 0.5:
        return False
    if not has_handles(names) or (has_at_handles(handles) and "name" in split_column_name(name)):
        return True
    is_opaque_id = measure_share(re.compile(r"\d").search, names) > 0.9  # its handle may have been renamed
    return not is_opaque_id and _measure_conflicts(chooser, name, handle_name) > 0


def _measure_conflicts(chooser: ColumnChooser, name: str, other_name: str) -> float:
    """Return the fraction of the repeated values of the column `name` that have several values in `other_name`."""
    others_by_value: dict[str, list[str]] = {}
    for value, other_value in zip(*chooser.get_sample([name, other_name]), strict=True):
        if value and other_value:
            others_by_value.setdefault(value, []).append(other_value.casefold())
    conflicts = [len(set(others)) > 1 for others in others_by_value.values() if len(others) > 1]
    return sum(conflicts) / max(len(conflicts), 1)
