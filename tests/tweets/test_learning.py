"""Training on geotags and adaptation to an input, without Spark. The corpora are synthetic, and measure no accuracy."""

import numpy as np
import pyarrow as pa
import pytest
from documents import build_documents, predict_users
from hypothesis import given
from hypothesis import strategies as st
from samples import DEFAULTS

from wherefrom.geo.grid import Grid
from wherefrom.geo.places import COUNTRY, load_places
from wherefrom.geo.sphere import compute_haversine_km
from wherefrom.jobs.rebuild.tweet_model import fit_text_classifier
from wherefrom.tweets.pooled.batch import UserBatch, hash_user_ids
from wherefrom.tweets.pooled.serialization import (
    deserialize_locator,
    find_unknown_weights,
    load_builtin_locator,
    serialize_locator,
)
from wherefrom.tweets.pooled.signals import SIGNALS
from wherefrom.tweets.pooled.signals.base import Signal
from wherefrom.tweets.pooled.signals.fields import compute_word_buckets
from wherefrom.tweets.pooled.signals.redaction import FILLER
from wherefrom.tweets.pooled.signals.ridge import RidgeSignal
from wherefrom.tweets.pooled.signals.term_locations import TermLocations
from wherefrom.tweets.pooled.spatial.levels import get_area_level
from wherefrom.tweets.pooled.spatial.prior import get_population_prior, smooth_town_counts
from wherefrom.tweets.pooled.training import adaptation
from wherefrom.tweets.pooled.training.layers import run_locally, train_locator
from wherefrom.tweets.pooled.training.masking import mask_place_names
from wherefrom.tweets.pooled.training.sample_weights import compute_sample_weights
from wherefrom.tweets.pooled.training.sampling import find_max_text_length, select_within_quota
from wherefrom.tweets.pooled.training.signal_fitting import read_within_limit

# The profile location, the position, and a word that only the users of that city write.
CITIES = [
    ("Omaha, NE", 41.26, -95.94, "zorblax"),
    ("Boise, ID", 43.61, -116.2, "quimble"),
    ("Tulsa, OK", 36.15, -95.99, "frangle"),
]
COMMON_WORDS = (
    "we went out to see some friends and had dinner before going back to work again after a long week".split()
)
BERLIN_ID = 2950159
POTSDAM_ID = 2852458
PARIS_ID = 2988507


def generate_columns(user_count, omit=()):
    """Return the columns of users who are spread evenly over `CITIES`, without the columns in `omit`."""
    generator = np.random.default_rng(0)
    columns = {"location": [], "text": [], "lat": [], "lon": []}
    for index in range(user_count):
        location, city_lat, city_lon, local_word = CITIES[index % len(CITIES)]
        columns["location"].append(location)
        columns["text"].append(" ".join([*generator.choice(COMMON_WORDS, 8), local_word]))
        lat, lon = generator.normal((city_lat, city_lon), 0.05)
        columns["lat"].append(lat)
        columns["lon"].append(lon)
    return {name: values for name, values in columns.items() if name not in omit}


def build_geotagged_users(user_count):
    return build_documents(**generate_columns(user_count, omit=["location"]))


def build_unlabeled_users(user_count):
    return build_documents(**generate_columns(user_count, omit=["lat", "lon"]))


def build_users_in_towns(towns, texts):
    places = load_places()
    return build_documents(text=texts, lat=places.lat[towns].tolist(), lon=places.lon[towns].tolist())


def build_test_users():
    """Return one user for each of `CITIES`, whose only evidence is its local word."""
    return build_documents(user_id=["x", "y", "z"], text=[f"what a {local_word}" for *_, local_word in CITIES])


def compute_test_errors_km(locator):
    places = load_places()
    towns = predict_users(locator, build_test_users()).town
    _, lat, lon, _ = zip(*CITIES, strict=True)
    return compute_haversine_km(places.lat[towns], places.lon[towns], lat, lon)


def train_on_builtin(users, sample_weights=None):
    return train_locator(load_builtin_locator(), users, DEFAULTS, run_locally, sample_weights).locator


def inspect_with_builtin(users):
    return adaptation.inspect_input(load_builtin_locator(), users, (), run_locally)


def find_country_towns(country_code):
    return np.flatnonzero(load_places().country[: len(get_population_prior())] == country_code)


@pytest.fixture(scope="module")
def trained_locator():
    return train_on_builtin(build_geotagged_users(120))


