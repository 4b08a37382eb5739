"""Hadoop's conventions for paths and settings, which every file system's client shares."""

import re
from collections.abc import Callable
from typing import Any

from wherefrom.runtime.errors import UserError

HadoopSettings = Callable[[str], str | None]  # returns the value of a setting, or None
ClientOptions = dict[str, Any]

_URL = re.compile(r"([a-zA-Z][\w+.-]*):(?://([^/]*)|(?=/))(.*)", re.DOTALL)


def split_path(path: str) -> tuple[str, str, str]:
    """Return the scheme, authority and inner path of `path`. The first two may be empty.

    As in Hadoop, `%`, `#` and `?` are literal characters.
    """
    match = _URL.fullmatch(path)
    if not match:
        return "", "", path
    scheme, authority, inner_path = match.groups()
    return scheme.lower(), authority or "", inner_path or "/"


def create_unsupported_setting_error(setting: str, remedy: str) -> UserError:
    """Return the error for a Hadoop `setting` that Python's client cannot apply, ending in `remedy`."""
    return UserError(f"Python's storage client does not support {setting}. {remedy}.")
