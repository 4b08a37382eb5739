"""Turn Parquet files with `lat` and `lon` into GeoParquet 1.1. Spark cannot write the metadata that it requires."""

import json
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from wherefrom.runtime.spark.engine import run_tasks
from wherefrom.runtime.storage.client import Storage
from wherefrom.runtime.storage.filesystems import FileSystemConfig

GEOMETRY = "geometry"
_WKB_POINT = np.dtype([("is_little_endian", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])
# With no `crs`, the coordinates are longitude and latitude on WGS 84.
_METADATA = {
    "version": "1.1.0",
    "primary_column": GEOMETRY,
    "columns": {GEOMETRY: {"encoding": "WKB", "geometry_types": ["Point"]}},
}


def convert_to_geoparquet(spark: SparkSession, directory: str) -> None:
    """Replace each part file in `directory` by one with a point column, on the executors of `spark`."""
    storage = Storage(spark)
    paths = [file.path for file in storage.walk(directory) if file.name.startswith("part-")]
    run_tasks(spark, partial(write_with_geometry, storage.get_filesystem_config(directory)), paths)
    for path in paths:
        storage.delete(path)


def write_with_geometry(config: FileSystemConfig, path: str) -> None:
    """Write a GeoParquet copy of the file at `path` of the file system `config`, with the extension .geo.parquet."""
    filesystem, inner_path = config.resolve(path)
    target_path = inner_path.removesuffix(".parquet") + ".geo.parquet"
    with config.open(path) as file, pq.ParquetFile(file) as source:
        schema = source.schema_arrow.append(pa.field(GEOMETRY, pa.binary()))
        schema = schema.with_metadata({"geo": json.dumps(_METADATA)})
        with pq.ParquetWriter(target_path, schema, filesystem) as writer:
            for batch in source.iter_batches():
                writer.write_batch(pa.record_batch([*batch.columns, _encode_points(batch)], schema=schema))


def _encode_points(batch: pa.RecordBatch) -> pa.Array:
    points = np.ones(len(batch), _WKB_POINT)  # 1 is both the byte order and the type
    points["x"] = batch["lon"].to_numpy(zero_copy_only=False)
    points["y"] = batch["lat"].to_numpy(zero_copy_only=False)
    values = points.view(f"V{_WKB_POINT.itemsize}").tolist()
    return pa.array(values, pa.binary(), mask=np.isnan(points["x"]))
