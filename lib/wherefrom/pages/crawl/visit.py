"""Fetch a few pages of one site, one request at a time."""

import heapq
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

import msgspec

from wherefrom.pages.crawl.downloads import Response, download_url
from wherefrom.pages.crawl.robots import RobotsRules, fetch_robots
from wherefrom.pages.crawl.warc_records import build_response_record
from wherefrom.pages.features.hosts import parse_host
from wherefrom.pages.features.html import parse_html
from wherefrom.pages.features.licences import pop_licence
from wherefrom.pages.features.limits import UnusablePageError
from wherefrom.pages.fetch.journal import FetchJournal
from wherefrom.pages.fetch.network import REDIRECT_STATUSES, GuardedNetwork, RequestError
from wherefrom.pages.fetch.rate_limiting import RateLimiter, parse_retry_after
from wherefrom.pages.fetch.urls import get_origin, get_page_key, normalize_web_url
from wherefrom.runtime.settings_schema import CrawlSettings

STORED_OUTCOME = "stored"
REDIRECT_OUTCOME = "redirect"
SEED_RANK = 0
LICENSED_LINK_RANK = 1
OTHER_LINK_RANK = 2
_MAX_REQUESTS_PER_PAGE = 6  # ends the visit to a site that returns only errors or redirects
_MAX_RETRIES = 2
_BACKOFF_FACTOR = 5  # multiplies the delay after a 429 with no Retry-After
_MAX_PARSED_LINKS = 2000
_MAX_INTERNAL_LINKS = 20
_MAX_EXTERNAL_LINKS = 200
_NON_HTML_EXTENSION_PATTERN = re.compile(
    r"\.(jpe?g|png|gif|svg|webp|ico|pdf|zip|gz|mp[34]|avi|mov|css|js|xml|docx?|xlsx?|pptx?|exe)$", re.I
)


class QueuedUrl(NamedTuple):
    """A URL to fetch. Ascending order is priority order.

    Attributes:
        rank: `SEED_RANK`, `LICENSED_LINK_RANK` for a link on a licensed page, or `OTHER_LINK_RANK`.
        depth: The number of links followed from a seed.
        redirects: The number of redirects followed since the last link.
        url: The normalized URL.
        site: The site of `url`.
    """

    rank: int
    depth: int
    redirects: int
    url: str
    site: str


class FetchResult(msgspec.Struct):
    """The journal entry of one URL. The JSON keys are pinned, because a restarted run reads them.

    Attributes:
        url: The requested URL.
        site: The site of `url`.
        outcome: `STORED_OUTCOME`, `REDIRECT_OUTCOME`, or the reason for a failure.
        internal_urls: The targets of links or of a redirect, on the same site.
        external_urls: The targets on other sites, one for each site.
        is_licensed: Whether the page has a Creative Commons licence with a country.
        warc_record: The compressed WARC record of a stored page.
    """

    url: str = msgspec.field(name="url")
    site: str = msgspec.field(name="site")
    outcome: str = msgspec.field(name="outcome")
    internal_urls: list[str] = msgspec.field(default_factory=list, name="inner")
    external_urls: list[str] = msgspec.field(default_factory=list, name="outer")
    is_licensed: bool = msgspec.field(default=False, name="is_licensed")
    warc_record: bytes = msgspec.field(default=b"", name="record")


