"""The sections that only a study's config has: its roles and reviewers, and its objective."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agents.config.sections import ToolConfig
from runsite.lib.validation import StrictModel, WholeNumber

PROBLEM_STATEMENT_FILE = "PROBLEM_STATEMENT.md"
DIRECTION_ALIASES = {"min": "minimize", "minimise": "minimize", "max": "maximize", "maximise": "maximize"}

Column = Annotated[str, Field(min_length=1, max_length=100)]


class RoleLimits(StrictModel):
    steps: Annotated[WholeNumber, Field(ge=1, le=100_000)] = 25
    tool_calls: Annotated[WholeNumber, Field(ge=0, le=1_000_000)] = 50


class ReviewerConfig(StrictModel):
    instructions: str = ""
    model: str | None = None
    tools: list[ToolConfig] = []
    limits: RoleLimits = RoleLimits()


class RoleConfig(ReviewerConfig):
    description: str = ""
    evaluates: bool = True


def _normalize_direction(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return DIRECTION_ALIASES.get(value.lower(), value.lower())


def _expand_reference_lines(lines: Any) -> Any:
    """Expand the short forms `{optimum: 3}` and `[3]` of `[{label: optimum, value: 3}]`."""
    if isinstance(lines, dict):
        return [{"label": label, "value": value} for label, value in lines.items()]
    if isinstance(lines, list):
        return [line if isinstance(line, dict) else {"value": line} for line in lines]
    return lines


class ReferenceLine(StrictModel):
    """A horizontal line in the chart of the objective."""

    value: Annotated[float, Field(allow_inf_nan=False)]
    label: Annotated[str, Field(max_length=60)] = ""


class Objective(StrictModel):
    column: Column
    direction: Annotated[Literal["minimize", "maximize"], BeforeValidator(_normalize_direction)]
    feasible: Column | None = None
    lines: Annotated[list[ReferenceLine], BeforeValidator(_expand_reference_lines), Field(max_length=20)] = []
    unit_label: Annotated[str, Field(max_length=30)] = ""

    @property
    def sign(self) -> int:
        """The factor that makes a better value the lower one."""
        return 1 if self.direction == "minimize" else -1
