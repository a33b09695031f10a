"""Choosing the main table among the blocks of a sheet or file, and profiling its columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from agents.tables.cells import VALUE_KINDS, Kind, classify_cell, is_comment
from agents.tables.grids import Row


class ClassifiedRow:
    """A row with the indexes of its filled cells, by kind."""

    __slots__ = ("cells", "filled", "is_comment", "periods", "row", "texts", "values")

    def __init__(self, row: Row) -> None:
        kinds = list(enumerate(map(classify_cell, row.cells)))
        self.row = row
        self.cells = row.cells
        self.filled = {index for index, kind in kinds if kind is not Kind.BLANK}
        self.texts = {index for index, kind in kinds if kind is Kind.TEXT}
        self.values = {index for index, kind in kinds if kind in VALUE_KINDS}
        self.periods = {index for index, kind in kinds if kind is Kind.PERIOD}
        self.is_comment = row.is_footnote or is_comment(row.cells[0]) or (row.cells[0] == "#" and len(self.filled) == 1)

    @property
    def first_text(self) -> str:
        return self.cells[min(self.filled)].strip()

    @property
    def is_tabular(self) -> bool:
        return len(self.filled) > 1 and not self.is_comment

    @property
    def is_record(self) -> bool:
        return self.is_tabular and bool(self.values)

    @property
    def is_labels(self) -> bool:
        return self.is_tabular and not self.values and bool(self.texts)


@dataclass
class Profile:
    """Statistics of a table's data rows."""

    columns: set[int]  # Those that at least a third as many rows fill as fill the fullest.
    value_columns: set[int]  # Those that hold mostly numbers or dates.
    period_columns: set[int]
    usual_filled_count: float
    longest_key: int  # The length of the longest text in the first column.

    @classmethod
    def from_rows(cls, rows: Sequence[ClassifiedRow]) -> Profile:
        filled = Counter(index for row in rows for index in row.filled)
        values = Counter(index for row in rows for index in row.values)
        texts = Counter(index for row in rows for index in row.texts)
        periods = Counter(index for row in rows for index in row.periods)
        fullest = max(filled.values(), default=0)
        return cls(
            {index for index, count in filled.items() if count * 3 >= fullest} or {0},
            {index for index, count in values.items() if count > texts[index]},
            {index for index, count in periods.items() if count * 2 > filled[index]},
            median([len(row.filled) for row in rows] or [1]),
            max((len(row.first_text) for row in rows), default=0),
        )

    @property
    def key_column(self) -> int:
        return min(self.columns)


@dataclass
class Section:
    """The rows from one header to the next. `start` indexes the sample; titles above the header are included."""

    start: int
    rows: list[ClassifiedRow] = field(default_factory=list)  # Only those with several cells.
    width: int = 0
    value_counts: Counter[int] = field(default_factory=Counter)
    text_counts: Counter[int] = field(default_factory=Counter)  # In the rows from the first record on.
    end: int = 0

    def add_row(self, row: ClassifiedRow, index: int) -> None:
        self.rows.append(row)
        self.width = max(self.width, max(row.filled) + 1)
        self.end = index + 1
        self.value_counts.update(row.values)
        if self.value_counts:
            self.text_counts.update(row.texts)

    def compute_score(self, precedes_records: bool) -> float:
        """The number of cells, discounted for a block of `key, value` metadata."""
        cell_count = sum(len(row.filled) for row in self.rows)
        if max(len(row.filled) for row in self.rows) > 2:
            return cell_count
        has_header = self.rows[0].is_labels and not self.rows[0].first_text.endswith(":")
        is_mixed = any(count < self.text_counts[index] * 4 for index, count in self.value_counts.items())
        if has_header and self.value_counts and not is_mixed:
            return cell_count
        return cell_count**0.1 if precedes_records else cell_count / 4


