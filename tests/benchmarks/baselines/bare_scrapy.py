"""A broad crawl with Scrapy alone, one process a core, storing nothing: bare_scrapy.py SEEDS

Every host is a loopback address of the benchmark's own server.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from scrapy import Spider
from scrapy.crawler import CrawlerProcess


class BroadSpider(Spider):
    name = "broad"

    def parse(self, response):
        yield from response.follow_all(css="a")


def run_crawl(seeds):
    from scrapy.resolver import dnscache

    settings = {"ROBOTSTXT_OBEY": True, "CONCURRENT_REQUESTS": 32, "LOG_ENABLED": False, "TELNETCONSOLE_ENABLED": False}
    process = CrawlerProcess(
        settings | {"DOWNLOAD_DELAY": 0, "COOKIES_ENABLED": False, "HTTPPROXY_ENABLED": False, "DNSCACHE_SIZE": 100_000}
    )
    dnscache.limit = 100_000
    dnscache.update({seed.split("/")[2].partition(":")[0]: "127.0.1.1" for seed in seeds})  # avoids DNS queries
    crawler = process.create_crawler(BroadSpider)
    process.crawl(crawler, start_urls=seeds)
    process.start()
    return crawler.stats.get_value("response_received_count") - crawler.stats.get_value("robotstxt/response_count")


if __name__ == "__main__":
    seeds, cores = Path(sys.argv[1]).read_text().split(), os.cpu_count()
    with ProcessPoolExecutor(cores, max_tasks_per_child=1) as pool:
        print(sum(pool.map(run_crawl, [seeds[start::cores] for start in range(cores)])))
