"""Redacting secrets from tables and arrays before they are serialized, because compression would conceal them."""

import importlib
import json
from typing import Any

from runsite.sdk.errors import AgentError
from runsite.sdk.pipe import to_json_value
from runsite.sdk.redaction import Redactor


def redact_array(array: Any, redactor: Redactor) -> Any:
    if not redactor.forms or array.dtype.kind not in "US":
        return array
    return importlib.import_module("numpy").array(_redact_cell(array.tolist(), redactor), dtype=array.dtype)


def redact_table(table: Any, table_kind: str, redactor: Redactor) -> Any:
    """Return a redacted copy of `table`. `table_kind` is a value of `tables.TABLE_KINDS`."""
    if not redactor.forms:
        return table
    if table_kind == "pandas-series":
        return _redact_pandas(table.to_frame(table.name), redactor).iloc[:, 0]
    if table_kind == "polars-series":
        return _redact_polars(table.to_frame(), redactor).to_series()
    return {"pandas": _redact_pandas, "polars": _redact_polars, "arrow": _redact_arrow}[table_kind](table, redactor)


def _redact_cell(cell: Any, redactor: Redactor) -> Any:
    if isinstance(cell, bytes):
        return redactor.redact_file(cell, "A cell of a table or array")
    if isinstance(cell, list | tuple):
        return type(cell)(_redact_cell(item, redactor) for item in cell)
    if isinstance(cell, dict):
        return {redactor.redact(key): _redact_cell(item, redactor) for key, item in cell.items()}
    if type(cell).__name__ == "ndarray":
        return importlib.import_module("numpy").array(_redact_cell(cell.tolist(), redactor), dtype=cell.dtype)
    return redactor.redact(cell)


def _has_secret(values: Any, redactor: Redactor) -> bool:
    text = json.dumps(values, default=to_json_value, skipkeys=True)
    return bool(redactor.redact(text) != text)


def _check_schema(schema: list[Any], redactor: Redactor) -> None:
    """Two names or categories that were both replaced would no longer be distinct."""
    if _has_secret(schema, redactor):
        raise AgentError(
            "A table has one of the agent's secrets in its column names, index, categories or metadata, where it "
            "cannot be redacted. It was not saved. Leave the secret out of it."
        )


def _redact_pandas(table: Any, redactor: Redactor) -> Any:
    pandas = importlib.import_module("pandas")
    categories = [dtype.categories for dtype in (*table.dtypes, table.index.dtype) if dtype == "category"]
    _check_schema([table.columns, table.columns.names, table.index, table.index.names, *categories], redactor)
    redacted = table.copy(deep=False)
    for index, (_, column) in enumerate(table.items()):
        if column.dtype.kind not in "OUS":
            continue
        cells = column.tolist()
        if _has_secret(cells, redactor):
            replacement = pandas.Series(_redact_cell(cells, redactor), dtype=column.dtype)
            redacted.isetitem(index, replacement.set_axis(table.index))
    return redacted


def _redact_polars(table: Any, redactor: Redactor) -> Any:
    polars = importlib.import_module("polars")
    _check_schema([table.columns, list(map(str, table.dtypes))], redactor)
    for column in table.get_columns():
        if column.dtype.is_numeric():
            continue
        cells = column.to_list()
        if _has_secret(cells, redactor):
            table = table.with_columns(polars.Series(column.name, _redact_cell(cells, redactor), dtype=column.dtype))
    return table


def _redact_arrow(table: Any, redactor: Redactor) -> Any:
    arrow = importlib.import_module("pyarrow")
    encoded = (column for column in table.columns if arrow.types.is_dictionary(column.type))
    categories = [chunk.dictionary for column in encoded for chunk in column.chunks]
    _check_schema([table.schema.to_string(truncate_metadata=False), *categories], redactor)
    for index, field in enumerate(table.schema):
        if arrow.types.is_primitive(field.type):
            continue
        cells = table[index].to_pylist()
        if _has_secret(cells, redactor):
            table = table.set_column(index, field, arrow.array(_redact_cell(cells, redactor), field.type))
    return table
