"""Worker processes, and the launcher commands that start them."""

from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models.functions import Now

from runs.models.runs import DEFAULT_QUEUE, Run


class Worker(models.Model):
    """A worker process's heartbeat, so that pages can say when none is listening."""

    name = models.CharField(max_length=200, primary_key=True)
    queues = models.JSONField(default=list, help_text="Those from which it takes any run.")
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name

    @classmethod
    def filter_listening(cls, queue: str = DEFAULT_QUEUE) -> models.QuerySet[Worker]:
        cutoff = Now() - timedelta(seconds=settings.LEASE_SECONDS)
        return cls.objects.filter(seen_at__gt=cutoff, queues__contains=[queue])


class Submission(models.Model):
    """One start of a launcher. Its row comes first, so that an attempt is submitted at most once."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="submissions", db_index=False)
    attempt = models.SmallIntegerField()
    output = models.TextField(blank=True)
    job_id = models.CharField(max_length=100, blank=True)
    exit_code = models.IntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "attempt"], name="attempt_submitted_once")]

    def __str__(self) -> str:
        return f"Job {self.job_id}"
