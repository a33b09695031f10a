"""The endpoints that start a run, or derive a run or a conversation from an existing run."""

import hashlib
from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from agents.permissions import get_revision_or_404
from chat.api.serializers import (
    ConversationSerializer,
    NewAskWhySerializer,
    NewForkSerializer,
    NewRunSerializer,
    NewTurnVersionSerializer,
)
from chat.permissions import get_conversation_or_404, get_turn_or_404
from chat.services import turns
from chat.services.ask_why import open_ask_why_conversation
from runs.api.lookups import RunKey, resolve_run
from runs.api.runs import RunListViewSet
from runs.api.serializers import RunSerializer
from runs.models import Run
from runs.permissions import Permission
from runs.services.forks import ForkChanges, get_fork_step
from runs.services.start import RequestKey
from runs.workflows.planning import build_reuse_options
from runsite.accounts.models import Role
from runsite.api.schema import allow_multipart
from runsite.api.viewsets import BaseViewSet
from runsite.lib.errors import InvalidRequestError

IDEMPOTENCY_KEY_HEADER = OpenApiParameter(
    "Idempotency-Key", location="header", description="The same request with the same key returns the same run."
)


class RunCollectionViewSet(RunListViewSet):
    @extend_schema(
        parameters=[IDEMPOTENCY_KEY_HEADER], request=allow_multipart(NewRunSerializer), responses={201: RunSerializer}
    )
    def start_run(self, request: Request) -> Response:
        """Start a run. To attach `files`, send a multipart form."""
        data = self.validate_body(NewRunSerializer)
        project_name = data.get("project")
        conversation = None
        if data.get("conversation"):
            conversation = get_conversation_or_404(self.user, data["conversation"], for_writing=True)
            conversation_project_name = conversation.agent.project.name
            if project_name not in (None, conversation_project_name):
                raise InvalidRequestError(f"That conversation is in project {conversation_project_name}.")
            project_name = conversation_project_name
        revision = get_revision_or_404(self.user, data["agent"], project_name, Role.MEMBER, data["revision"])
        run = turns.start_turn(
            revision,
            data["goal"],
            user=self.user,
            trigger=Run.Trigger.API,
            mode=Run.Mode(data["mode"]),
            idempotency_key=_build_request_key(request, data),
            conversation=conversation,
            uploads=data["files"],
            reuse_options=build_reuse_options(revision, data["reuse"], data["only"]),
        )
        return self.build_response(RunSerializer, run, status=201)


class TurnViewSet(BaseViewSet):
    @extend_schema(operation_id="follow_up", responses={201: ConversationSerializer})
    def create_follow_up(self, request: Request, pk: RunKey) -> Response:
        """Create a private conversation that contains a finished run's goal, answer and files."""
        self.require_empty_body()
        run = resolve_run(self.user, pk, Permission.CONTROL)
        conversation = turns.create_follow_up(run, user=self.user)
        return self.build_response(ConversationSerializer, conversation, status=201)

    @extend_schema(request=NewAskWhySerializer, responses={201: ConversationSerializer})
    def ask_why(self, request: Request, pk: RunKey) -> Response:
        """Open a copy of one agent's full context as a private conversation. For the run's owner and admins."""
        data = self.validate_body(NewAskWhySerializer)
        run = resolve_run(self.user, pk, Permission.COPY)
        conversation = open_ask_why_conversation(run, data["agent"], user=self.user, fork=data["fork"])
        return self.build_response(ConversationSerializer, conversation, status=201)

    @extend_schema(request=NewTurnVersionSerializer, responses={201: RunSerializer})
    def redo_turn(self, request: Request, pk: RunKey) -> Response:
        """Replay or edit a turn, as a new branch with the same history, session state and files."""
        data = self.validate_body(NewTurnVersionSerializer)
        conversation, replaced_run = get_turn_or_404(self.user, pk=resolve_run(self.user, pk).pk)
        run = turns.start_turn(
            conversation.revision,
            data.get("text", replaced_run.goal),
            user=self.user,
            trigger=Run.Trigger.API,
            mode=Run.Mode(replaced_run.mode),
            conversation=conversation,
            replaced_run=replaced_run,
        )
        return self.build_response(RunSerializer, run, status=201)

    @extend_schema(request=NewForkSerializer, responses={201: RunSerializer})
    def fork_run(self, request: Request, pk: RunKey) -> Response:
        """Start a run that reuses every step before a card at no cost. For the run's owner and admins."""
        data = self.validate_body(NewForkSerializer)
        source = resolve_run(self.user, pk, Permission.COPY)
        step = get_fork_step(source, card=data["card"], step=data["step"])
        changes = ForkChanges(model=data["model"], instructions=data["instructions"], result=data["result"])
        run = turns.fork_run(source, step, changes, user=self.user)
        return self.build_response(RunSerializer, run, status=201)


def _build_request_key(request: Request, data: dict[str, Any]) -> RequestKey | None:
    """Return the request's idempotency key, if it has one. Uploads are compared by name and content."""
    key = request.headers.get(IDEMPOTENCY_KEY_HEADER.name)
    if key is None:
        return None
    uploads = []
    for file in data["files"]:
        digest = hashlib.file_digest(file.file, "sha256").digest()
        file.seek(0)
        uploads.append((file.name, digest, 0))  # The digests of stored keys include the file offset.
    return RequestKey.from_request(key, data | {"files": uploads})
