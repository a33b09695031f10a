"""Rendering a chart as SVG. Runs in a child process."""

import io
import math
import re

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

COLORS = ["#4f6bed", "#e8833a", "#2a9d8f", "#d1495b", "#8e6bbf", "#b08968", "#3fa7d6", "#8a9a2b", "#c060a1", "#777"]
BAR_GROUP_WIDTH = 0.8
MAX_TICK_COUNT = 24
MAX_MARKED_POINTS = 40  # A line with more points has no markers.
MAX_HORIZONTAL_LABEL_CHARACTERS = 70  # Tick labels that take more in total are rotated.
STYLE = {
    "svg.fonttype": "none",  # Text stays text, and the browser's fonts cover every script.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.axisbelow": True,
    "legend.frameon": False,
}


def render_chart(
    kind: str, title: str, x: list[str | float], series: list[tuple[str, list[float | None]]], labels: list[str]
) -> str:
    """`series` has the name and the y values of each series, and `labels` the labels of the x and y axes."""
    for name, value in STYLE.items():
        matplotlib.rcParams[name] = value  # type: ignore[index]
    figure = Figure(figsize=(7.2, 3.8), layout="constrained")
    axes = figure.subplots()
    is_categorical = kind == "bar" or any(isinstance(value, str) for value in x)
    positions = [float(index if is_categorical else value) for index, value in enumerate(x)]
    for index, (_, values) in enumerate(series):
        y = [math.nan if value is None else value for value in values]
        if kind == "bar":
            width = BAR_GROUP_WIDTH / len(series)
            centers = [position - BAR_GROUP_WIDTH / 2 + width * (index + 0.5) for position in positions]
            axes.bar(centers, y, width, color=COLORS[index])
        else:
            marker = "o" if kind == "scatter" or len(x) <= MAX_MARKED_POINTS else ""
            line_style = "-" if kind == "line" else ""
            axes.plot(positions, y, marker + line_style, color=COLORS[index], markersize=4)
    if is_categorical:
        _set_category_ticks(axes, positions, x)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}"))
    axes.grid(axis="y", color="#e6e6e6")
    axes.set_title(_sanitize_label(title), loc="left", fontweight="bold")
    axes.set(xlabel=_sanitize_label(labels[0]), ylabel=_sanitize_label(labels[1]))
    if len(series) > 1:
        handles = [bars[0] for bars in axes.containers] or list(axes.lines)
        figure.legend(handles, [_sanitize_label(name) for name, _ in series], loc="outside right upper")
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _set_category_ticks(axes: Axes, positions: list[float], categories: list[str | float]) -> None:
    stride = math.ceil(len(categories) / MAX_TICK_COUNT)
    labels = [
        _sanitize_label(value if isinstance(value, str) else f"{value:.12g}", 30) for value in categories[::stride]
    ]
    if len(labels) * max(map(len, labels)) > MAX_HORIZONTAL_LABEL_CHARACTERS:
        axes.set_xticks(positions[::stride], labels, rotation=35, ha="right")
    else:
        axes.set_xticks(positions[::stride], labels, rotation=0, ha="center")


def _sanitize_label(text: str, max_length: int = 100) -> str:
    """Replace the characters that XML forbids, and truncate."""
    return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)[:max_length]
