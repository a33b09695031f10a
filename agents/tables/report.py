"""The report, for the model, of how one table was interpreted."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from agents.tables.grids import Row
from runsite.lib.formatting import truncate_line

MAX_EXAMPLES = 5
MAX_LISTED_RANGES = 20


class LineRanges:
    """Line numbers as ranges, such as `1-3, 7`. Rows are added in order. A range may span blank lines."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._ranges: list[list[int]] = []
        self._last_index = -2
        for row in rows:
            self.add_row(row)

    def add_row(self, row: Row) -> None:
        if row.position == self._last_index + 1:
            self._ranges[-1][1] = row.last_line
        else:
            self._ranges.append([row.line, row.last_line])
        self._last_index = row.position

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def __str__(self) -> str:
        texts = [str(first) if first == last else f"{first}-{last}" for first, last in self._ranges]
        if len(texts) > MAX_LISTED_RANGES:
            texts[MAX_LISTED_RANGES - 1 : -1] = [f"{len(texts) - MAX_LISTED_RANGES:,} more ranges"]
        return ", ".join(texts) or "none"


@dataclass
class Report:
    encoding: str = ""
    header_lines: LineRanges = field(default_factory=LineRanges)
    data_lines: LineRanges = field(default_factory=LineRanges)
    left_out_lines: LineRanges = field(default_factory=LineRanges)
    preamble: str = ""  # The text above the header, which may define a number that marks missing values.
    notes: list[str] = field(default_factory=list)
    rejected_rows: int = 0
    rejected: list[dict[str, object]] = field(default_factory=list)

    def reject(self, row: Row, reason: str) -> None:
        self.rejected_rows += 1
        self.left_out_lines.add_row(row)
        if len(self.rejected) < MAX_EXAMPLES:
            self.rejected.append(
                {"line": row.line, "why": reason, "text": truncate_line(" | ".join(row.cells).strip(" |"))}
            )

    def to_json(self) -> dict[str, Any]:
        lines = {"header": self.header_lines, "data": self.data_lines, "left_out": self.left_out_lines}
        return {
            "encoding": self.encoding,
            "lines": {key: str(ranges) for key, ranges in lines.items()} if any(lines.values()) else None,
            "notes": self.notes,
            "rejected_rows": self.rejected_rows,
            "rejected": self.rejected,
        }
