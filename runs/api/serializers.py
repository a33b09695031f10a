"""The representations of a run and of its attempts, stages, steps and artifacts."""

from typing import Any

from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from runs.models import Artifact, Interrupt, Run, Stage, Status, Step
from runs.services.history import expand_step_input
from runsite.api.fields import AbsoluteURLField, MaskedJSONField, MaskedTextField, NullableTextField, USDField
from runsite.api.serializers import BaseModelSerializer
from runsite.lib.secrets import hide_secret_fields


class StepInputField(MaskedJSONField):
    """A step's input, with its references to earlier messages expanded. Its source is the whole step."""

    def to_representation(self, value: Any) -> Any:
        return super().to_representation(expand_step_input(value))


class SessionStateField(MaskedJSONField):
    """A session state, in which the values of keys that are named like secrets are hidden."""

    def to_representation(self, value: Any) -> Any:
        return super().to_representation(hide_secret_fields(value))


class LimitsSerializer(serializers.Serializer):
    steps = serializers.IntegerField(source="limit_steps")
    tool_calls = serializers.IntegerField(source="limit_tool_calls")
    usd = USDField(source="limit_usd", allow_null=True)
    time = serializers.FloatField(source="limit_seconds")


@extend_schema_serializer(component_name="Wait")
class OpenInterruptSerializer(BaseModelSerializer):
    stage = serializers.CharField()
    wanted = serializers.CharField(help_text="A description of what the stage waits for.")

    class Meta:
        model = Interrupt
        fields = ["id", "kind", "stage", "tool", "wanted", "text", "expires_at"]


class RunSerializer(BaseModelSerializer):
    url = AbsoluteURLField("run", source="ref")
    answer = NullableTextField()
    project = serializers.CharField()
    agent = serializers.CharField()
    revision = serializers.IntegerField(source="revision.number")
    draft = serializers.BooleanField(source="revision.is_draft")
    owner = serializers.CharField()
    seconds = serializers.FloatField(help_text="Running time.")
    stop_requested = serializers.BooleanField(source="stop_status")
    can_continue = serializers.BooleanField()
    limits = LimitsSerializer(source="*")
    waits_for = OpenInterruptSerializer(source="open_interrupts", many=True)
    verdict = NullableTextField()

    class Meta:
        model = Run
        fields = [
            "id",
            "ref",
            "url",
            "status",
            "reason",
            "goal",
            "answer",
            "mode",
            "kind",
            "conversation",
            "project",
            "agent",
            "revision",
            "draft",
            "model",
            "owner",
            "attempt",
            "cards",
            "seq",
            "cost_usd",
            "assumed_usd",
            "unpriced_calls",
            "input_tokens",
            "output_tokens",
            "created_at",
            "ended_at",
            "seconds",
            "stop_requested",
            "can_continue",
            "limits",
            "waits_for",
            "reused",
            "verdict",
            "queue",
        ]


class StepSerializer(BaseModelSerializer):
    summary = MaskedJSONField()
    input = StepInputField(source="*", allow_null=True)
    output = MaskedJSONField(allow_null=True)

    class Meta:
        model = Step
        fields = [
            "number",
            "kind",
            "name",
            "status",
            "attempt",
            "stage",
            "card",
            "started_at",
            "seconds",
            "reserved_usd",
            "cost_usd",
            "assumed_usd",
            "input_tokens",
            "output_tokens",
            "cached_tokens",
            "cache_write_tokens",
            "reasoning_tokens",
            "summary",
            "input",
            "output",
        ]


class AttemptSerializer(serializers.Serializer):
    number = serializers.IntegerField()
    status = serializers.ChoiceField(Status.values)
    reason = serializers.CharField(allow_blank=True)
    answer = NullableTextField()
    ended_at = serializers.DateTimeField(allow_null=True)


class StageSerializer(serializers.Serializer):
    """A stage's progress. `report` is null unless the stage has an answer."""

    id = serializers.IntegerField(source="stage.pk")
    name = serializers.CharField(source="stage.name")
    parent = serializers.IntegerField(source="stage.parent_id", allow_null=True)  # type: ignore[assignment]
    agent = serializers.CharField(source="stage.revision.agent")
    model = NullableTextField()
    state = serializers.CharField(source="stage.shown_state")
    reused = serializers.BooleanField(help_text="It finished before this attempt.")
    task = MaskedTextField(source="stage.input.task")
    # Without an answer, `Stage.report` quotes tool results, which require the permission to view full steps.
    report = MaskedTextField(source="stage.answer")
    doing = NullableTextField()
    error = MaskedTextField(help_text="The error of a workflow node.")
    cached_from = serializers.JSONField(
        allow_null=True, help_text="For a cached node: the `run` that executed it, and `at` what time."
    )
    started_at = serializers.DateTimeField(source="stage.started_at", allow_null=True)
    ended_at = serializers.DateTimeField(source="stage.ended_at", allow_null=True)
    last_acted_at = serializers.DateTimeField(allow_null=True)
    seconds = serializers.FloatField()
    turns = serializers.IntegerField()
    tool_calls = serializers.IntegerField()
    unpriced_calls = serializers.IntegerField()
    input_tokens = serializers.IntegerField(source="tokens_in")
    output_tokens = serializers.IntegerField(source="tokens_out")
    cost_usd = USDField(source="cost")
    assumed_usd = USDField(source="assumed")


@extend_schema_serializer(component_name="State")
class StageStateSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    name = serializers.CharField()
    before = SessionStateField(source="input.state", allow_null=True)
    after = SessionStateField(source="data", allow_null=True)
    traceback = MaskedTextField(source="trace")
    failed = serializers.SerializerMethodField()

    def get_failed(self, stage: Stage) -> bool:
        return stage.state == Stage.State.FAILED


class OverviewSerializer(serializers.Serializer):
    run = RunSerializer()
    attempts = AttemptSerializer(many=True)
    stages = StageSerializer(many=True)


class ArtifactSerializer(BaseModelSerializer):
    url = AbsoluteURLField("api-artifact")

    class Meta:
        model = Artifact
        fields = ["id", "name", "media_type", "size", "url", "origin", "step"]
