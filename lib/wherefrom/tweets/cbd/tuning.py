"""The paper's grid search over K, cost and k. The features and each clustering are computed once."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain, product
from typing import NamedTuple

import msgspec
import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from wherefrom.geo.sphere import Floats, compute_haversine_km, to_coordinates, to_unit_vectors
from wherefrom.geo.utm import compute_utm_km
from wherefrom.runtime.run_log import log_stage
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.settings_schema import TuneSettings
from wherefrom.runtime.spark.engine import broadcast_value, cache_frame
from wherefrom.runtime.spark.frames import sample_by_key
from wherefrom.runtime.spark.ownership import use_temporary_tables
from wherefrom.tweets.cbd.clusters import Clusters, PositionSample
from wherefrom.tweets.cbd.model import TfidfDataset
from wherefrom.tweets.cbd.neighbours import find_nearest_neighbours
from wherefrom.tweets.cbd.svm import Svm, fit_with_liblinear
from wherefrom.tweets.cbd.vectors import unpack_vectors
from wherefrom.tweets.cbd.vocabulary import Vocabulary, fit_idf, select_text_columns

MAX_SAMPLE_CHARACTERS = 100_000_000
_REFINEMENT_FACTORS = (2 ** (1 / 2), 2 ** (1 / 4), 2 ** (1 / 8))


class GridPoint(NamedTuple):
    """One combination of hyperparameters, and its validation errors. The field names are output columns.

    Attributes:
        clusters: K, the number of clusters.
        cost: The weight of the SVM's hinge loss.
        neighbours: k, the number of neighbours.
        median_km: The median great-circle error.
        mean_km: The mean great-circle error.
        median_utm_km: The median error in the UTM projection.
        mean_utm_km: The mean error in the UTM projection.
    """

    clusters: int
    cost: float
    neighbours: int
    median_km: float
    mean_km: float
    median_utm_km: float
    mean_utm_km: float

    def apply_to(self, settings: Settings) -> Settings:
        """Return a copy of `settings` with the hyperparameters of this point."""
        tweet_settings = msgspec.structs.replace(
            settings.tweets, clusters=self.clusters, cost=self.cost, neighbours=self.neighbours
        )
        return msgspec.structs.replace(settings, tweets=tweet_settings)


@use_temporary_tables()
def search_grid(training: DataFrame, validation: DataFrame, method: str, settings: Settings) -> list[GridPoint]:
    """Return the evaluated points, in ascending order of `tune.objective`.

    Args:
        training: The geotagged documents to fit on.
        validation: The geotagged documents to evaluate on.
        method: The CBD variant.
        settings: The section `tune` defines the grid.
    """
    spark = training.sparkSession
    seed = settings.run.seed
    with log_stage("TF-IDF"):
        training = _sample_documents(training, settings.tune.max_users, seed)
        validation = _sample_documents(validation, settings.tune.max_users, seed)
        training_set, validation_set = _collect_datasets(training, validation, settings)
    positions = PositionSample.from_documents(training, seed)
    training_features = broadcast_value(spark, training_set.features)

    @cache
    def fit_clusters(cluster_count: int) -> Clusters:
        return positions.fit_clusters(cluster_count, seed)

    def evaluate_point(cluster_count: int, cost: float) -> list[GridPoint]:
        clusters = fit_clusters(cluster_count)
        labels = clusters.assign(training_set.lat, training_set.lon)
        svm = fit_with_liblinear(spark, training_features, labels, len(clusters), cost)
        predictions_by_k = _predict_for_each_k(
            training_set, validation_set.features, clusters, svm, method, settings.tune.max_neighbours
        )
        return [
            GridPoint(cluster_count, cost, k, *_compute_errors(predictions, validation_set))
            for k, predictions in enumerate(predictions_by_k, start=1)
        ]

    with log_stage("grid search"):
        max_clusters = min(settings.tune.max_clusters, positions.distinct_count)
        return run_search(evaluate_point, settings.tune, max_clusters)


def run_search(
    evaluate_point: Callable[[int, float], list[GridPoint]], options: TuneSettings, max_clusters: int
) -> list[GridPoint]:
    """Return the points of a full or a coarse-to-fine search, in ascending order of the objective.

    Args:
        evaluate_point: Takes K and the cost, and returns a point for each k.
        options: The costs, the objective and the kind of search.
        max_clusters: The largest K.
    """
    results: dict[tuple[int, float], list[GridPoint]] = {}

    def get_sort_key(point: GridPoint) -> tuple[float, GridPoint]:
        return np.nan_to_num(getattr(point, options.objective), nan=np.inf), point

    def extend_search(cluster_counts: Iterable[int], costs: Sequence[float]) -> list[GridPoint]:
        """Evaluate the new combinations, and return all points so far in order."""
        for cluster_count, cost in product(cluster_counts, costs):
            if 1 <= cluster_count <= max_clusters and (cluster_count, cost) not in results:
                results[cluster_count, cost] = evaluate_point(cluster_count, cost)
        return sorted(chain.from_iterable(results.values()), key=get_sort_key)

    all_costs = sorted(set(options.costs))
    if options.search == "full":
        return extend_search(range(1, max_clusters + 1), all_costs)
    powers_of_two = [2**exponent for exponent in range(max_clusters.bit_length())]
    median_cost = all_costs[len(all_costs) // 2]
    points = extend_search([*powers_of_two, max_clusters], [median_cost])
    coarse_costs = [*all_costs[:2], *all_costs[3::4]]
    points = extend_search([points[0].clusters], coarse_costs)
    for factor in _REFINEMENT_FACTORS:
        best = points[0]
        points = extend_search([round(best.clusters / factor), round(best.clusters * factor)], [best.cost])
    return points


def _sample_documents(documents: DataFrame, max_users: int, seed: int) -> DataFrame:
    """Return a cached sample within both `max_users` and `MAX_SAMPLE_CHARACTERS`."""
    mean_length = documents.agg(F.mean(F.length("text"))).collect()[0][0] or 0
    sample_size = min(max_users, int(MAX_SAMPLE_CHARACTERS / (mean_length + 1)) + 1)
    return cache_frame(sample_by_key(select_text_columns(documents), "key", sample_size, seed))


def _collect_datasets(
    training: DataFrame, validation: DataFrame, settings: Settings
) -> tuple[TfidfDataset, TfidfDataset]:
    vocabulary = Vocabulary.fit(training, settings.tweets.max_terms)
    training_counts = vocabulary.transform(training)
    validation_counts = vocabulary.transform(validation)
    training_idf = fit_idf(training_counts)
    training_set = TfidfDataset.collect(unpack_vectors(training_counts), training_idf)
    validation_idf = fit_idf(validation_counts) if settings.tweets.idf == "separate" else training_idf
    validation_set = TfidfDataset.collect(unpack_vectors(validation_counts), validation_idf)
    return training_set, validation_set


def _predict_for_each_k(
    training_set: TfidfDataset, queries: csr_array, clusters: Clusters, svm: Svm, method: str, max_neighbours: int
) -> list[Floats]:
    """Return an array of shape (n_queries, 2) for each k up to `max_neighbours`; only one unless for cbd-knn."""
    query_labels = svm.classify(queries)
    cluster_points = clusters.get_points(method)[query_labels]
    if method != "cbd-knn":
        return [cluster_points]

    candidate_labels = svm.classify(training_set.features)
    neighbour_vectors = np.zeros((len(query_labels), max_neighbours, 3))
    for cluster in np.intersect1d(query_labels, candidate_labels):
        query_rows = np.flatnonzero(query_labels == cluster)
        candidate_rows = np.flatnonzero(candidate_labels == cluster)
        candidates = training_set.features[candidate_rows]
        neighbours, similarities = find_nearest_neighbours(queries[query_rows], candidates, max_neighbours)
        neighbour_rows = candidate_rows[neighbours]
        vectors = to_unit_vectors(training_set.lat[neighbour_rows], training_set.lon[neighbour_rows])
        shares_term = (similarities > 0)[..., None]
        neighbour_vectors[query_rows, : neighbours.shape[1]] = np.where(shares_term, vectors, 0)

    predictions_by_k = []
    for vector_sums in np.moveaxis(neighbour_vectors.cumsum(axis=1), 1, 0):
        has_neighbour = vector_sums.any(axis=1, keepdims=True)
        mean_points = np.stack(to_coordinates(vector_sums), axis=1)
        predictions_by_k.append(np.where(has_neighbour, mean_points, cluster_points))
    return predictions_by_k


def _compute_errors(predictions: Floats, dataset: TfidfDataset) -> tuple[float, float, float, float]:
    """Return the median and the mean error on the sphere, then the same in the UTM projection."""
    lat, lon = predictions.T
    errors_km = compute_haversine_km(lat, lon, dataset.lat, dataset.lon)
    utm_errors_km = compute_utm_km(lat, lon, dataset.lat, dataset.lon)
    utm_errors_km = utm_errors_km[~np.isnan(utm_errors_km)]
    return *_compute_median_and_mean(errors_km), *_compute_median_and_mean(utm_errors_km)


def _compute_median_and_mean(values: Floats) -> tuple[float, float]:
    if not len(values):
        return np.nan, np.nan
    return float(np.median(values)), float(np.mean(values))
