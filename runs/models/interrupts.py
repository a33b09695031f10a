"""Interrupts, which make a stage wait, and notes, which it reads at its next step."""

from datetime import timedelta
from typing import Any, Self

from django.db import models
from django.utils import timezone

from agents.tools.registry import format_arguments
from runs.fields import OrderedJSONField
from runs.models.runs import Run
from runs.models.stages import Stage
from runsite.accounts.models import User
from runsite.lib.secrets import mask_credentials

HEARTBEAT_SECONDS = 15
USER_DECIDED_KINDS = ("approval", "question")


class Interrupt(models.Model):
    """A tool call that waits for a user, a named event or a time. It is settled once, under the run's lock."""

    class Kind(models.TextChoices):
        APPROVAL = "approval"
        QUESTION = "question"
        EVENT = "event"
        TIMER = "timer"

    class Status(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        DENIED = "denied"
        ANSWERED = "answered"
        UNANSWERED = "unanswered"

    class Cause(models.TextChoices):
        PERSON = "person"
        TIMEOUT = "timeout"
        ENDING = "ending"

    run = models.ForeignKey(Run, models.CASCADE, related_name="interrupts", db_index=False)
    stage = models.ForeignKey(Stage, models.CASCADE, related_name="+")
    step = models.IntegerField()
    kind = models.CharField(max_length=10, choices=Kind)
    text = models.TextField(blank=True, help_text="The question, the event's name, or why the call needs approval.")
    tool = models.CharField(max_length=200)
    arguments = OrderedJSONField(null=True)
    schema = OrderedJSONField(null=True, help_text="Of the arguments, if the tool is not built in.")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    seen_at = models.DateTimeField(null=True, help_text="The last heartbeat of a page that had it open.")

    status = models.CharField(max_length=12, choices=Status, default=Status.PENDING)
    cause = models.CharField(max_length=10, choices=Cause, blank=True)
    reply = models.TextField(blank=True, help_text="The answer, or the reason.")
    edited_arguments = OrderedJSONField(null=True)
    editors = models.JSONField(default=list, help_text="The ids of those whose edit waits for a second person.")
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    undo_until = models.DateTimeField(null=True, help_text="Until then, `reply` can be undone and does not count.")
    settled_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "approval or question"
        verbose_name_plural = "approvals and questions"
        constraints = [models.UniqueConstraint(fields=["run", "step"], name="one_ask_per_step")]
        indexes = [
            models.Index(fields=["expires_at"], condition=models.Q(status="pending"), name="pending_asks"),
            models.Index(fields=["undo_until"], condition=models.Q(undo_until__isnull=False), name="held_answers"),
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()} {self.pk}"

    @property
    def pending(self) -> bool:
        return self.status == self.Status.PENDING

    @property
    def proposed(self) -> Any:
        return self.arguments if self.edited_arguments is None else self.edited_arguments

    @property
    def call(self) -> str:
        """The call as its card shows it."""
        return f"{self.tool}({format_arguments(self.tool, mask_credentials(self.proposed))})"

    @property
    def needs_user(self) -> bool:
        return self.kind in USER_DECIDED_KINDS

    @property
    def wanted(self) -> str:
        """What its stage waits for, as a phrase that follows the stage's name. It is also a REST field."""
        if self.kind == self.Kind.TIMER:
            return f"sleeps until {self.expires_at:%d %b %H:%M:%S} UTC"
        if self.kind == self.Kind.EVENT:
            return f"waits for the event {self.text}"
        return f"asks: {self.text}" if self.kind == self.Kind.QUESTION else f"needs approval to call {self.call}"

    @property
    def attended(self) -> bool:
        """Whether a user has it open or is answering it. This does not extend its timeout."""
        is_open = self.seen_at and timezone.now() - self.seen_at < timedelta(seconds=HEARTBEAT_SECONDS)
        return self.pending and bool(is_open or self.undo_until)

    @property
    def outcome(self) -> str:
        if self.kind == self.Kind.EVENT and self.user:
            return f"{self.user} sent the event {self.text}: {self.reply}"
        if self.kind == self.Kind.TIMER:
            return self.reply
        edited = " with edited arguments" if self.user and self.edited_arguments is not None else ""
        author = f" by {self.user}" if self.user else ""
        return f"{self.get_status_display()}{author}{edited}{f': {self.reply}' if self.reply else '.'}"

    def settle(self, status: str, cause: str, reply: str, user: User | None) -> None:
        self.status = status
        self.cause = cause
        self.reply = reply
        self.user = user
        self.undo_until = None
        self.settled_at = timezone.now()
        if status != self.Status.APPROVED and cause != self.Cause.ENDING:  # Continue offers the edit again.
            self.edited_arguments = None
        self.save()

    def close(self, cause: str, reason: str) -> None:
        """Settle it without a user. An answer in its undo period has already been given, so it takes effect."""
        if self.undo_until:
            self.settle(self.Status.ANSWERED, self.Cause.PERSON, self.reply, self.user)
            return
        self.settle(
            self.Status.DENIED if self.kind == self.Kind.APPROVAL else self.Status.UNANSWERED, cause, reason, None
        )


class NoteQuerySet(models.QuerySet["Note"]):
    def with_names(self) -> Self:
        return self.select_related("user", "sender", "stage").defer("sender__input", "stage__input")


class Note(models.Model):
    """Text for a stage to read at its next step: from a user, from another stage, or else from a study's monitor."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        READ = "read"
        UNREAD = "unread", "Never read"

    run = models.ForeignKey(Run, models.CASCADE, related_name="notes", db_index=False)
    stage = models.ForeignKey(Stage, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    sender = models.ForeignKey(Stage, models.CASCADE, null=True, related_name="+")
    key = models.CharField(max_length=100, help_text="Names the call that sent it, so that it is sent once.")
    text = models.TextField()
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    created_at = models.DateTimeField(default=timezone.now)
    read_by_step = models.IntegerField(null=True)

    objects = NoteQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "key"], name="note_sent_once"),
            models.CheckConstraint(condition=models.Q(user=None) | models.Q(sender=None), name="note_has_one_author"),
        ]

    def __str__(self) -> str:
        return f"Note {self.pk}"

    @property
    def author(self) -> str:
        return str(self.user or self.sender or "monitor")
