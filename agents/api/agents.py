"""The endpoints for agents and their revisions."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from agents.models import Agent, Revision
from agents.permissions import get_agent_or_404, get_revision_or_404, list_visible_agents
from agents.services.revisions import create_draft_revision, publish_revision
from runsite.accounts.models import Role
from runsite.accounts.permissions import resolve_project
from runsite.api.fields import NullableTextField
from runsite.api.serializers import BaseModelSerializer, StrictSerializer
from runsite.api.viewsets import BaseViewSet


# Selects the project of an agent that is given by name. A user who has only one project may omit it.
class ProjectParameterSerializer(serializers.Serializer):
    project = serializers.CharField(required=False)


class NewRevisionSerializer(StrictSerializer):
    name = serializers.CharField(required=False)
    project = serializers.CharField(required=False)
    files = serializers.DictField(child=serializers.CharField(trim_whitespace=False, allow_blank=True))
    draft = serializers.BooleanField(default=False, help_text="Leave the published revision unchanged.")


class AgentSerializer(BaseModelSerializer):
    project = serializers.CharField()
    revision = serializers.IntegerField(source="published.number")
    description = serializers.CharField(source="published.config.description", allow_blank=True)
    files = serializers.DictField(source="published.files", child=serializers.CharField())

    class Meta:
        model = Agent
        fields = ["id", "name", "project", "revision", "description", "files"]


class RevisionSerializer(BaseModelSerializer):
    id = serializers.IntegerField(source="agent_id", help_text="The id of the agent.")
    name = serializers.CharField(source="agent")
    project = serializers.CharField(source="agent.project")
    revision = serializers.IntegerField(source="number")
    draft = serializers.BooleanField(source="is_draft")
    author = NullableTextField()

    class Meta:
        model = Revision
        fields = ["id", "name", "project", "revision", "draft", "author", "created_at", "published_at"]


class RevisionWithFilesSerializer(RevisionSerializer):
    files = serializers.DictField(child=serializers.CharField())

    class Meta(RevisionSerializer.Meta):
        fields = [*RevisionSerializer.Meta.fields, "files"]


class AgentViewSet(BaseViewSet):
    @extend_schema(responses=AgentSerializer(many=True))
    def list_agents(self, request: Request) -> Response:
        """List the published agents of your projects."""
        return self.build_page_response(AgentSerializer, list_visible_agents(self.user))

    @extend_schema(request=NewRevisionSerializer, responses={201: RevisionWithFilesSerializer})
    def add_revision(self, request: Request) -> Response:
        """Create an agent, or its next revision, from `files`, which maps paths to text and includes config.yaml."""
        data = self.validate_body(NewRevisionSerializer)
        project = resolve_project(self.user, data.get("project"), Role.MEMBER)
        create_revision = create_draft_revision if data["draft"] else publish_revision
        revision = create_revision(project, data.get("name"), data["files"], user=self.user)
        return self.build_response(RevisionWithFilesSerializer, revision, status=201)

    @extend_schema(parameters=[ProjectParameterSerializer], responses=RevisionWithFilesSerializer)
    def get_agent(self, request: Request, name: str) -> Response:
        """Get an agent's published revision."""
        query = self.validate_query(ProjectParameterSerializer)
        revision = get_revision_or_404(self.user, name, query.get("project"), Role.VIEWER)
        return self.build_response(RevisionWithFilesSerializer, revision)

    @extend_schema(parameters=[ProjectParameterSerializer], responses=RevisionSerializer(many=True))
    def list_revisions(self, request: Request, name: str) -> Response:
        """List an agent's revisions, including drafts, newest first."""
        query = self.validate_query(ProjectParameterSerializer)
        agent = get_agent_or_404(self.user, name, query.get("project"), Role.VIEWER, drafts=True)
        revisions = agent.revisions.select_related("author").defer("files")
        return self.build_page_response(RevisionSerializer, revisions, ordering="-number")

    @extend_schema(parameters=[ProjectParameterSerializer], responses=RevisionWithFilesSerializer)
    def get_revision(self, request: Request, name: str, number: int) -> Response:
        """Get a revision with its files."""
        query = self.validate_query(ProjectParameterSerializer)
        revision = get_revision_or_404(self.user, name, query.get("project"), Role.VIEWER, number)
        return self.build_response(RevisionWithFilesSerializer, revision)
