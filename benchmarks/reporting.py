"""Percentiles, progress output, and Markdown tables in the format of docs/performance.md."""

import sys
from collections.abc import Iterable, Sequence
from statistics import quantiles


def format_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    alignments = ["---", *["--:"] * (len(titles) - 1)]
    return "\n".join(f"| {' | '.join(map(_format_cell, row))} |" for row in [titles, alignments, *rows])


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if value >= 20:
        return f"{value:,.0f}"
    if value >= 3:
        return f"{value:,.1f}"
    return f"{value:,.2f}"


def compute_p95(samples: Sequence[float]) -> float:
    return quantiles(samples, n=20, method="inclusive")[-1]


def print_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
