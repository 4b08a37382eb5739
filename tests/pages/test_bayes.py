"""MI, CMI, NB and HNB against scikit-learn, Weka and direct computation."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, mutual_info_score

from wherefrom.pages.bayes.counting import count_block
from wherefrom.pages.bayes.counts import Counts, FeatureValues
from wherefrom.pages.bayes.information import compute_conditional_information, compute_mutual_information
from wherefrom.pages.bayes.scoring import SCORERS
from wherefrom.pages.bayes.validation import count_copies_in_fold
from wherefrom.pages.evaluation.metrics import compute_macro_f1

COLUMNS = ("a", "b", "c", "label")
ROWS = st.lists(st.tuples(*[st.sampled_from("xyz")] * 4), min_size=2, max_size=30)


def build_table(rows):
    columns = dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))
    return pa.table(columns | {"copies": [1] * len(rows)})


def build_counts(rows):
    table = build_table(rows)
    return count_block(FeatureValues.from_rows(table, "abc"), table)


def predict_probabilities(method, counts, table):
    scorer = SCORERS[method](counts)
    chunks = scorer.iter_log_likelihoods(counts.vocabulary.encode(table))
    return np.concatenate([scorer.compute_probabilities(log_likelihoods) for _, log_likelihoods in chunks])


@given(ROWS)
def test_mutual_information_matches_scikit_learn(rows):
    columns = list(zip(*rows, strict=True))
    expected = [[mutual_info_score(a, b) / math.log(2) for b in columns] for a in columns]
    assert compute_mutual_information(build_counts(rows)) == pytest.approx(np.array(expected), abs=1e-12)


@given(ROWS)
def test_conditional_information_matches_direct_sum(rows):
    n = Counter()
    for a, b, _, c in rows:
        n.update([(a, b, c), (a, "", c), ("", b, c), ("", "", c)])
    terms = [math.log2(n[a, b, c] * n["", "", c] / n[a, "", c] / n["", b, c]) for a, b, _, c in rows]
    expected = sum(terms) / len(rows)
    assert compute_conditional_information(build_counts(rows))[0, 1] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("method", SCORERS)
@given(training_rows=ROWS, fold_rows=ROWS)
def test_subtracting_fold_equals_training_without_it(method, training_rows, fold_rows):
    fold = build_table(fold_rows)
    total_counts = build_counts(training_rows + fold_rows)
    remaining_counts = total_counts - count_block(total_counts.vocabulary, fold)
    probabilities = predict_probabilities(method, remaining_counts, fold)
    is_trained_class = np.isin(total_counts.vocabulary.classes.to_pylist(), [row[3] for row in training_rows])
    expected = predict_probabilities(method, build_counts(training_rows), fold)
    assert probabilities[:, is_trained_class] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("method", SCORERS)
@pytest.mark.parametrize("name", ["car", "vote", "soybean"])
def test_probabilities_match_weka(data, name, method):
    train, test, weka = (pd.read_csv(data / f"weka/{name}-{split}.csv") for split in ("train", "test", "expected"))
    features = list(train.columns[1:-1])
    rows = pa.Table.from_pandas(train.assign(copies=1))
    count_table = count_block(FeatureValues.from_rows(rows, features), rows).to_table()
    counts = Counts.from_table(count_table, features)
    expected = weka[weka.method == method].pivot(index="id", columns="label", values="probability")
    expected = expected.loc[test.id, counts.vocabulary.classes.to_pylist()].to_numpy()
    assert predict_probabilities(method, counts, pa.Table.from_pandas(test)) == pytest.approx(expected, abs=1e-9, rel=0)


def test_unseen_value_is_scored_as_missing():
    counts = build_counts([("x", "x", "x", "p"), ("y", "x", "y", "q"), ("y", "y", "y", "q")])
    queries = pa.table({"a": ["x", "x"], "b": ["new", None], "c": ["new", None]})
    # (1+1)/(3+2) * (1+1)/(1+2) against (2+1)/(3+2) * (0+1)/(2+2)
    assert predict_probabilities("nb", counts, queries)[:, 0] == pytest.approx([(4 / 15) / (4 / 15 + 3 / 20)] * 2)
    scorer = SCORERS["nb"](counts, add_one=False)
    ((_, log_likelihoods),) = scorer.iter_log_likelihoods(counts.vocabulary.encode(queries))
    # 2/5 * (1+1/2)/(1+1) against 3/5 * (0+1/2)/(2+1)
    assert scorer.compute_probabilities(log_likelihoods)[0, 0] == pytest.approx(0.3 / (0.3 + 0.1))


@given(ROWS)
def test_macro_f1_matches_scikit_learn(rows):
    labels = [row[0] for row in rows]
    predictions = [row[1] for row in rows]
    confusion = {label: Counter() for label in labels}
    for label, prediction in zip(labels, predictions, strict=True):
        confusion[label][prediction] += 1
    assert compute_macro_f1(confusion) == pytest.approx(f1_score(labels, predictions, average="macro"))


def test_fold_copies_sum_to_total():
    copies = np.array([1, 7, 30])
    first_folds = np.array([3, 9, 0])
    assert sum(count_copies_in_fold(copies, first_folds, fold, 10) for fold in range(10)).tolist() == [1, 7, 30]
