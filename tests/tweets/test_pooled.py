"""The components of the pooled model for posts: signals, the mention graph, solvers and batching."""

import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from documents import build_documents
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql.pandas.types import from_arrow_schema
from scipy.sparse import csr_array, random_array
from sklearn import linear_model

from wherefrom.geo.grid import Grid
from wherefrom.geo.places import load_places
from wherefrom.modeling.sparse import select_top_k, to_dense
from wherefrom.runtime.settings import load_settings
from wherefrom.tweets.pooled.batch import UserBatch, plan_chunks
from wherefrom.tweets.pooled.documents import DOCUMENT_SCHEMA
from wherefrom.tweets.pooled.graph import joins
from wherefrom.tweets.pooled.graph.propagation import NEIGHBOUR_COLUMNS, WEIGHTED_LOCATION, aggregate_at_users
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.signals import SIGNAL_GROUPS, SIGNALS, list_disabled_groups, ridge
from wherefrom.tweets.pooled.signals.base import ExplanationInput
from wherefrom.tweets.pooled.signals.place_evidence import PlaceProbabilityEvidence
from wherefrom.tweets.pooled.signals.points import PointSignal
from wherefrom.tweets.pooled.signals.vocabulary import HashedVocabulary
from wherefrom.tweets.pooled.spatial.prior import SpatialPrior, get_population_prior, smooth_town_counts
from wherefrom.tweets.pooled.training.sampling import collect_training_sample

TOWNS = {"Lyon": (45.76, 4.84), "Suva": (-18.14, 178.44), "Lima": (-12.05, -77.04)}
SUVA = 1
USERS_PER_TOWN = 30
LAT, LON = np.array(list(TOWNS.values()) * USERS_PER_TOWN).T
FITTED_SIGNAL_NAMES = [name for name, signal in SIGNALS.items() if not isinstance(signal, PointSignal)]
# The column that a signal reads, its training value in each of `TOWNS`, and a test value for Suva.
SIGNAL_CASES = {
    "characters": ("text", ["grüezi", "bulavinaka", "chévere"], "bulavinakaaa"),
    "words": ("text", ["gone", "kava", "causa"], "KAVA!"),
    "local_words": ("text", ["gone", "kava", "causa"], "#kava"),
    "places": ("text", list(TOWNS), "off to Suva"),
    "mentioned_places": ("text", list(TOWNS), "off to Suva"),
    "check_in_places": ("text", [f"I'm at Cafe in {town}" for town in TOWNS], "I'm at Market in Suva"),
    "local_wording": ("text", ["gone", "kava", "causa"], "#kava"),
    "wording_country": ("text", ["bonjour", "bula", "hola"], "bula!"),
    "handles": ("text", ["@ol", "@fiji_times", "@rpp"], "@fiji_times"),
    "communities": ("communities", ["r/lyon", "r/fiji", "r/peru"], "r/fiji"),
    "hours": ("hours", ["18 19", "6 7", "0 1"], "7"),
    "text_country": ("text", ["bonjour", "bula", "hola"], "bula!"),
    "profile_text_country": ("description", ["bonjour", "bula", "hola"], "bula!"),
    "description_country": ("website", ["a.fr", "a.fj", "a.pe"], "b.fj"),
    "language_country": ("language", ["fr", "fj", "es"], "fj fj"),
    "description_words": ("website", ["a.fr", "a.fj", "a.pe"], "b.fj"),
    "description_places": ("description", list(TOWNS), "born in Suva"),
    "location_places": ("location", list(TOWNS), "Suva, Fiji"),
    "location_words": ("location", ["69", "679", "51"], "the 679"),
    "same_location": ("location", ["69", "679", "51"], "679"),
    "language": ("language", ["fr", "fj", "es"], "fj fj"),
}


@pytest.fixture(scope="module")
def grid():
    return Grid.fit(LAT, LON, seed=0)


@pytest.fixture(scope="module")
def user_towns(grid):
    return grid.assign_towns(LAT, LON)


def build_batch(column, values):
    return UserBatch(build_documents(**{column: values}))


def override_ridge_parameters(monkeypatch, **overrides):
    monkeypatch.setattr(ridge, "_PARAMETERS", replace(HYPERPARAMETERS.ridge, **overrides))


def decode_locations(packed):
    return np.frombuffer(packed or b"", WEIGHTED_LOCATION)


