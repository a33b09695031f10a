"""The "Best so far" chart, with a study's rows as points.

Positions are in percent, from the top left. Every computation that reads all rows runs in Postgres.
"""

from dataclasses import dataclass
from enum import StrEnum
from math import ceil, floor, log10
from typing import Any, NamedTuple, Self

from django.db.models import Aggregate, Case, Count, F, FloatField, Func, Max, Min, Q, QuerySet, RowRange, When, Window
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from agents.config.studies import Objective
from runs.studies.models import Evaluation, Study
from runsite.lib.formatting import format_clock, format_duration, format_number

# Columns and bands of the sampling grid. A cell holds at most one counted and one uncounted point.
FINE_GRID = (400, 200)
COARSE_GRID = (64, 26)
MAX_FINE_GRID_ROWS = 3000
MIN_LOG_SCALE_RATIO = 100  # Of the largest value to the smallest.
AXIS_MARGIN_PERCENT = 5
MAX_AXIS_VALUE = 1.7e308
MAX_AXIS_EXPONENT = 308
TARGET_TICK_COUNT = 7
ROW_NUMBER_MODULUS = 2**31

type Rows = QuerySet[Evaluation, Any]
type Tick = tuple[float, str]  # A position and a label.


class ChartRow(NamedTuple):
    number: int
    seconds: float
    value: float | None
    counts: bool


class PointStyle(StrEnum):
    """The values are CSS classes."""

    COUNTED = "counted"
    UNCOUNTED = "uncounted"
    ABOVE_AXIS = "above"
    BELOW_AXIS = "below"


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    style: PointStyle
    row: ChartRow
    hidden_row_count: int  # The other rows in its cell of the grid.
    is_improvement: bool


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    best_path: str  # The running best, as SVG path data.
    reference_lines: list[Tick]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    allows_log: bool
    is_log: bool


@dataclass(frozen=True)
class Axis:
    """The y axis. `low` and `high` are the values at its ends, or their logarithms if `is_log`."""

    low: float
    high: float
    is_log: bool

    @classmethod
    def from_values(cls, values: list[float], is_log: bool) -> Self:
        low = min(values, default=0)
        high = max(values, default=1)
        if is_log:
            low = log10(low)
            high = log10(high)
        if high > low:
            margin = max((high / 100 - low / 100) * AXIS_MARGIN_PERCENT, abs(high) * 1e-9)
        else:
            margin = abs(high) / 20
        margin = margin or 1
        return cls(max(low - margin, -MAX_AXIS_VALUE), min(high + margin, MAX_AXIS_VALUE), is_log)

    def compute_position(self, value: float) -> float:
        if self.is_log and value <= 0:
            return 200  # Below the axis.
        scaled_value = log10(value) if self.is_log else value
        # The terms are halved so that a difference of the largest floats cannot overflow.
        return 100 * ((self.high / 2 - scaled_value / 2) / (self.high / 2 - self.low / 2))

    def build_band_expression(self, band_count: int) -> Func:
        """Return the index of the horizontal band that contains a row's value."""
        logarithm = Case(When(value__gt=0, then=Func("value", function="log")), When(value__lte=0, then=-999.0))
        scaled_value = logarithm if self.is_log else F("value")
        return Func(scaled_value, self.low, self.high, band_count, function="width_bucket", output_field=FloatField())

    @property
    def ticks(self) -> list[Tick]:
        if self.is_log:
            exponents = _list_round_values(self.low, min(self.high, MAX_AXIS_EXPONENT), min_step=1)
            values = [10.0**exponent for exponent in exponents]
        else:
            values = _list_round_values(self.low, self.high, min_step=0)
        return [(round(self.compute_position(value), 2), format_number(value, 12)) for value in values]


