"""The inspector: the panel beside a run's page or conversation."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from agents.llm import catalog
from agents.llm.messages import ModelReply
from runs.models import Artifact, Run, Stage, Step
from runs.permissions import Permission, get_run_or_404
from runs.presenters import progress, timeline
from runs.presenters.inspector.tabs import DEFAULT_TAB, STATE_TAB, TAB_BUILDERS, EventFilters
from runs.presenters.permissions import audit_full_steps_access, build_permission_context
from runs.services.kinds import get_kind
from runs.services.replayability import can_replay
from runs.views.forms import DetailForm, InspectorForm
from runsite.accounts.permissions import get_request_user
from runsite.lib.forms import CursorForm

# Takes the id or number of an item. Returns a context with `title` and `template`, or None if there is no such item.
type DetailBuilder = Callable[[HttpRequest, Run, int], dict[str, Any] | None]

# The items that open a detail panel instead of the tabs, by the query parameter that selects them.
DETAIL_BUILDERS: dict[str, DetailBuilder] = {}


@require_GET
def inspect_run(request: HttpRequest) -> HttpResponse:
    """The page uses the same query string, so that its URL identifies the selection."""
    user = get_request_user(request)
    data = InspectorForm.parse(request.GET)
    run = get_run_or_404(user, Permission.VIEW, ref=data["ref"])
    for parameter in DETAIL_BUILDERS:
        if parameter in request.GET:
            return _render_detail_panel(request, run, parameter)

    tab = data["tab"] if data["tab"] in TAB_BUILDERS else DEFAULT_TAB
    permissions = build_permission_context(user, run)
    context = _build_stage_selection(run, data["stage_id"]) or _build_step_selection(run, data["card"], data["step"])
    traced_stage = context.get("stage") or run.stages.only("trace").get_root()
    if permissions["can_view_full_steps"] and (tab == STATE_TAB or traced_stage.trace):
        audit_full_steps_access(user, run)
        context["trace"] = traced_stage.trace
    filters = EventFilters(data["text"], data["stage_name"], data["tool"], data["kind"], data["before"])
    if tab != STATE_TAB or permissions["can_view_full_steps"]:
        context |= TAB_BUILDERS[tab](run, filters)
    context |= {
        "run": run,
        "tab": tab,
        "tabs": list(TAB_BUILDERS),
        "tab_query": urlencode({"inspect": run.ref, "tab": tab}, safe="/"),
        **permissions,
    }
    return render(request, "runs/inspector/panel.html", context)


def _render_detail_panel(request: HttpRequest, run: Run, parameter: str) -> HttpResponse:
    data = DetailForm.parse(request.GET, parameter=parameter)
    context = DETAIL_BUILDERS[parameter](request, run, data["number"])
    if context is None:
        context = {"title": f"{parameter.capitalize()} {data['label']}"}
    return render(request, "runs/inspector/detail_panel.html", {"run": run, **context})


def _build_stage_selection(run: Run, stage_id: int) -> dict[str, Any] | None:
    stage = progress.list_stages(run).filter(pk=stage_id).first()
    if stage is None:
        return None
    context = {
        "selection_query": f"stage={stage.pk}",
        "stage": stage,
        "progress": progress.compute_progress(run, [stage])[0],
    }
    if stage.is_node:
        context |= _get_kind_context(run, stage)
    return context


def _build_step_selection(run: Run, card_number: int | None, step_number: int) -> dict[str, Any]:
    steps = run.steps.filter(card=card_number) if card_number else run.steps.filter(number=step_number)
    step = steps.first()
    if step is None:
        return {}
    context = {"selection_query": f"step={step.number}", "step": step, "card": timeline.load_card(run, step.card)}
    if step.kind != Step.Kind.TOOL and step.status == Step.Status.COMPLETED:
        context["reply"] = ModelReply.from_json(step.output, step.number)
    if step.kind != Step.Kind.SYNTHESIS:
        agent_stage = run.stages.get(path=step.stage.agent_path)
        is_replayable = can_replay(agent_stage)
        context |= {
            "model_names": catalog.list_model_names(),
            "instructions": agent_stage.input.get("instructions", agent_stage.revision.config.instructions),
            "is_replayable": is_replayable,
            "is_forkable": is_replayable and run.mode != Run.Mode.COPY and not get_kind(run.kind).fork_refusal,
        }
    return context


def _build_delegation_detail(request: HttpRequest, run: Run, stage_id: int) -> dict[str, Any] | None:
    stage = progress.list_stages(run).filter(pk=stage_id).first()
    if stage is None:
        return None
    stages = [stage] if stage.is_root else Stage.objects.filter_with_items(stage)
    cards, next_cursor = timeline.load_stage_cards(run, stages, CursorForm.parse(request.GET)["before"])
    step_numbers = run.steps.filter(stage__in=stages).values("number")
    artifacts = run.artifacts.filter(origin=Artifact.Origin.MADE, step__in=step_numbers).order_by("pk")
    return {
        "template": "runs/inspector/_delegation.html",
        "title": stage.name,
        "stage": stage,
        "progress": progress.compute_progress(run, [stage])[0],
        "task": run.goal if stage.is_root else stage.input.get("task", ""),
        "report": run.answer if stage.is_root else stage.answer,
        "changed_files": {artifact.name: artifact for artifact in artifacts}.values(),
        "cards": cards,
        "next_cursor": next_cursor,
        **_get_kind_context(run, stage),
    }


def _get_kind_context(run: Run, stage: Stage) -> dict[str, Any]:
    # An Ask why copy of a workflow has the workflow's revision and nodes, but not its kind.
    kind_name = run.revision.config.kind if stage.is_node else run.kind
    return get_kind(kind_name).get_stage_context(run, stage)


DETAIL_BUILDERS["delegation"] = _build_delegation_detail
