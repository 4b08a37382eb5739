"""CBD's terms and their frequencies. Terms are counted one batch at a time, and Spark ML fits the IDF on the counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.ml.feature import IDF
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType
from scipy.sparse import csr_array, vstack

from wherefrom.modeling.tfidf import build_count_matrix
from wherefrom.runtime.batching import get_text_sizes, split_by_size
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.spark.engine import broadcast_value, collect_arrow
from wherefrom.tweets.cbd.tokenizer import tokenize_texts
from wherefrom.tweets.cbd.vectors import to_spark_vectors

_MAX_CHUNK_BYTES = 6 << 20  # tokenizing takes many times the memory of the text


@dataclass(frozen=True)
class Vocabulary:
    """The terms of a model, in descending order of user frequency.

    Attributes:
        terms: The terms, of shape (n_terms,).
        user_frequencies: The number of users who wrote each term, of shape (n_terms,).
    """

    terms: pa.StringArray
    user_frequencies: NDArray[np.int64]

    @classmethod
    def fit(cls, documents: DataFrame, max_terms: int) -> "Vocabulary":
        """Return the most frequent terms, with ties in alphabetical order.

        Spark ML's `CountVectorizer.fit` is not used, because it breaks ties by the partitioning.

        Args:
            documents: One row for each user, with the column `text`.
            max_terms: The maximum size of the vocabulary.

        Raises:
            UserError: The documents contain no term.
        """
        batch_counts = documents.select("text").mapInArrow(_count_users_by_term, "term string, users long")
        totals = batch_counts.groupBy("term").agg(F.sum("users").alias("users"))
        table = collect_arrow(totals.orderBy(F.desc("users"), "term").limit(max_terms))
        if not table.num_rows:
            raise UserError("The geotagged users have no text to train on. Check which column holds the text.")
        return cls(table["term"].combine_chunks(), table["users"].to_numpy())

    def truncate(self, max_terms: int) -> "Vocabulary":
        """Return the vocabulary of the `max_terms` most frequent terms."""
        return Vocabulary(self.terms[:max_terms], self.user_frequencies[:max_terms])

    def build_count_matrix(self, texts: pa.Array) -> csr_array:
        """Return the count of each term in each of `texts`, with shape (n_texts, n_terms)."""
        blocks = []
        for tokens in _tokenize_in_chunks(texts):
            distinct_tokens = tokens.values.dictionary.to_numpy(zero_copy_only=False)
            blocks.append(_count_tokens(tokens, self._term_index.get_indexer(distinct_tokens), len(self.terms)))
        return vstack(blocks, format="csr")

    def transform(self, documents: DataFrame) -> DataFrame:
        """Return `documents` with the column `text` replaced by `counts`, a Spark ML sparse vector."""
        broadcast = broadcast_value(documents.sparkSession, self)
        other_fields = documents.drop("text").schema
        other_names = other_fields.names

        def count_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                vectors = to_spark_vectors(broadcast.value.build_count_matrix(batch["text"]))
                yield batch.select(other_names).append_column("counts", vectors)

        return documents.mapInArrow(count_batches, StructType([*other_fields, StructField("counts", VectorUDT())]))

    @cached_property
    def _term_index(self) -> pd.Index:
        return pd.Index(self.terms.to_numpy(zero_copy_only=False))


def count_terms(texts: pa.Array | pa.ChunkedArray) -> tuple[pa.StringArray, csr_array]:
    """Return all distinct terms of `texts`, and their counts with shape (n_texts, n_terms)."""
    chunks = list(_tokenize_in_chunks(texts))
    terms = pc.unique(pa.chunked_array([tokens.values.dictionary for tokens in chunks]))
    blocks = []
    for tokens in chunks:
        term_indices = pc.index_in(tokens.values.dictionary, terms).to_numpy()
        blocks.append(_count_tokens(tokens, term_indices, len(terms)))
    return terms, vstack(blocks, format="csr")


def select_text_columns(documents: DataFrame) -> DataFrame:
    """Return the columns of `documents` that CBD reads."""
    return documents.select("key", "user_id", "lat", "lon", "text")


def fit_idf(documents: DataFrame) -> NDArray[np.float64]:
    """Return Spark ML's IDF, log((1 + n) / (1 + df)), with shape (n_terms,). `compute_smooth_idf` is larger by 1.

    Args:
        documents: The output of `Vocabulary.transform`.
    """
    model = IDF(inputCol="counts", outputCol="weights").fit(documents)
    return model.idf.toArray()


def _count_users_by_term(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        terms, counts = count_terms(batch["text"])
        yield pa.record_batch({"term": terms, "users": np.bincount(counts.indices, minlength=len(terms))})


def _tokenize_in_chunks(texts: pa.Array | pa.ChunkedArray) -> Iterator[pa.ListArray]:
    """Yield the tokens of consecutive chunks of `texts`. An empty input gives one empty chunk."""
    chunks = split_by_size(get_text_sizes(texts), _MAX_CHUNK_BYTES) or [slice(0)]
    for chunk in chunks:
        yield tokenize_texts(texts[chunk])


def _count_tokens(tokens: pa.ListArray, term_indices: NDArray[np.intp], term_count: int) -> csr_array:
    """Return the count matrix. `term_indices` maps the dictionary of `tokens` to columns; -1 omits a token."""
    rows = tokens.value_parent_indices().to_numpy()
    columns = term_indices[tokens.values.indices.to_numpy()]
    is_term = columns >= 0
    return build_count_matrix(rows[is_term], columns[is_term], (len(tokens), term_count))
