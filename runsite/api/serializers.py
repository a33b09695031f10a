"""Base classes of serializers.

A serializer's name, without the suffix, is its component's name in the OpenAPI schema, and its docstring is the
component's description. The base classes have comments instead, because subclasses would inherit a docstring.
"""

from typing import Any

from django.db import models
from rest_framework import serializers

from runsite.api.fields import USDField
from runsite.lib.validation import suggest_alternative

MAX_REPORTED_NAME_LENGTH = 60


# A request body. It rejects unknown fields: DRF would ignore a misspelled field and use its default.
class StrictSerializer(serializers.Serializer):
    def to_internal_value(self, data: Any) -> Any:
        validated_data = super().to_internal_value(data)
        for name in data:
            if name not in self.fields:
                message = f"Unknown field. {suggest_alternative(name, self.fields)}"
                raise serializers.ValidationError({name[:MAX_REPORTED_NAME_LENGTH]: message})
        return validated_data


# A model instance in a response. Every decimal column holds dollars.
class BaseModelSerializer(serializers.ModelSerializer):
    serializer_field_mapping = {**serializers.ModelSerializer.serializer_field_mapping, models.DecimalField: USDField}
