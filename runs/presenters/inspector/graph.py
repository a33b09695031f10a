"""The tree as nested boxes, from top to bottom. Lengths are in pixels.

Children that overlapped in time share a row. A workflow's nodes are arranged by their dependencies instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from runs.presenters.inspector.tree import TreeNode

LEAF_WIDTH = 168
LEAF_HEIGHT = 30
COLUMN_GAP = 12
ROW_GAP = 22
PADDING = 10
TITLE_HEIGHT = 28
ARROWHEAD_PATH = "m-3 -4l3 4l3 -4"


@dataclass
class Box:
    node: TreeNode
    rows: list[list[Box]]
    width: float = LEAF_WIDTH
    height: float = LEAF_HEIGHT
    x: float = 0
    y: float = 0

    @property
    def center_x(self) -> float:
        return self.x + self.width / 2

    @property
    def bottom(self) -> float:
        return self.y + self.height


@dataclass
class Graph:
    width: float
    height: float
    boxes: list[Box] = field(default_factory=list)
    edges: list[str] = field(default_factory=list)  # SVG path data.


def build_graph(root: TreeNode) -> Graph:
    box = _build_box(root)
    graph = Graph(box.width, box.height)
    _add_box(graph, box)
    return graph


def _build_box(node: TreeNode) -> Box:
    """Compute the sizes of the box and its descendants, but not their positions."""
    rows = _group_by_dependencies(node) if node.dependencies else _group_by_time(node)
    box = Box(node, [[_build_box(child) for child in row] for row in rows])
    if box.rows:
        box.width = max(map(_compute_row_width, box.rows)) + 2 * PADDING
        box.height = TITLE_HEIGHT + sum(_compute_row_height(row) + ROW_GAP for row in box.rows) - ROW_GAP + PADDING
    return box


def _group_by_dependencies(node: TreeNode) -> list[list[TreeNode]]:
    depths: dict[str, int] = {}
    for name, upstream_names in node.dependencies.items():
        depths[name] = max((depths[upstream] + 1 for upstream in upstream_names), default=0)
    rows = ([child for child in node.children if depths.get(child.name) == depth] for depth in range(len(depths)))
    return [row for row in rows if row]


def _group_by_time(node: TreeNode) -> list[list[TreeNode]]:
    rows: list[list[TreeNode]] = []
    row_end = 0.0
    for child in node.children:
        if child.start >= row_end:
            rows.append([])
        rows[-1].append(child)
        row_end = max(row_end, child.end)
    return rows


def _compute_row_width(row: list[Box]) -> float:
    return sum(box.width + COLUMN_GAP for box in row) - COLUMN_GAP


def _compute_row_height(row: list[Box]) -> float:
    return max(box.height for box in row)


def _add_box(graph: Graph, box: Box) -> None:
    """Add `box`, whose position is set. Position and add its descendants and the edges between them."""
    graph.boxes.append(box)
    y = box.y + TITLE_HEIGHT
    for row in box.rows:
        x = box.x + (box.width - _compute_row_width(row)) / 2
        for child in row:
            child.x = x
            child.y = y
            _add_box(graph, child)
            x += child.width + COLUMN_GAP
        y += _compute_row_height(row) + ROW_GAP
    graph.edges.extend(_iter_dependency_edges(box) if box.node.dependencies else _iter_sequence_edges(box))


def _iter_dependency_edges(box: Box) -> Iterator[str]:
    children = {child.node.name: child for row in box.rows for child in row}
    for name, upstream_names in box.node.dependencies.items():
        for upstream_name in upstream_names:
            if name in children and upstream_name in children:
                yield _build_curve(children[upstream_name], children[name])


def _build_curve(source: Box, target: Box) -> str:
    crosses_boxes = target.y - source.bottom > 2 * ROW_GAP and abs(target.center_x - source.center_x) < LEAF_WIDTH
    bend = -LEAF_WIDTH * 0.75 if crosses_boxes else 0
    first_control = f"{source.center_x + bend} {source.bottom + ROW_GAP / 2}"
    second_control = f"{target.center_x + bend} {target.y - ROW_GAP / 2}"
    start = f"{source.center_x} {source.bottom}"
    return f"M{start}C{first_control} {second_control} {target.center_x} {target.y}{ARROWHEAD_PATH}"


def _iter_sequence_edges(box: Box) -> Iterator[str]:
    """Edges between two rows meet at one junction, so their number is linear in the number of boxes."""
    for upper_row, lower_row in pairwise(box.rows):
        junction_y = lower_row[0].y - ROW_GAP / 2
        for child in upper_row:
            yield f"M{child.center_x} {child.bottom}V{junction_y}H{box.center_x}"
        for child in lower_row:
            yield f"M{box.center_x} {junction_y}H{child.center_x}V{child.y}{ARROWHEAD_PATH}"
