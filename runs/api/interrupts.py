"""The endpoints for what a run waits for: approvals, questions and named events."""

from typing import Any

from django.db.models import QuerySet, Value
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from runs.api.lookups import RunKey, resolve_run
from runs.models import Interrupt
from runs.permissions import Permission, can_control_run, get_interrupt_or_404, list_inbox_interrupts
from runs.services import interrupts
from runsite.api.fields import NullableTextField
from runsite.api.serializers import BaseModelSerializer, StrictSerializer
from runsite.api.viewsets import BaseViewSet
from runsite.lib.errors import ConflictError


@extend_schema_serializer(component_name="Ask")
class InterruptSerializer(BaseModelSerializer):
    """An approval or a question. `arguments` is null for users who may not decide it."""

    stage = serializers.CharField()
    text = serializers.CharField(allow_blank=True, help_text="The question, or why the call needs approval.")
    tool = serializers.CharField()
    arguments = serializers.JSONField(allow_null=True)
    edited_arguments = serializers.JSONField(allow_null=True)
    answer = NullableTextField(source="reply")
    reason = NullableTextField(source="reply")
    by = NullableTextField(source="user")
    cause = NullableTextField()
    attended = serializers.BooleanField()

    class Meta:
        model = Interrupt
        fields = [
            "id",
            "kind",
            "status",
            "run",
            "stage",
            "step",
            "text",
            "tool",
            "arguments",
            "edited_arguments",
            "answer",
            "reason",
            "by",
            "cause",
            "attended",
            "created_at",
            "expires_at",
            "settled_at",
        ]

    def to_representation(self, instance: Interrupt) -> dict[str, Any]:
        data = super().to_representation(instance)
        # `Interrupt.reply` holds the answer to a question, or the reason for any other decision.
        if instance.status == Interrupt.Status.ANSWERED:
            data["reason"] = None
        else:
            data["answer"] = None
        if instance.pending:
            data.update(by=None, reason=None)
        if getattr(instance, "hides_arguments", False):
            data.update(arguments=None, edited_arguments=None)
        return data


class DecisionSerializer(StrictSerializer):
    decision = serializers.ChoiceField(["approve", "deny"])
    arguments = serializers.JSONField(default=None, allow_null=True)
    reason = serializers.CharField(default="", allow_blank=True, allow_null=True)


class AnswerSerializer(StrictSerializer):
    text = serializers.CharField()


class NamedEventSerializer(StrictSerializer):
    name = serializers.CharField(max_length=100)
    payload = serializers.JSONField(default=None, allow_null=True)
    key = serializers.CharField(default="", max_length=255, help_text="An event that repeats a key is a duplicate.")


class DeliverySerializer(serializers.Serializer):
    outcome = serializers.ChoiceField(["accepted", "duplicate", "refused"])
    detail = serializers.CharField(allow_blank=True)


class InterruptViewSet(BaseViewSet):
    @extend_schema(responses=InterruptSerializer(many=True))
    def list_approvals(self, request: Request, pk: RunKey) -> Response:
        """List the run's tool calls that required approval."""
        return self._list_run_interrupts(pk, Interrupt.Kind.APPROVAL)

    @extend_schema(responses=InterruptSerializer(many=True))
    def list_questions(self, request: Request, pk: RunKey) -> Response:
        """List the questions that the run asked."""
        return self._list_run_interrupts(pk, Interrupt.Kind.QUESTION)

    @extend_schema(responses=InterruptSerializer(many=True))
    def list_inbox(self, request: Request) -> Response:
        """List the pending approvals and questions that you may settle."""
        return self._paginate_interrupts(list_inbox_interrupts(self.user))

    @extend_schema(operation_id="decide", request=DecisionSerializer, responses=InterruptSerializer)
    def decide_approval(self, request: Request, pk: int) -> Response:
        """Approve a tool call, optionally with other `arguments`, or deny it. Returns 409 if it is already decided."""
        data = self.validate_body(DecisionSerializer)
        approval = get_interrupt_or_404(self.user, Permission.CONTROL, pk=pk, kind=Interrupt.Kind.APPROVAL)
        interrupts.decide_approval(
            approval,
            approve=data["decision"] == "approve",
            user=self.user,
            arguments=data["arguments"],
            reason=data["reason"] or "",
        )
        return self.build_response(InterruptSerializer, approval)

    @extend_schema(operation_id="answer", request=AnswerSerializer, responses=InterruptSerializer)
    def answer_question(self, request: Request, pk: int) -> Response:
        """Answer a question, with immediate effect. Returns 409 if it is already answered."""
        data = self.validate_body(AnswerSerializer)
        question = get_interrupt_or_404(self.user, Permission.CONTROL, pk=pk, kind=Interrupt.Kind.QUESTION)
        interrupts.answer_question(question, data["text"], user=self.user)
        return self.build_response(InterruptSerializer, question)

    @extend_schema(responses={204: None})
    def send_heartbeat(self, request: Request, pk: int) -> Response:
        """Report that a user has this approval or question open. It is then `attended` for 15 seconds."""
        self.require_empty_body()
        interrupt = get_interrupt_or_404(self.user, Permission.CONTROL, pk=pk)
        interrupts.record_heartbeat(interrupt)
        return Response(status=204)

    @extend_schema(operation_id="emit", request=NamedEventSerializer, responses=DeliverySerializer)
    def emit_event(self, request: Request, pk: RunKey) -> Response:
        """Send a run a named event. Returns 409, with the outcome `refused`, if the run does not wait for it."""
        data = self.validate_body(NamedEventSerializer)
        run = resolve_run(self.user, pk, Permission.CONTROL)
        try:
            is_accepted = interrupts.emit_event(run.pk, user=self.user, **data)
        except ConflictError as error:
            return Response({"outcome": "refused", "detail": str(error), "problems": []}, error.status)
        delivery = {"outcome": "accepted" if is_accepted else "duplicate", "detail": ""}
        return self.build_response(DeliverySerializer, delivery)

    def _list_run_interrupts(self, run_key: RunKey, kind: Interrupt.Kind) -> Response:
        run = resolve_run(self.user, run_key)
        hides_arguments = not can_control_run(self.user, run)
        queryset = run.interrupts.filter(kind=kind).annotate(hides_arguments=Value(hides_arguments))
        return self._paginate_interrupts(queryset)

    def _paginate_interrupts(self, queryset: QuerySet[Interrupt]) -> Response:
        queryset = queryset.select_related("stage", "user").defer("stage__input")
        return self.build_page_response(InterruptSerializer, queryset)
