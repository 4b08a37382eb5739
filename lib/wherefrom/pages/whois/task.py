"""The executor's side of a lookup round: send the pending queries of one partition, and journal the results."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

import msgspec
import pyarrow as pa

from wherefrom.pages.fetch.journal import FetchJournal
from wherefrom.pages.fetch.network import ClientOptions, GuardedNetwork
from wherefrom.pages.fetch.rate_limiting import RateLimiter
from wherefrom.pages.whois.queries import RegistryServer, get_query_host
from wherefrom.pages.whois.registrant import WhoisStatus
from wherefrom.runtime.settings_schema import WhoisSettings
from wherefrom.runtime.storage.filesystems import FileSystemConfig

_MAX_CONCURRENT_SERVERS = 100


class LookupResult(msgspec.Struct):
    """The state of one lookup, and its journal entry. The JSON keys are pinned, because a restarted run reads them.

    Attributes:
        domain: A registered domain or an IP address.
        country: The registrant's country code, if it is known.
        status: A value of `WhoisStatus`.
        reason: The reason to count if the status is `FAILED`.
        next_query: The RDAP URL or `whois://` server to query next, or None if the lookup is complete.
    """

    domain: str = msgspec.field(name="domain")
    country: str | None = msgspec.field(name="country")
    status: str = msgspec.field(name="status")
    reason: str | None = msgspec.field(default=None, name="reason")
    next_query: str | None = msgspec.field(default=None, name="query")

    def merge(self, newer: "LookupResult") -> "LookupResult":
        """Return `newer`, the result of `next_query`, with this status if its own is less informative.

        A registrar that has no record of a domain does not invalidate the registry's record.
        """
        is_uninformative = newer.status in (WhoisStatus.NOT_FOUND, WhoisStatus.NO_COUNTRY)
        if is_uninformative and self.status != WhoisStatus.FAILED:
            return msgspec.structs.replace(newer, status=self.status)
        return newer


# The fields of LookupResult, and the host of `next_query`.
RESULT_SCHEMA = ", ".join(f"{name} string" for name in (*LookupResult.__struct_fields__, "server"))


def build_result_batch(results: list[LookupResult]) -> pa.RecordBatch:
    """Return `results` as a batch of `RESULT_SCHEMA`."""
    columns = {}
    for name in LookupResult.__struct_fields__:
        columns[name] = pa.array([getattr(result, name) for result in results], pa.string())
    servers = [get_query_host(result.next_query) if result.next_query else None for result in results]
    columns["server"] = pa.array(servers, pa.string())
    return pa.record_batch(columns)


@dataclass(frozen=True)
class LookupRound:
    """The parameters that all tasks of a round share.

    Attributes:
        settings: The `whois` section of the settings.
        client_options: The options of the network client.
        deadline: The Unix time after which no request starts.
        journal_directory: The journal of this round, which all its tasks share.
        filesystem_config: The file system of `journal_directory`.
    """

    settings: WhoisSettings
    client_options: ClientOptions
    deadline: float
    journal_directory: str
    filesystem_config: FileSystemConfig

    def run_task(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yield the rows of `batches`, which have `RESULT_SCHEMA`, after one more query for each that has a server."""
        pending_by_server = defaultdict(list)
        for batch in batches:
            yield batch.filter(batch["server"].is_null())
            for row in batch.filter(batch["server"].is_valid()).to_pylist():
                server = row.pop("server")
                pending_by_server[server].append(LookupResult(**row))
        results = []
        if pending_by_server:
            results = asyncio.run(self._query_servers(pending_by_server))
        yield build_result_batch(results)

    async def _query_servers(self, pending_by_server: dict[str, list[LookupResult]]) -> list[LookupResult]:
        pending_domains: set[str] = set()
        for queue in pending_by_server.values():
            pending_domains.update(lookup.domain for lookup in queue)
        pending_queues = iter(pending_by_server.values())  # shared by the workers
        results: list[LookupResult] = []

        async def run_worker(network: GuardedNetwork, journal: FetchJournal) -> None:
            for queue in pending_queues:
                limiter = RateLimiter(self.settings.delay_seconds, self.deadline)
                limiter.start_pause()  # the previous round may just have queried this server
                server = RegistryServer(network, self.settings, limiter)
                for lookup in sorted(queue, key=attrgetter("domain")):
                    result = previous_results.get(lookup.domain)
                    if result is None:
                        result = await _send_next_query(server, lookup, journal)
                    results.append(lookup.merge(result))

        with FetchJournal(self.journal_directory, self.filesystem_config) as journal:
            entries = journal.read(LookupResult)
            previous_results = {entry.domain: entry for entry in entries if entry.domain in pending_domains}
            async with GuardedNetwork(self.client_options, self.settings.timeout_seconds) as network:
                workers = [run_worker(network, journal) for _ in range(_MAX_CONCURRENT_SERVERS)]
                await asyncio.gather(*workers)
        return results


async def _send_next_query(server: RegistryServer, lookup: LookupResult, journal: FetchJournal) -> LookupResult:
    """Return the result of `lookup.next_query`. A failure is not journaled, so that a restarted run retries it."""
    reply, reason = await server.query(lookup.domain, lookup.next_query or "")
    result = LookupResult(lookup.domain, reply.country, reply.status.value, reason, reply.referral)
    if reply.status is not WhoisStatus.FAILED or reply.referral:
        journal.add(result)
    return result
