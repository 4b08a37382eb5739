"""`tweets predict --previous`, and `tweets train` on an unlabeled corpus. The corpus is synthetic."""

import hashlib
import random
from dataclasses import replace

import pandas as pd
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from samples import DEFAULTS, build_tweet, read_sorted_table, write_json_lines

from wherefrom.modeling.totals import Grouping
from wherefrom.tweets import api
from wherefrom.tweets.corpus.users import build_documents
from wherefrom.tweets.incremental.changes import build_stored_users, count_changes, hash_users, select_labels
from wherefrom.tweets.incremental.state import State
from wherefrom.tweets.pooled.documents import DOCUMENT_SCHEMA

pytestmark = pytest.mark.slow

WORDS = "we went out to see some friends and had dinner before going back to work again after a long week".split()
CITIES = [("Chicago, IL", "zorbo quixel plimth"), ("Houston, TX", "wumple snarfo grendle")]
USER_COUNT = 160
ERASED_USER = 1003  # states no home, so no layer is fitted on them


def build_posts():
    """Return a post of each user of two cities. Half state their city, and each mentions a user of the same city."""
    generator = random.Random(0)
    posts = []
    for index in range(USER_COUNT):
        location, local_words = CITIES[index % 2]
        words = [*generator.sample(WORDS, 6), generator.choice(local_words.split())]
        text = f"{' '.join(words)} @u{1000 + (index + 2) % USER_COUNT}"
        profile = {"location": location if index % 4 < 2 else ""}
        posts.append(build_tweet(index + 1, 1000 + index, text, profile=profile))
    return posts


def score_all_users(workspace, output, input_path):
    """Return the rows and totals of all users of `input_path` under the adapted model in `output`."""
    users = api.read(workspace, input_path)
    state = State.read(workspace.spark, output)
    base = api.builtin(workspace.spark).fitted
    labels = select_labels(hash_users(build_documents(users)), state.users)
    adapted = replace(base.with_adaptation(state.load_adaptation(base.locator)), labels=labels, is_adapted=True)
    predictions = api.Model(api.POOLED, adapted, DEFAULTS).compute_predictions(users, "user", (), False)
    rows = predictions.to_rows().toPandas()
    return rows.sort_values("user_id", ignore_index=True), Grouping().to_pandas(predictions.compute_totals())


def test_night_equals_scoring_all_users_with_the_same_model(command, workspace, tmp_path):
    output = tmp_path / "located"

    def run_night(name, posts):
        path = write_json_lines(tmp_path / name, posts)
        return command("tweets", "predict", path, "--output", output, "--previous", output)

    first = run_night("1.jsonl", build_posts())
    assert first.record["metrics"]["learnt_from_names"] == USER_COUNT // 2
    first_rows = read_sorted_table(output, "user_id").set_index("user_id")

    new_posts = [build_tweet(900, 1051, "zorbo @u1020"), build_tweet(901, 2000, "wumple @u1100")]
    new_users = tmp_path / "new-users"
    command("tweets", "extract", write_json_lines(tmp_path / "new.jsonl", new_posts), "--output", new_users)
    refused = command("tweets", "predict", new_users, "--output", output, "--previous", output)
    assert "lacks 159 of the 160 users" in refused.stderr
    deletion = {"delete": {"status": {"id_str": str(ERASED_USER - 999)}}}
    second = run_night("2.jsonl", [*build_posts(), *new_posts, deletion])
    metrics = second.record["metrics"]["previous"]
    assert 2 < metrics.pop("scored") < 40
    assert metrics == {"added_users": 1, "changed_users": 1, "removed_users": 1, "refitted": False}
    assert (second.record["counts"]["used"], second.record["counts"]["history"]["used"]) == (2, USER_COUNT - 1)

    rows = read_sorted_table(output, "user_id")
    expected_rows, expected_totals = score_all_users(workspace, output, tmp_path / "2.jsonl")
    pd.testing.assert_frame_equal(rows, expected_rows, check_dtype=False, check_exact=True)
    totals = pd.read_csv(output / "_totals.csv")
    assert totals.expected.tolist() == expected_totals.expected.astype(float).tolist()
    assert rows.set_index("user_id").loc["1130"].equals(first_rows.loc["1130"])

    stored_users = pq.read_table(list(output.glob("_state/users/*.state")))
    assert set(stored_users["user_hash"].to_pylist()) == {hashlib.md5(name.encode()).digest() for name in rows.user_id}
    assert str(ERASED_USER) not in rows.user_id.tolist()
    assert len(pq.read_table(list(output.glob("_state/scores/*.state")))) == len(rows)
    assert not list(output.glob("_state/**/*.parquet"))


def test_night_without_history_is_refused_after_a_run_that_stored_no_state(command, tmp_path):
    output = tmp_path / "located"
    posts = build_posts()[:12]
    threshold = ["--min-confidence", "1", "--drop-unsure"]
    command("tweets", "predict", write_json_lines(tmp_path / "1.jsonl", posts), *threshold, "--output", output)
    assert not (output / "_state").exists()
    night_path = write_json_lines(tmp_path / "2.jsonl", posts[:2])
    refused = command("tweets", "predict", night_path, "--output", output, "--previous", output)
    assert "only 2 users, and --previous has 12" in refused.stderr
    assert "refitted" not in refused.stdout + refused.stderr


def test_model_of_unlabeled_corpus_applies_what_it_learned(spark, workspace, tmp_path):
    users = api.read(workspace, write_json_lines(tmp_path / "posts.jsonl", build_posts()))
    api.fit(users).save(tmp_path / "model")
    texts = [f"we went out to see some friends after work {local_words}" for _, local_words in CITIES]
    queries = spark.createDataFrame(list(zip("ab", texts, strict=True)), ["user_id", "text"])
    rows = api.load(spark, tmp_path / "model").predict(queries).orderBy("user_id").collect()
    assert [row.region for row in rows] == ["Illinois", "Texas"]


def test_deleted_post_and_changed_profile_lose_their_label(spark):
    def hash_rows(*rows):
        documents = spark.createDataFrame(rows, "user_id string, location string, posts long")
        absent_fields = [field for field in from_arrow_schema(DOCUMENT_SCHEMA) if field.name not in documents.columns]
        null_columns = {field.name: F.lit(None).cast(field.dataType) for field in absent_fields}
        return hash_users(documents.withColumns(null_columns | {"geotag_count": F.lit(0)}))

    labels = spark.createDataFrame([("ann", 1.0, 2.0), ("bob", 3.0, 4.0)], "user_id string, lat double, lon double")
    earlier = build_stored_users(hash_rows(("ann", "Leeds", 2), ("bob", "Lyon", 2), ("cy", None, 2)), labels)
    users = hash_rows(("ann", None, 2), ("bob", "Lyon", 1), ("cy", None, 1))
    assert [row.user_id for row in select_labels(users, earlier).collect()] == ["bob"]
    changes = count_changes(users, earlier, max_posts_per_user=2)
    assert (changes.removed_labels, changes.shortened) == (1, 2)
    capped_changes = count_changes(users, earlier, max_posts_per_user=1)
    assert (capped_changes.removed_labels, capped_changes.shortened) == (1, 0)
