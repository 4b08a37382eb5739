"""A one-vs-rest linear SVM. Both solvers minimize `|w|^2 / 2 + cost * (sum of hinge losses)`."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml.classification import LinearSVC
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType
from scipy.sparse import csr_array

from wherefrom.modeling.tfidf import apply_tfidf
from wherefrom.runtime.spark.engine import BroadcastValue, cache_frame, get_parallelism, release_frames, run_tasks
from wherefrom.tweets.cbd.clusters import Clusters
from wherefrom.tweets.cbd.vectors import to_spark_vectors, unpack_matrix

_LIBLINEAR_TOLERANCE = 0.1  # liblinear's default for this solver
_MAX_SPARK_ITERATIONS = 300
_USERS_PER_PARTITION = 20_000


@dataclass(frozen=True)
class Svm:
    """A linear classifier: `argmax(features @ weights + intercepts)`.

    Attributes:
        weights: Of shape (n_terms, n_clusters).
        intercepts: Of shape (n_clusters,).
    """

    weights: NDArray[np.float32]
    intercepts: NDArray[np.float32]

    @classmethod
    def from_hyperplanes(cls, hyperplanes: list[NDArray[np.float32]]) -> "Svm":
        """Return the classifier that combines binary SVMs.

        Args:
            hyperplanes: For each cluster, its weights followed by its intercept, of shape (n_terms + 1,).
        """
        stacked = np.stack(hyperplanes, axis=1, dtype=np.float32)
        return cls(stacked[:-1], stacked[-1])

    def classify(self, features: csr_array) -> NDArray[np.intp]:
        """Return the cluster index of each row of `features`, which has shape (n_documents, n_terms)."""
        return np.argmax(features @ self.weights + self.intercepts, axis=1)


def fit_liblinear_hyperplane(features: csr_array, is_positive: NDArray[np.bool_], cost: float) -> NDArray[np.float32]:
    """Return the weights of one binary SVM followed by its intercept, with shape (n_terms + 1,).

    Args:
        features: TF-IDF vectors, of shape (n_documents, n_terms).
        is_positive: The binary labels, of shape (n_documents,). With only one class, the classifier is constant.
        cost: The weight of the hinge loss.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC as LiblinearSVC

    if is_positive.all() or not is_positive.any():
        intercept = 1 if is_positive.all() else -1
        return np.append(np.zeros(features.shape[1]), intercept).astype(np.float32)
    solver = LiblinearSVC(C=cost, loss="hinge", dual=True, tol=_LIBLINEAR_TOLERANCE, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        solver.fit(features, is_positive)
    return np.append(solver.coef_[0], solver.intercept_).astype(np.float32)


def fit_with_liblinear(
    spark: SparkSession, features: BroadcastValue[csr_array], labels: NDArray[np.intp], class_count: int, cost: float
) -> Svm:
    """Return an SVM fitted by liblinear. Each task holds the whole matrix and fits a subset of the classes.

    Args:
        spark: The session that runs the tasks.
        features: TF-IDF vectors, of shape (n_documents, n_terms).
        labels: The cluster index of each document, of shape (n_documents,).
        class_count: The number of clusters.
        cost: The weight of the hinge loss.
    """

    def fit_classes(classes: NDArray[np.intp]) -> list[NDArray[np.float32]]:
        return [fit_liblinear_hyperplane(features.value, labels == label, cost) for label in classes]

    task_count = min(class_count, get_parallelism(spark))
    classes_by_task = np.array_split(np.arange(class_count), task_count)
    hyperplanes_by_task = run_tasks(spark, fit_classes, classes_by_task)
    return Svm.from_hyperplanes(list(chain.from_iterable(hyperplanes_by_task)))


def fit_with_spark(documents: DataFrame, idf: NDArray[np.float64], clusters: Clusters, cost: float) -> Svm:
    """Return an SVM fitted by Spark ML's `LinearSVC`, for which the documents stay distributed.

    Args:
        documents: `key`, `lat`, `lon`, and term counts in `terms` and `values`.
        idf: The IDF, of shape (n_terms,).
        clusters: The clusters, which give each document its label.
        cost: The weight of the hinge loss.
    """
    examples = cache_frame(_build_examples(documents, idf, clusters))
    user_count = examples.count()
    # Floating-point sums depend on the row order, so the partitioning and the order are derived from the keys.
    partition_count = user_count // _USERS_PER_PARTITION + 1
    sorted_examples = cache_frame(examples.repartition(partition_count, "key").sortWithinPartitions("key"))
    solver = LinearSVC(regParam=1 / (cost * user_count), standardization=False, maxIter=_MAX_SPARK_ITERATIONS)
    hyperplanes = []
    for cluster in range(len(clusters)):
        label = (F.col("cluster") == cluster).cast("double").alias("label")
        model = solver.fit(sorted_examples.select("features", label))
        hyperplanes.append(np.append(model.coefficients.toArray(), model.intercept))
    release_frames(sorted_examples, examples)
    return Svm.from_hyperplanes(hyperplanes)


def _build_examples(documents: DataFrame, idf: NDArray[np.float64], clusters: Clusters) -> DataFrame:
    """Return `key`, `cluster` and the TF-IDF vector `features` of each document."""

    def label_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            labels = clusters.assign(batch["lat"].to_numpy(), batch["lon"].to_numpy())
            features = apply_tfidf(unpack_matrix(batch, len(idf)), idf)
            yield pa.record_batch({"key": batch["key"], "cluster": labels, "features": to_spark_vectors(features)})

    schema = StructType().add("key", "string").add("cluster", "long").add("features", VectorUDT())
    return documents.mapInArrow(label_batches, schema)
