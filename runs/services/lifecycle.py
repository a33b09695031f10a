"""State changes that every service builds on: locking a run, logging an event, requeuing it and ending it.

Except for `lock_run`, each function must be called with the run locked. Steps are written by the worker's journal.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import partial

from django.db import transaction
from django.db.models import F, QuerySet, Sum
from django.utils import timezone

from agents.runtime.journal import RunOutcome
from agents.tools.registry import TOOLS
from runs import signals
from runs.events.publisher import WORKERS_TOPIC, publish_topics
from runs.models import ZERO, Event, Interrupt, LedgerEntry, Note, Run, Status, Step
from runs.permissions import PROJECT_MODES
from runs.services import dispatch
from runs.services.kinds import get_kind
from runsite.accounts.models import Wallet

logger = logging.getLogger(__name__)
RUN_COLUMNS = [field.attname for field in Run._meta.concrete_fields]


@contextmanager
def lock_run(run_id: int, runs: QuerySet[Run] | None = None) -> Iterator[Run]:
    """Yield the run under its row lock, in a transaction. `runs` is the queryset to load it from.

    If the block logs an event, the changed columns are saved and subscribers are notified on commit.
    """
    with transaction.atomic():
        if runs is None:
            runs = Run.objects.all()
        run = runs.select_for_update(no_key=True, of=["self"]).get(pk=run_id)
        initial_values = vars(run).copy()
        yield run
        if run.seq != initial_values["seq"]:
            run.save(update_fields=[name for name in RUN_COLUMNS if vars(run)[name] is not initial_values[name]])
            publish_change(run)


def publish_change(run: Run) -> None:
    """Notify the subscribers of the run, of its conversation and of the lists that show it, on commit."""
    audience = f"project:{run.project_id}" if run.mode in PROJECT_MODES else f"user:{run.owner_id}"
    transaction.on_commit(partial(publish_topics, f"run:{run.pk}", f"conversation:{run.conversation}", audience))


def log_event(run: Run, kind: str, text: str = "", *, closed: int | None = None, stage: int | None = None) -> None:
    """Append an event. `closed` is the number of a step that it changes, and `stage` is a stage's id."""
    run.seq += 1
    Event.objects.create(run=run, seq=run.seq, kind=kind, text=text, closed=closed, stage_id=stage)
    if logger.isEnabledFor(logging.INFO):  # The text is left out, because it may be private.
        transaction.on_commit(
            partial(logger.info, "Event %s: %s", run.seq, kind, extra={"run": run.ref, "event": kind})
        )


def release_lease(run: Run, status: str) -> None:
    """Increment the epoch, so that the journal refuses later writes by the run's current worker."""
    run.ran_seconds = run.seconds
    run.running_since = None
    run.status = status
    run.due_at = None
    run.epoch += 1


def requeue_run(run: Run, reason: str) -> None:
    release_lease(run, Status.QUEUED)
    run.due_at = dispatch.build_deadline(dispatch.DISPATCH_TIMEOUT_SECONDS)
    log_event(run, "queued", reason)
    dispatch.dispatch_on_commit(run)


def wake_run(run: Run, reason: str) -> None:
    """Notify the worker that holds the run of a change in its inbox, or requeue the run if it is parked."""
    run.inbox_version += 1
    if run.status == Status.WAITING:
        requeue_run(run, reason)
    elif run.status == Status.RUNNING:
        notify_workers()


def notify_workers() -> None:
    transaction.on_commit(partial(publish_topics, WORKERS_TOPIC))


def withdraw_interrupts(run: Run, reason: str) -> None:
    """Close every pending interrupt, because the run is stopping or has ended."""
    for interrupt in run.interrupts.filter(status=Interrupt.Status.PENDING).order_by("pk"):
        interrupt.close(Interrupt.Cause.ENDING, reason)
        log_event(run, interrupt.kind, interrupt.outcome, closed=interrupt.step, stage=interrupt.stage_id)


