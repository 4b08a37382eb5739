"""A broad crawl from seed URLs to WARC files, which obeys robots.txt and rate limits."""
