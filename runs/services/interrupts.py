"""Opening and settling interrupts. Each change takes the run's lock, so of two concurrent decisions one wins."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Literal

import orjson
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from agents.tools.registry import TOOLS, ToolError, validate_against_schema
from runs import signals
from runs.models import Interrupt, Run, Stage
from runs.services import dispatch, lifecycle, second_approver
from runs.services.notes import validate_text
from runsite.accounts.models import User
from runsite.lib.errors import ConflictError, InvalidRequestError, PayloadTooLargeError
from runsite.lib.formatting import format_duration
from runsite.lib.json_values import Json, sanitize_json

UNDO_SECONDS = 10
MAX_EVENT_PAYLOAD_LENGTH = 100_000


def open_interrupt(run: Run, step: int, seconds: float, **fields: Json) -> None:
    """Create the interrupt for step number `step`, which times out after `seconds`. Idempotent."""
    if run.interrupts.filter(step=step).exists():
        return
    interrupt = run.interrupts.create(step=step, expires_at=timezone.now() + timedelta(seconds=seconds), **fields)
    run.inbox_version += 1
    lifecycle.log_event(
        run, interrupt.kind, f"{interrupt.stage} {interrupt.wanted}", closed=step, stage=interrupt.stage_id
    )
    if run.stop_reason:
        lifecycle.withdraw_interrupts(run, run.stop_reason)
    elif interrupt.needs_user:
        signals.decision_required.send(Run, run=run, interrupt=interrupt)


@contextmanager
def _lock_pending_interrupt(interrupt: Interrupt) -> Iterator[Run]:
    with lifecycle.lock_run(interrupt.run_id) as run:
        interrupt.refresh_from_db()
        if not interrupt.pending:
            raise ConflictError(f"This is already settled. {interrupt.outcome}")
        yield run


def _publish_settlement(run: Run, interrupt: Interrupt) -> None:
    lifecycle.log_event(run, interrupt.kind, interrupt.outcome, closed=interrupt.step, stage=interrupt.stage_id)
    lifecycle.wake_run(run, f"Woken, because its {interrupt.kind} is settled")


def decide_approval(
    interrupt: Interrupt, *, approve: bool, user: User, arguments: Json = None, reason: str = ""
) -> None:
    """Approve or deny a call. `arguments` replaces its arguments.

    Where the project requires a second approver, an edit approves nothing: it waits for another user.
    """
    with _lock_pending_interrupt(interrupt) as run:
        if reason.strip():
            validate_text(reason)
        is_edit = approve and arguments is not None and arguments != interrupt.proposed
        if is_edit:
            interrupt.edited_arguments = (
                None if arguments == interrupt.arguments else _validate_arguments(interrupt, sanitize_json(arguments))
            )
        elif approve and interrupt.editors and arguments is None:
            raise ConflictError(
                "The call has been edited. Read its edited arguments, and send them with your approval."
            )
        if approve and second_approver.needs_second_approver(interrupt):
            if is_edit:
                interrupt.editors = [*interrupt.editors, user.pk]
                interrupt.save()
                lifecycle.log_event(
                    run,
                    interrupt.kind,
                    f"{user} edited the call, and it waits for someone else",
                    closed=interrupt.step,
                    stage=interrupt.stage_id,
                )
                return
            second_approver.require_second_approver(interrupt, user)
        interrupt.settle(
            Interrupt.Status.APPROVED if approve else Interrupt.Status.DENIED,
            Interrupt.Cause.PERSON,
            reason.strip(),
            user,
        )
        _publish_settlement(run, interrupt)


def _validate_arguments(interrupt: Interrupt, arguments: Json) -> Json:
    if not isinstance(arguments, dict) or not (interrupt.schema or interrupt.tool in TOOLS):
        raise InvalidRequestError("The arguments must be a JSON object, for a tool that this server has.")
    try:
        if interrupt.schema:
            validate_against_schema(arguments, interrupt.schema)
        else:
            TOOLS[interrupt.tool].validate(arguments)
    except ToolError as error:
        raise InvalidRequestError(str(error)) from None
    return arguments


def answer_question(interrupt: Interrupt, text: str, *, user: User) -> None:
    """Settle a question immediately. This overrides an answer that can still be undone."""
    validate_text(text)
    with _lock_pending_interrupt(interrupt) as run:
        interrupt.settle(Interrupt.Status.ANSWERED, Interrupt.Cause.PERSON, text, user)
        _publish_settlement(run, interrupt)


def hold_answer(interrupt: Interrupt, text: str, *, user: User) -> None:
    """Store an answer that takes effect after `UNDO_SECONDS`, even if the user's tab is closed meanwhile."""
    validate_text(text)
    with _lock_pending_interrupt(interrupt) as run:
        if interrupt.undo_until:
            raise ConflictError(f"{interrupt.user} has just answered.")
        interrupt.reply = text
        interrupt.user = user
        interrupt.undo_until = dispatch.build_deadline(UNDO_SECONDS)
        interrupt.save()
        lifecycle.log_event(
            run, interrupt.kind, f"{user} gave an answer, which counts in {UNDO_SECONDS} s", stage=interrupt.stage_id
        )


