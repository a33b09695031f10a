"""Finding formulas that a workbook stores without a result. Calamine reads those as empty cells."""

import posixpath
import re
import zipfile
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from agents.tables.names import parse_column_letters

Formulas = dict[tuple[int, int], str]  # Formula text by zero-based row and column.
FORMULA_MARKUP = re.compile(rb"[<:]f[ />]|:formula=")
CELL_REFERENCE = re.compile(r"([A-Z]{1,3})\d+")
MAX_ROW_COUNT = 2**20
MAX_COLUMN_COUNT = 2**14
ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
ODS_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def find_uncalculated_formulas(path: Path) -> dict[str, Formulas]:
    """Return them by sheet name. The binary formats, XLS and XLSB, always store a result."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        parts = set(archive.namelist())
        if "content.xml" in parts and _has_formulas(archive, "content.xml"):
            return _scan_ods(archive.open("content.xml"))
        if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= parts:
            return {}
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {item.get("Id"): posixpath.join("/xl", item.get("Target", ""))[1:] for item in relationships}
        recalculates = any(item.get("fullCalcOnLoad") in ("1", "true") for item in workbook.iterfind("{*}calcPr"))
        formulas = {}
        for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
            part = next((targets.get(value) for key, value in sheet.items() if key.endswith("}id")), None)
            if part and part in parts and _has_formulas(archive, part):
                formulas[sheet.get("name", "")] = _scan_worksheet(archive.open(part), recalculates)
        return formulas


def _has_formulas(archive: zipfile.ZipFile, part: str) -> bool:
    """A byte search, which is much faster than parsing the XML."""
    with archive.open(part) as file:
        overlap = b""
        while chunk := file.read(2**20):
            if FORMULA_MARKUP.search(overlap + chunk):
                return True
            overlap = chunk[-16:]
    return False


def _scan_worksheet(file: IO[bytes], recalculates_on_load: bool) -> Formulas:
    """XlsxWriter stores 0 for every formula and requests a recalculation, so those zeros are not results either."""
    missing: Formulas = {}
    zeros: Formulas = {}
    has_results = False
    row_index = -1
    for _, row in ElementTree.iterparse(file):
        if not row.tag.endswith("}row"):
            continue
        row_index = int(row.get("r", row_index + 2)) - 1
        column_index = -1
        for cell in row:
            reference = CELL_REFERENCE.fullmatch(cell.get("r", ""))
            column_index = parse_column_letters(reference[1]) if reference else column_index + 1
            children = {child.tag.rpartition("}")[2]: child.text or "" for child in cell}
            if "f" not in children or row_index >= MAX_ROW_COUNT:
                continue
            value = children.get("v")
            is_empty_text = value == "" and cell.get("t") == "str"
            if not value and not is_empty_text and "is" not in children:
                missing[row_index, column_index] = f"={children['f']}"
            elif value == "0":
                zeros[row_index, column_index] = f"={children['f']}"
            else:
                has_results = True
        row.clear()
    return missing | zeros if recalculates_on_load and not has_results else missing


def _scan_ods(file: IO[bytes]) -> dict[str, Formulas]:
    formulas: dict[str, Formulas] = {}
    missing: Formulas = {}
    row_index = 0
    for _, element in ElementTree.iterparse(file):
        if element.tag == f"{ODS_TABLE}table":
            formulas[element.get(f"{ODS_TABLE}name", "")] = missing
            missing = {}
            row_index = 0
        elif element.tag == f"{ODS_TABLE}table-row":
            column_index = 0
            for cell in element:
                formula = cell.get(f"{ODS_TABLE}formula")
                is_in_bounds = row_index < MAX_ROW_COUNT and column_index < MAX_COLUMN_COUNT
                if formula and is_in_bounds and ODS_VALUE_TYPE not in cell.attrib and not len(cell):
                    missing[row_index, column_index] = formula.removeprefix("of:")
                column_index += int(cell.get(f"{ODS_TABLE}number-columns-repeated", 1))
            row_index += int(element.get(f"{ODS_TABLE}number-rows-repeated", 1))
            element.clear()
    return formulas
