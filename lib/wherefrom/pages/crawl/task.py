"""The executor's side of the crawl. A task visits its sites, and converts its journal to a WARC file."""

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from wherefrom.pages.crawl.frontier import QUEUED_URL_SCHEMA
from wherefrom.pages.crawl.visit import STORED_OUTCOME, FetchResult, QueuedUrl, SiteVisit
from wherefrom.pages.crawl.warc_records import build_warcinfo_record
from wherefrom.pages.fetch.journal import FetchJournal
from wherefrom.pages.fetch.network import ClientOptions, GuardedNetwork
from wherefrom.pages.fetch.rate_limiting import DeadlineExceededError, RateLimiter
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings_schema import CrawlSettings
from wherefrom.runtime.storage.filesystems import FileSystemConfig

OUTLINKS_TABLE = "urls"


class TaskAssignment(NamedTuple):
    """The work of one task in one round.

    Attributes:
        task_index: The index of the task, which is part of its file names.
        sites: The start URLs of each site.
    """

    task_index: int
    sites: list[list[QueuedUrl]]


@dataclass(frozen=True)
class CrawlRound:
    """The parameters that all tasks of a round share.

    Attributes:
        settings: The `crawl` section of the settings.
        client_options: The options of the network client.
        deadline: The Unix time after which no request starts.
        max_pages_per_site: The limit on the pages stored from one site.
        number: The number of the round, from 1.
        scratch_directory: The directory of the journals and of `OUTLINKS_TABLE`.
        output_directory: The directory of the WARC files.
        filesystem_config: The file system of both directories.
    """

    settings: CrawlSettings
    client_options: ClientOptions
    deadline: float
    max_pages_per_site: int
    number: int
    scratch_directory: str
    output_directory: str
    filesystem_config: FileSystemConfig

    def run_task(self, assignment: TaskAssignment) -> tuple[Tally, int]:
        """Visit the sites of `assignment`, and return the record counts and the number of sites with a stored page."""
        task_name = f"{self.number:04}-{assignment.task_index:04}"
        with FetchJournal(f"{self.scratch_directory}/journal/{task_name}", self.filesystem_config) as journal:
            outlinks = asyncio.run(self._visit_sites(assignment.sites, journal))
            self._write_outlinks(f"{task_name}.parquet", outlinks)
            return self._write_warc(f"part-{task_name}.warc.gz", journal.read(FetchResult))

    async def _visit_sites(self, sites: list[list[QueuedUrl]], journal: FetchJournal) -> list[QueuedUrl]:
        """Visit `crawl.concurrency` sites at a time, and return their links to other sites."""
        previous_results = _read_previous_results(journal)
        pending_sites = iter(sites)  # shared by the workers
        outlinks: list[QueuedUrl] = []

        async def run_worker(network: GuardedNetwork) -> None:
            for start_urls in pending_sites:
                visit = SiteVisit(
                    site=start_urls[0].site,
                    settings=self.settings,
                    network=network,
                    limiter=RateLimiter(self.settings.delay_seconds, self.deadline),
                    journal=journal,
                    previous_results=previous_results,
                    outlinks=outlinks,
                )
                with suppress(DeadlineExceededError):
                    await visit.run(start_urls, self.max_pages_per_site)

        async with GuardedNetwork(self.client_options, self.settings.timeout_seconds) as network:
            workers = [run_worker(network) for _ in range(self.settings.concurrency)]
            await asyncio.gather(*workers)
        return outlinks

    def _write_outlinks(self, file_name: str, outlinks: list[QueuedUrl]) -> None:
        filesystem, scratch_directory = self.filesystem_config.resolve(self.scratch_directory)
        table = pa.Table.from_pylist([outlink._asdict() for outlink in outlinks], QUEUED_URL_SCHEMA)
        pq.write_table(table, f"{scratch_directory}/{OUTLINKS_TABLE}/{file_name}", filesystem=filesystem)

    def _write_warc(self, file_name: str, results: Iterator[FetchResult]) -> tuple[Tally, int]:
        """Return the record counts and the number of sites written. With no page, no file is output."""
        filesystem, scratch_directory = self.filesystem_config.resolve(self.scratch_directory)
        _, output_directory = self.filesystem_config.resolve(self.output_directory)
        temporary_path = f"{scratch_directory}/{uuid.uuid4().hex}"
        counts = Tally()
        sites = set()
        with filesystem.open_output_stream(temporary_path) as warc_file:
            warc_file.write(build_warcinfo_record(file_name, self.client_options.user_agent))
            for result in results:
                if result.outcome == STORED_OUTCOME:
                    warc_file.write(result.warc_record)
                    counts.add_used(1)
                    sites.add(result.site)
                else:
                    counts.add_skipped(result.outcome)
        if counts.used:
            filesystem.move(temporary_path, f"{output_directory}/{file_name}")
        return counts, len(sites)


def _read_previous_results(journal: FetchJournal) -> dict[str, FetchResult]:
    """Return the entries of `journal` by URL, without their WARC records, to save memory."""
    results = {}
    for result in journal.read(FetchResult):
        result.warc_record = b""
        results[result.url] = result
    return results
