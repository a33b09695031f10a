"""Finding a table's header rows, beneath any preamble."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from agents.tables.sections import ClassifiedRow, Profile, Section, find_main_section

MAX_HEADER_ROWS = 5
MAX_METADATA_ROWS = 15
UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°$€£].*|\S{1,8}/\S{1,8}|\d+[sdn]|deg\w*|[kcm]?[mgls]|pp[mb]|[hk]?pa|[km]?wh?"
    r"|utc|eur|usd|gbp|percent|persons|number",
    re.IGNORECASE,
)


@dataclass
class Layout:
    header: list[ClassifiedRow]  # Empty if the table has none.
    data_start: int  # An index into the sample.
    profile: Profile
    first_record: int = 0  # Rows between the header and this index may be units or other metadata.


def locate_table(sample: list[ClassifiedRow]) -> Layout:
    section = find_main_section(sample)
    if section is None:
        return _locate_single_column(sample)
    first_record = _find_first_record(section)
    if first_record is None:
        return _locate_text_table(sample, section)
    start = first_record.row.position
    profile = Profile.from_rows(_drop_trailing_notes([row for row in sample[start : section.end] if row.is_tabular]))
    above = sample[section.start : start]
    header = _find_complete_header(above, profile) or _find_partial_header(above, profile)
    if not header and _has_values_as_labels(first_record, sample[start + 1 : section.end]):
        header = [first_record]
        profile = Profile.from_rows(sample[start + 1 : section.end] or header)
    header = header or _find_comment_header(above, first_record)
    if not header:
        sparse_data = takewhile(lambda row: row.values and not row.is_comment, reversed(above))
        return Layout([], start - sum(len(row.filled) == 1 for row in sparse_data), profile)
    return Layout(header, header[-1].row.position + 1, profile, start)


def build_column_labels(header: Sequence[list[str]]) -> list[str]:
    """Join each column's labels from top to bottom. An upper label spans the blank cells to its right."""
    labels: list[list[str]] = [[] for _ in range(max(map(len, header)))]
    for row_index, cells in enumerate(header):
        spanning = ""
        for index, parts in enumerate(labels):
            label = " ".join(unicodedata.normalize("NFC", cells[index]).split()) if index < len(cells) else ""
            has_label_beneath = any("".join(lower[index : index + 1]).strip() for lower in header[row_index + 1 :])
            if label or parts or not has_label_beneath:
                spanning = label or (spanning if len(parts) and parts == labels[index - 1][: len(parts)] else "")
            if spanning and (label or has_label_beneath) and spanning not in parts:
                parts.append(spanning)
            if index == 0:
                spanning = ""
    return [" ".join(parts) for parts in labels]


def is_subheader(row: ClassifiedRow, profile: Profile) -> bool:
    """Whether a row beneath the header has only words, such as units, where the data has values."""
    if len(row.filled) == 1 and row.first_text.endswith(("(Labels)", "(Codes)")):  # Eurostat's row dimension.
        return True
    if row.values or not row.texts & profile.value_columns:
        return False
    text_columns = profile.columns - profile.value_columns
    if text_columns and not row.filled & text_columns:
        return True
    if len({row.cells[index] for index in row.texts & profile.value_columns}) > 3:
        return True
    return _are_units(row) or (profile.key_column in profile.value_columns and profile.value_columns <= row.texts)


def _are_units(row: ClassifiedRow) -> bool:
    unit_count = sum(bool(UNIT.fullmatch(row.cells[index].strip()[:60])) for index in row.texts)
    if re.match("#[a-z]", row.first_text, re.IGNORECASE):  # A commented row of units, or HXL's hashtags.
        return bool(unit_count) or all(row.cells[index].lstrip().startswith("#") for index in row.filled)
    return bool(re.fullmatch("units?:?", row.first_text, re.IGNORECASE)) or unit_count * 2 > len(row.filled)


