"""Notifications, and their deliveries by email and webhook."""

from django.db import models
from django.utils import timezone

from runs.models.runs import Run
from runsite.accounts.models import User


class Notification(models.Model):
    class Kind(models.TextChoices):
        NEEDS = "needs"
        ENDED = "ended"

    user = models.ForeignKey(User, models.CASCADE, related_name="notifications", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="notifications")
    kind = models.CharField(max_length=5, choices=Kind)
    status = models.CharField(max_length=12, help_text="How the run ended, or the kind of ask.")
    text = models.TextField()
    at = models.DateTimeField(default=timezone.now)
    has_deliveries = models.BooleanField(default=False, help_text="It has its deliveries.")

    class Meta:
        indexes = [
            models.Index(fields=["user", "-id"], name="notices_by_user"),
            models.Index(fields=["id"], condition=models.Q(has_deliveries=False), name="notifications_to_deliver"),
        ]

    def __str__(self) -> str:
        return self.text


class Webhook(models.Model):
    """The URL is encrypted like the secret, because a Slack webhook's URL is enough to post to it."""

    class Format(models.TextChoices):
        JSON = "json", "JSON"
        SLACK = "slack"

    user = models.ForeignKey(User, models.CASCADE, related_name="webhooks")
    host = models.CharField(max_length=300)
    encrypted_url = models.TextField()
    encrypted_secret = models.TextField()
    format = models.CharField(max_length=5, choices=Format)
    kinds = models.JSONField()

    def __str__(self) -> str:
        return self.host


class Delivery(models.Model):
    notification = models.ForeignKey(Notification, models.CASCADE, related_name="deliveries")
    webhook = models.ForeignKey(
        Webhook, models.CASCADE, null=True, related_name="deliveries", help_text="Else by email."
    )
    attempt_count = models.SmallIntegerField(default=0)
    due_at = models.DateTimeField(null=True, default=timezone.now)
    error = models.CharField(max_length=300, blank=True, help_text="Of the last try.")

    class Meta:
        indexes = [models.Index(fields=["due_at"], condition=models.Q(due_at__isnull=False), name="deliveries_due")]

    def __str__(self) -> str:
        return f"Delivery {self.pk}"

    @property
    def status_text(self) -> str:
        """`attempt_count` rises when a try begins, so only an empty `due_at` shows that the delivery has ended."""
        if self.due_at is None:
            return f"{self.error} It was given up." if self.error else "the last was delivered"
        if self.error:
            return f"{self.error} It will be tried again."
        return "sending, with no response yet" if self.attempt_count else "waiting to be sent"
