"""The `chart` tool."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

from agents.tools.builtin.artifacts import find_unused_name
from agents.tools.capabilities import Capabilities
from agents.tools.child_process.runner import call_in_child
from agents.tools.registry import ToolError, ToolOutput, Workspace, tool

MAX_POINTS = 5000


class Series(BaseModel):
    name: str
    y: list[FiniteFloat | None]


@tool("📊", repeatable=True, summary_argument="title", capabilities=Capabilities(is_data_source=False))
async def chart(
    workspace: Workspace,
    kind: Literal["bar", "line", "scatter"],
    title: Annotated[str, Field(max_length=200)],
    x: Annotated[list[str | FiniteFloat], Field(min_length=1, max_length=MAX_POINTS)],
    series: Annotated[list[Series], Field(min_length=1, max_length=10)],
    x_label: str = "",
    y_label: str = "",
) -> ToolOutput:
    """Draw a chart, which is shown to the user beneath your answer. Each series has one y for each x."""
    for line in series:
        if len(line.y) != len(x):
            raise ToolError(f"Series {line.name!r} has {len(line.y)} values, but x has {len(x)}.")
    svg = await call_in_child(
        "agents.tools.builtin.chart_drawing:render_chart",
        kind=kind,
        title=title,
        x=x,
        series=[(line.name, line.y) for line in series],
        labels=(x_label, y_label),
    )
    stem = re.sub(r"\W+", "-", title.lower()).strip("-")[:60] or "chart"
    name = find_unused_name(f"{stem}.svg", workspace.files)
    await workspace.write(name, svg.encode())
    return ToolOutput(f"Saved as {name}. The user sees it beneath your answer, so do not link it.", name)