@pytest.mark.parametrize("signal_name", FITTED_SIGNAL_NAMES)
def test_signal_ranks_true_town_first_and_is_zero_without_input(grid, user_towns, signal_name):
    signal = SIGNALS[signal_name]
    column, training_values, test_value = SIGNAL_CASES[signal_name]
    training_inputs = signal.read(build_batch(column, training_values * USERS_PER_TOWN))
    model = signal.load(signal.fit(training_inputs, user_towns, grid).to_table(), grid)
    user_counts = np.bincount(user_towns, minlength=len(get_population_prior())).astype(float)
    prior = SpatialPrior(grid, user_counts, smooth_town_counts(user_counts, get_population_prior()))

    batch = build_batch(column, [test_value, None])
    evidence = signal.build_evidence(model.score(signal.read(batch)), prior)
    feature = next(evidence.iter_zone_features())
    town_units = feature.unit_of_town[user_towns[: len(TOWNS)]]
    values, values_without_input = to_dense(feature.compute_values())[:, town_units]
    assert values.argmax() == SUVA
    assert np.ptp(values) > 0
    assert abs(values_without_input).max() < 1e-6

    users = ExplanationInput(batch, np.arange(2), evidence, user_towns[[SUVA, SUVA]])
    explanation, explanation_without_input = signal.explain(model, users)
    assert explanation
    assert explanation_without_input is None


def test_stated_region_excludes_namesakes():
    places = load_places()
    toponyms = SIGNALS["location_places"].read(build_batch("location", ["Paris", "Paris, Texas"]))
    is_paris = places.name[toponyms.places] == "Paris"
    region_names = places.name[places.area_place[toponyms.places]]
    assert set(region_names[is_paris & (toponyms.documents == 0)]) > {"Texas", "Île-de-France"}
    assert set(region_names[is_paris & (toponyms.documents == 1)]) == {"Texas"}


def test_zone_ratio_gives_small_places_probability_of_their_name(grid):
    places = load_places()
    town_prior = get_population_prior()
    prior = SpatialPrior(grid, np.zeros(len(town_prior)), town_prior)
    portland, suva = places.find_towns_by_id(np.array([4975802, 2198148]))
    maine = places.region_place[portland]
    fiji = places.country_place[suva]
    coordinates = ([0, 0, 1, 2, 2], [portland, maine, fiji, portland, fiji])
    scores = csr_array(([0.6, 0.8, 0.5, 0.5, 0.5], coordinates), (3, len(places.kind)))

    feature = next(PlaceProbabilityEvidence(scores, prior).iter_zone_features())
    probabilities = np.exp(to_dense(feature.compute_values()))[:, feature.unit_of_town] * town_prior
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    is_in_maine = places.region_place[: len(town_prior)] == maine
    is_in_fiji = places.country_place[: len(town_prior)] == fiji
    actual = np.column_stack([probabilities @ is_in_maine, probabilities @ is_in_fiji])
    # A town and its region count once. Two disjoint places leave a quarter for neither.
    assert actual == pytest.approx(np.array([[0.8, 0], [0, 0.5], [0.375, 0.375]]), abs=0.002)


def test_each_setting_disables_its_signal_group():
    for group in SIGNAL_GROUPS:
        settings = load_settings(overrides=[f"tweet_signals.{group}=false"])
        assert list_disabled_groups(settings.tweet_signals) == [group]


def test_neighbour_weights_equal_worked_example(spark, user_towns):
    table = build_documents(
        user_id=["ann", "bob", "cy", "dee"],
        text=["@Bob a@cy.test @star", "@cy @star", "@star", "@star"],
        lat=[-18.14, None, None, -12.05],
        lon=[178.44, None, None, -77.04],
    )
    documents = spark.createDataFrame(table.to_pylist(), from_arrow_schema(table.schema))
    neighbours = joins.compute_neighbour_locations(joins.build_links(joins.build_user_handles(documents), max_users=3))
    rows = joins.join_neighbours(documents, neighbours).orderBy("user_id").select(*NEIGHBOUR_COLUMNS).collect()
    first_hop_weights = [decode_locations(row.neighbours)["weight"].tolist() for row in rows]
    second_hop_weights = [decode_locations(row.second_neighbours)["weight"].tolist() for row in rows]

    # Ann's weighted degree is 2, and Bob's 4. She mentions him, and he mentions Cy. @star exceeds `max_users`.
    # sqrt(1 + 2 / 3) is rounded to 2 ** 0.25, and sqrt(1 + 4 / 3) to 2 ** 0.5. Bob's total of 2.68 becomes 2.5.
    weight_at_bob = 1 / 2**0.25 * 2
    weight_at_cy = weight_at_bob / 2.5 / 2**0.5 * 2
    assert first_hop_weights == [[], [pytest.approx(weight_at_bob)], [], []]
    assert second_hop_weights == [[], [], [pytest.approx(weight_at_cy)], []]

    batch = UserBatch(pa.Table.from_pylist([row.asDict() for row in rows]))
    town_weights = SIGNALS["neighbours"].read(batch)
    assert town_weights.nonzero()[0].tolist() == [1, 2]
    assert set(town_weights.indices) == {user_towns[SUVA]}


