"""The list of runs, and a run's overview, full steps, files and deletion."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from runs.models import Artifact, Run
from runs.permissions import Permission, get_artifact_or_404, get_run_or_404, list_visible_runs
from runs.presenters.permissions import build_permission_context
from runs.presenters.timeline import load_timeline
from runs.services import deletion, files
from runs.views.forms import StepPageForm
from runsite.accounts.permissions import get_request_user
from runsite.lib.forms import CursorForm

RUNS_PER_PAGE = 50
STEPS_PER_PAGE = 20


@require_GET
def list_runs(request: HttpRequest) -> HttpResponse:
    runs = list_visible_runs(get_request_user(request)).filter(mode=Run.Mode.AGENT)
    before = CursorForm.parse(request.GET)["before"]
    if before:
        runs = runs.filter(pk__lt=before)
    loaded_runs = list(runs.select_related("owner").defer("answer").order_by("-pk")[: RUNS_PER_PAGE + 1])
    context = {"runs": loaded_runs[:RUNS_PER_PAGE], "has_more": len(loaded_runs) > RUNS_PER_PAGE}
    return render(request, "runs/list.html", context)


@require_GET
def show_overview(request: HttpRequest, ref: str) -> HttpResponse:
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.VIEW, ref=ref)
    context = {
        "run": run,
        "tab": "overview",
        "timeline": load_timeline(run),
        "uploads": run.artifacts.filter(origin=Artifact.Origin.UPLOAD).order_by("pk"),
        **build_permission_context(user, run),
    }
    return render(request, "runs/overview.html", context)


@require_GET
def list_cards(request: HttpRequest, ref: str) -> HttpResponse:
    """Render the page of cards that precedes the step number `before`."""
    run = get_run_or_404(get_request_user(request), Permission.VIEW, ref=ref)
    timeline = load_timeline(run, CursorForm.parse(request.GET)["before"])
    return render(request, "runs/_cards.html", {"run": run, "timeline": timeline})


@require_GET
def list_steps(request: HttpRequest, ref: str) -> HttpResponse:
    run = get_run_or_404(get_request_user(request), Permission.FULL_STEPS, ref=ref)
    first_number = StepPageForm.parse(request.GET)["first_number"] or 1
    steps = list(run.steps.filter(number__gte=first_number).order_by("number")[:STEPS_PER_PAGE])
    next_number = first_number + STEPS_PER_PAGE
    context = {
        "run": run,
        "steps": steps,
        "artifacts": run.artifacts.filter(step__in=[step.number for step in steps]),
        "previous_number": max(first_number - STEPS_PER_PAGE, 1) if first_number > 1 else None,
        "next_number": next_number if next_number <= run.last_step else None,
    }
    return render(request, "runs/steps.html", context)


@require_GET
def download_artifact(request: HttpRequest, pk: int) -> StreamingHttpResponse:
    return files.build_download_response(get_artifact_or_404(get_request_user(request), pk))


@require_http_methods(["GET", "POST"])
def delete_run(request: HttpRequest, ref: str) -> HttpResponse:
    """GET returns the confirmation, so that it lists the copies that exist at the time of the click."""
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.DELETE, ref=ref)
    if request.method == "GET":
        context = {"run": run, "question": deletion.describe_deletion(run)}
        return render(request, "runs/viewer/_actions.html#confirm_deletion", context)
    deletion.delete_run(run, user=user)
    messages.success(request, f"Deleted {ref}.")
    return HttpResponseClientRedirect(reverse("runs"))
