"""Files, and their content, which is stored once for each digest."""

from django.db import models
from django.urls import reverse

from runs.models.runs import Run


class Chunk(models.Model):
    """Part of a file's content. Files with the same content share it, so copying a file copies one row."""

    pk = models.CompositePrimaryKey("digest", "part")
    digest = models.CharField(max_length=64)
    part = models.IntegerField()
    data = models.BinaryField()

    def __str__(self) -> str:
        return f"{self.digest}:{self.part}"


class OrphanCandidate(models.Model):
    """Content that may be unreferenced: it has just been stored, or a file that referred to it was deleted."""

    digest = models.CharField(max_length=64, primary_key=True)
    since = models.DateTimeField()

    def __str__(self) -> str:
        return self.digest


class StoredFile(models.Model):
    """A named reference to content. The garbage collector checks every direct subclass for references."""

    name = models.CharField(max_length=255)
    media_type = models.CharField(max_length=150)
    size = models.BigIntegerField()
    digest = models.CharField(max_length=64, db_index=True)

    class Meta:
        abstract = True

    @property
    def is_image(self) -> bool:
        return self.media_type in ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")


class Artifact(StoredFile):
    """A run's file. Of two with one name, the later is the current one."""

    class Origin(models.TextChoices):
        UPLOAD = "upload", "Attached to the goal"
        CONTEXT = "context", "From earlier in the conversation"
        MADE = "made", "Made by the run"
        RESULT = "result", "A tool's large result"
        DATASET = "dataset", "A node's large value"

    run = models.ForeignKey(Run, models.CASCADE, related_name="artifacts")
    origin = models.CharField(max_length=10, choices=Origin)
    step = models.IntegerField(null=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("artifact", args=[self.pk])
