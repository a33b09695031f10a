"""`artifact_write` escapes the cells that would run as formulas, and changes nothing else."""

import csv
import io
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.tables.escaping import escape_formulas


@pytest.mark.parametrize(
    "text",
    [
        'id,text\n1,"Thanks, @bob, -3 degrees"\n',
        'id,text\r\n1,"List:\r\n- one\r\n=two; ""x"",=y"\r\n',
        "id,text\n1,Hello; @bob; -3 degrees\n",
        "id;text\n1;Thanks, @bob\n",
        'a,b,c,d\n-1.5e-3,+4,-,"-$1,200.50"\n',
    ],
)
def test_text_without_formula_cell_is_unchanged(text):
    assert escape_formulas(text, is_tsv=False) == (text, 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n"=SUM(1,2)",@x\n', "a,b\n\"'=SUM(1,2)\",'@x\n"),
        ("a;b\n1;-2+cmd|x\n", "a;b\n1;'-2+cmd|x\n"),
        ("\ufeff=1,b\n", "\ufeff'=1,b\n"),
        ('a,b\n1,"\t=1"\n', 'a,b\n1,"\'\t=1"\n'),
        ("a,b\n1,x;=1+1\n", "a,b\n1,x;'=1+1\n"),
        ("sep=:\n1:=2\n", "sep=:\n1:'=2\n"),
    ],
)
def test_formula_cell_is_prefixed_with_apostrophe(text, expected):
    assert escape_formulas(text, is_tsv=False)[0] == expected


@settings(max_examples=50)
@given(st.lists(st.text('a=@,;\t"\n ', max_size=8), min_size=1, max_size=4))
def test_only_start_of_quoted_cell_changes(cells):
    rows = [["id", "text"], *([number, cell] for number, cell in enumerate(cells))]
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    escaped, _ = escape_formulas(buffer.getvalue(), is_tsv=False)
    expected = [f"'{cell}" if cell.lstrip().startswith(("=", "@")) else cell for cell in cells]
    assert [row[1] for row in csv.reader(io.StringIO(escaped))][1:] == expected


@pytest.mark.parametrize("unit", ["-1.5,-2.5\n", "-1,", " ", '"', "-"])
def test_escaping_time_is_linear_in_input_length(unit):
    started_at = time.process_time()
    escape_formulas(unit * (300_000 // len(unit)) + "x", is_tsv=False)
    assert time.process_time() - started_at < 5
