"""Config sections and value types that several kinds of agent share."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from agents.config.name_patterns import Name
from runsite.lib.formatting import parse_duration
from runsite.lib.validation import StrictModel, WholeNumber

Seconds = Annotated[float, BeforeValidator(parse_duration), Field(gt=0, le=365 * 86400)]


Dollars = Annotated[
    Decimal,
    BeforeValidator(lambda value: value.removeprefix("$") if isinstance(value, str) else value),
    Field(ge=0, le=10**9, decimal_places=10),
]


class Limits(StrictModel):
    """A limit that is None takes the default of the run's mode."""

    steps: Annotated[WholeNumber, Field(ge=1, le=100_000)] | None = None
    tool_calls: Annotated[WholeNumber, Field(ge=0, le=1_000_000)] | None = None
    usd: Dollars | None = None
    time: Seconds | None = None


class AgentLimits(Limits):
    questions: Annotated[WholeNumber, Field(ge=0, le=1000)] | None = None


class ToolConfig(StrictModel):
    """An entry of `tools`. Its flags can only restrict the tool or group of tools called `name`."""

    name: str
    confirm: bool | None = None
    repeatable: bool | None = None
    read_only: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class LaunchConfig(StrictModel):
    queue: Name | None = None
    launcher: Name | None = None
