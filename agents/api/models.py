"""The endpoints for the server's language models."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from agents.llm import catalog
from agents.llm.probe import probe_model
from agents.models import Model
from runsite.api.permissions import IsServerAdmin
from runsite.api.serializers import BaseModelSerializer, StrictSerializer
from runsite.api.viewsets import BaseViewSet


@extend_schema_serializer(component_name="Model")
class LanguageModelSerializer(BaseModelSerializer):
    has_api_key = serializers.BooleanField(source="encrypted_key")

    class Meta:
        model = Model
        exclude = ["encrypted_key"]


class ModelBodySerializer(StrictSerializer, serializers.ModelSerializer):
    api_key = serializers.CharField(required=False, allow_blank=True, allow_null=True, max_length=4000)

    class Meta:
        model = Model
        exclude = ["id", "encrypted_key"]
        extra_kwargs: dict[str, Any] = {"name": {"validators": []}}  # `catalog.save_model` validates the name.


@extend_schema_serializer(component_name="TestResult")
class ProbeResultSerializer(serializers.Serializer):
    ok = serializers.BooleanField()
    message = serializers.CharField()


class LanguageModelViewSet(BaseViewSet):
    permission_classes = [IsServerAdmin]

    @extend_schema(responses=LanguageModelSerializer(many=True))
    def list_models(self, request: Request) -> Response:
        """List the server's models. For server admins."""
        return self.build_page_response(LanguageModelSerializer, Model.objects.all())

    @extend_schema(request=ModelBodySerializer, responses={201: LanguageModelSerializer})
    def add_model(self, request: Request) -> Response:
        """Add a model. Prices are in dollars per million tokens. The key is never returned. For server admins."""
        data = self.validate_body(ModelBodySerializer)
        model = self._save_model(Model(), data)
        return self.build_response(LanguageModelSerializer, model, status=201)

    @extend_schema(responses=LanguageModelSerializer)
    def get_model(self, request: Request, pk: int) -> Response:
        """Get a model. For server admins."""
        return self.build_response(LanguageModelSerializer, get_object_or_404(Model, pk=pk))

    @extend_schema(request=ModelBodySerializer, responses=LanguageModelSerializer)
    def change_model(self, request: Request, pk: int) -> Response:
        """Change a model. A new `base_url` or `provider` clears the stored key. For server admins."""
        data = self.validate_body(ModelBodySerializer)
        model = self._save_model(get_object_or_404(Model, pk=pk), data)
        return self.build_response(LanguageModelSerializer, model)

    @extend_schema(responses={204: None})
    def remove_model(self, request: Request, pk: int) -> Response:
        """Remove a model. For server admins."""
        catalog.delete_model(get_object_or_404(Model, pk=pk), user=self.user)
        return Response(status=204)

    @extend_schema(responses=ProbeResultSerializer)
    def test_model(self, request: Request, pk: int) -> Response:
        """Send the model one small request, and report the result. For server admins."""
        self.require_empty_body()
        result = probe_model(get_object_or_404(Model, pk=pk))
        return self.build_response(ProbeResultSerializer, result)

    def _save_model(self, model: Model, changes: dict[str, Any]) -> Model:
        for name, value in changes.items():
            setattr(model, name, value)
        if "api_key" not in changes:
            model.clear_key_if_target_changed()
        return catalog.save_model(model, user=self.user)
