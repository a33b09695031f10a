"""Steps and events: what the journal writes.

Neither has a foreign key constraint. They are written under their run's lock, and a run's row is never deleted.
"""

from django.db import models
from django.db.models.functions import Now

from runs.fields import OrderedJSONField
from runs.models.runs import Run
from runs.models.stages import Stage
from runsite.accounts.models import USD_FIELD_OPTIONS

WALLET_REFUSAL_EVENT = "wallet_refusal"  # The `Event.kind` that records a request that a wallet could not pay for.


class Step(models.Model):
    """One request to a model, or one tool call. Replay finds it by stage, position and index."""

    class Kind(models.TextChoices):
        MODEL = "model"
        TOOL = "tool"
        SYNTHESIS = "synthesis"

    class Status(models.TextChoices):
        WAITING = "waiting", "Needs approval"
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        DENIED = "denied"
        SKIPPED = "skipped"
        CANCELLED = "cancelled"
        UNKNOWN = "unknown", "Outcome unknown"

    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False, db_constraint=False)
    stage = models.ForeignKey(Stage, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    number = models.IntegerField()
    attempt = models.SmallIntegerField()
    position = models.IntegerField(null=True)
    index = models.IntegerField(null=True)
    kind = models.CharField(max_length=10, choices=Kind)
    name = models.CharField(max_length=200)
    status = models.CharField(max_length=10, choices=Status)
    input = OrderedJSONField(null=True)
    output = OrderedJSONField(null=True)
    summary = models.TextField(blank=True)
    started_at = models.DateTimeField()
    seconds = models.FloatField(null=True)

    input_tokens = models.IntegerField(null=True)
    output_tokens = models.IntegerField(null=True)
    cached_tokens = models.IntegerField(null=True)
    cache_write_tokens = models.IntegerField(null=True)
    reasoning_tokens = models.IntegerField(null=True)
    reserved_usd = models.DecimalField("reserved ($)", **USD_FIELD_OPTIONS, null=True)
    cost_usd = models.DecimalField("cost ($)", **USD_FIELD_OPTIONS, null=True)
    assumed_usd = models.DecimalField(
        "assumed ($)", **USD_FIELD_OPTIONS, null=True, help_text="Charged if the cost is unknown."
    )

    card = models.IntegerField(null=True)
    emoji = models.CharField(max_length=16, null=True, help_text="For a tool that is not built in.")  # noqa: DJ001
    planned_by = models.IntegerField(null=True, help_text="The model step that made this call.")
    run_cost_usd = models.DecimalField("run's cost by then ($)", **USD_FIELD_OPTIONS, null=True)
    run_unpriced_calls = models.IntegerField("run's unpriced calls by then", null=True)

    class Meta:
        db_table = "agent_steps"
        verbose_name = "agent step"
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="step_number_per_run")]

    def __str__(self) -> str:
        return f"Step {self.number}: {self.name}"


class Event(models.Model):
    """A line of the run's log. `closed` and `opened` are step numbers."""

    pk = models.CompositePrimaryKey("run_id", "seq")
    run = models.ForeignKey(Run, models.CASCADE, related_name="events", db_index=False, db_constraint=False)
    seq = models.IntegerField()
    at = models.DateTimeField(db_default=Now())
    stage = models.ForeignKey(
        Stage, models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )
    closed = models.IntegerField(null=True)
    opened = models.IntegerField(null=True)
    kind = models.CharField(max_length=20)
    text = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"@e{self.seq}"
