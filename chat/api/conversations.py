"""The endpoints for a conversation, its messages and its session state."""

from uuid import UUID

from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from chat.api.serializers import (
    ConversationChangesSerializer,
    ConversationSerializer,
    MessageSerializer,
    NewMessageSerializer,
    NextStateSerializer,
    TurnSerializer,
)
from chat.permissions import get_attachment_or_404, get_conversation_or_404
from chat.services import conversations
from chat.services.session_state import get_next_turn_state
from chat.services.turns import start_turn
from runs.models import Run
from runs.services.files import build_download_response
from runsite.api.schema import FILE_RESPONSE, allow_multipart
from runsite.api.viewsets import BaseViewSet
from runsite.lib.secrets import hide_secret_fields


class ConversationViewSet(BaseViewSet):
    @extend_schema(responses=ConversationSerializer)
    def get_conversation(self, request: Request, pk: UUID) -> Response:
        """Get a conversation."""
        return self.build_response(ConversationSerializer, get_conversation_or_404(self.user, pk))

    @extend_schema(request=ConversationChangesSerializer, responses=ConversationSerializer)
    def change_conversation(self, request: Request, pk: UUID) -> Response:
        """Rename or share a conversation, or switch its branch."""
        data = self.validate_body(ConversationChangesSerializer)
        conversation = get_conversation_or_404(self.user, pk, for_managing=True)
        if "branch" in data:
            conversations.switch_branch(conversation, data["branch"])
        if "title" in data:
            conversations.rename_conversation(conversation, data["title"])
        if "shared" in data:
            conversations.set_conversation_shared(conversation, data["shared"])
        return self.build_response(ConversationSerializer, conversation)

    @extend_schema(responses={204: None})
    def delete_conversation(self, request: Request, pk: UUID) -> Response:
        """Delete a conversation and its chat turns. Its Agent Mode runs remain in the project."""
        conversation = get_conversation_or_404(self.user, pk, for_managing=True)
        conversations.delete_conversation(conversation)
        return Response(status=204)

    @extend_schema(responses=MessageSerializer(many=True))
    def list_messages(self, request: Request, pk: UUID) -> Response:
        """List a conversation's messages, oldest first. They form a tree through `parent`."""
        conversation = get_conversation_or_404(self.user, pk)
        return self.build_page_response(MessageSerializer, conversation.messages.prefetch_related("files"))

    @extend_schema(request=allow_multipart(NewMessageSerializer), responses={201: TurnSerializer})
    def send_message(self, request: Request, pk: UUID) -> Response:
        """Start a chat turn. Returns 409 while another run of the conversation is active."""
        data = self.validate_body(NewMessageSerializer)
        conversation = get_conversation_or_404(self.user, pk, for_writing=True)
        run = start_turn(
            conversation.revision,
            data["text"],
            user=self.user,
            trigger=Run.Trigger.API,
            mode=Run.Mode.CHAT,
            conversation=conversation,
            uploads=data["files"],
        )
        return self.build_response(TurnSerializer, run, status=201)

    @extend_schema(responses=FILE_RESPONSE)
    def download_attachment(self, request: Request, pk: int) -> StreamingHttpResponse:
        """Download the content of a message's file."""
        return build_download_response(get_attachment_or_404(self.user, pk))

    @extend_schema(responses=NextStateSerializer)
    def get_state(self, request: Request, pk: UUID) -> Response:
        """Get the session state of the next turn."""
        conversation = get_conversation_or_404(self.user, pk, for_writing=True)
        state = get_next_turn_state(conversation)
        return self.build_response(NextStateSerializer, {"state": hide_secret_fields(state)})

    @extend_schema(request=NextStateSerializer, responses=NextStateSerializer)
    def set_state(self, request: Request, pk: UUID) -> Response:
        """Replace the session state of the next turn."""
        data = self.validate_body(NextStateSerializer)
        conversation = get_conversation_or_404(self.user, pk, for_writing=True)
        conversations.set_next_turn_state(conversation, data["state"])
        return self.build_response(NextStateSerializer, {"state": hide_secret_fields(conversation.edited_state)})
