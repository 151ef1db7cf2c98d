"""Rewrites the store's Parquet files."""

import io

import pyarrow as pa
import pyarrow.parquet as pq


def read_table(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read()


def table_bytes(table: pa.Table) -> bytes:
    """It is written anew, so its statistics hold no old value either."""
    file = io.BytesIO()
    pq.write_table(table, file, compression="zstd")
    return file.getvalue()
