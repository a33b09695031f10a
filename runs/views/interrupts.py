"""The inbox, and the forms that settle approvals and questions."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST

from runs.consumers.subscriptions import render_inbox
from runs.models import Interrupt
from runs.models.interrupts import USER_DECIDED_KINDS
from runs.permissions import Permission, can_control_run, get_interrupt_or_404
from runs.services import interrupts, second_approver
from runs.views.forms import AnswerForm, ApprovalForm
from runsite.accounts.permissions import get_request_user
from runsite.lib.formatting import format_editable_json


@require_GET
def show_inbox(request: HttpRequest) -> HttpResponse:
    return render(request, "runs/interrupts/inbox.html", {"inbox_html": render_inbox(get_request_user(request))})


@require_GET
def show_interrupt_form(request: HttpRequest, pk: int) -> HttpResponse:
    """Each page requests the form itself, because cards are rendered once for all users, whatever their roles."""
    user = get_request_user(request)
    interrupt = get_interrupt_or_404(user, Permission.VIEW, pk=pk, kind__in=[*USER_DECIDED_KINDS, Interrupt.Kind.EVENT])
    needs_second_approver = second_approver.needs_second_approver(interrupt)
    context = {
        "interrupt": interrupt,
        "can_control": can_control_run(user, interrupt.run),
        "arguments": format_editable_json(interrupt.proposed),
        "needs_second_approver": needs_second_approver,
        "ineligibility_reason": needs_second_approver and second_approver.describe_ineligibility(interrupt, user),
    }
    if interrupt.undo_until:
        context["undo_seconds_left"] = max((interrupt.undo_until - timezone.now()).total_seconds(), 0)
    return render(request, f"runs/interrupts/_{interrupt.kind}_form.html", context)


@require_POST
def decide_approval(request: HttpRequest, pk: int) -> HttpResponse:
    user = get_request_user(request)
    interrupt = get_interrupt_or_404(user, Permission.CONTROL, pk=pk, kind=Interrupt.Kind.APPROVAL)
    data = ApprovalForm.parse(request.POST, interrupt=interrupt)
    interrupts.decide_approval(
        interrupt, approve=data["is_approved"], user=user, arguments=data["arguments"], reason=data["reason"]
    )
    return HttpResponse(status=204)


@require_POST
def answer_question(request: HttpRequest, pk: int) -> HttpResponse:
    user = get_request_user(request)
    interrupt = get_interrupt_or_404(user, Permission.CONTROL, pk=pk, kind=Interrupt.Kind.QUESTION)
    interrupts.hold_answer(interrupt, AnswerForm.parse(request.POST)["text"], user=user)
    return HttpResponse(status=204)


@require_POST
def undo_answer(request: HttpRequest, pk: int) -> HttpResponse:
    user = get_request_user(request)
    interrupts.undo_answer(get_interrupt_or_404(user, Permission.CONTROL, pk=pk), user=user)
    return HttpResponse(status=204)


@require_POST
def record_heartbeat(request: HttpRequest, pk: int) -> HttpResponse:
    """Record that a user has the interrupt's form open."""
    interrupts.record_heartbeat(get_interrupt_or_404(get_request_user(request), Permission.CONTROL, pk=pk))
    return HttpResponse(status=204)