def test_trained_locator_uses_local_words_and_keeps_world_coverage(trained_locator):
    assert compute_test_errors_km(trained_locator).max() < 40
    foreign_user = build_documents(location=["Ituporanga, Brasil"], text=["que sono kkkkk"])
    predictions = predict_users(trained_locator, foreign_user)
    assert load_places().name[predictions.town].tolist() == ["Ituporanga"]


def test_serialization_round_trip_preserves_predictions(trained_locator):
    description, tables = serialize_locator(trained_locator)
    loaded = deserialize_locator(description, tables.__getitem__)
    assert predict_users(loaded, build_test_users()).equals(predict_users(trained_locator, build_test_users()))
    assert not find_unknown_weights(loaded)


def test_find_unknown_weights_reports_weight_without_feature(trained_locator):
    description, tables = serialize_locator(trained_locator)
    description["views"]["with_location"]["ranker"]["of_zones"]["trained/horoscope ratio"] = 1.0
    loaded = deserialize_locator(description, tables.__getitem__)
    assert find_unknown_weights(loaded) == {"trained/horoscope ratio"}


def test_posterior_sums_to_one(trained_locator):
    (prediction,) = trained_locator.locate(UserBatch(build_test_users()))
    assert prediction.posterior.zone_probabilities.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert (prediction.estimates.region_probability <= prediction.estimates.country_probability + 1e-6).all()


def test_training_on_single_point_keeps_radius_wide():
    user_count = select_within_quota(np.zeros(30, np.intp)).sum()
    texts = [f"{word} now" for word in COMMON_WORDS[:user_count]]
    locator = train_on_builtin(build_documents(text=texts, lat=[52.95] * user_count, lon=[-1.15] * user_count))
    predictions = predict_users(locator, build_documents(text=["ok", "good morning yall", "now"]))
    assert predictions.radius_km.min() > 1000
    assert predictions.confidence.max() < 0.5


@pytest.mark.parametrize("signal_name", ["words", "places"])
@pytest.mark.parametrize("long_text_index", [0, 1, 1199])
def test_read_within_limit_fills_limit_with_even_sample(monkeypatch, signal_name, long_text_index):
    texts = ["hello from Omaha"] * 1200
    texts[long_text_index] = "Paris London Berlin Springfield Madrid Rome Oslo Lima Cairo Tokyo Portland"
    users = build_documents(text=texts)
    signal = SIGNALS[signal_name]
    max_entries = signal.read(UserBatch(users)).nnz // 2
    monkeypatch.setattr(type(signal), "max_entries", max_entries)
    inputs, is_sampled = read_within_limit(signal, users)
    assert 0.85 * max_entries < inputs.nnz <= max_entries
    assert inputs.nnz == signal.read(UserBatch(users.filter(is_sampled))).nnz
    assert is_sampled[:600].sum() == pytest.approx(is_sampled[600:].sum(), abs=3)


def test_training_respects_entry_limit_and_stays_accurate(monkeypatch):
    users = build_geotagged_users(120)
    max_entries = SIGNALS["words"].read(UserBatch(users)).nnz // 2
    entry_counts = []
    original_fit = RidgeSignal.fit

    def record_and_fit(signal, inputs, towns, grid):
        entry_counts.append(inputs.nnz)
        return original_fit(signal, inputs, towns, grid)

    monkeypatch.setattr(Signal, "max_entries", max_entries)
    monkeypatch.setattr(RidgeSignal, "fit", record_and_fit)
    assert compute_test_errors_km(train_on_builtin(users)).max() < 161
    assert 0.8 * max_entries < max(entry_counts) <= max_entries


def test_adaptation_learns_prior_and_local_words():
    assert compute_test_errors_km(load_builtin_locator()).min() > 161
    users = build_unlabeled_users(150)
    locator, is_dense = inspect_with_builtin(users)
    labeled_users = adaptation.select_pseudo_labeled_users(locator, users, (), run_locally)
    assert is_dense
    assert len(labeled_users) == 150
    assert labeled_users["location"].null_count == 150
    adapted = adaptation.fit_input_layer(locator, labeled_users, DEFAULTS, run_locally)
    assert compute_test_errors_km(adapted).max() < 161


