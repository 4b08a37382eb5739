"""A locator's predictions for batches of documents, as Arrow."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csr_array

from wherefrom.geo.grid import build_indicator_matrix
from wherefrom.geo.places import COUNTRY, REGION, load_places
from wherefrom.geo.sphere import NEAR_KM
from wherefrom.geo.words import Ints
from wherefrom.modeling.column_major import extract_large_entries
from wherefrom.tweets.distributions import drop_small_entries, pack_distributions
from wherefrom.tweets.pooled.batch import UserBatch, iter_user_batches
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.calibration import CalibratedEstimates
from wherefrom.tweets.pooled.inference.explanations import explain_predictions
from wherefrom.tweets.pooled.inference.locator import Locator, ViewPrediction, select_views
from wherefrom.tweets.pooled.inference.posterior import Posterior
from wherefrom.tweets.pooled.signals import SIGNALS
from wherefrom.tweets.pooled.signals.names import is_in_place
from wherefrom.tweets.pooled.signals.place_evidence import PlaceProbabilityEvidence
from wherefrom.tweets.pooled.spatial.levels import count_regions, get_area_level
from wherefrom.tweets.pooled.spatial.zones import Zones

_PROFILE_GROUPS = ("profile_location", "description")
_MIN_STATED_PROBABILITY = 0.3
# A smaller probability moves to the node that contains it, which bounds the size of a distribution.
_MIN_NODE_PROBABILITY = 5e-4
_MIN_COUNTRY_PROBABILITY = 1e-5


def get_prediction_schema(explain: bool) -> pa.Schema:
    """Return the schema of `predict_batches`, with the column `explanation` if `explain` is set."""
    fields = [("key", pa.string()), ("town", pa.int64())]
    fields += [(name, pa.float64()) for name in CalibratedEstimates._fields if name != "town"]
    if explain:
        fields.append(("explanation", pa.string()))
    fields += [("stated_place", pa.int64()), ("distribution", pa.binary())]
    return pa.schema(fields)


def predict_batches(
    locator: Locator,
    documents: Iterable[pa.RecordBatch],
    disabled_signal_groups: Collection[str],
    explain: bool,
    with_distributions: bool = True,
) -> Iterator[pa.RecordBatch]:
    """Yield a row for each document, grouped by view.

    Args:
        locator: The model.
        documents: Rows from `prepare_documents`.
        disabled_signal_groups: The groups of signals to exclude.
        explain: Whether to add the column `explanation`.
        with_distributions: If False, the column `distribution` is null.
    """
    schema = get_prediction_schema(explain)
    sorted_documents = (_sort_by_view(rows, disabled_signal_groups) for rows in documents)
    for batch in iter_user_batches(sorted_documents, HYPERPARAMETERS.text.max_predicted_chunk_users):
        for prediction in locator.locate(batch, disabled_signal_groups):
            columns = {"key": batch.rows["key"].take(prediction.rows), **prediction.calibrated._asdict()}
            if explain:
                columns["explanation"] = explain_predictions(locator, batch, prediction)
            columns["stated_place"] = _find_stated_places(prediction)
            columns["distribution"] = pa.nulls(len(prediction.rows), pa.binary())
            if with_distributions:
                columns["distribution"] = pack_distributions(_compress_posterior(prediction.posterior))
            yield pa.record_batch(columns, schema)


def build_town_shares(zones: Zones) -> csr_array:
    """Return each town's share of the prior of each place and of each of `zones`, with shape (n_nodes, n_towns)."""
    places = load_places()
    towns = np.arange(len(zones.zone_of_town))
    zone_nodes = len(places.kind) + zones.zone_of_town
    nodes = np.concatenate([towns, places.region_place[towns], places.country_place[towns], zone_nodes])
    has_node = nodes >= 0
    nodes = nodes[has_node]
    member_towns = np.tile(towns, 4)[has_node]
    priors = zones.town_prior[member_towns] + 1e-30
    shares = priors / np.bincount(nodes, priors)[nodes]
    return csr_array((shares, (nodes, member_towns)), (len(places.kind) + len(zones.prior), len(towns)))


def _sort_by_view(documents: pa.RecordBatch, disabled_signal_groups: Collection[str]) -> pa.RecordBatch:
    """Make the users of each view adjacent: a view in a chunk has a fixed cost, which is that of about 50 users."""
    views = select_views(UserBatch(documents), disabled_signal_groups)
    return documents.take(np.argsort(views, kind="stable"))


def _find_stated_places(prediction: ViewPrediction) -> Ints:
    """Return the finest place that each profile names and that contains or is near the predicted town, or -1."""
    place_count = len(load_places().kind)
    stated_places = np.full(len(prediction.rows), place_count)
    for key, evidence in prediction.evidence.signals.items():
        if isinstance(evidence, PlaceProbabilityEvidence) and SIGNALS[key.signal].group in _PROFILE_GROUPS:
            entries = evidence.scores.tocoo()
            is_stated = entries.data >= _MIN_STATED_PROBABILITY
            is_stated &= is_in_place(prediction.calibrated.town[entries.row], entries.col, NEAR_KM)
            np.minimum.at(stated_places, entries.row[is_stated], entries.col[is_stated])  # towns have the low indices
    return np.where(stated_places < place_count, stated_places, -1)


def _compress_posterior(posterior: Posterior) -> csr_array:
    """Return `posterior` over towns, regions, countries and zones, with shape (n_users, n_nodes)."""
    zones = posterior.candidates.zones
    areas = get_area_level(REGION)
    countries = get_area_level(COUNTRY)

    towns = drop_small_entries(posterior.town_probabilities, _MIN_NODE_PROBABILITY)
    small_towns = ((posterior.town_probabilities - towns) @ zones.town_zone_matrix).tocoo()
    zone_probabilities = posterior.residual_by_zone.copy(order="F")
    zone_probabilities[small_towns.row, small_towns.col] += small_towns.data
    large_zones = extract_large_entries(zone_probabilities, _MIN_NODE_PROBABILITY)

    area_probabilities = zone_probabilities @ zones.zone_area_matrices[REGION]
    # The remaining columns are the parts of countries that are in no region.
    regions = extract_large_entries(area_probabilities[:, : count_regions()], _MIN_NODE_PROBABILITY)

    country_probabilities = area_probabilities @ build_indicator_matrix(areas.country_of_area, countries.area_count)
    country_probabilities[country_probabilities < _MIN_COUNTRY_PROBABILITY] = 0
    nodes = sparse.hstack([towns, regions, csr_array(country_probabilities.astype(float)), large_zones], format="csr")
    return csr_array(nodes.multiply(1 / nodes.sum(axis=1)[:, None]))
