"""Locating the table in files shaped like published statistics and bank exports. The data is synthetic."""

import io
import zipfile

import openpyxl
import pytest

from agents.tables import grids
from agents.tables.layout import find_table
from agents.tables.report import Report
from runsite.lib.errors import InvalidRequestError
from tests.support.tables import query_file

TABLE = "area,people,homes\nAlder,120,50\nBirch,340,140\n"
NARROW_TABLE = "area,people\nAlder,120\nBirch,340\n"
COLUMNS = "area|people|homes"

# Each case: the file, its column names, and its data lines.
LAYOUTS = {
    "comments": ("# Remark, with a comma,,\n" * 40 + TABLE, COLUMNS, "42-43"),
    "more comments than the sample": ("# Remark, 1\n" * 6000 + TABLE, COLUMNS, "6002-6003"),
    "open quote in a comment": ('# It says, "level\n# more\n' + TABLE, COLUMNS, "4-5"),
    "long prose": ("A remark, with a comma\n" * 300 + TABLE.replace(",", ";"), COLUMNS, "302-303"),
    "long titles": ("A remark\n" * 300 + TABLE.replace(",", "\t"), COLUMNS, "302-303"),
    "padded prose": ("A remark,,\n" * 300 + TABLE, COLUMNS, "302-303"),
    "numeric metadata": ("".join(f"Key {n},{n}\n" for n in range(60)) + TABLE, COLUMNS, "62-63"),
    "mixed metadata": ("Station,Quay\n" + "Height,4\nOwner,Port\n" * 30 + "\n" + TABLE, COLUMNS, "64-65"),
    "metadata as wide as the table": ("Name,Quay\nHeight,4\nOwner,Port\n\nday,level\n1,2\n2,3\n", "day|level", "6-7"),
    "notes after a gap": (TABLE + ",,\nCounts are rounded,,\nThe parish office,,\n", COLUMNS, "2-3"),
    "notes without a gap": (TABLE + "Note: rounded.,,\nThe parish office,,\n", COLUMNS, "2-3"),
    "numbered footnotes": (TABLE + '\nFootnotes:\n1,"Rounded"\n2,"Revised, twice"\n', COLUMNS, "2-3"),
    "footnotes shaped like data": ("age,town\n20,Ely\n30,Rye\n\nNotes\n1,Ages are rounded\n", "age|town", "2-3"),
    "footnotes under a text table": ("name,town\nAl,Ely\nBo,Rye\n\nNotes:\n1,As of May\n", "name|town", "2-3"),
    "text table with an unlabelled key": (",text\nV1,Often\nV2,Rarely\n", "column_1|text", "2-3"),
    "narrow text table under metadata": ("Made,2024-01-01\n\nname,town\nAl,Ely\nBo,Rye\n", "name|town", "4-5"),
    "units and codes beneath the header": ("n,a,b,c,d\nUnits,V,W,W,m\nid,p,q,r,s\nAl,1,2,3,4\n", "n|a|b|c|d", "4"),
    "prose above aligned columns": (
        "A * marks an estimate.\nyear  mm  rain\n1853  1  6.5\n1853  2  2.5\n",
        "year|mm|rain",
        "3-4",
    ),
    "comment among the data": ("a,b\n1,2\n# reset, 3\n3,4\n", "a|b", "2, 4"),
    "numbers above the header": (
        "3, 1001\n20, 1, 2, 20\nstart, O3, NO\n1, 4, 1\n2, 4, 2\n3, 4, 2\n",
        "start|O3|NO",
        "4-6",
    ),
    "code fence": (f"```csv\n{TABLE}```\n", COLUMNS, "3-4"),
    "total above notes": (TABLE + "Total,460,190\nSource: the office\n", COLUMNS, "2-3"),
    "last row with only a key": (TABLE + "Cedar,,\n", COLUMNS, "2-4"),
    "data after a gap": (TABLE + "\nCedar,1,2\n", COLUMNS, "2-5"),
    "double spacing": (TABLE.replace("\n", "\n\n") + "Cedar,,\n", COLUMNS, "3-7"),
    "words in the first row": ("name,score\nBob,absent\nAl,3\nCy,4\n", "name|score", "2-4"),
    "counts that look like years": ("area,a,b\nAlder,1990,2010\nBirch,776,12\n", "area|a|b", "2-3"),
    "omitted trailing cells": ("a,b,c,d,e,f,g\nx,1,y\nz,2,w,v\n", "a|b|c|d|e|f|g", "2-3"),
    "hash in cells": ("#,colour\n#1,#ff0000\n#2,#00ff00\n", "#|colour", "2-3"),
    "numbered keys beside words": ("order,item,n\n#1,Tea,two\n#2,Cake,3\n#3,Bun,4\n", "order|item|n", "2-4"),
    "numbered keys with a space": ("rank,name,score\n# 1,Al,5\n# 2,Bo,4\n", "rank|name|score", "2-3"),
    "hashtags beneath the header": (TABLE.replace("Alder", "#adm1,#people,#homes\nAlder"), COLUMNS, "3-4"),
    "commented-out rows": ("a,b,c\n# 0,1,1\n1,2,2\n2,2,2\n# 3,4,4\n5,6,6\n", "a|b|c", "3-4, 6"),
    "commented units": ("#YY  MM WSPD\n#yr  mo m/s\n2024  01 5.0\n2024  02 6.0\n", "#YY|MM|WSPD", "3-4"),
    "source beneath a text table": ("name,town\nAl,Ely\nBo,Rye\nSource:,Census\n", "name|town", "2-3"),
    "source after a gap": ("name,town\nAl,Ely\nBo,Rye\n\nSource,Census\n", "name|town", "2-3"),
    "source without a colon": (NARROW_TABLE + "Source,Census\n", "area|people", "2-3"),
    "source that is a year": (NARROW_TABLE + "Source:,2021\nChecked by:,Al\n", "area|people", "2-3"),
    "source in Chinese": (NARROW_TABLE + "资料来源：,统计局\n", "area|people", "2-3"),
    "date of extraction": (TABLE + "Extracted on,2024-03-01,\n", COLUMNS, "2-3"),
    "lone date after a gap": (TABLE + "\n2024-03-01,,\n", COLUMNS, "2-3"),
    "footnotes without a heading": (
        TABLE + "Cedar,1,2\n1,Provisional figures,\n[note 2],Revised in May,\n",
        COLUMNS,
        "2-4",
    ),
    "row count": (TABLE + "Row count,2\n", COLUMNS, "2-3"),
    "end marker": (TABLE + "(2 rows)\n", COLUMNS, "2-3"),
    "keys that end in colons": ("field,value\nName:,Al\nSource:,web\n", "field|value", "2-3"),
    "key named source": (NARROW_TABLE + "Source,7\nOther:,8\n", "area|people", "2-5"),
    "single-letter keys": ("grade,n\nA,1\nB,2\nC,not counted\n", "grade|n", "2-4"),
    "row dimension label": ("TIME,2021,2022\nGEO (Labels),,\nAlder,1,2\nBirch,3,4\n", "TIME|2021|2022", "3-4"),
    "hash in the header": ("# of rooms,price\n1,20\n2,30\n", "# of rooms|price", "2-3"),
    "multi-line cell": ('a,b\n"x\ny",1\nz,2\n', "a|b", "2-4"),
    "text table": ("Staff list\n\nname,city,team\nAl,Ely,Red\nBo,Rye,Blue\n\nAs of May\n", "name|city|team", "4-5"),
    "text table with a gap": ("name,city\nAl,Ely\n\nBo,Rye\nCy,Ayr\n", "name|city", "2-5"),
    "text table with late numbers": ("name,code\n" + "Al,A1\n" * 30 + "Bo,12\nCy,13\n", "name|code", "2-33"),
    "text table under metadata": ("Made,2024-01-01\n\nname,city,team\nAl,Ely,Red\n", "name|city|team", "4"),
    "one column under a title": ("Sales, by day\n\namount\n1\n2\n3\n\nSource: till\n", "amount", "4-6"),
    "one column of text": ("name\nAl\nBo\nSmith, J\nCy\nDi\n", "name", "2-3, 5-6"),
    "years as labels": (
        '"Data Source","Indicators",\n\n"Last Updated","2024-06-28",\n\n"Country","Code","1960","1961","1962",\n'
        '"Alder","ALD","","","",\n"Birch","BIR","","1.5","2.5",\n"Cedar","CED","3","4","5",\n',
        "Country|Code|1960|1961|1962|column_6",
        "6-8",
    ),
    "numbers as labels": ("Date,0.5,1,10\n2024-01-02,4,5,6\n2024-01-03,4,5,7\n", "Date|0.5|1|10", "2-3"),
    "maturities as labels": ("Date,1 Mo,10 Yr\n01/22/2024,4,5\n01/23/2024,4,5\n", "Date|1 Mo|10 Yr", "2-3"),
    "series metadata above the header": (
        "Description,Short rate,Long rate\nUnit:,Percent,Percent\nMultiplier:,1,1\nCurrency:,NA,NA\n"
        "Identifier:,H/S,H/L\nTime Period,SHORT,LONG\n2024-01-01,ND,ND\n2024-01-02,5.5,4\n2024-01-03,5.4,4\n",
        "Time Period|SHORT|LONG",
        "7-9",
    ),
    "series metadata beneath the header": (
        "Title,Price index\nCode,D7\nPreUnit,\nUnit,%\nRelease date,17-04-2024\nNext release,22 May 2024\n"
        "Important notes,\n1989,5.2\n1990,7.0\n1990 Q1,6.1\n1990 JAN,5.7\n",
        "Title|Price index",
        "8-11",
    ),
    "series metadata with flags": (
        ";RATE;RATE_FLAGS\n;Reference rate;\nDecimals;4;\nunit;USD;\nlast update;2024-01-05 16:00:00;\n"
        "2024-01-01;.;No value\n2024-01-02;1,0956;\n2024-01-03;1,0919;\n;Collected at 14:15;\n",
        "column_1|RATE|RATE_FLAGS",
        "6-8",
    ),
    "wider table in the preamble": (
        '"TERMS"\n"See the site"\n\n"SERIES"\n"id","label","description"\n"FX","USD/CAD","Daily rate"\n\n'
        '"OBSERVATIONS"\n"date","FX"\n"2024-01-02","1.33"\n"2024-01-03","1.34"\n"2024-01-04","1.35"\n',
        "date|FX",
        "10-12",
    ),
    "units and legend": (
        '"Population 1 2"\n"Frequency: Quarterly"\n\n"Geography","Q1 2024","Q2 2024"\n,"Persons",\n'
        '"Alder","40,769","41,012"\n"Birch","540","541"\n\n'
        'Symbol legend:\n..,not available\n\nFootnotes:\n1,"Rounded"\n',
        "Geography|Q1 2024|Q2 2024",
        "6-7",
    ),
    "units beneath the header": ("time,temp\nUTC,degC\n2024-01-01T00:00Z,1\n2024-01-01T01:00Z,2\n", "time|temp", "3-4"),
    "column formats": ("# Gauge\n#\nagency\tday\tflow\n5s\t20d\t14n\nX1\t2024-01-01\t5\n", "agency|day|flow", "5"),
    "two header rows": (
        "Pupils;;;;\n;2020;;2021;\nArea;Boys;Girls;Boys;Girls\nAlder;1;2;3;4\nBirch;5;6;7;8\n_____\nRevised;;;;\n",
        "Area|2020 Boys|2020 Girls|2021 Boys|2021 Girls",
        "4-5",
    ),
    "key label in the upper row": ("Area,Pupils,\n,Boys,Girls\nAlder,1,2\n", "Area|Pupils Boys|Pupils Girls", "3"),
    "repeated upper labels": ("Births;;\n;Year;Year\n;2001;2002\n15 years;1,0;1,1\n", "column_1|2001|2002", "4"),
    "space-aligned": (
        "# Gauge, raw\n# year  mean  unc\n  1959  315.98  0.12\n  1960  316.91  0.12\n",
        "year|mean|unc",
        "3-4",
    ),
    "account summary": (
        "Description,,Summary\nOpening balance,,10.00\nTotal credits,,5.00\nClosing balance,,12.00\n\n"
        "Date,Description,Amount,Balance\n01/22/2024,Opening balance,,10.00\n01/23/2024,Pay,5.00,15.00\n"
        "01/24/2024,Tea,-3.00,12.00\n",
        "Date|Description|Amount|Balance",
        "7-9",
    ),
    "closing balance": (
        "Konto:;DE00 1234;\nStand:;1.234,56 EUR;\n\nTag;Text;Betrag;Art\n02.01.24;Miete;-500,00;Dauer\n"
        "03.01.24;Lohn;900,00;Gut\nKontostand;;400,00;\n",
        "Tag|Text|Betrag|Art",
        "5-6",
    ),
    "no header": ('Statement\n"01/22/2024","-3.00","*","","Tea"\n"01/23/2024","5.00","*","","Pay"\n', None, "2-3"),
    "second table": (TABLE + "Cedar,1,2\n\nBy year\nyear,births,deaths\n2020,1,2\n", COLUMNS, "2-4"),
}


