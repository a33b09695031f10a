"""Classifying a cell's text, for locating a table. `columns` does the conversion."""

import re
from enum import Enum, auto

# Among numbers or dates these mean "no value". In a column of text, NA may be Namibia.
MISSING_PATTERN = (
    r"n/?a|n\.a\.?|n/?d|n\.d\.?|nan|null|none|nil|missing|mm|x|\\n|[-–—]{1,5}|[.*]+|[…?/]|:(?: [a-z]{1,3})?"
    r"|\[[a-z]\]|\((?:[a-z]|na)\)|#(?:n/a|div/0!|value!|ref!|num!|null!|name\?)"
)
CURRENCY_PATTERN = r"[$€£¥₹]|EUR|USD|GBP|CHF|CAD|AUD|JPY|SEK|NOK|DKK|PLN"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_DATE = (
    rf"{_YEAR}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.](?:{_YEAR}|\d\d)"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?(?:st|nd|rd|th)?[- /]?{_MONTH}|{_MONTH}(?:[- ]\d\d?(?:st|nd|rd|th)?)?)"
    rf",?[- /]?(?:{_YEAR}|\d\d)"
)
MISSING = re.compile(MISSING_PATTERN, re.IGNORECASE)
PERIOD = re.compile(
    rf"(?:{_DATE})(?:[ T,]+(?:at )?\d\d?:\d\d[\d:.,+ a-z-]*)?"
    rf"|{_YEAR}(?:[-/–](?:{_YEAR}|\d\d)|[- ]?(?:[qmwh]\d\d?|{_MONTH}))?|(?:q\d|\d\d)[-/ ]{_YEAR}",
    re.IGNORECASE,
)
NUMBER = re.compile(
    rf"(?:[<>≤≥~] ?)?[-+−(]?(?:(?:{CURRENCY_PATTERN}) ?)?[-−]?[.,]?\d[\d\s.,:/'’eE+-]*"
    rf"(?:%|{CURRENCY_PATTERN}|[AP]M|(?<= )[a-z]|\[\w{{1,2}}\]|\*{{1,3}})?\)?"
)
NUMBERED_KEY = re.compile(r"# \d+(?:$|[,;|\t]\S)")
MAX_VALUE_LENGTH = 60


class Kind(Enum):
    BLANK = auto()
    MISSING = auto()
    NUMBER = auto()
    PERIOD = auto()  # A year, quarter, month, date or timestamp.
    TEXT = auto()


VALUE_KINDS = (Kind.NUMBER, Kind.PERIOD)


class UncalculatedFormula(str):
    """The text of a formula that the workbook stores without a result. It stands for a value."""


def classify_cell(cell: str) -> Kind:
    if isinstance(cell, UncalculatedFormula):
        return Kind.NUMBER
    text = cell.strip()
    if not text:
        return Kind.BLANK
    if len(text) > MAX_VALUE_LENGTH:
        return Kind.TEXT
    if PERIOD.fullmatch(text):
        return Kind.PERIOD
    if NUMBER.fullmatch(text):
        return Kind.NUMBER
    return Kind.MISSING if MISSING.fullmatch(text) else Kind.TEXT


def is_value(cell: str) -> bool:
    return bool(len(cell) <= MAX_VALUE_LENGTH and NUMBER.fullmatch(cell)) or classify_cell(cell) in VALUE_KINDS


def is_comment(text: str) -> bool:
    """`# text` and `##` start a comment. A lone `#`, `#1`, `# 1` and `#ff0000` can be cells."""
    return text.startswith(("# ", "##", "#\t")) and not NUMBERED_KEY.match(text)
