"""Parsing and validating an agent's config.yaml."""

from decimal import Decimal

import pytest

from agents.config.schema import parse_config
from agents.config.validation import validate_config
from agents.config.validation_context import ValidationContext
from agents.tools.registry import TOOLS
from agents.tools.selection import select_tools
from runsite.lib.validation import InvalidDocumentError

FULL_CONFIG = """\
name: analyst
kind: loop                    # the default
model: house-model
instructions: Answer from the attached data.
tools:
  - calculator
  - {name: fetch_url, confirm: true, repeatable: false}
limits: {steps: 25, tool_calls: 50, usd: 2.10, time: 1h 30m}
"""


def get_problems(text):
    with pytest.raises(InvalidDocumentError) as error:
        validate_config(text, "analyst", ValidationContext(["house-model"], tools=TOOLS))
    return [(problem.line, problem.message) for problem in error.value.problems]


@pytest.mark.parametrize(
    "text", [FULL_CONFIG, "\ufeff" + FULL_CONFIG.replace("\n", "\r\n"), f"---\n{FULL_CONFIG}description:\n"]
)
def test_bom_crlf_and_document_marker_do_not_change_config(text):
    config = validate_config(text, "analyst", ValidationContext(["house-model"], tools=TOOLS))
    assert config == parse_config(FULL_CONFIG)
    assert config.limits.usd == Decimal("2.10")
    assert config.limits.time == 5400
    tool_flags = {name: (tool.repeatable, tool.confirm) for name, tool in select_tools(config).items()}
    assert tool_flags == {"calculator": (True, False), "fetch_url": (False, True), "ask_person": (True, False)}


@pytest.mark.parametrize(
    ("old", "new", "line", "expected_message"),
    [
        ("instructions", "instrucions", 4, "Did you mean `instructions`?"),
        ("steps:", "step:", 8, "Did you mean `steps`?"),
        ("repeatable", "repeatible", 7, "Did you mean `repeatable`?"),
        ("- calculator", "- calculater", 6, "Did you mean `calculator`?"),
        ("- calculator", "- {name: fetch_url}", 7, "listed twice"),
        ("house-model", "house-modle", 3, "Did you mean `house-model`?"),
        ("1h 30m", "soon", 8, "like 90s"),
        ("steps: 25", "steps: 0", 8, "greater than or equal to 1"),
        ("steps: 25", "steps: yes", 8, "whole number"),
        ("  - calculator", "\t- calculator", 6, "not tabs"),
        ("Answer from", "Note: answer from", 4, "not valid YAML"),
        ("kind: loop", "model: other", 3, "given twice"),
        ("kind: loop", "kind: graph", 2, "'loop'"),
        ("Answer from the attached data.", r'"a\0b"', 4, "control character"),
        ("kind: loop", "delegates: [nobody]", 2, "no agent `nobody`"),
        ("analyst", "other", 1, "make a new agent"),
        ("Answer", "An\x07swer", 4, "control character"),
        ("Answer from the attached data.", "[" * 5000, 4, "nest"),
        ("model: house-model", "model: &a house-model\ndescription: *a", 4, "Aliases"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_config_error_is_reported_at_its_line(old, new, line, expected_message):
    ((actual_line, message),) = get_problems(FULL_CONFIG.replace(old, new))
    assert actual_line == line, message
    assert expected_message in message, message


def test_all_config_errors_are_reported_together():
    assert [line for line, _ in get_problems("modle: x\ntools: [nope]\nlimits:\n  usd: lots\n")] == [1, 2, 4]
