"""`PageEvidence` in sparse form, for a training set. About 5% of its values are not 0."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from wherefrom.modeling.conditional_logit import Mask
from wherefrom.pages.pooled.weights import PageEvidence


@dataclass(frozen=True)
class SparseEvidence:
    """The evidence of some pages.

    Attributes:
        signals: The values of each signal, of shape (n_pages, n_countries).
        pages: The other attributes of the pages. Its `values` have no signals.
    """

    signals: list[csr_array]
    pages: PageEvidence

    @classmethod
    def from_dense(cls, evidence: PageEvidence) -> Self:
        """Return a copy of `evidence` that holds no reference to its `values`."""
        signals = [csr_array(values) for values in evidence.values.transpose(2, 0, 1)]
        no_values = evidence.values[:, :, :0].copy()
        return cls(signals, replace(evidence, values=no_values))

    def take(self, mask: Mask) -> Self:
        """Return a copy with the pages that `mask`, of shape (n_pages,), selects."""
        return type(self)([signal[mask] for signal in self.signals], self.pages.take(mask))

    def to_dense(self) -> PageEvidence:
        """Return a dense copy, in the memory layout of `PageEvidence.from_batch`."""
        values = np.zeros((len(self.signals), *self.signals[0].shape), np.float32)
        for signal, signal_values in zip(self.signals, values, strict=True):
            if signal.nnz:  # zeros that are never written take no resident memory
                signal.toarray(out=signal_values)
        return replace(self.pages, values=values.transpose(1, 2, 0))