def build_chart(study: Study, objective: Objective, *, is_by_time: bool, is_log: bool | None) -> Chart:
    """If `is_log` is None, the scale is logarithmic when the running best spans `MIN_LOG_SCALE_RATIO`."""
    rows = study.evaluations.filter(number__lte=study.rows)
    counted_rows = rows.filter(counts=True)
    improvements = _list_improvements(counted_rows, objective.sign)
    extremes = _find_extremes(counted_rows)
    allows_log = _has_log_range(extremes)
    if is_log is None:
        is_log = _has_log_range([row.value or 0 for row in improvements])
    is_log = is_log and allows_log

    reference_lines = [line for line in objective.lines if line.value > 0 or not is_log]
    value_range = extremes if is_log else _find_inlier_extremes(counted_rows if extremes else rows, objective.sign)
    axis = Axis.from_values([*value_range, *(line.value for line in reference_lines)], is_log)
    x_field = "seconds" if is_by_time else "number"
    max_x = rows.aggregate(max_x=Max(x_field))["max_x"] or 1
    grid = COARSE_GRID if study.rows > MAX_FINE_GRID_ROWS else FINE_GRID
    hidden_counts = _sample_rows(rows, axis, x_field, max_x, grid)

    def compute_x(value: float) -> float:
        return 1 + 98 * value / max_x

    def build_point(row: ChartRow, is_improvement: bool) -> Point:
        non_finite_y = -1 if objective.sign > 0 else 101  # Beyond the worse end of the axis.
        y = non_finite_y if row.value is None else axis.compute_position(row.value)
        x = compute_x(getattr(row, x_field))
        hidden_count = hidden_counts.get(row.number, 0)
        return Point(x, min(max(y, 0), 100), _get_point_style(row, y), row, hidden_count, is_improvement)

    # Of the improvements that share a cell of the fine grid, only the last is drawn.
    improvement_points = (build_point(row, is_improvement=True) for row in improvements)
    best_points = list({(round(point.x * 4), round(point.y * 2)): point for point in improvement_points}.values())
    other_rows = _list_rows(rows.filter(number__in=hidden_counts.keys() - {point.row.number for point in best_points}))
    other_rows.sort(key=lambda row: row.counts)  # Counted points are drawn above uncounted ones.
    x_ticks = _list_time_ticks(max_x) if is_by_time else _list_number_ticks(max_x)
    return Chart(
        points=[*(build_point(row, is_improvement=False) for row in other_rows), *best_points],
        best_path=_build_step_path(best_points),
        reference_lines=[
            (round(axis.compute_position(line.value), 2), f"{line.label} {format_number(line.value)}".strip())
            for line in reference_lines
        ],
        x_ticks=[(round(compute_x(value), 2), label) for value, label in x_ticks],
        y_ticks=axis.ticks,
        allows_log=allows_log,
        is_log=is_log,
    )


def render_points(points: list[Point], unit_label: str) -> SafeString:
    """Render the SVG here, because a template is too slow for thousands of points. Only `unit_label` needs escaping."""
    unit = escape(f" {unit_label}".rstrip())
    links = []
    for point in points:
        row = point.row
        label_parts = [
            "no finite value" if row.value is None else format_number(row.value) + unit,
            f"after {format_duration(row.seconds)}",
        ]
        if not row.counts:
            label_parts.append("does not count")
        if point.hidden_row_count:
            label_parts.append(f"{point.hidden_row_count:,} more here")
        if point.style in (PointStyle.COUNTED, PointStyle.UNCOUNTED):
            shape = f'<circle cx="{point.x:.2f}%" cy="{point.y:.2f}%" r="3.5"/>'
        else:
            shape = f'<rect x="{point.x:.2f}%" y="{point.y:.2f}%" width="2" height="9"/>'
        tab_index = 0 if point.is_improvement else -1
        links.append(
            f'<a id="dot-{row.number}" href="?row={row.number}" class="{point.style}" tabindex="{tab_index}" '
            f'aria-label="Row {row.number:,}: {", ".join(label_parts)}" data-inspect>{shape}</a>'
        )
    return mark_safe("".join(links))


def _get_point_style(row: ChartRow, y: float) -> PointStyle:
    if y < 0:
        return PointStyle.ABOVE_AXIS
    if y > 100:
        return PointStyle.BELOW_AXIS
    return PointStyle.COUNTED if row.counts else PointStyle.UNCOUNTED


