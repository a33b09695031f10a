"""Eval cases, evaluations, and the outcome of each case in an evaluation."""

from django.db import models
from django.urls import reverse
from django.utils import timezone

from agents.models import Agent, Revision
from runs.models import Run
from runsite.accounts.models import User


class Case(models.Model):
    """An input for an agent, with the expected answer."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="cases", db_index=False)
    key = models.CharField(max_length=100)
    input = models.TextField()
    expected = models.TextField()
    tags = models.JSONField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "key"], name="case_key_per_agent")]

    def __str__(self) -> str:
        return self.key

    @staticmethod
    def get_key_for(run: Run) -> str:
        """Return the key of the case that was saved from `run`. The case's text may differ from the run's."""
        return f"turn-{run.pk}"


class Evaluation(models.Model):
    """An agent's cases, run once against a revision and a model."""

    class Scorer(models.TextChoices):
        CONTAINS = "contains", "Contains the expected text"
        EXACT = "exact", "Is exactly the expected text"
        JUDGE = "judge", "Judged by a model"

    revision = models.ForeignKey(Revision, models.PROTECT, related_name="+")
    model = models.CharField(max_length=64, blank=True)
    uses_agent_model = models.BooleanField(default=True)
    tag = models.CharField(max_length=100, blank=True)
    scorer = models.CharField(max_length=10, choices=Scorer)
    judge = models.CharField(max_length=64, blank=True, help_text="The name of the model that grades the answers.")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    stopped = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Evaluation {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("evaluation", args=[self.pk])

    @property
    def scoring(self) -> str:
        """A description of the scorer and the tag filter."""
        method = f"judged by the model {self.judge}" if self.judge else self.scorer
        return f"{method}, cases tagged {self.tag}" if self.tag else method


class Outcome(models.Model):
    """One case in one evaluation. It copies the case, which may be edited later."""

    class Result(models.TextChoices):
        PASSED = "passed"
        FAILED = "failed"
        ERROR = "error"

    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="outcomes")
    key = models.CharField(max_length=100)
    input = models.TextField()
    expected = models.TextField()
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+")
    judge_run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+")
    passed = models.BooleanField(null=True)
    errored = models.BooleanField(default=False, help_text="It finished with no result, so `passed` is null.")
    reason = models.TextField(blank=True)
    passed_before = models.BooleanField(null=True, help_text="In any earlier evaluation with this case and scorer.")

    # The case's `result` in the previous evaluation. It is not stored: `build_evaluation_report` sets it.
    previous_result: Result | None = None

    def __str__(self) -> str:
        return self.key

    @property
    def result(self) -> Result | None:
        """None until the case has finished."""
        if self.errored:
            return self.Result.ERROR
        if self.passed is None:
            return None
        return self.Result.PASSED if self.passed else self.Result.FAILED

    @property
    def regressed(self) -> bool:
        return bool(self.passed_before) and self.passed is False
