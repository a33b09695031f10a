"""Inferring the types of text columns. An ambiguous column stays text, and the report says so."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from duckdb import DuckDBPyConnection

from agents.tables.cells import CURRENCY_PATTERN, PERIOD
from agents.tables.conversions import COMMA, CONVERSIONS, DATES, DAY_FIRST, FLAGS, ISO, ISO_DATES, MONTH_FIRST, POINT
from agents.tables.names import quote_identifier, quote_literal
from agents.tables.report import MAX_EXAMPLES, Report
from runsite.lib.formatting import format_count, truncate_line

SAMPLE_SIZE = 200
# With this many distinct values that all have three digits after the separator, it groups thousands.
MIN_GROUPED_VALUES = 5
DATE_LABEL = re.compile(r"date|datum|fecha|day\b|time", re.IGNORECASE)
SENTINEL = r"-(9{3,}(\.(9+|0+))?|99(\.9+)?)|9{3,}\.9+"


class Source(Enum):
    """What the file's format implies about a value such as 1.234."""

    TYPED = auto()  # A sheet or JSON, whose numbers were converted to text with a decimal point.
    POINT_TEXT = auto()  # Text whose delimiter goes with a decimal point.
    OTHER_TEXT = auto()


@dataclass
class Column:
    name: str
    values: str  # SQL for a relation of the column's present values, as `v`.
    matching_keys: list[str]  # The keys of the conversions that apply to every value.


def build_typed_select(db: DuckDBPyConnection, table: str, source: Source, report: Report) -> str:
    """Return a SELECT of the table, with each text column converted if every one of its values allows it."""
    types = dict(zip(db.table(table).columns, map(str, db.table(table).types), strict=True))
    text_columns = {name: _analyze_column(db, table, name, report) for name, kind in types.items() if kind == "VARCHAR"}
    unambiguous_keys = {column.matching_keys[0] for column in text_columns.values() if len(column.matching_keys) == 1}
    conversion_keys = {
        name: _choose_conversion(db, column, unambiguous_keys, source, report) for name, column in text_columns.items()
    }
    sentinels = _report_missing_values(db, table, {name: key for name, key in conversion_keys.items() if key}, report)
    selected = (
        _build_column_expression(db, text_columns[name], conversion_keys[name], sentinels, report)
        if name in text_columns
        else quote_identifier(name)
        for name in types
    )
    return f"SELECT {', '.join(selected)} FROM {table}"


def _fetch_value(db: DuckDBPyConnection, sql: str) -> Any:
    return db.execute(sql).fetchall()[0][0]


def _list_plausible_conversions(sample: list[str]) -> list[str]:
    """Planning a conversion's SQL is slow, so those that cannot fit half of the sample are not tried."""
    plausible = []
    are_iso_dates = all(re.fullmatch(ISO, value) for value in sample)
    if not are_iso_dates and sum(bool(re.search(r"\d", value)) for value in sample) * 2 >= len(sample):
        plausible += [POINT, COMMA]
    if any(value.lower() in ("true", "false") for value in sample):
        plausible.append(FLAGS)
    dates = [value for value in sample if len(value) > 5 and (PERIOD.fullmatch(value) or re.search(r"\d[:T-]", value))]
    if len(dates) * 2 >= len(sample):
        plausible += (
            [ISO_DATES] if all(re.fullmatch(ISO, value) for value in dates) else [DAY_FIRST, MONTH_FIRST, DATES]
        )
    return plausible if sample else []


