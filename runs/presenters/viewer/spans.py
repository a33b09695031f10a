"""The spans that a run's Timeline tab shows: its stages, or the tool calls of an agent that has none."""

from dataclasses import dataclass, field
from datetime import datetime

from django.utils import timezone

from runs.models import Run, Stage, Status, Step
from runs.presenters.inspector.tree import get_step_end
from runs.presenters.timeline import format_step_arguments
from runs.services.interrupts import annotate_waiting
from runsite.lib.formatting import truncate_line
from runsite.lib.secrets import mask_credentials

STAGES_PER_PAGE = 1000
CALLS_PER_PAGE = 200
MAX_TASK_LENGTH = 300

type Interval = tuple[datetime, datetime]


@dataclass
class WorkSpan:
    """A stage or a tool call on the time axis. `RunKind.select_spans` may change its state and set the last three."""

    query: str  # The query parameter that selects it, such as `card=3`.
    name: str
    state: str
    task: str
    queued_at: datetime | None
    started_at: datetime | None
    ended_at: datetime  # The current time, if it has not ended.
    stage: Stage | None = None
    tags: list[str] = field(default_factory=list)
    flag: str = ""  # A highlighted tag.
    is_marker: bool = False  # It is shown as a line across all lanes.

    @property
    def seconds(self) -> float:
        return max((self.ended_at - self.started_at).total_seconds(), 0) if self.started_at else 0

    @property
    def queued_seconds(self) -> float:
        if self.queued_at is None:
            return 0
        return max(((self.started_at or self.ended_at) - self.queued_at).total_seconds(), 0)


def list_stage_spans(run: Run, offset: int) -> list[WorkSpan]:
    """Return a page of the root's children, oldest first. A node that fans out is replaced by its items.

    `offset` counts from the newest.
    """
    items = run.stages.filter_items()
    stages = (run.stages.filter_top_level() | items).exclude(pk__in=items.values("parent"))
    stages = stages.exclude(started_at=None, queued_at=None).defer("trace", "answer", "report")
    page = list(annotate_waiting(stages, "stage").order_by("-pk")[offset : offset + STAGES_PER_PAGE])
    now = run.ended_at or timezone.now()
    return [
        WorkSpan(
            query=f"delegation={stage.pk}",
            name=stage.name,
            state=stage.shown_state,
            task=mask_credentials(truncate_line(stage.input.get("task", ""), MAX_TASK_LENGTH)),
            queued_at=stage.queued_at,
            started_at=stage.started_at,
            ended_at=stage.ended_at or now,
            stage=stage,
        )
        for stage in reversed(page)
    ]


def list_call_spans(run: Run, offset: int) -> list[WorkSpan]:
    """Return a page of the run's tool calls, oldest first. `offset` counts from the newest."""
    steps = run.steps.filter(kind=Step.Kind.TOOL)
    steps = steps.only("run", "card", "name", "status", "input", "started_at", "seconds")
    page = list(steps.order_by("-number")[offset : offset + CALLS_PER_PAGE])
    now = run.ended_at or timezone.now()
    return [
        WorkSpan(
            query=f"card={step.card}",
            name=step.name,
            state=step.status,
            task=format_step_arguments(step),
            queued_at=None,
            started_at=step.started_at,
            ended_at=get_step_end(step, now),
        )
        for step in reversed(page)
    ]


def list_pauses(run: Run) -> list[Interval]:
    """Return the intervals in which no worker held the run: it was parked, queued, or between attempts."""
    event_kinds = ["started", *(status for status in Status.values if status != Status.RUNNING)]
    pauses = []
    paused_at = None
    for kind, timestamp in run.events.filter(kind__in=event_kinds).order_by("seq").values_list("kind", "at"):
        if kind != "started":
            paused_at = paused_at or timestamp
        elif paused_at:
            pauses.append((paused_at, timestamp))
            paused_at = None
    if paused_at and run.active:
        pauses.append((paused_at, timezone.now()))
    return pauses