@given(st.lists(st.tuples(st.integers(-2, 1), st.integers(1, 20)), min_size=1, max_size=12), st.integers(1, 4))
def test_aggregate_at_users_keeps_top_locations_for_any_batch_size(row_specs, batch_size):
    generator = np.random.default_rng(len(row_specs))
    rows = []
    expected = {}
    for user, location_count in sorted(row_specs):
        locations = np.zeros(location_count, WEIGHTED_LOCATION)
        locations["weight"] = generator.choice([0.5, 0.5 + 1e-12, 3], location_count)
        locations["source"], locations["via"] = generator.integers(-3, 3, (2, location_count))
        rows.append({"user": user, "locations": locations.tobytes()})
        ranked_locations = sorted(expected.get(user, []) + locations.tolist(), reverse=True)
        expected[user] = ranked_locations[: HYPERPARAMETERS.graph.max_locations]
    batches = pa.Table.from_pylist(rows).to_batches(batch_size)
    aggregates = pa.Table.from_batches(aggregate_at_users(batches)).to_pylist()
    actual = [(row["user"], decode_locations(row["locations"]).tolist()) for row in aggregates]
    assert actual == list(expected.items())


def test_solve_ridge_equals_scikit_learn(monkeypatch):
    override_ridge_parameters(monkeypatch, rows_per_block=25)
    features = csr_array(random_array((40, 60), density=0.1, rng=0, dtype=np.float32))
    targets = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    expected = linear_model.Ridge(alpha=3, fit_intercept=False).fit(features.toarray(), targets).coef_.T
    assert ridge.solve_ridge(features, targets, l2_penalty=3, iteration_count=12) == pytest.approx(expected, abs=1e-4)


def test_solve_ridge_is_independent_of_column_blocks(monkeypatch):
    generator = np.random.default_rng(0)
    features = csr_array(generator.random((30, 9), np.float32))
    targets = generator.random((30, 40), np.float32)
    expected = ridge.solve_ridge(features, targets, l2_penalty=3, iteration_count=6)
    override_ridge_parameters(monkeypatch, max_solver_entries=1)
    assert ridge.solve_ridge(features, targets, l2_penalty=3, iteration_count=6) == pytest.approx(expected, abs=1e-5)


def test_ridge_weights_are_int16_and_round_trip_exactly(grid, user_towns):
    signal = SIGNALS["characters"]
    texts = [" ".join(map(str, range(start, start + 900, 7))) for start in range(15)]
    counts = signal.read(build_batch("text", texts * 6))
    model = signal.fit(counts, user_towns, grid)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).score(counts), model.score(counts))
    loaded = SIGNALS["words"].load(model.to_table(), grid)
    assert loaded.weights.itemsize == 2
    assert np.abs(model.weights).max() >= 1 << 14
    assert np.array_equal(loaded.score(counts), model.score(counts))


@given(st.sets(st.integers(0, 200) | st.integers(2**22 - 70, 2**22 - 1)), st.lists(st.integers(-70, 200)))
def test_find_buckets_equals_linear_search(bucket_set, query_offsets):
    buckets = sorted(bucket_set)
    queries = [offset % 2**22 for offset in query_offsets]
    indices, columns = HashedVocabulary(np.array(buckets, np.int32)).find_buckets(np.array(queries, np.int32))
    expected = [(index, buckets.index(query)) for index, query in enumerate(queries) if query in buckets]
    assert list(zip(indices, columns, strict=True)) == expected


def test_select_top_k_keeps_largest_entries_of_each_row():
    selected = select_top_k(csr_array([[1.0, 3, 0, 3, 2], [0, 0, 0, 0, 0], [0, 0, 5, 0, 0]]), 2)
    assert selected.toarray().tolist() == [[0, 3, 0, 3, 0], [0] * 5, [0, 0, 5, 0, 0]]


def test_grid_scale_is_proportional_to_spread_of_users():
    lat_offsets, lon_offsets = np.random.default_rng(0).normal(size=(2, 500))
    narrow_grid = Grid.fit(47 + 0.3 * lat_offsets, 8 + 0.3 * lon_offsets, seed=0)
    wide_grid = Grid.fit(47 + 3 * lat_offsets, 8 + 3 * lon_offsets, seed=0)
    assert wide_grid.scale_km / narrow_grid.scale_km == pytest.approx(10, rel=0.3)


def test_plan_chunks_puts_fewer_long_texts_in_chunk():
    documents = pa.table({"text": [None] * 600 + ["x" * 20_000] * 150})
    assert plan_chunks(documents) == [slice(0, 500), slice(500, 680), slice(680, 750)]
    assert plan_chunks(documents[:0]) == []


def test_training_sample_has_neighbours_only_for_held_out_users(spark):
    rows = [(f"u{index}", float(index), 0.0, "hi", "Lyon", b"1", b"2") for index in range(30)]
    users = spark.createDataFrame(rows, ["key", "lat", "lon", "text", "location", *NEIGHBOUR_COLUMNS])
    missing_names = [name for name in DOCUMENT_SCHEMA.names if name not in users.columns]
    users = users.selectExpr("*", *(f"string(null) as {name}" for name in missing_names))
    sample = collect_training_sample(users, load_settings(overrides=["tweet_signals.max_held_out_users=10"]))
    for name in NEIGHBOUR_COLUMNS:
        assert sample[name].is_valid().to_pylist() == [True] * 10 + [False] * 20
    assert sample["home"].to_pylist() == ["Lyon"] * 30
