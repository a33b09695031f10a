"""Writing CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable
from decimal import Decimal
from typing import Protocol

from runsite.lib.csv.formulas import ESCAPE_PREFIX, is_formula
from runsite.lib.json_values import as_text
from runsite.lib.secrets import mask_credentials


class TextWriter(Protocol):
    def write(self, text: str, /) -> object: ...


def write_csv(file: TextWriter, rows: Iterable[Iterable[object]], *, escape_formulas: bool = True) -> None:
    """Write `rows` with credentials masked. With `escape_formulas`, text that would run as a formula is escaped.

    All text is quoted, so that a spreadsheet which splits at semicolons cannot start a cell inside it.
    """
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_format_cell(value, escape_formulas) for value in row] for row in rows)


def _format_cell(value: object, escape_formulas: bool) -> object:
    if isinstance(value, bool):
        return int(value)
    if value is None or isinstance(value, int | float | Decimal):
        return value
    text = mask_credentials(as_text(value))
    if escape_formulas and _needs_escaping(text):
        return ESCAPE_PREFIX + text
    return text


def _needs_escaping(text: str) -> bool:
    """Numbers are never passed as text, except for negative infinity, which JSON cannot represent."""
    return (is_formula(text) and text != "-inf") or text.startswith(("\t", "\r"))
