"""CBD's training as a plain Spark ML pipeline: spark_ml.py TRAIN TEST"""

import json
import sys
import time

import numpy as np
from pyspark.ml import Pipeline
from pyspark.ml.classification import LinearSVC, OneVsRest
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import IDF, CountVectorizer, Normalizer, RegexTokenizer, VectorAssembler
from pyspark.sql import SparkSession

from wherefrom.geo.sphere import compute_haversine_km

spark = SparkSession.builder.config("spark.sql.shuffle.partitions", 2).config("spark.driver.memory", "2g").getOrCreate()
train, test = (
    spark.read.csv(path, "user string, lat double, lon double, text string", sep="\t", quote="")
    for path in sys.argv[1:]
)
stages = [
    RegexTokenizer(inputCol="text", outputCol="tokens", pattern=r"[@#]?\w+|[^\w\s]+", gaps=False),
    CountVectorizer(inputCol="tokens", outputCol="counts", minDF=5),
    IDF(inputCol="counts", outputCol="weights"),
    Normalizer(inputCol="weights", outputCol="features"),
    VectorAssembler(inputCols=["lat", "lon"], outputCol="point"),
    KMeans(k=23, seed=0, featuresCol="point", predictionCol="label"),
]
features = Pipeline(stages=stages).fit(train.cache())
examples = features.transform(train).select("features", "label").cache()
solver = LinearSVC(regParam=1 / (6 * examples.count()), standardization=False)
start_time = time.monotonic()
svm = OneVsRest(classifier=solver, parallelism=2).fit(examples)
end_time = time.monotonic()

rows = np.array(svm.transform(features.transform(test)).select("lat", "lon", "prediction").collect())
km = compute_haversine_km(*rows[:, :2].T, *np.array(features.stages[-1].clusterCenters())[rows[:, 2].astype(int)].T)
print(
    json.dumps(
        {
            "svm_seconds": end_time - start_time,
            "scoring_seconds": time.monotonic() - end_time,
            "acc_161": (km <= 161).mean(),
        }
    )
)
