"""The tools that list, read and write a run's files."""

import itertools
import re
from collections.abc import Container
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field

from agents.formats.text import is_legacy_encoding
from agents.tables.escaping import escape_formulas
from agents.tools.capabilities import Capabilities, register_capabilities
from agents.tools.child_process.runner import call_in_child
from agents.tools.registry import ToolError, ToolOutput, Workspace, tool
from runsite.lib.formatting import format_count
from runsite.lib.validation import suggest_alternative

READ_PAGE_LENGTH = 8000
MAX_INLINE_CSV_LENGTH = 4000  # Longer content is escaped in a child process.

# The tool behind a workflow node's `write`. Models cannot call it: the worker creates it for each upload.
NODE_WRITE_TOOL_NAME = "write_file"
register_capabilities(NODE_WRITE_TOOL_NAME, Capabilities(is_data_source=False))


def find_unused_name(name: str, used_names: Container[str]) -> str:
    """Return `name`, with the lowest number added that makes it unique."""
    path = PurePosixPath(name)
    names = itertools.chain([name], (f"{path.stem}-{number}{path.suffix}" for number in itertools.count(2)))
    return next(candidate for candidate in names if candidate not in used_names)


def validate_file_name(name: str) -> None:
    if len(name) > 120 or not name.isprintable() or re.search(r"[/\\]|^\.|^\s*$", name):
        raise ToolError("Give a plain file name of up to 120 characters, with no folder.")


@tool("🗂️", read_only=True, capabilities=Capabilities(reads_files=True))
async def artifact_list(workspace: Workspace) -> ToolOutput:
    """List the run's files: those attached, and those made so far."""
    files = [
        {"name": file.name, "media_type": file.media_type, "bytes": file.size} for file in workspace.files.values()
    ]
    return ToolOutput(files, ", ".join(workspace.files) or "No files")


@tool("📖", read_only=True, summary_argument="name", capabilities=Capabilities(reads_files=True))
async def artifact_read(
    workspace: Workspace, name: str, offset: Annotated[int, Field(ge=0)] = 0, encoding: str = ""
) -> ToolOutput:
    """Read part of one of the run's text, PDF, Word or PowerPoint files, from `offset` characters in.

    Give `encoding` only if the text is garbled.
    """
    if name not in workspace.files:
        raise ToolError(f"The run has no file named {name[:300]}. {suggest_alternative(name[:300], workspace.files)}")
    file = {"path": await workspace.get_path(name), "name": name, "media_type": workspace.files[name].media_type}
    text, used_encoding = await call_in_child(
        "agents.formats.extraction:read_text", **file, offset=offset, length=READ_PAGE_LENGTH + 1, encoding=encoding
    )
    if not text:
        return ToolOutput(f"The file ends before offset {offset}.")
    summary = f"{format_count(len(text[:READ_PAGE_LENGTH]), 'character')} from {offset:,}: {text[:400]}"
    notes = f"\n[Decoded as {used_encoding}.]" if not encoding and is_legacy_encoding(used_encoding) else ""
    if len(text) > READ_PAGE_LENGTH:
        notes += f"\n[There is more. Read on with offset {offset + READ_PAGE_LENGTH}.]"
    return ToolOutput(text[:READ_PAGE_LENGTH] + notes, summary)


@tool(
    "💾", repeatable=True, summary_argument="name", capabilities=Capabilities(accepts_upload=True, is_data_source=False)
)
async def artifact_write(workspace: Workspace, name: str, content: str) -> ToolOutput:
    """Save a text file, such as report.md or totals.csv, which the user can download beneath your answer."""
    validate_file_name(name)
    escaped_count = 0
    if name.lower().endswith((".csv", ".tsv")):
        is_tsv = name.lower().endswith(".tsv")
        if len(content) <= MAX_INLINE_CSV_LENGTH:
            content, escaped_count = escape_formulas(content, is_tsv)
        else:
            content, escaped_count = await call_in_child(
                "agents.tables.escaping:escape_formulas", text=content, is_tsv=is_tsv
            )
    file = await workspace.write(name, content.encode())
    message = f"Saved {name}."
    if escaped_count:
        message += f" A leading ' was added to {format_count(escaped_count, 'cell')} that would run as a formula."
    return ToolOutput(message, f"Saved {name}, {format_count(file.size, 'byte')}")
