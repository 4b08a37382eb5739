"""Rebuild the built-in page model from the real data, without Spark: python -m wherefrom.jobs.rebuild.page_model DATA

It writes the prior (`web.json`), the place names that are also common words (`everyday-words.txt`), the site table, the
model of site names, the vocabulary of explanations, and the weights (`builtin.json`).
"""

import csv
import json
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from wherefrom.jobs.rebuild.page_data import LabelledPages
from wherefrom.jobs.rebuild.page_examples import build_training_set
from wherefrom.jobs.rebuild.page_host_names import write_host_name_model
from wherefrom.jobs.rebuild.page_site_table import write_site_table
from wherefrom.jobs.rebuild.pruned_solver import fit_pruned_weights
from wherefrom.modeling.conditional_logit import fit_weights
from wherefrom.pages.features.clues import lexicon
from wherefrom.pages.features.clues.vocabulary import VOCABULARY_PATH
from wherefrom.pages.features.clues.words import hash_words
from wherefrom.pages.features.extraction import FEATURE_SCHEMA
from wherefrom.pages.pooled.batch import TEXT, URL, VIEW_NAMES, VIEWS, PageBatch
from wherefrom.pages.pooled.country_vectors import COUNTRY_INDEX
from wherefrom.pages.pooled.prior import WEB_STATISTICS_PATH, WebStatistics, normalize_language
from wherefrom.pages.pooled.signals import SIGNAL_INDEX, SIGNALS
from wherefrom.pages.pooled.training import WEIGHT_DECIMALS, TrainingSet
from wherefrom.pages.pooled.weights import BUILTIN_PATH, PageEvidence, PageWeights
from wherefrom.pages.tlds import get_national_tlds

ALL_SIGNALS_MASK = np.ones(len(SIGNALS), bool)
_NETWORK_SIGNALS = ("geoip", "whois_domain")
_MIN_LANGUAGE_SHARE = 0.003  # of a country's pages, to be stored
_MIN_LOWERCASE_PAGES = 3  # that contain a place name in lowercase, for it to be a common word
_MIN_VOCABULARY_PAGES = 4
# The share of American sites in the training data is an accident of its sources: most labelled text on generic TLDs is
# American news, and most bare domains are institutions. These corrections, by view and signal, keep about 95% of the
# American sites of the other sources correct.
_WEIGHT_CORRECTIONS = {"url": {"american": 0.55, "name_ngrams": -0.12}, "text": {"american": -0.5}}
# A label to which the first fit gives this probability gets half its weight, since spam sites rent national domains.
_LABEL_NOISE_PROBABILITY = 0.002


def main(data_directory: Path) -> None:
    """Overwrite the shipped files with ones built from `data_directory`."""
    pages_directory = data_directory / "pages"
    statistics = compute_web_statistics(pages_directory)
    Path(str(WEB_STATISTICS_PATH)).write_bytes(msgspec.json.encode(statistics) + b"\n")

    common_words = find_common_word_names(pages_directory)
    words_path = files("wherefrom.pages.features.clues") / "everyday-words.txt"
    Path(str(words_path)).write_text("\n".join(common_words) + "\n", encoding="utf-8")

    write_site_table(pages_directory)
    write_host_name_model(pages_directory)
    build_vocabulary(pages_directory).to_parquet(str(VOCABULARY_PATH), index=False, compression="zstd")
    write_weights(LabelledPages.read(pages_directory), pages_directory)


def write_weights(data: LabelledPages, pages_directory: Path) -> None:
    """Overwrite `builtin.json` with a model fitted on `data`, and on the network features in `pages_directory`."""
    training_set, _ = build_training_set(data)
    model = fit_model(training_set)
    add_network_weights(model, pages_directory)
    Path(str(BUILTIN_PATH)).write_text(json.dumps(msgspec.to_builtins(model), indent=1) + "\n")


def compute_web_statistics(pages_directory: Path) -> WebStatistics:
    """Return the factors of the prior, from the site list and the crawl statistics in `pages_directory`."""
    sites = pd.read_csv(pages_directory / "known-sites.csv.gz", keep_default_na=False)
    is_national = sites.site.str.rpartition(".")[2].isin(list(get_national_tlds()))
    generic_counts = sites[~is_national].groupby("country").size().to_dict()
    national_counts = sites[is_national].groupby("country").size().to_dict()

    crawl_path = pages_directory / "languages-by-tld.tsv.gz"
    crawl = pd.read_csv(crawl_path, sep="\t", names=["tld", "pages", "language"], keep_default_na=False)
    crawl = crawl[crawl.tld.str.fullmatch("[a-z]{2}") & (crawl.language != "null")]
    crawl = crawl.assign(country=crawl.tld.map(get_national_tlds()), language=crawl.language.map(normalize_language))
    page_counts = crawl.groupby(["language", "country"]).pages.sum()
    shares = (page_counts / page_counts.groupby("country").transform("sum")).round(3)
    shares = shares[shares >= _MIN_LANGUAGE_SHARE]
    language_shares = {language: group[language].to_dict() for language, group in shares.groupby("language")}
    return WebStatistics(generic_counts, national_counts, language_shares)


