"""Running one SELECT over a run's tables, on a connection that can access nothing else."""

import json
import math
import re
import tempfile
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import orjson

from agents.formats.file_types import get_table_format
from agents.tables import reader
from agents.tables.names import deduplicate_names, quote_identifier, quote_literal, to_identifier
from agents.tables.ranges import TableRange
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_count, truncate_line

MAX_RESULT_ROWS = 10_000
MAX_RESULT_CHARACTERS = 32 * 2**20


def run_query(
    sql: str, sources: list[dict[str, str]], encoding: str, ranges: Sequence[dict[str, Any]] = ()
) -> dict[str, Any]:
    """Return the `tables` that were read with their reports, and the result's `columns` and `rows`.

    Each of `sources` has a file's `table` name, `file` name and `path`. `ranges` has the fields of `TableRange`.
    """
    # Only files that the query names are read, so that one unreadable or huge file does not block the rest.
    mentioned_sources = [
        source for source in sources if any(_is_mentioned(sql, source[key]) for key in ("table", "file"))
    ]
    table_sources = [source for source in sources if get_table_format(source["file"])]
    with tempfile.TemporaryDirectory() as scratch_directory, reader.connect(Path(scratch_directory)) as db:
        tables = _attach_tables(
            db, mentioned_sources or table_sources, encoding, [TableRange(**table_range) for table_range in ranges]
        )
        db.execute("SET enable_external_access = false; SET lock_configuration = true")
        try:
            _require_select(db, sql)
            result = db.sql(sql)
            result_data = {"columns": result.columns, **_fetch_rows(result)}
        except duckdb.Error as error:
            raise InvalidRequestError(_describe_error(error, tables, sources)) from None
    return {"tables": tables, **result_data}


def run_encoded(**arguments: Any) -> tuple[str, str]:
    """Return the result of `run_query` as JSON text, and the summary for its card."""
    result = run_query(**arguments)
    rows = result["rows"]
    rejected_count = sum(table.get("rejected_rows", 0) for table in result["tables"].values())
    warning = f" ({format_count(rejected_count, 'row')} of the file left out)" if rejected_count else ""
    preview = "; ".join(", ".join(map(str, row)) for row in rows[:8])
    summary = format_count(len(rows), "row") + warning
    if rows:
        summary += f": {preview}"
    return orjson.dumps(result, default=str).decode(), truncate_line(summary)


def _is_mentioned(sql: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?![^\W_])", sql, re.IGNORECASE))


def _attach_tables(
    db: duckdb.DuckDBPyConnection, sources: list[dict[str, str]], encoding: str, ranges: list[TableRange]
) -> dict[str, Any]:
    """Create a view for each table in `sources`, and return the reports by view name."""
    tables: dict[str, Any] = {}
    paths = []
    unused_ranges = {table_range.table.lower(): table_range for table_range in ranges}
    for source in sources:
        try:
            sheets = _read_sheets(db, source, encoding, unused_ranges)
        except InvalidRequestError as error:
            tables[source["table"]] = {"unreadable": str(error)}
            continue
        view_names = []
        for sheet in sheets:
            path = sheet.pop("parquet")
            paths.append(path)
            name = deduplicate_names([*tables, _get_sheet_table_name(source, sheet, len(sheets))])[-1]
            db.execute(f"CREATE OR REPLACE VIEW {quote_identifier(name)} AS FROM read_parquet({quote_literal(path)})")
            view = db.sql(f"FROM {quote_identifier(name)}")
            tables[name] = {
                "rows": view.shape[0],
                "columns": dict(zip(view.columns, map(str, view.types), strict=True)),
                **{key: value for key, value in sheet.items() if value},
            }
            view_names.append(name)
        longest_view = max(view_names, key=lambda view_name: tables[view_name]["rows"])
        if len(sheets) > 1:
            tables[longest_view].setdefault("notes", []).append(
                f"This is the longest sheet, so it is also `{source['table']}`."
            )
        for alias in (source["table"], source["file"]):
            db.execute(f"CREATE VIEW IF NOT EXISTS {quote_identifier(alias)} AS FROM {quote_identifier(longest_view)}")
    if unused_ranges:
        raise InvalidRequestError(
            f"`ranges` names {', '.join(unused_ranges)}, but the query's tables are: {', '.join(tables)}."
        )
    db.execute("SET allowed_paths = ?", [paths])
    return tables


