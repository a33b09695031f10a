"""The REST endpoint for searching runs."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from runs.models import Status
from runs.search import queries
from runsite.api.fields import USDField
from runsite.api.pagination import CURSOR_DESCRIPTION, MAX_CURSOR, build_next_link
from runsite.api.viewsets import BaseViewSet


class SearchFilterSerializer(serializers.Serializer):
    q = serializers.CharField(required=False, max_length=300, help_text="Search terms, all of which must match.")
    agent = serializers.CharField(required=False)
    owner = serializers.CharField(required=False)
    tool = serializers.CharField(required=False)
    status = serializers.ChoiceField(Status.values, required=False)
    since = serializers.DateField(required=False)
    until = serializers.DateField(required=False)
    least = USDField(required=False, help_text="The minimum cost of the run.")
    most = USDField(required=False, help_text="The maximum cost of the run.")
    after = serializers.IntegerField(min_value=0, max_value=MAX_CURSOR, required=False, help_text=CURSOR_DESCRIPTION)


class MatchSerializer(serializers.Serializer):
    run = serializers.CharField()
    place = serializers.CharField(source="location")
    url = serializers.CharField()
    highlighted = serializers.CharField(help_text="An excerpt as HTML, with each match in a `mark` element.")


class MatchesSerializer(serializers.Serializer):
    results = MatchSerializer(many=True)
    next = serializers.URLField(allow_null=True)


class SearchViewSet(BaseViewSet):
    @extend_schema(parameters=[SearchFilterSerializer], responses=MatchesSerializer)
    def search_runs(self, request: Request) -> Response:
        """Search the goals, answers, messages and steps that you can see, newest first."""
        filters = self.validate_query(SearchFilterSerializer)
        matches, next_cursor = queries.search_runs(self.user, filters)
        next_link = build_next_link(request, next_cursor) if next_cursor else None
        return self.build_response(MatchesSerializer, {"results": matches, "next": next_link})


urlpatterns = [path("search/", SearchViewSet.as_view({"get": "search_runs"}))]
