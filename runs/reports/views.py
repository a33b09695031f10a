"""A run's report, audit and export, and the Status page."""

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods

from agents.llm import catalog
from runs.permissions import Permission, get_run_or_404
from runs.presenters.permissions import build_permission_context
from runs.reports import agent_status, export, scoring
from runs.reports.markdown_report import build_report
from runs.reports.trace import build_trace
from runsite.accounts.permissions import get_request_user
from runsite.lib.forms import RequestForm, TextField
from runsite.lib.htmx import HtmxRequest


class AuditForm(RequestForm):
    model = TextField()


@require_http_methods(["GET", "POST"])
def show_report(request: HtmxRequest, ref: str) -> HttpResponse:
    """POST starts an audit. An HTMX request gets only the audit's section."""
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.CONTROL if request.method == "POST" else Permission.VIEW, ref=ref)
    if request.method == "POST":
        scoring.start_audit(run, user=user, model=AuditForm.parse(request.POST)["model"])
    trace = build_trace(run, include_tracebacks=False)
    context = {
        "run": run,
        "score": scoring.compute_score(run, trace),
        "model_names": catalog.list_model_names(),
        **build_permission_context(user, run),
    }
    if request.htmx:
        return render(request, "reports/report.html#audit", context)
    return render(request, "reports/report.html", {**context, "report": build_report(trace)})


@require_GET
def download_export(request: HttpRequest, ref: str) -> StreamingHttpResponse:
    return export.build_export_response(get_run_or_404(get_request_user(request), Permission.FULL_STEPS, ref=ref))


@require_GET
def list_statuses(request: HttpRequest) -> HttpResponse:
    statuses = agent_status.list_agent_statuses(get_request_user(request))
    return render(request, "reports/agent_status.html", {"statuses": statuses})
