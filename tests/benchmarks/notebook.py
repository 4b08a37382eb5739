"""The Python API on a caller's own session: notebook.py classic|connect POSTS PAGES, both in Parquet"""

import json
import os
import sys
import time

from pyspark.sql import SparkSession

from wherefrom.pages import api as pages
from wherefrom.tweets import api as tweets

os.environ["PYSPARK_PYTHON"] = sys.executable
builder = SparkSession.builder.config("spark.driver.memory", "2g")
spark = (builder.remote("local[*]") if sys.argv[1] == "connect" else builder).getOrCreate()
posts, html = map(spark.read.parquet, sys.argv[2:])
calls = {
    "cbd-knn": lambda: tweets.fit(posts, "cbd-knn").predict(posts),
    "pooled": lambda: tweets.fit(posts).predict(posts),
    "pages": lambda: pages.builtin(spark).predict(html),
}
seconds = {}
for name, call in calls.items():
    started = time.monotonic()
    call().write.format("noop").mode("append").save()
    seconds[name] = round(time.monotonic() - started, 1)
    spark.catalog.clearCache()
print(json.dumps(seconds))
