"""The layout of the Timeline tab. Time runs downwards, and there is a column for each concurrent span."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from math import floor, log2
from statistics import median

from runs.presenters.viewer.spans import Interval, WorkSpan

MIN_IDLE_SECONDS = 30 * 60  # An idle interval of this length is collapsed into a band.
# In pixels.
MIN_CARD_HEIGHT = 32
MEDIAN_CARD_HEIGHT = 150
MIN_HEIGHT_BUDGET = 900
IDLE_BAND_HEIGHT = 34
MIN_TICK_SPACING = 44
MIN_COLUMN_WIDTH = 150
TOP_MARGIN = 8.0
BOTTOM_MARGIN = 12


@dataclass(frozen=True)
class SpanCard:
    span: WorkSpan
    left: float  # In percent. The other lengths are in pixels.
    top: int
    height: int
    queued_top: int

    @property
    def queued_height(self) -> int:
        return self.top - self.queued_top


@dataclass(frozen=True)
class LaneLayout:
    column_count: int
    height: int
    cards: list[SpanCard]
    unstarted_spans: list[WorkSpan]
    idle_bands: list[tuple[int, float]]  # The top, and the seconds that the band replaces.
    ticks: list[tuple[int, float]]  # The top, and the seconds since the run started.

    @property
    def column_width(self) -> float:
        """In percent."""
        return round(100 / self.column_count, 3)

    @property
    def min_width(self) -> int:
        return self.column_count * MIN_COLUMN_WIDTH


def build_lane_layout(spans: Sequence[WorkSpan], pauses: Sequence[Interval], run_started_at: datetime) -> LaneLayout:
    """`pauses` are the intervals in which no worker held the run."""
    unstarted_spans = [span for span in spans if not span.started_at]
    started = [
        (span, (span.started_at, max(span.ended_at, span.started_at + datetime.resolution)))
        for span in spans
        if span.started_at
    ]
    if not started:
        return LaneLayout(1, 0, [], unstarted_spans, [], [])
    started.sort(key=lambda pair: pair[1])
    intervals = [interval for _, interval in started]
    end_times = sorted(end for _, end in intervals)
    queued_times = [span.queued_at for span, _ in started if span.queued_at]
    first_time = min([intervals[0][0], *queued_times])
    later_pauses = [pause for pause in pauses if pause[0] >= first_time]
    idle_intervals = [
        interval
        for interval in _iter_idle_intervals(intervals, later_pauses, first_time)
        if interval[0] < end_times[-1]
    ]
    positions = _compute_positions(intervals, idle_intervals, queued_times)
    columns = _assign_columns(started)
    column_count = max(columns) + 1

    cards = []
    for (span, (start, end)), column in zip(started, columns, strict=True):
        top = round(positions[start])
        queued_top = top
        # It waited for a slot only if another span ended while it was queued.
        if span.queued_at and bisect_right(end_times, span.queued_at) < bisect_right(end_times, start):
            queued_top = round(positions[span.queued_at])
        left = round(100 * column / column_count, 3)
        cards.append(SpanCard(span, left, top, round(positions[end]) - top, queued_top))
    return LaneLayout(
        column_count=column_count,
        height=round(max(positions.values())) + BOTTOM_MARGIN,
        cards=cards,
        unstarted_spans=unstarted_spans,
        idle_bands=[(round(positions[start]), (end - start).total_seconds()) for start, end in idle_intervals],
        ticks=_select_ticks(positions, run_started_at),
    )


def _iter_idle_intervals(
    intervals: Sequence[Interval], pauses: Sequence[Interval], first_time: datetime
) -> Iterator[Interval]:
    """Yield the long intervals in which no span was open, or the run was paused."""
    deltas: Counter[datetime] = Counter({first_time: 0})
    # A pause's weight cancels that of all spans together.
    for weighted_intervals, weight in ((intervals, 1), (pauses, -len(intervals))):
        for start, end in weighted_intervals:
            deltas[start] += weight
            deltas[end] -= weight
    timestamps = sorted(deltas)
    active_count = 0
    idle_since = None
    for timestamp in timestamps:
        active_count += deltas[timestamp]
        if idle_since and (active_count > 0 or timestamp == timestamps[-1]):
            if (timestamp - idle_since).total_seconds() >= MIN_IDLE_SECONDS:
                yield idle_since, timestamp
            idle_since = None
        elif active_count <= 0:
            idle_since = idle_since or timestamp


def _compute_scale(intervals: Sequence[Interval], total_seconds: float) -> float:
    """Return pixels per second. It is a power of two, so that it seldom changes on a live page."""
    median_seconds = median((end - start).total_seconds() for start, end in intervals)
    preferred_scale = MEDIAN_CARD_HEIGHT / max(median_seconds, 0.001)
    max_scale = max(MIN_HEIGHT_BUDGET, MEDIAN_CARD_HEIGHT * len(intervals)) / max(total_seconds, 0.001)
    return 2 ** floor(log2(min(preferred_scale, max_scale)))


def _compute_positions(
    intervals: Sequence[Interval], idle_intervals: Sequence[Interval], queued_times: Sequence[datetime]
) -> dict[datetime, float]:
    """Map each timestamp to its distance from the top, in ascending order.

    Time is to scale, except that idle intervals are collapsed and each card gets at least `MIN_CARD_HEIGHT`.
    """
    endpoints = (timestamp for interval in (*intervals, *idle_intervals) for timestamp in interval)
    timestamps = sorted({*queued_times, *endpoints})
    starts_by_end = defaultdict(list)
    for start, end in intervals:
        starts_by_end[end].append(start)
    idle_seconds = sum((end - start).total_seconds() for start, end in idle_intervals)
    scale = _compute_scale(intervals, (timestamps[-1] - timestamps[0]).total_seconds() - idle_seconds)
    positions = {timestamps[0]: TOP_MARGIN}
    for previous, timestamp in pairwise(timestamps):
        seconds = (timestamp - previous).total_seconds()
        distance = seconds * scale
        index = bisect_right(idle_intervals, previous, key=lambda interval: interval[0]) - 1
        if index >= 0 and timestamp <= idle_intervals[index][1]:
            idle_start, idle_end = idle_intervals[index]
            distance = IDLE_BAND_HEIGHT * seconds / (idle_end - idle_start).total_seconds()
        card_bottoms = [positions[start] + MIN_CARD_HEIGHT for start in starts_by_end[timestamp]]
        positions[timestamp] = max([positions[previous] + distance, *card_bottoms])
    return positions


def _assign_columns(started: Sequence[tuple[WorkSpan, Interval]]) -> list[int]:
    """Give each span the first column that is free at its start. A marker starts in column 0 and occupies none."""
    column_ends: list[datetime] = []
    columns = []
    for span, (start, end) in started:
        if span.is_marker:
            columns.append(0)
            continue
        column = next((index for index, column_end in enumerate(column_ends) if column_end <= start), None)
        if column is None:
            column = len(column_ends)
            column_ends.append(end)
        else:
            column_ends[column] = end
        columns.append(column)
    return columns


def _select_ticks(positions: dict[datetime, float], run_started_at: datetime) -> list[tuple[int, float]]:
    ticks: list[tuple[int, float]] = []
    for timestamp, position in positions.items():
        if not ticks or position - ticks[-1][0] >= MIN_TICK_SPACING:
            ticks.append((round(position), max((timestamp - run_started_at).total_seconds(), 0)))
    return ticks
