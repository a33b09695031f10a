"""The base class of every viewset.

An action validates its input, authorizes the user, calls a service function and serializes the result. Its name is
its operation id in the OpenAPI schema, and its docstring is the operation's description.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from runsite.accounts.models import User
from runsite.accounts.permissions import get_request_user
from runsite.api.fields import current_request
from runsite.api.pagination import KeysetPagination
from runsite.api.serializers import StrictSerializer

type SerializerClass = type[serializers.Serializer]


class BaseViewSet(viewsets.ViewSet):
    pagination_class = KeysetPagination

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        current_request.set(request)

    @property
    def user(self) -> User:
        return get_request_user(self.request)

    def validate_query(self, serializer_class: SerializerClass) -> dict[str, Any]:
        serializer = serializer_class(data=self.request.query_params)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    def validate_body(self, serializer_class: SerializerClass) -> dict[str, Any]:
        """Return the validated body. In a PATCH request, every field is optional."""
        serializer = serializer_class(data=self.request.data, partial=self.request.method == "PATCH")
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    def require_empty_body(self) -> None:
        self.validate_body(StrictSerializer)

    def build_response(self, serializer_class: SerializerClass, instance: object, status: int = 200) -> Response:
        return Response(_get_output_serializer(serializer_class).to_representation(instance), status)

    def build_list_response(
        self, serializer_class: SerializerClass, instances: Iterable[object], status: int = 200
    ) -> Response:
        """Return all of `instances` as a single page."""
        return Response({"results": _serialize_all(serializer_class, instances), "next": None}, status)

    def build_page_response(
        self,
        serializer_class: SerializerClass,
        queryset: QuerySet[Any],
        *,
        ordering: str = "id",
        transform: Callable[[list[Any]], Iterable[object]] | None = None,
    ) -> Response:
        """Return the requested page of `queryset`. `transform` maps the page's rows to the objects to serialize."""
        paginator = self.pagination_class(ordering)
        page = paginator.paginate_queryset(queryset, self.request, self)
        instances = transform(page) if transform else page
        return paginator.get_paginated_response(_serialize_all(serializer_class, instances))


@cache
def _get_output_serializer(serializer_class: SerializerClass) -> serializers.Serializer:
    """Return an instance that all requests share. Building the fields of `RunSerializer` takes 2.8 ms of CPU."""
    return serializer_class()


def _serialize_all(serializer_class: SerializerClass, instances: Iterable[object]) -> list[dict[str, Any]]:
    serializer = _get_output_serializer(serializer_class)
    return [serializer.to_representation(instance) for instance in instances]
