"""The history of a turn: the earlier messages that its agent receives."""

from collections.abc import Iterator
from itertools import pairwise
from uuid import UUID

from django.db.models import QuerySet

from agents.runtime.transcript import StoredMessage
from chat.models import Conversation, Message
from runs.models import Run
from runs.services.kinds import PYTHON
from runsite.sdk.redaction import Redactor

MAX_HISTORY_CHARACTERS = 400_000
MIN_REDACTED_LENGTH = 16  # Shorter text, such as "Yes.", also occurs in prompts where it is not a copy.
NO_ANSWER_TEXT = "(This turn ended without an answer.)"


def _convert_message(message: Message, previous_id: int) -> StoredMessage:
    """History contains only the messages' text, never cards, reasoning or tool data."""
    return StoredMessage(
        "user" if message.role == Message.Role.USER else "assistant",
        NO_ANSWER_TEXT if message.is_reason else message.text,
        conversation=str(message.conversation_id),
        id=message.pk,
        previous_id=previous_id,
    )


def select_history(conversation: Conversation, branch: list[Message]) -> list[StoredMessage]:
    """Return the newest complete turns of `branch` that fit in `MAX_HISTORY_CHARACTERS`."""
    character_count = sum(len(message.text) for message in branch)
    for index, first_message in enumerate(branch):
        if character_count <= MAX_HISTORY_CHARACTERS and first_message.role == Message.Role.USER:
            message_ids = conversation.messages.order_by("pk").values_list("pk", flat=True)
            previous_ids = {message_id: previous_id for previous_id, message_id in pairwise([0, *message_ids])}
            return [_convert_message(message, previous_ids[message.pk]) for message in branch[index:]]
        character_count -= len(first_message.text)
    return []


def load_messages(conversation_id: str, first_id: int, last_id: int, **kwargs: object) -> Iterator[StoredMessage]:
    """Receive `messages_requested`: yield the conversation's messages from `first_id` to `last_id`, inclusive."""
    previous_id = 0
    messages = Message.objects.filter(conversation=UUID(conversation_id), pk__range=(first_id, last_id))
    for message in messages.order_by("pk"):
        yield _convert_message(message, previous_id)
        previous_id = message.pk


def redact_from_steps(conversation: Conversation, messages: QuerySet[Message]) -> None:
    """Remove the text of `messages` from the prompts and tool arguments into which users' code copied its history."""
    texts = [text for text in messages.values_list("text", flat=True) if len(text) >= MIN_REDACTED_LENGTH]
    if not texts:
        return
    runs = Run.objects.filter(conversation=conversation.pk, kind=PYTHON.name).exclude(pk__in=messages.values("run"))
    for run in runs.only("goal"):
        redactor = Redactor((text for text in texts if text not in run.goal), match_lines=False)
        for step in run.steps.only("run", "input").iterator(chunk_size=20):
            redacted_input = redactor.redact(step.input)
            if redacted_input != step.input:
                run.steps.filter(pk=step.pk).update(input=redacted_input)
