"""A workflow's nodes on the run page, and the form that sends an event to a waiting node."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_POST

from runs.models import Interrupt
from runs.permissions import Permission, get_interrupt_or_404, get_run_or_404
from runs.presenters.permissions import read_stage_trace
from runs.services import interrupts
from runs.views.forms import EventForm
from runs.workflows.inspector import build_node_context
from runsite.accounts.permissions import get_request_user


@require_GET
def show_node(request: HttpRequest, ref: str, pk: int) -> HttpResponse:
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.VIEW, ref=ref)
    stage = get_object_or_404(run.stages.filter_nodes(), pk=pk)
    context = {**build_node_context(run, stage), "trace": read_stage_trace(user, run, stage)}
    return render(request, "workflows/_node.html", context)


@require_POST
def emit_event(request: HttpRequest, pk: int) -> HttpResponse:
    """Emit the event that the interrupt `pk` waits for."""
    user = get_request_user(request)
    interrupt = get_interrupt_or_404(user, Permission.CONTROL, pk=pk, kind=Interrupt.Kind.EVENT)
    payload = EventForm.parse(request.POST)["payload"]
    interrupts.emit_event(interrupt.run_id, interrupt.text, payload, user=user, key=f"page-{interrupt.pk}")
    return HttpResponse(status=204)
