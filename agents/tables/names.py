"""The names of tables and columns, and their quoting in SQL."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from agents.formats.file_types import get_table_format


def to_identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_") or "data"
    return f"t_{name}" if name[0].isdigit() else name


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names` with a number appended to each duplicate. Case is ignored, as it is in SQL."""
    used_names: dict[str, str] = {}
    duplicate_counts: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate.lower() in used_names:
            duplicate_counts[name] += 1
            candidate = f"{name}_{duplicate_counts[name] + 1}"
        used_names[candidate.lower()] = candidate
    return list(used_names.values())


def assign_table_names(files: Collection[str]) -> dict[str, str]:
    """Return the table name of each file that can be queried. That includes .txt, Excel's suffix for Unicode text."""
    table_files = [file for file in files if get_table_format(file)]
    table_files += [file for file in files if file.lower().endswith(".txt")]
    table_names = deduplicate_names(to_identifier(PurePosixPath(file).stem) for file in table_files)
    return dict(zip(table_files, table_names, strict=True))


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def parse_column_letters(letters: str) -> int:
    """Return the zero-based index of a spreadsheet column: 0 for A, 26 for AA."""
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1


def format_column_letters(index: int) -> str:
    prefix = format_column_letters(index // 26 - 1) if index >= 26 else ""
    return prefix + chr(ord("A") + index % 26)
