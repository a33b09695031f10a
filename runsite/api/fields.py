"""Serializer fields that several apps use."""

from contextvars import ContextVar
from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from rest_framework import serializers

from runsite.accounts.models import USD_FIELD_OPTIONS
from runsite.lib.secrets import mask_credentials

# Requests share their output serializers (see `runsite.api.viewsets`), so the request cannot be in their `context`.
current_request: ContextVar[HttpRequest] = ContextVar("current_request")


class USDField(serializers.DecimalField):
    """An amount of dollars, as a decimal string without trailing zeros."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**(USD_FIELD_OPTIONS | options), normalize_output=True)


class NullableTextField(serializers.CharField):
    """The value's `str`, or null if that is empty."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_null=True)

    def to_representation(self, value: Any) -> Any:
        return str(value) or None


class MaskedTextField(NullableTextField):
    """Text in which credentials are masked."""

    def to_representation(self, value: Any) -> Any:
        return mask_credentials(value) or None


class MaskedJSONField(serializers.JSONField):
    """JSON in which credentials are masked."""

    def to_representation(self, value: Any) -> Any:
        return mask_credentials(value)


class AbsoluteURLField(serializers.URLField):
    """The absolute URL of the route `view_name`, whose only argument is the `source` attribute."""

    def __init__(self, view_name: str, source: str = "pk") -> None:
        self.view_name = view_name
        super().__init__(source=source)

    def to_representation(self, value: Any) -> str:
        return current_request.get().build_absolute_uri(reverse(self.view_name, args=[value]))
