"""The conventions of the OpenAPI schema, beyond drf-spectacular's defaults."""

from typing import Any, cast

from drf_spectacular.openapi import AutoSchema
from rest_framework.viewsets import ViewSet

from runsite.api.errors import ErrorSerializer

JSON_MEDIA_TYPE = "application/json"
# The `responses` of an action that returns a file.
FILE_RESPONSE = {(200, "*/*"): bytes}


def allow_multipart(serializer_class: type) -> dict[str, type]:
    """Return the `request` of an action whose body may include files."""
    return {JSON_MEDIA_TYPE: serializer_class, "multipart/form-data": serializer_class}


class ViewSetSchema(AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        """Add the error response, which every operation has."""
        operation = super().get_operation(*args, **kwargs)
        if operation:
            error_schema = self.resolve_serializer(ErrorSerializer, "response").ref
            operation["responses"]["4XX"] = {"content": {JSON_MEDIA_TYPE: {"schema": error_schema}}, "description": ""}
        return operation

    def get_operation_id(self) -> str:
        return cast(ViewSet, self.view).action

    def get_request_serializer(self) -> None:
        """An action has no body unless its `extend_schema` declares one."""

    def get_paginated_name(self, serializer_name: str) -> str:
        return f"{serializer_name}List"

    def map_parsers(self) -> list[str]:
        """Multipart is documented only for the actions that use `allow_multipart`."""
        return [JSON_MEDIA_TYPE]
