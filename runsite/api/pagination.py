"""Keyset pagination. A list is `{results, next}`, and takes the query parameters `after` and `limit`."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

MAX_CURSOR = 2**63 - 1
DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
CURSOR_DESCRIPTION = "The cursor after which the page starts."


class PageQuerySerializer(serializers.Serializer):
    after = serializers.IntegerField(min_value=0, max_value=MAX_CURSOR, required=False, help_text=CURSOR_DESCRIPTION)
    limit = serializers.IntegerField(min_value=1, max_value=MAX_PAGE_SIZE, default=DEFAULT_PAGE_SIZE)


def build_next_link(request: Request, cursor: int) -> str:
    return replace_query_param(request.build_absolute_uri(), "after", cursor)


class KeysetPagination(BasePagination):
    """Unlike DRF's `CursorPagination`, its cursor is a plain value of the ordering column, which clients can supply.

    `ordering` names an integer column that is unique in the queryset, with a leading `-` for descending order.
    """

    def __init__(self, ordering: str = "id") -> None:
        self.ordering = ordering
        self.next_link: str | None = None

    def paginate_queryset(  # type: ignore[override]  # The base class also accepts a sequence.
        self, queryset: QuerySet[Any], request: Request, view: APIView | None = None
    ) -> list[Any]:
        query = PageQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        limit = query.validated_data["limit"]
        column = self.ordering.removeprefix("-")
        if "after" in query.validated_data:
            lookup = "lt" if self.ordering.startswith("-") else "gt"
            queryset = queryset.filter(**{f"{column}__{lookup}": query.validated_data["after"]})
        rows = list(queryset.order_by(self.ordering)[: limit + 1])
        page = rows[:limit]
        if len(rows) > limit:
            self.next_link = build_next_link(request, getattr(page[-1], column))
        return page

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next_link})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {"results": schema, "next": {"type": "string", "format": "uri", "nullable": True}},
            "required": ["next", "results"],
        }

    def get_schema_operation_parameters(self, view: APIView) -> list[dict[str, Any]]:
        cursor_schema = {"type": "integer", "maximum": MAX_CURSOR, "minimum": 0, "format": "int64"}
        limit_schema = {"type": "integer", "maximum": MAX_PAGE_SIZE, "minimum": 1, "default": DEFAULT_PAGE_SIZE}
        return [
            {"in": "query", "name": "after", "schema": cursor_schema, "description": CURSOR_DESCRIPTION},
            {"in": "query", "name": "limit", "schema": limit_schema},
        ]
