"""Detecting the delimiter of a text table."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from agents.tables.cells import Kind, classify_cell, is_comment, is_value

DELIMITERS = "\t;|,"  # In a tie the rarer one wins: commas also occur in numbers and prose.
WHITESPACE = " "
DECLARATION = re.compile(r'"?sep=(.)"?\s*')
QUOTED_CELL = re.compile(r'(?<![^\s,;|])"((?:[^"]++|"")*+)"(?![^\s,;|])')
PROTECTED_CHARACTERS = str.maketrans('\t;|,\n" ', "___.___")
LONE_NUMBER = re.compile(r"(-?[\d. ]++(,\d+)?)?\s*")
DIGIT_OR_DELIMITER = re.compile(r"[\d\t;|,]")
# The sample ends at the first record after SAMPLE_LINES lines that could be rows, or at SAMPLE_CHARACTERS.
SAMPLE_LINES = 5000
SAMPLE_CHARACTERS = 2**22
VALUE_ROW_WEIGHT = 50


def detect_delimiter(lines: Iterable[str]) -> str:
    """Return the delimiter that a `sep=` line declares, or else the one that gives the most rows of equal width."""
    sample = _sample_lines(lines)
    declaration = DECLARATION.fullmatch(sample[0]) if sample else None
    if declaration:
        return declaration[1]
    has_commas_beneath_label = "," in "".join(sample[1:]) and "," not in sample[0]
    if has_commas_beneath_label and all(map(LONE_NUMBER.fullmatch, sample[1:])):
        return ";"  # One column under one label, so its commas are inside its numbers.
    sample = QUOTED_CELL.sub(_unquote_cell, "".join(sample)).split("\n")
    scores = {delimiter: _score_delimiter(sample, delimiter) for delimiter in DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if _measure_aligned_rows(sample)[0] * VALUE_ROW_WEIGHT > scores[best][0]:
        return WHITESPACE
    return best if scores[best][0] else ","


def _unquote_cell(cell: re.Match[str]) -> str:
    """Remove the quotes, and what they protect. The cell remains recognizable as a value or as text."""
    return cell[1].translate(PROTECTED_CHARACTERS)


def _sample_lines(lines: Iterable[str]) -> list[str]:
    sample: list[str] = []
    row_count = character_count = 0
    for line in lines:
        if is_comment(line) and not line.startswith("#\t"):
            continue
        sample.append(line)
        row_count += bool(DIGIT_OR_DELIMITER.search(line))
        character_count += len(line)
        if character_count > SAMPLE_CHARACTERS or (row_count > SAMPLE_LINES and _is_record(line)):
            break
    return sample


def _is_record(line: str) -> bool:
    cells = re.split(r"[\t;|,]", line, maxsplit=20)
    return len(cells) > 1 and any(is_value(cell.strip('" \r\n')) for cell in cells)


def _is_prose(line: str) -> bool:
    has_only_spaced_commas = 0 < line.count(",") == line.count(", ")
    return has_only_spaced_commas and not any(map(is_value, line.split(",", 20)))


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Return the weight of the rows that `delimiter` splits, and their usual width. Prose weighs little."""
    rows = [line.split(delimiter) for line in lines if line.strip() and not (delimiter == "," and _is_prose(line))]
    rarer = DELIMITERS[: DELIMITERS.index(delimiter)]
    weights: Counter[int] = Counter()
    for cells in (cells for cells in rows if len(cells) > 1):
        has_value = any(map(is_value, cells[:20])) and not any(other in "".join(cells) for other in rarer)
        weights[len(cells)] += VALUE_ROW_WEIGHT if has_value else 1
    weight, width = max(((weight, width) for width, weight in weights.items()), default=(0, 0))
    unsplit_count = sum(len(cells) == 1 for cells in rows)
    has_records = any(len(above) >= len(cells) > 1 and any(map(is_value, cells)) for above, cells in pairwise(rows))
    if weight * 4 < unsplit_count and not has_records:
        return 0, 0  # One column, in which a few cells contain the delimiter.
    return (weight + weights.total()) // 2, width  # Rows of other widths count half.


def detect_aligned_width(lines: Iterable[str]) -> int:
    """Return the number of columns in a table whose delimiter is WHITESPACE."""
    return _measure_aligned_rows(_sample_lines(lines))[1]


def _measure_aligned_rows(lines: list[str]) -> tuple[int, int]:
    """Return the count and width of the lines that are mostly space-separated numbers, if at least two agree."""
    widths: Counter[int] = Counter()
    for line in lines:
        cells = line.split()
        if len(cells) < 2 or any(delimiter in line for delimiter in DELIMITERS):
            continue
        is_one_value = classify_cell(line) is Kind.PERIOD or re.fullmatch(r"\s*[-+(\d][\d ()-]*+\s*", line)
        if (not is_one_value or "  " in line.strip()) and sum(map(is_value, cells[:20])) * 2 > len(cells[:20]):
            widths[len(cells)] += 1
    return max(((count, width) for width, count in widths.items() if count > 1), default=(0, 0))
