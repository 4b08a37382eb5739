"""The interface of a signal."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from wherefrom.geo.grid import Grid
from wherefrom.geo.words import Ints
from wherefrom.modeling.sparse import stack_rows
from wherefrom.tweets.pooled.batch import UserBatch
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.signals.evidence import Evidence
from wherefrom.tweets.pooled.spatial.prior import SpatialPrior


class FittedSignal(Protocol):
    """The model that a signal fits."""

    def score(self, inputs: Any) -> Any:
        """Return an array with a row for each user of `inputs`, which `Signal.build_evidence` interprets."""

    def to_table(self) -> pa.Table:
        """Return all that is stored of the model, which `Signal.load` reads."""


Inputs = TypeVar("Inputs")
Model = TypeVar("Model", bound=FittedSignal)


class ExplanationInput(NamedTuple):
    """The predictions to explain.

    Attributes:
        batch: The batch that holds the users.
        rows: Their indices in `batch`, of shape (n_users,).
        evidence: The signal's evidence on them.
        towns: Their predicted towns, of shape (n_users,).
    """

    batch: UserBatch
    rows: Ints
    evidence: Evidence
    towns: Ints

    def map_rows_to_users(self, batch_rows: Ints) -> Ints:
        """Return the index in `rows` of each of `batch_rows`, or -1 for a row that is not to be explained."""
        user_of_row = np.full(len(self.batch), -1)
        user_of_row[self.rows] = np.arange(len(self.rows))
        return user_of_row[batch_rows]


@dataclass(frozen=True)
class Signal(ABC, Generic[Inputs, Model]):
    """One source of evidence on where a user is: its inputs, its model, its features and its explanation.

    Attributes:
        group: The key of `tweet_signals` that switches it off.
        uses_pseudo_labels: Whether the input layer has it. It must not depend on place names, which gave the labels.
        max_entries: The limit on the `nnz` of the inputs that it is fitted on.
    """

    group: str
    uses_pseudo_labels: bool = field(default=False, kw_only=True)
    max_entries: ClassVar[int] = HYPERPARAMETERS.training.max_input_entries

    @abstractmethod
    def read(self, batch: UserBatch) -> Inputs:
        """Return the inputs of `batch`. A mask of users can index them, and their `nnz` is 0 if no user has any."""

    def concatenate(self, chunks: Sequence[Inputs]) -> Inputs:
        """Return the inputs of all users of `chunks`, which are results of `read`."""
        inputs: Inputs = stack_rows(chunks)
        return inputs

    @abstractmethod
    def fit(self, inputs: Inputs, towns: Ints, grid: Grid) -> Model:
        """Return the fitted model.

        Args:
            inputs: The result of `read` for the training users.
            towns: Their towns, of shape (n_users,).
            grid: The cells of the layer.
        """

    @abstractmethod
    def load(self, table: pa.Table, grid: Grid) -> Model:
        """Return the model whose `to_table` gave `table`, in the layer with the cells of `grid`."""

    @abstractmethod
    def build_evidence(self, scores: Any, prior: SpatialPrior) -> Evidence:
        """Return the features of the model's `scores`, in the layer that has `prior`."""

    @abstractmethod
    def explain(self, model: Model, users: ExplanationInput) -> list[str | None]:
        """Return, for each of `users`, the input that supports their town under `model`, or None if there is none."""
