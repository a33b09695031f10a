"""Converting any supported file to typed Parquet tables, with a report of how each was interpreted."""

import csv
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import duckdb

from agents.formats.file_types import get_table_format
from agents.formats.text import open_text
from agents.tables import columns, conversions, grids
from agents.tables.formulas import Formulas
from agents.tables.layout import find_table, read_range
from agents.tables.names import format_column_letters, quote_identifier, quote_literal
from agents.tables.ranges import TableRange
from agents.tables.report import MAX_EXAMPLES, Report
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_count

MAX_COLUMNS = 1000
MEMORY_LIMIT = "1GB"
SESSION_SETTINGS = "SET TimeZone = 'UTC'; SET enable_progress_bar = false"


def connect(scratch_directory: Path) -> duckdb.DuckDBPyConnection:
    no_extensions = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    db = duckdb.connect(
        config={**no_extensions, "memory_limit": MEMORY_LIMIT, "temp_directory": str(scratch_directory)}
    )
    db.execute(SESSION_SETTINGS)
    return db


def read_tables(
    db: duckdb.DuckDBPyConnection, path: Path, name: str, encoding: str, ranges: Mapping[str, TableRange]
) -> list[dict[str, Any]]:
    """Return the `sheet`, the `parquet` copy and the report of each table in the file. They are cached beside it.

    `ranges` overrides the detected range, by sheet name. A text file's only sheet has the empty name.
    """
    options = hashlib.sha256(repr((get_table_format(name), encoding, sorted(ranges.items()))).encode()).hexdigest()[:16]
    cache_path = path.with_name(f"{path.name}.{options}.json")
    if not cache_path.exists():
        output_directory = Path(tempfile.mkdtemp(dir=path.parent))
        with db.cursor() as session:  # Its temporary macros and tables end with it, so no query sees them.
            session.execute(SESSION_SETTINGS)
            try:
                tables = list(_convert_to_parquet(session, path, name, encoding, ranges, output_directory))
            except duckdb.Error as error:
                cause = str(error).partition("\n\n")[0].replace(str(output_directory / "text"), name)
                raise InvalidRequestError(f"{name} cannot be read. {cause.replace(str(path), name)}") from None
        if not tables:
            raise InvalidRequestError(f"{name} is empty.")
        partial_path = output_directory / "tables.json"
        partial_path.write_text(json.dumps(tables))
        partial_path.replace(cache_path)
    return json.loads(cache_path.read_text())


def _convert_to_parquet(
    db: duckdb.DuckDBPyConnection,
    path: Path,
    name: str,
    encoding: str,
    ranges: Mapping[str, TableRange],
    output_directory: Path,
) -> Iterator[dict[str, Any]]:
    for number, (sheet, select, report) in enumerate(
        _iterate_selects(db, path, name, encoding, ranges, output_directory / "text")
    ):
        parquet = output_directory / f"{number}.parquet"
        db.execute(f"COPY ({select}) TO {quote_literal(parquet)}")
        yield {"sheet": sheet, "parquet": str(parquet), **report.to_json()}


