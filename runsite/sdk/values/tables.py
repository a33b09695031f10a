"""Serializing pandas, Polars and Arrow tables as Parquet."""

import importlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from runsite.sdk.values import pandas_frames

PREVIEW_ROWS = 10
TABLE_KINDS = {
    "pandas.DataFrame": "pandas",
    "pandas.Series": "pandas-series",
    "polars.DataFrame": "polars",
    "polars.Series": "polars-series",
    "pyarrow.Table": "arrow",
}


def write_table(
    table_kind: str, value: Any, output: IO[bytes], pack_cell: Callable[[Any], Any]
) -> tuple[list[Any], bool]:
    """Return the header and first rows, and whether all values in float columns are finite."""
    if table_kind.startswith("pandas"):
        table = value.to_frame(value.name) if table_kind == "pandas-series" else value
        pandas_frames.write_frame(table, output, pack_cell)
        is_finite = bool((table.select_dtypes("floating").abs() < math.inf).all(axis=None))
        return [table.columns, *table.head(PREVIEW_ROWS).itertuples(index=False)], is_finite
    if table_kind.startswith("polars"):
        table = value.to_frame() if table_kind == "polars-series" else value
        table.write_parquet(output)
        is_finite = all(column.is_finite().all() for column in table if column.dtype.is_float())
        return [table.columns, *table.head(PREVIEW_ROWS).rows()], is_finite
    arrow = importlib.import_module("pyarrow")
    compute = importlib.import_module("pyarrow.compute")
    parquet = importlib.import_module("pyarrow.parquet")
    parquet.write_table(value, output)
    float_columns = (column for column in value.columns if arrow.types.is_floating(column.type))
    is_finite = all(compute.all(compute.is_finite(column), min_count=0).as_py() for column in float_columns)
    return [value.column_names, *(row.values() for row in value.slice(0, PREVIEW_ROWS).to_pylist())], is_finite


def read_table(table_kind: str, path: Path, unpack_cell: Callable[[Any], Any]) -> Any:
    if table_kind.startswith("pandas"):
        table = pandas_frames.read_frame(path, unpack_cell)
        return table.iloc[:, 0] if table_kind == "pandas-series" else table
    if table_kind.startswith("polars"):
        table = importlib.import_module("polars").read_parquet(path)
        return table.to_series() if table_kind == "polars-series" else table
    return importlib.import_module("pyarrow.parquet").read_table(path)
