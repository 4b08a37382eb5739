"""A user's program for any kind of session: `api_program.py URL INPUTS [serverless]`.

It writes its models and `predictions.json` to the working directory.
"""

import json
import sys
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from wherefrom import Workspace, load_settings, pages, tweets

SETTINGS = load_settings(overrides=["tweets.clusters=6", "pages.min_class_size=1"])


def collect_json_rows(frame):
    return sorted(json.dumps(row.asDict(recursive=True), default=str) for row in frame.collect())


def compute_predictions(spark, input_directory, tweet_methods, page_methods):
    """Return the predictions of each method after save and load and, with "pooled", of the built-in model."""
    predictions = {}
    with Workspace(spark) as workspace:
        users = tweets.read(workspace, f"{input_directory}/posts.jsonl")
        features = pages.read(workspace, f"{input_directory}/pages.warc.gz")
        products = [("tweets", tweets, users, tweet_methods), ("pages", pages, features, page_methods)]
        for product, api, table, methods in products:
            for method in methods:
                model_directory = f"{product}-{method}-10:00"  # relative, and Hadoop rejects the colon
                api.fit(table, method, SETTINGS).save(model_directory)
                model = api.load(spark, model_directory)
                predictions[model_directory] = collect_json_rows(model.predict(table))
            if "pooled" in methods:
                predictions[product] = collect_json_rows(api.builtin(spark).predict(table))
    return predictions


def simulate_serverless_platform():
    """Make caching, checkpoints, configuration changes and Spark ML's estimators raise an error."""
    from pyspark.ml import Estimator
    from pyspark.sql.connect.conf import RuntimeConf
    from pyspark.sql.connect.dataframe import DataFrame

    def raise_not_supported(*_, **__):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS]")

    for name in ("persist", "cache", "unpersist", "checkpoint", "localCheckpoint"):
        setattr(DataFrame, name, raise_not_supported)
    RuntimeConf.set = RuntimeConf.unset = Estimator.fit = raise_not_supported


def main():
    url, input_directory, *serverless = sys.argv[1:]
    spark = SparkSession.builder.remote(url).getOrCreate()
    if serverless:
        simulate_serverless_platform()
        predictions = compute_predictions(spark, input_directory, ["pooled"], ["pooled"])
    else:
        predictions = compute_predictions(spark, input_directory, ["cbd-knn"], ["hnb"])
    Path("predictions.json").write_text(json.dumps(predictions))


if __name__ == "__main__":
    main()
