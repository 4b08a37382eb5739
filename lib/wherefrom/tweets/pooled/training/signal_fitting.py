"""Cross-fit one signal of a layer, within a limit on memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wherefrom.geo.sphere import Floats
from wherefrom.modeling.conditional_logit import Mask
from wherefrom.modeling.sparse import stack_rows
from wherefrom.tweets.pooled.batch import UserBatch, plan_chunks
from wherefrom.tweets.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.tweets.pooled.signals import SIGNALS
from wherefrom.tweets.pooled.signals.base import FittedSignal, Signal
from wherefrom.tweets.pooled.training.training_set import TrainingSet

_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples modulo 1 are a low-discrepancy sequence


class SignalFit(NamedTuple):
    """The result of fitting one signal.

    Attributes:
        models: The models to predict with: one for geotags, and one for each fold for pseudo-labels.
        held_out_scores: For each fold, the scores of its examples by the model that was fitted without it.
    """

    models: list[FittedSignal]
    held_out_scores: list[Any]


def fit_signal(training_set: TrainingSet, signal_name: str) -> SignalFit | None:
    """Return the signal `signal_name` fitted on `training_set`, or None if no user has an input for it."""
    signal = SIGNALS[signal_name]
    inputs, is_sampled = read_within_limit(signal, training_set.users)
    if not inputs.nnz:
        return None
    towns = training_set.towns[is_sampled]

    fold_models = []
    held_out_scores = []
    for fold in training_set.folds:
        is_training = ~fold[is_sampled]
        model = signal.fit(inputs[is_training], towns[is_training], training_set.grid)
        fold_models.append(model)
        is_example = fold & training_set.is_example
        if is_sampled[is_example].all():
            held_out_scores.append(stack_rows([model.score(inputs[is_example[is_sampled]])]))
        else:
            chunks = _iter_input_chunks(signal, training_set.users, is_example)
            held_out_scores.append(stack_rows([model.score(chunk) for chunk in chunks]))

    if training_set.has_geotags:
        return SignalFit([signal.fit(inputs, towns, training_set.grid)], held_out_scores)
    # Pseudo-labeled users are predicted too, so each needs a model that has not seen their label.
    return SignalFit(fold_models, held_out_scores)


def read_within_limit(signal: Signal[Any, Any], users: pa.Table) -> tuple[Any, Mask]:
    """Return the inputs of all users or, past `signal.max_entries`, of an evenly spread sample.

    Args:
        signal: The signal whose inputs are read.
        users: The documents.

    Returns:
        The inputs, and whether each user is in them, of shape (n_users,).
    """
    draws = np.arange(1, len(users) + 1) * _GOLDEN_RATIO % 1
    sampling_rate = 1.0
    chunks: list[tuple[Any, np.ndarray]] = []  # the inputs of consecutive users, and their draws
    for rows in plan_chunks(users):
        is_sampled = draws[rows] < sampling_rate
        if is_sampled.any():
            batch = UserBatch(users[rows].filter(is_sampled).combine_chunks())
            chunks.append((signal.read(batch), draws[rows][is_sampled]))
        while sum(inputs.nnz for inputs, _ in chunks) > signal.max_entries:
            sampling_rate *= HYPERPARAMETERS.training.subsampling_factor
            chunks = [_subsample_chunk(inputs, chunk_draws, sampling_rate) for inputs, chunk_draws in chunks]
    return signal.concatenate([inputs for inputs, _ in chunks]), draws < sampling_rate


def _subsample_chunk(inputs: Any, draws: Floats, sampling_rate: float) -> tuple[Any, Floats]:
    is_sampled = draws < sampling_rate
    return inputs[is_sampled], draws[is_sampled]


def _iter_input_chunks(signal: Signal[Any, Any], users: pa.Table, is_selected: Mask) -> Iterator[Any]:
    """Yield the inputs of the selected users in chunks, so that the table is never copied whole."""
    rows = np.flatnonzero(is_selected)
    for chunk in plan_chunks(users, rows):
        yield signal.read(UserBatch(users.take(rows[chunk]).combine_chunks()))