def _find_first_record(section: Section) -> ClassifiedRow | None:
    """Return None for a table of text, in which values are the exception."""
    records = [row for row in section.rows if row.is_record]
    if not records:
        return None
    text_rows = [row for row in section.rows if row.is_labels and row.filled >= records[0].filled]
    if len(text_rows) > max(len(records), MAX_METADATA_ROWS) and len(text_rows) * 2 > len(section.rows):
        return None
    key_column = min(records[-1].filled)
    dated = [row for row in records if key_column in row.periods]
    if len(dated) > 1:  # A time series may have per-column metadata, some of it numeric, above its first date.
        above = list(takewhile(lambda row: row is not dated[0], section.rows))
        has_metadata = len(above) > 2 and any(row.is_labels for row in above[1:])
        if has_metadata and len(above) <= MAX_METADATA_ROWS * 4 and not any(key_column in row.values for row in above):
            return dated[0]
    return records[0]


def _drop_trailing_notes(rows: list[ClassifiedRow]) -> list[ClassifiedRow]:
    """Drop what follows the first break after the last row with values where the first row has them."""
    columns = rows[0].values - {min(rows[0].filled)} or rows[0].values
    end = 1 + max(index for index, row in enumerate(rows) if row.values & columns)
    while end < len(rows) and rows[end].row.line == rows[end - 1].row.last_line + 1:
        end += 1
    return rows[:end]


def _locate_text_table(sample: list[ClassifiedRow], section: Section) -> Layout:
    profile = Profile.from_rows(section.rows)
    header = next((row for row in section.rows if _has_labels_for_columns(row, profile)), section.rows[0])
    previous = sample[max(header.row.position - 1, 0)]
    if not header.row.follows_gap and previous.filled == profile.columns - {profile.key_column}:
        header = previous  # The first column has no label.
    return Layout([header], header.row.position + 1, profile)


def _locate_single_column(sample: list[ClassifiedRow]) -> Layout:
    rows = [row for row in sample if not row.is_comment] or sample
    values = [row for row in rows if row.values and len(row.filled) == 1]
    header = rows[0]
    if values and len(values) * 2 > len(sample) - values[0].row.position:
        if values[0] is rows[0]:
            return Layout([], header.row.position, Profile.from_rows(values))
        above = rows[: rows.index(values[0])]
        labels = [row for row in above if row.texts or row.first_text.lower() == "x"] or above
        if len(values) > 1 or len(labels) == 1:
            header = labels[-1]
    else:
        after_gaps = [row for row in rows[1:-1] if row.row.follows_gap]
        if len(after_gaps) == 1 and rows.index(after_gaps[0]) * 2 < len(rows):
            header = after_gaps[0]
    start = header.row.position + 1
    return Layout([header], start, Profile.from_rows([row for row in sample[start:] if len(row.filled) == 1]))


def _has_labels_for_columns(row: ClassifiedRow, profile: Profile) -> bool:
    is_key = row.first_text.endswith(":") and not all(row.cells[index].strip().endswith(":") for index in row.filled)
    labelled = (
        (row.filled | {profile.key_column}) if len(row.filled) > 1 or profile.key_column not in row.filled else ()
    )
    return (
        not is_key
        and not row.is_comment
        and len(profile.columns.intersection(labelled)) * 3 >= len(profile.columns) * 2
    )


