"""The entries of the Logs tab. They reveal no more than the run's page does.

Each list is newest first, and has one entry more than a page if an earlier page exists. `until` is the `number` of the
newest entry to include.
"""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import OuterRef, QuerySet, Subquery

from runs.models import Event, Run, Stage, Step
from runs.presenters.event_log import describe_events
from runs.presenters.timeline import format_step_arguments
from runs.services.kinds import get_kind
from runsite.lib.secrets import mask_credentials

ENTRIES_PER_PAGE = 200
RUN_SOURCE = "run"
TOOLS_SOURCE = "tools"


@dataclass(frozen=True)
class LogEntry:
    number: int  # An event's `seq`, or a tool step's number.
    at: datetime
    stage_name: str | None
    text: str
    status: str = ""  # This and `card` are set for a tool step.
    card: int | None = None


def get_source_labels(run: Run) -> dict[str, str]:
    kind_sources = {name: name.capitalize() for name in get_kind(run.kind).log_sources}
    return {RUN_SOURCE: "Run log", **kind_sources, TOOLS_SOURCE: "Tool calls"}


def list_source_entries(run: Run, source: str, until: int | None) -> list[LogEntry]:
    """`source` is a key of `get_source_labels`."""
    if source == TOOLS_SOURCE:
        return _list_tool_entries(run, until)
    events = run.events.all() if source == RUN_SOURCE else run.events.filter(kind=source)
    return _list_event_entries(run, events, until)


def list_stage_entries(run: Run, stage: Stage, until: int | None) -> list[LogEntry]:
    stages = [stage] if stage.is_root else Stage.objects.filter_with_items(stage)
    return _list_event_entries(run, run.events.filter(stage__in=stages), until)


def _list_event_entries(run: Run, events: QuerySet[Event], until: int | None) -> list[LogEntry]:
    page = list(events.filter(seq__lte=min(until or run.seq, run.seq)).order_by("-seq")[: ENTRIES_PER_PAGE + 1])
    return [LogEntry(line.seq, line.at, line.stage, line.text) for line in describe_events(run, page)]


def _list_tool_entries(run: Run, until: int | None) -> list[LogEntry]:
    stage_name = Subquery(Stage.objects.filter(pk=OuterRef("stage")).values("name"))
    steps = run.steps.filter(kind=Step.Kind.TOOL, number__lte=until or run.last_step).defer("output")
    entries = []
    for step in steps.annotate(stage_name=stage_name).order_by("-number")[: ENTRIES_PER_PAGE + 1]:
        text = f"{step.name}({format_step_arguments(step)}) → {mask_credentials(step.summary) or '…'}"
        entries.append(LogEntry(step.number, step.started_at, step.stage_name, text, step.status, step.card))
    return entries
