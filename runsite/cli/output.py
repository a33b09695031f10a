"""Printing to the terminal. Control characters are replaced, so that no text can inject escape sequences."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from typing import IO

from runsite.lib.formatting import replace_control_characters

JSON_OUTPUT_VERSION = 1
STATUS_COLORS = {"completed": 32, "running": 36, "failed": 31, "waiting": 33, "halted": 33, "interrupted": 33}


def sanitize_output(text: str) -> str:
    return replace_control_characters(text.replace("\r\n", "\n")).replace("\r", "␍")


def print_result(text: str) -> None:
    """Print a command's result to standard output."""
    print(sanitize_output(text), flush=True)


def print_status(text: str, end: str = "\n") -> None:
    """Print progress or an error to standard error."""
    print(sanitize_output(text), end=end, file=sys.stderr, flush=True)


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps({"v": JSON_OUTPUT_VERSION, **document}, indent=2 if sys.stdout.isatty() else None), flush=True)


def print_table(rows: list[list[str]]) -> None:
    """Print aligned columns. On a terminal, a cell that is a run status is colored."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    use_color = is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")
    for row in rows:
        cells = []
        for cell, width in zip(row, widths, strict=True):
            text = sanitize_output(cell.ljust(width))
            if use_color and cell in STATUS_COLORS:
                text = f"\x1b[{STATUS_COLORS[cell]}m{text}\x1b[0m"
            cells.append(text)
        print("  ".join(cells).rstrip())


def is_terminal(stream: IO[str]) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def format_command(*arguments: object) -> str:
    """Return a `runsite` command line that the user can paste into a shell."""
    return shlex.join(["runsite", *map(str, arguments)])
