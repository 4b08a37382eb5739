"""The towns in which training users wrote a term. Cells are too coarse for a suburb's name or a local club."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from wherefrom.geo.grid import Grid, build_indicator_matrix
from wherefrom.geo.places import load_places
from wherefrom.geo.sphere import Floats
from wherefrom.geo.words import Ints
from wherefrom.modeling.sparse import select_top_k
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.signals.evidence import Evidence, TownWeightEvidence
from wherefrom.tweets.pooled.signals.term_signal import TermSignal
from wherefrom.tweets.pooled.signals.vocabulary import HashedVocabulary
from wherefrom.tweets.pooled.spatial.prior import SpatialPrior

_PARAMETERS = HYPERPARAMETERS.term_locations


@dataclass(frozen=True)
class TermLocations:
    """weight(term, town) = locality(term) · the share of the term's users who are in the town.

    A term's locality is the probability that two of its users share a cell, minus that of any two users.

    Attributes:
        vocabulary: The terms that have a weight.
        weights: The weights, of shape (n_terms, n_towns).
    """

    vocabulary: HashedVocabulary
    weights: csr_array

    @classmethod
    def fit(cls, counts: csr_array, towns: Ints, grid: Grid, min_users: int, min_town_users: int = 1) -> Self:
        """Return the fitted model.

        Args:
            counts: Term counts of shape (n_users, n_buckets).
            towns: The town of each user, of shape (n_users,).
            grid: The cells by which locality is measured.
            min_users: The user frequency that a term needs.
            min_town_users: The users that a term needs in a town to have a weight there.
        """
        vocabulary, user_frequencies = HashedVocabulary.select_most_frequent(counts, _PARAMETERS.max_terms, min_users)
        user_towns = build_indicator_matrix(towns, len(grid.cell_of_town))
        town_users = (vocabulary.select_columns(counts).sign().T @ user_towns).tocsr()

        same_cell_pairs = (town_users @ grid.town_cell_matrix).power(2).sum(axis=1) - user_frequencies
        same_cell_rates = (same_cell_pairs / user_frequencies + _PARAMETERS.locality_offset) / user_frequencies
        baseline_rate = (np.bincount(grid.cell_of_town[towns]) ** 2).sum() / len(towns) ** 2
        locality = np.maximum(same_cell_rates - baseline_rate, 0)

        weights = town_users  # scaled in place
        weights.data[weights.data < min_town_users] = 0
        weights.data *= np.repeat(locality / (user_frequencies + _PARAMETERS.pseudo_count), np.diff(weights.indptr))
        weights.data[weights.data < _PARAMETERS.min_weight] = 0
        weights = select_top_k(weights, _PARAMETERS.max_towns_per_term)
        has_weights = np.diff(weights.indptr) > 0
        return cls(HashedVocabulary(vocabulary.buckets[has_weights]), weights[has_weights].sorted_indices())

    def score(self, counts: csr_array) -> csr_array:
        """Return the summed weights of each user's distinct terms, with shape (n_users, n_towns).

        Args:
            counts: Term counts of shape (n_users, n_buckets).
        """
        return self.vocabulary.select_columns(counts).sign() @ self.weights

    def to_table(self) -> pa.Table:
        """Return a row for each weight, with its town as a GeoNames id."""
        entries = self.weights.tocoo()
        town_ids = load_places().geonames_id[entries.col]
        return pa.table({"bucket": self.vocabulary.buckets[entries.row], "town": town_ids, "weight": entries.data})


@dataclass(frozen=True)
class TermLocationSignal(TermSignal[TermLocations]):
    """Scores towns with `TermLocations`.

    Attributes:
        min_users: The user frequency that a term needs.
    """

    min_users: int

    def fit(self, inputs: csr_array, towns: Ints, grid: Grid) -> TermLocations:
        return TermLocations.fit(inputs, towns, grid, self.min_users)

    def load(self, table: pa.Table, grid: Grid) -> TermLocations:
        places = load_places()
        towns = places.find_towns_by_id(table["town"].to_numpy())
        is_in_gazetteer = towns >= 0
        table = table.filter(is_in_gazetteer)
        buckets, terms = np.unique(table["bucket"].to_numpy(), return_inverse=True)
        shape = (len(buckets), len(places.town_vectors))
        weights = csr_array((table["weight"].to_numpy(), (terms, towns[is_in_gazetteer])), shape)
        return TermLocations(HashedVocabulary(buckets), weights)

    def build_evidence(self, scores: csr_array, prior: SpatialPrior) -> Evidence:
        return TownWeightEvidence(scores, prior)

    def score_term_support(self, model: TermLocations, terms: Ints, towns: Ints, prior: SpatialPrior) -> Floats:
        town_cell_matrix = prior.grid.town_cell_matrix
        cell_weights = model.weights[terms] @ town_cell_matrix
        return cell_weights.multiply(town_cell_matrix[towns]).sum(axis=1)
