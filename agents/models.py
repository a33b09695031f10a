"""Agents and their revisions, and the server's models, MCP servers and launchers."""

import re
import shlex
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse

from agents.config.endpoint import Endpoint
from agents.config.schema import AgentConfig, parse_config
from runsite.accounts.models import Project, User
from runsite.lib.secrets import decrypt_secret, encrypt_secret

IMAGE_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MULTIMODAL_PROVIDERS = ("openai", "anthropic", "google")
PRICE_FIELD_OPTIONS: dict[str, Any] = {
    "max_digits": 12,
    "decimal_places": 6,
    "null": True,
    "blank": True,
    "validators": [MinValueValidator(Decimal(0))],
}


# Migrations import these two validators by name.
def check_command(command: str) -> None:
    try:
        shlex.split(command)
    except ValueError as error:
        raise ValidationError(f"{error}.") from None


def check_pattern(pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValidationError(f"This is not a regular expression: {error}.") from None


class Agent(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="agents")
    name = models.SlugField(max_length=64)
    published = models.ForeignKey("Revision", models.PROTECT, null=True, related_name="+")
    hosts = models.JSONField(default=list, help_text="The `host:port` pairs that its sandbox may reach.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="agent_name_per_project")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("agent", args=[self.project.name, self.name])


class Revision(models.Model):
    """An immutable version of an agent's files. It is a draft until it is published."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    files = models.JSONField()
    author = models.ForeignKey(User, models.PROTECT, null=True)
    message = models.TextField(blank=True, help_text="Why its author made it.")
    created_at = models.DateTimeField(auto_now_add=True)
    published_at = models.DateTimeField(null=True)
    lock = models.TextField(blank=True, help_text="Its requirements, pinned with their hashes.")
    trusted = models.BooleanField(default=False, help_text="Its code runs outside the sandbox.")
    local = models.JSONField(null=True, help_text="The `folder` and `python` of code that the operator named.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="revision_number_per_agent")]

    def __str__(self) -> str:
        return f"{self.agent} r{self.number}"

    @property
    def is_draft(self) -> bool:
        return self.published_at is None

    @cached_property
    def config(self) -> AgentConfig:
        return parse_config(self.files["config.yaml"])


class FileDraft(models.Model):
    """One user's edit of one file, until they commit or discard it."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="file_drafts", db_index=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    path = models.CharField(max_length=255)
    text = models.TextField(blank=True)
    base = models.ForeignKey(Revision, models.CASCADE, related_name="+", help_text="What was edited.")
    editor_id = models.CharField(max_length=32, blank=True, help_text="Identifies the open page that saved it last.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "user", "path"], name="one_draft_of_a_file")]

    def __str__(self) -> str:
        return self.path


class Launcher(models.Model):
    """A command that starts a worker for one run, such as a cluster's submit command."""

    name = models.SlugField(max_length=64, unique=True)
    command = models.TextField(
        validators=[check_command],
        help_text="Split like a shell's line, but run without one. {run} and {queue} are filled in. "
        "It must lead to: runsite worker --run {run}",
    )
    job_pattern = models.CharField(
        max_length=200,
        default=r"(?im)(?:^|job\D{0,12})(\d+)",
        validators=[check_pattern],
        help_text="A regular expression. Its first match in the output, or that match's first group, is the job id.",
    )

    def __str__(self) -> str:
        return self.name


class KeyHolder(models.Model):
    """A row with an encrypted credential. `key_target_fields` are the fields that decide where it is sent."""

    encrypted_key = models.TextField(blank=True, editable=False)

    key_target_fields: ClassVar[tuple[str, ...]] = ()

    class Meta:
        abstract = True

    @property
    def api_key(self) -> str:
        return decrypt_secret(self.encrypted_key)

    @api_key.setter
    def api_key(self, key: str) -> None:
        self.encrypted_key = encrypt_secret(key)

    def is_key_target_changed(self) -> bool:
        """Return whether `key_target_fields` differ from the stored row. A stored key is never sent to a new target."""
        target = {name: getattr(self, name) for name in self.key_target_fields}
        return not self._meta.model._default_manager.filter(pk=self.pk, **target).exists()

    def clear_key_if_target_changed(self) -> None:
        """Call this before saving changes that do not include a new key."""
        if self.is_key_target_changed():
            self.api_key = ""


class Model(KeyHolder):
    """A language model that this server's agents can name."""

    class Takes(models.TextChoices):
        TEXT = "text", "Only text"
        IMAGES = "images", "Text and images"
        PDFS = "pdfs", "Text, images and PDFs"

    name = models.CharField(max_length=64, unique=True)
    former_names = models.JSONField(default=list, editable=False, help_text="Runs and revisions may still use them.")
    provider = models.CharField(max_length=40)
    base_url = models.CharField(max_length=500, blank=True)
    model_id = models.CharField(max_length=200)
    max_output_tokens = models.PositiveIntegerField(
        default=8192, validators=[MinValueValidator(1), MaxValueValidator(1_000_000)]
    )
    silence_seconds = models.PositiveIntegerField(
        default=120, validators=[MinValueValidator(1), MaxValueValidator(3600)]
    )
    price_in = models.DecimalField(**PRICE_FIELD_OPTIONS)
    price_cached = models.DecimalField(**PRICE_FIELD_OPTIONS)
    price_out = models.DecimalField(**PRICE_FIELD_OPTIONS)
    is_default = models.BooleanField(default=False)
    takes = models.CharField(max_length=10, choices=Takes, blank=True)

    key_target_fields = ("provider", "base_url")

    def __str__(self) -> str:
        return self.name

    def accepts_media_type(self, media_type: str) -> bool:
        default_takes = self.Takes.PDFS if self.provider in MULTIMODAL_PROVIDERS else self.Takes.TEXT
        takes = self.takes or default_takes
        if media_type == "application/pdf":
            return takes == self.Takes.PDFS
        if media_type == "image/gif" and self.provider == "google":
            return False
        return media_type in IMAGE_MEDIA_TYPES and takes != self.Takes.TEXT

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.provider, self.base_url, self.model_id, self.silence_seconds)


class Secret(KeyHolder):
    """An environment variable of one agent's hosts."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="secrets", db_index=False)
    name = models.CharField(max_length=100)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="secret_name_per_agent")]

    def __str__(self) -> str:
        return self.name


class Memory(models.Model):
    """A text that an agent stores about one user, across their chats."""

    user = models.ForeignKey(User, models.CASCADE, related_name="memories", db_index=False)
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    key = models.CharField(max_length=100)
    text = models.TextField()
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "agent", "key"], name="memory_key_per_user")]

    def __str__(self) -> str:
        return self.key


class McpServer(KeyHolder):
    """A source of tools. Its key holds, as JSON, the environment of `command` or the headers for `url`."""

    name = models.CharField(max_length=24, unique=True)
    command = models.TextField(blank=True)
    url = models.TextField(blank=True)
    confirm = models.BooleanField(default=True, help_text="Tools that are not marked read-only ask for approval.")
    tools = models.JSONField(default=list, editable=False, help_text="As they were when it was last saved.")

    key_target_fields = ("command", "url")

    def __str__(self) -> str:
        return self.name


class SearchService(KeyHolder):
    """Where `web_search` sends its queries. There is at most one."""

    class Kind(models.TextChoices):
        SEARXNG = "searxng", "SearXNG"
        BRAVE = "brave", "Brave Search"
        TAVILY = "tavily", "Tavily"

    kind = models.CharField(max_length=20, choices=Kind)
    base_url = models.CharField(max_length=500, blank=True)

    key_target_fields = ("kind", "base_url")

    def __str__(self) -> str:
        return self.get_kind_display()


class LocalModel(models.Model):
    """The open model that `runsite up` should serve, and the progress of its installation. There is at most one."""

    class State(models.TextChoices):
        REQUESTED = "wanted", "Waiting for runsite up to begin"
        INSTALLING = "installing", "Installing the model server"
        DOWNLOADING = "downloading", "Downloading"
        LOADING = "loading", "Loading"
        READY = "ready", "Ready"
        FAILED = "failed", "Failed"

    DEFAULT_SOURCE = "unsloth/Qwen3.5-4B-GGUF"
    DEFAULT_SIZE = "2.7 GB"

    source = models.CharField(max_length=1000)
    state = models.CharField(max_length=20, choices=State, default=State.REQUESTED)
    done_bytes = models.BigIntegerField(default=0)
    total_bytes = models.BigIntegerField(default=0)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.source
