"""Both products as stages of a Spark ML `Pipeline`. Saved pipelines store the paths of the public classes."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsReader, DefaultParamsWritable, DefaultParamsWriter
from pyspark.sql import DataFrame

from wherefrom.pages import api as pages_api
from wherefrom.runtime.settings import Settings, load_settings
from wherefrom.runtime.storage.client import Storage
from wherefrom.tweets import api as tweets_api

_MODEL_SUBDIRECTORY = "model"


class _LocatorParams(Params, DefaultParamsWritable, DefaultParamsReadable):
    """The parameters that the estimators and their models share."""

    method: Param[str] = Param(Params._dummy(), "method", "the method that `fit` uses", TypeConverters.toString)
    overrides: Param[list[str]] = Param(
        Params._dummy(), "overrides", "settings, as section.key=value", TypeConverters.toListString
    )
    keep: Param[list[str]] = Param(Params._dummy(), "keep", "input columns to copy", TypeConverters.toListString)

    def __init__(self, method: str = "pooled", overrides: Sequence[str] = (), keep: Sequence[str] = ()) -> None:
        """Set the parameters of the stage.

        Args:
            method: The name of the method to fit.
            overrides: Settings, each as `section.key=value`.
            keep: The input columns to copy to the output.
        """
        super().__init__()
        self._set(method=method, overrides=list(overrides), keep=list(keep))

    def _load_settings(self) -> Settings:
        return load_settings(overrides=self.getOrDefault(self.overrides))


class _LocatorModel(_LocatorParams, Model):
    """A fitted stage.

    Attributes:
        api: The product's `api` module.
        model: The model that `api.fit` or `api.load` returned.
    """

    api: ClassVar[Any]
    model: Any = None

    def _transform(self, dataset: DataFrame) -> DataFrame:
        predictions: DataFrame = self.model.predict(dataset, keep=self.getOrDefault(self.keep))
        return predictions

    def write(self) -> DefaultParamsWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> DefaultParamsReader[Any]:
        return _ModelReader(cls)


class _ModelWriter(DefaultParamsWriter):
    """Saves the wrapped model in a subdirectory of the stage's directory."""

    instance: _LocatorModel

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        self.instance.model.save(Storage.join(path, _MODEL_SUBDIRECTORY))


class _ModelReader(DefaultParamsReader[Any]):
    """Loads what `_ModelWriter` saved."""

    def load(self, path: str) -> _LocatorModel:
        stage: _LocatorModel = super().load(path)
        model_directory = Storage.join(path, _MODEL_SUBDIRECTORY)
        stage.model = stage.api.load(self.sparkSession, model_directory, stage._load_settings())
        return stage


class _LocatorEstimator(_LocatorParams, Estimator):
    """A stage that can be fitted.

    Attributes:
        model_class: The class of the stage that `fit` returns.
    """

    model_class: ClassVar[type[_LocatorModel]]

    def _fit(self, dataset: DataFrame) -> _LocatorModel:
        stage = self._copyValues(self.model_class())
        stage.model = self.model_class.api.fit(dataset, self.getOrDefault(self.method), self._load_settings())
        return stage


class UserLocatorModel(_LocatorModel):
    """Transforms posts into one prediction for each user."""

    api: ClassVar[Any] = tweets_api


class UserLocator(_LocatorEstimator):
    """Fits a `UserLocatorModel` on posts."""

    model_class = UserLocatorModel


class PageLocatorModel(_LocatorModel):
    """Transforms pages into one prediction for each page."""

    api: ClassVar[Any] = pages_api


class PageLocator(_LocatorEstimator):
    """Fits a `PageLocatorModel` on pages."""

    model_class = PageLocatorModel
