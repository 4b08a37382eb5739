"""A batch of users' documents, tokenized once for all signals."""

import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wherefrom.geo.gazetteer import NameMatches, load_gazetteer
from wherefrom.geo.words import Ints, Words
from wherefrom.runtime.batching import get_text_sizes, split_by_size
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS

_PARAMETERS = HYPERPARAMETERS.text
_URL_OR_MENTION = r"https?://\S+|@\w+"
_PROFILE_COLUMNS = ("name", "description", "website", "time_zone", "language")
_BLANK_TEST_LENGTH = 5  # characters that are read to tell whether a field is blank

Result = TypeVar("Result")
WordsAttribute = Literal["post_words", "description_words", "location_words"]


@dataclass(frozen=True)
class UserBatch:
    """Documents, each with one user's posts and profile, and what the signals derive from them.

    Attributes:
        rows: The documents, from `prepare_documents`.
    """

    rows: pa.Table | pa.RecordBatch

    def __len__(self) -> int:
        return len(self.rows)

    def join_columns(self, *columns: str, max_length: int = _PARAMETERS.max_profile_field_length) -> list[str]:
        """Return each user's values of `columns`, each cut to `max_length` characters, joined by newlines."""
        values = [pc.utf8_slice_codeunits(self.rows[column].fill_null(""), 0, max_length) for column in columns]
        texts: list[str] = pc.binary_join_element_wise(*values, "\n").to_pylist()
        return texts

    @cached_property
    def post_texts(self) -> list[str]:
        """The text of each user's posts, without URLs and mentions."""
        truncated = pc.utf8_slice_codeunits(self.rows["text"].fill_null(""), 0, _PARAMETERS.max_text_length)
        texts: list[str] = pc.replace_substring_regex(truncated, _URL_OR_MENTION, "").to_pylist()
        return texts

    @cached_property
    def post_words(self) -> Words:
        """The words of `post_texts`."""
        return Words.from_texts(self.post_texts)

    @cached_property
    def location_words(self) -> Words:
        """The words of the stated homes, which for most users are the profile locations."""
        return Words.from_texts(self.join_columns("home"))

    @cached_property
    def description_words(self) -> Words:
        """The words of the profile descriptions and display names."""
        return Words.from_texts(self.join_columns("description", "name"))

    def find_names(self, attribute: WordsAttribute) -> NameMatches:
        """Return the gazetteer's names in the words of `attribute`. The batch caches them."""
        return self.get_or_compute(("names", attribute), lambda: load_gazetteer().find_names(getattr(self, attribute)))

    @property
    def has_location(self) -> NDArray[np.bool_]:
        """Whether each user's stated home has a word or a resolved place."""
        has_words = np.bincount(self.location_words.text_index, minlength=len(self)) > 0
        return has_words | np.asarray(self.rows["home_places"].is_valid())

    @property
    def has_profile(self) -> NDArray[np.bool_]:
        """Whether each user has a profile field other than the location."""
        prefixes = self.join_columns(*_PROFILE_COLUMNS, max_length=_BLANK_TEST_LENGTH)
        return np.array([bool(prefix.strip()) for prefix in prefixes], bool)

    @cached_property
    def user_hashes(self) -> Ints:
        """The result of `hash_user_ids` for each user."""
        return hash_user_ids(self.rows["user_id"])

    def get_or_compute(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return `compute()`, cached under `key`, so that signals and layers with the same input share it."""
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(Result, self._cache[key])

    @cached_property
    def _cache(self) -> dict[Hashable, object]:
        return {}


def get_positions(documents: pa.Table | pa.RecordBatch) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the columns `lat` and `lon` of `documents`, which have no nulls, each of shape (n_users,)."""
    return documents["lat"].to_numpy(), documents["lon"].to_numpy()


def hash_user_ids(user_ids: pa.Array | pa.ChunkedArray) -> Ints:
    """Return the CRC-32 of each of `user_ids`, which assigns users to the same folds on every machine."""
    encoded_ids = user_ids.cast(pa.binary()).to_pylist()
    return np.fromiter(map(zlib.crc32, encoded_ids), np.intp, len(user_ids))


def iter_user_batches(
    record_batches: Iterable[pa.RecordBatch], max_users: int = _PARAMETERS.max_chunk_users
) -> Iterator[UserBatch]:
    """Yield the documents of `record_batches` in the chunks of `plan_chunks`, each of at most `max_users`."""
    for documents in record_batches:
        for chunk in plan_chunks(documents, max_users=max_users):
            yield UserBatch(documents[chunk])


def plan_chunks(
    documents: pa.Table | pa.RecordBatch, rows: Ints | slice = slice(None), max_users: int = _PARAMETERS.max_chunk_users
) -> list[slice]:
    """Return slices of `rows` that are bounded in users and in text, because tokenizing multiplies a text's memory.

    Args:
        documents: A table with the column `text`.
        rows: The indices of the documents to split. By default, all.
        max_users: The limit on the users in a slice.
    """
    min_user_bytes = _PARAMETERS.max_chunk_bytes // max_users
    text_sizes = get_text_sizes(documents["text"])[rows]
    return split_by_size(np.maximum(text_sizes, min_user_bytes), _PARAMETERS.max_chunk_bytes)
