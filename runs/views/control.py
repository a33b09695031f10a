"""A run's controls. The page's websocket delivers their effect, so most responses are empty."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from agents.config.sections import Limits
from agents.services.grants import set_revision_trust
from runs.permissions import Permission, get_run_or_404
from runs.services import control, notes
from runs.views.forms import ContinueForm, NoteForm
from runsite.accounts.permissions import get_request_user, restrict_to_server_admins


@require_POST
def stop_run(request: HttpRequest, ref: str) -> HttpResponse:
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.CONTROL, ref=ref)
    control.request_stop(run.pk, user=user)
    return HttpResponse(status=204)


@require_POST
def kill_run(request: HttpRequest, ref: str) -> HttpResponse:
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.CONTROL, ref=ref)
    control.kill_run(run.pk, user=user)
    return HttpResponse(status=204)


@require_POST
def continue_run(request: HttpRequest, ref: str) -> HttpResponse:
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.CONTROL, ref=ref)
    data = ContinueForm.parse(request.POST)
    control.continue_run(
        run.pk, user=user, limits=data["limits"], instruction=data["instruction"], repeat_calls=data["repeat_calls"]
    )
    return HttpResponse(status=204)


@require_POST
@restrict_to_server_admins
def trust_and_continue(request: HttpRequest, ref: str) -> HttpResponse:
    """Let the run's revision execute outside the sandbox, and start the run's next attempt."""
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.CONTROL, ref=ref)
    set_revision_trust(run.revision, True, user=user)
    control.continue_run(run.pk, user=user, limits=Limits())
    messages.success(request, "Saved.")
    return HttpResponseClientRefresh()


@require_POST
def send_note(request: HttpRequest, ref: str) -> HttpResponse:
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.CONTROL, ref=ref)
    data = NoteForm.parse(request.POST)
    notes.send_note(run.pk, data["text"], user=user, stage=data["stage"])
    return HttpResponse(status=204)
