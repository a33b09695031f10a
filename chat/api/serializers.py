"""The request bodies and representations of conversations, messages and turns."""

from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from chat.models import Attachment, Conversation, Message
from runs.api.runs import USER_MODES
from runs.models import Run
from runsite.api.fields import AbsoluteURLField, NullableTextField
from runsite.api.serializers import BaseModelSerializer, StrictSerializer


class ConversationSerializer(BaseModelSerializer):
    conversation = serializers.UUIDField(source="pk")
    url = AbsoluteURLField("conversation")
    agent = serializers.CharField()
    copy_of = NullableTextField(source="copy.run.source", help_text="For Ask why: the run whose agent was copied.")

    class Meta:
        model = Conversation
        fields = ["conversation", "url", "title", "agent", "shared", "copy_of", "feeds_attempt", "updated_at"]
        extra_kwargs = {"feeds_attempt": {"source": "target_attempt"}}


@extend_schema_serializer(component_name="Changes")
class ConversationChangesSerializer(StrictSerializer):
    title = serializers.CharField()
    shared = serializers.BooleanField(help_text="Whether the project's members can read it.")
    branch = serializers.IntegerField(help_text="Switch to the newest branch that contains the run with this id.")


class NextStateSerializer(StrictSerializer):
    state = serializers.JSONField(
        help_text="Keys that are named like secrets are returned as `***`. Send `***` to keep such a value."
    )


class AttachmentSerializer(BaseModelSerializer):
    url = AbsoluteURLField("api-attachment")

    class Meta:
        model = Attachment
        fields = ["id", "name", "media_type", "size", "url"]


class MessageSerializer(BaseModelSerializer):
    files = AttachmentSerializer(many=True)

    class Meta:
        model = Message
        fields = ["id", "parent", "role", "text", "label", "run", "created_at", "files"]


class TurnSerializer(serializers.Serializer):
    run = serializers.IntegerField(source="pk")


class UploadsSerializer(StrictSerializer):
    files = serializers.ListField(child=serializers.FileField(allow_empty_file=True), default=list)


class NewMessageSerializer(UploadsSerializer):
    text = serializers.CharField(trim_whitespace=False)


# The stored digests of idempotency keys depend on the names, order and defaults of these fields.
class NewRunSerializer(UploadsSerializer):
    agent = serializers.CharField()
    goal = serializers.CharField(
        trim_whitespace=False, allow_blank=True, default="", help_text="Optional for a workflow."
    )
    reuse = serializers.CharField(
        default=None, help_text="Reuse a workflow's unchanged nodes: `latest`, or the ref of the run to reuse."
    )
    only = serializers.ListField(
        child=serializers.CharField(), default=list, help_text="Run only these nodes and those downstream."
    )
    project = serializers.CharField(required=False)
    conversation = serializers.UUIDField(required=False, allow_null=True)
    mode = serializers.ChoiceField(USER_MODES, default=Run.Mode.AGENT.value)
    revision = serializers.IntegerField(min_value=1, default=None, help_text="Default: the published revision.")


@extend_schema_serializer(component_name="NewCopy")
class NewAskWhySerializer(StrictSerializer):
    agent = serializers.CharField(default="", allow_blank=True, help_text="A stage's name. Default: the entry agent.")
    fork = serializers.BooleanField(default=True, help_text="If false, the run's next attempt receives the turns.")


@extend_schema_serializer(component_name="NewVersion")
class NewTurnVersionSerializer(StrictSerializer):
    text = serializers.CharField(trim_whitespace=False, required=False, help_text="Default: the turn's text.")


class NewForkSerializer(StrictSerializer):
    card = serializers.IntegerField(min_value=1, default=None)
    step = serializers.IntegerField(min_value=1, default=None, help_text="The number of any step, instead of `card`.")
    model = serializers.CharField(default="")
    instructions = serializers.CharField(default=None, allow_blank=True, help_text="Replaces the agent's instructions.")
    result = serializers.JSONField(
        default=None, help_text="Replaces the call's result. Without it, the model decides the step again."
    )
