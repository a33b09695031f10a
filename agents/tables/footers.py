"""Recognizing footer rows that resemble data, such as `Source:,Census` or `1,Figures are rounded`."""

import re

from agents.tables.sections import ClassifiedRow, Profile

COLONS = (":", "：")
FOOTER_LABEL = re.compile(
    r"(?:(?:data )?sources?|(?:foot)?notes?|quellen?|fuentes?|fonte|bron|źródło|источник"
    r"|资料来源|数据来源|資料|出典|stand|legend"
    r"|(?:last |date )?(?:updated?|modified|published|released|extracted|generated|downloaded|retrieved|exported"
    r"|printed)(?: on| at| by)?|(?:release|publication) date|next (?:release|update)|contact|copyright|licen[cs]e"
    r"|(?:row|record) count|number of (?:rows|records)) ?[:：]?",
    re.IGNORECASE,
)
COUNT_LABEL = re.compile("count|number", re.IGNORECASE)
END_MARKER = re.compile(
    r"\W*(?:end of (?:table|report|data|file|worksheet)|\d+ (?:rows?|records?)(?: affected| selected)?"
    r"|page \d+ of \d+)\W*",
    re.IGNORECASE,
)
FOOTNOTE_MARKER = re.compile(r"\d\d?[.)]?|[a-z][.)]?|[(\[](?:note )?\w{1,2}[)\]]|[*†‡]{1,3}", re.IGNORECASE)


def may_be_footer_key(cell: str) -> bool:
    """Whether a row that otherwise looks like data needs `is_footer`, judged by its first cell."""
    return cell.rstrip().endswith(COLONS) or bool(FOOTER_LABEL.fullmatch(cell.strip()))


def is_footer(row: ClassifiedRow, first_record: ClassifiedRow, profile: Profile, is_separated_above: bool) -> bool:
    """`is_separated_above` means that a gap or a note precedes `row`. A form shared with `first_record` is ignored."""
    label = row.first_text
    dates = {index for index in row.periods if not row.cells[index].strip().isdecimal()}  # 2021 may be a count.
    has_data_value = bool(row.values & profile.value_columns - (dates - profile.period_columns))
    if len(row.filled) > 3:
        return False
    if END_MARKER.fullmatch(label):
        return not has_data_value
    if label.endswith(COLONS):
        is_explained = bool(FOOTER_LABEL.fullmatch(label)) or (is_separated_above and not has_data_value)
        return is_explained and not first_record.first_text.endswith(COLONS)
    if FOOTER_LABEL.fullmatch(label):
        if has_data_value:  # `Published,7` may be a category and its count.
            return bool(COUNT_LABEL.search(label)) and len(row.filled) < len(first_record.filled)
        return is_separated_above or bool((row.texts | dates) & profile.value_columns)
    if FOOTNOTE_MARKER.fullmatch(label) and len(row.filled) == 2:
        index = max(row.filled)
        is_prose = index in row.texts & profile.value_columns and len(row.cells[index].split()) > 1
        return is_prose and not FOOTNOTE_MARKER.fullmatch(first_record.first_text) and 0 not in first_record.values
    return is_separated_above and row.filled == row.periods == {profile.key_column} - profile.value_columns
