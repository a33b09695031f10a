"""Runs, their attempts and their scores.

Postgres compiles every check constraint for each journal commit, so counters are plain integers and checks are short.
"""

from collections import defaultdict
from decimal import Decimal
from functools import cached_property
from typing import Any

from django.apps import apps
from django.db import models
from django.db.models.lookups import Exact, In, IsNull
from django.urls import reverse
from django.utils import timezone

from agents.models import Agent, Revision
from runsite.accounts.models import USD_FIELD_OPTIONS, Project, User, Wallet

ZERO = Decimal(0)
DEFAULT_QUEUE = "runs"
# Steps that have no order in their stage get positions from here on, only to make each unique.
FIRST_UNORDERED_POSITION = 1_000_000


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    STOPPED = "stopped"
    HALTED = "halted"
    CANCELLED = "cancelled"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


ACTIVE_STATUSES = [Status.QUEUED, Status.RUNNING, Status.WAITING]


class Run(models.Model):
    """One execution of an agent. No column that a journal commit changes is indexed, so those updates stay cheap."""

    class Mode(models.TextChoices):
        AGENT = "agent", "Agent Mode"
        CHAT = "chat", "Chat turn"
        EVAL = "eval", "Eval case"
        COPY = "copy", "Copy for Ask why"
        DELETED = "deleted", "Deleted with its chat"

    class Trigger(models.TextChoices):
        WEB = "web", "A page"
        API = "api", "The REST API or the terminal"
        FORK = "fork", "A fork of another run"
        AUDIT = "audit", "An audit of another run"
        EVAL = "eval", "An evaluation"
        NOTEBOOK = "notebook", "A re-execution of a deliverable"

    ref = models.CharField(max_length=100, unique=True)
    project = models.ForeignKey(Project, models.PROTECT, related_name="runs", db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="runs")
    revision = models.ForeignKey(Revision, models.PROTECT, db_index=False)
    owner = models.ForeignKey(User, models.PROTECT, related_name="runs")
    owner_wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="+", db_index=False)
    project_wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="+", db_index=False)
    trigger = models.CharField(max_length=10, choices=Trigger, blank=True, help_text="Empty if it was not recorded.")
    mode = models.CharField(max_length=10, choices=Mode)
    kind = models.CharField(max_length=10, default="loop")
    shared = models.BooleanField(default=False, help_text="Its conversation is open to the project, to read.")
    conversation = models.UUIDField(null=True, db_index=True)
    goal = models.TextField()
    model = models.CharField(max_length=64)
    queue = models.CharField(max_length=64, default=DEFAULT_QUEUE)
    launcher = models.CharField(max_length=64, blank=True)
    source = models.ForeignKey(
        "self", models.SET_NULL, null=True, related_name="+", help_text="The run that it is a copy of."
    )
    reused = models.IntegerField(default=0, help_text="The steps up to this one are copies, and cost nothing.")

    limit_steps = models.IntegerField()
    limit_tool_calls = models.IntegerField()
    limit_usd = models.DecimalField(**USD_FIELD_OPTIONS, null=True)
    limit_usd_is_set = models.BooleanField(default=False, help_text="Set explicitly, not by default.")
    limit_seconds = models.FloatField()

    status = models.CharField(max_length=12, choices=Status, default=Status.QUEUED)
    reason = models.TextField(blank=True)
    answer = models.TextField(blank=True)
    verdict = models.CharField(max_length=12, blank=True, help_text="Of a finished study: `gated` or `unapproved`.")
    attempt = models.SmallIntegerField(default=1)
    stop_requested_at = models.DateTimeField(null=True)
    stop_status = models.CharField(max_length=12, blank=True, help_text="`stopped` by a person, or `halted`.")
    stop_reason = models.TextField(blank=True)
    inbox_version = models.IntegerField(default=0, help_text="Incremented by each note, decision or rule change.")

    epoch = models.IntegerField(default=0, help_text="Incremented when a lease begins or ends.")
    commit_count = models.IntegerField(default=0, help_text="Makes journal commits idempotent.")
    due_at = models.DateTimeField(null=True, help_text="When its lease or its dispatch times out.")
    crash_count = models.SmallIntegerField(default=0, help_text="Workers lost in this attempt.")
    isolated = models.BooleanField(default=False, help_text="It must run in a process of its own.")
    isolated_crash_count = models.SmallIntegerField(default=0, help_text="Crashes of its isolated process.")

    indexed = models.BooleanField(default=False, help_text="It has ended, and is fully indexed.")
    seq = models.IntegerField(default=0, help_text="The number of its latest event.")
    last_step = models.IntegerField(default=0)
    cards = models.IntegerField(default=0)
    cost_usd = models.DecimalField("cost ($)", **USD_FIELD_OPTIONS, default=ZERO)
    assumed_usd = models.DecimalField(
        "assumed ($)", **USD_FIELD_OPTIONS, default=ZERO, help_text="Charged for calls without cost data."
    )
    synthesis_held_usd = models.DecimalField(
        "held for its synthesis ($)",
        **USD_FIELD_OPTIONS,
        default=ZERO,
        help_text="Part of `held_usd` in both of its wallets.",
    )
    unpriced_calls = models.IntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)

    created_at = models.DateTimeField(default=timezone.now)
    running_since = models.DateTimeField(null=True)
    ran_seconds = models.FloatField(default=0, help_text="Running time before `running_since`.")
    ended_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["project", "-id"], name="runs_by_project"),
            models.Index(fields=["id"], condition=models.Q(status__in=["queued", "running"]), name="runs_in_progress"),
            models.Index(fields=["id"], condition=models.Q(indexed=False), name="runs_to_index"),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Exact(
                    IsNull(models.F("ended_at"), True),
                    In(models.F("status"), [status.value for status in ACTIVE_STATUSES]),
                ),
                name="run_is_active_or_ended",
            )
        ]

    def __str__(self) -> str:
        return self.ref

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.ref])

    def get_card_url(self, card: int) -> str:
        return f"{self.get_absolute_url()}?card={card}"

    @property
    def active(self) -> bool:
        return self.status in ACTIVE_STATUSES

    @cached_property
    def open_interrupts(self) -> list[Any]:
        return self.with_open_interrupts([self])[0].open_interrupts

    @staticmethod
    def with_open_interrupts(runs: list[Run]) -> list[Run]:
        """Load `open_interrupts` for all of `runs` in one query."""
        interrupts_by_run: dict[int, list[Any]] = defaultdict(list)
        if candidate_ids := [run.pk for run in runs if run.inbox_version and run.active]:
            interrupts = apps.get_model("runs.Interrupt").objects.filter(run__in=candidate_ids, status="pending")
            for interrupt in interrupts.select_related("stage").defer("stage__input").order_by("pk"):
                interrupts_by_run[interrupt.run_id].append(interrupt)
        for run in runs:
            run.open_interrupts = interrupts_by_run[run.pk]
        return runs

    @property
    def parked_until(self) -> str:
        kinds = {interrupt.kind for interrupt in self.open_interrupts}
        if kinds == {"timer"}:
            return "a time has passed"
        if kinds <= {"event", "timer"}:
            return "an event comes"
        return "someone decides or answers"

    @property
    def can_continue(self) -> bool:
        return not self.active and self.status != Status.COMPLETED

    @property
    def seconds(self) -> float:
        running = (timezone.now() - self.running_since).total_seconds() if self.running_since else 0
        return self.ran_seconds + max(running, 0)


class IdempotencyKey(models.Model):
    """A user's `Idempotency-Key`, with a digest of its request and the run that the request started."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=255)
    digest = models.CharField(max_length=64)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="start_key_per_user")]

    def __str__(self) -> str:
        return self.key


class Score(models.Model):
    """The latest result of a run's gates, and the run in which a model audited it."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="score")
    value = models.FloatField()
    audit = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return f"{self.value:.2f}"


class Attempt(models.Model):
    """How an earlier attempt ended, and who continued it. The run's own row describes the latest."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="earlier_attempts", db_index=False)
    number = models.SmallIntegerField()
    status = models.CharField(max_length=12, choices=Status)
    reason = models.TextField(blank=True)
    answer = models.TextField(blank=True)
    ended_at = models.DateTimeField()
    continued_by = models.ForeignKey(User, models.PROTECT, related_name="+")

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="attempt_number_per_run")]

    def __str__(self) -> str:
        return f"Attempt {self.number}"
