"""An override for a stored model takes effect or raises an error."""

import json
from pathlib import Path

import pytest

from wherefrom.jobs.demo.synthetic import CITIES
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.settings import load_settings
from wherefrom.tweets import api
from wherefrom.tweets.model_settings import merge_settings

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"


def read_description(model_name):
    return json.loads((FORMATS_DIRECTORY / model_name / "model.json").read_text())


@pytest.mark.parametrize(
    ("method", "override"),
    [
        ("cbd-knn", "tweets.clusters=7"),
        ("cbd-knn", "tweets.cost=1"),
        ("cbd-knn", "tweets.max_terms=10"),
        ("cbd-knn", "tweet_signals.words=false"),
        ("cbd-mean", "tweets.neighbours=3"),
        ("pooled", "tweets.neighbours=3"),
        ("pooled", "tweet_signals.builtin=true"),
    ],
)
def test_override_without_effect_raises(method, override):
    model_name = "2/tweets-pooled" if method == "pooled" else "2/tweets-cbd"
    description = read_description(model_name) | {"method": method}
    setting_name, _, _ = override.partition("=")
    with pytest.raises(UserError, match=f"{setting_name}=.* has no effect"):
        merge_settings(load_settings(overrides=[override]), description, "model")


@pytest.mark.parametrize("version", [1, 2])
def test_training_overrides_can_be_repeated(version):
    settings = load_settings(overrides=["tweets.clusters=6", "tweet_signals.learn_from_input=false"])
    assert merge_settings(settings, read_description(f"{version}/tweets-cbd"), "model").tweets.clusters == 6


@pytest.mark.parametrize("version", [1, 2])
def test_stored_cbd_values_apply_unless_overridden(version):
    description = read_description(f"{version}/tweets-cbd") | {"neighbours": 4, "separate_idf": True}
    stored = merge_settings(load_settings(), description, "model").tweets
    settings = load_settings(overrides=["tweets.neighbours=1", "tweets.idf=training"])
    overridden = merge_settings(settings, description, "model").tweets
    assert (stored.neighbours, stored.idf) == (4, "separate")
    assert (overridden.neighbours, overridden.idf) == (1, "training")


@pytest.mark.slow
def test_neighbours_override_changes_stored_model_prediction(spark):
    posts = spark.createDataFrame([("ann", CITIES[0].sample_text)], "user string, text string")
    points = set()
    for overrides in ([], ["tweets.neighbours=5"]):
        model = api.load(spark, FORMATS_DIRECTORY / "2/tweets-cbd", load_settings(overrides=overrides))
        points.add(model.predict(posts).select("lat", "lon").first())
    assert len(points) == 2


def test_enabling_unfitted_signal_raises(spark, monkeypatch):
    description = read_description("2/tweets-pooled")
    description["settings"]["tweet_signals"] |= {"communities": False, "learn_from_input": False}
    monkeypatch.setattr(api, "load_description", lambda *_: description)
    with pytest.raises(UserError, match="communities=true` has no effect"):
        api.load(
            spark, FORMATS_DIRECTORY / "2/tweets-pooled", load_settings(overrides=["tweet_signals.communities=true"])
        )
