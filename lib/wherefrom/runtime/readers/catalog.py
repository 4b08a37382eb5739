"""Read tables of the session's catalog, which the user names as `table:NAME`."""

from collections.abc import Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.sources import Source

TABLE_PREFIX = "table:"


def export_tables(spark: SparkSession, sources: Sequence[Source], directory: str) -> list[Source]:
    """Return `sources` with each catalog table replaced by a Parquet copy, which is read and counted like any file.

    Args:
        spark: The session whose catalog has the tables.
        sources: Files and tables.
        directory: Where the copies are written.
    """
    storage = Storage(spark)
    files = []
    for index, source in enumerate(sources):
        if source.path.startswith(TABLE_PREFIX):
            files += _export_table(spark, storage, source.path, storage.join(directory, str(index)))
        else:
            files.append(source)
    return files


def _export_table(spark: SparkSession, storage: Storage, table_path: str, directory: str) -> list[Source]:
    try:
        spark.table(table_path.removeprefix(TABLE_PREFIX)).write.parquet(directory)
    except AnalysisException as error:
        first_line = str(error).partition("\n")[0]
        cause = first_line.partition(". ")[0]
        raise UserError(f"Spark cannot read {table_path}: {cause}. Check the name and the catalog.") from None
    config = storage.get_filesystem_config(directory)
    entries = [entry for entry in storage.list_directory(directory) if entry.name.startswith("part-")]
    return [
        Source(entry.path, entry.size, entry.modified, filesystem_config=config, alias=f"{table_path}/{index}")
        for index, entry in enumerate(entries)
    ]
