"""Rename, share and delete a conversation, switch its branch, and edit its session state."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect

from chat.forms import ConversationSettingsForm, SessionStateForm, SwitchBranchForm
from chat.permissions import get_conversation_or_404
from chat.services import conversations, session_state
from runsite.accounts.permissions import get_request_user
from runsite.lib.formatting import format_editable_json
from runsite.lib.secrets import hide_secret_fields


@require_http_methods(["GET", "POST"])
def edit_settings(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_conversation_or_404(get_request_user(request), pk, for_managing=True)
    if request.method == "GET":
        return render(request, "chat/dialogs/_settings.html", {"conversation": conversation})
    data = ConversationSettingsForm.parse(request.POST)
    conversations.rename_conversation(conversation, data["title"])
    conversations.set_conversation_shared(conversation, data["shared"])
    return HttpResponse(status=204)


@require_POST
def delete_conversation(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_conversation_or_404(get_request_user(request), pk, for_managing=True)
    conversations.delete_conversation(conversation)
    return HttpResponseClientRedirect(reverse("home"))


@require_POST
def switch_branch(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_conversation_or_404(get_request_user(request), pk, for_managing=True)
    data = SwitchBranchForm.parse(request.GET)
    conversations.switch_branch(conversation, data["run_id"])
    if data["redirect"]:
        return HttpResponseClientRedirect(conversation.get_absolute_url())
    return HttpResponse(status=204)


@require_http_methods(["GET", "POST"])
def edit_state(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_conversation_or_404(get_request_user(request), pk, for_writing=True)
    if request.method == "GET":
        state_json = format_editable_json(hide_secret_fields(session_state.get_next_turn_state(conversation)))
        return render(request, "chat/dialogs/_state.html", {"conversation": conversation, "state": state_json})
    conversations.set_next_turn_state(conversation, SessionStateForm.parse(request.POST)["state"])
    return HttpResponse(status=204)
