"""Runs in a restored backup. The old server may have continued them, so none may advance without a user's action."""

from agents.runtime.journal import RunOutcome
from runs.models import ACTIVE_STATUSES, Interrupt, Run, Status
from runs.services import interrupts, lifecycle

RESTORED_EVENT = "restored"
INTERRUPTED_REASON = (
    "It was active when the backup was made. What the old server did after that is not recorded, "
    "so continuing it may repeat a call."
)
RESTORED_WARNING = (
    "Restored from a backup: this may already have been settled on the old server. "
    "If so, settling it again repeats the calls that followed."
)


def suspend_restored_runs() -> tuple[int, int]:
    """Interrupt every active run, except those parked on a user. Returns the interrupted and the parked count."""
    interrupted_count = parked_count = 0
    for run_id in list(Run.objects.filter(status__in=ACTIVE_STATUSES).order_by("pk").values_list("pk", flat=True)):
        with lifecycle.lock_run(run_id) as run:
            if _is_parked_on_users(run):
                _add_warnings(run)
                parked_count += 1
            else:
                lifecycle.end_run(run, RunOutcome("interrupted", INTERRUPTED_REASON))
                interrupted_count += 1
    return interrupted_count, parked_count


def _is_parked_on_users(run: Run) -> bool:
    """A timer and a held answer settle by themselves, and an event's sender may retry it."""
    if run.status != Status.WAITING or run.mode == Run.Mode.EVAL:
        return False
    return all(interrupt.needs_user and not interrupt.undo_until for interrupt in run.open_interrupts)


def _add_warnings(run: Run) -> None:
    """Every view of an approval or question shows its `text`."""
    for interrupt in run.open_interrupts:
        if not interrupt.text.startswith(RESTORED_WARNING):
            Interrupt.objects.filter(pk=interrupt.pk).update(text=f"{RESTORED_WARNING}\n\n{interrupt.text}".strip())
    lifecycle.log_event(run, RESTORED_EVENT, RESTORED_WARNING)


def settle_or_interrupt_run(run: Run) -> None:
    """Like `settle_due_interrupts`, but the timeout of a restored interrupt ends the run instead of waking it."""
    if interrupts.list_due_interrupts().filter(run=run, undo_until=None, text__startswith=RESTORED_WARNING).exists():
        lifecycle.end_run(run, RunOutcome("interrupted", INTERRUPTED_REASON))
        lifecycle.notify_workers()
    else:
        interrupts.settle_due_interrupts(run)
