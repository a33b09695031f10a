"""Stopping, killing and continuing a run."""

import math

from django.db.models import Q
from django.utils import timezone

from agents.config.sections import Limits
from agents.runtime.journal import RunOutcome
from runs import signals
from runs.models import Note, Run, Stage, Status, Step
from runs.models.node_results import SUCCESSFUL_STATES
from runs.models.stages import ROOT_PATH, StageQuerySet
from runs.services import lifecycle, notes
from runs.services.kinds import get_kind
from runs.services.replayability import list_calls_at_risk
from runs.services.start import resolve_limits
from runsite.accounts.models import User
from runsite.lib.errors import ConflictError, InvalidRequestError
from runsite.lib.formatting import format_duration, truncate_line

UNFINISHED_STATUSES = [Status.STOPPED, Status.CANCELLED, Status.INTERRUPTED]
# The `Run` field for each attribute of `Limits`.
LIMIT_FIELDS = {"steps": "limit_steps", "tool_calls": "limit_tool_calls", "time": "limit_seconds", "usd": "limit_usd"}


def describe_time_limit(run: Run) -> str:
    factor = get_kind(run.kind).stop_factor
    multiple = "" if factor == 1 else f"{factor:g} times "
    return f"It reached {multiple}its time limit of {format_duration(run.limit_seconds)}."


def begin_graceful_stop(run: Run, status: str, reason: str) -> None:
    """Ask the run's worker to finish the calls in flight and write a synthesis. `status` is `stopped` or `halted`."""
    run.stop_requested_at = timezone.now()
    run.stop_status = status
    run.stop_reason = reason
    lifecycle.withdraw_interrupts(run, reason)
    lifecycle.wake_run(run, "Woken to stop")


def request_stop(run_id: int, *, user: User) -> Run:
    """Stop the run gracefully. A second request, or one after the run has ended, changes nothing."""
    with lifecycle.lock_run(run_id) as run:
        if run.active and not run.stop_requested_at:
            lifecycle.log_event(run, "stop", f"{user} asked the run to stop")
            begin_graceful_stop(run, Status.STOPPED, f"Stopped by {user}.")
            if run.status == Status.QUEUED and not run.last_step:
                reason = f"{run.stop_reason} There is no answer, because it had not started."
                lifecycle.end_run(run, RunOutcome("stopped", reason))
    return run


def kill_run(run_id: int, *, user: User) -> Run:
    with lifecycle.lock_run(run_id) as run:
        if run.active:
            cancel_run(run, f"Killed by {user}.")
    return run


def cancel_run(run: Run, reason: str) -> None:
    """End the run immediately. Its worker finds that it has lost the lease, and cancels the calls in flight."""
    lifecycle.end_run(run, RunOutcome("cancelled", reason))
    lifecycle.notify_workers()


def continue_run(run_id: int, *, user: User, limits: Limits, instruction: str = "", repeat_calls: bool = False) -> Run:
    """Start the next attempt of an unfinished run, with `limits` raised and `instruction` as a note.

    `repeat_calls` confirms that an agent which cannot be replayed may make its non-repeatable calls again.
    """
    with lifecycle.lock_run(run_id) as run:
        if not run.can_continue or not run.ended_at:
            raise ConflictError(f"The run is {run.status}, so there is nothing to continue.")
        if not repeat_calls and (warning := describe_repeated_calls(run)):
            raise ConflictError(f"{warning} To accept that, pass --repeat-calls, or `repeat_calls` in the API.")
        signals.run_continuing.send(Run, run=run)
        run.earlier_attempts.create(
            number=run.attempt,
            status=run.status,
            reason=run.reason,
            answer=run.answer,
            ended_at=run.ended_at,
            continued_by=user,
        )
        limit_changes = _raise_limits(run, limits)
        run.attempt += 1
        run.crash_count = run.isolated_crash_count = 0
        run.reason = run.answer = run.verdict = run.stop_status = run.stop_reason = ""
        run.ended_at = run.stop_requested_at = None
        run.indexed = False
        stages = _select_stages_to_continue(run)
        stages.filter_nodes().update(data=None, fingerprint="")
        stages.exclude(queued_at=None).filter(started_at=None).update(queued_at=timezone.now())
        stages.update(state=Stage.State.PENDING, answer="", report="", trace="", ended_at=None)
        run.notes.filter(stage__ended_at=None, status=Note.Status.UNREAD).update(status=Note.Status.QUEUED)
        lifecycle.log_event(run, "continued", f"{user} continued the run as attempt {run.attempt}{limit_changes}")
        lifecycle.requeue_run(run, "Queued again")
        if instruction.strip():
            notes.validate_text(instruction)
            notes.add_note(run, run.stages.get_root(), instruction, user=user)
    return run


def describe_repeated_calls(run: Run) -> str:
    """Return a warning that names the non-repeatable calls that continuing `run` may repeat, or an empty string."""
    agent_stages = _select_stages_to_continue(run).exclude(started_at=None).select_related("revision")
    names = list_calls_at_risk(agent_stages)
    if not names:
        return ""
    return (
        "This agent cannot be replayed, so a new attempt starts from the beginning and may repeat its calls of "
        f"{truncate_line(', '.join(names), 300)}."
    )


def _select_stages_to_continue(run: Run) -> StageQuerySet:
    """A delegation that ended by itself has a report and stays ended. One that the run's end cut short continues."""
    unfinished = Q(path=ROOT_PATH) | Q(report="") | Q(state__in=UNFINISHED_STATUSES)
    skipped = run.stages.filter(state=Stage.State.SKIPPED)
    unselected_ids = [stage.pk for stage in skipped if stage.input.get("left_out")]
    stages = run.stages.filter(unfinished).exclude_scopes()
    return stages.exclude(state__in=SUCCESSFUL_STATES).exclude(pk__in=unselected_ids)


def _raise_limits(run: Run, requested: Limits) -> str:
    """Apply the `requested` limits, and return a description of the changes.

    An exhausted limit that is not raised is extended by the agent's configured limit. The dollar limit never is.
    """
    configured = resolve_limits(run.revision.config, run.mode)
    root_stages = run.stages.filter_with_scopes(run.stages.get_root())
    root_steps = run.steps.filter(stage__in=root_stages).values("stage", "position", "index")
    used = {
        "steps": root_steps.filter(kind=Step.Kind.MODEL, status=Step.Status.COMPLETED).distinct().count(),
        "tool_calls": root_steps.filter(kind=Step.Kind.TOOL).distinct().count(),
        "time": run.ran_seconds,
    }
    changes = ""
    for name, field in LIMIT_FIELDS.items():
        old = getattr(run, field)
        new = getattr(requested, name)
        if new is not None and old is not None and new < old:
            raise InvalidRequestError(f"The {name} limit is {float(old):g} already, and continuing can only raise it.")
        if new in (None, old) and name in used and used[name] >= old:
            new = math.ceil(used[name]) + configured[name] if configured[name] else old
        if new not in (None, old):
            setattr(run, field, new)
            if name == "usd":
                run.limit_usd_is_set = True
            changes += f", with the {name} limit at {float(new):g}"
    return changes
