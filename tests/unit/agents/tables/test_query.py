"""Common variants of a table file parse to the same rows, or fail with a message that names the cause."""

import csv
import io
from datetime import date
from itertools import product

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.tables import grids
from agents.tables.layout import find_table
from agents.tables.report import Report
from runsite.lib.errors import InvalidRequestError
from tests.support.tables import query_file

CANONICAL_CSV = "region,amount,day\nNörth,1234.5,2024-02-13\nSouth,-2.25,2024-02-01\nNA,3,2024-03-05\n"
ROWS = [["Nörth", 1234.5, "2024-02-13"], ["South", -2.25, "2024-02-01"], ["NA", 3, "2024-03-05"]]


def get_notes(result):
    return " ".join(result["tables"]["t"].get("notes", []))


CSV_VARIANTS = {
    "clean": CANONICAL_CSV,
    "German": "region;amount;day\r\nNörth;1.234,50;13.02.2024\r\nSouth;-2,25;01.02.2024\r\nNA;3;05.03.2024\r\n",
    "French": "sep=;\nregion;amount;day\nNörth;1\u202f234,5 €;13/2/2024\nSouth;-2,25 €;1/2/2024\nNA;3 €;5/3/2024\n",
    "American": 'region,amount,day\nNörth,"$1,234.50",2/13/2024\nSouth,($2.25),2/1/2024\nNA,$3.00,3/5/2024',
    "UTF-16 with tabs": CANONICAL_CSV.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CANONICAL_CSV.encode("utf-8-sig"),
    "old Mac": CANONICAL_CSV.replace("\n", "\r"),
    "title": f"Sales, first quarter\n\n{CANONICAL_CSV}",
    "padded title": f"Sales,,\n,,\n{CANONICAL_CSV}",
    "remarks": f"Report,Sales\nMade,2024-04-01\n\n{CANONICAL_CSV}",
    "total": f"{CANONICAL_CSV}\nTotal,1235.25,\n",
    "units": CANONICAL_CSV.replace("day\n", "day\n,EUR,\n"),
    "title with a year": f"Sales report,2024,\n{CANONICAL_CSV}",
    "subtotals": CANONICAL_CSV.replace("South", "Nörth Total,1234.5,\nSouth") + "Gesamtergebnis,1235.25,\n",
    "spaces": CANONICAL_CSV.replace(",", " , "),
    "trailing commas": CANONICAL_CSV.replace("\n", ",\n"),
    "repeated header": CANONICAL_CSV.replace("South", "region,amount,day\nSouth"),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_parses_like_canonical_csv(variant):
    result = query_file(CSV_VARIANTS[variant])
    assert result["rows"] == ROWS
    assert result["tables"]["t"]["columns"] == {"region": "VARCHAR", "amount": "DOUBLE", "day": "DATE"}


def test_rejected_rows_are_reported_with_line_numbers():
    table = query_file(CANONICAL_CSV.replace("South", "East,1,2,3\nSouth") + "Source: our books\n")["tables"]["t"]
    assert table["rows"] == 3
    assert table["rejected_rows"] == 2
    assert [row["line"] for row in table["rejected"]] == [3, 6]


@pytest.mark.parametrize(
    ("content", "expected_note"),
    [
        ("a;b\nx;1.234\ny;2.500\n", "ambiguous: '1.234'"),
        ('a,b\nx,"1,234"\ny,"2,500"\n', "ambiguous: '1,234'"),
        ("a,b\nx,01/02/2024\ny,03/04/2024\n", "ambiguous: '01/02/2024'"),
        ("a,b\nx,1\ny,2\nz,about 3\n", "but also 'about 3'"),
        ("a\tb\nx\t1.234\ny\t950\n", "ambiguous: '1.234'"),
        ("a,b\nx,10%\ny,5.5%\n", "percentages"),
        ("a,b\nx,$1\ny,€2\n", "mixes currencies"),
    ],
)
def test_ambiguous_column_stays_text_with_reason(content, expected_note):
    result = query_file(content)
    assert result["tables"]["t"]["columns"]["b"] == "VARCHAR"
    assert expected_note in get_notes(result)
    with pytest.raises(InvalidRequestError, match="kept as text"):
        query_file(content, sql="SELECT sum(b) FROM t")


def test_other_column_resolves_ambiguous_number_format():
    assert query_file("a;b\n1.234;0,5\n")["rows"] == [[1234, 0.5]]


def test_codes_keep_leading_zeros_and_missing_numbers_are_null():
    result = query_file("zip,card,n\n01234,12345678901234567890,N/A\n20500,12345678901234567891,2\n")
    assert result["rows"] == [["01234", "12345678901234567890", None], ["20500", "12345678901234567891", 2]]


def test_value_beyond_sample_affects_column_type(monkeypatch):
    monkeypatch.setattr("agents.tables.layout.SAMPLE_CELLS", 1000)
    assert query_file("n\n" + "1\n" * 30_000 + "1.5\n", sql="SELECT sum(n) FROM t")["rows"] == [[30_001.5]]


def test_file_without_header_keeps_all_rows():
    assert query_file("1,2\n3,4\n")["rows"] == [[1, 2], [3, 4]]
    assert query_file("alice,30\nbob,40\n")["rows"] == [["alice", 30], ["bob", 40]]
    assert query_file("alice,2024-01-01\nbob,2024-01-02\n")["tables"]["t"]["rows"] == 2
    assert query_file("region,2023,2024\nNorth,1,2\n")["columns"] == ["region", "2023", "2024"]


def test_single_column_with_decimal_commas_is_not_split():
    assert query_file("Betrag\n1,50\n2,25\n")["rows"] == [[1.5], [2.25]]


def test_possible_total_row_is_kept_and_reported():
    result = query_file("firm,sales\nTotal Wine,1\nAcme,2\n")
    assert len(result["rows"]) == 2
    assert "'Total Wine'" in get_notes(result)


def test_excel_unicode_text_is_parsed_as_table():
    assert query_file(CANONICAL_CSV.replace(",", "\t").encode("utf-16"), "t.txt")["rows"] == ROWS


def test_merged_label_applies_to_each_of_its_rows():
    workbook = openpyxl.Workbook()
    buffer = io.BytesIO()
    for row in (["region", "amount"], ["North", 1], [None, 2]):
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3")
    workbook.save(buffer)
    assert query_file(buffer.getvalue(), "t.xlsx")["rows"] == [["North", 1], ["North", 2]]


def test_unclosed_quote_is_reported():
    with pytest.raises(InvalidRequestError, match="line 2"):
        query_file('a,b\n1,"open\n2,x\n3,y\n')


def test_explicit_encoding_overrides_detection():
    assert query_file(CANONICAL_CSV.encode("cp850"), encoding="cp850")["rows"] == ROWS
    with pytest.raises(InvalidRequestError, match="not valid utf-8"):
        query_file(CANONICAL_CSV.encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.json"])
def test_corrupt_file_error_has_filename(name):
    with pytest.raises(InvalidRequestError, match=f"{name} cannot be read"):
        query_file(b"{not what it says", name)


def test_each_workbook_sheet_is_a_table():
    workbook = openpyxl.Workbook()
    buffer = io.BytesIO()
    for row in (
        ["Sales"],
        [],
        [None, "region", "amount", "day"],
        *([None, region, amount, date.fromisoformat(day)] for region, amount, day in ROWS),
    ):
        workbook.active.append(row)
    workbook.active.title = "Q1 2024"
    workbook.create_sheet("Notes").append(["note"])
    workbook.create_sheet("Empty")
    workbook.save(buffer)
    result = query_file(buffer.getvalue(), "t.xlsx", "FROM t_q1_2024")
    assert result["rows"] == ROWS
    assert list(result["tables"]) == ["t_q1_2024", "t_notes"]
    assert query_file(buffer.getvalue(), "t.xlsx")["rows"] == ROWS


def test_json_lines_and_parquet_keep_their_types(tmp_path):
    assert query_file('[{"a": 1, "b": "01-02-2024"}]'.encode("utf-16"), "t.json")["rows"] == [[1, "01-02-2024"]]
    assert query_file('[{"a": "12", "b": 1}, {"a": "9", "b": "n/a"}]', "t.json")["rows"] == [[12, 1], [9, None]]
    assert query_file('{"a": 1}\n{"a": 2.5}\n', "t.jsonl", "FROM 't.jsonl'")["rows"] == [[1], [2.5]]
    duckdb.sql("SELECT 1.5 AS a, [1, 2] AS b, TIMESTAMPTZ '2024-01-01 10:00+02' AS c").write_parquet(
        str(tmp_path / "t")
    )
    result = query_file((tmp_path / "t").read_bytes(), "t.parquet")
    assert result["rows"] == [[1.5, [1, 2], "2024-01-01 08:00:00+00:00"]]


CELL_CHARACTERS = 'abé ,;"\n|'
cell_texts = st.text(CELL_CHARACTERS, min_size=1, max_size=8).map(lambda text: f"x{text}x")


@settings(max_examples=25)
@given(
    st.lists(st.tuples(cell_texts, st.integers(-(10**9), 10**9), cell_texts), min_size=2, max_size=6),
    st.sampled_from(",;\t"),
)
def test_csv_writer_output_round_trips(rows, delimiter):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("first", "n", "last"), *rows])
    raw_rows, _ = grids.read_csv_rows(io.StringIO(buffer.getvalue(), newline=None), "t.csv")
    assert list(find_table(raw_rows, Report())[1]) == [[first, str(number), last] for first, number, last in rows]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_special_character_pairs_survive_type_conversion(delimiter):
    pairs = product(CELL_CHARACTERS, repeat=2)
    rows = [[f"x{left}{right}x", (-37) ** (index % 7), f"x{right}x"] for index, (left, right) in enumerate(pairs)]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("first", "n", "last"), *rows])
    assert query_file(buffer.getvalue())["rows"] == rows