def find_common_word_names(pages_directory: Path) -> list[str]:
    """Return the place names that the texts in `pages_directory` have in lowercase half as often as capitalized."""
    page_counts: Counter[str] = Counter()
    for file_name in ("open-web/text.parquet", "language-excerpts.parquet"):
        for text in pd.read_parquet(pages_directory / file_name).text:
            page_counts.update(set(re.findall(r"(?<= )\w+(?=[ ,])", text)))
    names = {phrase.text for phrase in (*lexicon.iter_town_names(), *lexicon.iter_place_names())}
    capitalized_names = sorted(name for name in names if name != name.lower())
    return [
        name
        for name in capitalized_names
        if page_counts[name.lower()] >= max(_MIN_LOWERCASE_PAGES, page_counts[name] / 2)
    ]


def build_vocabulary(pages_directory: Path) -> pd.DataFrame:
    """Return the `word` and `hash` of each word that several of the texts in `pages_directory` have."""
    page_counts: Counter[str] = Counter()
    for file_name in ("open-web/text.parquet", "hplt3.parquet"):
        for text in pd.read_parquet(pages_directory / file_name).text:
            page_counts.update(set(re.findall(r"[^\W\d_]{2,20}", text.lower())))
    words = sorted(word for word, count in page_counts.items() if count >= _MIN_VOCABULARY_PAGES)
    return pd.DataFrame({"word": words, "hash": np.concatenate([hash_words(word) for word in words])})


def fit_model(
    training_set: TrainingSet, views: Sequence[int] = VIEWS, warm_start: PageWeights | None = None
) -> PageWeights:
    """Return a model fitted twice, the second time with lower weights for the labels that the first found improbable.

    Args:
        training_set: The result of `build_training_set`, or a subset.
        views: The views to fit.
        warm_start: The starting point of the solver.
    """
    first_model = _fit_views(training_set, views, warm_start)
    probabilities = first_model.predict_probabilities(training_set.evidence.to_dense(), ALL_SIGNALS_MASK)
    label_probabilities = probabilities[np.arange(len(training_set.labels)), training_set.labels]
    label_weights = label_probabilities / (label_probabilities + _LABEL_NOISE_PROBABILITY)
    reweighted_set = replace(training_set, sample_weights=training_set.sample_weights * label_weights)
    model = _fit_views(reweighted_set, views, first_model)
    for view_name, weights in model.weights.items():
        for name, correction in _WEIGHT_CORRECTIONS.get(view_name, {}).items():
            weights[name] = round(weights[name] + correction, WEIGHT_DECIMALS)
    return msgspec.structs.replace(model, resolves_by_tld=True)


def add_network_weights(model: PageWeights, pages_directory: Path) -> None:
    """Add to `model`, in place, the weights of GeoIP and WHOIS, fitted on `geoprov198.csv` in `pages_directory`."""
    with open(pages_directory / "geoprov198.csv", encoding="utf-8") as file:
        records = [record for record in csv.DictReader(file) if record["country"] in COUNTRY_INDEX]
    labels = np.array([COUNTRY_INDEX[record["country"]] for record in records])
    rows = pa.Table.from_pylist([_convert_geoprov_record(record) for record in records], FEATURE_SCHEMA)
    values = PageEvidence.from_batch(PageBatch(rows), ALL_SIGNALS_MASK).values
    network_values = [values[:, :, SIGNAL_INDEX[name]] for name in _NETWORK_SIGNALS]
    # These rows have no markup. The vectors are read before the loop adds to them.
    weight_vectors = [model.get_weight_vector(min(view, TEXT)) for view in VIEWS]
    for view_name, weight_vector in zip(VIEW_NAMES, weight_vectors, strict=True):
        evidence = np.stack([values @ weight_vector, *network_values], axis=2)
        weights = fit_weights(evidence, labels, prior_means=1, lower_bounds=0)
        network_weights = np.round(weights[1:], WEIGHT_DECIMALS).tolist()
        model.weights[view_name].update(zip(_NETWORK_SIGNALS, network_weights, strict=True))


def _fit_views(training_set: TrainingSet, views: Sequence[int], warm_start: PageWeights | None) -> PageWeights:
    """The URL view is fitted on the rows with no content alone, since no American site is among the hidden ones."""
    model = training_set.fit(ALL_SIGNALS_MASK, [view for view in views if view > URL], warm_start, fit_pruned_weights)
    url_set = training_set.take(training_set.evidence.pages.views == URL)
    url_model = url_set.fit(ALL_SIGNALS_MASK, [URL], warm_start, fit_pruned_weights)
    return msgspec.structs.replace(model, weights=url_model.weights | model.weights)


def _convert_geoprov_record(record: dict[str, str]) -> dict[str, str]:
    # Only a WHOIS country that was parsed from a field (`us|p`) is used, since that is what `pages whois` gives.
    whois = record["whois_domain_raw"]
    return {
        "tld": record["tld"],
        "language": record["page_language"],
        "geoip": record["geoip_country"].upper(),
        "whois_domain": whois[:2].upper() if whois.endswith("|p") else "",
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]))