@dataclass
class SiteVisit:
    """The crawl of one site. URLs in the journal are not fetched again, so a killed visit can be replayed.

    Attributes:
        site: The site to visit.
        settings: The `crawl` section of the settings.
        network: The client to send requests with.
        limiter: The rate limiter of this site.
        journal: Receives each new result.
        previous_results: The results of earlier attempts, by URL.
        outlinks: Receives the links to other sites.
    """

    site: str
    settings: CrawlSettings
    network: GuardedNetwork
    limiter: RateLimiter
    journal: FetchJournal
    previous_results: Mapping[str, FetchResult]
    outlinks: list[QueuedUrl]
    _robots_by_origin: dict[str, RobotsRules | str] = field(default_factory=dict)

    async def run(self, start_urls: list[QueuedUrl], max_pages: int) -> None:
        """Fetch `start_urls` and the internal links found, in priority order, until `max_pages` are stored."""
        queue = sorted(start_urls)  # a sorted list is a heap
        seen_page_keys = {get_page_key(queued_url.url) for queued_url in start_urls}
        requested_urls: set[str] = set()
        max_requests = _MAX_REQUESTS_PER_PAGE * self.settings.pages_per_site
        stored_count = 0
        while queue and stored_count < max_pages and len(requested_urls) < max_requests:
            queued_url = heapq.heappop(queue)
            if queued_url.url in requested_urls:
                continue
            requested_urls.add(queued_url.url)
            result = self.previous_results.get(queued_url.url)
            if result is None:
                result = await self._fetch_url(queued_url)
                self.journal.add(result)
            if result.outcome == STORED_OUTCOME:
                stored_count += 1
            for link in _list_next_urls(queued_url, result):
                if link.depth > self.settings.max_depth:
                    break
                if link.site != self.site:
                    self.outlinks.append(link)
                elif link.redirects or get_page_key(link.url) not in seen_page_keys:
                    seen_page_keys.add(get_page_key(link.url))
                    heapq.heappush(queue, link)

    async def _fetch_url(self, queued_url: QueuedUrl) -> FetchResult:
        url = queued_url.url
        try:
            robots = await self._get_robots(get_origin(url))
            if robots == "connection_failed" and _is_http_seed(queued_url):  # port 80 may be closed
                https_url = url.replace("http:", "https:", 1)
                return self._build_result(url, REDIRECT_OUTCOME, [https_url])
            if isinstance(robots, str):
                raise RequestError(robots)
            if not robots.can_fetch(url):
                raise RequestError("robots_disallow")
            response = await self._download_with_retries(url, html_only=True)
            if response.status in REDIRECT_STATUSES:
                return self._build_redirect_result(queued_url, response)
            if not 200 <= response.status < 300:
                raise RequestError(f"http_{response.status}")
            return self._build_page_result(url, response)
        except (RequestError, UnusablePageError) as error:
            return FetchResult(url, self.site, outcome=error.args[0])

    async def _get_robots(self, origin: str) -> RobotsRules | str:
        """Return the cached rules of `origin`, or the reason why none of its URLs may be fetched."""
        if origin not in self._robots_by_origin:
            try:
                rules = await fetch_robots(origin, partial(self._download_with_retries, html_only=False))
                if rules.crawl_delay > self.settings.max_wait_seconds:
                    raise RequestError("asked_to_wait")
                self._robots_by_origin[origin] = rules
                self.limiter.delay = max(self.limiter.delay, rules.crawl_delay)
            except RequestError as error:
                self._robots_by_origin[origin] = error.reason
        return self._robots_by_origin[origin]

    async def _download_with_retries(self, url: str, html_only: bool) -> Response:
        for _ in range(_MAX_RETRIES + 1):
            if self.limiter.requested_delay > self.settings.max_wait_seconds:
                raise RequestError("asked_to_wait")
            await self.limiter.wait()
            try:
                response = await download_url(self.network, url, self.settings.max_body_bytes, html_only)
            finally:
                self.limiter.start_pause()
            retry_after = parse_retry_after(response.headers.get("Retry-After"))
            backoff = _BACKOFF_FACTOR * self.limiter.delay if response.status == 429 else 0
            self.limiter.start_pause(retry_after or backoff)
            should_retry = response.status == 429 or (response.status == 503 and retry_after is not None)
            if not should_retry:
                break
        return response

    def _build_redirect_result(self, queued_url: QueuedUrl, response: Response) -> FetchResult:
        if queued_url.redirects >= self.settings.max_redirects:
            raise RequestError("too_many_redirects")
        if not response.location:
            raise RequestError("bad_redirect")
        return self._build_result(queued_url.url, REDIRECT_OUTCOME, [response.location])

    def _build_page_result(self, url: str, response: Response) -> FetchResult:
        tree, html = parse_html(response.body, response.headers.get("Content-Type"))
        licence = pop_licence(tree, html)
        base_url = url
        if base_element := tree.select_one("head base[href]"):
            base_url = normalize_web_url(base_element.attr("href") or "", url) or url
        anchors = islice(tree.iter_elements("a"), _MAX_PARSED_LINKS)
        link_urls = _resolve_links([anchor.attr("href") for anchor in anchors], base_url)

        result = self._build_result(url, STORED_OUTCOME, link_urls)
        result.is_licensed = licence.country is not None
        result.warc_record = build_response_record(url, response.exchange)
        return result

    def _build_result(self, url: str, outcome: str, target_urls: list[str]) -> FetchResult:
        """Prefer short targets: front pages and sections have short URLs, and calendars and searches long ones."""
        internal_urls = []
        url_by_external_site: dict[str, str] = {}
        for target_url in sorted(target_urls, key=len):
            host = parse_host(get_origin(target_url))
            if not host:
                continue
            if host.site == self.site:
                internal_urls.append(target_url)
            else:
                url_by_external_site.setdefault(host.site, target_url)
        external_urls = list(url_by_external_site.values())
        return FetchResult(
            url, self.site, outcome, internal_urls[:_MAX_INTERNAL_LINKS], external_urls[:_MAX_EXTERNAL_LINKS]
        )


def _is_http_seed(queued_url: QueuedUrl) -> bool:
    is_seed = queued_url.rank == SEED_RANK and queued_url.depth == 0 and queued_url.redirects == 0
    return is_seed and queued_url.url.startswith("http:")


def _resolve_links(hrefs: list[str | None], base_url: str) -> list[str]:
    """Return the distinct normalized URLs of the `hrefs` that may lead to another HTML page, in order."""
    urls = []
    for href in dict.fromkeys(hrefs):
        if not href or href[0] == "#" or _NON_HTML_EXTENSION_PATTERN.search(href):
            continue
        if url := normalize_web_url(href, base_url):
            urls.append(url)
    return list(dict.fromkeys(urls))


def _list_next_urls(queued_url: QueuedUrl, result: FetchResult) -> list[QueuedUrl]:
    """Return the targets of `result`. A link increments the depth, and a redirect increments the redirect count."""
    if result.outcome == STORED_OUTCOME:
        rank = LICENSED_LINK_RANK if result.is_licensed else OTHER_LINK_RANK
        template = queued_url._replace(rank=rank, depth=queued_url.depth + 1, redirects=0)
    else:
        template = queued_url._replace(redirects=queued_url.redirects + 1)
    next_urls = [template._replace(url=url) for url in result.internal_urls]
    for url in result.external_urls:
        if host := parse_host(get_origin(url)):
            next_urls.append(template._replace(url=url, site=host.site))
    return next_urls
