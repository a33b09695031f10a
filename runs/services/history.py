"""A turn's earlier messages. Its record refers to ranges of them, so a chat stores each message once.

A reference is `{"conversation": ID, "range": [FIRST, LAST], "count": N}`: the `N` messages of that conversation whose
ids are in that inclusive range. A deleted message is thereby absent from every record that refers to it.
"""

from collections.abc import Iterator
from typing import Any

from agents.llm.messages import TextMessage
from agents.runtime.transcript import StoredMessage
from runs import signals
from runs.models import Run, Stage, Step
from runsite.lib.json_values import Json

DELETED_PLACEHOLDER = "[Runsite] This message has since been deleted."


def _load_range(reference: Json) -> list[StoredMessage]:
    first_id, last_id = reference["range"]
    responses: list[tuple[Any, Any]] = signals.messages_requested.send(
        Run, conversation_id=reference["conversation"], first_id=first_id, last_id=last_id
    )
    return [message for _, messages in responses for message in messages]


def load_history(root: Stage) -> Iterator[TextMessage]:
    """The messages that the run was given, except any that have since been deleted."""
    for pointer in root.input["history"]:
        yield from _load_range(pointer) if "range" in pointer else [TextMessage(**pointer)]


def resolve_reference(reference: Json) -> list[TextMessage]:
    """What a recorded request sent. Each deleted message is a placeholder, because Ask why refers to them by index."""
    messages = _load_range(reference)
    return [*[TextMessage("user", DELETED_PLACEHOLDER)] * (reference["count"] - len(messages)), *messages]


def expand_step_input(step: Step) -> Json:
    """The input with text in place of each reference. A tool call's is arbitrary JSON, so it has no references."""
    if step.kind == Step.Kind.TOOL or step.input is None:
        return step.input
    pointers = []
    for pointer in step.input["messages"]:
        if "range" in pointer:
            pointers += [{"role": message.role, "text": message.text} for message in resolve_reference(pointer)]
        else:
            pointers.append(pointer)
    return {**step.input, "messages": pointers}
