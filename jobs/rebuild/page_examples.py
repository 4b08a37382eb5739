"""The training set of the built-in page model: the variants of each labelled page, and their weights."""

import numpy as np
import pandas as pd
import pyarrow as pa

from wherefrom.jobs.rebuild.page_data import HPLT_SOURCE, LISTED_SOURCE, NEWS_SOURCE, LabelledPages, get_strings
from wherefrom.modeling.conditional_logit import Floats
from wherefrom.pages.pooled.batch import PageBatch
from wherefrom.pages.pooled.country_vectors import COUNTRY_INDEX
from wherefrom.pages.pooled.signals import SIGNAL_INDEX
from wherefrom.pages.pooled.sparse_evidence import SparseEvidence
from wherefrom.pages.pooled.training import TRAINED_SIGNALS_MASK, TrainingSet
from wherefrom.pages.pooled.transforms import hide_tld, merge_pages, replace_column
from wherefrom.pages.pooled.weights import PageEvidence
from wherefrom.pages.tlds import SHARED_TLDS, TLD_LABEL_SOURCE

_VARIANT = "variant"
_VARIANT_WEIGHTS = {"content": 1, "off_topic": 0.75, "url": 1}
_SOURCE_WEIGHTS = {NEWS_SOURCE: 0.4, HPLT_SOURCE: 0.5, LISTED_SOURCE: 0.2}
_VISIBLE_TLD_WEIGHT = 0.3
_MAX_GROUP_WEIGHT = 25  # of the sites of one country and one language other than English


def build_training_set(data: LabelledPages) -> tuple[TrainingSet, pa.Table]:
    """Return the training set of `data`, and its rows.

    A site occurs with its URL alone, and with its content. There a national site is under `.com`, where it is
    comparable with the generic sites.
    """
    is_in_open_web = np.isin(get_strings(data.news, "site"), get_strings(data.open_web, "site"))
    sites = _select_labelled(merge_pages(data.open_web, "site"), data.news.filter(~is_in_open_web))
    has_shared_tld = np.isin(get_strings(sites, "tld"), list(SHARED_TLDS))
    is_listed = get_strings(sites, "label_source") != TLD_LABEL_SOURCE
    content = _select_labelled(sites, data.hplt, data.excerpts)
    variants = [
        ("url", remove_content(_select_labelled(sites, data.listed))),
        ("content", hide_tld(content)),
        ("content", sites.filter(has_shared_tld & is_listed)),
        ("off_topic", hide_tld(_select_labelled(data.off_topic))),
    ]
    tables = [rows.append_column(_VARIANT, pa.repeat(name, len(rows))) for name, rows in variants]
    pages = PageBatch(pa.concat_tables(tables, promote_options="default"))

    labels = np.array([COUNTRY_INDEX[label] for label in pages.get_column("label")])
    # No site is counted, so that the model does not learn the class distribution of this data.
    is_counted = np.zeros(len(pages), bool)
    return TrainingSet(_compute_evidence(pages), labels, _compute_sample_weights(pages), is_counted), pages.rows


def remove_content(rows: pa.Table) -> pa.Table:
    """Return `rows` in the URL view."""
    for name in ("language", "lang"):
        rows = replace_column(rows, name, pa.nulls(len(rows), pa.string()))
    return rows


def _select_labelled(*tables: pa.Table) -> pa.Table:
    rows = pa.concat_tables(tables, promote_options="default")
    has_vanity_label = (get_strings(rows, "label_source") == TLD_LABEL_SOURCE) & ~PageBatch(rows).is_national
    return rows.filter(np.isin(get_strings(rows, "label"), list(COUNTRY_INDEX)) & ~has_vanity_label)


def _compute_evidence(pages: PageBatch) -> SparseEvidence:
    """Hide each list that labels come from. The precisions of the two that are always hidden set their weights."""
    signal_mask = TRAINED_SIGNALS_MASK.copy()
    signal_mask[[SIGNAL_INDEX["well_known_site"], SIGNAL_INDEX["listed_site"]]] = False
    evidence = PageEvidence.from_batch(pages, signal_mask)
    may_be_from_gdelt = np.isin(pages.get_column("label_source"), ["gdelt", "sites-labels"])
    evidence.values[may_be_from_gdelt, :, SIGNAL_INDEX["news_site"]] = 0
    return SparseEvidence.from_dense(evidence)


def _compute_sample_weights(pages: PageBatch) -> Floats:
    columns = pd.DataFrame({name: pages.get_column(name) for name in ("label", "language", "source", _VARIANT)})
    groups = columns.groupby(["label", "language", _VARIANT, columns.source == NEWS_SOURCE])
    group_sizes = groups.label.transform("size")
    is_balanced = ~columns.language.isin(["en", ""])
    balancing_weights = np.where(is_balanced, np.minimum(1, _MAX_GROUP_WEIGHT / group_sizes), 1)
    source_weights = columns.source.map(_SOURCE_WEIGHTS).fillna(1) * columns[_VARIANT].map(_VARIANT_WEIGHTS)
    return np.asarray(balancing_weights * source_weights * np.where(pages.is_national, _VISIBLE_TLD_WEIGHT, 1))
