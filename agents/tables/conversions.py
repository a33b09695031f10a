"""SQL expressions that convert a text `v` to a number, boolean or timestamp, or to NULL if it is not one."""

from agents.tables.cells import CURRENCY_PATTERN, MISSING_PATTERN
from agents.tables.names import quote_literal

ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
# A timestamp in upper case, with groups for the date, the time of day and the UTC offset.
TIMESTAMP_PARTS = (
    r"^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? +)?(.+?)"
    r"(?:(?:,? +(?:AT )?|[T_])(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]\.?M\.?)?|\d{6})"
    r" ?(Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?(?: UTC)?)?)?$"
)
MACROS = rf"""
    CREATE TEMP MACRO tidy(v) AS nullif(nfc_normalize(trim(replace(v, chr(160), ' '), ' ' || chr(9))), '');
    CREATE TEMP MACRO present(v) AS NOT regexp_full_match(lower(v), {quote_literal(MISSING_PATTERN)});
    CREATE TEMP MACRO signed(v) AS CASE WHEN regexp_full_match(v, '[0-9.,-]*[0-9]') THEN v ELSE regexp_replace(
        regexp_replace(
            regexp_replace(
                translate(v, '−–０１２３４５６７８９．' || chr(8239), '--0123456789. '),
                ' ?(?:{CURRENCY_PATTERN}) ?', ''),
            '^\((.*)\)$', '-\1'),
        '^([^-].*)-$', '-\1') END;
    CREATE TEMP MACRO number(v, pattern, mark) AS CASE WHEN regexp_full_match(v, pattern) THEN try_cast(
        replace(regexp_replace(v, '[^0-9eE+' || mark || '-]', '', 'g'), mark, '.') AS DOUBLE) END;
    CREATE TEMP MACRO split_timestamp(v) AS regexp_extract(upper(v), '{TIMESTAMP_PARTS}', ['day', 'clock', 'zone']);
    CREATE TEMP MACRO parse_clock(clock) AS CASE WHEN clock = '' THEN 0 ELSE epoch_us(try_strptime(
        regexp_replace(replace(clock, ',', '.'), ' ?([AP])\.?M\.?', ' \1M'),
        ['%H:%M:%S', '%H:%M', '%I:%M:%S %p', '%I:%M %p', '%H:%M:%S.%n', '%I:%M:%S.%f %p', '%H%M%S']
    )::TIMESTAMP) - epoch_us(TIMESTAMP '1900-01-01') END;
    CREATE TEMP MACRO parse_offset(zone) AS (CASE WHEN contains(zone, '-') THEN -1 ELSE 1 END) * (
        coalesce(try_cast(regexp_extract(zone, '\d\d') AS INT), 0) * 60
        + coalesce(try_cast(regexp_extract(zone, '\d\d:?(\d\d)', 1) AS INT), 0));
"""


def _build_number_conversion(mark: str, grouping: str) -> str:
    # A leading zero or more than 15 digits makes it a code, which a number would damage.
    grouped = rf"[1-9]\d{{0,2}}([{grouping} '’]\d{{3}}){{1,4}}"
    indian = r"|[1-9]\d?(,\d\d){1,5},\d{3}" if mark == "." else ""
    integer_part = rf"0|[1-9]\d{{0,14}}|{grouped}{indian}"
    fraction = r"\.\d*" if mark == "." else r",\d+"
    pattern = rf"[-+]?(({integer_part})({fraction})?|[{mark}]\d+)([eE][-+]?\d+)?"
    return f"number(signed(v), {quote_literal(pattern)}, '{mark}')"


def _build_timestamp_conversion(formats: dict[str, str], day: str = "parts.day") -> str:
    """`formats` maps a pattern for the date to its strptime formats, separated by bars."""
    cases = " ".join(
        f"WHEN regexp_full_match(day, {quote_literal(pattern)}) THEN try_strptime(day, {spellings.split('|')})"
        for pattern, spellings in formats.items()
    )
    date = f"list_transform([{day}], lambda day: CASE {cases} END)[1]"
    timestamp = f"{date} + to_microseconds(parse_clock(parts.clock)) - to_minutes(parse_offset(parts.zone))"
    return f"list_transform([split_timestamp(v)], lambda parts: {timestamp})[1]"


def _build_ordered_date_conversion(order: str) -> str:
    formats = {r"\d\d?/\d\d?/\d{4}": f"{order}/%Y", r"\d\d?/\d\d?/\d\d": f"{order}/%y"}
    return _build_timestamp_conversion(formats, "replace(parts.day, '-', '/')")


# Reduces `2nd Sept., 2024` to `2 SEP 2024`, and `2024年1月2日` to `2024 1 2`. It excludes dates whose
# order is ambiguous, plain numbers, and version numbers such as 1.2.10.
SPACED_DAY = r"""CASE WHEN regexp_full_match(parts.day, '\d\d?[-/]\d\d?[-/]\d+') THEN NULL
    WHEN regexp_full_match(parts.day, '\d{8}') THEN CASE WHEN parts.clock > '' THEN parts.day END
    WHEN regexp_full_match(parts.day, '\d\.\d+\.\d\d|\d\d\.\d\.\d\d|[\d ,]+') THEN NULL
    ELSE trim(regexp_replace(
        regexp_replace(regexp_replace(parts.day, '(\d)(?:ST|ND|RD|TH)\b', '\1'),
            '(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)(?:UARY|RUARY|CH|IL|E|Y|UST|T|T?EMBER|OBER)?', ' \1 '),
        '[-/., 年月日]+', ' ', 'g')) END"""
UNAMBIGUOUS_DATES = {
    r"\d{4} \d\d? \d\d?": "%Y %m %d",
    r"\d\d? \d\d? \d{4}": "%d %m %Y",
    r"\d\d \d\d \d\d": "%d %m %y",
    r"\d{4} [A-Z]+ \d\d?": "%Y %b %d",
    r"(\d\d? [A-Z]+|[A-Z]+ \d\d?) \d{4}": "%d %b %Y|%b %d %Y",
    r"(\d\d? [A-Z]+|[A-Z]+ \d\d?) \d\d": "%d %b %y|%b %d %y",
    r"\d{8}": "%Y%m%d",
}
# The keys of the conversions, which the report quotes.
POINT = "a decimal point"
COMMA = "a decimal comma"
DAY_FIRST = "the day first"
MONTH_FIRST = "the month first"
FLAGS = "true or false"
ISO_DATES = "ISO dates"
DATES = "dates"
CONVERSIONS = {
    POINT: _build_number_conversion(".", ","),
    COMMA: _build_number_conversion(",", "."),
    FLAGS: "CASE lower(v) WHEN 'true' THEN true WHEN 'false' THEN false END",
    ISO_DATES: f"CASE WHEN regexp_full_match(v, '{ISO}') THEN try_cast(v AS TIMESTAMP) END",
    DAY_FIRST: _build_ordered_date_conversion("%d/%m"),
    MONTH_FIRST: _build_ordered_date_conversion("%m/%d"),
    DATES: _build_timestamp_conversion(UNAMBIGUOUS_DATES, SPACED_DAY),
}
