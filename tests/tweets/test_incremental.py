"""The stored form of an adapted model, and the rules for refitting it, without Spark."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from documents import build_documents, predict_users
from samples import DEFAULTS

from wherefrom.geo.places import COUNTRY, load_places
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import load_settings
from wherefrom.runtime.writers.models import load_arrays, save_arrays
from wherefrom.tweets.incremental.changes import UserChanges
from wherefrom.tweets.incremental.refitting import Configuration, FitAge, describe_stale_fit
from wherefrom.tweets.pooled.inference.calibration import Recalibration
from wherefrom.tweets.pooled.inference.correction import CountryCorrection
from wherefrom.tweets.pooled.model import PooledModel
from wherefrom.tweets.pooled.serialization import deserialize_locator, load_builtin_locator, serialize_locator
from wherefrom.tweets.pooled.stored_adaptation import Adaptation, deserialize_adaptation, serialize_adaptation
from wherefrom.tweets.pooled.topics.redaction import Topic
from wherefrom.tweets.pooled.training.adaptation import fit_input_layer
from wherefrom.tweets.pooled.training.layers import run_locally

NO_CHANGES = UserChanges(0, 0, 100, 0, 0, 0, 0, 0)


def build_model(is_adapted=False, terms="", **locator_fields):
    locator = replace(load_builtin_locator(), **locator_fields)
    return PooledModel(locator, None, None, topic=Topic.from_terms(terms), is_adapted=is_adapted)


@pytest.mark.slow
@pytest.mark.no_spark
def test_stored_adaptation_predicts_as_the_original(tmp_path):
    base = load_builtin_locator()
    users = build_documents(text=["moin schnack", "leiwand oida"] * 12, lat=[53.55, 48.21] * 12, lon=[9.99, 16.37] * 12)
    intercepts = np.linspace(-1, 1, np.count_nonzero(load_places().kind == COUNTRY))
    locator = replace(
        fit_input_layer(base, users, DEFAULTS, run_locally),
        input_prior=base.town_prior**0.9 / (base.town_prior**0.9).sum(),
        country_correction=CountryCorrection(np.float64(0.7), intercepts),
        recalibration=Recalibration(near=(np.float64(-0.5), 0.8), radius_factor=1.5),
    )
    topic = replace(Topic.from_terms("Kyiv"), shared_line_keys=np.array([2**64 - 1], np.uint64))
    metrics = {"self_check": {"users": np.int64(60), "recalibrated": np.True_}}

    locator_description, tables = serialize_locator(replace(locator, layers=locator.layers[1:]))
    description, adaptation_tables = serialize_adaptation(Adaptation(locator, topic, metrics))
    for name, table in (tables | adaptation_tables).items():
        save_arrays(None, tmp_path, name, table)

    def load_table(name) -> pa.Table:
        return load_arrays(None, tmp_path, name)

    added = deserialize_locator(json.loads(json.dumps(locator_description)), load_table)
    stacked = replace(added, layers=(*base.layers, *added.layers))
    loaded = deserialize_adaptation(stacked, json.loads(json.dumps(description)), load_table)

    assert len(loaded.locator.layers[1].models["words"]) == 4
    pd.testing.assert_frame_equal(predict_users(loaded.locator, users), predict_users(locator, users), check_exact=True)
    assert loaded.topic.places.tolist() == topic.places.tolist() != []
    assert loaded.topic.shared_line_keys.tolist() == [2**64 - 1]
    assert loaded.metrics == {"self_check": {"users": 60, "recalibrated": True}}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"settings": load_settings(overrides=["tweet_signals.hours=false"])}, "the setting tweet_signals.hours"),
        ({"settings": load_settings(overrides=["run.seed=99"])}, "the setting run.seed"),
        ({"topic": ""}, "`topic`"),
        ({"explain": True}, "`explain`"),
        ({"model": build_model(views={})}, "`model`"),
        ({"model": build_model(is_adapted=True)}, "`model`"),
    ],
)
def test_configuration_names_its_difference(arguments, expected):
    defaults = {"model": build_model(), "settings": DEFAULTS, "topic": None, "explain": False}
    earlier = Configuration.from_run(**defaults)
    assert Configuration.from_run(**defaults).describe_difference(earlier) is None
    assert Configuration.from_run(**defaults | arguments).describe_difference(earlier).startswith(expected)


@pytest.mark.parametrize("fields", [{"terms": "Kyiv"}, {"recalibration": Recalibration(radius_factor=1.5)}])
def test_adapted_models_with_equal_views_and_priors_differ(fields):
    earlier = Configuration.from_run(build_model(is_adapted=True), DEFAULTS, None, False)
    configuration = Configuration.from_run(build_model(is_adapted=True, **fields), DEFAULTS, None, False)
    assert configuration.describe_difference(earlier).startswith("`model`")


def test_changes_add_up_over_runs_until_a_refit():
    changes = NO_CHANGES._replace(added=10, changed=2, removed=1)
    age = FitAge(100).add_changes(changes)
    assert describe_stale_fit(age, changes, has_learned_geotags=True) is None
    assert describe_stale_fit(age.add_changes(changes), changes, has_learned_geotags=True).startswith("26 users")


@pytest.mark.parametrize(
    ("counts", "has_learned_geotags", "expected"),
    [
        ({"removed_labels": 1}, False, True),
        ({"removed_geotags": 1}, True, True),
        ({"removed_geotags": 1}, False, False),
    ],
)
def test_removal_of_training_data_forces_a_refit(counts, has_learned_geotags, expected):
    assert bool(describe_stale_fit(FitAge(100), NO_CHANGES._replace(**counts), has_learned_geotags)) == expected


def test_history_is_counted_apart_from_new_records():
    counts = Tally(used=12, skipped={"deleted_post": 2, "delete_notice": 2})
    counts.move_to_history(Tally(used=9, skipped={"deleted_post": 2}))
    history = {"read": 11, "used": 9, "skipped": {"deleted_post": 2}, "rejected": {}}
    expected = {"read": 5, "used": 3, "skipped": {"delete_notice": 2}, "rejected": {}, "history": history}
    assert counts.to_totals() == expected
