"""Reading CSV and Excel files as rows of text cells, with their line or row numbers."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from itertools import chain, islice, tee
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from agents.tables.cells import UncalculatedFormula, is_comment
from agents.tables.delimiters import DECLARATION, WHITESPACE, detect_aligned_width, detect_delimiter
from agents.tables.formulas import Formulas, find_uncalculated_formulas
from runsite.lib.errors import InvalidRequestError

NOTES_HEADING = re.compile(r"(?:(?:foot)?notes?|(?:symbol )?legend|fu(?:ß|ss)noten) ?:?", re.IGNORECASE)
WORDS = re.compile(r"[^\W\d]{2} \w")
RULE = re.compile(r"(?=.*?[-=_]{3})[-=_+|: ]*|```\w*")  # A horizontal rule, or a Markdown code fence.
csv.field_size_limit(2**24)
RawRow = tuple[int, int, list[str]]  # The first line, the last line and the cells.


@dataclass(slots=True)
class Row:
    """A row that is not blank. `position` counts such rows from 0."""

    position: int
    line: int
    last_line: int
    cells: list[str]
    follows_gap: bool  # A blank line or a horizontal rule precedes it.
    is_footnote: bool = False  # A marker or label and its text, such as `1,Figures are rounded` or `Source:,Census`.


def skip_blank_rows(rows: Iterable[RawRow]) -> Iterator[Row]:
    position = 0
    follows_gap = False
    is_in_notes = False
    for line, last_line, cells in rows:
        text = "".join(cells).strip()
        if not text or (text[0] in "-=_+|:`" and RULE.fullmatch(text)):
            follows_gap = True
        else:
            is_footnote = False
            if is_in_notes:
                filled = [cell.strip() for cell in cells if cell.strip()]
                is_footnote = len(filled) == 2 and len(filled[0]) <= 3 and bool(WORDS.search(filled[1]))
                is_in_notes = is_footnote or len(filled) == 1
            is_in_notes = is_in_notes or (position > 0 and bool(NOTES_HEADING.fullmatch(text)))
            yield Row(position, line, last_line, cells, follows_gap, is_footnote)
            position = position + 1
            follows_gap = False


def read_csv_rows(
    file: IO[str], name: str, first_line: int = 1, last_line: int | None = None
) -> tuple[Iterator[RawRow], str]:
    """Return the rows and the delimiter between their cells. Lines outside the given range are one cell each."""
    delimiter = detect_delimiter(islice(file, first_line - 1, last_line))
    file.seek(0)
    if delimiter == WHITESPACE:
        width = detect_aligned_width(islice(file, first_line - 1, last_line))
        file.seek(0)
        return ((line, line, _split_aligned_line(text, width)) for line, text in enumerate(file, 1)), delimiter
    return _read_lines(file, delimiter, name, first_line, last_line), delimiter


def _split_aligned_line(text: str, width: int) -> list[str]:
    """A line with another number of words than `width` stays one cell, since its columns are unknown."""
    marker = "# " if is_comment(text) else ""
    words = text.lstrip("#" if marker else "").split()
    return [marker + words[0], *words[1:]] if words and len(words) == width else [text.strip()]


def _read_lines(file: IO[str], delimiter: str, name: str, first_line: int, last_line: int | None) -> Iterator[RawRow]:
    line = 0
    for line, text in enumerate(file, 1):
        if line < first_line:
            yield line, line, [text]
        elif line == 1 and DECLARATION.fullmatch(text):
            continue
        elif is_comment(text):  # Parsed alone, since a quote in a comment need not be closed.
            yield from _parse_lines([text], delimiter, line, name)
        else:
            remaining = islice(file, None if last_line is None else max(last_line - line, 0))
            yield from _parse_lines(chain([text], remaining), delimiter, line, name)
            break
    for number, text in enumerate(file, max(line, last_line or 0) + 1):
        yield number, number, [text]


def _parse_lines(lines: Iterable[str], delimiter: str, line: int, name: str) -> Iterator[RawRow]:
    lines, raw_lines = tee(lines)
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        read_count = 0
        for cells in reader:
            row_lines = list(islice(raw_lines, reader.line_num - read_count))
            if len(row_lines) > 1:  # An unclosed quote consumes the following lines, which strict parsing detects.
                list(csv.reader(row_lines, delimiter=delimiter, skipinitialspace=True, strict=True))
            yield line, line + len(row_lines) - 1, cells
            line = line + len(row_lines)
            read_count = reader.line_num
    except csv.Error as error:
        raise InvalidRequestError(f"{name}, line {line}: {error}. A quote may be left open there.") from None


def read_excel_sheets(path: Path, name: str) -> Iterator[tuple[str, Iterator[RawRow], Formulas]]:
    """Yield each worksheet's name, rows, and formulas without a saved value."""
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        formulas = find_uncalculated_formulas(path)
        for metadata in workbook.sheets_metadata:
            if metadata.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=not name.lower().endswith(".ods"))
            uncalculated = formulas.get(metadata.name, {})
            if sheet.start or uncalculated:
                yield metadata.name, _read_sheet_rows(sheet, uncalculated), uncalculated
    except (CalamineError, ParseError, BadZipFile) as error:
        raise InvalidRequestError(f"{name} cannot be read as a workbook: {error}.") from None


def _read_sheet_rows(sheet: CalamineSheet, formulas: Formulas) -> Iterator[RawRow]:
    """A label that is merged down several rows belongs to each of them. A merged number is counted once."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (row_index, column_index), formula in formulas.items():
        rows.extend([] for _ in range(row_index + 1 - len(rows)))
        rows[row_index].extend([""] * (column_index + 1 - len(rows[row_index])))
        rows[row_index][column_index] = UncalculatedFormula(formula)
    width = max(map(len, rows), default=0)
    for row in filter(None, rows):
        row.extend([""] * (width - len(row)))
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top < len(rows) and left < len(rows[top]) and not isinstance(rows[top][left], int | float):
            for row in filter(None, rows[top + 1 : bottom + 1]):
                row[left] = rows[top][left] if any(cell != "" for cell in row) else ""
    return ((number, number, [_format_cell(cell) for cell in row]) for number, row in enumerate(rows, 1))


def _format_cell(cell: object) -> str:
    match cell:
        case str():
            return cell
        case float():
            return f"{cell:.15g}"
        case datetime() if cell.time() == time():
            return str(cell.date())
        case CellError():
            return cell.value
    return str(cell)
