"""Fit `PageWeights` by penalized maximum likelihood, on arrays."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wherefrom.geo.countries import COUNTRY_CODES
from wherefrom.modeling.conditional_logit import Floats, Mask, fit_weights
from wherefrom.pages.pooled.batch import HIDDEN_TLD, TEXT, URL, VIEW_NAMES, VIEWS, PageBatch
from wherefrom.pages.pooled.country_vectors import COUNTRY_INDEX
from wherefrom.pages.pooled.hyperparameters import HYPERPARAMETERS
from wherefrom.pages.pooled.signals import RETIRED_SIGNAL_NAMES, SIGNALS, build_signal_mask
from wherefrom.pages.pooled.sparse_evidence import SparseEvidence
from wherefrom.pages.pooled.transforms import hide_tld
from wherefrom.pages.pooled.weights import PageEvidence, PageWeights
from wherefrom.pages.tlds import TLD_LABEL_SOURCE

Solver = Callable[..., Floats]

WEIGHT_DECIMALS = 6
TRAINED_SIGNALS_MASK = build_signal_mask(lambda signal: signal.name not in RETIRED_SIGNAL_NAMES)


@dataclass(frozen=True)
class TrainingSet:
    """Labelled pages as arrays.

    Attributes:
        evidence: The evidence of the pages.
        labels: The index of each page's country, of shape (n_pages,).
        sample_weights: The weight of each page in the loss, of shape (n_pages,).
        is_counted: Which pages enter the site counts, being an unbiased sample of the sites to predict.
    """

    evidence: SparseEvidence
    labels: NDArray[np.integer]
    sample_weights: Floats
    is_counted: Mask

    @classmethod
    def from_rows(cls, rows: pa.Table) -> Self:
        """Return the set of `rows`: features, `label` and `label_source`. A TLD that is a label is hidden."""
        labels = np.array([COUNTRY_INDEX[label] for label in rows["label"].to_pylist()])
        is_tld_labelled = np.array(PageBatch(rows).get_column("label_source")) == TLD_LABEL_SOURCE
        class_sizes = np.bincount(labels, is_tld_labelled)[labels]
        max_weight = HYPERPARAMETERS.max_tld_labelled_weight
        sample_weights = np.where(is_tld_labelled, max_weight / np.maximum(class_sizes, max_weight), 1.0)
        pages = PageBatch(hide_tld(rows, is_tld_labelled, HIDDEN_TLD))
        evidence = PageEvidence.from_batch(pages, TRAINED_SIGNALS_MASK)
        return cls(SparseEvidence.from_dense(evidence), labels, sample_weights, ~is_tld_labelled)

    def take(self, mask: Mask) -> Self:
        """Return a copy with the pages that `mask`, of shape (n_pages,), selects."""
        return type(self)(self.evidence.take(mask), self.labels[mask], self.sample_weights[mask], self.is_counted[mask])

    def fit(
        self,
        enabled_mask: Mask,
        views: Iterable[int] = VIEWS,
        warm_start: PageWeights | None = None,
        solve: Solver = fit_weights,
    ) -> PageWeights:
        """Return the fitted model.

        Args:
            enabled_mask: The signals to use, of shape (n_signals,).
            views: The views to fit. Each is fitted on the pages that have it or a higher one.
            warm_start: The starting point of the solver. It only saves time, since the optimum is unique.
            solve: The solver, with the signature of `fit_weights`.
        """
        unfitted_model = PageWeights({}, self._count_sites())
        weights = {}
        for view in views:
            has_view = self.evidence.pages.views >= view
            if has_view.any():
                examples = self.take(has_view)
                weights[VIEW_NAMES[view]] = examples._fit_view(unfitted_model, view, enabled_mask, warm_start, solve)
        return PageWeights(weights, unfitted_model.site_counts, topic_probability=HYPERPARAMETERS.topic_probability)

    def _fit_view(
        self, unfitted_model: PageWeights, view: int, enabled_mask: Mask, warm_start: PageWeights | None, solve: Solver
    ) -> dict[str, float]:
        counted_labels = np.where(self.is_counted, self.labels, -1)
        values = unfitted_model.fill_site_counts(self.evidence.to_dense(), view, excluded_countries=counted_labels)
        is_observed = values.any(axis=(0, 1))
        is_in_view = build_signal_mask(lambda signal: signal.min_view <= view)
        needs_side_table = build_signal_mask(lambda signal: signal.needs_side_table)
        # An unobserved signal keeps its initial weight, unless it needs a side table that was not supplied.
        is_stored = enabled_mask & TRAINED_SIGNALS_MASK & is_in_view & (is_observed | ~needs_side_table)
        is_fitted = is_stored & is_observed

        weights = np.array([signal.initial_weight for signal in SIGNALS], float)
        if is_fitted.any():
            fitted_signals = [SIGNALS[index] for index in np.flatnonzero(is_fitted)]
            targets = np.eye(len(COUNTRY_CODES))[self.labels] * self.sample_weights[:, None]
            initial_weights = None if warm_start is None else warm_start.get_weight_vector(view)[is_fitted]
            weights[is_fitted] = solve(
                _compact_signals(values, is_fitted),
                targets,
                prior_means=[signal.initial_weight for signal in fitted_signals],
                l2_penalty=[signal.l2_penalty for signal in fitted_signals],
                lower_bounds=[signal.min_weight for signal in fitted_signals],
                initial_weights=initial_weights,
            )
        stored_indices = np.flatnonzero(is_stored)
        return {SIGNALS[index].name: round(float(weights[index]), WEIGHT_DECIMALS) for index in stored_indices}

    def _count_sites(self) -> dict[str, dict[str, int]]:
        url_contexts = self.evidence.pages.get_contexts(URL)[self.is_counted]
        text_contexts = self.evidence.pages.get_contexts(TEXT)[self.is_counted]
        labels = self.labels[self.is_counted]
        counts: Counter[tuple[str, str]] = Counter()
        for url_context, text_context, label in zip(url_contexts, text_contexts, labels, strict=True):
            for context in {url_context, text_context}:
                counts[context, COUNTRY_CODES[label]] += 1
        site_counts: dict[str, dict[str, int]] = {}
        for (context, country), count in sorted(counts.items()):
            site_counts.setdefault(context, {})[country] = count
        return site_counts


def _compact_signals(values: Floats, signal_mask: Mask) -> Floats:
    """Return `values[:, :, signal_mask]` in the memory of `values`, since a copy would double the peak of a fit."""
    indices = np.flatnonzero(signal_mask)
    for new_index, index in enumerate(indices):
        values[:, :, new_index] = values[:, :, index]
    return values[:, :, : len(indices)]
