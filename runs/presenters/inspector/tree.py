"""A run's stages and steps as a tree, in the order of their start. The graph and the waterfall are layouts of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.utils import timezone

from agents.config.workflow_nodes import sort_nodes
from agents.tools.registry import get_tool_emoji
from runs.models import Run, Step
from runs.services.interrupts import annotate_waiting
from runs.services.kinds import get_kind

MAX_STEPS = 300
MAX_STAGES = 500
STAGE_KIND = "stage"


@dataclass
class TreeNode:
    query: str  # The query parameter that selects it, such as `step=3`.
    kind: str  # `STAGE_KIND` or a `Step.Kind`.
    name: str
    state: str
    start: float  # Unix time.
    end: float
    children: list[TreeNode] = field(default_factory=list)
    # For a workflow's root: each node's name, in topological order, and the names of the nodes that it depends on.
    dependencies: dict[str, set[str]] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def walk(self, depth: int = 0) -> Iterator[tuple[int, TreeNode]]:
        """Yield this node and its descendants in preorder, each with its depth."""
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)


def get_step_end(step: Step, now: datetime) -> datetime:
    """Return when `step` ended, or `now` if it is still open."""
    if step.status in (Step.Status.RUNNING, Step.Status.WAITING):
        return now
    return step.started_at + timedelta(seconds=step.seconds or 0)


def build_tree(run: Run) -> TreeNode:
    """A long run is limited to its latest steps, the stages that overlap them, and a workflow's nodes."""
    now = run.ended_at or timezone.now()
    steps = list(run.steps.filter(number__gt=run.last_step - MAX_STEPS).defer("input", "output").order_by("number"))
    stages = run.stages.defer("input", "data", "trace", "answer", "report")
    if run.last_step > MAX_STEPS:
        stages = stages.exclude(ended_at__lt=steps[0].started_at) | stages.filter_top_level().filter_nodes()
    stage_nodes: dict[int | None, TreeNode] = {}
    for stage in annotate_waiting(stages, "stage").order_by("pk")[:MAX_STAGES]:
        start = (stage.started_at or now).timestamp()
        end = (stage.ended_at or now).timestamp()
        stage_nodes[stage.pk] = TreeNode(f"stage={stage.pk}", STAGE_KIND, stage.name, stage.shown_state, start, end)
        if stage.parent_id in stage_nodes:
            stage_nodes[stage.parent_id].children.append(stage_nodes[stage.pk])
    root = next(iter(stage_nodes.values()))
    if get_kind(run.kind).has_nodes:
        root.dependencies = {node.name: node.dependencies for node in sort_nodes(run.revision.config.nodes)}
    for step in steps:
        if step.stage_id in stage_nodes:
            stage_nodes[step.stage_id].children.append(_build_step_node(step, now))
    for node in stage_nodes.values():
        node.children.sort(key=lambda child: child.start)
    return root


def _build_step_node(step: Step, now: datetime) -> TreeNode:
    name = f"{step.emoji or get_tool_emoji(step.name)} {step.name}" if step.kind == Step.Kind.TOOL else step.name
    end = get_step_end(step, now)
    return TreeNode(f"step={step.number}", step.kind, name, step.status, step.started_at.timestamp(), end.timestamp())
