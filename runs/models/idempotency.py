"""The stored responses that make form submissions idempotent."""

from django.db import models
from django.utils import timezone


class FormRequest(models.Model):
    """One form submission. Its middleware replays its response when the same request arrives again."""

    digest = models.CharField(max_length=64, primary_key=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    encrypted_response = models.BinaryField(null=True, help_text="Null while the view is running.")

    def __str__(self) -> str:
        return self.digest
