"""The methods that locate users, by name, and the options that each supports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.settings import Settings
from wherefrom.tweets.cbd.model import METHODS as CBD_METHODS
from wherefrom.tweets.cbd.model import CbdModel
from wherefrom.tweets.method import Method
from wherefrom.tweets.model_settings import check_enabled_signals
from wherefrom.tweets.output_columns import validate_thresholds
from wherefrom.tweets.pooled.model import PooledModel

POOLED = "pooled"


@dataclass(frozen=True)
class MethodSpec:
    """How to create a method, and what it needs and offers before it is fitted.

    Attributes:
        fit: Takes the documents and the settings, and returns the fitted method.
        load: Takes the session, the model's directory, its description and the settings, and returns the method.
        is_text_only: Whether the method reads only the text and the geotags of the posts.
        is_probabilistic: Whether its predictions have a confidence and an explanation.
    """

    fit: Callable[[DataFrame, Settings], Method]
    load: Callable[[SparkSession, str, Mapping[str, Any], Settings], Method]
    is_text_only: bool
    is_probabilistic: bool


def _load_pooled(spark: SparkSession, directory: str, description: Mapping[str, Any], settings: Settings) -> Method:
    model = PooledModel.load(spark, directory, description)
    check_enabled_signals(model, settings, description)
    return model


def _load_cbd(spark: SparkSession, directory: str, description: Mapping[str, Any], settings: Settings) -> Method:
    return CbdModel.load(spark, directory, description).apply_settings(settings)


METHODS = {
    POOLED: MethodSpec(PooledModel.fit, _load_pooled, is_text_only=False, is_probabilistic=True),
    **{
        name: MethodSpec(partial(CbdModel.fit, method=name), _load_cbd, is_text_only=True, is_probabilistic=False)
        for name in CBD_METHODS
    },
}


def get_method_spec(method: str) -> MethodSpec:
    """Return the specification of the method with the name `method`, or raise `UserError` if there is none."""
    if method not in METHODS:
        raise UserError(f"`method` cannot be {method!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[method]


def validate_options(
    method: str, min_confidence: float | None, explain: bool, level: str | None, drop_unsure: bool
) -> None:
    """Raise `UserError` unless `method` supports the other arguments, which `api.Model.predict` describes."""
    validate_thresholds(min_confidence, level, drop_unsure)
    if get_method_spec(method).is_probabilistic:
        return
    if min_confidence:
        raise UserError(f"{method} gives no confidence. Remove `min_confidence`, or use the pooled method.")
    if explain:
        raise UserError(f"{method} gives no explanations. Remove `explain`, or use the pooled method.")


def validate_stores_state(method: str) -> None:
    """Raise `UserError` unless `method` can store its state, and continue from `previous`."""
    if method != POOLED:
        raise UserError(f"{method} stores no state between runs. Remove `previous`, or use the pooled method.")
