"""Notes to a run. A stage reads each once, at its next step."""

import uuid

from agents.tools.capabilities import list_tool_names
from runs.models import Note, Run, Stage, Status, Step
from runs.services import lifecycle
from runsite.accounts.models import User
from runsite.lib.errors import ConflictError, InvalidRequestError, NotFoundError, PayloadTooLargeError

MAX_TEXT_LENGTH = 20_000


def validate_text(text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise PayloadTooLargeError(f"The text is longer than {MAX_TEXT_LENGTH:,} characters.")
    if not text.strip():
        raise InvalidRequestError("Type something first.")


def send_note(run_id: int, text: str, *, user: User, stage: str = "") -> Note:
    """Send a user's note to the stage named `stage`, or else to the entry agent."""
    with lifecycle.lock_run(run_id) as run:
        if not run.active:
            raise ConflictError(f"The run is {run.status}, so nothing would read a note.")
        stages = run.stages.defer("input")
        target = stages.filter(name=stage).order_by("pk").last() if stage else stages.get_root()
        if target is None:
            raise NotFoundError(f"The run has no stage named {stage}.")
        if target.ended_at:
            raise ConflictError(f"{target} has finished, so it would not read a note.")
        validate_text(text)
        return add_note(run, target, text, user=user)


def add_note(
    run: Run, stage: Stage, text: str, *, user: User | None = None, sender: Stage | None = None, key: str = ""
) -> Note:
    """Add a note from `user`, from the stage `sender`, or else from the monitor. The caller holds the run's lock.

    `key` makes the call idempotent.
    """
    fields = {"stage": stage, "text": text, "user": user, "sender": sender}
    note, created = run.notes.get_or_create(key=key or uuid.uuid4().hex, defaults=fields)
    if created:
        lifecycle.log_event(run, "note", f"{note.author} to {stage}: {text}", stage=stage.pk)
        # A parked run cannot act on a note until an interrupt is settled, unless a stage waits for messages.
        if run.status == Status.WAITING and not _waits_for_notes(run):
            run.inbox_version += 1
        else:
            lifecycle.wake_run(run, "Woken by a note")
    return note


def _waits_for_notes(run: Run) -> bool:
    tool_names = list_tool_names(lambda capabilities: capabilities.waits_for_notes)
    return run.steps.filter(name__in=tool_names, status=Step.Status.RUNNING).exists()
