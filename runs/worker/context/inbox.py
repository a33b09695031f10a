"""A worker's cache of a run's notes and interrupts."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from agents.llm.messages import TextMessage, escape_system_marker
from agents.runtime.transcript import Transcript
from runs.models import Interrupt, Note, Run
from runs.worker.context.activity import ActivityTracker
from runs.worker.context.lease import Lease
from runs.worker.context.tool_policy import ToolPolicy
from runsite.lib.database.async_calls import retry_database_call


class InboxChanges(NamedTuple):
    stop_status: str
    stop_reason: str
    tool_rules: dict[str, str]
    version: int
    interrupts: list[Interrupt]
    notes: list[Note]


class RunInbox:
    """What has reached a run from outside, as of `version`, which is a value of `Run.inbox_version`.

    `delivered_note_ids` are the notes that recorded steps have read, which only replay adds to a transcript again.
    """

    def __init__(
        self, lease: Lease, activity: ActivityTracker, tool_policy: ToolPolicy, delivered_note_ids: Iterable[int]
    ) -> None:
        self._lease = lease
        self._run = lease.run
        self._activity = activity
        self._tool_policy = tool_policy
        self.version = 0
        self.interrupts: dict[int, Interrupt] = {}  # By step number.
        self.notes: dict[int, Note] = {}  # By id.
        self._delivered_note_ids = set(delivered_note_ids)
        self._unread_notes: list[Note] = []
        self._refresh_lock = asyncio.Lock()

    @property
    def has_pending_interrupts(self) -> bool:
        return any(interrupt.pending for interrupt in self.interrupts.values())

    def list_unread_notes(self, stage_id: int, *, include_users: bool = True) -> list[Note]:
        """Without `include_users`, return only notes from other stages and the monitor."""
        return [
            note for note in self._unread_notes if note.stage_id == stage_id and (include_users or not note.user_id)
        ]

    def deliver_notes(self, stage_id: int, transcript: Transcript, *, include_users: bool) -> list[int]:
        """Add the stage's unread notes to `transcript`, and return their ids."""
        note_ids = [note.pk for note in self.list_unread_notes(stage_id, include_users=include_users)]
        if note_ids:
            self._unread_notes = [note for note in self._unread_notes if note.pk not in note_ids]
            self.add_to_transcript(note_ids, transcript)
        return note_ids

    def add_to_transcript(self, note_ids: Iterable[int], transcript: Transcript) -> None:
        for note_id in note_ids:
            transcript.add(_build_note_message(self.notes[note_id]))

    async def refresh(self) -> None:
        """Load what has changed, pass it on to the lease and the tool policy, and wake waiting stages."""
        async with self._refresh_lock:
            settled_steps = [step for step, interrupt in self.interrupts.items() if not interrupt.pending]
            changes = await retry_database_call(self._load_changes, settled_steps, max(self.notes, default=0))
            self._tool_policy.rules = changes.tool_rules
            self.version = changes.version
            self.interrupts |= {interrupt.step: interrupt for interrupt in changes.interrupts}
            for note in changes.notes:
                self.notes[note.pk] = note
                if note.pk not in self._delivered_note_ids and note.status != Note.Status.UNREAD:
                    self._unread_notes.append(note)
        user_texts = [note.text for note in changes.notes if note.user_id]
        user_texts += [interrupt.reply for interrupt in changes.interrupts if not interrupt.pending]
        for text in user_texts:
            self._tool_policy.trusted_urls.add_text(text)
        self._lease.apply_signals(changes.stop_status, changes.stop_reason, self.version)
        self._activity.wake_waiters()

    def _load_changes(self, settled_steps: list[int], last_note_id: int) -> InboxChanges:
        """The version is read first, so the rows are at least as new as it."""
        run = self._run
        columns = Run.objects.values_list("stop_status", "stop_reason", "project__tool_rules", "inbox_version")
        run_values = columns.get(pk=run.pk)
        interrupts = run.interrupts.exclude(step__in=settled_steps).select_related("user", "stage")
        notes = run.notes.filter(pk__gt=last_note_id).with_names().order_by("pk")
        return InboxChanges(*run_values, list(interrupts.defer("stage__input")), list(notes))


def _build_note_message(note: Note) -> TextMessage:
    """A note has the user role and the `[Runsite]` marker, neither of which a tool result can have."""
    if note.user:
        return TextMessage("user", f"[Runsite] A note from the operator, {note.user}:\n{note.text}")
    if note.sender:
        heading = f"[Runsite] From the agent {note.sender}, which is not the operator:"
    else:
        heading = "[Runsite] From the monitor:"
    return TextMessage("user", f"{heading}\n{escape_system_marker(note.text)}")
