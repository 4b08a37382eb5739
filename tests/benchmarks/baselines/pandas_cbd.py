"""cbd-knn from raw JSON with pandas and scikit-learn: pandas_cbd.py POSTS OUTPUT"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances_argmin
from sklearn.svm import LinearSVC

from wherefrom.geo.sphere import find_medoid, to_unit_vectors


def read_posts(path):
    with gzip.open(path) as lines:
        for tweet in map(json.loads, lines):
            lon, lat = (tweet["coordinates"] or {"coordinates": (None, None)})["coordinates"]
            yield tweet["id_str"], tweet["user"]["id_str"], tweet["text"], lat, lon


columns = ["id", "user_id", "text", "lat", "lon"]
posts = pd.concat(
    pd.DataFrame(read_posts(path), columns=columns) for path in Path(sys.argv[1]).iterdir()
).drop_duplicates("id")
texts = posts.groupby("user_id").text.agg("\n".join).str.replace(r"https?://\S+", " ", regex=True)
user_points = (
    posts.dropna()
    .groupby("user_id")[["lat", "lon"]]
    .apply(lambda user: find_medoid(user.lat.to_numpy(), user.lon.to_numpy()))
)
points = np.array(user_points.tolist())
query_texts = texts.drop(user_points.index)
del posts

vectorizer = TfidfVectorizer(
    token_pattern=r"[@#]?\w+|[^\w\s]+", sublinear_tf=True, max_features=500_000, dtype=np.float32
)
train = vectorizer.fit_transform(texts[user_points.index])
queries = vectorizer.transform(query_texts)
svm = LinearSVC(C=6, loss="hinge", tol=0.1).fit(
    train, KMeans(23, random_state=0).fit_predict(to_unit_vectors(*points.T))
)
train_cluster = svm.predict(train)
query_cluster = svm.predict(queries)
predictions = np.zeros((len(query_texts), 2))
for cluster in np.intersect1d(train_cluster, query_cluster):
    is_member = train_cluster == cluster
    is_query = query_cluster == cluster
    predictions[is_query] = points[is_member][
        pairwise_distances_argmin(queries[is_query], train[is_member], metric="cosine")
    ]
pd.DataFrame(predictions, query_texts.index, ["lat", "lon"]).reset_index().to_parquet(sys.argv[2])
