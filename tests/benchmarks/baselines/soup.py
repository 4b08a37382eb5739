"""The page features with warcio and BeautifulSoup under Spark, as cc-pyspark does it: soup.py ARCHIVES OUTPUT

It leaves out scoring, so it does less than wherefrom.
"""

import os
import sys
from pathlib import Path

from bs4 import BeautifulSoup
from pyspark.sql import SparkSession
from resiliparse.parse.lang import detect_fast
from warcio import ArchiveIterator

from wherefrom.pages.features.declarations import normalize_charset, normalize_language_tags, parse_content_type_charset
from wherefrom.pages.features.hosts import parse_host
from wherefrom.pages.features.licences import parse_licence_url


def extract_features(path):
    with open(path, "rb") as file:
        for record in ArchiveIterator(file):
            if record.rec_type == "response" and "html" in record.http_headers.get_header("Content-Type", ""):
                soup, url = BeautifulSoup(record.content_stream().read(), "lxml"), record.rec_headers["WARC-Target-URI"]
                root, metas = soup.html or {}, soup.find_all("meta")
                declared = {meta.get("http-equiv", meta.get("name", "")).lower(): meta.get("content") for meta in metas}
                links = (link["href"] for link in soup.find_all("a", href=True) if "creativecommons" in link["href"])
                yield (
                    url,
                    parse_host(url).tld,
                    next((parse_licence_url(link).country for link in links), None),
                    detect_fast(soup.get_text(" ", strip=True))[0],
                    *map(
                        normalize_language_tags,
                        (root.get("lang"), root.get("xml:lang"), declared.get("content-language")),
                    ),
                    normalize_language_tags(record.http_headers.get_header("Content-Language")),
                    next((normalize_charset(meta["charset"]) for meta in metas if meta.has_attr("charset")), ""),
                    parse_content_type_charset(record.http_headers.get_header("Content-Type")),
                )


names = "url tld licence_country language lang xml_lang"
names += " content_language_html content_language_http charset_html charset_http"
os.environ["PYSPARK_PYTHON"] = sys.executable
spark, paths = SparkSession.builder.getOrCreate(), list(map(str, Path(sys.argv[1]).iterdir()))
rows = spark.sparkContext.parallelize(paths, len(paths)).flatMap(extract_features)
spark.createDataFrame(rows, ", ".join(f"{name} string" for name in names.split())).write.parquet(
    sys.argv[2], "overwrite"
)
