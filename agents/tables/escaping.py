"""Escaping the cells of a CSV file that a spreadsheet would run as formulas, leaving all other text unchanged."""

import io
import re

from agents.tables.delimiters import DECLARATION, DELIMITERS, detect_delimiter
from runsite.lib.csv.formulas import ESCAPE_PREFIX, is_formula

# Spreadsheets in other locales split an unquoted cell at these characters.
EMBEDDED_FORMULA = re.compile(r"(?<=[,;\t])(?==|[@+-]\w{1,30}+[(|])")


def escape_formulas(text: str, is_tsv: bool) -> tuple[str, int]:
    """Return `text` with an apostrophe before each such cell, and their count. The time is linear in its length."""
    byte_order_mark = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(byte_order_mark)
    delimiter = "\t" if is_tsv else detect_delimiter(io.StringIO(text, newline=None))
    if delimiter not in DELIMITERS and not DECLARATION.match(text):
        delimiter = ","
    unquoted = rf"[^{re.escape(delimiter)}\r\n]"
    cell_pattern = re.compile(rf'(?={unquoted})(?:( *+")((?:[^"]++|"")*+)("?))?({unquoted}*+)')
    escaped_count = 0

    def escape_cell(cell: re.Match[str]) -> str:
        nonlocal escaped_count
        opening, quoted, closing, rest = cell.groups("")
        needs_prefix = is_formula(quoted + rest, may_be_number=True)
        rest, embedded_count = EMBEDDED_FORMULA.subn(ESCAPE_PREFIX, rest)
        escaped_count += int(needs_prefix) + embedded_count
        prefix = ESCAPE_PREFIX if needs_prefix else ""
        return f"{opening}{prefix}{quoted}{closing}{rest}"

    return byte_order_mark + cell_pattern.sub(escape_cell, text), escaped_count
