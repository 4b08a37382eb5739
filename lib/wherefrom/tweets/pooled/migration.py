"""Load a pooled model of format 1. Its candidates were sites, the positions of training users, which become towns."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from wherefrom.geo.grid import Grid
from wherefrom.geo.places import load_places
from wherefrom.geo.sphere import to_coordinates
from wherefrom.geo.words import Ints
from wherefrom.runtime.writers.matrices import to_matrix
from wherefrom.tweets.pooled.graph.propagation import NEIGHBOUR_COLUMNS
from wherefrom.tweets.pooled.inference.calibration import Calibration
from wherefrom.tweets.pooled.inference.locator import PRIOR_SIGNAL, TRAINED_LAYER, Layer, Locator, View
from wherefrom.tweets.pooled.inference.ranker import LOG_SHARE_OF_ZONE, LOG_ZONE_PROBABILITY, Ranker, Weights
from wherefrom.tweets.pooled.serialization import TableLoader
from wherefrom.tweets.pooled.signals import SIGNALS
from wherefrom.tweets.pooled.signals.features import SignalKey
from wherefrom.tweets.pooled.signals.points import IdentityModel
from wherefrom.tweets.pooled.signals.toponym_features import TOPONYM_FEATURES
from wherefrom.tweets.pooled.spatial.prior import SpatialPrior, get_population_prior, smooth_town_counts

# Format 1 stores the weights of a name model as a list, in this order.
_NAME_FEATURES = [*list(TOPONYM_FEATURES)[:16], "log_writers_there", "log_writers_elsewhere", "any_writer_there"]
# The current name of each town feature of format 1.
_PRIOR_FEATURE_NAMES = {
    "region": "cell",
    "share": "share",
    "spot": "listed",
    "users": "users",
    "people": "people",
    "crowd": "rivals",
}
_SIGNAL_FEATURE_NAMES = {
    "near": "near",
    "around": "around",
    "region": "cell",
    "province": "in region",
    "country": "in country",
}
_PRIOR_KEY = SignalKey(TRAINED_LAYER, PRIOR_SIGNAL)


def migrate_format_1(description: Mapping[str, Any], load_table: TableLoader) -> Locator:
    """Return a locator with one layer that holds a model of format 1.

    Args:
        description: The model's description, as JSON values.
        load_table: Returns the model's table of a name.
    """
    places = load_places()
    sites = load_table("sites")
    centre_towns = places.find_nearest_towns(to_matrix(load_table("regions")["centre"], 3))
    centres = places.town_vectors[centre_towns]
    site_lat, site_lon = to_coordinates(to_matrix(sites["point"], 3))
    town_of_site = Grid(centres, np.zeros(0, np.intp)).snap_to_towns(site_lat, site_lon)
    # The weights were never fitted on a distant town, which would otherwise get all the evidence of the nearest cell.
    grid = Grid(centres, np.unique(town_of_site), is_bounded=True)
    user_counts = np.bincount(town_of_site, sites["users"].to_numpy(), len(places.town_vectors)).astype(float)
    prior = SpatialPrior(grid, user_counts, smooth_town_counts(user_counts, get_population_prior()))

    models = {}
    for name in description["signals"]:
        models[name] = [SIGNALS[name].load(_migrate_table(load_table(name), town_of_site), grid)]
    for name in NEIGHBOUR_COLUMNS:
        models[name] = [IdentityModel()]
    views = {name: _migrate_view(stored) for name, stored in description["locators"].items()}
    return Locator((Layer(TRAINED_LAYER, prior, models),), grid.scale_km, views)


def _migrate_table(table: pa.Table, town_of_site: Ints) -> pa.Table:
    """Convert the table of term locations, of a ridge regression, or of a name model."""
    if "site" in table.column_names:
        towns = town_of_site[table["site"].to_numpy()]
        return table.append_column("town", [load_places().geonames_id[towns]])
    if "worth" in table.column_names:
        return table.rename_columns({"worth": "idf"})
    weight_list = json.loads(table.schema.metadata[b"weights"])
    weights = dict(zip(_NAME_FEATURES, weight_list, strict=True))
    return table.replace_schema_metadata({"weights": json.dumps(weights)})


def _migrate_view(stored: Mapping[str, Any]) -> View:
    ranker = Ranker(_migrate_zone_weights(stored["of_regions"]), _migrate_town_weights(stored["of_spots"]))
    intercept, slope = stored["confidence"]
    return View(ranker, Calibration(near_curve=(intercept, slope, slope, 0), radius_rule=tuple(stored["radius"])))


def _migrate_zone_weights(stored_weights: Weights) -> Weights:
    weights = {}
    for stored_name, weight in stored_weights.items():
        name = stored_name.replace(" pins ", " towns ")
        weights[f"{TRAINED_LAYER}/{name}"] = weight
    # The ranker now adds the log prior by itself, with weight 1.
    weights[_PRIOR_KEY.format_weight_name("users")] = weights.pop(f"{TRAINED_LAYER}/users") - 1
    return weights


def _migrate_town_weights(stored_weights: Weights) -> Weights:
    weights = {LOG_ZONE_PROBABILITY.name: 0.0, LOG_SHARE_OF_ZONE.name: 0.0}
    for stored_name, weight in stored_weights.items():
        signal_name, _, feature_name = stored_name.rpartition(" ")
        if signal_name:
            name = SignalKey(TRAINED_LAYER, signal_name).format_weight_name(_SIGNAL_FEATURE_NAMES[feature_name])
        else:
            name = _PRIOR_KEY.format_weight_name(_PRIOR_FEATURE_NAMES[feature_name])
        weights[name] = weight
    return weights
