"""Missing-value marks, grouped thousands, timestamps and encodings."""

import csv
import io

import pytest

from agents.formats.text import detect_encoding
from tests.support.tables import query_file


def query_columns(columns, delimiter=",", preamble=""):
    """Return the converted columns and the notes."""
    rows = [[f"c{index}" for index in range(len(columns))], *zip(*columns, strict=True)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([f"r{index}", *row] for index, row in enumerate(rows))
    result = query_file(preamble + text.getvalue())
    converted = [list(column) for column in zip(*result["rows"], strict=True)][1:]
    return converted, " ".join(result["tables"]["t"].get("notes", []))


def test_missing_value_marks_among_numbers_are_null_and_reported():
    marks = ["***", "***", ".", "..", "...", "…", ":", ": c", "--", "x", "[c]", "(D)", "(NA)", "ND", "n.a.", "?"]
    (column,), notes = query_columns([["0.25", *marks]])
    assert column == [0.25] + [None] * len(marks)
    assert "'***' (2 cells)" in notes


def test_number_defined_as_missing_in_preamble_is_null():
    (column,), _ = query_columns([["1.5", "-999.0"]], preamble="Value for missing data: -999\n")
    assert column == [1.5, None]


def test_possible_missing_value_sentinel_is_kept_and_reported():
    (column,), notes = query_columns([["1.5", "-9999"]])
    assert column == [1.5, -9999]
    assert "may mark missing values: '-9999'" in notes


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ["6,718", "776", "26,822"], [6718, 776, 26822]),
        (",", ["1,001", "2,002", "3,003", "4,004", "5,005"], [1001, 2002, 3003, 4004, 5005]),
        (",", ["$1,234", "$2,500"], [1234, 2500]),
        (",", ["12,34,567", "1,000"], [1234567, 1000]),
        (",", ["6.718", "776", "1.050"], [6.718, 776, 1.05]),
        (";", ["6.718", "776", "1.050"], [6718, 776, 1050]),
        ("\t", ["6,718", "776", "1,050"], [6718, 776, 1050]),
        (";", ["1.234,50 EUR", "-2,25\u00a0EUR"], [1234.5, -2.25]),
        (",", ["6,718", "1234"], ["6,718", "1234"]),
    ],
)
def test_grouped_thousands_are_numbers_unless_ambiguous(delimiter, cells, expected):
    assert query_columns([cells], delimiter)[0] == [expected]


TIMESTAMPS = {
    "2024-02-13 15:04:05": [
        "2024-02-13T15:04:05Z",
        "2024-02-13 15:04:05 UTC",
        "2024-02-13 17:04:05 +0200",
        "2024-02-13T09:34:05.000-05:30",
        "2024/02/13 15:04:05",
        "2024-2-13 3:04:05 PM",
        "20240213T150405Z",
        "13.02.2024, 15:04:05",
        "2/13/24 3:04:05pm",
        "Tue, 13 Feb 2024 15:04:05 GMT",
        "February 13th, 2024 at 3:04:05 p.m.",
    ],
    "2024-02-13": ["13-Feb-24", "13 Feb 24", "13FEB2024", "13.02.24", "2024.02.13", "2024年2月13日", "Feb. 13, 2024"],
    "2024-02-13 15:04:05.250000": ["13/02/2024 15:04:05.25", "2024-02-13 15:04:05,250"],
}


@pytest.mark.parametrize("expected", TIMESTAMPS)
def test_common_timestamp_formats_are_parsed(expected):
    columns, _ = query_columns([[timestamp] for timestamp in TIMESTAMPS[expected]])
    assert columns == [[expected]] * len(columns)


def test_no_break_space_in_text_becomes_space():
    assert query_columns([["New\u00a0York"]])[0] == [["New York"]]


def test_text_that_resembles_timestamps_stays_text():
    columns = [["1.2.10", "1.3.11"], ["12-34-56", "20-00-00"], ["2024-02-13 10:00", "2024-02-13 10:00Z"]]
    assert query_columns(columns)[0] == columns


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("gbk", "品名 苹果 香蕉"), ("cp932", "品名 りんご バナナ"), ("cp1251", "город Москва Казань")],
)
def test_legacy_encoding_is_detected_and_reported(encoding, names):
    text = "{},n\n{},3\n{},5\n".format(*names.split())
    result = query_file(text.encode(encoding))
    assert [row[0] for row in result["rows"]] == names.split()[1:]
    assert text.encode(encoding).decode(result["tables"]["t"]["encoding"]) == text


def test_encoding_is_detected_from_whole_file():
    text = "city,note\n" + f"Ely,{'n' * 300}\n" * 1000 + "München,Straße\n"
    assert query_file(text.encode("cp1252"), sql="SELECT max(city) FROM t")["rows"] == [["München"]]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *(("cp1252", f"item,price\nTea,{value}\n") for value in ("£3", "£3.50", "¥300", "£m", "20°C ½", "m³")),
        ("cp1250", "miasto,n\nŁódź,1\n"),
        ("cp1250", "n\nŁukasz\n"),
        ("utf-8", "item,price\nTea,£3\n"),
        ("utf-16-le", "item,price\nTea,£3\n"),
    ],
)
def test_symbol_is_not_decoded_as_letter_of_another_code_page(encoding, text):
    content = text.encode(encoding)
    assert content.decode(detect_encoding(content)) == text
