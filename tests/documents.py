"""Build and predict documents for the pooled model of posts, without Spark."""

import pandas as pd
import pyarrow as pa

from wherefrom.tweets.pooled.batch import iter_user_batches
from wherefrom.tweets.pooled.documents import DOCUMENT_SCHEMA, prepare_documents


def build_documents(**columns):
    """Return a table of prepared documents with these `columns`. The other columns are null, except for the ids."""
    user_count = len(next(iter(columns.values())))
    defaults = {name: [None] * user_count for name in DOCUMENT_SCHEMA.names}
    defaults["user_id"] = [f"user{index}" for index in range(user_count)]
    columns = defaults | columns
    columns["key"] = columns["user_id"]
    return pa.table(prepare_documents(pa.RecordBatch.from_pydict(columns, DOCUMENT_SCHEMA)))


def predict_users(locator, users):
    """Return the calibrated predictions of `locator` as a data frame, in the order of `users`."""
    frames = []
    for batch in iter_user_batches(users.to_batches()):
        for prediction in locator.locate(batch):
            keys = batch.rows["key"].take(prediction.rows).to_pylist()
            frames.append(pd.DataFrame(prediction.calibrated._asdict(), index=keys))
    return pd.concat(frames).loc[users["key"].to_pylist()]
