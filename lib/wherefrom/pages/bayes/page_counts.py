"""The output of `pages count`: the counts, and the pruned rows through which they merge with those of another run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgspec
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from wherefrom.pages.bayes.counting import count_rows
from wherefrom.pages.bayes.counts import Counts, rename_classes
from wherefrom.pages.bayes.paper_tables import PaperTables
from wherefrom.pages.evaluation.examples import merge_rare_classes
from wherefrom.pages.task import Task
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.settings import Settings
from wherefrom.runtime.storage.client import PathLike, Storage, escape_glob
from wherefrom.runtime.storage.manifest import FORMAT_VERSION, validate_format_version
from wherefrom.runtime.writers.file_size import write_parquet
from wherefrom.runtime.writers.models import load_arrays, save_arrays

_DESCRIPTION_FILE = "counts.json"


@dataclass(frozen=True)
class PageCounts:
    """The counts of labelled pages.

    Attributes:
        task: The features and the label that were counted.
        rows: The pruned rows.
        count_table: Their counts, as a table of `COUNT_SCHEMA`.
    """

    task: Task
    rows: DataFrame
    count_table: pa.Table

    @classmethod
    def from_examples(cls, examples: DataFrame, task: Task, settings: Settings) -> Self:
        """Return the counts of `task` in `examples`, the rows of `cache_examples`, within the limit in `settings`."""
        return cls(task, examples, count_rows(examples, task.features, settings.pages.max_values))

    @cached_property
    def raw(self) -> Counts:
        """The counts with all classes and values."""
        return Counts.from_table(self.count_table, self.task.features)

    @property
    def row_count(self) -> int:
        """The number of counted rows."""
        return int(self.raw.class_counts.sum())

    def prepare_for_training(self, settings: Settings) -> Counts:
        """Return the counts with rare classes merged and rare values dropped. Stored counts stay raw.

        Args:
            settings: The source of `pages.min_class_size` and `pages.max_values`.

        Raises:
            UserError: If there are fewer than two classes.
        """
        class_sizes = self.raw.class_sizes
        if len(class_sizes) < 2:
            raise UserError(f"Every labelled row is {next(iter(class_sizes))}. Training needs two classes or more.")
        min_class_size = 1 if self.task.label else settings.pages.min_class_size
        table = rename_classes(self.count_table, merge_rare_classes(class_sizes, min_class_size))
        return Counts.from_table(table, self.task.features, settings.pages.max_values)

    def save(self, folder: PathLike) -> None:
        """Write the rows, the counts and the paper's tables to the directory `folder`."""
        spark = self.rows.sparkSession
        storage = Storage(spark)
        tables = PaperTables.from_counts(self.raw)
        write_parquet(self.rows, storage.join(folder, "rows"))
        save_arrays(spark, folder, "counts", self.count_table)
        save_arrays(spark, folder, "information", pa.Table.from_pylist(tables.information))
        save_arrays(spark, folder, "classes", pa.Table.from_pylist(tables.classes))
        description = {"format_version": FORMAT_VERSION, **msgspec.to_builtins(self.task)}
        storage.write_json(storage.join(folder, _DESCRIPTION_FILE), description)

    @classmethod
    def load(cls, spark: SparkSession, folder: PathLike) -> Self:
        """Return the counts stored in the directory `folder`, read through `spark`."""
        task = cls.read_task(spark, folder)
        rows = spark.read.parquet(escape_glob(Storage.join(folder, "rows")))
        return cls(task, rows, load_arrays(spark, folder, "counts"))

    @staticmethod
    def read_task(spark: SparkSession, directory: PathLike) -> Task:
        """Return the task of the counts stored in `directory`, read through `spark`.

        Raises:
            UserError: If the directory is incomplete or corrupt.
        """
        storage = Storage(spark)
        message = f"{directory} is not a complete output of `pages count`. Restore it, or count again."
        if not all(storage.exists(storage.join(directory, name)) for name in (_DESCRIPTION_FILE, "rows")):
            raise UserError(message)
        try:
            description = storage.read_json(storage.join(directory, _DESCRIPTION_FILE))
            validate_format_version(description["format_version"], str(directory))
            return msgspec.convert(description, Task)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(message) from error
