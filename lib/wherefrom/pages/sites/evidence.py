"""The evidence that an output of `pages predict` stores for the next run: a few parsed pages of each site.

It is one Parquet table with three kinds of row, and one of page hashes. Their files have no `.parquet` suffix, so that
a recursive glob over the output finds only predictions.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Self

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from wherefrom.pages.features.extraction import FEATURE_SCHEMA
from wherefrom.pages.readers.frames import add_missing_columns
from wherefrom.pages.readers.index import CONTENT_LEVEL
from wherefrom.pages.sites.origins import is_hosted_origin
from wherefrom.pages.sites.selection import SEEN
from wherefrom.pages.sites.statistics import STATISTICS_COLUMNS
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.passthrough import PASSTHROUGH
from wherefrom.runtime.storage.client import PathLike, Storage, escape_glob
from wherefrom.runtime.storage.manifest import list_file_sizes, read_previous_manifest, write_manifest
from wherefrom.runtime.storage.sources import format_path
from wherefrom.runtime.writers.file_size import write_parquet
from wherefrom.runtime.writers.tables import rename_part_files

EVIDENCE_DIRECTORY = "_evidence"
OUTPUT_KIND = "page-predictions"
PAGE_HASH = "page_hash"

_KIND = "row_kind"
_SITES_SUFFIX = ".evidence"
_HASHES_SUFFIX = ".hashes"
_PAGE_COLUMNS = (*FEATURE_SCHEMA.names, CONTENT_LEVEL, SEEN)


@dataclass(frozen=True)
class Evidence:
    """What the runs so far have read.

    Attributes:
        statistics: The result of `aggregate_site_statistics`.
        pages: The features of the selected pages, with `CONTENT_LEVEL` and `SEEN`.
        countries: The `country` of each `site`. It serves only to report changes, and is never evidence.
        page_hashes: A `PAGE_HASH` of the URL and content of every page, so that no later run counts it again.
    """

    statistics: DataFrame
    pages: DataFrame
    countries: DataFrame
    page_hashes: DataFrame

    @classmethod
    def read(cls, spark: SparkSession, directory: PathLike) -> Self:
        """Return the evidence in `directory`, read through `spark`.

        Raises:
            UserError: `directory` is not an output of `pages predict` with evidence, or lacks some of its files.
        """
        storage = Storage(spark)
        root = storage.resolve_path(directory)
        label = format_path(root)
        manifest = read_previous_manifest(storage, root, OUTPUT_KIND, "pages predict")
        names = [name for name in manifest.files if name.startswith(f"{EVIDENCE_DIRECTORY}/")]
        if not names:
            raise UserError(
                f"{label} has no evidence for `previous`: an earlier release wrote it, or a model that predicts each "
                "page independently. Predict its pages again, or give it as `known`."
            )
        if missing_names := set(names).difference(list_file_sizes(storage, root)):
            raise UserError(f"{label} is damaged: {min(missing_names)} is missing. Restore or recreate it.")
        paths = [escape_glob(storage.join(root, name)) for name in names]
        hash_paths = [path for path in paths if path.endswith(_HASHES_SUFFIX)]
        page_hashes = spark.read.schema(f"{PAGE_HASH} long").parquet(*hash_paths) if hash_paths else spark.range(0)
        rows = spark.read.parquet(*(path for path in paths if path.endswith(_SITES_SUFFIX)))
        rows = add_missing_columns(rows, FEATURE_SCHEMA)
        passthrough_columns = [PASSTHROUGH] if PASSTHROUGH in rows.columns else []
        statistics = rows.where(F.col(_KIND) == "site").select(*STATISTICS_COLUMNS, *passthrough_columns)
        pages = rows.where(F.col(_KIND) == "page").select(*_PAGE_COLUMNS)
        countries = rows.where(F.col(_KIND) == "country").select("site", "country")
        return cls(statistics, pages, countries, page_hashes.toDF(PAGE_HASH))

    def save(self, directory: PathLike) -> None:
        """Write the evidence alone to `directory`, which must be empty or absent, so that `read` opens it."""
        storage = Storage(self.pages.sparkSession)
        storage.require_empty(directory)
        root = storage.resolve_path(directory)
        self.write(root)
        write_manifest(storage, root, OUTPUT_KIND)

    def write(self, directory: str) -> None:
        """Write the evidence into the output `directory`, a resolved path. `pages` must have the origins' columns."""
        is_stored = F.col("site").isNotNull() & ~is_hosted_origin()  # a platform's pages have no bound
        frames = [
            self.statistics.withColumn(_KIND, F.lit("site")),
            self.pages.where(is_stored).select(*_PAGE_COLUMNS, F.lit("page").alias(_KIND)),
            self.countries.select("site", "country", F.lit("country").alias(_KIND)),
        ]
        rows = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)
        _write_table(rows, directory, "sites", _SITES_SUFFIX)
        _write_table(self.page_hashes, directory, "pages", _HASHES_SUFFIX)


def _write_table(rows: DataFrame, directory: str, prefix: str, suffix: str) -> None:
    storage = Storage(rows.sparkSession)
    evidence_directory = storage.join(directory, EVIDENCE_DIRECTORY)
    write_parquet(rows, evidence_directory)
    rename_part_files(storage, evidence_directory, suffix.removeprefix("."), prefix)
