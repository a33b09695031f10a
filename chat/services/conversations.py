"""Renaming, sharing and deleting a conversation, switching its branch, and editing its session state."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

import orjson
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from chat.models import Attachment, Conversation, Message, build_title
from chat.services.branches import MessageTree
from chat.services.history import redact_from_steps
from chat.services.session_state import get_next_turn_state
from chat.services.turns import lock_idle_conversation
from runs.events.publisher import publish_topics
from runs.models import ACTIVE_STATUSES, Run
from runs.services import deletion, files
from runsite.lib import periodic
from runsite.lib.errors import ConflictError, InvalidRequestError, PayloadTooLargeError
from runsite.lib.formatting import truncate_line
from runsite.lib.json_values import sanitize_json
from runsite.lib.secrets import restore_secret_fields
from runsite.sdk.session import MAX_STATE_BYTES

MAX_TITLE_LENGTH = 200
EXPIRY_BATCH_SIZE = 100


def rename_conversation(conversation: Conversation, title: str) -> None:
    if not title.strip():
        raise InvalidRequestError("Type a title first.")
    with _lock_for_update(conversation):
        conversation.title = truncate_line(title, MAX_TITLE_LENGTH)


def set_conversation_shared(conversation: Conversation, shared: bool) -> None:
    with _lock_for_update(conversation):
        conversation.shared = shared
        _list_runs(conversation).update(shared=shared)


def switch_branch(conversation: Conversation, run_id: int) -> None:
    """Switch to the newest branch that contains the turn `run_id`."""
    with _lock_for_update(conversation):
        lock_idle_conversation(conversation.pk)
        conversation.head = MessageTree(conversation).get_branch_head(run_id)
        conversation.edited_state = None


@transaction.atomic
def set_next_turn_state(conversation: Conversation, state: object) -> None:
    """Override the next turn's session state. A secret field that is still masked keeps its stored value."""
    if not isinstance(state, dict):
        raise InvalidRequestError("The state is a JSON object, such as {}.")
    if len(orjson.dumps(state)) > MAX_STATE_BYTES:
        raise PayloadTooLargeError(f"The state is larger than {MAX_STATE_BYTES // 10**6} MB.")
    locked = lock_idle_conversation(conversation.pk)
    locked.edited_state = restore_secret_fields(sanitize_json(state), get_next_turn_state(locked))
    locked.save(update_fields=["edited_state"])
    conversation.edited_state = locked.edited_state


def delete_conversation(conversation: Conversation) -> None:
    """Delete a conversation and its chat turns. Its Agent Mode runs belong to the project, so they remain."""
    with _lock_for_update(conversation) as runs:
        lock_idle_conversation(conversation.pk)
        attachments = Attachment.objects.filter(message__conversation=conversation)
        files.mark_orphan_candidates(attachments.values_list("digest", flat=True))
        redact_from_steps(conversation, conversation.messages.filter(run__mode=Run.Mode.CHAT))
        # Otherwise the cascade would recurse through `parent`, one level for each message.
        conversation.messages.update(parent=None)
        conversation.delete()
        for run in runs:
            if run.mode == Run.Mode.AGENT:
                Run.objects.filter(pk=run.pk).update(conversation=None, shared=False)
            else:
                deletion.erase_run(run)


def remove_run_messages(run: Run, **kwargs: object) -> None:
    """Receive `run_deleting`: delete the run's messages from every conversation, and any conversation left empty."""
    conversations = Conversation.objects.filter(
        Q(pk__in=Message.objects.filter(run=run).values("conversation")) | Q(pk=run.conversation)
    )
    files.mark_orphan_candidates(Attachment.objects.filter(message__run=run).values_list("digest", flat=True))
    for conversation in conversations.select_for_update(no_key=True).order_by("pk"):
        redact_from_steps(conversation, conversation.messages.filter(run=run))
        for message in conversation.messages.filter(run=run).order_by("-pk"):
            message.children.update(parent=message.parent_id)
            if conversation.head_id == message.pk:
                conversation.head_id = message.parent_id
            message.delete()
        conversation.render_version += 1
        if conversation.title == build_title(run.goal):
            conversation.title = str(conversation.agent)
        conversation.save()
        transaction.on_commit(partial(publish_topics, *_list_topics(conversation)))
        other_runs = _list_runs(conversation).exclude(pk=run.pk)
        if not (conversation.copy_id or conversation.messages.exists() or other_runs.exists()):
            conversation.delete()


@periodic.register_job(periodic.MAINTENANCE)
def delete_expired_conversations() -> None:
    """Delete idle conversations that were last updated more than `RETENTION_DAYS` ago."""
    if not settings.RETENTION_DAYS:
        return
    expired = Conversation.objects.filter(updated_at__lt=Now() - timedelta(days=settings.RETENTION_DAYS))
    active_runs = Run.objects.filter(conversation=OuterRef("pk"), status__in=ACTIVE_STATUSES)
    for conversation in expired.exclude(Exists(active_runs))[:EXPIRY_BATCH_SIZE]:
        with suppress(ConflictError, Conversation.DoesNotExist):
            delete_conversation(conversation)


def _list_runs(conversation: Conversation) -> QuerySet[Run]:
    """Return the conversation's turns and, for Ask why, the run that holds its copy."""
    copy_run_id = conversation.copy.run_id if conversation.copy else None
    return Run.objects.filter(Q(conversation=conversation.pk) | Q(pk=copy_run_id))


def _list_topics(conversation: Conversation) -> list[str]:
    return [f"conversation:{conversation.pk}", f"user:{conversation.owner_id}"]


@contextmanager
def _lock_for_update(conversation: Conversation) -> Iterator[list[Run]]:
    """Lock and refresh `conversation`, and yield its runs. Then save it, unless deleted, and notify open pages.

    The runs are locked first, which is the lock order of the transactions that end and continue a run.
    """
    with transaction.atomic():
        runs = list(_list_runs(conversation).select_for_update(no_key=True).order_by("pk"))
        topics = _list_topics(conversation)
        if runs:
            topics.append(f"run:{runs[-1].pk}")
        conversation.refresh_from_db(from_queryset=Conversation.objects.select_for_update(no_key=True))
        conversation.render_version += 1
        yield runs
        if conversation.pk:
            conversation.save()
        transaction.on_commit(partial(publish_topics, *topics))
