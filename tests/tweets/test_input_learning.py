"""Crowds of bots, visitors and the self-check, without Spark. The corpora are synthetic, and measure no accuracy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from documents import build_documents, predict_users
from samples import DEFAULTS

from wherefrom.geo.places import load_places
from wherefrom.report.accuracy import render_self_check_panel
from wherefrom.tweets.pooled.inference.calibration import Calibration, Recalibration
from wherefrom.tweets.pooled.inference.correction import CountryCorrection, compute_country_prior
from wherefrom.tweets.pooled.serialization import load_builtin_locator
from wherefrom.tweets.pooled.training import adaptation
from wherefrom.tweets.pooled.training.input_learning import clean_sample
from wherefrom.tweets.pooled.training.layers import run_locally
from wherefrom.tweets.pooled.training.notes import describe_self_check
from wherefrom.tweets.pooled.training.self_check import (
    describe_impossible_check,
    fit_country_correction,
    run_self_check,
    select_checked_rows,
)
from wherefrom.tweets.pooled.training.stated_labels import StatedLabels

WORDS = "we went out to see some friends and had dinner before going back to work again after a long week".split()
CITIES = "Jakarta Boston Chicago Houston Madrid Berlin Nairobi Mumbai Osaka Toronto Glasgow Lagos Denver Lyon".split()
IDAHO = ["Boise, Idaho", "Boise, ID", "Nampa, ID", "Idaho Falls, ID", "Pocatello, Idaho", "Meridian, Idaho"]


def generate_texts(count, seed):
    generator = np.random.default_rng(seed)
    return [" ".join(generator.choice(WORDS, 9)) for _ in range(count)]


def build_people():
    """Return users of many cities, of whom a fifth also name their city in a post."""
    locations = CITIES * 10
    texts = generate_texts(len(locations), seed=0)
    texts[::5] = [f"{text} {city}" for text, city in zip(texts[::5], locations[::5], strict=True)]
    return build_documents(text=texts, location=locations)


@pytest.mark.parametrize(
    ("texts", "locations"),
    [
        ([None] * 120, IDAHO * 20),
        ([f"{text} Boise" for text in generate_texts(120, seed=1)], IDAHO[:1] * 120),
        (generate_texts(120, seed=1), IDAHO * 20),
        ([f"Wind {index} knots and rising, stay safe out there Idaho" for index in range(120)], IDAHO * 20),
    ],
    ids=["no text", "one profile", "shuffled text", "template"],
)
def test_clean_sample_removes_crowd_and_nobody_else(texts, locations):
    people = build_people()
    bots = build_documents(user_id=[f"bot{index}" for index in range(len(texts))], text=texts, location=locations)
    sample = clean_sample(load_builtin_locator(), pa.concat_tables([people, bots]), None, DEFAULTS)
    assert sample.users["user_id"].to_pylist() == people["user_id"].to_pylist()
    assert sample.crowd_user_count == len(bots)


def test_clean_sample_keeps_residents_and_tables_of_profiles():
    texts = generate_texts(120, seed=1)
    texts[::5] = [f"{text} Boise" for text in texts[::5]]
    residents = build_documents(user_id=[f"r{index}" for index in range(120)], text=texts, location=IDAHO * 20)
    for users in (pa.concat_tables([build_people(), residents]), build_documents(location=CITIES * 25)):
        assert clean_sample(load_builtin_locator(), users, None, DEFAULTS).crowd_user_count == 0


def test_clean_sample_keeps_users_of_a_normalized_country_column():
    locations = ["United States"] * 100 + ["United Kingdom"] * 10 + ["Canada"] * 5
    users = build_documents(text=generate_texts(len(locations), seed=0), location=locations)
    assert clean_sample(load_builtin_locator(), users, None, DEFAULTS).crowd_user_count == 0


def test_visitors_keep_stated_region_under_regional_prior():
    locations = ["Ames, Iowa", "Cedar Rapids, IA", "Davenport, Iowa", "Iowa"] * 100
    locator = adaptation.inspect_input(load_builtin_locator(), build_documents(location=locations), (), run_locally)[0]
    expected = {"Austin, TX": "US-TX", "California": "US-CA", "Bavaria": "DE-BY", "Texas": "US-TX", "Hello": "US-IA"}
    predictions = predict_users(locator, build_documents(location=list(expected), text=generate_texts(5, seed=0)))
    places = load_places()
    assert places.iso_code[places.area_place[predictions.town]].tolist() == list(expected.values())
    assert predictions.region_confidence.min() >= 0.5


def test_country_correction_has_worked_value():
    correction = CountryCorrection(exponent=0.5, intercepts=np.log([1, 3]))
    corrected = correction.correct_countries(np.array([[0.9, 0.1]]), np.array([0.5, 0.5]))
    assert corrected == pytest.approx(np.array([[0.5, 0.5]]))


def test_fit_country_correction_cancels_bias_and_leaves_calibrated_predictions():
    generator = np.random.default_rng(0)
    prior = np.array([0.6, 0.3, 0.1])
    calibrated = generator.dirichlet(2 * prior, 1000)
    countries = (generator.random((1000, 1)) > calibrated.cumsum(axis=1)).sum(axis=1)
    assert fit_country_correction(calibrated, prior, countries) is None
    biased = calibrated * [1, 1, 200]
    biased /= biased.sum(axis=1, keepdims=True)
    corrected = fit_country_correction(biased, prior, countries).correct_countries(biased, prior)
    assert abs(corrected - calibrated).mean() < 0.04


def test_recalibration_composes_with_curves():
    calibration = Calibration(near_curve=(1, 2, 3, 4), radius_rule=(0.8, 1.5))
    recalibrated = Recalibration(near=(-1, 0.5), radius_factor=2).apply(calibration)
    assert recalibrated == Calibration(near_curve=(-0.5, 1, 1.5, 2), radius_rule=(0.8, 3))


def test_corrections_apply_by_user_within_one_view():
    base = load_builtin_locator()
    intercepts = np.linspace(-2, 2, len(compute_country_prior(base.zones)))
    recalibration = Recalibration(near=(-1, 0.5), region=(-2, 0.5), radius_factor=2)
    locator = replace(base, country_correction=CountryCorrection(0.5, intercepts), recalibration=recalibration)
    users = build_documents(location=["Boston", "she/her", "Lyon", "my couch"], text=generate_texts(4, seed=0))
    actual = predict_users(locator, users)
    assert actual.equals(pd.concat([predict_users(locator, users[row : row + 1]) for row in range(4)]))
    assert (actual == predict_users(base, users)).all(axis=1).tolist() == [True, False, True, False]


def test_self_check_lowers_confidence_in_misleading_evidence():
    locator = load_builtin_locator()
    labels = StatedLabels.read(locator, build_documents(location=["Boston", "Denver", "Seattle"] * 50))
    users = build_documents(text=["I'm at Navy Pier in Chicago, IL"] * 150)
    checked_locator, metrics = run_self_check(locator, users, labels, (), run_locally)
    assert (metrics["users"], metrics["country"]["accuracy"], metrics["near"]["accuracy"]) == (75, 1, 0)
    assert metrics["near"]["mean_confidence"] > 0.7
    assert metrics["near"]["recalibrated"]
    assert "recalibrated" in describe_self_check(metrics)
    assert "Within 161 km" in render_self_check_panel({"self_check": metrics})

    queries = build_documents(text=users["text"].to_pylist()[:2], location=[None, "Chicago, IL"])
    without_home, with_home = predict_users(checked_locator, queries).confidence
    assert without_home < 0.2
    assert with_home == predict_users(locator, queries).confidence.iloc[1]


def test_self_check_says_why_it_is_impossible():
    labels = StatedLabels.read(load_builtin_locator(), build_documents(location=["Boston"] * 59 + ["she/her"] * 50))
    assert not len(select_checked_rows(labels))
    assert "needs 60 users who state a home, and has 59" in describe_self_check(describe_impossible_check(labels))