def find_main_section(sample: list[ClassifiedRow]) -> Section | None:
    """Return the largest table, or None if the sample has only one column."""
    _mark_period_headers(sample)
    sections = _split_sections(sample)
    last_start = max((section.start for section in sections if section.value_counts), default=0)
    main = max(sections, key=lambda section: section.compute_score(section.start < last_start), default=None)
    if main is None:
        return None
    beneath = [row for row in sample[main.rows[0].row.position :] if not row.is_comment]
    lone_values = [row for row in beneath if not row.is_tabular and row.values]
    if len(lone_values) > len(main.rows) and not (beneath[0].is_labels and beneath[1].values):
        return None  # A title that contains the delimiter, above one column of values.
    lone_count = sum(not row.is_tabular for row in beneath[: main.end - main.rows[0].row.position])
    is_scattered = lone_count > 2 * len(main.rows) or (len(main.rows) == 1 < len(beneath))
    return None if is_scattered and beneath[0] is not sample[0] and not lone_values else main


def _mark_period_headers(sample: list[ClassifiedRow]) -> None:
    """Reclassify a row of years or dates as labels where the cells beneath them are other values."""
    beneath: ClassifiedRow | None = None
    for index, row in reversed(list(enumerate(sample))):
        periods = row.periods - {0} if row.texts or len(row.periods) < 3 else row.periods
        if beneath and len(periods) > 1 and periods == row.values:
            is_over_values = len((beneath.values - beneath.periods) & periods) > len(beneath.periods & periods)
            above = sample[index - 1] if index and not row.row.follows_gap else None
            if is_over_values and not _may_be_counts(row, above):
                row.texts = row.texts | periods
                row.values = set()
                row.periods = set()
        if row.is_record:
            beneath = row


def _may_be_counts(row: ClassifiedRow, above: ClassifiedRow | None) -> bool:
    """Whether a row's years, such as 1990 and 2013, are irregular and have a header or data above them."""
    labels = [row.cells[index].strip() for index in sorted(row.periods)]
    is_covered = above is not None and above.is_tabular and row.filled <= above.filled
    if not all(label.isdecimal() for label in labels):
        return is_covered and len(labels) < 3
    steps = {abs(int(second) - int(first)) for first, second in pairwise(labels)}
    return is_covered and not steps <= {0, 1, 5, 10}


def _split_sections(sample: list[ClassifiedRow]) -> list[Section]:
    sections: list[Section] = []
    has_gap = False
    for index, row in enumerate(sample):
        has_gap = has_gap or row.row.follows_gap
        if not row.is_tabular:
            continue
        following = [later for later in sample[index + 1 : index + 5] if later.is_tabular]
        if not sections or _starts_section(row, sections[-1], following, has_gap):
            sections.append(Section(sections[-1].end if sections else 0))
        sections[-1].add_row(row, index)
        has_gap = False
    return sections


def _starts_section(row: ClassifiedRow, section: Section, following: list[ClassifiedRow], has_gap: bool) -> bool:
    if not following or row.cells == section.rows[0].cells:
        return False
    width = max(row.filled) + 1
    is_separated = has_gap or row.row.position > section.end
    is_wider = width > section.width and max(following[0].filled) >= section.width
    if not row.is_labels:  # A table without a header, or with numbers in it, beneath metadata.
        return is_wider and section.width <= 2 and len(row.filled) > 2 and (is_separated or len(section.rows) > 1)
    record = next((later for later in following if later.is_record), None)
    is_over_values = any(section.value_counts[index] > section.text_counts[index] * 9 for index in row.texts)
    if record is None and has_gap and is_over_values and section.width <= 2 and len(following) > 1:
        return True  # A table of text beneath metadata.
    if record is None or not record.values & row.texts:
        return is_wider and (is_separated or section.width * 3 < width * 2 or section.rows[0].first_text.endswith(":"))
    if not section.value_counts:
        return is_separated if width != section.width else has_gap and len(section.rows) < 50
    has_other_shape = width != section.width or section.rows[-1].values != record.values
    labels_record = len(row.filled & record.filled) * 3 >= len(record.filled) * 2
    is_distinct = len({row.cells[index] for index in row.filled}) * 2 > len(row.filled)
    starts_table = labels_record and (has_other_shape or (is_over_values and is_distinct and len(row.texts) > 1))
    follows_metadata = not section.rows[0].is_labels and len(section.rows[-1].filled) != len(row.filled)
    return is_wider or ((is_separated or (follows_metadata and len(row.texts) > 2)) and starts_table)
