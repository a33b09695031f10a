"""The endpoints for the current user and that user's projects."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from runsite.accounts.models import Project
from runsite.accounts.permissions import get_user_projects
from runsite.api.serializers import BaseModelSerializer
from runsite.api.viewsets import BaseViewSet


class MeSerializer(serializers.Serializer):
    username = serializers.CharField()
    server_admin = serializers.BooleanField(source="is_superuser")


class ProjectSerializer(BaseModelSerializer):
    class Meta:
        model = Project
        fields = ["id", "name"]


class AccountViewSet(BaseViewSet):
    @extend_schema(responses=MeSerializer)
    def get_me(self, request: Request) -> Response:
        """Get the user who owns the token."""
        return self.build_response(MeSerializer, self.user)

    @extend_schema(responses=ProjectSerializer(many=True))
    def list_projects(self, request: Request) -> Response:
        """List the projects of which you are a member."""
        return self.build_page_response(ProjectSerializer, get_user_projects(self.user))
