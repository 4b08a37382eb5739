"""Fetch and parse robots.txt as RFC 9309 specifies."""

import re
from collections.abc import Awaitable, Callable

from protego import Protego

from wherefrom.pages.crawl.downloads import Response
from wherefrom.pages.fetch.network import PRODUCT_TOKEN, REDIRECT_STATUSES, RequestError

_MAX_REDIRECTS = 5
_MAX_PARSED_BYTES = 512 << 10
_USER_AGENT_PATTERN = re.compile(r"\s*user[- ]?agent[\s:]+(\*?[\w-]*)", re.I)
# Includes the misspellings that Protego accepts.
_RULE_PATTERN = re.compile(r"\s*(allow|dis{1,2}al{1,2}ow|diasllow|disallaw)([\s:]|$)", re.I)
_CRAWL_DELAY_PATTERN = re.compile(r"\s*crawl[- ]delay[\s:]", re.I)


class RobotsRules:
    """The rules of the groups that name `PRODUCT_TOKEN`, or else the rules for `*`.

    Args:
        text: The content of robots.txt. The default allows everything.

    Attributes:
        crawl_delay: The requested number of seconds between requests, or 0.
    """

    def __init__(self, text: str = "") -> None:
        # Protego ends a list of user agents at any other record, which section 2.2.4 forbids.
        self._rules = _parse_records(text, _USER_AGENT_PATTERN, _RULE_PATTERN)
        # Crawl-delay is not in the RFC. It applies to the user agents listed directly above it.
        rules_with_delays = _parse_records(text, _USER_AGENT_PATTERN, _RULE_PATTERN, _CRAWL_DELAY_PATTERN)
        self.crawl_delay = float(rules_with_delays.crawl_delay(PRODUCT_TOKEN) or 0)

    def can_fetch(self, url: str) -> bool:
        """Return whether the rules allow a request for `url`."""
        return bool(self._rules.can_fetch(url, PRODUCT_TOKEN))


async def fetch_robots(origin: str, download: Callable[[str], Awaitable[Response]]) -> RobotsRules:
    """Return the rules of an origin. A 4xx status other than 429 means that there are none.

    Args:
        origin: The scheme, host and port.
        download: Returns the response for a URL.

    Raises:
        RequestError: The status is 5xx or 429, or there is no response. The origin must then not be crawled.
    """
    url = f"{origin}/robots.txt"
    for _ in range(_MAX_REDIRECTS + 1):
        response = await download(url)
        if response.status >= 500 or response.status == 429:
            raise RequestError("robots_unavailable")
        if response.status not in REDIRECT_STATUSES or not response.location:
            text = response.body[:_MAX_PARSED_BYTES].decode("utf-8-sig", errors="replace")
            return RobotsRules(text)
        url = response.location
    return RobotsRules()


def _parse_records(text: str, *patterns: re.Pattern[str]) -> Protego:
    """Return the parse of only those lines of `text` that match one of `patterns`."""
    lines = []
    for line in text.splitlines():
        if any(pattern.match(line) for pattern in patterns):
            lines.append(_normalize_user_agent(line))
    return Protego.parse("\n".join(lines))


def _normalize_user_agent(line: str) -> str:
    """Force an exact match: Protego would apply a group for `where`, and ignore one for `wherefrom/1.0`."""
    match = _USER_AGENT_PATTERN.match(line)
    if match is None:
        return line
    token = match[1].lower()
    if token not in ("*", PRODUCT_TOKEN):
        token = "other"
    return f"User-agent: {token}"
