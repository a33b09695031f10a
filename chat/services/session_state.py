"""The session state between turns. A turn's root stage records the state at its start and at its end."""

from typing import Any

from chat.models import Conversation
from runs.models import Run, Stage

type SessionState = dict[str, Any]


def get_initial_state(run: Run) -> SessionState:
    return run.stages.get_root().input.get("state", {})


def get_next_turn_state(conversation: Conversation) -> SessionState:
    """Return the edited state, or else the last turn's. A turn that did not complete leaves the state unchanged."""
    if conversation.edited_state is not None:
        return conversation.edited_state
    if conversation.head is None:
        return {}
    root = Stage.objects.filter(run=conversation.head.run_id, run__conversation=conversation.pk).filter_roots().first()
    if root is None:
        return {}
    if root.data is None:
        return root.input.get("state", {})
    return root.data
