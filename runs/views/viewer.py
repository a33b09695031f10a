"""A run's tabs. A live page requests its progress header and its tab again whenever the run has new events."""

from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from agents.views.setup import build_setup_context
from runs.models import Run, Stage
from runs.permissions import Permission, get_run_or_404
from runs.presenters.permissions import build_permission_context, read_stage_trace
from runs.presenters.timeline import load_timeline_without_cards
from runs.presenters.viewer import lanes, logs, spans
from runs.services.kinds import get_kind
from runs.views.forms import LogsTabForm
from runs.views.runs import show_overview
from runsite.accounts.permissions import get_request_user
from runsite.lib.forms import OffsetForm

type TabContextBuilder = Callable[[HttpRequest, Run], dict[str, Any]]

# How the header counts a stage in each state. Any other state is "finished".
STATE_LABELS: dict[str, str] = {Stage.State.RUNNING: "running", Stage.State.PENDING: "queued"}


def as_tab_view(name: str, template_name: str) -> Callable[[TabContextBuilder], Callable[..., HttpResponse]]:
    """Make a view of a function that returns a tab's context. `name` is in `RunKind.tabs`, and names the route.

    A request with the header `Runsite-Pieces` gets the progress header and the tab without the page around them, or
    only the progress header if the value is `header`.
    """

    def decorate(build_context: TabContextBuilder) -> Callable[..., HttpResponse]:
        @require_GET
        @wraps(build_context)
        def show_tab(request: HttpRequest, ref: str) -> HttpResponse:
            user = get_request_user(request)
            run = get_run_or_404(user, Permission.VIEW, ref=ref)
            if name not in get_kind(run.kind).tabs:
                raise Http404
            requested_fragments = request.headers.get("Runsite-Pieces")
            context = {"run": run, "tab": name, **build_permission_context(user, run), **_build_header_context(run)}
            if requested_fragments != "header":
                context |= {"tab_template": template_name, **build_context(request, run)}
            if requested_fragments:
                return render(request, "runs/viewer/page.html#fragments", context)
            return render(request, "runs/viewer/page.html", {**context, "timeline": load_timeline_without_cards(run)})

        return show_tab

    return decorate


def _build_header_context(run: Run) -> dict[str, Any]:
    kind = get_kind(run.kind)
    kind_context = kind.get_header_context(run)
    stages = kind_context.get("counted_stages", run.stages.filter_top_level())
    # A stage that ended without starting is not counted.
    states = stages.filter(Q(ended_at=None) | ~Q(started_at=None)).values_list("state", flat=True)
    return {
        **kind_context,
        "stage_counts": Counter(STATE_LABELS.get(state, "finished") for state in states),
        "time_marks": [(f"{factor:g}", round(100 * factor / kind.kill_factor, 2)) for factor in kind.time_marks],
        "max_seconds": run.limit_seconds * kind.kill_factor,
    }


@require_GET
def show_default_tab(request: HttpRequest, ref: str) -> HttpResponse:
    kind_name = Run.objects.filter(ref=ref).values_list("kind", flat=True).first()
    if kind_name is None:
        raise Http404
    if get_kind(kind_name).tabs[0] == "overview":
        return show_overview(request, ref=ref)
    return show_timeline_tab(request, ref=ref)


@as_tab_view("timeline", "runs/viewer/_timeline.html")
def show_timeline_tab(request: HttpRequest, run: Run) -> dict[str, Any]:
    offset = OffsetForm.parse(request.GET)["offset"]
    kind = get_kind(run.kind)
    if "overview" in kind.tabs and not run.stages.exclude_roots().exists():
        page = spans.list_call_spans(run, offset)
        page_size = spans.CALLS_PER_PAGE
    else:
        page = spans.list_stage_spans(run, offset)
        page_size = spans.STAGES_PER_PAGE
    root = run.stages.only("run", "name", "state", "started_at").get_root()
    started_at = root.started_at or run.created_at
    return {
        "root": root,
        "layout": lanes.build_lane_layout(kind.select_spans(run, page), spans.list_pauses(run), started_at),
        "offset": offset,
        "next_offset": offset + page_size if len(page) == page_size else None,
    }


@as_tab_view("logs", "runs/viewer/_logs.html")
def show_logs_tab(request: HttpRequest, run: Run) -> dict[str, Any]:
    data = LogsTabForm.parse(request.GET)
    sources = logs.get_source_labels(run)
    stages = run.stages.filter_top_level() | run.stages.filter_roots()
    stage = stages.filter(pk=data["stage_id"]).first()
    if stage:
        source = ""
        entries = logs.list_stage_entries(run, stage, data["until"])
    else:
        source = data["source"] if data["source"] in sources else logs.RUN_SOURCE
        entries = logs.list_source_entries(run, source, data["until"])
    return {
        "sources": sources,
        "source": source,
        "stages": stages.order_by("pk").values_list("pk", "name"),
        "stage": stage,
        "trace": read_stage_trace(get_request_user(request), run, stage) if stage else "",
        "entries": entries[: logs.ENTRIES_PER_PAGE][::-1],
        "next_cursor": entries[logs.ENTRIES_PER_PAGE].number if len(entries) > logs.ENTRIES_PER_PAGE else None,
        "until": data["until"],
    }


@as_tab_view("setup", "agents/_setup.html")
def show_setup_tab(request: HttpRequest, run: Run) -> dict[str, Any]:
    return build_setup_context(request, run.agent, run.revision)