def undo_answer(interrupt: Interrupt, *, user: User) -> None:
    """Withdraw a held answer. Its text stays, for its author to edit."""
    with _lock_pending_interrupt(interrupt) as run:
        if not interrupt.undo_until or interrupt.user != user:
            raise PermissionDenied("Only its author can undo an answer, and only before it counts.")
        interrupt.undo_until = None
        interrupt.save()
        lifecycle.log_event(run, interrupt.kind, f"{user} took the answer back", stage=interrupt.stage_id)


def emit_event(run_id: int, name: str, payload: Json, *, user: User, key: str = "") -> bool:
    """Deliver an event to every stage that waits for it. Return False if it duplicates a delivered event.

    With an idempotency `key`, a duplicate has the same key. Without, it has the same payload and nothing waits for it.
    """
    text = orjson.dumps(sanitize_json(payload), option=orjson.OPT_SORT_KEYS).decode()
    if len(text) > MAX_EVENT_PAYLOAD_LENGTH:
        raise PayloadTooLargeError(f"An event's payload is at most {MAX_EVENT_PAYLOAD_LENGTH:,} characters of JSON.")
    with lifecycle.lock_run(run_id) as run:
        matching = list(run.interrupts.filter(kind=Interrupt.Kind.EVENT, text=name).order_by("pk"))
        waiting = [interrupt for interrupt in matching if interrupt.pending]
        delivered = [interrupt for interrupt in matching if interrupt.status == Interrupt.Status.ANSWERED]
        if key:
            is_duplicate = any(interrupt.arguments == key for interrupt in delivered)
        else:
            is_duplicate = not waiting and any(interrupt.reply == text for interrupt in delivered)
        if is_duplicate:
            return False
        if not waiting:
            awaited_names = sorted({other.text for other in run.open_interrupts if other.kind == Interrupt.Kind.EVENT})
            hint = f"It waits for {', '.join(awaited_names)}." if awaited_names else f"It is {run.status}."
            raise ConflictError(f"The run is not waiting for the event {name[:100]}. {hint}")
        for interrupt in waiting:
            interrupt.arguments = key or None
            interrupt.settle(Interrupt.Status.ANSWERED, Interrupt.Cause.PERSON, text, user)
            _publish_settlement(run, interrupt)
    return True


def record_heartbeat(interrupt: Interrupt) -> None:
    """Record that a page has the interrupt open."""
    Interrupt.objects.filter(pk=interrupt.pk, status=Interrupt.Status.PENDING).update(seen_at=Now())


def annotate_waiting[M: (Run, Stage)](rows: QuerySet[M], link: Literal["run", "stage"]) -> QuerySet[M]:
    """Annotate runs or stages with `waits`: whether they have a pending interrupt. `link` names the foreign key."""
    return rows.annotate(
        waits=Exists(Interrupt.objects.filter(status=Interrupt.Status.PENDING, **{link: OuterRef("pk")}))
    )


def list_due_interrupts() -> QuerySet[Interrupt]:
    """Return the pending interrupts whose undo period or timeout has passed."""
    is_due = Q(undo_until__lte=Now()) | Q(undo_until=None, expires_at__lte=Now())
    return Interrupt.objects.filter(is_due, status=Interrupt.Status.PENDING)


def settle_due_interrupts(run: Run) -> None:
    for interrupt in list_due_interrupts().filter(run=run).order_by("pk"):
        if interrupt.undo_until:
            interrupt.settle(Interrupt.Status.ANSWERED, Interrupt.Cause.PERSON, interrupt.reply, interrupt.user)
        elif not interrupt.needs_user:
            interrupt.close(Interrupt.Cause.TIMEOUT, "The time is up.")
        else:
            timeout = format_duration(round((interrupt.expires_at - interrupt.created_at).total_seconds(), 1))
            attendance = "someone had it open" if interrupt.attended else "nobody had it open"
            interrupt.close(Interrupt.Cause.TIMEOUT, f"It timed out after {timeout}; {attendance}.")
        _publish_settlement(run, interrupt)
