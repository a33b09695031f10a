"""Authorization of access to conversations. Every entry point looks up conversations, turns and attachments here."""

from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404

from chat.models import Attachment, Conversation, Message
from runs.models import Run
from runs.permissions import Permission, get_run_or_404
from runsite.accounts.models import Role, User
from runsite.accounts.permissions import get_user_projects, record_audit_entry, require_role

MAX_SEARCH_TERMS = 10


def list_own_conversations(user: User) -> QuerySet[Conversation]:
    return user.conversations.filter(agent__project__in=get_user_projects(user))


def list_readable_conversations(user: User) -> QuerySet[Conversation]:
    """Return the user's own conversations, and those that are shared with the user's projects."""
    return Conversation.objects.filter(Q(owner=user) | Q(shared=True), agent__project__in=get_user_projects(user))


def search_conversations(user: User, query: str) -> QuerySet[Conversation]:
    """Return the readable conversations that contain every term of `query`, in the title or in a message."""
    conversations = list_readable_conversations(user)
    for term in query.split()[:MAX_SEARCH_TERMS]:
        matching_messages = Message.objects.filter(conversation=OuterRef("pk"), text__icontains=term)
        conversations = conversations.filter(Q(title__icontains=term) | Exists(matching_messages))
    return conversations


def get_conversation_or_404(
    user: User, pk: UUID | str, *, for_writing: bool = False, for_managing: bool = False
) -> Conversation:
    """Return a conversation that `user` may read. A server admin's access to a private one is audited.

    `for_writing` requires the owner, with at least the member role. `for_managing` (renaming, sharing and deleting)
    requires the owner, with any role.
    """
    visible = Conversation.objects.all() if user.is_superuser else list_readable_conversations(user)
    conversation = get_object_or_404(visible.select_related("agent__project", "agent__published"), pk=pk)
    if conversation.owner_id != user.pk:
        if for_writing or for_managing:
            raise PermissionDenied("Only its owner can change a conversation.")
        if not conversation.shared:
            record_audit_entry(user, "opened the private conversation", conversation.pk, deduplicate=True)
    elif for_writing:
        require_role(user, conversation.agent.project_id, Role.MEMBER)
    return conversation


def get_turn_or_404(user: User, **lookup: Any) -> tuple[Conversation, Run]:
    """Return the run that matches `lookup` with its conversation, if `user` may write to that conversation."""
    run = get_run_or_404(user, Permission.CONTROL, **lookup)
    if run.conversation is None:
        raise Http404
    return get_conversation_or_404(user, run.conversation, for_writing=True), run


def get_attachment_or_404(user: User, pk: int) -> Attachment:
    attachment = get_object_or_404(Attachment.objects.select_related("message"), pk=pk)
    get_conversation_or_404(user, attachment.message.conversation_id)
    return attachment