def detect_table(text):
    report = Report()
    rows, _ = grids.read_csv_rows(io.StringIO(text), "t.csv")
    names, data = find_table(rows, report)
    list(data)
    return names, report


def save_workbook(**sheets):
    workbook = openpyxl.Workbook()
    buffer = io.BytesIO()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def replace_in_sheet(workbook, old, new):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook)) as source, zipfile.ZipFile(buffer, "w") as target:
        for part in source.namelist():
            target.writestr(part, source.read(part).replace(b"<v />", b"<v></v>").replace(old, new))
    return buffer.getvalue()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_header_and_data_lines_are_detected(layout, monkeypatch):
    monkeypatch.setattr("agents.tables.layout.SAMPLE_CELLS", 1000)
    text, columns, data_lines = LAYOUTS[layout]
    names, report = detect_table(text)
    assert ("|".join(names) if report.header_lines else None) == columns
    assert str(report.data_lines) == data_lines


def test_second_table_is_reported():
    _, report = detect_table(LAYOUTS["second table"][0])
    assert "Another table starts on line 7" in report.notes[0]


def test_notes_are_detected_after_table_longer_than_sample(monkeypatch):
    monkeypatch.setattr("agents.tables.layout.SAMPLE_CELLS", 1000)
    _, report = detect_table(TABLE + "Cedar,1,2\n" * 300 + "\nRounded,,\n")
    assert str(report.left_out_lines) == "305"


