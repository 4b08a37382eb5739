"""URL normalization. A normalized URL is printable ASCII, so it cannot inject a line into a request or a record."""

import re
from functools import lru_cache
from ipaddress import ip_address

from yarl import URL

MAX_URL_LENGTH = 2000
# The last label starts with a letter: a number would be parsed as an IPv4 address in a legacy notation.
_HOST_NAME_PATTERN = re.compile(r"(?=.{1,253}\Z)(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9-]{0,62}")
_PRINTABLE_ASCII_PATTERN = re.compile(r"[!-~]+")
_TRACKING_PARAMETER_PATTERN = re.compile(
    r"(?<=[?&;])(?:(?:jsessionid|phpsessid|aspsessionid\w*|session_?id|sessid|cfid|cftoken|utm_\w+|fbclid|gclid)"
    r"=[^&;?]*|(?:sid|s|session)=\w{16,})(?:&|(?=[;?]|$))",
    re.I,
)


@lru_cache(1 << 12)
def is_ip_address(host: str) -> bool:
    """Return whether `host` is an IPv4 or IPv6 address with no zone id."""
    try:
        ip_address(host)
    except ValueError:
        return False
    return "%" not in host


def is_host(text: str) -> bool:
    """Return whether all of `text` is a lower-case ASCII host name or an IP address."""
    return bool(_HOST_NAME_PATTERN.fullmatch(text)) or is_ip_address(text)


def normalize_web_url(text: str, base: str | None = None) -> str | None:
    """Return an absolute http or https URL with no credentials and no fragment, or None if there is none.

    Args:
        text: An absolute or relative URL.
        base: The normalized URL against which a relative URL is resolved.
    """
    if len(text) > MAX_URL_LENGTH:
        return None
    try:
        url = URL(text.strip())
        if base and not url.scheme:
            url = URL(base, encoded=True).join(url)
        host = (url.raw_host or "").removesuffix(".")
        if url.scheme not in ("http", "https") or not is_host(host):
            return None
        port_suffix = "" if url.is_default_port() else f":{url.port}"
    except ValueError:
        return None
    if ":" in host:
        host = f"[{host}]"
    path_and_query = url.raw_path_qs or "/"
    normalized_url = f"{url.scheme}://{host}{port_suffix}{path_and_query}"
    if len(normalized_url) > MAX_URL_LENGTH or not _PRINTABLE_ASCII_PATTERN.fullmatch(normalized_url):
        return None
    return normalized_url


def get_origin(url: str) -> str:
    """Return the scheme, host and port of `url`, a result of `normalize_web_url`."""
    path_start = url.index("/", len("https://"))
    return url[:path_start]


def get_page_key(url: str) -> str:
    """Return a key for `url` that ignores its scheme, session id and tracking parameters."""
    key = url.partition("://")[2]
    key = _TRACKING_PARAMETER_PATTERN.sub("", key)
    return key.replace(";?", "?").rstrip("?&;")