def _analyze_column(db: DuckDBPyConnection, table: str, name: str, report: Report) -> Column:
    values = f"(SELECT v FROM (SELECT tidy({quote_identifier(name)}) AS v FROM {table}) WHERE present(v))"
    sample = [value for (value,) in db.execute(f"SELECT v[:100] FROM {values} LIMIT {SAMPLE_SIZE}").fetchall()]
    candidates = _list_plausible_conversions(sample)
    complete: set[str] = set()  # Conversions that fit the sample, where that is the whole column.
    if candidates:
        counts = ", ".join(f"count({CONVERSIONS[key]})" for key in candidates)
        matches = db.execute(f"SELECT {counts} FROM (FROM {values} LIMIT {SAMPLE_SIZE})").fetchall()[0]
        complete = {key for key, count in zip(candidates, matches, strict=True) if count == len(sample) < SAMPLE_SIZE}
        candidates = [key for key, count in zip(candidates, matches, strict=True) if count * 2 >= len(sample)]
    values = f"(SELECT DISTINCT v FROM {values})"
    mismatches = {key: [] if key in complete else _find_mismatches(db, values, key) for key in candidates}
    if mismatches.get(ISO_DATES):
        mismatches[DATES] = _find_mismatches(db, values, DATES)
    matching_keys = [key for key in mismatches if not mismatches[key]]
    problem = ""
    if candidates and not matching_keys:
        fewest_mismatches = min(mismatches.values(), key=len)
        examples = ", ".join(repr(value[:40]) for value in sorted(fewest_mismatches))
        kind = "numbers" if candidates[0] in (POINT, COMMA) else "dates or flags"
        problem = f"it holds {kind}, but also {examples}"
    elif not matching_keys and sample and all(re.fullmatch(r"[-+0-9., ]+%", value) for value in sample):
        problem = "it holds percentages, with their % sign"
    elif POINT in matching_keys or COMMA in matching_keys:
        currency = f"nullif(regexp_extract(v, '{CURRENCY_PATTERN}'), '')"
        if _fetch_value(db, f"SELECT count(DISTINCT {currency}) FROM {values}") > 1:
            problem = "it mixes currencies"
    elif {DAY_FIRST, MONTH_FIRST, DATES}.intersection(matching_keys):
        zones = db.execute(f"SELECT DISTINCT split_timestamp(v).zone > '' FROM {values}").fetchall()
        if len(zones) > 1:
            problem = "only some of its times have a time zone"
        elif zones == [(True,)]:
            report.notes.append(f"Column {name} is converted to UTC.")
    if problem:
        report.notes.append(f"Column {name} is kept as text: {problem}.")
    return Column(name, values, [] if problem else matching_keys)


def _find_mismatches(db: DuckDBPyConnection, values: str, key: str) -> list[str]:
    return [value for (value,) in db.execute(f"FROM {values} WHERE ({CONVERSIONS[key]}) IS NULL LIMIT 3").fetchall()]


def _build_column_expression(
    db: DuckDBPyConnection, column: Column, key: str | None, sentinels: set[float], report: Report
) -> str:
    cell = f"tidy({quote_identifier(column.name)})"
    name = quote_identifier(column.name)
    if key is None:
        return f"{cell} AS {name}"
    expression = CONVERSIONS[key]
    cast = ""
    is_numeric = key in (POINT, COMMA)
    for sentinel in sentinels if is_numeric else ():
        expression = f"nullif({expression}, {sentinel}::DOUBLE)"
    if key != FLAGS:
        narrowing_condition = "x = trunc(x) AND abs(x) < 1e15" if is_numeric else "x = x::DATE"
        if _fetch_value(
            db, f"SELECT bool_and({narrowing_condition}) FROM (SELECT {expression} AS x FROM {column.values})"
        ):
            cast = "::BIGINT" if is_numeric else "::DATE"
    may_be_dates = is_numeric and DATE_LABEL.search(column.name)
    if may_be_dates and _fetch_value(db, f"SELECT bool_and({expression} BETWEEN 20000 AND 60000) FROM {column.values}"):
        report.notes.append(f"Column {column.name} is kept as numbers, which may be Excel's days since 1899-12-30.")
    if key in (COMMA, DAY_FIRST, MONTH_FIRST):
        report.notes.append(f"Column {column.name} is read with {key}.")
    return f"list_transform([{cell}], lambda v: {expression})[1]{cast} AS {name}"