def test_result_lists_used_and_omitted_lines():
    rows = [["Census"], ["area", "people"], ["Alder", 120], ["Birch", 340], [], ["Note: rounded."], ["The office"]]
    result = query_file(save_workbook(Data=rows), "t.xlsx", "SELECT count(*), sum(people) FROM t")
    assert result["rows"] == [[2, 460]]
    assert result["tables"]["t"]["lines"] == {"header": "2", "data": "3-4", "left_out": "1, 6-7"}


def test_omitted_trailing_cells_are_null_and_reported():
    result = query_file("payee,amount,code,origin\nBakery,4.50,A1\nGarage,60.25\n")
    assert result["rows"] == [["Bakery", 4.5, "A1", None], ["Garage", 60.25, None, None]]
    assert "Lines 2-3 omit their last cells" in result["tables"]["t"]["notes"][0]


def test_range_overrides_detection_and_keeps_totals():
    text = 'Title,"open quote\n' + TABLE + "Total,460,190\nOther,1,1\n"
    result = query_file(text, ranges=[{"table": "t", "first_line": 2, "last_line": 5, "columns": "A:B"}])
    assert result["rows"] == [["Alder", 120], ["Birch", 340], ["Total", 460]]
    assert result["tables"]["t"]["lines"] == {"header": "2", "data": "3-5", "left_out": "1, 6"}