def test_input_layer_with_finer_cells_preserves_confidence_of_named_town():
    places = load_places()
    region_codes = places.iso_code[places.area_place[: len(get_population_prior())]]
    towns = np.flatnonzero(region_codes == "US-IA")[:200].repeat(3)
    users = build_users_in_towns(towns, ["ok"] * len(towns))
    adapted = adaptation.fit_input_layer(load_builtin_locator(), users, DEFAULTS, run_locally)
    queries = build_documents(location=["Ames, IA", "Ottumwa, Iowa"])
    expected = predict_users(load_builtin_locator(), queries).city_confidence.tolist()
    assert predict_users(adapted, queries).city_confidence.tolist() == pytest.approx(expected, abs=0.02)


def test_input_layer_drops_regressions_without_weight():
    # The users who share a word are all in different cities, so the word misleads.
    words = [f"xy{first}{second}zzy" for first in "bcdfghjk" for second in "aeiou"]
    texts = np.repeat(words, len(CITIES)).tolist()
    users = build_documents(**generate_columns(len(texts), omit=("location", "text")), text=texts)
    base = inspect_with_builtin(build_unlabeled_users(150)).locator
    adapted = adaptation.fit_input_layer(base, users, DEFAULTS, run_locally)
    assert adapted.layers[-1].models.keys() == {"local_words"}
    assert not find_unknown_weights(adapted)


def test_input_sampled_from_prior_leaves_locator_unchanged():
    places = load_places()
    prior = load_builtin_locator().town_prior
    towns = np.random.default_rng(0).choice(len(prior), 400, p=prior / prior.sum())
    locations = [f"{places.name[town]}, {places.name[places.area_place[town]]}" for town in towns]
    locator, is_dense = inspect_with_builtin(build_documents(location=locations))
    assert not is_dense
    assert locator is load_builtin_locator()


def test_input_layer_scores_each_user_without_their_fold():
    users = build_documents(**generate_columns(60))
    user_ids = users["user_id"].to_pylist()
    folds = hash_user_ids(users["user_id"]) % 4
    marked_rows = np.flatnonzero(folds == 0)[:2]
    other_fold_row = np.flatnonzero(folds != 0)[0]
    texts = users["text"].to_pylist()
    for row in marked_rows:
        texts[row] += " xyzzyq"
    users = users.set_column(users.schema.get_field_index("text"), "text", pa.array(texts))

    layer = adaptation.fit_input_layer(load_builtin_locator(), users, DEFAULTS, run_locally).layers[-1]
    queries = build_documents(user_id=[user_ids[marked_rows[0]], user_ids[other_fold_row]], text=["xyzzyq"] * 2)
    same_fold_score, other_fold_score = abs(layer.score(UserBatch(queries))["words"]).sum(axis=1)
    assert same_fold_score == 0
    assert other_fold_score > 0


def test_input_prior_discounts_bots():
    bot_texts = [f"Temperature {index} degrees, wind {index % 7} knots, have a nice day" for index in range(400)]
    people = generate_columns(60)
    users = build_documents(text=bot_texts + people["text"], location=["Perth, Australia"] * 400 + people["location"])
    sample_weights = compute_sample_weights(users)
    assert sample_weights[:400].sum() == pytest.approx(3)
    assert sample_weights[400:].min() == 1
    prior = inspect_with_builtin(users).locator.town_prior
    assert prior[find_country_towns("AU")].sum() < 0.1


def test_sample_weights_discount_short_duplicates_but_not_missing_texts():
    texts = [f"Temp {index}" for index in range(30)] + ["hello there", None, None, None, None]
    sample_weights = compute_sample_weights(build_documents(text=texts))
    assert sample_weights.tolist() == pytest.approx([0.1] * 30 + [1] * 5)


def test_trained_prior_discounts_geotagged_bots():
    australian_towns = find_country_towns("AU")
    towns = australian_towns[::20][:120]
    bots = build_users_in_towns(towns, [f"We are hiring! Apply today for job number {town}" for town in towns])
    locator = train_on_builtin(bots, compute_sample_weights(bots))
    assert locator.town_prior[australian_towns].sum() < 0.25
    predictions = predict_users(locator, build_documents(location=["Brasil", "Germany", "Leeds"]))
    assert load_places().country[predictions.town].tolist() == ["BR", "DE", "GB"]
    assert predictions.radius_km.iloc[2] < 500


def test_regional_prior_does_not_override_stated_country(trained_locator):
    adapted = inspect_with_builtin(build_unlabeled_users(1500)).locator
    assert adapted.input_prior is not None
    queries = build_documents(location=["Brasil", "Germany", "Sweden", "Japan"], text=["what a day it has been"] * 4)
    for locator in (adapted, trained_locator):
        towns = predict_users(locator, queries).town
        assert load_places().country[towns].tolist() == ["BR", "DE", "SE", "JP"]


