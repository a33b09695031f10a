"""Parsing eval cases and judge verdicts."""

import pytest

from runs.evals import cases
from runs.evals.verdicts import parse_verdict
from runsite.lib.errors import InvalidRequestError
from tests.support.scenarios.evals import CASES_JSONL


def test_encoding_and_loose_types_do_not_change_parsed_cases():
    loose = '\ufeff\r\n{"id": 7, "input": "a\u2028b", "expected": 4, "tags": "x, y"}\r\n\r\n'
    canonical = '{"id": "7", "input": "a\\u2028b", "expected": "4", "tags": ["x", "y"]}'
    decoded = cases.decode_case_file(loose.encode("utf-16-le"), "f")
    assert cases.parse_cases(decoded, "f") == cases.parse_cases(canonical, "f")


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("[1]", "one JSON object on each line"),
        ('{"input": "a", "expect": "b"}', "Did you mean `expected`?"),
        ('{"input": "a", "expected": " "}', "needs both"),
        ('{"id": "c0", "input": "a", "expected": "b"}', "same `id`"),
    ],
)
def test_invalid_case_is_rejected_with_line_number(line, problem):
    with pytest.raises(InvalidRequestError) as error:
        cases.parse_cases(CASES_JSONL + line, "mine.jsonl")
    assert str(error.value).startswith("mine.jsonl, line 7:")
    assert problem in str(error.value)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"reason": "It does not FAIL.", "verdict": "pass"}', (True, "It does not FAIL.")),
        ('My verdict:\n```json\n{"verdict": "FAIL", "reason": "No {match}."}\n```\n', (False, "No {match}.")),
        ("**PASS**", (True, "")),
        ("The answer does not PASS, so: FAIL.", None),
        ('The answer says {"verdict": "pass"}, which is wrong.', None),
        ('It says {"verdict": "pass"}. {"verdict": "fail"}', None),
        ('{"verdict": "partly"}', None),
        ('{"verdict": ["pass"]}', None),
        ("", None),
    ],
)
def test_only_structured_verdict_is_accepted(reply, expected):
    assert parse_verdict(reply) == expected
