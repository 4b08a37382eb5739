"""The paper's Table 1 (mutual information), with the conditional mutual information, and Table 2 (class sizes)."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from wherefrom.pages.bayes.counts import Counts
from wherefrom.pages.bayes.information import compute_conditional_information, compute_mutual_information
from wherefrom.pages.classifier import Metrics


@dataclass(frozen=True)
class PaperTables:
    """Both tables as lists of rows.

    Attributes:
        information: Rows of `a`, `b`, `mi_bits` and `cmi_bits`. The class is the last `a` and `b`, named `label`.
        classes: Rows of `label` and `rows`.
    """

    information: list[dict[str, Any]]
    classes: list[dict[str, Any]]

    @classmethod
    def from_counts(cls, counts: Counts) -> Self:
        """Return the tables of `counts`."""
        names = [*counts.vocabulary.features, "label"]
        mi_bits = compute_mutual_information(counts).tolist()
        # Conditioned on the class, the class itself has no information.
        cmi_bits = np.pad(compute_conditional_information(counts), (0, 1)).tolist()
        information = [
            {"a": names[i], "b": names[j], "mi_bits": mi_bits[i][j], "cmi_bits": cmi_bits[i][j]}
            for i, j in product(range(len(names)), repeat=2)
        ]
        classes = [{"label": label, "rows": size} for label, size in counts.class_sizes.items()]
        return cls(information, classes)

    @property
    def metrics(self) -> Metrics:
        """The tables as fields of the run record."""
        return {
            "classes": len(self.classes),
            "class_entropy": self.information[-1]["mi_bits"],
            "class_sizes": {row["label"]: row["rows"] for row in self.classes},
            "mutual_information": self._pivot_information("mi_bits"),
            "conditional_information": self._pivot_information("cmi_bits"),
        }

    def _pivot_information(self, column: str) -> dict[str, dict[str, float]]:
        matrix: dict[str, dict[str, float]] = {}
        for row in self.information:
            matrix.setdefault(row["a"], {})[row["b"]] = row[column]
        return matrix