@pytest.mark.parametrize("use_builtin", [True, False])
def test_training_distinguishes_dialects_within_small_country(use_builtin):
    places = load_places()
    lat, lon = np.random.default_rng(0).uniform((46.9, 7.2), (47.5, 9.2), (300, 2)).T
    texts = [f"das isch zq{int(north * 5)} xk{int(east * 4)} gsi" for north, east in zip(lat, lon, strict=True)]
    users = build_documents(text=texts, lat=lat.tolist(), lon=lon.tolist())
    base = load_builtin_locator() if use_builtin else None
    locator = train_locator(base, users[:250], DEFAULTS, run_locally).locator
    towns = predict_users(locator, users[250:]).town
    errors_km = compute_haversine_km(places.lat[towns], places.lon[towns], lat[250:], lon[250:])
    assert np.median(errors_km) < 20  # predicting the centre of the area would give 40 km


def test_builtin_text_classifier_omits_terms_below_privacy_thresholds():
    users = build_documents(text=["nine nine ten"] * 9 + ["ten"] + ["other"] * 90)
    posts = pa.table(
        {
            "text": ["twopoints"] * 10 + ["threepoints"] * 12,
            "lat": [50.0, 51.0] * 5 + [50.0, 51.0, 52.0] * 4,
            "lon": [10.0] * 22,
        }
    )
    vocabulary = fit_text_classifier(users, np.zeros(100, np.intp), posts).vocabulary
    words = ["nine", "ten", "twopoints", "threepoints"]
    indices, _ = vocabulary.find_buckets(compute_word_buckets(UserBatch(build_documents(text=words))))
    assert [words[index] for index in indices] == ["ten", "threepoints"]


@pytest.mark.parametrize(("min_town_users", "expected_ids"), [(1, {BERLIN_ID, POTSDAM_ID}), (3, {BERLIN_ID})])
def test_term_locations_omit_towns_below_min_town_users(min_town_users, expected_ids):
    places = load_places()
    towns = places.find_towns_by_id(np.array([BERLIN_ID] * 9 + [POTSDAM_ID] * 2 + [PARIS_ID] * 30))
    counts = SIGNALS["local_words"].read(UserBatch(build_documents(text=["kiez"] * 11 + [None] * 30)))
    grid = Grid(places.town_vectors[towns[[0, -1]]], np.zeros(0, np.intp))
    model = TermLocations.fit(counts, towns, grid, min_users=10, min_town_users=min_town_users)
    _, weighted_towns = model.weights.nonzero()
    assert set(places.geonames_id[weighted_towns]) == expected_ids


def test_mask_place_names_removes_only_places():
    users = build_documents(
        text=["Lunch in Des Moines, Iowa with zorblax"], location=["Iowa"], description=["Born in Omaha"]
    )
    (row,) = mask_place_names(load_builtin_locator(), users).to_pylist()
    assert row["text"].replace(FILLER, " ").split() == ["Lunch", "in", ",", "with", "zorblax"]
    assert row["description"].replace(FILLER, " ").split() == ["Born", "in"]
    assert row["location"] is None


def test_smooth_town_counts_follows_counts_and_reserves_share_for_other_countries():
    berlin = load_places().find_towns_by_id(np.array([BERLIN_ID]))
    user_counts = np.zeros(len(get_population_prior()))
    user_counts[berlin] = 10_000
    shares = smooth_town_counts(user_counts, get_population_prior())
    assert shares.sum() == pytest.approx(1, abs=0.01)
    assert shares[berlin] > 0.8
    germany_share = np.bincount(get_area_level(COUNTRY).area_of_town, shares).max()
    assert 0.002 < 1 - germany_share < 0.01


def test_select_within_quota_keeps_zipf_cities_and_caps_outlier_point():
    zipf_points = np.repeat(np.arange(100), 600 // np.arange(1, 101))
    assert select_within_quota(zipf_points).all()
    points_with_outlier = np.append(np.arange(300), np.full(2000, 300))
    assert select_within_quota(points_with_outlier).sum() == 310


@given(st.lists(st.integers(0, 50), min_size=1, max_size=8), st.integers(0, 300))
def test_find_max_text_length_equals_exhaustive_search(lengths, max_total_length):
    feasible = [limit for limit in range(max(lengths) + 1) if np.minimum(lengths, limit).sum() <= max_total_length]
    assert find_max_text_length(np.array(lengths), max_total_length) == max(feasible)
