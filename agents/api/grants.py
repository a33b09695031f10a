"""The endpoint that grants an agent network hosts, or execution outside the sandbox."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from agents.api.agents import ProjectParameterSerializer
from agents.permissions import get_revision_or_404
from agents.services.grants import grant_hosts, set_revision_trust
from runsite.accounts.models import Role
from runsite.api.permissions import IsServerAdmin
from runsite.api.serializers import StrictSerializer
from runsite.api.viewsets import BaseViewSet


class NewGrantsSerializer(StrictSerializer, ProjectParameterSerializer):
    hosts = serializers.ListField(child=serializers.CharField(), required=False, max_length=100)
    trusted = serializers.BooleanField(required=False, help_text="Run the revision outside the sandbox.")
    revision = serializers.IntegerField(min_value=1, required=False, help_text="Default: the published revision.")


class GrantsSerializer(serializers.Serializer):
    hosts = serializers.ListField(child=serializers.CharField(), source="agent.hosts")
    trusted = serializers.BooleanField()
    revision = serializers.IntegerField(source="number")


class GrantViewSet(BaseViewSet):
    permission_classes = [IsServerAdmin]

    @extend_schema(operation_id="grant", request=NewGrantsSerializer, responses=GrantsSerializer)
    def set_grants(self, request: Request, name: str) -> Response:
        """Set the hosts that an agent's sandbox may connect to, or trust one revision. For server admins."""
        data = self.validate_body(NewGrantsSerializer)
        revision = get_revision_or_404(self.user, name, data.get("project"), Role.ADMIN, data.get("revision"))
        grant_hosts(revision.agent, data.get("hosts", revision.agent.hosts), user=self.user)
        set_revision_trust(revision, data.get("trusted", revision.trusted), user=self.user)
        return self.build_response(GrantsSerializer, revision)