def close_abandoned_steps(run: Run, reason: str, *, include_tools: bool) -> None:
    """Close the steps that were in flight. A model request may have been billed, so it is charged its reservation.

    Without `include_tools`, tool calls stay open for the next worker, which knows whether they are repeatable.
    """
    steps = run.steps.filter(status__in=[Step.Status.RUNNING, Step.Status.WAITING]).order_by("number")
    if not include_tools:
        steps = steps.exclude(kind=Step.Kind.TOOL)
    assumed_usd = ZERO
    for step in steps.only("run", "stage", "number", "kind", "name", "status", "reserved_usd"):
        status, message = _describe_abandoned_step(step, reason)
        output = {"error": message}
        edited_arguments = run.interrupts.filter(step=step.number).values_list("edited_arguments", flat=True).first()
        if edited_arguments is not None:
            output["edited_arguments"] = edited_arguments
        run.steps.filter(pk=step.pk).update(
            status=status, output=output, summary=message, assumed_usd=step.reserved_usd
        )
        log_event(run, "step", closed=step.number, stage=step.stage_id)
        if step.kind != Step.Kind.TOOL and step.reserved_usd != 0:
            run.unpriced_calls += 1
            assumed_usd += step.reserved_usd or 0
    if assumed_usd:
        run.assumed_usd += assumed_usd
        _add_to_wallets(run, held_usd=-assumed_usd, spent_usd=assumed_usd, assumed_usd=assumed_usd)


def _describe_abandoned_step(step: Step, reason: str) -> tuple[Step.Status, str]:
    if step.status == Step.Status.WAITING:
        return Step.Status.SKIPPED, "Not started. The run ended first."
    if step.kind == Step.Kind.TOOL and step.name in TOOLS and TOOLS[step.name].waits:
        return Step.Status.CANCELLED, "The run ended first."
    return Step.Status.UNKNOWN, f"Outcome unknown: {reason}"


def release_synthesis_hold(run: Run) -> None:
    """Return the amount held for the synthesis to both wallets. No worker may hold the run's lease."""
    if run.synthesis_held_usd:
        _add_to_wallets(run, held_usd=-run.synthesis_held_usd, synthesis_held_usd=-run.synthesis_held_usd)
        run.synthesis_held_usd = ZERO


def _add_to_wallets(run: Run, **amounts: Decimal) -> None:
    """Add `amounts` to the named columns of both wallets, locking them in id order."""
    for wallet_id in sorted([run.owner_wallet_id, run.project_wallet_id]):
        Wallet.objects.filter(pk=wallet_id).update(**{name: F(name) + amount for name, amount in amounts.items()})


def end_run(run: Run, outcome: RunOutcome) -> None:
    """Give the run its final status, close everything that is open in it, and send `run_ended`."""
    if run.inbox_version:  # Otherwise it has no interrupts or notes, which saves two queries.
        withdraw_interrupts(run, "The run ended first.")
        run.notes.filter(status=Note.Status.QUEUED).update(status=Note.Status.UNREAD)
    close_abandoned_steps(run, "the run ended while this call was in flight.", include_tools=True)
    release_lease(run, outcome.status)
    release_synthesis_hold(run)
    run.reason = outcome.reason
    run.answer = outcome.answer
    run.ended_at = timezone.now()
    get_kind(run.kind).finalize_run(run)
    run.stages.filter(ended_at=None).update(state=outcome.status, ended_at=run.ended_at)
    _add_ledger_entries(run)
    log_event(run, outcome.status, outcome.reason or Status(outcome.status).label)
    signals.run_ended.send(Run, run=run)


def _add_ledger_entries(run: Run) -> None:
    """Record the cost of this attempt in both wallets' ledgers."""
    amount: Decimal = run.cost_usd + run.assumed_usd
    assumed = run.assumed_usd
    if run.attempt > 1:
        earlier_totals = run.ledger.filter(wallet=run.owner_wallet_id).aggregate(
            amount=Sum("amount_usd", default=ZERO), assumed=Sum("assumed_usd", default=ZERO)
        )
        amount -= earlier_totals["amount"]
        assumed -= earlier_totals["assumed"]
    LedgerEntry.objects.bulk_create(
        LedgerEntry(
            wallet_id=wallet,
            kind=LedgerEntry.Kind.ATTEMPT,
            amount_usd=amount,
            assumed_usd=assumed,
            run=run,
            attempt=run.attempt,
            user_id=run.owner_id,
        )
        for wallet in (run.owner_wallet_id, run.project_wallet_id)
    )
