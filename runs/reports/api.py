"""The REST endpoints for a run's trace, score, report, audit and export, and for the status of agents."""

from django.http import StreamingHttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from runs.api.lookups import RunKey, resolve_run
from runs.api.serializers import RunSerializer
from runs.permissions import Permission, can_view_full_steps
from runs.reports import scoring
from runs.reports.agent_status import list_agent_statuses
from runs.reports.export import build_export_response
from runs.reports.markdown_report import build_report
from runs.reports.trace import Trace, build_trace
from runsite.api.fields import NullableTextField
from runsite.api.schema import FILE_RESPONSE
from runsite.api.serializers import StrictSerializer
from runsite.api.viewsets import BaseViewSet


@extend_schema_serializer(component_name="Traced")
class TraceSerializer(serializers.Serializer):
    trace = serializers.JSONField(help_text="The content of trace.json.")


class GateSerializer(serializers.Serializer):
    gate = serializers.CharField()
    passed = serializers.BooleanField()
    evidence = serializers.CharField()


class ScoreSerializer(serializers.Serializer):
    run_id = serializers.CharField()
    score = serializers.FloatField()
    gates = GateSerializer(many=True)
    audit = serializers.JSONField(allow_null=True, help_text="A model's ratings, which never change the score.")


@extend_schema_serializer(component_name="Written")
class MarkdownReportSerializer(serializers.Serializer):
    markdown = serializers.CharField()


class NewAuditSerializer(StrictSerializer):
    model = serializers.CharField(default="", help_text="Default: the server's default model.")


@extend_schema_serializer(component_name="Standing")
class AgentStatusSerializer(serializers.Serializer):
    agent = serializers.CharField()
    project = serializers.CharField(source="agent.project")
    run = RunSerializer(allow_null=True)
    score = serializers.FloatField(source="score.value", allow_null=True)
    best_score = serializers.FloatField(source="best.value", allow_null=True)
    best_run = NullableTextField(source="best.run")
    next = serializers.ListField(
        source="advice", child=serializers.CharField(), help_text="The next action: its description and its command."
    )


class ReportViewSet(BaseViewSet):
    @extend_schema(responses=TraceSerializer)
    def get_trace(self, request: Request, pk: RunKey) -> Response:
        """Get a run as a list of nodes. Only the run's owner and admins get tracebacks."""
        return self.build_response(TraceSerializer, {"trace": self._build_trace(pk)})

    @extend_schema(responses=ScoreSerializer)
    def get_score(self, request: Request, pk: RunKey) -> Response:
        """Get the six gates with their evidence, and the latest audit."""
        run = resolve_run(self.user, pk)
        score = scoring.compute_score(run, build_trace(run, include_tracebacks=False))
        return self.build_response(ScoreSerializer, score)

    @extend_schema(responses=MarkdownReportSerializer)
    def get_report(self, request: Request, pk: RunKey) -> Response:
        """Get the report, which is generated from the trace alone."""
        return self.build_response(MarkdownReportSerializer, {"markdown": build_report(self._build_trace(pk))})

    @extend_schema(request=NewAuditSerializer, responses={201: RunSerializer})
    def start_audit(self, request: Request, pk: RunKey) -> Response:
        """Start a run in which a model rates a finished run. Returns the new run."""
        data = self.validate_body(NewAuditSerializer)
        run = resolve_run(self.user, pk, Permission.CONTROL)
        audit_run = scoring.start_audit(run, user=self.user, model=data["model"])
        return self.build_response(RunSerializer, audit_run, status=201)

    @extend_schema(responses=FILE_RESPONSE)
    def export_run(self, request: Request, pk: RunKey) -> StreamingHttpResponse:
        """Download a zip of trace.json, score.json, REPORT.md and data/. For the run's owner and admins."""
        return build_export_response(resolve_run(self.user, pk, Permission.FULL_STEPS))

    @extend_schema(operation_id="list_standings", responses=AgentStatusSerializer(many=True))
    def list_statuses(self, request: Request) -> Response:
        """List each agent's latest run, its best score, and the suggested next action."""
        return self.build_list_response(AgentStatusSerializer, list_agent_statuses(self.user))

    def _build_trace(self, run_key: RunKey) -> Trace:
        run = resolve_run(self.user, run_key)
        include_tracebacks = can_view_full_steps(self.user, run)
        if include_tracebacks:
            # This records the access in the audit log, if the run is another user's.
            run = resolve_run(self.user, run_key, Permission.FULL_STEPS)
        return build_trace(run, include_tracebacks=include_tracebacks)


urlpatterns = [
    path("runs/<run:pk>/trace/", ReportViewSet.as_view({"get": "get_trace"})),
    path("runs/<run:pk>/score/", ReportViewSet.as_view({"get": "get_score"})),
    path("runs/<run:pk>/report/", ReportViewSet.as_view({"get": "get_report"})),
    path("runs/<run:pk>/audit/", ReportViewSet.as_view({"post": "start_audit"})),
    path("runs/<run:pk>/export/", ReportViewSet.as_view({"get": "export_run"})),
    path("status/", ReportViewSet.as_view({"get": "list_statuses"})),
]
