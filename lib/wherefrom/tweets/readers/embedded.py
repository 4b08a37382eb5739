"""Find the copies of other posts and users that a record embeds, and remove them from its passthrough columns.

No platform's schema is assumed. Field names determine which values are identifiers and which fields hold copies.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from wherefrom.tweets.readers.user_names import parse_user_name

POST_PREFIX = "post:"
USER_PREFIX = "user:"
# Matches what differs between the aliases of one lower-case id. It is valid in Python and in Spark (Java).
ID_AFFIXES = (
    r"^(?:reddit:|mastodon:|u/|t[13]_|x(?=\d+$)|(?:tag|object):search\.twitter\.com,2005:|id:twitter\.com:)|/activity$"
)

_ID_AFFIXES = re.compile(ID_AFFIXES)
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_EMBEDDING_FIELD = re.compile(
    r"quot|retweet|reblog|repost|renote|boost|crosspost|repl(?:y|ie)|mention|referenc|includes|embed(?!ding)|pinned"
    r"|parent|ancestor|descendant|conversation|thread_id|facets|(?:^|_)(?:rt|qt|root|subject|card|urls|(?:out)?links"
    r"|to_user\w*|to_tweet\w*|to_post\w*|link_(?:id|title|author|url|permalink))(?:_|$)"
)
_METRIC_FIELD = re.compile(r"(?:public_metrics_)?(?:is_[a-z]+(?:_status)?|[a-z]+_count|num_[a-z]+)")
_ID_FIELD = re.compile(r"(?:^|_)(?:\w*ids?(?:_str)?|ur[il]s?|href|(?:out|perma)?links?|parent|object|reply_to)$")
_USER_FIELD = re.compile(
    r"(?:^|_)(?:(?:user|author|account|actor|owner|mention)s?(?:_?ids?(?:_str)?|_name)?|dids?|handles?|acct"
    r"|screen_?names?|usernames?|user_results_result_rest_id)$"
)
_PROFILE_FIELD = re.compile(r"(?:^|_)(?:user|author|account|actor|mention)s?_name$")
_VERSION_FIELD = re.compile(r"(?:^|_)edit_|initial_tweet|previous_counts")
_THREAD_FIELD = re.compile(r"(?:parent|link|conversation|thread|(?:in_)?reply_to(?:_status|_tweet)?)_id(?:_str)?")
_PLAIN_ID = re.compile(r"\w+")
_URL_FIELD = re.compile(r"(?:urls?|href|links?)(?:_https)?$")
_TEXT_FIELD = re.compile(r"(?:text|content|body)$")
_SERIALIZED_OBJECT = re.compile(r"\s*(?:[\[{]|\w+\()")
_SERIALIZED_FIELD = re.compile(r"""\b(\w{1,60})\\?['"]?\s?[:=]\s?\\?['"]?([^\s'"\\,()\[\]{}]+)""")
_LIST_ITEM = re.compile(r"""[^\s|,;'"\[\]()]+""")
_X_STATUS_URL = re.compile(r"(?:twitter|x)\.com/(\w+)/status(?:es)?/(\d+)")
_SHORT_NUMBER = re.compile(rf"{POST_PREFIX}\d{{1,9}}")
_MIN_COPIED_TEXT_LENGTH = 10
_MAX_CACHE_SIZE = 1 << 14


class Reference(NamedTuple):
    """A post or user that a record identifies.

    Attributes:
        identifier: The normalized id, after `POST_PREFIX` or `USER_PREFIX`.
        is_embedded: Whether it is in a field that `remove_embedded` removes.
    """

    identifier: str
    is_embedded: bool


def find_references(value: Any, path: str = "", is_embedded: bool = False) -> Iterator[Reference]:
    """Yield the posts and users that `value` identifies, at any depth and inside serialized objects.

    Args:
        value: Decoded JSON.
        path: The snake_case path of `value` in its record.
        is_embedded: Whether `value` is inside an embedded copy.
    """
    if isinstance(value, dict):
        for name, field in value.items():
            if field is not None:
                is_field_embedded = is_embedded or _is_embedding_field(name)
                yield from find_references(field, _join_path(path, name), is_field_embedded)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_references(item, path, is_embedded)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        for identifier in _parse_identifiers(path, str(value)):
            if is_embedded or not _SHORT_NUMBER.fullmatch(identifier):  # such as a row number or a category
                yield Reference(identifier, is_embedded)


def join_embedded_ids(record: Any) -> str | None:
    """Return the identifiers in the embedded copies of `record`, sorted and space-separated, or None."""
    identifiers = {reference.identifier for reference in find_references(record) if reference.is_embedded}
    return " ".join(sorted(identifiers)) or None


def find_passthrough_references(passthrough_json: str, row_ids: Iterable[str | None]) -> set[Reference]:
    """Return the references from a row's passthrough columns to other posts and users.

    Args:
        passthrough_json: The passthrough columns, as a JSON object.
        row_ids: The ids and handle of the row itself. They count only inside an embedded copy.
    """
    names = {normalize_id(row_id) for row_id in row_ids if row_id}
    names.update(*map(_LIST_ITEM.findall, names))
    names |= {name.partition("@")[0] for name in names}  # a Mastodon server omits its own host
    references = set(find_references(json.loads(passthrough_json, parse_float=str)))
    for prefix in (POST_PREFIX, USER_PREFIX):
        references -= {Reference(prefix + name, is_embedded=False) for name in names}
    return references


def remove_embedded(passthrough_json: str) -> str:
    """Return `passthrough_json` without its embedded copies, and without any string that repeats the text of one."""
    # Raw preserves the digits of a decimal, and NaN.
    columns = json.loads(passthrough_json, parse_float=msgspec.Raw, parse_constant=msgspec.Raw)
    copied_texts = {text for text in _find_embedded_texts(columns) if len(text) >= _MIN_COPIED_TEXT_LENGTH}
    thread_ids = {name: value for name, value in columns.items() if _is_thread_id(name, value)}
    redacted_columns = _remove_copies(columns, copied_texts) | thread_ids
    return msgspec.json.encode(redacted_columns).decode()


def normalize_id(name: str) -> str:
    """Return `name` in lower case and without `ID_AFFIXES`."""
    return _ID_AFFIXES.sub("", name.lower())


def _is_thread_id(name: str, value: Any) -> bool:
    """Return whether a column holds only the id of a reply's parent or root. A URI would also name its author."""
    is_plain_id = isinstance(value, int) or (isinstance(value, str) and bool(_PLAIN_ID.fullmatch(value)))
    return is_plain_id and bool(_THREAD_FIELD.fullmatch(_join_path("", name)))


def _remove_copies(value: Any, copied_texts: set[str]) -> Any:
    if isinstance(value, dict):
        return {
            name: _remove_copies(field, copied_texts) for name, field in value.items() if not _is_embedding_field(name)
        }
    if isinstance(value, list):
        return [_remove_copies(item, copied_texts) for item in value]
    if isinstance(value, str) and any(text in value for text in copied_texts):
        return None
    return value


def _find_embedded_texts(value: Any, name: str = "", is_embedded: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for field_name, field in value.items():
            is_field_embedded = is_embedded or _is_embedding_field(field_name)
            yield from _find_embedded_texts(field, field_name, is_field_embedded)
    elif isinstance(value, list):
        for item in value:
            yield from _find_embedded_texts(item, name, is_embedded)
    elif is_embedded and isinstance(value, str) and _TEXT_FIELD.search(name.lower()):
        yield value


def _parse_identifiers(path: str, text: str) -> Iterator[str]:
    """Yield the prefixed identifiers in `text`, which is the value of the field at `path`."""
    if _SERIALIZED_OBJECT.match(text):
        for name, field in _SERIALIZED_FIELD.findall(text):
            # The nesting is not parsed, so an id may be a post's or a user's.
            yield from _parse_identifiers(_join_path(path, name), field)
            if name in ("id", "id_str"):
                yield from _parse_identifiers("user_id", field)
    prefix = _classify_field(path)
    if not prefix:
        return
    for item in _LIST_ITEM.findall(text):
        if status_match := _X_STATUS_URL.search(item):
            yield USER_PREFIX + normalize_id(status_match[1])
            yield POST_PREFIX + status_match[2]
        elif item.startswith("at://"):
            yield USER_PREFIX + normalize_id(item.split("/")[2])
            yield POST_PREFIX + normalize_id(item)
        elif "://" in item:
            user_name = parse_user_name(item)
            names_user = user_name != item
            if names_user:
                yield USER_PREFIX + normalize_id(user_name)
            if names_user or not _URL_FIELD.search(path):  # any other URL is an image or an external page
                yield POST_PREFIX + normalize_id(item)
        else:
            yield prefix + normalize_id(parse_user_name(item))


@lru_cache(maxsize=_MAX_CACHE_SIZE)
def _classify_field(path: str) -> str | None:
    """Return the prefix of the identifiers in the field at `path`, or None if it holds none."""
    if _VERSION_FIELD.search(path):  # the ids of a post's own earlier versions are deleted too
        return None
    if _PROFILE_FIELD.search(path) and not _EMBEDDING_FIELD.search(path):  # the author's own display name
        return None
    if _USER_FIELD.search(path):
        return USER_PREFIX
    return POST_PREFIX if _ID_FIELD.search(path) else None


@lru_cache(maxsize=_MAX_CACHE_SIZE)
def _is_embedding_field(name: str) -> bool:
    """Return whether the field `name` holds a copy of another post or user, and not a count or flag."""
    snake_case_name = _join_path("", name)
    return bool(_EMBEDDING_FIELD.search(snake_case_name)) and not _METRIC_FIELD.fullmatch(snake_case_name)


@lru_cache(maxsize=_MAX_CACHE_SIZE)
def _join_path(path: str, name: str) -> str:
    """Return `path` and `name` as one snake_case name, so that nested and flattened fields are equal."""
    return _WORD_BOUNDARY.sub("_", f"{path}_{name}").strip("_").lower()
