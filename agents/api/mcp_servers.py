"""The endpoints for MCP servers."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from agents.models import McpServer
from agents.tools.mcp.client import delete_server, save_server
from runsite.api.permissions import IsServerAdmin
from runsite.api.serializers import BaseModelSerializer, StrictSerializer
from runsite.api.viewsets import BaseViewSet


class NewMcpServerSerializer(StrictSerializer):
    name = serializers.CharField()
    command = serializers.CharField(default="", help_text="For stdio. It runs on each worker's machine.")
    url = serializers.CharField(default="", help_text="For streamable HTTP.")
    secrets = serializers.DictField(
        child=serializers.CharField(), default=None, help_text="Its environment variables, or its HTTP headers."
    )
    confirm = serializers.BooleanField(default=True, help_text="Tools that are not marked read-only require approval.")


class McpServerSerializer(BaseModelSerializer):
    class Meta:
        model = McpServer
        fields = ["id", "name", "command", "url", "confirm", "tools"]


class McpServerViewSet(BaseViewSet):
    permission_classes = [IsServerAdmin]

    @extend_schema(responses=McpServerSerializer(many=True))
    def list_mcp_servers(self, request: Request) -> Response:
        """List the MCP servers with their tools. For server admins."""
        return self.build_page_response(McpServerSerializer, McpServer.objects.all())

    @extend_schema(request=NewMcpServerSerializer, responses={201: McpServerSerializer})
    def save_mcp_server(self, request: Request) -> Response:
        """Add an MCP server, or update the one with that name, and reload its tools. For server admins."""
        data = self.validate_body(NewMcpServerSerializer)
        server = McpServer.objects.filter(name=data["name"]).first() or McpServer(name=data["name"])
        server.command = data["command"]
        server.url = data["url"]
        server.confirm = data["confirm"]
        server = save_server(server, data["secrets"], user=self.user)
        return self.build_response(McpServerSerializer, server, status=201)

    @extend_schema(responses={204: None})
    def remove_mcp_server(self, request: Request, pk: int) -> Response:
        """Remove an MCP server. For server admins."""
        delete_server(get_object_or_404(McpServer, pk=pk), user=self.user)
        return Response(status=204)
