"""The REST endpoints for a study's totals, hypotheses, store and re-executions."""

from django.http import StreamingHttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from runs.api.lookups import RunKey, resolve_run
from runs.permissions import Permission
from runs.studies import csv_export, deliverable, hypotheses, store
from runs.studies.models import STUDY_KIND_NAME, Evaluation, Execution, Hypothesis, Study, Verdict
from runsite.api.fields import MaskedJSONField, MaskedTextField, NullableTextField
from runsite.api.schema import FILE_RESPONSE
from runsite.api.serializers import BaseModelSerializer
from runsite.api.viewsets import BaseViewSet
from runsite.lib.errors import NotFoundError


class StudySerializer(BaseModelSerializer):
    verdict = NullableTextField(source="run.verdict")
    unapproved_because = serializers.SerializerMethodField()

    class Meta:
        model = Study
        fields = [
            "verdict",
            "unapproved_because",
            "rows",
            "counted",
            "best",
            "best_value",
            "inputs",
            "outputs",
            "namespaces",
            "funnel",
        ]

    def get_unapproved_because(self, study: Study) -> str | None:
        return deliverable.describe_missing_approval(study) or None


class VerdictSerializer(BaseModelSerializer):
    verdict = serializers.CharField()
    evidence = MaskedTextField()
    claimed = NullableTextField()
    ruling = NullableTextField()
    note = MaskedTextField()

    class Meta:
        model = Verdict
        fields = [
            "verdict",
            "belief",
            "evidence",
            "delegations",
            "retracts",
            "claimed",
            "claimed_belief",
            "ruling",
            "note",
            "at",
        ]


class HypothesisSerializer(BaseModelSerializer):
    statement = MaskedTextField()
    criterion = MaskedTextField()
    prediction = MaskedTextField()
    verdict = serializers.CharField(source="now.verdict")
    belief = serializers.FloatField(source="now.belief")
    history = VerdictSerializer(source="entries", many=True)

    class Meta:
        model = Hypothesis
        fields = ["number", "statement", "criterion", "prediction", "verdict", "belief", "history"]


class StoreRowSerializer(BaseModelSerializer):
    delegation = serializers.CharField(source="stage.name")
    inputs = MaskedJSONField()
    outputs = MaskedJSONField()
    notes = MaskedTextField()
    error = MaskedTextField()

    class Meta:
        model = Evaluation
        fields = [
            "number",
            "namespace",
            "delegation",
            "inputs",
            "outputs",
            "notes",
            "error",
            "value",
            "counts",
            "duplicate_of",
            "at",
            "seconds",
        ]


class ExecutionSerializer(BaseModelSerializer):
    state = serializers.CharField()
    reason = MaskedTextField()
    by = NullableTextField(source="user")
    gate = NullableTextField()
    log = MaskedTextField()

    class Meta:
        model = Execution
        fields = ["id", "state", "reason", "by", "gate", "rows", "log", "at"]


# Each field is validated into a queryset lookup.
class StoreFilterSerializer(serializers.Serializer):
    namespace = serializers.CharField(required=False)
    delegation = serializers.CharField(source="stage__name", required=False)


class StudyViewSet(BaseViewSet):
    @extend_schema(responses=StudySerializer)
    def get_study(self, request: Request, pk: RunKey) -> Response:
        """Get the totals of a study's store, its best row, and whether its deliverable is approved."""
        return self.build_response(StudySerializer, self._resolve_study(pk))

    @extend_schema(responses=HypothesisSerializer(many=True))
    def list_hypotheses(self, request: Request, pk: RunKey) -> Response:
        """List a study's hypotheses, each with its history."""
        study = self._resolve_study(pk)
        return self.build_page_response(HypothesisSerializer, hypotheses.list_hypotheses(study), ordering="number")

    @extend_schema(parameters=[StoreFilterSerializer], responses=StoreRowSerializer(many=True))
    def list_rows(self, request: Request, pk: RunKey) -> Response:
        """List the rows of a study's store."""
        filters = self.validate_query(StoreFilterSerializer)
        rows = store.list_rows(self._resolve_study(pk)).filter(**filters)
        return self.build_page_response(StoreRowSerializer, rows, ordering="number")

    @extend_schema(responses=FILE_RESPONSE)
    def download_tables(self, request: Request, pk: RunKey) -> StreamingHttpResponse:
        """Download a zip of store.csv and hypotheses.csv."""
        return csv_export.build_tables_response(self._resolve_study(pk))

    @extend_schema(responses=ExecutionSerializer(many=True))
    def list_executions(self, request: Request, pk: RunKey) -> Response:
        """List each re-execution of the deliverable, by a gate or by a user."""
        executions = self._resolve_study(pk).executions.select_related("user", "gate").defer("notebook")
        return self.build_page_response(ExecutionSerializer, executions)

    @extend_schema(operation_id="re_execute", responses={201: ExecutionSerializer})
    def start_execution(self, request: Request, pk: RunKey) -> Response:
        """Run the deliverable again in the sandbox, on a copy of the store."""
        self.require_empty_body()
        study = self._resolve_study(pk, Permission.CONTROL)
        execution = deliverable.start_re_execution(study.pk, user=self.user)
        return self.build_response(ExecutionSerializer, execution, status=201)

    def _resolve_study(self, run_key: RunKey, permission: Permission = Permission.VIEW) -> Study:
        run = resolve_run(self.user, run_key, permission)
        if run.kind != STUDY_KIND_NAME:
            raise NotFoundError(f"{run} is not a study.")
        return run.study


urlpatterns = [
    path("runs/<run:pk>/study/", StudyViewSet.as_view({"get": "get_study"})),
    path("runs/<run:pk>/hypotheses/", StudyViewSet.as_view({"get": "list_hypotheses"})),
    path("runs/<run:pk>/rows/", StudyViewSet.as_view({"get": "list_rows"})),
    path("runs/<run:pk>/tables/", StudyViewSet.as_view({"get": "download_tables"})),
    path("runs/<run:pk>/executions/", StudyViewSet.as_view({"get": "list_executions", "post": "start_execution"})),
]
