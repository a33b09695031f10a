"""Start a turn: from the composer, as a replay or an edit of another turn, or as a fork of a run."""

from typing import Any
from uuid import UUID

import orjson
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect

from agents.permissions import get_revision_or_404
from chat.forms import ForkForm, MessageForm, RedoForm
from chat.permissions import get_conversation_or_404, get_turn_or_404
from chat.services import turns
from runs.models import Run, Step
from runs.permissions import Permission, get_run_or_404
from runs.services.forks import ForkChanges, get_fork_step
from runs.services.kinds import get_kind
from runsite.accounts.models import Role
from runsite.accounts.permissions import get_request_user
from runsite.lib.errors import InvalidRequestError
from runsite.lib.htmx import HtmxRequest


@require_POST
def send_message(request: HtmxRequest, pk: UUID | None = None) -> HttpResponse:
    """Start a turn in the conversation `pk`, or in a new conversation."""
    user = get_request_user(request)
    conversation = get_conversation_or_404(user, pk, for_writing=True) if pk else None
    data = MessageForm.parse(request.POST)
    if conversation:
        revision = conversation.revision
    else:
        project_name, _, agent_name = data["agent"].partition("/")
        revision = get_revision_or_404(user, agent_name, project_name, Role.MEMBER)
    run = turns.start_turn(
        revision,
        data["text"],
        user=user,
        trigger=Run.Trigger.WEB,
        mode=Run.Mode(data["mode"]),
        conversation=conversation,
        uploads=request.FILES.getlist("files"),
    )
    url = reverse("conversation", args=[run.conversation])
    if not request.htmx:
        return redirect(url)
    return HttpResponse(status=204) if conversation else HttpResponseClientRedirect(url)


@require_http_methods(["GET", "POST"])
def redo_turn(request: HttpRequest, ref: str) -> HttpResponse:
    """GET renders the Edit dialog. POST replays the turn in a new branch, with `text` as its message if present."""
    user = get_request_user(request)
    conversation, run = get_turn_or_404(user, ref=ref)
    if request.method == "GET":
        return render(request, "chat/dialogs/_edit_turn.html", {"run": run})
    text = RedoForm.parse(request.POST)["text"]
    turns.start_turn(
        conversation.revision,
        run.goal if text is None else text,
        user=user,
        trigger=Run.Trigger.WEB,
        mode=Run.Mode(run.mode),
        conversation=conversation,
        replaced_run=run,
    )
    return HttpResponse(status=204)


@require_POST
def fork_run(request: HttpRequest, ref: str) -> HttpResponse:
    user = get_request_user(request)
    source = get_run_or_404(user, Permission.COPY, ref=ref)
    data = ForkForm.parse(request.POST)
    step = get_fork_step(source, step=data["step"])
    changes = ForkChanges(data["model"], data["instructions"], _parse_result(source, step, data["result"]))
    fork = turns.fork_run(source, step, changes, user=user)
    return HttpResponseClientRedirect(reverse("compare", query={"a": source.ref, "b": fork.ref}))


def _parse_result(source: Run, step: Step, text: str) -> Any:
    """Return the value that replaces the result of `step`, or None if `text` is empty.

    A model reads any result as text, but users' code expects JSON where the recorded result was not a string.
    """
    if not text:
        return None
    recorded_result = (step.output or {}).get("result", "")
    if get_kind(source.kind).root_is_loop or isinstance(recorded_result, str):
        return text
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidRequestError(f"This call's result was JSON, and yours is not: {error}") from None
