"""Look up many names in rounds. All queries for a server go to one task, so its rate limit holds across executors."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.pages.fetch.network import ClientOptions
from wherefrom.pages.fetch.urls import is_ip_address
from wherefrom.pages.lookups.addresses import Delegations
from wherefrom.pages.whois.registrant import WhoisStatus
from wherefrom.pages.whois.registries import UNKNOWN_SERVER, Registries
from wherefrom.pages.whois.task import RESULT_SCHEMA, LookupResult, LookupRound, build_result_batch
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_stage
from wherefrom.runtime.spark.engine import broadcast_value, cache_frame, get_parallelism
from wherefrom.runtime.workspace import Workspace

WHOIS_TABLE_SCHEMA = "domain string, country string, status string, date date"
_MAX_ROUNDS = 4  # the registry, and up to three referrals or redirects
_MAX_TLDS = 5000
_TLD_PATTERN = r"^[^:]*?([a-z][^.:]*)$"  # does not match an IP address


def select_lookup_names(pages: DataFrame, delegations: Delegations | None) -> DataFrame:
    """Return the distinct names to look up, in the column `domain`: registered domains and IP addresses.

    Args:
        pages: Page features with the columns `domain` and `addresses`.
        delegations: The regional registries' address blocks. Addresses that they cover are excluded.
    """
    broadcast = broadcast_value(pages.sparkSession, delegations)

    def is_delegated(name: str) -> bool:
        return bool(broadcast.value and is_ip_address(name) and broadcast.value.look_up_country(name))

    addresses = F.coalesce("addresses", F.array())
    page_names = F.array_append(addresses, F.col("domain"))
    names = pages.select(F.explode(page_names).alias("domain")).dropna().distinct()
    # Marked nondeterministic so that Spark does not push the filter below `distinct`.
    is_delegated_udf = F.udf(is_delegated, "boolean").asNondeterministic()
    return names.where(~is_delegated_udf("domain"))


def look_up_names(
    workspace: Workspace, names: DataFrame, previous_table: DataFrame | None, allow_private: bool
) -> DataFrame:
    """Return a table of `WHOIS_TABLE_SCHEMA` with one row for each name in `names` or in `previous_table`.

    Args:
        workspace: The session and settings. It counts each name as used, as still fresh, or as failed with a reason.
        names: The result of `select_lookup_names`.
        previous_table: An earlier result, whose unexpired rows are not queried again.
        allow_private: Whether connections to non-public addresses are allowed.
    """
    if previous_table is None:
        previous_table = workspace.spark.createDataFrame([], WHOIS_TABLE_SCHEMA)
    today = datetime.now(UTC).date()
    expiry_date = today - timedelta(workspace.settings.whois.expiry_days)
    is_failure = F.col("status") == WhoisStatus.FAILED.value
    fresh_rows = previous_table.where(~is_failure).where(F.col("date") > expiry_date)
    pending_names = cache_frame(names.join(fresh_rows, "domain", "left_anti"))

    client_options = ClientOptions.from_settings(workspace.settings.crawl, allow_private)
    results = _run_rounds(workspace, pending_names, client_options)
    _count_results(results, workspace.counts)
    workspace.counts.add_skipped("still_fresh", names.count() - pending_names.count())
    new_table = results.select("domain", "country", "status", F.lit(today).alias("date"))
    return _merge_tables(new_table, previous_table)


def _run_rounds(workspace: Workspace, names: DataFrame, client_options: ClientOptions) -> DataFrame:
    """Return a row of `RESULT_SCHEMA` for each of `names`."""
    settings = workspace.settings.whois
    deadline = time.time() + 60 * settings.max_minutes
    tld_rows = names.select(F.regexp_extract("domain", _TLD_PATTERN, 1)).distinct().limit(_MAX_TLDS).collect()
    if not tld_rows:
        return workspace.spark.createDataFrame([], RESULT_SCHEMA)
    tlds = sorted(row[0] for row in tld_rows)
    with log_stage("find registries"):
        registries = asyncio.run(Registries.find(tlds, settings, client_options, deadline))

    results = names.mapInArrow(partial(_initialize_lookups, registries), RESULT_SCHEMA)
    for round_index in range(_MAX_ROUNDS):
        lookup_round = LookupRound(
            settings=settings,
            client_options=client_options,
            deadline=deadline,
            journal_directory=f"{workspace.scratch}/journal-{round_index}",
            filesystem_config=workspace.storage.get_filesystem_config(workspace.scratch),
        )
        partitioned = results.repartition(get_parallelism(workspace.spark), F.coalesce("server", "domain"))
        results = cache_frame(partitioned.mapInArrow(lookup_round.run_task, RESULT_SCHEMA))
        with log_stage("ask"):
            pending_count = results.where(F.col("server").isNotNull()).count()
        if not pending_count:
            break
    return results


def _initialize_lookups(registries: Registries, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        names = batch["domain"].to_pylist()
        yield build_result_batch([_initialize_lookup(registries, name) for name in names])


def _initialize_lookup(registries: Registries, name: str) -> LookupResult:
    """Return the state of `name` before its first query."""
    query = registries.get_first_query(name)
    if query is None:
        return LookupResult(name, None, WhoisStatus.NO_REGISTRY.value)
    next_query = None if query == UNKNOWN_SERVER else query
    return LookupResult(name, None, WhoisStatus.FAILED.value, "registry_unknown", next_query)


def _count_results(results: DataFrame, counts: Tally) -> None:
    failure_reason = F.when(F.col("status") == WhoisStatus.FAILED.value, F.col("reason"))
    for reason, row_count in results.groupBy(failure_reason).count().collect():
        if reason:
            counts.add_skipped(f"failed_{reason}", row_count)
        else:
            counts.add_used(row_count)


def _merge_tables(new_table: DataFrame, previous_table: DataFrame) -> DataFrame:
    """Return one row for each domain. An expired result beats a failure, and keeps its date so that it is retried."""
    new_rows = new_table.withColumn("is_new", F.lit(True))
    previous_rows = previous_table.withColumn("is_new", F.lit(False))
    is_success = F.col("status") != WhoisStatus.FAILED.value
    priority = F.struct(is_success, "date", "is_new")
    best_row = F.max_by(F.struct("country", "status", "date"), priority)
    merged = new_rows.unionByName(previous_rows).groupBy("domain").agg(best_row.alias("row"))
    return merged.select("domain", "row.*")