def _find_complete_header(above: list[ClassifiedRow], profile: Profile) -> list[ClassifiedRow]:
    """Find one row that gives every column its own label, apart from the first column, which may have none."""

    def is_complete(row: ClassifiedRow) -> bool:
        labels = {row.cells[index].strip() for index in row.filled}
        is_distinct = len(labels) == len(row.filled)
        labels_all = profile.columns - {profile.key_column} <= row.filled
        return not row.values and is_distinct and labels_all and _has_labels_for_columns(row, profile)

    first_candidate = next((row for row in above if _has_labels_for_columns(row, profile)), None)
    complete = [row for row in above if is_complete(row) and not (_are_units(row) and row is not first_candidate)]
    if first_candidate is None or not complete:
        return []
    titles = [row for row in above if len(row.filled) == 1 and row.row.position < complete[-1].row.position]
    if titles and len(profile.columns) > 2:
        complete = [row for row in complete if row.row.position > titles[-1].row.position]
    first = complete[0]
    last = complete[-1]
    is_time_series = profile.key_column in profile.period_columns
    if first is not first_candidate and not profile.value_columns <= first.filled | {profile.key_column}:
        return []
    is_near = len(complete) <= MAX_METADATA_ROWS if is_time_series else last.row.position == first.row.position + 1
    if len(complete) > 1 and last is above[-1] and is_near:
        labels_all = profile.columns <= last.filled or not profile.columns <= first.filled
        if labels_all and len(last.texts & profile.value_columns) > 1:
            return [last]
    between = [row for row in above if row.is_tabular and row.row.position < first.row.position]
    if len(between) > MAX_METADATA_ROWS and not is_time_series and len(first.filled) <= len(between[0].filled):
        return []  # A row of text among the data, beneath a header that is not complete.
    if between and _is_spanning(between[-1], first, profile):
        return []
    return [first]


def _is_spanning(upper: ClassifiedRow, lower: ClassifiedRow, profile: Profile) -> bool:
    """Whether `lower` lacks a label for the first column that the row directly above it has."""
    is_adjacent = lower.row.position == upper.row.position + 1 and not lower.row.follows_gap
    return is_adjacent and profile.key_column in upper.filled - lower.filled and not upper.first_text.endswith(":")


def _find_partial_header(above: list[ClassifiedRow], profile: Profile) -> list[ClassifiedRow]:
    """Find a row with blank or repeated labels, together with the adjacent rows that subdivide them."""
    key_column = profile.key_column
    rows = [row for row in above if not row.is_comment and max(row.filled) > key_column]
    anchor = next((row for row in rows if _has_labels_for_columns(row, profile)), None)
    if anchor is None:
        anchor = next((row for row in reversed(rows) if len(row.filled) * 2 >= len(profile.columns)), None)
    if anchor is None or anchor.first_text.endswith(":"):
        return []
    by_position = {row.row.position: row for row in rows}

    def is_same_header(upper: ClassifiedRow | None, lower: ClassifiedRow | None) -> bool:
        if upper is None or lower is None or lower.row.follows_gap or upper.first_text.endswith(":"):
            return False
        keys = {row.cells[key_column].strip() if key_column in row.filled else "" for row in (upper, lower)}
        return "" in keys or len(keys) == 1 or key_column in profile.value_columns

    header = [anchor]
    while len(header) < MAX_HEADER_ROWS and is_same_header(by_position.get(header[0].row.position - 1), header[0]):
        header.insert(0, by_position[header[0].row.position - 1])
    while len(header) < MAX_HEADER_ROWS and is_same_header(header[-1], by_position.get(header[-1].row.position + 1)):
        header.append(by_position[header[-1].row.position + 1])
    return header


def _has_values_as_labels(row: ClassifiedRow, beneath: list[ClassifiedRow]) -> bool:
    """Years, dates and numbers can head columns. It shows in a cell that differs in kind from its column."""
    profile = Profile.from_rows([other for other in beneath if other.is_tabular])
    if row.texts & profile.value_columns or (beneath and profile.key_column not in row.filled):
        return True
    return bool(row.texts) and row.values == row.periods and not row.periods & profile.period_columns


def _find_comment_header(above: list[ClassifiedRow], first_record: ClassifiedRow) -> list[ClassifiedRow]:
    """Find column names in one of the last comment lines, as in `# year mean`."""
    comments = [row for row in above[-3:] if row.is_comment and not row.values]
    return [row for row in comments if len(row.filled) == len(first_record.cells)][-1:]
