"""Conversations, their messages, and the messages' attachments."""

import uuid

from django.db import models
from django.urls import reverse
from django.utils import timezone

from agents.models import Agent, Revision
from runs.fields import OrderedJSONField
from runs.models import Run, Stage, StoredFile
from runsite.accounts.models import User
from runsite.lib.formatting import truncate_line

MAX_DEFAULT_TITLE_LENGTH = 80


def build_title(text: str) -> str:
    """Return the default title of a conversation that begins with `text`."""
    return truncate_line(text, MAX_DEFAULT_TITLE_LENGTH)


class Conversation(models.Model):
    """A chat, private to its owner unless shared. Its messages form a tree, and `head` ends the current branch."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(User, models.PROTECT, related_name="conversations", db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="+")
    title = models.CharField(max_length=200)
    head = models.ForeignKey("Message", models.SET_NULL, null=True, related_name="+")
    updated_at = models.DateTimeField(default=timezone.now)
    shared = models.BooleanField(default=False, help_text="Whether the project's members can read it.")
    render_version = models.IntegerField(default=0, help_text="Incremented when open pages must render it again.")
    edited_state = OrderedJSONField(null=True, help_text="Overrides the session state of the next turn.")
    draft = models.ForeignKey(
        Revision, models.PROTECT, null=True, related_name="+", help_text="The draft revision that its turns run."
    )
    copy = models.ForeignKey(
        Stage, models.PROTECT, null=True, related_name="+", help_text="The copied stage of an Ask why conversation."
    )
    target_attempt = models.SmallIntegerField(
        null=True, help_text="The attempt of the copied run that receives its turns as notes."
    )

    class Meta:
        indexes = [models.Index(fields=["owner", "-updated_at"], name="conversations_by_owner")]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("conversation", args=[self.pk])

    @property
    def revision(self) -> Revision:
        """The revision that the next turn runs."""
        if self.copy:
            return self.copy.revision
        if self.draft and self.draft.is_draft:
            return self.draft
        assert self.agent.published
        return self.agent.published


class Message(models.Model):
    """One side of a turn. A run has one user message, and one assistant message for each attempt."""

    class Role(models.TextChoices):
        USER = "user"
        ASSISTANT = "assistant"

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="messages", db_index=False)
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")
    role = models.CharField(max_length=10, choices=Role)
    text = models.TextField()
    is_reason = models.BooleanField(default=False, help_text="`text` is the run's `reason`, because it has no answer.")
    label = models.CharField(max_length=100, blank=True)
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    attempt = models.PositiveSmallIntegerField(default=1)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["conversation", "run", "attempt", "role"], name="message_role_per_attempt")
        ]

    def __str__(self) -> str:
        return f"Message {self.pk}"


class Attachment(StoredFile):
    """A file that a user uploaded with a message, or that a run created with its answer."""

    message = models.ForeignKey(Message, models.CASCADE, related_name="files")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("attachment", args=[self.pk])
