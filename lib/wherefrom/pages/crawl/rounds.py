"""The driver's side of the crawl. In each round it selects sites, and assigns each site to one task."""

import time
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom.pages.crawl.frontier import QUEUED_URL_SCHEMA, read_seeds, select_next_sites
from wherefrom.pages.crawl.task import OUTLINKS_TABLE, CrawlRound, TaskAssignment
from wherefrom.pages.crawl.visit import QueuedUrl
from wherefrom.pages.fetch.network import ClientOptions
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run import Run
from wherefrom.runtime.run_log import log_note, log_stage
from wherefrom.runtime.spark.engine import get_parallelism, run_tasks
from wherefrom.runtime.writers.models import load_table, save_arrays

_VISITED_TABLE = "visited"
_TASK_COUNT_PREFIX = "tasks-"


def run_crawl(run: Run, allow_private: bool) -> None:
    """Crawl from the seeds, and write WARC files. After a kill, it plans the same rounds and replays their journals.

    Args:
        run: The seed files, settings and output directory. It receives the record counts and metrics.
        allow_private: Whether connections to non-public addresses are allowed.

    Raises:
        UserError: No page could be fetched.
    """
    settings = run.settings.crawl
    deadline = time.time() + 60 * settings.max_minutes
    client_options = ClientOptions.from_settings(settings, allow_private)
    with run.count_separately() as seed_counts:
        seeds = run.ingest("seeds", run.inputs.files, partial(read_seeds, run.settings), QUEUED_URL_SCHEMA)
    run.counts.merge(seed_counts.copy_rejections())
    task_count = _persist_task_count(run)
    _clear_frontier(run)

    page_budget = settings.max_pages
    round_number = 0
    visited_site_count = 0
    while True:
        sites = _select_round_sites(run, seeds, page_budget)
        if not sites or page_budget <= 0 or time.time() > deadline:
            break
        round_number += 1
        crawl_round = CrawlRound(
            settings=settings,
            client_options=client_options,
            deadline=deadline,
            max_pages_per_site=min(settings.pages_per_site, page_budget // len(sites)),
            number=round_number,
            scratch_directory=run.scratch,
            output_directory=run.output_directory,
            filesystem_config=run.storage.get_filesystem_config(run.scratch),
        )
        page_budget -= _run_round(run, crawl_round, sites, task_count)
        visited_site_count += len(sites)

    _validate_has_pages(run.counts)
    if sites:
        limit_setting = "crawl.max_pages" if page_budget <= 0 else "crawl.max_minutes"
        log_note(f"The crawl stopped at {limit_setting}, with sites still to visit.")
    run.metrics |= {
        "pages": run.counts.used,
        "sites": visited_site_count,
        "rounds": round_number,
        "seeds": seed_counts.used,
    }


def _persist_task_count(run: Run) -> int:
    """Return the task count of the first attempt, which a restart must reuse because each task has a journal."""
    names = [entry.name for entry in run.storage.list_directory(run.scratch)]
    markers = [name for name in names if name.startswith(_TASK_COUNT_PREFIX)]
    task_count = int(markers[0].removeprefix(_TASK_COUNT_PREFIX)) if markers else get_parallelism(run.spark)
    marker_path = run.storage.join(run.scratch, f"{_TASK_COUNT_PREFIX}{task_count}")
    run.storage.write_bytes(marker_path, b"")
    return task_count


def _clear_frontier(run: Run) -> None:
    """Empty the tables of an earlier attempt. Replaying the journals fills them again."""
    for table_name in (OUTLINKS_TABLE, _VISITED_TABLE):
        directory = run.storage.join(run.scratch, table_name)
        run.storage.delete(directory)
        run.storage.make_directory(directory)


def _select_round_sites(run: Run, seeds: DataFrame, page_budget: int) -> list[list[QueuedUrl]]:
    settings = run.settings.crawl
    outlinks = load_table(run.spark, run.scratch, OUTLINKS_TABLE, from_arrow_schema(QUEUED_URL_SCHEMA))
    visited_sites = load_table(run.spark, run.scratch, _VISITED_TABLE, "site string")
    # With no budget left, one site is still selected, which shows that the crawl is incomplete.
    max_sites = max(min(page_budget, settings.sites_per_round), 1)
    return select_next_sites(seeds.unionByName(outlinks), visited_sites, max_sites, 2 * settings.pages_per_site)


def _run_round(run: Run, crawl_round: CrawlRound, sites: list[list[QueuedUrl]], task_count: int) -> int:
    """Visit `sites`, and return the page budget used: one for each page, and one for each site with no page."""
    assignments = [TaskAssignment(index, sites[index::task_count]) for index in range(min(task_count, len(sites)))]
    page_count = 0
    empty_site_count = len(sites)
    with log_stage("fetch"):
        for task_counts, nonempty_site_count in run_tasks(run.spark, crawl_round.run_task, assignments):
            run.counts.merge(task_counts)
            page_count += task_counts.used
            empty_site_count -= nonempty_site_count
    visited_sites = pa.table({"site": [site_urls[0].site for site_urls in sites]})
    save_arrays(run.spark, run.scratch, _VISITED_TABLE, visited_sites, part=crawl_round.number)
    return page_count + empty_site_count


def _validate_has_pages(counts: Tally) -> None:
    if counts.used:
        return
    reasons = counts.format_reasons() or "the time limit was reached"
    remedy = "Check the seeds"
    if "private_address" in counts.skipped:
        remedy = "Pass `allow_private=True` to crawl your own network"
    raise UserError(f"No page could be fetched: {reasons}. {remedy}.")