def _get_sheet_table_name(source: dict[str, str], sheet: dict[str, Any], sheet_count: int) -> str:
    return source["table"] if sheet_count == 1 else f"{source['table']}_{to_identifier(sheet['sheet'])}"


def _read_sheets(
    db: duckdb.DuckDBPyConnection, source: dict[str, str], encoding: str, unused_ranges: dict[str, TableRange]
) -> list[dict[str, Any]]:
    """Read one file, and remove the ranges that apply to it from `unused_ranges`."""
    read_file = partial(reader.read_tables, db, Path(source["path"]), source["file"], encoding)
    sheet_names = {source["table"]: ""}
    if get_table_format(source["file"]) == "excel":
        sheets = read_file({})
        sheet_names = {_get_sheet_table_name(source, sheet, len(sheets)): sheet["sheet"] for sheet in sheets}
        if len(sheets) > 1 and source["table"] in unused_ranges:
            del unused_ranges[source["table"]]
            raise InvalidRequestError(
                f"A range for {source['file']} must name one of its sheets: {', '.join(sheet_names)}."
            )
    return read_file({sheet: unused_ranges.pop(name) for name, sheet in sheet_names.items() if name in unused_ranges})


def _require_select(db: duckdb.DuckDBPyConnection, sql: str) -> None:
    statement_types = [statement.type for statement in db.extract_statements(sql)]
    if statement_types == [duckdb.StatementType.MULTI]:
        # Any statement with a PIVOT in it has this type, but only a query parses as a subquery.
        db.extract_statements(f"FROM ({sql.strip().rstrip(';')}\n)")
    elif statement_types != [duckdb.StatementType.SELECT]:
        raise InvalidRequestError("Send exactly one SELECT statement. The tables cannot be changed.")


def _fetch_rows(result: duckdb.DuckDBPyRelation) -> dict[str, Any]:
    rows = []
    character_count = 0
    for row in result.limit(MAX_RESULT_ROWS + 1).fetchall():
        rows.append([_to_json_value(value) for value in row])
        character_count += len(str(row))
        if character_count > MAX_RESULT_CHARACTERS:
            raise InvalidRequestError(f"The result is larger than {MAX_RESULT_CHARACTERS // 2**20} MB. Select less.")
    truncation_note = (
        {"more": f"Only the first {MAX_RESULT_ROWS:,} rows are given."} if len(rows) > MAX_RESULT_ROWS else {}
    )
    return {**truncation_note, "rows": rows[:MAX_RESULT_ROWS]}


def _to_json_value(value: object) -> object:
    match value:
        case float() | Decimal():
            return float(f"{value:.15g}") if math.isfinite(value) else str(value)
        case int() if abs(value) >= 2**63:
            return str(value)
        case date() | time():
            return str(value)
        case list() | tuple():
            return [_to_json_value(item) for item in value]
        case dict():
            return {str(key): _to_json_value(item) for key, item in value.items()}
    return value


def _describe_error(error: duckdb.Error, tables: dict[str, Any], sources: list[dict[str, str]]) -> str:
    unreadable = [table["unreadable"] for table in tables.values() if "unreadable" in table]
    if unreadable and isinstance(error, duckdb.CatalogException | duckdb.PermissionException):
        return " ".join(unreadable)
    cause = str(error).partition("\n\nLINE")[0]
    if isinstance(error, duckdb.PermissionException):
        cause = "Refused: a query can read only the run's own tables."
    if not sources:
        return f"{cause}\nThe run has no CSV, Excel, JSON or Parquet file."
    unread_table_names = [source["table"] for source in sources if source["table"] not in tables]
    listing = json.dumps(tables, ensure_ascii=False)
    return f"{cause}\nTables: {listing}" + (f"\nAlso: {', '.join(unread_table_names)}" if unread_table_names else "")
