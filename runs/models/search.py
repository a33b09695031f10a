"""The search index and the usage totals, which are derived from the record in the background."""

from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models

from runs.models.runs import Run
from runsite.accounts.models import USD_FIELD_OPTIONS


class IndexCursor(models.Model):
    """The last event of a run that has been indexed. It is not on the run's row, which the journal locks."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="index_cursor")
    seq = models.IntegerField(default=0)

    def __str__(self) -> str:
        return f"@e{self.seq}"


class SearchEntry(models.Model):
    """The lexemes of one text. The text itself stays in the record."""

    class Part(models.TextChoices):
        GOAL = "goal"
        ANSWER = "answer"  # Numbered by attempt.
        NOTE = "note"
        REPORT = "report"
        STEP = "step"
        REPLY = "reply"  # The step that gave an answer or a report.

    run = models.ForeignKey(Run, models.CASCADE, related_name="search_entries", db_index=False)
    part = models.CharField(max_length=6, choices=Part)
    number = models.BigIntegerField()
    tool = models.CharField(max_length=200, blank=True)
    words = SearchVectorField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "part", "number"], name="text_indexed_once")]
        indexes = [GinIndex(fields=["words"], name="search_words")]

    def __str__(self) -> str:
        return f"{self.part} {self.number}"


class Usage(models.Model):
    """One run's calls to one model on one day. It outlives the run's steps. A run that made none has one row."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="usage")
    day = models.DateField(db_index=True)
    model = models.CharField(max_length=200, blank=True)
    visible_to_project = models.BooleanField(default=False, help_text="From the run's mode, which deletion erases.")
    calls = models.IntegerField(default=0)
    failed_calls = models.IntegerField(default=0)
    unpriced_calls = models.IntegerField(default=0)
    cost_usd = models.DecimalField(**USD_FIELD_OPTIONS, default=0)
    assumed_usd = models.DecimalField(**USD_FIELD_OPTIONS, default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    seconds = models.FloatField(default=0)

    def __str__(self) -> str:
        return f"{self.model} on {self.day}"
