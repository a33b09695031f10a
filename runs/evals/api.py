"""The REST endpoints for eval cases and evaluations."""

from django.urls import path
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from agents.api.agents import ProjectParameterSerializer
from agents.permissions import get_agent_or_404, get_revision_or_404
from runs.api.serializers import OpenInterruptSerializer
from runs.evals import services
from runs.evals.cases import parse_cases, save_cases
from runs.evals.models import Evaluation, Outcome
from runs.evals.permissions import get_evaluation_or_404
from runs.evals.results import build_evaluation_report
from runsite.accounts.models import Role
from runsite.api.fields import AbsoluteURLField, NullableTextField, USDField
from runsite.api.serializers import BaseModelSerializer, StrictSerializer
from runsite.api.viewsets import BaseViewSet


class CaseSerializer(serializers.Serializer):
    id = serializers.CharField(source="key")
    input = serializers.CharField()
    expected = serializers.CharField()
    tags = serializers.ListField(child=serializers.CharField())


class NewCasesSerializer(StrictSerializer, ProjectParameterSerializer):
    jsonl = serializers.CharField(trim_whitespace=False, help_text="JSON Lines of `{id, input, expected, tags}`.")
    file = serializers.CharField(default="cases", max_length=200, help_text="The file name to use in errors.")


class NewEvaluationSerializer(StrictSerializer, ProjectParameterSerializer):
    revision = serializers.IntegerField(min_value=1, default=None, help_text="Default: the published revision.")
    model = serializers.CharField(default="", help_text="Default: the agent's model.")
    scorer = serializers.ChoiceField(Evaluation.Scorer.values, default=Evaluation.Scorer.CONTAINS.value)
    judge = serializers.CharField(default="", help_text="The grading model. Default: the server's default model.")
    tag = serializers.CharField(default="", help_text="Run only the cases that have this tag.")


class EvaluationSerializer(BaseModelSerializer):
    url = AbsoluteURLField("evaluation")
    agent = serializers.CharField(source="revision.agent")
    revision = serializers.IntegerField(source="revision.number")
    scoring = serializers.CharField()
    cases = serializers.IntegerField()
    finished = serializers.IntegerField()
    passed = serializers.IntegerField()
    regressions = serializers.IntegerField()
    error_count = serializers.IntegerField(help_text="The number of cases that finished with no result.")
    cost_usd = USDField()
    assumed_usd = USDField()
    unpriced_calls = serializers.IntegerField()

    class Meta:
        model = Evaluation
        fields = [
            "id",
            "url",
            "agent",
            "revision",
            "model",
            "scorer",
            "scoring",
            "stopped",
            "created_at",
            "ended_at",
            "cases",
            "finished",
            "passed",
            "regressions",
            "error_count",
            "cost_usd",
            "assumed_usd",
            "unpriced_calls",
        ]


class OutcomeSerializer(BaseModelSerializer):
    id = serializers.CharField(source="key")
    answer = NullableTextField(source="run.answer")
    run = NullableTextField()
    result = serializers.ChoiceField(Outcome.Result.values, allow_null=True, help_text="Null until the case finishes.")
    previous_result = serializers.ChoiceField(
        Outcome.Result.values, allow_null=True, help_text="The result in the `previous` evaluation."
    )
    regressed = serializers.BooleanField()
    waits_for = OpenInterruptSerializer(source="run.open_interrupts", many=True, allow_null=True)

    class Meta:
        model = Outcome
        fields = [
            "id",
            "input",
            "expected",
            "answer",
            "run",
            "result",
            "previous_result",
            "passed",
            "passed_before",
            "regressed",
            "why",
            "waits_for",
        ]
        extra_kwargs = {"why": {"source": "reason"}}


@extend_schema_serializer(component_name="Report")
class EvaluationReportSerializer(serializers.Serializer):
    evaluation = EvaluationSerializer()
    previous = EvaluationSerializer(allow_null=True)
    outcomes = OutcomeSerializer(many=True)


class CaseViewSet(BaseViewSet):
    @extend_schema(parameters=[ProjectParameterSerializer], responses=CaseSerializer(many=True))
    def list_cases(self, request: Request, name: str) -> Response:
        """List an agent's eval cases."""
        query = self.validate_query(ProjectParameterSerializer)
        agent = get_agent_or_404(self.user, name, query.get("project"), Role.VIEWER, drafts=True)
        return self.build_page_response(CaseSerializer, agent.cases.all())

    @extend_schema(request=NewCasesSerializer, responses={201: CaseSerializer(many=True)})
    def import_cases(self, request: Request, name: str) -> Response:
        """Add eval cases. A case replaces a stored one that has the same `id`."""
        data = self.validate_body(NewCasesSerializer)
        agent = get_agent_or_404(self.user, name, data.get("project"), Role.MEMBER, drafts=True)
        cases = parse_cases(data["jsonl"], data["file"])
        save_cases(agent, cases)
        return self.build_list_response(CaseSerializer, cases, status=201)


class EvaluationViewSet(BaseViewSet):
    @extend_schema(request=NewEvaluationSerializer, responses={201: EvaluationReportSerializer})
    def start_evaluation(self, request: Request, name: str) -> Response:
        """Run an agent's cases. Each case is a run that the project can see, and that is charged to you."""
        data = self.validate_body(NewEvaluationSerializer)
        revision = get_revision_or_404(self.user, name, data.get("project"), Role.MEMBER, data["revision"])
        evaluation = services.start_evaluation(
            revision, user=self.user, scorer=data["scorer"], model=data["model"], judge=data["judge"], tag=data["tag"]
        )
        return self.build_response(EvaluationReportSerializer, build_evaluation_report(evaluation), status=201)

    @extend_schema(responses=EvaluationReportSerializer)
    def get_evaluation(self, request: Request, pk: int) -> Response:
        """Get an evaluation's results so far, with those of the previous evaluation."""
        evaluation = get_evaluation_or_404(self.user, pk, Role.VIEWER)
        return self.build_response(EvaluationReportSerializer, build_evaluation_report(evaluation))

    @extend_schema(responses=EvaluationReportSerializer)
    def stop_evaluation(self, request: Request, pk: int) -> Response:
        """End an evaluation and its runs."""
        self.require_empty_body()
        evaluation = get_evaluation_or_404(self.user, pk, Role.MEMBER)
        services.stop_evaluation(evaluation, user=self.user)
        return self.build_response(EvaluationReportSerializer, build_evaluation_report(evaluation))


urlpatterns = [
    path("agents/<slug:name>/cases/", CaseViewSet.as_view({"get": "list_cases", "post": "import_cases"})),
    path("agents/<slug:name>/evaluations/", EvaluationViewSet.as_view({"post": "start_evaluation"})),
    path("evaluations/<int:pk>/", EvaluationViewSet.as_view({"get": "get_evaluation"})),
    path("evaluations/<int:pk>/stop/", EvaluationViewSet.as_view({"post": "stop_evaluation"})),
]
