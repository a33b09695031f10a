"""The forms of the pages for agents, models and MCP servers."""

import re
from enum import StrEnum
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from agents.llm import catalog
from agents.llm.providers import HTTP_PROVIDERS
from agents.models import KeyHolder, Model, SearchService
from runsite.lib.errors import InvalidRequestError
from runsite.lib.forms import FlagField, LenientIntegerField, OffsetForm, RequestForm, TextField

MAX_EDITOR_ID_LENGTH = 32
SECRET_SEPARATOR_PATTERN = re.compile(r"\s*[=:]\s*")
PROVIDER_NAMES = ["OpenAI-compatible (Ollama, vLLM, llama.cpp, OpenRouter)", "OpenAI", "Anthropic", "Google"]


class RevisionNumberForm(RequestForm):
    revision = LenientIntegerField()


class AgentConfigForm(RequestForm):
    """The config editor. `base` is the number of the published revision when the editor was opened."""

    project = TextField()
    name = TextField()
    config = TextField()
    base = LenientIntegerField()


class NewStudyForm(RequestForm):
    project = TextField()
    name = TextField(strip=True)
    source = LenientIntegerField()


class SetupFileForm(OffsetForm):
    """The file that the Setup page shows, and the page of its history."""

    file = TextField(strip=True)


class DraftAction(StrEnum):
    AUTOSAVE = ""
    COMMIT = "commit"
    DISCARD = "discard"
    MARK_MERGED = "merged"  # The draft now includes the changes up to the revision `merged_number`.
    OVERWRITE = "overwrite"  # Replace the draft that another tab has saved.
    RELOAD = "reload"  # Load that draft instead.


class DraftForm(RequestForm):
    action = TextField()  # A `DraftAction`.
    path = TextField()
    text = TextField()
    message = TextField()
    editor_id = TextField(truncate=MAX_EDITOR_ID_LENGTH)
    draft_digest = TextField()
    conflict_digest = TextField()
    base_number = LenientIntegerField(default=0)
    merged_number = LenientIntegerField(default=0)

    parameter_names = {"action": "do", "base_number": "base", "merged_number": "merged"}


class SecretForm(RequestForm):
    remove = TextField(default=None)
    name = TextField(strip=True)
    value = TextField(strip=True)


class GrantsForm(RevisionNumberForm):
    hosts = TextField(default=None)
    trusted = FlagField()

    def clean_hosts(self) -> list[str] | None:
        text = self.cleaned_data["hosts"]
        return None if text is None else text.replace(",", " ").split()


class McpServerForm(RequestForm):
    remove = TextField(default=None)
    name = TextField(strip=True)
    target = TextField(strip=True)  # A command or a URL.
    confirm = FlagField()
    secrets = TextField(strip=True)

    def clean_secrets(self) -> dict[str, str] | None:
        """Return None if the field is empty."""
        secrets = {}
        for line in self.cleaned_data["secrets"].splitlines():
            parts = SECRET_SEPARATOR_PATTERN.split(line.strip(), maxsplit=1)
            if len(parts) != 2:
                raise ValidationError("Write each secret on its own line, as NAME=value or Header: value.")
            secrets[parts[0]] = parts[1]
        return secrets or None


class DeleteMemoryForm(RequestForm):
    memory_id = LenientIntegerField(default=0)

    parameter_names = {"memory_id": "forget"}


class ApiKeyForm(forms.ModelForm):
    """The stored key is never sent to a browser. An empty field keeps it, unless the URL or provider changes."""

    instance: KeyHolder
    api_key = forms.CharField(
        label="API key",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Stored encrypted, and never shown again.",
    )
    remove_key = forms.BooleanField(label="Remove the stored key", required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.encrypted_key:
            self.fields["api_key"].widget.attrs["placeholder"] = "Leave empty to keep the stored key"
            self.fields["api_key"].help_text += " Enter it again if you change the address or the provider."
        else:
            del self.fields["remove_key"]

    def _post_clean(self) -> None:
        # `clean` is too early for these checks: Django copies the cleaned data to the instance only here.
        super()._post_clean()  # type: ignore[misc]
        if self.cleaned_data.get("api_key") or self.cleaned_data.get("remove_key"):
            self.instance.api_key = self.cleaned_data.get("api_key", "")
        elif self.instance.encrypted_key and self.instance.is_key_target_changed():
            self.add_error(
                "api_key",
                "The stored key is never sent to a new address or provider. "
                "Enter the key for it, or choose “Remove the stored key”.",
            )
        try:
            if not self.errors:
                self.validate_instance()
        except InvalidRequestError as error:
            self.add_error(None, str(error))

    def validate_instance(self) -> None:
        catalog.validate_api_key(self.instance.api_key)


class ModelSettingsForm(ApiKeyForm):
    instance: Model
    provider = forms.ChoiceField(choices=list(zip(HTTP_PROVIDERS, PROVIDER_NAMES, strict=True)))
    field_order = ["name", "provider", "base_url", "model_id", "api_key", "remove_key"]

    class Meta:
        model = Model
        fields = [
            "name",
            "provider",
            "base_url",
            "model_id",
            "price_in",
            "price_cached",
            "price_out",
            "max_output_tokens",
            "silence_seconds",
            "takes",
            "is_default",
        ]
        labels = {
            "base_url": "Address",
            "model_id": "Model id",
            "price_in": "Input price",
            "price_cached": "Cached input price",
            "price_out": "Output price",
            "max_output_tokens": "Output cap, in tokens",
            "silence_seconds": "Longest silence, in seconds",
            "is_default": "Use it for agents that name no model",
        }
        help_texts = {
            "name": "What agents call it in config.yaml.",
            "base_url": "Such as http://localhost:11434/v1. Leave empty for OpenAI, Anthropic and Google.",
            "model_id": "The provider's name for it.",
            "price_in": "Dollars per million tokens. Leave empty to use the provider's list; 0 means free.",
            "max_output_tokens": "Each call reserves money for this many.",
            "takes": "If unset: images and PDFs for OpenAI, Anthropic and Google, and only text for other servers.",
            "silence_seconds": "A request is tried again after this long without a byte.",
        }

    def validate_instance(self) -> None:
        catalog.validate_model(self.instance)


class SearchServiceForm(ApiKeyForm):
    instance: SearchService

    class Meta:
        model = SearchService
        fields = ["kind", "base_url"]
        labels = {"kind": "Service", "base_url": "Address"}
        help_texts = {"base_url": "Only for SearXNG, which must have its JSON format turned on."}

    def validate_instance(self) -> None:
        super().validate_instance()
        if self.instance.base_url or self.instance.kind == SearchService.Kind.SEARXNG:
            catalog.validate_base_url(self.instance.base_url)
        elif not self.instance.encrypted_key:
            raise InvalidRequestError(f"{self.instance} needs an API key.")
