"""The template context of each of the inspector's tabs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet

from runs.models import Event, Run, Step
from runs.presenters import event_log, progress
from runs.presenters.inspector.graph import build_graph
from runs.presenters.inspector.tree import MAX_STEPS, build_tree
from runs.presenters.inspector.waterfall import build_waterfall
from runsite.lib.secrets import hide_secret_fields, mask_credentials

DEFAULT_TAB = "graph"
STATE_TAB = "state"  # It needs `Permission.FULL_STEPS`.
EVENTS_PER_PAGE = 100
MAX_SEARCHED_EVENTS = 2000
MAX_FILTER_CHOICES = 200
MAX_STATE_STAGES = 200
MAX_STATE_CHANGES = 100


@dataclass(frozen=True)
class EventFilters:
    """The filters of the Events tab. An empty string matches every event. `before` is an event's `seq`."""

    text: str
    stage_name: str
    tool: str
    kind: str
    before: int | None


class StateChange(NamedTuple):
    action: str  # `added`, `removed` or `changed`.
    path: str  # Keys, joined by dots.
    old_value: Any
    new_value: Any


def _build_graph_context(run: Run, filters: EventFilters) -> dict[str, Any]:
    return {"graph": build_graph(build_tree(run)), "omitted_step_count": max(run.last_step - MAX_STEPS, 0)}


def _build_waterfall_context(run: Run, filters: EventFilters) -> dict[str, Any]:
    return {"waterfall": build_waterfall(build_tree(run)), "omitted_step_count": max(run.last_step - MAX_STEPS, 0)}


def _build_events_context(run: Run, filters: EventFilters) -> dict[str, Any]:
    """Most events store no text, so a text filter is applied to the lines of a bounded number of events."""
    search_text = filters.text.casefold()
    limit = MAX_SEARCHED_EVENTS if search_text else EVENTS_PER_PAGE
    events = list(_filter_events(run, filters).order_by("-seq")[: limit + 1])
    lines = [line for line in event_log.describe_events(run, events[:limit]) if search_text in line.text.casefold()]
    next_cursor = None
    if len(lines) > EVENTS_PER_PAGE:
        next_cursor = lines[EVENTS_PER_PAGE - 1].seq
    elif len(events) > limit:
        next_cursor = events[limit - 1].seq
    tool_steps = run.steps.filter(kind=Step.Kind.TOOL)
    return {
        "lines": lines[:EVENTS_PER_PAGE][::-1],
        "next_cursor": next_cursor,
        "filters": filters,
        "dropdowns": [
            ("of", "Any stage", _list_choices(run.stages.all(), "name"), filters.stage_name),
            ("tool", "Any tool", _list_choices(tool_steps, "name"), filters.tool),
            ("kind", "Any kind", _list_choices(run.events.all(), "kind"), filters.kind),
        ],
    }


def _filter_events(run: Run, filters: EventFilters) -> QuerySet[Event]:
    events = event_log.filter_events(run)
    if filters.stage_name:
        events = events.filter(stage__name=filters.stage_name)
    if filters.kind:
        events = events.filter(kind=filters.kind)
    if filters.tool:
        step_numbers = run.steps.filter(kind=Step.Kind.TOOL, name=filters.tool).values("number")
        events = events.filter(Q(closed__in=step_numbers) | Q(opened__in=step_numbers))
    if filters.before is not None:
        events = events.filter(seq__lt=filters.before)
    return events


def _list_choices(rows: QuerySet[Any], field: str) -> list[str]:
    return sorted(rows.values_list(field, flat=True).distinct()[:MAX_FILTER_CHOICES])


def _build_state_context(run: Run, filters: EventFilters) -> dict[str, Any]:
    states = []
    for stage in run.stages.order_by("pk")[:MAX_STATE_STAGES]:
        if stage.is_delegation or stage.is_node:  # Their `data` is not a session's state.
            continue
        initial_state = stage.input.get("state", {})
        final_state = initial_state if stage.data is None else stage.data
        changes = list(islice(_iter_state_changes(initial_state, final_state), MAX_STATE_CHANGES))
        states.append({"stage": stage, "changes": changes, "final_state": hide_secret_fields(final_state)})
    has_state = any(state["final_state"] or state["changes"] for state in states)
    return {"states": states if has_state else []}


def _iter_state_changes(before: dict[str, Any], after: dict[str, Any], prefix: str = "") -> Iterator[StateChange]:
    for key in {**before, **after}:
        old_value = before.get(key)
        new_value = after.get(key)
        if isinstance(old_value, dict) and isinstance(new_value, dict) and not _is_secret_key(key):
            yield from _iter_state_changes(old_value, new_value, f"{prefix}{key}.")
            continue
        if key not in before:
            action = "added"
        elif key not in after:
            action = "removed"
        elif old_value != new_value:
            action = "changed"
        else:
            continue
        yield StateChange(action, prefix + key, _mask_value(key, old_value), _mask_value(key, new_value))


def _is_secret_key(key: str) -> bool:
    return hide_secret_fields({key: 0})[key] != 0


def _mask_value(key: str, value: Any) -> Any:
    return mask_credentials(hide_secret_fields({key: value})[key])


def _build_cost_context(run: Run, filters: EventFilters) -> dict[str, Any]:
    model_steps = run.steps.exclude(kind=Step.Kind.TOOL)
    totals = model_steps.values("name").annotate(**progress.USAGE_AGGREGATES, calls=Count("number"))
    return {
        "models": totals.order_by("name"),
        "steps": list(model_steps.defer("input", "output").order_by("-number")[:MAX_STEPS])[::-1],
    }


# By the tab's name, which also names its template in `runs/inspector/`.
TAB_BUILDERS: dict[str, Callable[[Run, EventFilters], dict[str, Any]]] = {
    DEFAULT_TAB: _build_graph_context,
    "timeline": _build_waterfall_context,
    "events": _build_events_context,
    STATE_TAB: _build_state_context,
    "cost": _build_cost_context,
}
