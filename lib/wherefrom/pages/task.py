"""The features and the label of a model: a page's country from its features, or any column from any others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.pages.features.extraction import PAPER_FEATURES
from wherefrom.runtime.errors import UserError

_RESERVED_COLUMNS = ("label", "copies", "folds", "foreign_on_generic")


@dataclass(frozen=True)
class Task:
    """The columns that a model reads and predicts. The field names are keys of `model.json` and `counts.json`.

    Attributes:
        features: The names of the feature columns.
        label: The name of the label column. None for the paper's task, whose labels are countries in `label`.
    """

    features: tuple[str, ...] = PAPER_FEATURES
    label: str | None = None

    @classmethod
    def of(cls, features: Sequence[str] = (), label: str | None = None) -> Self:
        """Return a task with escaped and validated column names.

        Args:
            features: The names of the feature columns. The default is the paper's features.
            label: The name of the label column. The default is the country.

        Raises:
            UserError: If a feature is the label, or has a reserved name.
        """
        names = tuple(dict.fromkeys(map(escape_column_name, features))) or PAPER_FEATURES
        label = escape_column_name(label) if label else None
        label_column = label or "licence_country"
        if label_column.lower() in map(str.lower, names):
            raise UserError(f"The column {label_column} is the label. Remove it from `features`.")
        for name in names:
            if name.lower() in _RESERVED_COLUMNS:
                raise UserError(f"A feature cannot be named {name}, which is reserved. Rename the column.")
        return cls(names, label)

    def __str__(self) -> str:
        features = f"`features={','.join(self.features)}`"
        return f"{features} `label={self.label}`" if self.label else features

    def select_features(self, pages: DataFrame) -> DataFrame:
        """Return `pages` with each feature as a string. A missing one of the paper's features is null."""
        pages = pages.toDF(*map(escape_column_name, pages.columns))
        _require_columns(pages, [name for name in self.features if name not in PAPER_FEATURES])
        columns = {name: F.col(name) if name in pages.columns else F.lit(None) for name in self.features}
        return pages.withColumns({name: column.cast("string") for name, column in columns.items()})

    def select_features_and_label(self, pages: DataFrame) -> DataFrame:
        """Return `select_features(pages)` with the column `label`, which is null for an unlabelled row."""
        pages = self.select_features(pages)
        default_sources = [name for name in ("label", "licence_country") if name in pages.columns]
        sources = [self.label] if self.label else default_sources
        _require_columns(pages, sources or ["label"])
        label = F.coalesce(*(F.col(source).cast("string") for source in sources))
        return pages.withColumn("label", F.when(label != "", label))


COUNTRY_TASK = Task()


def escape_column_name(name: str) -> str:
    """Return `name` with underscores for dots and backticks, since Spark reads a dot as a path into a struct."""
    return re.sub(r"[.`]", "_", name)


def _require_columns(pages: DataFrame, names: Sequence[str]) -> None:
    for name in names:
        if name not in pages.columns:
            raise UserError(f"The input has no column {name}. It has {', '.join(pages.columns)}.")
