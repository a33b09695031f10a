"""The endpoints for the memories that agents store about the current user."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from agents.models import Memory
from runsite.api.serializers import BaseModelSerializer
from runsite.api.viewsets import BaseViewSet


class MemorySerializer(BaseModelSerializer):
    agent = serializers.CharField()

    class Meta:
        model = Memory
        fields = ["id", "agent", "key", "text", "updated_at"]


class MemoryViewSet(BaseViewSet):
    @extend_schema(responses=MemorySerializer(many=True))
    def list_memories(self, request: Request) -> Response:
        """List the memories that agents have stored about you."""
        return self.build_page_response(MemorySerializer, self.user.memories.select_related("agent"))

    @extend_schema(responses={204: None})
    def remove_memory(self, request: Request, pk: int) -> Response:
        """Delete a memory that an agent has stored about you."""
        get_object_or_404(self.user.memories, pk=pk).delete()
        return Response(status=204)
