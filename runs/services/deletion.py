"""Deleting a run. A tombstone stays, with its totals, for the ledger and the usage page."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models.functions import Now

from runs import signals
from runs.models import Run, Score, advisory_locks
from runs.permissions import PROJECT_MODES
from runs.services import files, lifecycle
from runsite.accounts.models import User
from runsite.accounts.permissions import record_audit_entry
from runsite.lib import periodic
from runsite.lib.errors import ConflictError, InvalidRequestError


def describe_deletion(run: Run) -> str:
    """Return the text of the confirmation dialog, which lists the copies that would remain."""
    question = "Delete this run, with its steps, files and messages? This cannot be undone."
    responses: list[tuple[Any, Any]] = signals.copies_requested.send(Run, run=run)
    copies = [f"• {line}" for _, lines in responses for line in lines]
    if not copies:
        return question
    return "\n".join([question, "", "These copies remain until you delete them too:", *copies])


def erase_run(run: Run) -> None:
    """Remove everything but the tombstone. The caller holds the run's lock."""
    advisory_locks.acquire_advisory_lock(advisory_locks.SEARCH_INDEX, run.pk)
    if run.mode not in (Run.Mode.COPY, Run.Mode.DELETED):
        signals.run_erasing.send(Run, run=run)
    files.mark_orphan_candidates(run.artifacts.values_list("digest", flat=True))
    related_managers = (
        run.events,
        run.steps,
        run.interrupts,
        run.notes,
        run.artifacts,
        run.earlier_attempts,
        run.submissions,
    )
    for rows in (*related_managers, run.notifications, run.search_entries, Score.objects.filter(run=run), run.stages):
        rows.all().delete()
    lifecycle.publish_change(run)
    run.mode = Run.Mode.DELETED
    run.conversation = None
    run.shared = False
    run.indexed = True
    run.goal = run.answer = run.reason = run.stop_reason = ""
    run.save()


def delete_run(run: Run, *, user: User | None) -> None:
    """Delete one run, and remove its messages from conversations. `user` is None for the retention policy."""
    with lifecycle.lock_run(run.pk) as run:
        if run.active:
            raise ConflictError("The run is still going. Stop it first.")
        if run.mode == Run.Mode.COPY:
            raise InvalidRequestError("This is the copy that a chat asks. Delete that chat instead.")
        signals.run_deleting.send(Run, run=run)
        if user and run.mode in PROJECT_MODES:
            record_audit_entry(user, "deleted the run", run, project_id=run.project_id)
        erase_run(run)


@periodic.register_job(periodic.MAINTENANCE)
def delete_expired_runs() -> None:
    if settings.RETENTION_DAYS:
        expired_runs = Run.objects.filter(
            mode__in=PROJECT_MODES, ended_at__lt=Now() - timedelta(days=settings.RETENTION_DAYS)
        )
        for run in expired_runs.order_by("pk").only("pk")[:100]:
            with suppress(ConflictError):
                delete_run(run, user=None)
