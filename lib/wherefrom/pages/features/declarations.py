"""Normalization of the language tags and character sets that a page declares."""

import codecs
import re
from functools import cache, lru_cache

from babel import Locale
from babel.core import get_global

_LANGUAGE_TAG = re.compile(r"([a-z]{2,20})((?:-[a-z0-9]{2,8}){0,3})")  # the language, then its subtags
_CHARSET_PARAMETER = re.compile(r"""charset\s*=\s*["']?\s*([\w.:-]+)""", re.I)
_MIME_NAME_BY_CODEC = {"ascii": "us-ascii", "shift-jis": "shift_jis"}
_MAX_DECLARATION_LENGTH = 200


@lru_cache(1 << 12)
def normalize_language_tags(declaration: str | None) -> str:
    """Return the valid language tags in lower case, sorted and comma-separated, or "" if there is none.

    Args:
        declaration: An attribute or header value. `en_US` and `EN-us` give `en-us`; `it; de fr` gives `de,fr,it`.
    """
    text = (declaration or "")[:_MAX_DECLARATION_LENGTH]
    text = text.lower().replace("_", "-")
    tags = set()
    for item in re.split(r"[,;\s]+", text):
        tag = item.strip("\"'\\").partition(".")[0]  # a POSIX locale ends in `.UTF-8`
        match = _LANGUAGE_TAG.fullmatch(tag)
        if not match:
            continue
        language = _load_language_codes().get(match[1])
        if language:
            tags.add(language + match[2])
    return ",".join(sorted(tags))


@lru_cache(1 << 12)
def normalize_charset(name: str | None) -> str:
    """Return the preferred MIME name of the character set `name` in lower case, or "" if `name` is malformed."""
    name = (name or "").strip("\"'\\; \t\r\n").lower()
    if not re.fullmatch(r"[a-z][a-z0-9_.:-]{1,39}", name):
        return ""
    try:
        codec = codecs.lookup(name.removeprefix("x-"))
    except LookupError:
        return name
    name = re.sub(r"^cp(?=125\d|874)", "windows-", codec.name)
    name = re.sub(r"^iso(?=\d)", "iso-", name)
    name = name.replace("_", "-")
    return _MIME_NAME_BY_CODEC.get(name, name)


def parse_content_type_charset(content_type: str | None) -> str:
    """Return the normalized `charset` parameter of the header value `content_type`, or "" if it has none."""
    match = _CHARSET_PARAMETER.search((content_type or "")[:_MAX_DECLARATION_LENGTH])
    return normalize_charset(match[1]) if match else ""


@cache
def _load_language_codes() -> dict[str, str]:
    """Return each language's shortest code, keyed by each of its codes and by its English name."""
    name_by_code = {code: name for code, name in Locale("en").languages.items() if code != "und" and "_" not in code}
    code_by_name = {name.lower(): code for code, name in name_by_code.items()}
    code_by_alias = {alias: locale.partition("_")[0] for alias, locale in get_global("language_aliases").items()}
    canonical_codes = {code: code for code in name_by_code}
    return code_by_name | code_by_alias | canonical_codes
