"""The endpoints that list, read and delete runs."""

from functools import partial

from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from runs.api.lookups import RunKey, resolve_run
from runs.api.serializers import (
    ArtifactSerializer,
    AttemptSerializer,
    OverviewSerializer,
    RunSerializer,
    StageSerializer,
    StageStateSerializer,
    StepSerializer,
)
from runs.models import Attempt, Run, Status
from runs.permissions import SHARED_ORIGINS, Permission, can_view_full_steps, get_artifact_or_404, list_visible_runs
from runs.presenters import progress
from runs.services import deletion, files
from runsite.api.schema import FILE_RESPONSE
from runsite.api.viewsets import BaseViewSet

USER_MODES = [Run.Mode.AGENT.value, Run.Mode.CHAT.value]


# Each field except `mine` is validated into a queryset lookup, which is its `source`.
class RunFilterSerializer(serializers.Serializer):
    project = serializers.CharField(source="project__name", required=False)
    agent = serializers.CharField(source="agent__name", required=False)
    owner = serializers.CharField(source="owner__username", required=False)
    mine = serializers.BooleanField(default=False)
    status = serializers.MultipleChoiceField(choices=Status.values, source="status__in", required=False)
    mode = serializers.ChoiceField(USER_MODES, required=False)


class RunListViewSet(BaseViewSet):
    """`chat.api` extends and routes this viewset, because its path also starts runs, which belong to conversations."""

    @extend_schema(parameters=[RunFilterSerializer], responses=RunSerializer(many=True))
    def list_runs(self, request: Request) -> Response:
        """List the runs that you can see, newest first. `status` may be repeated."""
        query = self.validate_query(RunFilterSerializer)
        runs = list_visible_runs(self.user)
        if query.pop("mine"):
            runs = runs.filter(owner=self.user)
        runs = runs.filter(**{lookup: value for lookup, value in query.items() if value})
        runs = runs.select_related("project", "agent", "revision", "owner").defer("revision__files")
        return self.build_page_response(RunSerializer, runs, ordering="-id", transform=Run.with_open_interrupts)


class RunViewSet(BaseViewSet):
    @extend_schema(responses=RunSerializer)
    def get_run(self, request: Request, pk: RunKey) -> Response:
        """Get a run."""
        return self.build_response(RunSerializer, resolve_run(self.user, pk))

    @extend_schema(responses={204: None})
    def delete_run(self, request: Request, pk: RunKey) -> Response:
        """Delete a run that has ended, with its steps, files and messages. For its owner and admins."""
        run = resolve_run(self.user, pk, Permission.DELETE)
        deletion.delete_run(run, user=self.user)
        return Response(status=204)

    @extend_schema(responses=OverviewSerializer)
    def get_overview(self, request: Request, pk: RunKey) -> Response:
        """Get a run with all its attempts and stages."""
        run = resolve_run(self.user, pk)
        overview = {
            "run": run,
            "attempts": _list_attempts(run),
            "stages": progress.compute_progress(run, list(progress.list_stages(run))),
        }
        return self.build_response(OverviewSerializer, overview)

    @extend_schema(responses=StageSerializer(many=True))
    def list_stages(self, request: Request, pk: RunKey) -> Response:
        """List a run's stages, each with its usage and current activity. The first is the entry agent."""
        run = resolve_run(self.user, pk)
        return self.build_page_response(
            StageSerializer, progress.list_stages(run), transform=partial(progress.compute_progress, run)
        )

    @extend_schema(responses=StageStateSerializer(many=True))
    def list_states(self, request: Request, pk: RunKey) -> Response:
        """List each stage's initial and final session state, and its traceback. For the run's owner and admins."""
        run = resolve_run(self.user, pk, Permission.FULL_STEPS)
        return self.build_page_response(StageStateSerializer, run.stages.all())

    @extend_schema(responses=AttemptSerializer(many=True))
    def list_attempts(self, request: Request, pk: RunKey) -> Response:
        """List how each attempt ended. The last is the current attempt."""
        run = resolve_run(self.user, pk)
        return self.build_list_response(AttemptSerializer, _list_attempts(run))

    @extend_schema(responses=StepSerializer(many=True))
    def list_steps(self, request: Request, pk: RunKey) -> Response:
        """List every model call and tool call in full, with credentials masked. For the run's owner and admins."""
        run = resolve_run(self.user, pk, Permission.FULL_STEPS)
        return self.build_page_response(StepSerializer, run.steps.all(), ordering="number")

    @extend_schema(responses=ArtifactSerializer(many=True))
    def list_artifacts(self, request: Request, pk: RunKey) -> Response:
        """List the files that a run received and created."""
        run = resolve_run(self.user, pk)
        artifacts = run.artifacts.all()
        if not can_view_full_steps(self.user, run):
            artifacts = artifacts.filter(origin__in=SHARED_ORIGINS)
        return self.build_page_response(ArtifactSerializer, artifacts)

    @extend_schema(responses=FILE_RESPONSE)
    def download_artifact(self, request: Request, pk: int) -> StreamingHttpResponse:
        """Download the content of a run's file."""
        return files.build_download_response(get_artifact_or_404(self.user, pk))


def _list_attempts(run: Run) -> list[Attempt]:
    """Only earlier attempts are stored, so the current one is built from the run."""
    current = Attempt(number=run.attempt, status=run.status, reason=run.reason, answer=run.answer)
    current.ended_at = run.ended_at  # type: ignore[assignment]
    if run.attempt == 1:
        return [current]
    return [*run.earlier_attempts.all(), current]
