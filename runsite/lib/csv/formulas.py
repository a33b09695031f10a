"""Recognizing the CSV cells that a spreadsheet would run as formulas. Child processes import it without Django."""

import re

# A leading apostrophe makes a spreadsheet treat the cell as text.
ESCAPE_PREFIX = "'"
FORMULA_START = re.compile(r"\s*+[=@+-]")
SIGNED_NUMBER = re.compile(r"\s*+[+-][\d.,\s%$€£¥eE+-]*+")


def is_formula(cell: str, *, may_be_number: bool = False) -> bool:
    """Return whether `cell` needs `ESCAPE_PREFIX`, in linear time.

    Set `may_be_number` if the cell's type is unknown, so that a signed number such as `-1,200.50` stays a number.
    """
    if not FORMULA_START.match(cell):
        return False
    return not (may_be_number and SIGNED_NUMBER.fullmatch(cell))
