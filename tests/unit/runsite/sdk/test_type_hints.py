"""Converting type hints to JSON Schema, and JSON arguments to the hinted types."""

import datetime
import decimal
import functools
import uuid
from typing import Annotated, NewType, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, Field

from agents.tools.registry import ToolError, validate_against_schema
from runsite.sdk import AgentError, tools


class Cat(BaseModel):
    lives: int


class Dog(BaseModel):
    tricks: list[Cat]


class Row(TypedDict):
    day: datetime.date
    note: NotRequired[str]


def make_function_with_hint(hint):
    def function(value): ...

    function.__annotations__ = {"value": hint}
    return function


@pytest.mark.parametrize(
    ("hint", "valid", "expected", "invalid"),
    [
        (Row, {"day": "2027-01-02"}, {"day": datetime.date(2027, 1, 2)}, {"note": "x"}),
        (Cat | Dog, {"tricks": [{"lives": 9}]}, Dog(tricks=[Cat(lives=9)]), {"tricks": [{}]}),
        (Annotated[int, Field(ge=1)], 1, 1, 0),
        (dict[int, decimal.Decimal], {"1": 0.1}, {1: decimal.Decimal("0.1")}, {"1": []}),
        (NewType("Id", uuid.UUID), "0" * 32, uuid.UUID(int=0), 1),
        (datetime.date | datetime.datetime, "2027-01-02T03:00", datetime.datetime(2027, 1, 2, 3), 1),
        (int | float | None, 1.5, 1.5, "1"),
    ],
)
def test_argument_is_converted_to_hinted_type(hint, valid, expected, invalid):
    function = make_function_with_hint(hint)
    schema = tools.describe_tool("f", function)["parameters"]
    assert tools.convert_arguments(function, validate_against_schema({"value": valid}, schema)) == {"value": expected}
    with pytest.raises(ToolError):
        validate_against_schema({"value": invalid}, schema)


def test_descriptions_come_from_docstring_and_unsupported_hint_is_reported():
    def find(shelf: str, word: str, **more):
        """Find it.

        Args:
            word: What to look
                for.

        Returns:
            word: Something else.
        """

    description = tools.describe_tool("find", functools.partial(find, "top"))
    assert description["parameters"]["properties"] == {"word": {"description": "What to look for.", "type": "string"}}
    assert description["description"] == "Find it."
    assert description["parameters"]["additionalProperties"]
    with pytest.raises(AgentError, match="`value`: JSON has no form of complex"):
        tools.describe_tool("f", make_function_with_hint(complex))
