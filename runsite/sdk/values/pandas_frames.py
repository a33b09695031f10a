"""Serializing a pandas DataFrame as standard Parquet.

What Parquet would change or drop, such as the index, column labels and categories, is stored in the file's metadata.
"""

import base64
import io
import json
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from runsite.sdk.protocol import Json

CellConverter = Callable[[Any], Any]
METADATA_KEY = b"runsite"
ARROW_NATIVE_OBJECT_TYPES = {"string", "bytes", "date", "time", "decimal"}


def write_frame(frame: Any, output: IO[bytes], pack_cell: CellConverter, *, with_labels: bool = True) -> None:
    """Write the index levels and then the columns. `pack_cell` converts to JSON what Arrow cannot store."""
    pandas = import_module("pandas")
    arrow = import_module("pyarrow")
    index = frame.index
    is_range_index = isinstance(index, pandas.RangeIndex)
    levels = [] if is_range_index else [index.get_level_values(level).to_series() for level in range(index.nlevels)]
    data_columns = [frame.iloc[:, position] for position in range(frame.shape[1])]
    encoded_columns: dict[str, Any] = {}
    encodings = []
    for position, column in enumerate([*levels, *data_columns]):
        default_name = "index" if position < len(levels) else "value"
        name = default_name if column.name is None else str(column.name)
        while name in encoded_columns:
            name += f"_{position}"
        encoded_column, encoding = _encode_column(column.reset_index(drop=True), pack_cell)
        encoded_columns[name] = encoded_column
        encodings.append(encoding)
    metadata = {
        "columns": encodings,
        "labels": _encode_index(frame.columns, pack_cell) if with_labels else None,
        "names": pack_cell(list(index.names)),
        "range": [index.start, index.stop, index.step] if is_range_index else None,
        "freq": _get_frequency(index),
    }
    table = arrow.Table.from_pandas(pandas.DataFrame(encoded_columns, copy=False), preserve_index=False)
    table = table.replace_schema_metadata({**table.schema.metadata, METADATA_KEY: json.dumps(metadata)})
    import_module("pyarrow.parquet").write_table(table, output)


def _get_frequency(index: Any) -> str | None:
    """Return None if no string identifies the frequency, as for a calendar with holidays."""
    pandas = import_module("pandas")
    if isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex) and index.freq:
        with suppress(ValueError):
            return index.freqstr if pandas.tseries.frequencies.to_offset(index.freqstr) == index.freq else None
    return None


def _encode_index(index: Any, pack_cell: CellConverter) -> str:
    """Encode `index` as the base64 Parquet of a frame with no columns."""
    output = io.BytesIO()
    write_frame(import_module("pandas").DataFrame(index=index), output, pack_cell, with_labels=False)
    return base64.b64encode(output.getvalue()).decode()


def _encode_column(column: Any, pack_cell: CellConverter) -> tuple[Any, dict[str, Json]]:
    """Return the column to write, and the encoding that `_decode_column` needs to restore it."""
    if column.dtype == "category":
        categories = column.cat.categories
        texts = categories.map(str) if categories.map(str).is_unique else categories.map(repr)
        encoding = {
            "categories": _encode_index(categories, pack_cell),
            "texts": list(texts),
            "ordered": column.cat.ordered,
        }
        return column.cat.rename_categories(texts), encoding
    infer_dtype = import_module("pandas").api.types.infer_dtype
    if column.dtype == object and infer_dtype(column, skipna=False) not in ARROW_NATIVE_OBJECT_TYPES:
        if len(column) and all(type(cell).__name__ == "ndarray" and cell.ndim == 1 for cell in column):
            return column, {}
        return [json.dumps(pack_cell(cell)) for cell in column], {"json": True}
    if column.dtype.kind in "mM" and hasattr(column.array, "unit"):
        return column, {"unit": column.array.unit}
    return column, {"object": column.dtype == object}


def read_frame(source: Path | IO[bytes], unpack_cell: CellConverter) -> Any:
    pandas = import_module("pandas")
    table = import_module("pyarrow.parquet").read_table(source)
    metadata = json.loads(table.schema.metadata[METADATA_KEY])
    encoded_frame = table.to_pandas()
    index_names = unpack_cell(metadata["names"])
    columns = [
        _decode_column(encoded_frame.iloc[:, position], encoding, unpack_cell)
        for position, encoding in enumerate(metadata["columns"])
    ]
    if metadata["range"]:
        index = pandas.RangeIndex(*metadata["range"], name=index_names[0])
    else:
        levels = [pandas.Index(columns.pop(0), tupleize_cols=False).rename(name) for name in index_names]
        index = pandas.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    if metadata["freq"]:
        index.freq = metadata["freq"]
    frame = pandas.DataFrame(dict(enumerate(columns)), index=range(len(index)), copy=False).set_axis(index)
    return frame.set_axis(_decode_index(metadata["labels"], unpack_cell), axis=1) if metadata["labels"] else frame


def _decode_index(text: str, unpack_cell: CellConverter) -> Any:
    return read_frame(io.BytesIO(base64.b64decode(text)), unpack_cell).index


def _decode_column(column: Any, encoding: dict[str, Json], unpack_cell: CellConverter) -> Any:
    pandas = import_module("pandas")
    if "categories" in encoding:
        codes = pandas.Index(encoding["texts"], dtype=object).get_indexer(column.astype(object))
        categories = _decode_index(encoding["categories"], unpack_cell)
        return pandas.Series(pandas.Categorical.from_codes(codes, categories, encoding["ordered"]))
    if "json" in encoding:
        return pandas.Series([unpack_cell(json.loads(cell)) for cell in column], dtype=object)
    if "unit" in encoding:
        return column.dt.as_unit(encoding["unit"])
    return column.astype(object) if encoding.get("object") else column
