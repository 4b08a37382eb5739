"""The totals of pages or sites by group and country."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from wherefrom.geo.countries import COUNTRY_BY_CODE, get_country_name
from wherefrom.modeling.intervals import widen_error
from wherefrom.modeling.totals import ALL_ROWS, GROUP, PERIODS, WEIGHT, Grouping, build_totals
from wherefrom.pages.predictions import ROW_COUNT
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.column_mapping import find_column_indices
from wherefrom.runtime.readers.frames import select_passthrough_columns
from wherefrom.runtime.readers.passthrough import ALL_COLUMNS, PASSTHROUGH
from wherefrom.runtime.spark.engine import collect_arrow
from wherefrom.runtime.writers.totals import Total

_DATE_COLUMN = "date"  # as in FineWeb
_DAY_MS = 86_400_000
_OWN_COLUMNS = ("url", "site", "pages", "licence_country", "target_country")
_LOG_ODDS_ERROR = 0.6


class PageTotals(NamedTuple):
    """The totals of one run.

    Attributes:
        totals: The result of `build_totals`.
        kept_weights: The input of `measure_kept_shares`.
    """

    totals: list[Total]
    kept_weights: dict[str, float]


def list_input_columns(grouping: Grouping, keep: Sequence[str]) -> list[str]:
    """Return the passthrough columns that `grouping` needs in addition to `keep`."""
    names = [*grouping.input_columns, *([_DATE_COLUMN] if grouping.has_period else [])]
    present_names = {*find_column_indices(names, keep), *_OWN_COLUMNS}
    return [name for name in dict.fromkeys(names) if name not in present_names]


def drop_input_columns(rows: DataFrame, names: Sequence[str], keep: Sequence[str]) -> DataFrame:
    """Return `rows` without the passthrough columns `names`, which were read after `keep` only for the totals."""
    if not names or ALL_COLUMNS in keep or PASSTHROUGH not in rows.columns:
        return rows
    fields = rows.select(f"{PASSTHROUGH}.*").columns[: -len(names)]
    if not fields:
        return rows.drop(PASSTHROUGH)
    return rows.withColumn(PASSTHROUGH, F.struct(*(F.col(PASSTHROUGH)[name].alias(name) for name in fields)))


def validate_site_weights(pages: DataFrame, weight: str) -> None:
    """Raise `UserError` if the input column `weight` differs within a site, whose row takes it from one of `pages`.

    Args:
        pages: Rows with `site` and `PASSTHROUGH`.
        weight: The name of the column.
    """
    grouping = _match_renamed_columns(pages, Grouping(weight=weight))
    if grouping.weight in _OWN_COLUMNS:
        return
    value = F.coalesce(grouping.build_columns(pages, (), F.lit(None))[WEIGHT], F.lit(0.0))
    sites = pages.dropna(subset="site").groupBy("site").agg((F.min(value) < F.max(value)).alias("varies"))
    site = sites.where("varies").agg(F.min("site")).collect()[0][0]
    if site is not None:
        raise UserError(
            f"`weight={weight}` differs between the pages of {site}, or is missing on some, and `per=site` needs one "
            "value for each site. Remove `per` to sum the weights of all pages."
        )


def compute_totals(
    rows: DataFrame, grouping: Grouping, level: str, min_confidence: float, metrics: Mapping[str, Any]
) -> PageTotals:
    """Return the totals of each group, and of all rows.

    Args:
        rows: `Predictions.rows` or, with no grouping, `Predictions.groups`.
        grouping: The groups and the weight.
        level: The name of the label.
        min_confidence: The confidence from which a row is kept.
        metrics: Those of the run, whose `self_check` can widen the intervals.
    """
    copies = F.col(ROW_COUNT) if ROW_COUNT in rows.columns else F.lit(1)
    columns = _match_renamed_columns(rows, grouping).build_columns(rows, _OWN_COLUMNS, _parse_date(rows, grouping))
    kept_country = F.when(F.col("confidence") >= min_confidence, F.col("country"))
    rows = rows.select(
        columns[GROUP].alias(GROUP),
        (columns[WEIGHT] * copies).alias(WEIGHT),
        copies.alias(ROW_COUNT),
        kept_country.alias("kept_country"),
        "site",
        "probabilities",
    )
    group_weights = grouping.collect_group_weights(rows)
    sums = collect_arrow(_sum_by_country(grouping.add_overall_group(rows))).to_pandas()
    populations = {code: country.population for code, country in COUNTRY_BY_CODE.items()}
    names = sums["code"].map(get_country_name)
    sums = sums.assign(level=level, name=names, population=sums["code"].map(populations), region=None, country=None)
    overall = sums[sums["group"] == ALL_ROWS]
    kept_weights = dict(zip(overall["code"], overall["kept_weight"], strict=True))
    error = widen_error(_LOG_ODDS_ERROR, metrics.get("self_check"))
    return PageTotals(build_totals(sums, group_weights, {level: error}), kept_weights)


def _match_renamed_columns(rows: DataFrame, grouping: Grouping) -> Grouping:
    """An input column with the name of an output column, such as `country`, has the prefix `input_` in `rows`."""
    fields = rows.select(f"{PASSTHROUGH}.*").columns if PASSTHROUGH in rows.columns else []

    def find_field(name: str) -> str:
        is_renamed = name not in (*PERIODS, *fields) and f"input_{name}" in fields
        return f"input_{name}" if is_renamed else name

    return Grouping(tuple(map(find_field, grouping.totals_by)), grouping.weight and find_field(grouping.weight))


def _parse_date(rows: DataFrame, grouping: Grouping) -> Column:
    """Return the start of the day with which the column `date` begins, in milliseconds since 1970."""
    if not grouping.has_period:
        return F.lit(None)
    (column,) = select_passthrough_columns(rows, [_DATE_COLUMN]).values()
    day = F.try_to_timestamp(F.regexp_extract(column.cast("string"), r"^\d{4}-\d\d-\d\d", 0)).cast("date")
    return F.unix_date(day).cast("long") * _DAY_MS


def _sum_by_country(rows: DataFrame) -> DataFrame:
    """Return the sums for `build_totals`, one row for each group and country."""
    weight = F.coalesce(WEIGHT, F.lit(0.0))
    sites = rows.groupBy(GROUP, "site", "kept_country", "probabilities").agg(
        F.sum(weight).alias("weight"),
        F.sum(weight**2 / F.col(ROW_COUNT)).alias("squares"),
        F.sum(ROW_COUNT).alias("rows"),
    )
    # The pages of a site with one prediction are correct or wrong together.
    squared_weight = F.when(F.isnull("site"), F.col("squares")).otherwise(F.col("weight") ** 2)
    probability = F.col("candidate.confidence").cast("double")
    spread = probability * (1 - probability)
    is_kept = F.col("candidate.country") == F.col("kept_country")
    candidates = sites.withColumn("candidate", F.explode("probabilities"))
    return candidates.groupBy(F.col(GROUP).alias("group"), F.col("candidate.country").alias("code")).agg(
        F.sum(F.col("weight") * probability).alias("expected"),
        F.sum(F.col("rows") * probability).alias("row_count"),
        F.sum(F.col("weight") * spread).alias("uncertain"),
        F.sum(squared_weight * spread).alias("variance"),
        F.sum(F.when(is_kept, F.col("weight") * probability).otherwise(0.0)).alias("kept_weight"),
    )