def test_range_applies_to_named_sheet():
    workbook = save_workbook(One=[["a"], [1]], Two=[["a", "b"], [1, 2], [3, 4]])
    result = query_file(
        workbook, "t.xlsx", "FROM t_two", ranges=[{"table": "t_two", "first_line": 3, "header_rows": 0}]
    )
    assert result["rows"] == [[3, 4]]


@pytest.mark.parametrize(
    ("cell_range", "message"),
    [({"table": "other", "first_line": 1}, "names other"), ({"table": "t", "first_line": 9}, "contains no cells")],
)
def test_empty_range_is_rejected(cell_range, message):
    with pytest.raises(InvalidRequestError, match=message):
        query_file(TABLE, ranges=[cell_range])


@pytest.mark.parametrize("stored_value", [b"<v></v>", b"", b"<v>0</v>"])
def test_formula_without_cached_value_is_reported(stored_value):
    workbook = save_workbook(Data=[["item", "n", "twice"], ["a", 1, "=B2*2"], ["b", 2, "=B3*2"]])
    result = query_file(replace_in_sheet(workbook, b"<v></v>", stored_value), "t.xlsx")
    assert result["rows"] == [["a", 1, "=B2*2"], ["b", 2, "=B3*2"]]
    assert "2 formulas without a saved value, first in C2, C3" in result["tables"]["t"]["notes"][0]


def test_sheet_distinguishes_grouped_text_from_stored_numbers():
    rows = [["area", "text", "number", "comma"], ["Alder", "1.200", 1.234, "0,5"], ["Birch", "7", 7, "1,5"]]
    assert query_file(save_workbook(Data=rows), "t.xlsx")["rows"] == [["Alder", 1200, 1.234, 0.5], ["Birch", 7, 7, 1.5]]


def test_formula_with_cached_value_returns_that_value():
    workbook = replace_in_sheet(save_workbook(Data=[["n", "twice"], [1, "=A2*2"]]), b"<v></v>", b"<v>2</v>")
    assert query_file(workbook, "t.xlsx")["rows"] == [[1, 2]]