def _iterate_selects(
    db: duckdb.DuckDBPyConnection,
    path: Path,
    name: str,
    encoding: str,
    ranges: Mapping[str, TableRange],
    text_path: Path,
) -> Iterator[tuple[str, str, Report]]:
    """Yield the sheet name, the SELECT and the report of each table. `text_path` is a scratch file."""
    db.execute(conversions.MACROS)
    if ranges and get_table_format(name) in ("parquet", "json"):
        raise InvalidRequestError(f"`ranges` applies to CSV files and sheets, and {name} is neither.")
    match get_table_format(name):
        case "parquet":
            yield "", f"FROM read_parquet({quote_literal(path)})", Report()
        case "json":
            with open_text(path, name, encoding) as file, text_path.open("w", encoding="utf-8") as text_file:
                shutil.copyfileobj(file, text_file)
            yield from _load_json(db, text_path, Report(file.encoding))
        case "excel":
            for sheet, rows, formulas in grids.read_excel_sheets(path, name):
                report = Report(notes=_describe_formulas(formulas))
                if _load_cells(db, rows, ranges.get(sheet), report, text_path):
                    yield sheet, columns.build_typed_select(db, "cells", columns.Source.TYPED, report), report
        case _:
            with open_text(path, name, encoding) as file:
                table_range = ranges.get("")
                report = Report(file.encoding)
                line_range = (table_range.first_line, table_range.last_line) if table_range else ()
                rows, delimiter = grids.read_csv_rows(file, name, *line_range)
                # Locales that write decimal commas use other delimiters, and there 1.234 may be a thousand.
                source = columns.Source.POINT_TEXT if delimiter in ", " else columns.Source.OTHER_TEXT
                if _load_cells(db, rows, table_range, report, text_path):
                    yield "", columns.build_typed_select(db, "cells", source, report), report


def _describe_formulas(formulas: Formulas) -> list[str]:
    if not formulas:
        return []
    cells = ", ".join(f"{format_column_letters(column)}{row + 1}" for row, column in sorted(formulas)[:MAX_EXAMPLES])
    return [
        f"The sheet has {format_count(len(formulas), 'formula')} without a saved value, first in {cells}. "
        "Such a cell holds its formula as text. "
        "Compute it in SQL, or have the workbook opened and saved in a spreadsheet program."
    ]


def _load_json(db: duckdb.DuckDBPyConnection, text_path: Path, report: Report) -> Iterator[tuple[str, str, Report]]:
    options = "sample_size = -1, dateformat = '%Y-%m-%d', timestampformat = 'iso', maximum_object_size = 268435456"
    db.execute(f"CREATE TEMP TABLE cells AS FROM read_json({quote_literal(text_path)}, {options})")
    cells = db.table("cells")
    for name, column_type in zip(cells.columns, cells.types, strict=True):
        if str(column_type) == "JSON":  # Mixed values, such as numbers and "n/a".
            db.execute(
                f"ALTER TABLE cells ALTER {quote_identifier(name)} TYPE VARCHAR USING {quote_identifier(name)} ->> '$'"
            )
    if db.table("cells").shape[0]:
        yield "", columns.build_typed_select(db, "cells", columns.Source.TYPED, report), report


def _load_cells(
    db: duckdb.DuckDBPyConnection,
    rows: Iterator[grids.RawRow],
    table_range: TableRange | None,
    report: Report,
    text_path: Path,
) -> bool:
    """Load the data rows as text into the table `cells`. Return False if there is no table."""
    names, data = read_range(rows, table_range, report) if table_range else find_table(rows, report)
    if len(names) > MAX_COLUMNS:
        raise InvalidRequestError(f"A table has at most {MAX_COLUMNS:,} columns, and this one has {len(names):,}.")
    if not names:
        return False
    with text_path.open("w", encoding="utf-8", newline="") as text_file:
        csv.writer(text_file, lineterminator="\n").writerows(data)
    types = ", ".join(f"{quote_literal(name)}: 'VARCHAR'" for name in names)
    dialect = """auto_detect = false, header = false, delim = ',', quote = '"', escape = '"', new_line = '\\n'"""
    db.execute(
        f"CREATE OR REPLACE TEMP TABLE cells AS "
        f"FROM read_csv({quote_literal(text_path)}, {dialect}, max_line_size = 17000000, columns = {{{types}}})"
    )
    for number, name in enumerate(names, 1):
        is_unnamed = name == f"column_{number}" and len(db.table("cells").columns) > 1
        if is_unnamed and not db.sql(f"FROM cells WHERE tidy({quote_identifier(name)}) IS NOT NULL LIMIT 1").fetchall():
            db.execute(f"ALTER TABLE cells DROP COLUMN {quote_identifier(name)}")
    return True
