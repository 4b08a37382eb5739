"""The state that an output of `tweets predict` stores for the next run: the adapted model, hashes and scores.

Its tables are Parquet files without that suffix, so that a recursive glob over the output finds only predictions.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import msgspec
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from wherefrom import __version__
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage.client import PathLike, Storage
from wherefrom.runtime.storage.manifest import RUN_RECORD, list_file_sizes, read_previous_manifest
from wherefrom.runtime.writers import models
from wherefrom.runtime.writers.tables import rename_part_files
from wherefrom.tweets.incremental.changes import STORED_USER_SCHEMA
from wherefrom.tweets.incremental.refitting import Configuration, FitAge
from wherefrom.tweets.pooled.inference.locator import Locator
from wherefrom.tweets.pooled.inference.scoring import get_prediction_schema
from wherefrom.tweets.pooled.serialization import deserialize_locator, serialize_locator
from wherefrom.tweets.pooled.stored_adaptation import Adaptation, deserialize_adaptation, serialize_adaptation

STATE_DIRECTORY = "_state"
OUTPUT_KIND = "tweet-predictions"
INPUT_USERS_KEY = "input_users"  # of `metrics` in the run record, where the output does not have a row for each user

_PRODUCT = "tweets predict"  # so that `load` rejects the state as a model
_EXTENSION = "state"
_MODEL_DIRECTORY = "model"


class UnusableStateError(Exception):
    """An output has no state that this release can reuse. The message says why."""


@dataclass(frozen=True)
class State:
    """The stored state of an earlier run.

    Attributes:
        directory: The resolved path of the state.
        configuration: The configuration of that run.
        age: The age of its adapted model.
        model_description: The description of that model, as JSON values.
        users: The rows of `STORED_USER_SCHEMA`.
        scores: The rows of `get_score_schema`.
    """

    directory: str
    configuration: Configuration
    age: FitAge
    model_description: dict[str, Any]
    users: DataFrame
    scores: DataFrame

    @classmethod
    def read(cls, spark: SparkSession, output: PathLike) -> Self:
        """Return the state in the directory `output`, read through `spark`.

        Raises:
            UserError: `output` is not an output of `tweets predict`.
            UnusableStateError: It has no state, or a damaged one, or that of another release.
        """
        storage = Storage(spark)
        root = storage.resolve_path(output)
        read_previous_manifest(storage, root, OUTPUT_KIND, "tweets predict")
        directory = storage.join(root, STATE_DIRECTORY)
        try:
            description = models.load_description(spark, directory, _PRODUCT)
        except UserError as error:
            raise UnusableStateError(f"`previous` has no complete {STATE_DIRECTORY} directory") from error
        if description["release"] != __version__:
            raise UnusableStateError(f"release {description['release']} wrote `previous`")
        configuration = msgspec.convert(description["configuration"], Configuration)
        score_schema = from_arrow_schema(get_score_schema(configuration.explain))
        return cls(
            directory=directory,
            configuration=configuration,
            age=msgspec.convert(description["age"], FitAge),
            model_description=description["model"],
            users=models.load_table(spark, directory, "users", STORED_USER_SCHEMA),
            scores=models.load_table(spark, directory, "scores", score_schema),
        )

    def load_adaptation(self, base: Locator) -> Adaptation:
        """Return the adapted model. `base` is the locator before the adaptation, whose layers are not stored."""
        model_directory = Storage.join(self.directory, _MODEL_DIRECTORY)
        load_table = partial(models.load_arrays, self.users.sparkSession, model_directory, extension=_EXTENSION)
        added = deserialize_locator(self.model_description["locator"], load_table)
        locator = replace(added, layers=(*base.layers, *added.layers))
        return deserialize_adaptation(locator, self.model_description["adaptation"], load_table)

    def copy_model(self, directory: str) -> dict[str, Any]:
        """Do what `write_model` does for the stored model and the state in `directory`, without encoding it again."""
        storage = Storage(self.users.sparkSession)
        for name in list_file_sizes(storage, self.directory):
            if name.startswith(f"{_MODEL_DIRECTORY}/"):
                content = storage.read_bytes(storage.join(self.directory, name))
                storage.write_bytes(storage.join(directory, name), content)
        return self.model_description


def read_user_count(spark: SparkSession, output: PathLike) -> int:
    """Return the number of users in the run record of the directory `output`, read through `spark`, or else 0."""
    storage = Storage(spark)
    record_path = storage.join(storage.resolve_path(output), RUN_RECORD)
    if not storage.exists(record_path):  # `save_state` writes none
        return 0
    metrics = storage.read_json(record_path)["metrics"]
    return int(metrics.get(INPUT_USERS_KEY) or metrics.get("users", 0))


def get_score_schema(explain: bool) -> pa.Schema:
    """Return `get_prediction_schema(explain)`, with the hashes of a query and of its neighbours in place of `key`."""
    predictions = [field for field in get_prediction_schema(explain) if field.name != "key"]
    return pa.schema([("query_hash", pa.binary()), ("neighbour_hash", pa.int64()), *predictions])


def write_model(spark: SparkSession, directory: str, base: Locator, adaptation: Adaptation) -> dict[str, Any]:
    """Write the tables of an adapted model, and return its description.

    Args:
        spark: The session whose Hadoop settings apply.
        directory: The resolved path of the state.
        base: The locator before the adaptation, whose layers are omitted.
        adaptation: The adapted model.
    """
    added_layers = adaptation.locator.layers[len(base.layers) :]
    locator_description, layer_tables = serialize_locator(replace(adaptation.locator, layers=added_layers))
    adaptation_description, adaptation_tables = serialize_adaptation(adaptation)
    model_directory = Storage.join(directory, _MODEL_DIRECTORY)
    for name, table in (layer_tables | adaptation_tables).items():
        models.save_arrays(spark, model_directory, name, table)
        rename_part_files(Storage(spark), Storage.join(model_directory, name), _EXTENSION)
    return {"locator": locator_description, "adaptation": adaptation_description}


def write_state(state: State) -> None:
    """Write `state` to its `directory`, after `write_model` or `State.copy_model`."""
    spark = state.users.sparkSession
    for name, table in (("users", state.users), ("scores", state.scores)):
        models.save_table(table, state.directory, name)
        rename_part_files(Storage(spark), Storage.join(state.directory, name), _EXTENSION)
    fields = {
        "release": __version__,
        "configuration": msgspec.to_builtins(state.configuration),
        "age": msgspec.to_builtins(state.age),
        "model": state.model_description,
    }
    models.save_description(spark, state.directory, _PRODUCT, "pooled", fields)
