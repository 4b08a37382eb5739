"""Convert sparse rows between SciPy matrices, Arrow lists and Spark ML vectors.

The list form has two columns: `terms` holds the column indices of a row, and `values` its entries.
"""

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from scipy.sparse import csr_array


def unpack_vectors(documents: DataFrame) -> DataFrame:
    """Return `documents` with the vector column `counts` replaced by the list form, which Arrow can transfer."""
    vector = F.unwrap_udt("counts")
    list_columns = {"terms": vector["indices"], "values": vector["values"].cast("array<float>")}
    return documents.withColumns(list_columns).drop("counts")


def unpack_matrix(rows: pa.RecordBatch | pa.Table, term_count: int) -> csr_array:
    """Return `rows`, which are in list form, as a matrix of shape (n_rows, term_count)."""
    terms = pa.chunked_array(rows["terms"]).combine_chunks()
    values = pa.chunked_array(rows["values"]).combine_chunks()
    offsets = terms.offsets.to_numpy()
    data = values.flatten().to_numpy()
    indices = terms.flatten().to_numpy()
    return csr_array((data, indices, offsets - offsets[0]), shape=(rows.num_rows, term_count), copy=True)


def pack_matrix(matrix: csr_array) -> dict[str, pa.Array]:
    """Return the columns `terms` and `values` for the rows of `matrix`."""
    offsets = pa.array(matrix.indptr, pa.int32())
    return {
        "terms": pa.ListArray.from_arrays(offsets, pa.array(matrix.indices, pa.int32())),
        "values": pa.ListArray.from_arrays(offsets, pa.array(matrix.data, pa.float32())),
    }


def to_spark_vectors(matrix: csr_array) -> pa.StructArray:
    """Return the rows of `matrix` as Spark ML sparse vectors, in the struct that `VectorUDT` stores."""
    row_count, term_count = matrix.shape
    type_tags = pa.repeat(0, row_count)  # 0 means sparse
    sizes = pa.repeat(term_count, row_count)
    columns = [type_tags, sizes, *pack_matrix(matrix).values()]
    fields = list(to_arrow_type(VectorUDT.sqlType()))
    typed_columns = [column.cast(field.type) for column, field in zip(columns, fields, strict=True)]
    return pa.StructArray.from_arrays(typed_columns, fields=fields)
