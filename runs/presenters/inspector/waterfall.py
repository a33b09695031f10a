"""The tree as bars on one time axis. Long idle intervals are collapsed. Positions are percentages of the axis."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from agents.tools.capabilities import list_tool_names
from runs.presenters.inspector.tree import STAGE_KIND, TreeNode

MIN_IDLE_SECONDS = 10  # A longer interval without an active call is collapsed.
GAP_WIDTH_FRACTION = 0.06  # The width of a collapsed interval, relative to all the others together.
MAX_INDENT_DEPTH = 4


@dataclass(frozen=True)
class Bar:
    node: TreeNode
    depth: int
    left: float
    width: float


class Gap(NamedTuple):
    """A collapsed idle interval that lasted `seconds`."""

    left: float
    width: float
    seconds: float


@dataclass(frozen=True)
class Waterfall:
    bars: list[Bar]
    gaps: list[Gap]


class _Interval(NamedTuple):
    start: float
    end: float
    is_idle: bool


def build_waterfall(root: TreeNode) -> Waterfall:
    rows = list(root.walk())
    intervals = _split_intervals([node for _, node in rows])
    active_seconds = sum(interval.end - interval.start for interval in intervals if not interval.is_idle)
    gap_length = max(active_seconds * GAP_WIDTH_FRACTION, 0.001)
    timestamps = [interval.start for interval in intervals]
    offsets = [0.0]
    for interval in intervals:
        offsets.append(offsets[-1] + (gap_length if interval.is_idle else interval.end - interval.start))
    if intervals:
        timestamps.append(intervals[-1].end)

    def to_percent(timestamp: float) -> float:
        index = max(bisect_right(timestamps, timestamp) - 1, 0)
        return round(100 * offsets[index] / (offsets[-1] or 1), 2)

    def compute_extent(start: float, end: float) -> tuple[float, float]:
        """Return the left edge and the width, which is at least 1%."""
        return min(to_percent(start), 99), round(max(to_percent(end) - to_percent(start), 1), 2)

    bars = [Bar(node, min(depth, MAX_INDENT_DEPTH), *compute_extent(node.start, node.end)) for depth, node in rows]
    gaps = [Gap(*compute_extent(start, end), end - start) for start, end, is_idle in intervals if is_idle]
    return Waterfall(bars, gaps)


def _split_intervals(nodes: list[TreeNode]) -> list[_Interval]:
    """Split the time axis at every start and end of `nodes`."""
    blocking_tool_names = tuple(list_tool_names(lambda capabilities: capabilities.waits_for_reply))
    deltas: Counter[float] = Counter()
    for node in nodes:
        weight = 1 if _is_active_call(node, blocking_tool_names) else 0
        deltas[node.start] += weight
        deltas[node.end] -= weight
    intervals = []
    active_count = 0
    for start, end in pairwise(sorted(deltas)):
        active_count += deltas[start]
        intervals.append(_Interval(start, end, active_count == 0 and end - start > MIN_IDLE_SECONDS))
    return intervals


def _is_active_call(node: TreeNode, blocking_tool_names: tuple[str, ...]) -> bool:
    """A call of a blocking tool only waits, for a user or for another stage."""
    return node.kind != STAGE_KIND and node.state != "waiting" and not node.name.endswith(blocking_tool_names)