def _build_step_path(points: list[Point]) -> str:
    if not points:
        return ""
    steps = "".join(f"H{point.x:.2f}V{point.y:.2f}" for point in points[1:])
    return f"M{points[0].x:.2f} {points[0].y:.2f}{steps}H100"


def _has_log_range(values: list[float]) -> bool:
    return bool(values) and min(values) > 0 and max(values) / min(values) >= MIN_LOG_SCALE_RATIO


def _list_rows(rows: Rows) -> list[ChartRow]:
    return [ChartRow(*row) for row in rows.order_by("number").values_list(*ChartRow._fields)]


def _list_improvements(counted_rows: Rows, sign: int) -> list[ChartRow]:
    """Return the rows that are better than all earlier ones. A positive `sign` means that lower is better."""
    best_value = Min("value") if sign > 0 else Max("value")
    previous_best = Window(best_value, order_by="number", frame=RowRange(None, -1))
    is_better = Q(value__lt=F("previous_best")) if sign > 0 else Q(value__gt=F("previous_best"))
    return _list_rows(counted_rows.annotate(previous_best=previous_best).filter(is_better | Q(previous_best=None)))


def _build_quantile(fraction: float) -> Aggregate:
    template = f"percentile_disc({fraction}) WITHIN GROUP (ORDER BY %(expressions)s)"
    return Aggregate("value", template=template, output_field=FloatField())


def _find_extremes(rows: Rows) -> list[float]:
    """Return the smallest and the largest value, or an empty list if no row has a value."""
    return [value for value in rows.aggregate(Min("value"), Max("value")).values() if value is not None]


def _find_inlier_extremes(rows: Rows, sign: int) -> list[float]:
    """Omit the rows beyond Tukey's far fence on the worse side, which would flatten the other points."""
    lower, upper = rows.aggregate(lower=_build_quantile(0.25), upper=_build_quantile(0.75)).values()
    if lower == upper:
        return _find_extremes(rows)
    fence_distance = 3 * (upper - lower)
    is_inlier = Q(value__lte=upper + fence_distance) if sign > 0 else Q(value__gte=lower - fence_distance)
    return _find_extremes(rows.filter(is_inlier))


def _sample_rows(rows: Rows, axis: Axis, x_field: str, max_x: float, grid: tuple[int, int]) -> dict[int, int]:
    """Select one row in each cell of `grid`. Map its number to the count of the cell's other rows."""
    column_count, band_count = grid
    column = Func(F(x_field) * 1.0 / max_x * column_count, function="floor", output_field=FloatField())
    # The choice is pseudorandom, because the first row of every cell would form stripes. The low bits are the number.
    random_key = (F("digest") % 1009 + 1009) * ROW_NUMBER_MODULUS + F("number")
    cells = rows.values("counts", column=column, band=axis.build_band_expression(band_count))
    samples = cells.annotate(sample_key=Max(random_key), row_count=Count("*")).values_list("sample_key", "row_count")
    return {sample_key % ROW_NUMBER_MODULUS: row_count - 1 for sample_key, row_count in samples}


def _list_round_values(low: float, high: float, min_step: float) -> list[float]:
    """Return the multiples of a step between `low` and `high`. The step is 1, 2 or 5 times a power of ten."""
    target_step = max(high / TARGET_TICK_COUNT - low / TARGET_TICK_COUNT, min_step, 1e-300)
    magnitude = 10.0 ** floor(log10(target_step))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= target_step * 0.999)
    return [index * step for index in range(ceil(low / step), floor(high / step) + 1)]


def _list_number_ticks(max_number: float) -> list[tuple[float, str]]:
    return [(number, f"{number:,.0f}") for number in _list_round_values(0, max_number, min_step=1)]


def _list_time_ticks(max_seconds: float) -> list[tuple[float, str]]:
    unit_seconds = next((unit for unit in (3600, 60) if max_seconds >= 3 * unit), 1)
    ticks = []
    for count in _list_round_values(0, max_seconds / unit_seconds, min_step=0):
        seconds = count * unit_seconds
        ticks.append((seconds, format_clock(seconds) if max_seconds >= 60 else f"{count:g} s"))
    return ticks
