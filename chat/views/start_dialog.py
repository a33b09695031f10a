"""The dialog that starts an Agent Mode run of any kind of agent."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from agents.forms import RevisionNumberForm
from agents.llm import catalog
from agents.models import Revision
from agents.permissions import get_revision_or_404
from chat.forms import StartDialogForm, StartRunForm
from chat.services import turns
from runs.models import Artifact, Run
from runs.permissions import Permission, get_run_or_404
from runs.services import preflight
from runs.services.kinds import CheckStatus, get_kind
from runs.services.start import resolve_limits
from runs.workflows import planning
from runsite.accounts.models import Role
from runsite.accounts.permissions import get_request_user
from runsite.lib.errors import InvalidRequestError

MAX_LISTED_DRAFTS = 10


@require_http_methods(["GET", "POST"])
def start_agent(request: HttpRequest, project: str, name: str) -> HttpResponse:
    """GET renders the dialog, and POST starts the revision that it showed.

    The query may name an earlier run as a template. Its goal and files are reused, unless it was private.
    """
    user = get_request_user(request)
    query = StartDialogForm.parse(request.GET)
    template_run = None
    if query["template_ref"]:
        template_run = get_run_or_404(
            user, Permission.CONTROL, ref=query["template_ref"], agent__name=name, project__name=project
        )
    submitted_number = RevisionNumberForm.parse(request.POST)["revision"]
    revision_number = submitted_number or query["revision"] or _get_newer_draft_number(template_run)
    revision = get_revision_or_404(user, name, project, Role.MEMBER, revision_number)
    if template_run and template_run.mode != Run.Mode.AGENT:
        template_run = None
    checks = preflight.run_checks(revision, user)
    blocking_check = next((check for check in checks if check.status == CheckStatus.BLOCKED), None)
    if request.method == "GET":
        context = {
            **_build_dialog_context(revision, template_run),
            "checks": checks,
            "is_blocked": bool(blocking_check),
        }
        return render(request, "chat/dialogs/_start.html", context)
    if blocking_check:
        raise InvalidRequestError(f"{blocking_check.name} is blocked. {blocking_check.message}")
    data = StartRunForm.parse(request.POST)
    reuse_source = planning.LATEST_RUN if data["reuse_mode"] == "reuse" else None
    run = turns.start_turn(
        revision,
        data["goal"],
        user=user,
        trigger=Run.Trigger.WEB,
        mode=Run.Mode.AGENT,
        reuse_options=planning.build_reuse_options(revision, reuse_source, data["node_names"]),
        template_run=template_run,
    )
    return _render_launch(request, run) if run.launcher else HttpResponseClientRedirect(run.get_absolute_url())


def _get_newer_draft_number(run: Run | None) -> int | None:
    """Return the number of the run's revision if that is a draft, and no later revision has been published."""
    if run is None or not run.revision.is_draft:
        return None
    published = run.agent.published
    return run.revision.number if published is None or published.number < run.revision.number else None


def _build_dialog_context(revision: Revision, template_run: Run | None) -> dict[str, Any]:
    config = revision.config
    drafts = revision.agent.file_drafts.select_related("user").only("agent", "path", "user__username")
    context: dict[str, Any] = {
        "revision": revision,
        "model": config.model or config.model_function or catalog.get_default_model(),
        "limits": resolve_limits(config, Run.Mode.AGENT),
        "drafts": drafts[:MAX_LISTED_DRAFTS],
        "needs_goal": not get_kind(config.kind).get_default_goal(revision),
    }
    if template_run:
        context["goal"] = template_run.stages.get_root().input.get("goal", template_run.goal)
        context["files"] = template_run.artifacts.filter(origin=Artifact.Origin.UPLOAD)
    return context


@require_GET
def show_launch(request: HttpRequest, ref: str) -> HttpResponse:
    """Render the state of the run's submission to its launcher."""
    return _render_launch(request, get_run_or_404(get_request_user(request), Permission.CONTROL, ref=ref))


def _render_launch(request: HttpRequest, run: Run) -> HttpResponse:
    submission = run.submissions.filter(attempt=run.attempt).first()
    return render(request, "chat/dialogs/_launch.html", {"run": run, "submission": submission})
