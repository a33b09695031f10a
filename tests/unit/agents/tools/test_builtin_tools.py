"""Built-in tools that need no server: emojis, the calculator and the public address check."""

import pytest

from agents.llm.providers import run_on_new_loop
from agents.tools.builtin.calculator import calculator
from agents.tools.registry import DEFAULT_EMOJI, TOOLS, ToolError
from runsite.lib.outbound_http import is_public_address
from tests.support.scenarios.tools import BUILTIN_TOOLS


def test_each_builtin_tool_has_unique_emoji():
    assert len({TOOLS[name].emoji for name in BUILTIN_TOOLS} - {DEFAULT_EMOJI}) == len(BUILTIN_TOOLS)


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", "0.3"),
        ("2^10 × 3", "3072"),
        ("1/3", "0.333333333333333"),
        ("1/3*3", "1"),
        ("2**100", "1267650600228229401496703205376"),
        ("-7 % 3 + -7 // 2", "-2"),
        ("round(2.675, 2)", "2.68"),
        ("sqrt(16) + max(1, 2) + log(8, 2)", "9"),
        ("100 - 100", "0"),
    ],
)
def test_calculator_is_exact(expression, result):
    assert run_on_new_loop(calculator(expression)).summary == result


@pytest.mark.parametrize(
    "expression",
    ["9**9**9", "__import__('os')", "1,234 + 1", "sqrt(-1)", "1 +", "-" * 999 + "1", "'a' * 9", "ln(0)", "True"],
)
def test_calculator_rejects_invalid_expressions(expression):
    with pytest.raises(ToolError):
        run_on_new_loop(calculator(expression))


def test_only_globally_routable_addresses_are_public():
    """Only classifies strings: no address is contacted."""
    addresses = ["10.1.2.3", "100.64.0.9", "fd00::9", "fe80::9", "64:ff9b::a01:203", "224.0.0.9", "::"]
    assert not any(map(is_public_address, addresses))
    assert is_public_address("93.184.216.34")
    assert is_public_address("2606:2800:220:1::1")