def _choose_conversion(
    db: DuckDBPyConnection, column: Column, unambiguous_keys: set[str], source: Source, report: Report
) -> str | None:
    """Return the key of the column's conversion. `unambiguous_keys` are those that alone fit another column."""
    if len(column.matching_keys) < 2:
        return next(iter(column.matching_keys), None)
    first, second = column.matching_keys[:2]
    differs = f"{CONVERSIONS[first]} != {CONVERSIONS[second]}"
    has_separator = "regexp_matches(v, '[.,]') AND " if first == POINT else ""
    example = _fetch_value(db, f"SELECT min(v) FROM {column.values} WHERE {has_separator}{differs}")
    if example is None:
        return first
    has_point = first == POINT and "," not in example
    if has_point and source is Source.TYPED:
        if not _fetch_value(db, rf"SELECT bool_or(regexp_matches(v, '\.\d\d0')) FROM {column.values}"):
            return POINT
        # A stored number has no trailing zero, so these are text cells, on which stored numbers say nothing.
        source = Source.OTHER_TEXT
        unambiguous_keys = unambiguous_keys - {POINT}
    keys_of_other_columns = unambiguous_keys & {first, second}
    if len(keys_of_other_columns) == 1:
        return keys_of_other_columns.pop()
    if has_point and source is Source.POINT_TEXT:
        return POINT
    if first == POINT and _is_grouped(db, column, source):
        report.notes.append(f"Column {column.name} is read with grouped thousands, as in {example!r}.")
        return COMMA if has_point else POINT
    report.notes.append(
        f"Column {column.name} is kept as text because it is ambiguous: {example!r} could be written with "
        f"{first} or {second}. Ask which it is, then convert it in SQL."
    )
    return None


def _is_grouped(db: DuckDBPyConnection, column: Column, source: Source) -> bool:
    """Whether the one separator of a column, which always has three digits after it, groups thousands."""
    patterns = (r"[.,]", r"[.,]\d\d0", r"^\D*[1-9]\d{0,2}\D*$", r"\d{4}", r"[$£]")
    counts = ", ".join(f"count(*) FILTER (regexp_matches(v, {quote_literal(pattern)}))" for pattern in patterns)
    (row,) = db.execute(f"SELECT {counts} FROM {column.values}").fetchall()
    grouped, zero_ended, short, ungrouped, in_dollars = row
    if ungrouped:
        return False
    if source is Source.OTHER_TEXT:  # A writer that prints 776 without decimals would not print 1.050 for 1.05.
        return bool(short and (zero_ended or grouped >= MIN_GROUPED_VALUES))
    return bool(short or in_dollars or grouped >= MIN_GROUPED_VALUES)


def _report_missing_values(
    db: DuckDBPyConnection, table: str, conversion_keys: dict[str, str], report: Report
) -> set[float]:
    """Report the missing-value marks in converted columns. Return the numbers that the preamble defines as such."""
    if not conversion_keys:
        return set()
    cells = ", ".join(f"tidy({quote_identifier(name)})" for name in conversion_keys)
    marks = db.execute(
        f"SELECT v, present(v), count(*) FROM (SELECT unnest([{cells}]) AS v FROM {table}) "
        f"WHERE NOT present(v) OR regexp_full_match(v, {quote_literal(SENTINEL)}) GROUP BY ALL ORDER BY 3 DESC, 1"
    ).fetchall()
    definitions = " ".join(
        line for line in report.preamble.lower().splitlines() if re.search(r"missing|no ?data|fill.?value", line)
    )
    defined = {float(number) for number in re.findall(r"-?9{2,15}(?:\.\d+)?", definitions)}
    sentinels = {float(mark) for mark, is_number, _ in marks if is_number} & defined
    nulls = []
    suspects = []
    for mark, is_number, count in marks:
        description = f"{truncate_line(mark, 20)!r} ({format_count(count, 'cell')})"
        if not is_number or float(mark) in sentinels:
            nulls.append(description)
        elif mark.startswith("-999") or count > 1:
            suspects.append(description)
    if nulls:
        report.notes.append(f"Read as null, because they mark missing values: {', '.join(nulls[:MAX_EXAMPLES])}.")
    if suspects:
        report.notes.append(f"Kept as numbers, but they may mark missing values: {', '.join(suspects[:MAX_EXAMPLES])}.")
    return sentinels
