"""The endpoints for an agent's secrets."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from agents.api.agents import ProjectParameterSerializer
from agents.models import Agent, Secret
from agents.permissions import get_agent_or_404
from agents.services import grants
from runsite.accounts.models import Role
from runsite.api.serializers import BaseModelSerializer, StrictSerializer
from runsite.api.viewsets import BaseViewSet


class NewSecretSerializer(StrictSerializer, ProjectParameterSerializer):
    name = serializers.CharField()
    value = serializers.CharField()


class SecretSerializer(BaseModelSerializer):
    class Meta:
        model = Secret
        fields = ["name"]


class SecretViewSet(BaseViewSet):
    @extend_schema(parameters=[ProjectParameterSerializer], responses=SecretSerializer(many=True))
    def list_secrets(self, request: Request, name: str) -> Response:
        """List the names of an agent's secrets. For project admins."""
        query = self.validate_query(ProjectParameterSerializer)
        agent = self._get_agent(name, query.get("project"))
        return self.build_page_response(SecretSerializer, agent.secrets.all())

    @extend_schema(request=NewSecretSerializer, responses={201: SecretSerializer})
    def set_secret(self, request: Request, name: str) -> Response:
        """Set an environment variable for an agent's code. Its value is never returned. For project admins."""
        data = self.validate_body(NewSecretSerializer)
        agent = self._get_agent(name, data.get("project"))
        secret = grants.set_secret(agent, data["name"], data["value"], user=self.user)
        return self.build_response(SecretSerializer, secret, status=201)

    @extend_schema(parameters=[ProjectParameterSerializer], responses={204: None})
    def remove_secret(self, request: Request, name: str, secret: str) -> Response:
        """Remove a secret. For project admins."""
        query = self.validate_query(ProjectParameterSerializer)
        agent = self._get_agent(name, query.get("project"))
        grants.delete_secret(agent, secret, user=self.user)
        return Response(status=204)

    def _get_agent(self, name: str, project: str | None) -> Agent:
        return get_agent_or_404(self.user, name, project, Role.ADMIN, drafts=True)
