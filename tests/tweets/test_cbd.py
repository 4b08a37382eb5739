"""The components of CBD: TF-IDF, the SVM, the neighbour search and the grid search."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.ml.feature import CountVectorizerModel
from samples import DEFAULTS
from scipy.sparse import csr_array, random_array

from wherefrom.geo.sphere import compute_mean_point, to_unit_vectors
from wherefrom.modeling.tfidf import apply_tfidf
from wherefrom.tweets.cbd.cells import assign_cells
from wherefrom.tweets.cbd.clusters import Clusters
from wherefrom.tweets.cbd.neighbours import average_neighbour_positions, find_nearest_neighbours
from wherefrom.tweets.cbd.svm import fit_liblinear_hyperplane, fit_with_spark
from wherefrom.tweets.cbd.tokenizer import _tokenize_segment, tokenize_texts
from wherefrom.tweets.cbd.tuning import GridPoint, run_search
from wherefrom.tweets.cbd.vectors import pack_matrix
from wherefrom.tweets.cbd.vocabulary import Vocabulary, count_terms, fit_idf


def generate_counts(row_count, term_count, density, seed):
    matrix = csr_array(random_array((row_count, term_count), density=density, rng=seed))
    matrix.data = np.ceil(matrix.data * 4)
    return matrix


def format_key(index):
    return f"u{index:03}"


def create_frame(spark, matrix, **extra_columns):
    """Return the rows of `matrix` in list form, with a key and `extra_columns`."""
    columns = [[format_key(index) for index in range(matrix.shape[0])]]
    columns += [values.to_pylist() for values in pack_matrix(matrix).values()]
    schema = "key string, terms array<int>, values array<float>"
    for name, values in extra_columns.items():
        columns.append(values.tolist())
        schema += f", {name} {'int' if name == 'cluster' else 'double'}"
    return spark.createDataFrame(list(zip(*columns, strict=True)), schema)


def tokenize_to_lists(texts):
    return tokenize_texts(pa.array(texts, pa.string())).to_pylist()


def test_neighbour_search_across_blocks_equals_brute_force(spark, monkeypatch):
    monkeypatch.setattr("wherefrom.tweets.cbd.neighbours._MAX_BLOCK_ENTRIES", 300)
    rng = np.random.default_rng(0)
    query_matrix = apply_tfidf(generate_counts(50, 400, 0.05, seed=50), rng.random(400))
    candidate_matrix = apply_tfidf(generate_counts(70, 400, 0.05, seed=70), rng.random(400))
    query_clusters = np.arange(50) % 3
    candidate_clusters = np.arange(70) % 2
    lat = rng.uniform(-9, 9, 70)
    lon = rng.choice([-179.0, 178.0], 70)
    queries = create_frame(spark, query_matrix, cluster=query_clusters)
    candidates = create_frame(spark, candidate_matrix, cluster=candidate_clusters, lat=lat, lon=lon)

    rows = average_neighbour_positions(queries, candidates, k=3, term_count=400, max_entries=10**6).collect()

    is_same_cluster = query_clusters[:, None] == candidate_clusters
    expected = {}
    for index, similarities in enumerate((query_matrix @ candidate_matrix.T).toarray() * is_same_cluster):
        if similarities.any():
            nearest = np.argsort(-similarities)[:3]
            expected[format_key(index)] = pytest.approx(compute_mean_point(lat[nearest], lon[nearest]))
    assert {row.key: (row.lat, row.lon) for row in rows} == expected


def test_query_in_large_cluster_searches_only_best_matching_cells(spark):
    # Forty users along a line, each with one shared term and one unique term.
    counts = csr_array(np.column_stack([np.ones(40), np.eye(40)]))
    features = apply_tfidf(counts, np.append(0.1, np.ones(40)))
    clusters = np.append(np.zeros(38, int), [1, 1])
    lat = np.arange(40.0)
    queries = create_frame(spark, features, cluster=clusters)
    candidates = create_frame(spark, features, cluster=clusters, lat=lat, lon=lat)

    routed_queries, cell_candidates = assign_cells(queries, candidates, term_count=41, max_entries=400)
    cells_per_query = routed_queries.groupBy("key").count().orderBy("key").toPandas()["count"]
    assert cells_per_query.tolist() == [4] * 38 + [1, 1]
    assert cell_candidates.groupBy("cluster", "cell").count().agg({"count": "max"}).first()[0] == 4

    positions = average_neighbour_positions(queries, candidates, k=1, term_count=41, max_entries=400)
    assert [row.lat for row in positions.orderBy("key").collect()] == pytest.approx(lat)


def test_neighbour_tie_goes_to_lowest_index():
    candidate = apply_tfidf(generate_counts(1, 300, 0.5, seed=1), np.ones(300))
    queries = apply_tfidf(generate_counts(41, 300, 0.5, seed=41), np.ones(300))
    copies = candidate[np.zeros(203, int)]
    for row in range(41):
        neighbours, _ = find_nearest_neighbours(queries[[row]], copies, 1)
        assert neighbours.item() == 0


@pytest.mark.slow
def test_svm_solvers_reach_same_objective(spark):
    counts = generate_counts(80, 30, 0.3, seed=1)
    idf = np.ones(30)
    cost = 2.0
    features = apply_tfidf(counts, idf)
    is_positive = features @ np.random.default_rng(0).normal(size=30) > 0
    centres = to_unit_vectors([10, -10], [0, 0])
    documents = create_frame(spark, counts, lat=np.where(is_positive, 10.0, -10.0), lon=np.zeros(80))

    def compute_objective(weights, intercept):
        margins = np.where(is_positive, 1, -1) * (features @ weights + intercept)
        return weights @ weights / 2 + cost * np.maximum(1 - margins, 0).sum()

    spark_svm = fit_with_spark(documents, idf, Clusters(centres, centres, centres), cost)
    hyperplane = fit_liblinear_hyperplane(features, is_positive, cost)
    expected = compute_objective(hyperplane[:-1], hyperplane[-1])
    assert compute_objective(spark_svm.weights[:, 0], spark_svm.intercepts[0]) == pytest.approx(expected, rel=0.01)


def test_tokenizer_splits_sliced_array():
    texts = pa.array(["unread", "@Ann's #Café :D wow!!! http://t.co/x 東京都😀🇫🇷", None, " ", "a_1\tA_1,(b)https://x"])
    assert tokenize_texts(texts[1:]).to_pylist() == [
        ["@ann's", "#café", ":d", "wow", "!!!", "東京", "京都", "都", "😀", "🇫🇷"],
        [],
        [],
        ["a_1", "a_1", ",(", "b", ")"],
    ]


@given(st.lists(st.text("aB @#'.:3é東京\n😀", max_size=12), min_size=1, max_size=5))
def test_tokens_do_not_depend_on_batch(texts):
    assert tokenize_to_lists(texts) == [tokenize_to_lists([text])[0] for text in texts]


@given(st.lists(st.text("aB3_@#:é", min_size=1, max_size=4), max_size=20))
def test_tokenizer_ascii_fast_path_equals_regex(segments):
    expected = [token for segment in segments for token in _tokenize_segment(segment)]
    assert tokenize_to_lists([" ".join(segments)]) == [expected]


@given(st.lists(st.text("ab ,", max_size=9), max_size=6), st.integers(1, 20))
def test_term_counts_do_not_depend_on_chunk_size(texts, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wherefrom.tweets.cbd.vocabulary._MAX_CHUNK_BYTES", chunk_bytes)
        terms, counts = count_terms(pa.array(texts, pa.string()))
    actual = [Counter(dict(zip(terms.to_pylist(), row, strict=True))) for row in counts.toarray()]
    assert actual == list(map(Counter, tokenize_to_lists(texts)))


def test_vocabulary_counts_equal_spark_count_vectorizer(spark):
    texts = ["b a b", "c, b", "", "zz a"]
    rows = list(zip(texts, tokenize_to_lists(texts), strict=True))
    documents = spark.createDataFrame(rows, "text string, tokens array<string>")
    vocabulary = Vocabulary.fit(documents, max_terms=4)
    assert vocabulary.terms.to_pylist() == ["a", "b", ",", "c"]
    assert vocabulary.user_frequencies.tolist() == [2, 2, 1, 1]

    count_vectors = vocabulary.transform(documents)
    reference = CountVectorizerModel.from_vocabulary(vocabulary.terms.to_pylist(), "tokens", "expected")
    results = reference.transform(count_vectors).collect()
    assert [row.counts for row in results] == [row.expected for row in results]
    assert fit_idf(count_vectors) == pytest.approx(np.log(5 / (vocabulary.user_frequencies + 1)))


def test_coarse_search_converges_to_best_point():
    def evaluate_point(cluster_count, cost):
        error = abs(cluster_count - 23) + abs(cost - 7)
        return [GridPoint(cluster_count, cost, 1, error, error, error, error)]

    points = run_search(evaluate_point, DEFAULTS.tune, 200)
    assert (points[0].clusters, points[0].cost) == (23, 7)
    assert len(points) < 25
