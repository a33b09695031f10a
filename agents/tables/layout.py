"""Separating a table's data rows from its preamble, totals and notes."""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from agents.tables.cells import is_value
from agents.tables.footers import is_footer, may_be_footer_key
from agents.tables.grids import RawRow, Row, skip_blank_rows
from agents.tables.headers import Layout, build_column_labels, is_subheader, locate_table
from agents.tables.names import deduplicate_names, parse_column_letters
from agents.tables.ranges import TableRange
from agents.tables.report import LineRanges, Report
from agents.tables.sections import ClassifiedRow
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_count, truncate_line

# The header is looked for in a sample. Comments and titles count only towards MAX_SAMPLE_ROWS.
SAMPLE_CELLS = 100_000
MIN_SAMPLE_ROWS = 200
MAX_SAMPLE_ROWS = 250_000
MAX_NOTE_ROWS = 10_000
PREAMBLE_EXCERPT_LENGTH = 400
TOTAL = re.compile(
    r"\b(?:(?:grand |sub-? ?)?totals?|sum|summe|(?:gesamt)?ergebnis|(?:ins)?gesamt\w*|totale|totaal|合計|合计|итого)\b",
    re.IGNORECASE,
)
NOTE_PREFIX = re.compile(
    r"(?:(?:foot)?notes?|sources?|quellen?|fuente|fonte|bron|copyright|legend|key)\b.{0,30}[:.]|(?:foot)?notes?$"
    r"|[*†‡©¹²³⁴⁵※注]|[(\[]\w{1,7}(?: \d+)?[)\]] |\d\d?[.)/] ",
    re.IGNORECASE,
)
NOTE_REASON = "it is a note or heading, not a row of the table"


def find_table(raw_rows: Iterator[RawRow], report: Report) -> tuple[list[str], Iterator[list[str]]]:
    """Return the column names and the data rows. Omitted rows are recorded in `report`."""
    rows = skip_blank_rows(raw_rows)
    sample = _take_sample(rows)
    if not sample:
        return [], iter([])
    is_double_spaced = len(sample) > 2 and all(row.row.follows_gap for row in sample[1:])
    if is_double_spaced:
        rows = (_remove_gap(row) for row in rows)
        for row in sample:
            _remove_gap(row.row)
    layout = locate_table(sample)
    header = [row.row for row in layout.header]
    preamble = [row.row for row in sample[: header[0].position if header else layout.data_start]]
    _report_preamble(preamble, header, report)
    if header:
        labels = build_column_labels([row.cells for row in header])
        if layout.header[0].is_comment and preamble:
            labels[0] = labels[0].lstrip("# ")
    else:
        labels = [""] * max(len(row.cells) for row in sample[layout.data_start :][:MIN_SAMPLE_ROWS])
        report.notes.append("The first row holds values like the rest, so it was read as data, under numbered columns.")
    body = chain((row.row for row in sample[layout.data_start :]), rows)
    selector = RowSelector(labels, layout, report)
    return _name_columns(labels), selector.select_cells(body)


def read_range(
    raw_rows: Iterator[RawRow], table_range: TableRange, report: Report
) -> tuple[list[str], Iterator[list[str]]]:
    """Like `find_table`, for a range that the caller chose. Every row in it is data, totals and notes included."""
    if table_range.columns:
        letters = table_range.columns.split(":")
        columns = slice(parse_column_letters(letters[0]), parse_column_letters(letters[-1]) + 1)
        raw_rows = (
            (line, last_line, cells[columns] if table_range.contains_line(line) else cells)
            for line, last_line, cells in raw_rows
        )
    rows = skip_blank_rows(raw_rows)
    head: list[Row] = []
    for row in rows:
        if row.line >= table_range.first_line:
            head = [row, *islice(rows, MIN_SAMPLE_ROWS)]
            break
        report.left_out_lines.add_row(row)
    rows_in_range = [row for row in head if table_range.contains_line(row.line)]
    if not rows_in_range:
        raise InvalidRequestError(
            f"The range for {table_range.table}, from first_line {table_range.first_line}, contains no cells."
        )
    header = rows_in_range[: table_range.header_rows]
    report.header_lines = LineRanges(header)
    labels = build_column_labels([row.cells for row in header]) if header else []
    labels += [""] * (max(len(row.cells) for row in rows_in_range) - len(labels))

    def select_cells() -> Iterator[list[str]]:
        for row in chain(head[len(header) :], rows):
            if not table_range.contains_line(row.line):
                report.left_out_lines.add_row(row)
            elif "".join(row.cells[len(labels) :]).strip():
                report.reject(row, _describe_width(row, len(labels)))
            else:
                report.data_lines.add_row(row)
                yield _fit_to_width(row.cells, len(labels))

    return _name_columns(labels), select_cells()


def _take_sample(rows: Iterator[Row]) -> list[ClassifiedRow]:
    sample: list[ClassifiedRow] = []
    cell_count = row_count = 0
    for row in islice(rows, MAX_SAMPLE_ROWS):
        classified = ClassifiedRow(row)
        sample.append(classified)
        if classified.is_tabular or (classified.values and not classified.is_comment):
            cell_count = cell_count + max(len(row.cells), 4)
            row_count = row_count + 1
        if cell_count > SAMPLE_CELLS and row_count > MIN_SAMPLE_ROWS:
            break
    return sample


