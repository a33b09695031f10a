"""The endpoints that stop, kill and continue a run, and send it notes."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from agents.config.schema import parse_limits
from runs.api.lookups import RunKey, resolve_run
from runs.api.serializers import RunSerializer
from runs.models import Note
from runs.permissions import Permission
from runs.services import control, notes
from runsite.api.fields import MaskedTextField
from runsite.api.serializers import BaseModelSerializer, StrictSerializer
from runsite.api.viewsets import BaseViewSet


class ContinuationSerializer(StrictSerializer):
    limits = serializers.DictField(default=dict)
    instruction = serializers.CharField(default="", allow_blank=True)
    repeat_calls = serializers.BooleanField(
        default=False, help_text="Allow an agent that cannot be replayed to make its non-repeatable calls again."
    )


class NewNoteSerializer(StrictSerializer):
    text = serializers.CharField()
    stage = serializers.CharField(default="", allow_blank=True)


class NoteSerializer(BaseModelSerializer):
    author = serializers.CharField()
    stage = serializers.CharField()
    text = MaskedTextField()

    class Meta:
        model = Note
        fields = ["id", "status", "author", "stage", "text", "created_at", "read_by_step"]


class RunControlViewSet(BaseViewSet):
    @extend_schema(responses=RunSerializer)
    def stop_run(self, request: Request, pk: RunKey) -> Response:
        """Stop a run gracefully: the call in flight finishes, and the run answers from its results so far."""
        self.require_empty_body()
        run = resolve_run(self.user, pk, Permission.CONTROL)
        run = control.request_stop(run.pk, user=self.user)
        return self.build_response(RunSerializer, run)

    @extend_schema(responses=RunSerializer)
    def kill_run(self, request: Request, pk: RunKey) -> Response:
        """End a run immediately, with no answer."""
        self.require_empty_body()
        run = resolve_run(self.user, pk, Permission.CONTROL)
        run = control.kill_run(run.pk, user=self.user)
        return self.build_response(RunSerializer, run)

    @extend_schema(request=ContinuationSerializer, responses=RunSerializer)
    def continue_run(self, request: Request, pk: RunKey) -> Response:
        """Start a new attempt of an incomplete run. `limits` raises `steps`, `tool_calls`, `usd` or `time`."""
        data = self.validate_body(ContinuationSerializer)
        run = resolve_run(self.user, pk, Permission.CONTROL)
        run = control.continue_run(
            run.pk,
            user=self.user,
            limits=parse_limits(data["limits"]),
            instruction=data["instruction"],
            repeat_calls=data["repeat_calls"],
        )
        return self.build_response(RunSerializer, run)

    @extend_schema(responses=NoteSerializer(many=True))
    def list_notes(self, request: Request, pk: RunKey) -> Response:
        """List the notes that users and agents have sent to the run's stages."""
        run = resolve_run(self.user, pk)
        return self.build_page_response(NoteSerializer, run.notes.with_names())

    @extend_schema(request=NewNoteSerializer, responses={201: NoteSerializer})
    def send_note(self, request: Request, pk: RunKey) -> Response:
        """Queue a note for the entry agent, or for the named `stage`."""
        data = self.validate_body(NewNoteSerializer)
        run = resolve_run(self.user, pk, Permission.CONTROL)
        note = notes.send_note(run.pk, data["text"], user=self.user, stage=data["stage"])
        return self.build_response(NoteSerializer, note, status=201)
