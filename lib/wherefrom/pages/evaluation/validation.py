"""Keep an evaluation free of leaks: of training domains, and of TLDs that labels were derived from."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.pages.classifier import Metrics
from wherefrom.pages.evaluation.examples import hash_domain
from wherefrom.pages.tlds import TLD_LABEL_SOURCE
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.run_log import log_note


@dataclass(frozen=True)
class FoldPlan:
    """The size of a repeated cross-validation.

    Attributes:
        folds: The number of folds.
        repeats: The number of different assignments to folds.
    """

    folds: int = 10
    repeats: int = 10


def hide_label_tlds(pages: DataFrame) -> DataFrame:
    """Return `pages` with the TLD `com` for each site that is labelled by its TLD, as `hide_tld` does on Arrow."""
    if "label_source" not in pages.columns:
        return pages
    is_hidden = F.col("label_source") == TLD_LABEL_SOURCE
    if "site" in pages.columns:  # the site's unlabelled pages would leak the TLD
        hidden_sites = pages.where(is_hidden).select("site", F.lit(True).alias("_is_hidden")).distinct()
        pages = pages.join(hidden_sites, "site", "left")
        is_hidden = is_hidden | F.col("_is_hidden")
    return pages.withColumn("tld", F.when(is_hidden, "com").otherwise(F.col("tld"))).drop("_is_hidden")


def select_unseen_domains(
    examples: DataFrame, trained_domains: DataFrame | None, tally: Tally
) -> tuple[DataFrame, Metrics]:
    """Return the examples of unseen domains, or all if there is none, and the metrics of the overlap with training.

    Args:
        examples: The rows of `cache_examples`.
        trained_domains: The `domain_hash` of each training domain, or None if those are unknown.
        tally: Counts the skipped rows.
    """
    if trained_domains is None:
        log_note("The built-in model does not list its training sites, so any of them in the input are scored too.")
        return examples, {}
    seen_flags = trained_domains.select("domain_hash", F.lit(True).alias("_seen"))
    flagged_examples = examples.withColumn("domain_hash", hash_domain()).join(seen_flags, "domain_hash", "left")
    is_seen = F.when(F.col("domain").isNotNull(), F.col("_seen").isNotNull())
    counts = dict(map(tuple, flagged_examples.groupBy(is_seen).sum("copies").collect()))
    seen_count = counts.get(True, 0)
    total_count = sum(counts.values())
    if None in counts:
        log_note(f"{counts[None]:,} rows have no URL, so whether the model was trained on them is unknown.")
    if seen_count == total_count:
        log_note(
            "The model was trained on all of these domains: this is training accuracy, which is too high. "
            "Evaluate on other pages, or cross-validate with `method` instead of `model`."
        )
    elif seen_count:
        log_note(f"{seen_count:,} of {total_count:,} pages are skipped: the model was trained on their domains.")
        tally.move_used_to_skipped("domain_seen_in_training", seen_count)
        examples = flagged_examples.where(F.col("_seen").isNull()).select(examples.columns)
    return examples, {"seen_in_training": seen_count, "held_out": seen_count < total_count}