def _remove_gap(row: Row) -> Row:
    row.follows_gap = False
    return row


def _report_preamble(preamble: list[Row], header: list[Row], report: Report) -> None:
    report.header_lines = LineRanges(header)
    report.left_out_lines = LineRanges(preamble)
    report.preamble = "\n".join(" ".join(row.cells).strip() for row in preamble)
    if preamble:
        excerpt = truncate_line(report.preamble.replace("\n", " / "), PREAMBLE_EXCERPT_LENGTH)
        report.notes.append(f"Left out above the table, lines {report.left_out_lines}: {excerpt}")


def _name_columns(labels: list[str]) -> list[str]:
    return deduplicate_names(label or f"column_{number}" for number, label in enumerate(labels, 1))


def _fit_to_width(cells: list[str], width: int) -> list[str]:
    return cells if len(cells) == width else [*cells, *[""] * (width - len(cells))][:width]


def _describe_width(row: Row, width: int) -> str:
    return f"it has {format_count(len(row.cells), 'cell')}, and the header has {width}"


class RowSelector:
    """Streams the rows beneath the header. A row that does not fit waits until it is known whether data follows."""

    def __init__(self, labels: list[str], layout: Layout, report: Report) -> None:
        profile = layout.profile
        self._first_record = layout.first_record
        self._header = [row.cells for row in layout.header]
        self._profile = profile
        self._report = report
        self._width = len(labels)
        self._labelled_width = max((number for number, label in enumerate(labels, 1) if label), default=len(labels))
        value_columns = sorted(profile.value_columns & profile.columns)
        self._probes = sorted({*value_columns[:1], *value_columns[-1:]})
        self._short_lines = LineRanges()
        self._heading_lines = LineRanges()
        self._has_possible_total = False

    def select_cells(self, rows: Iterator[Row]) -> Iterator[list[str]]:
        for (row, reason), following in pairwise(chain(self._classify_rows(rows), [(None, "")])):
            assert row is not None
            is_last = following[0] is None or following[1] == NOTE_REASON
            reason = reason or self._check_row(row, is_last)
            if reason:
                self._report.reject(row, reason)
                continue
            self._report.data_lines.add_row(row)
            if len(row.cells) < self._labelled_width:
                self._short_lines.add_row(row)
            yield _fit_to_width(row.cells, self._width)
        if self._short_lines:
            self._report.notes.append(f"Lines {self._short_lines} omit their last cells, which were read as null.")
        if self._heading_lines:
            self._report.notes.append(f"Lines {self._heading_lines} were kept, but have one cell and may be headings.")

    def _classify_rows(self, rows: Iterator[Row]) -> Iterator[tuple[Row | None, str]]:
        """Yield each row with the reason to leave it out, which is empty for data."""
        pending: list[ClassifiedRow] = []
        first_record: ClassifiedRow | None = None
        has_footer = False
        for row in rows:
            has_data = first_record is not None
            if has_data and not pending and self._is_certainly_data(row):
                yield row, ""
                continue
            current = ClassifiedRow(row)
            if row.cells[0].startswith("# ") and 0 in self._profile.value_columns:
                current.is_comment = True  # Among plain numbers, `# 3` starts a row that was commented out.
            is_separated_above = row.follows_gap or bool(pending and pending[0].row.follows_gap)
            if first_record and is_footer(current, first_record, self._profile, is_separated_above or has_footer):
                row.is_footnote = current.is_comment = has_footer = True
            if len(pending) < MAX_NOTE_ROWS and self._is_irregular(current, has_data, is_separated_above):
                pending.append(current)
                continue
            other_header = self._find_other_header(pending, current) if has_data else None
            if other_header:
                yield from self._resolve_trailing(pending)
                self._report.notes.append(
                    f"Another table starts on line {other_header.row.line} and was left out. Read it with `ranges`."
                )
                yield from ((later, "it belongs to another table") for later in chain([row], rows))
                return
            yield from ((earlier.row, self._resolve_interior(earlier)) for earlier in pending)
            pending = []
            first_record = first_record or current
            has_footer = False
            yield row, ""
        if first_record:
            yield from self._resolve_trailing(pending)
        else:
            yield from ((earlier.row, self._resolve_interior(earlier)) for earlier in pending)

    def _is_certainly_data(self, row: Row) -> bool:
        """A shortcut that classifies at most two cells."""
        cells = row.cells
        if (
            row.is_footnote
            or row.follows_gap
            or len(cells) < self._labelled_width
            or cells[0].startswith("#")
            or may_be_footer_key(cells[0])
            or cells in self._header
        ):
            return False
        if self._probes:
            return all(index < len(cells) and is_value(cells[index]) for index in self._probes)
        return len(cells) - cells.count("") >= min(self._profile.usual_filled_count, 3)

    def _is_irregular(self, row: ClassifiedRow, has_data: bool, is_separated_above: bool) -> bool:
        profile = self._profile
        if row.cells in self._header or row.row.is_footnote or self._is_metadata(row):
            return True
        match_count = len(row.values & profile.value_columns)
        mismatch_count = len(row.texts & profile.value_columns)
        if row.is_comment:
            return not match_count or bool(mismatch_count) or len(row.filled) < profile.usual_filled_count
        if mismatch_count and mismatch_count >= match_count:
            return True
        if len(profile.columns) == 1:
            return is_separated_above and self._is_note(row)
        if len(row.filled) == 1:
            return not row.values
        if is_separated_above and has_data and row.is_labels and profile.value_columns:
            return True
        is_sparse = len(row.filled) <= 2 and len(row.filled) < profile.usual_filled_count
        if (
            is_sparse
            and is_separated_above
            and row.texts - {min(row.filled)}
            and match_count < len(profile.value_columns)
        ):
            return True
        return not match_count and (
            (is_sparse and is_separated_above) or bool(NOTE_PREFIX.match(row.first_text) and is_sparse)
        )

    def _is_metadata(self, row: ClassifiedRow) -> bool:
        profile = self._profile
        return row.row.position < self._first_record and profile.key_column in profile.period_columns - row.values

    def _is_note(self, row: ClassifiedRow) -> bool:
        profile = self._profile
        text = row.first_text
        if row.is_comment or (len(row.filled) <= 2 and NOTE_PREFIX.match(text)):
            return True
        is_sparse = len(row.filled) < profile.usual_filled_count
        if len(row.filled) > 1:
            is_misplaced = profile.key_column in profile.value_columns & row.texts
            return text.endswith(":") or (is_sparse and is_misplaced)
        if len(profile.columns) > 1 and row.texts & profile.value_columns:
            return True
        is_prose = len(text.split()) > 3 and (text.endswith(".") or len(text) > profile.longest_key * 1.5)
        return is_sparse and (is_prose or ": " in text or text.endswith(":"))

    def _find_other_header(self, pending: list[ClassifiedRow], record: ClassifiedRow) -> ClassifiedRow | None:
        is_separated = False
        for row in pending:
            is_separated = is_separated or row.row.follows_gap or not row.is_tabular
            if row.cells in self._header:
                return None
            is_distinct = len({row.cells[index] for index in row.filled}) == len(row.filled)
            labels_record = row.texts & record.values and record.filled <= row.filled
            if is_separated and row.is_labels and is_distinct and labels_record:
                return row
        return None

    def _resolve_interior(self, row: ClassifiedRow) -> str:
        profile = self._profile
        if row.cells in self._header:
            return "it repeats the header"
        if self._is_note(row):
            return NOTE_REASON
        if self._is_metadata(row) or (len(profile.columns) > 1 and is_subheader(row, profile)):
            return "it gives the columns' units or other metadata"
        if len(row.filled) == 1 < len(profile.columns):
            self._heading_lines.add_row(row.row)
        return ""

    def _resolve_trailing(self, pending: list[ClassifiedRow]) -> Iterator[tuple[Row, str]]:
        """The notes begin at the first gap or the first row that reads as a note."""
        has_ended = False
        for row in pending:
            has_ended = has_ended or row.row.follows_gap or self._is_note(row)
            yield row.row, NOTE_REASON if has_ended else self._resolve_interior(row)

    def _check_row(self, row: Row, is_last: bool) -> str:
        """Return the reason to reject a row that is too wide, is misaligned or is a total."""
        cells = row.cells
        if len(cells) > self._width and "".join(cells[self._width :]).strip():
            return _describe_width(row, self._labelled_width)
        if len(cells) < self._labelled_width and ClassifiedRow(row).texts & self._profile.value_columns:
            return f"{_describe_width(row, self._labelled_width)}, and they do not match the columns"
        label = _find_total_label(cells)
        if label and _is_certainly_total(label, _fit_to_width(cells, self._labelled_width), is_last):
            return "it is a total, which would be counted twice"
        if label and not self._has_possible_total:
            self._has_possible_total = True
            self._report.notes.append(
                f"Line {row.line} ({label!r}) was kept, but it and its like may be a total of others."
            )
        return ""


def _find_total_label(cells: list[str]) -> str | None:
    """Return the row's first text, if it denotes a total and the row's other cells are values."""
    label = cells[0].strip() or next(cell.strip() for cell in cells if cell.strip())
    if len(label) >= 60 or not TOTAL.search(label):
        return None
    row = ClassifiedRow(Row(0, 0, 0, cells, follows_gap=False))
    return label if row.values and len(row.texts) == 1 else None


def _is_certainly_total(label: str, cells: list[str], is_last: bool) -> bool:
    """`Total` is also a name, so it takes the last row, or cells left blank as in Excel's `North Total`."""
    words = label.rstrip(" :")
    has_blanks = not all(cell.strip() for cell in cells)
    return bool(TOTAL.fullmatch(words) and is_last) or (
        has_blanks and any(match.end() == len(words) for match in TOTAL.finditer(words))
    )
