"""Apply the built-in model to a table of posts in memory, without Spark."""

import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.geo.area_files import load_areas
from wherefrom.geo.areas import Areas
from wherefrom.runtime.readers.in_memory import Table, as_arrow
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_note
from wherefrom.runtime.settings import Settings, load_settings
from wherefrom.tweets.area_columns import AREA_SCHEMA, AreaAssigner
from wherefrom.tweets.corpus.in_memory import build_documents_from_table
from wherefrom.tweets.corpus.in_memory.columns import replace_columns
from wherefrom.tweets.geotags import is_lone_geotag, resolve_geotags
from wherefrom.tweets.output_columns import (
    Level,
    add_place_names,
    list_output_columns,
    read_floats,
    validate_thresholds,
)
from wherefrom.tweets.pooled.batch import hash_user_ids
from wherefrom.tweets.pooled.documents import DOCUMENT_SCHEMA, derive_links
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.inference.scoring import build_town_shares, get_prediction_schema, predict_batches
from wherefrom.tweets.pooled.serialization import load_builtin_locator
from wherefrom.tweets.pooled.signals import list_disabled_groups
from wherefrom.tweets.pooled.topics.detection import fit_topic
from wherefrom.tweets.pooled.topics.redaction import Topic, TopicTerms


def locate_users(
    table: Table,
    *,
    min_confidence: float | None = None,
    level: Level | None = None,
    explain: bool = False,
    topic: TopicTerms | None = None,
    areas: str | os.PathLike[str] | None = None,
    settings: Settings | None = None,
    tally: Tally | None = None,
) -> Table:
    """Return one row for each user, in order of first appearance, with the columns of `tweets predict`.

    The model does not learn from `table`. Only two things are inferred from the whole table: the terms that it was
    collected by, and the order of latitude and longitude in unlabelled coordinate pairs.

    Args:
        table: Posts or profiles, as a pandas or an Arrow table. The result has the same type.
        min_confidence: The location of a row with less confidence is null. None sets no threshold.
        level: The level whose confidence is compared with `min_confidence`; None compares `confidence`.
        explain: Whether to add the column `explanation`.
        areas: "us-county", "us-metro", or a file of polygons. Adds `area_code`, `area_name` and `area_confidence`.
        topic: The terms that the posts were collected by, which are no evidence. None detects them, unless
            `tweet_signals.learn_from_input` is false, and "" means that there are none.
        settings: None means the defaults.
        tally: Receives the number of rows used, and of the other rows by reason.
    """
    validate_thresholds(min_confidence, level)
    settings = settings or load_settings()
    counts = Tally()
    documents = build_documents_from_table(as_arrow(table), settings, counts)
    if counts.rejected:
        log_note(f"Rows that cannot be read are omitted: {counts.copy_rejections().format_reasons()}.")
    if tally is not None:
        tally.merge(counts)

    detects_topic = topic is None and settings.tweet_signals.learn_from_input
    corpus_topic = _detect_topic(documents) if detects_topic else Topic.from_terms(topic or ())
    points = _predict_points(documents, corpus_topic, settings, explain, with_distributions=bool(areas))
    locations = add_place_names(points, min_confidence, level)
    if areas:
        locations = _append_areas(locations, points, load_areas(areas))
    rows = pa.table(locations)
    rows = rows.append_column("user_id", documents["user_id"])
    rows = rows.append_column("posts", documents["posts"])
    rows = rows.append_column("source", pc.if_else(points["is_geotag"], "geotag", "pooled"))
    rows = rows.select(list_output_columns(["user_id"], explain) + (AREA_SCHEMA.names if areas else []))
    if isinstance(table, pa.Table):
        return rows
    nullable_types = {pa.int64(): pd.Int64Dtype()}  # by default, integers with nulls would become floats
    return rows.to_pandas(types_mapper=nullable_types.get)


def _detect_topic(documents: pa.Table) -> Topic:
    """Return the topic of a sample of `documents` that does not depend on their order."""
    documents = documents.select(DOCUMENT_SCHEMA.names).filter(pc.not_equal(documents["text"], ""))
    if len(documents) < HYPERPARAMETERS.topics.min_users:
        return Topic()
    order = np.argsort(hash_user_ids(documents["user_id"]), kind="stable")
    sample = documents.take(order[: HYPERPARAMETERS.topics.max_users])
    topic = fit_topic(pa.Table.from_batches(map(derive_links, sample.to_batches())))
    if topic.terms:
        log_note(
            f'The posts seem to be collected by {", ".join(topic.terms)}. To use these as evidence, pass topic="".'
        )
    return topic


def _append_areas(locations: pa.RecordBatch, points: pa.RecordBatch, areas: Areas) -> pa.RecordBatch:
    lat = read_floats(points, "geotag_lat")
    has_geotag = ~np.isnan(lat)
    geotag_areas = np.full(len(points), -1)
    geotag_areas[has_geotag] = areas.find_areas(lat[has_geotag], read_floats(points, "geotag_lon")[has_geotag])
    assigner = AreaAssigner.from_areas(areas, build_town_shares(load_builtin_locator().zones))
    return assigner.append_columns(locations, points.append_column("geotag_area", pa.array(geotag_areas)))


def _predict_points(
    documents: pa.Table, topic: Topic, settings: Settings, explain: bool, with_distributions: bool
) -> pa.RecordBatch:
    """Return each document's geotag or prediction, in the order of `documents`, as `add_place_names` expects."""
    is_lone = is_lone_geotag(documents["geotag_count"].to_numpy(), documents["posts"].to_numpy())
    queries = documents.filter(pc.or_(documents["lat"].is_null(), is_lone)).select(DOCUMENT_SCHEMA.names)
    queries = replace_columns(queries, dict.fromkeys(("lat", "lon"), pa.nulls(len(queries), pa.float64())))
    disabled_groups = list_disabled_groups(settings.tweet_signals)
    query_batches = (topic.prepare_documents(batch, disabled_groups) for batch in queries.to_batches())
    prediction_batches = predict_batches(
        load_builtin_locator(), query_batches, disabled_groups, explain, with_distributions
    )
    predictions = pa.Table.from_batches(prediction_batches, get_prediction_schema(explain))

    # A document that is no query has a null index, and so gets a row of nulls.
    prediction_indices = pc.index_in(documents["key"], predictions["key"].combine_chunks())
    predictions = predictions.take(prediction_indices)
    columns = dict(zip(predictions.column_names, predictions.columns, strict=True))
    columns |= {"key": documents["key"], "posts": documents["posts"]}
    columns |= {"geotag_lat": documents["lat"], "geotag_lon": documents["lon"]}
    return resolve_geotags(pa.record_batch({name: column.combine_chunks() for name, column in columns.items()}))
