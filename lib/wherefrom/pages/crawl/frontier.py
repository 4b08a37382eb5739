"""The order in which sites are visited: the seeds, then the sites that licensed pages link to, then the rest."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.pages.crawl.visit import SEED_RANK, QueuedUrl
from wherefrom.pages.features.hosts import parse_host
from wherefrom.pages.fetch.urls import get_origin, normalize_web_url
from wherefrom.pages.readers.table import URL_ALIASES, is_url
from wherefrom.runtime.readers.tables import POSITION, read_table
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.storage.sources import Source

# The columns are the fields of QueuedUrl.
QUEUED_URL_SCHEMA = pa.schema(
    [
        ("rank", pa.int32()),
        ("depth", pa.int32()),
        ("redirects", pa.int32()),
        ("url", pa.string()),
        ("site", pa.string()),
    ]
)


def read_seeds(settings: Settings, source: Source, tally: Tally) -> Iterator[pa.RecordBatch]:
    """Yield the seeds in a file as batches of `QUEUED_URL_SCHEMA`.

    Args:
        settings: The settings of the table reader.
        source: A list or table of URLs or domains.
        tally: Receives the counts of comments and invalid seeds.
    """
    column_aliases = {"url": [*URL_ALIASES.split(), "seed", "seeds", "urls", "domains"]}
    batches = read_table(
        source,
        tally,
        settings,
        column_aliases,
        required=["url"],
        headerless_columns=["url"],
        positions=True,
        is_headerless_row=is_url,
    )
    for batch in batches:
        texts = batch["url"].fill_null("").to_pylist()
        positions = batch[POSITION].to_pylist()
        rows = []
        for text, position in zip(texts, positions, strict=True):
            if seed := _parse_seed(text):
                rows.append(seed._asdict())
            elif text.startswith("#"):
                tally.add_skipped("comment")
            else:
                tally.add_rejected("bad_seed", position, text)
        yield pa.RecordBatch.from_pylist(rows, QUEUED_URL_SCHEMA)


def _parse_seed(text: str) -> QueuedUrl | None:
    if not (text.isprintable() and parse_host(text)):
        return None
    if "://" not in text:
        text = f"http://{text}"
    url = normalize_web_url(text)
    if url is None:
        return None
    host = parse_host(get_origin(url))
    if not host:
        return None
    return QueuedUrl(rank=SEED_RANK, depth=0, redirects=0, url=url, site=host.site)


def select_next_sites(
    queued_urls: DataFrame, visited_sites: DataFrame, max_sites: int, max_urls_per_site: int
) -> list[list[QueuedUrl]]:
    """Return one list of URLs for each site to visit next. Both the sites and their URLs are in priority order.

    Args:
        queued_urls: Rows of `QUEUED_URL_SCHEMA`.
        visited_sites: The sites to exclude, in the column `site`.
        max_sites: The limit on the number of lists.
        max_urls_per_site: The limit on the length of a list. The two limits bound what the driver collects.
    """
    unvisited_urls = queued_urls.join(visited_sites, "site", "left_anti").distinct()
    sorted_urls = F.sort_array(F.collect_list(F.struct(*QueuedUrl._fields)))
    top_urls = F.slice(sorted_urls, 1, max_urls_per_site)
    sites = unvisited_urls.groupBy("site").agg(top_urls.alias("urls"))
    first_url = F.col("urls")[0]
    ranked_sites = sites.orderBy(first_url["rank"], first_url["depth"], F.xxhash64("site"))
    rows = ranked_sites.limit(max_sites).collect()
    return [list(map(QueuedUrl._make, row["urls"])) for row in rows]
