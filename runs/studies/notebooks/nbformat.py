"""Notebooks in nbformat 4. Their content comes from a model, so it is validated against these classes first."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line
from runsite.lib.json_values import sanitize_json

NOTEBOOK_FILENAME = "pipeline.ipynb"
MAX_NOTEBOOK_BYTES = 10 * 2**20
MAX_CELLS = 200
NOTEBOOK_METADATA = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
FIELDS_BY_OUTPUT_TYPE = {
    "stream": {"name", "text"},
    "error": {"ename", "evalue", "traceback"},
    "display_data": {"data", "metadata"},
    "execute_result": {"data", "metadata", "execution_count"},
}
MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def _join_text(value: Any) -> Any:
    """nbformat stores text as a string or a list of lines, and JSON outputs as objects."""
    if isinstance(value, list):
        return "".join(map(str, value))
    if isinstance(value, dict):
        return json.dumps(value)
    return value


MultilineText = Annotated[str, BeforeValidator(_join_text)]


class CellOutput(BaseModel):
    output_type: Literal["stream", "error", "display_data", "execute_result"]
    name: str = "stdout"
    text: MultilineText = ""
    data: dict[str, MultilineText] = {}
    metadata: dict[str, Any] = {}
    execution_count: int | None = None
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []

    @property
    def plain_text(self) -> str:
        if self.output_type == "error":
            return f"{self.ename}: {self.evalue}"
        return self.text or self.data.get("text/plain", "")

    @property
    def traceback_or_text(self) -> str:
        return "\n".join(self.traceback) or self.plain_text


class Cell(BaseModel):
    cell_type: Literal["markdown", "code", "raw"]
    source: MultilineText
    outputs: Annotated[list[CellOutput], Field(max_length=200)] = []
    execution_count: int | None = None

    @property
    def error(self) -> CellOutput | None:
        return next((output for output in self.outputs if output.output_type == "error"), None)

    @property
    def comparable_lines(self) -> list[str]:
        """The text that a re-execution must reproduce. It excludes stderr and the memory addresses of objects."""
        texts = (MEMORY_ADDRESS.sub("", output.plain_text) for output in self.outputs if output.name != "stderr")
        return [line.rstrip() for text in texts for line in text.splitlines() if line.strip()]


class Notebook(BaseModel):
    cells: Annotated[list[Cell], Field(max_length=MAX_CELLS)]

    @property
    def headline(self) -> str:
        """The first line of the first Markdown cell that is not empty, without markup."""
        sources = (cell.source.strip() for cell in self.cells if cell.cell_type == "markdown")
        first_line = next(filter(None, sources), "").partition("\n")[0]
        return re.sub(r"\*\*|`", "", first_line.lstrip("# "))

    @property
    def markdown_text(self) -> str:
        return "\n\n".join(cell.source for cell in self.cells if cell.cell_type == "markdown")

    def describe_error(self) -> str:
        """Return an empty string if no cell raised an exception."""
        for number, cell in enumerate(self.cells, 1):
            if cell.error:
                return f"Cell {number} raised {truncate_line(cell.error.plain_text, 300)}"
        return ""

    def serialize(self) -> str:
        cells = [_serialize_cell(cell, number) for number, cell in enumerate(self.cells, 1)]
        document = {"cells": cells, "metadata": NOTEBOOK_METADATA, "nbformat": 4, "nbformat_minor": 5}
        return json.dumps(document, indent=1) + "\n"

    def format_for_model(self, *, include_sources: bool) -> str:
        parts = []
        for number, cell in enumerate(self.cells, 1):
            if include_sources:
                parts.append(f"[cell {number}, {cell.cell_type}]\n{cell.source[:6000]}")
            if output_text := "\n".join(output.traceback_or_text for output in cell.outputs):
                parts.append(f"[output of cell {number}]\n{output_text[:3000]}")
        return "\n".join(parts)


def _serialize_cell(cell: Cell, number: int) -> dict[str, Any]:
    data: dict[str, Any] = {"id": f"cell-{number}", "cell_type": cell.cell_type, "metadata": {}, "source": cell.source}
    if cell.cell_type == "code":
        data["execution_count"] = cell.execution_count
        data["outputs"] = [
            output.model_dump(include={"output_type", *FIELDS_BY_OUTPUT_TYPE[output.output_type]})
            for output in cell.outputs
        ]
    return data


def build_notebook(headline: str, cells: Sequence[tuple[Literal["markdown", "code"], str]]) -> Notebook:
    """`cells` has the type and source of each cell that follows the headline."""
    title_cell = Cell(cell_type="markdown", source=f"# {truncate_line(headline, 500)}")
    return Notebook(cells=[title_cell, *(Cell(cell_type=cell_type, source=source) for cell_type, source in cells)])


def parse_notebook(content: str | bytes) -> Notebook:
    try:
        return Notebook.model_validate(sanitize_json(json.loads(content)))
    except ValidationError as error:
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"]))
        raise InvalidRequestError(f"{NOTEBOOK_FILENAME} is not a notebook: {location}: {details['msg']}.") from None
    except ValueError, RecursionError:
        raise InvalidRequestError(f"{NOTEBOOK_FILENAME} is not a notebook, as it is not JSON.") from None


def describe_difference(stored: Notebook, executed: Notebook) -> str:
    """Return why `executed` does not reproduce `stored`, if it does not. Stored cells that never ran are ignored."""
    if error := executed.describe_error():
        return error
    if not any(cell.outputs for cell in executed.cells):
        return "No code in it shows anything, so none of its result is computed."
    for number, (stored_cell, executed_cell) in enumerate(zip(stored.cells, executed.cells, strict=True), 1):
        if not (stored_cell.outputs or stored_cell.execution_count):
            continue
        expected_lines = stored_cell.comparable_lines
        actual_lines = executed_cell.comparable_lines
        if expected_lines != actual_lines:
            pairs = zip([*expected_lines, "nothing"], [*actual_lines, "nothing"], strict=False)
            expected, actual = next((pair for pair in pairs if pair[0] != pair[1]), ("nothing", "more"))
            return (
                f"Cell {number} gave “{truncate_line(actual, 120)}” "
                f"where the stored one has “{truncate_line(expected, 120)}”."
            )
    return ""
