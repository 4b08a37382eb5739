"""K-means on the training positions, as unit vectors so that the date line splits no cluster."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyspark.ml.clustering import KMeans
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.geo.sphere import Floats, compute_mean_point, compute_median_point, to_unit_vectors
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.spark.engine import cache_frame, collect_arrow
from wherefrom.runtime.spark.frames import take_deterministic_sample

MAX_CLUSTERED_USERS = 100_000


@dataclass(frozen=True)
class Clusters:
    """The result of K-means.

    Attributes:
        centres: Each cluster's centre as (x, y, z), of shape (n_clusters, 3).
        means: The mean (latitude, longitude) of each cluster's users, of shape (n_clusters, 2).
        medians: Their median (latitude, longitude), of shape (n_clusters, 2).
    """

    centres: Floats
    means: Floats
    medians: Floats

    def __len__(self) -> int:
        return len(self.centres)

    def assign(self, lat: ArrayLike, lon: ArrayLike) -> NDArray[np.intp]:
        """Return the index of the nearest cluster to each point. `lat` and `lon` have shape (n_points,)."""
        return _find_nearest_centres(self.centres, lat, lon)

    def get_points(self, method: str) -> Floats:
        """Return the (latitude, longitude) that `method` predicts for each cluster. cbd-knn falls back to these."""
        return self.means if method == "cbd-mean" else self.medians


@dataclass(frozen=True)
class PositionSample:
    """A deterministic sample of the training positions. Its order is fixed too, since Spark's K-means depends on it.

    Attributes:
        vectors: The cached sample, with the unit vectors in the column `features`.
        lat: The latitudes, of shape (n_users,).
        lon: The longitudes, of shape (n_users,).
    """

    vectors: DataFrame
    lat: Floats
    lon: Floats

    @classmethod
    def from_documents(cls, documents: DataFrame, seed: int) -> "PositionSample":
        """Return a sample of at most `MAX_CLUSTERED_USERS` positions.

        Args:
            documents: Geotagged rows, with `key`, `lat` and `lon`.
            seed: The random seed of the sample.
        """
        sample = take_deterministic_sample(documents.select("key", "lat", "lon"), "key", MAX_CLUSTERED_USERS, seed)
        lat = F.radians("lat")
        lon = F.radians("lon")
        unit_vector = array_to_vector(F.array(F.cos(lat) * F.cos(lon), F.cos(lat) * F.sin(lon), F.sin(lat)))
        vectors = cache_frame(sample.select("lat", "lon", unit_vector.alias("features")))
        table = collect_arrow(vectors.select("lat", "lon"))
        return cls(vectors, table["lat"].to_numpy(), table["lon"].to_numpy())

    @property
    def distinct_count(self) -> int:
        """The number of distinct positions in the sample."""
        return len(np.unique(self.lat + 1j * self.lon))

    def fit_clusters(self, cluster_count: int, seed: int) -> Clusters:
        """Return the K-means clusters of the sample, without the empty ones.

        Args:
            cluster_count: K, the number of clusters.
            seed: The random seed of K-means.

        Raises:
            UserError: The sample has fewer than `cluster_count` distinct positions.
        """
        if cluster_count > self.distinct_count:
            raise UserError(
                f"The geotagged users have {self.distinct_count} distinct positions, too few for {cluster_count} "
                f"clusters. Add users, or lower the number with `tweets.clusters={max(self.distinct_count // 2, 1)}`."
            )
        if cluster_count > 1:
            centres = np.array(KMeans(k=cluster_count, seed=seed).fit(self.vectors).clusterCenters())
        else:  # Spark ML requires K > 1
            centres = to_unit_vectors(*compute_mean_point(self.lat, self.lon))[None]
        labels = _find_nearest_centres(centres, self.lat, self.lon)
        used_labels = np.unique(labels)
        members = [(self.lat[labels == label], self.lon[labels == label]) for label in used_labels]
        return Clusters(
            centres=centres[used_labels],
            means=np.array([compute_mean_point(lat, lon) for lat, lon in members]),
            medians=np.array([compute_median_point(lat, lon) for lat, lon in members]),
        )


def _find_nearest_centres(centres: Floats, lat: ArrayLike, lon: ArrayLike) -> NDArray[np.intp]:
    # Minimizing |x - c|^2 over c is maximizing x . c - |c|^2 / 2.
    half_squared_norms = (centres**2).sum(axis=1) / 2
    return np.argmax(to_unit_vectors(lat, lon) @ centres.T - half_squared_norms, axis=1)
