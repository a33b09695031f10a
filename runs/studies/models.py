"""A study's results. All rows are written under the run's lock, and only totals and executions are updated."""

from functools import cached_property

from django.db import models
from django.utils import timezone

from agents.config.schema import AgentConfig
from runs.fields import OrderedJSONField
from runs.models import Run, Stage
from runsite.accounts.models import User

STUDY_KIND_NAME = "study"
NOTEBOOK_KIND_NAME = "notebook"


class Study(models.Model):
    """The totals of a run's store. They are updated as rows are added, so that no view has to count rows."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="study")
    root = models.OneToOneField(Stage, models.CASCADE, related_name="+", help_text="It is erased with its stages.")
    rows = models.IntegerField(default=0)
    counted = models.IntegerField(default=0)
    best = models.IntegerField(null=True, help_text="The number of the best counted row.")
    best_value = models.FloatField(null=True)
    inputs = OrderedJSONField(default=list)
    outputs = OrderedJSONField(default=dict, help_text="For each, how many rows have 1. Null if it is not 0/1.")
    namespaces = OrderedJSONField(default=dict, help_text="How many rows each has.")
    funnel = OrderedJSONField(default=list, help_text="How many rows passed each stage, and all before it.")

    class Meta:
        verbose_name_plural = "studies"

    def __str__(self) -> str:
        return str(self.run)

    @cached_property
    def config(self) -> AgentConfig:
        return self.run.revision.config


class Evaluation(models.Model):
    """One call of the evaluator: a row of the store."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="evaluations", db_index=False)
    number = models.IntegerField()
    stage = models.ForeignKey(Stage, models.CASCADE, related_name="evaluations")
    step = models.IntegerField(help_text="The `evaluate` call that made it.")
    namespace = models.CharField(max_length=64)
    inputs = OrderedJSONField()
    outputs = OrderedJSONField()
    notes = models.TextField(blank=True)
    error = models.TextField(blank=True)
    value = models.FloatField(null=True, help_text="Of the objective, if it is finite.")
    counts = models.BooleanField()
    digest = models.BigIntegerField(help_text="Of its inputs.")
    duplicate_of = models.IntegerField(null=True)
    at = models.DateTimeField(default=timezone.now)
    seconds = models.FloatField(help_text="The run's running time by then.")

    class Meta:
        verbose_name = "store row"
        constraints = [models.UniqueConstraint(fields=["study", "number"], name="row_number_per_study")]
        indexes = [models.Index(fields=["study", "digest"], name="rows_by_inputs")]

    def __str__(self) -> str:
        return f"Row {self.number}"


class Hypothesis(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="hypotheses", db_index=False)
    number = models.IntegerField()
    statement = models.TextField()
    criterion = models.TextField(help_text="What would falsify it.")
    prediction = models.TextField()

    class Meta:
        verbose_name_plural = "hypotheses"
        constraints = [models.UniqueConstraint(fields=["study", "number"], name="hypothesis_number_per_study")]

    def __str__(self) -> str:
        return f"H{self.number}"

    @cached_property
    def entries(self) -> list[Verdict]:
        return list(self.history.all())

    @property
    def now(self) -> Verdict:
        """The latest entry of its history."""
        return self.entries[-1]

    @property
    def retracted(self) -> bool:
        return any(entry.retracts for entry in self.entries)


class Verdict(models.Model):
    """An entry in a hypothesis's history. `verdict` and `belief` are the values after validation."""

    class Is(models.TextChoices):
        OPEN = "open"
        SUPPORTED = "supported"
        FALSIFIED = "falsified"
        INCONCLUSIVE = "inconclusive"

    class Ruling(models.TextChoices):
        UPHELD = "upheld"
        WEAKENED = "weakened"
        REJECTED = "rejected"
        NONE = "none", "Not validated"

    hypothesis = models.ForeignKey(Hypothesis, models.CASCADE, related_name="history")
    key = models.CharField(max_length=100, help_text="Names the call that made it, so that it is made once.")
    verdict = models.CharField(max_length=12, choices=Is)
    belief = models.FloatField()
    evidence = models.TextField(blank=True)
    delegations = models.JSONField(default=list, help_text="The names of those that the evidence cites.")
    retracts = models.BooleanField(default=False)
    claimed = models.CharField(max_length=12, choices=Is, blank=True)
    claimed_belief = models.FloatField(null=True)
    ruling = models.CharField(max_length=10, choices=Ruling, blank=True)
    note = models.TextField(blank=True, help_text="The validator's.")
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["hypothesis", "key"], name="verdict_made_once"),
            models.CheckConstraint(condition=models.Q(belief__range=(0, 1)), name="belief_is_a_probability"),
        ]

    def __str__(self) -> str:
        return f"{self.verdict}, with belief {self.belief:g}"


class Execution(models.Model):
    """One re-execution of the deliverable: by an acceptance gate, or by a `notebook` run that a user started."""

    class State(models.TextChoices):
        RUNNING = "running"
        PASSED = "passed"
        FAILED = "failed"

    study = models.ForeignKey(Study, models.CASCADE, related_name="executions")
    gate = models.OneToOneField(Stage, models.CASCADE, null=True, related_name="execution")
    run = models.OneToOneField(Run, models.SET_NULL, null=True, related_name="execution")
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    digest = models.CharField(max_length=64, help_text="Of the notebook that it was given.")
    rows = models.IntegerField()
    verdicts = models.IntegerField()
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    reason = models.TextField(blank=True)
    log = models.TextField(blank=True)
    notebook = models.TextField(blank=True, help_text="With the outputs that it gave this time.")
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Re-execution {self.pk}"
