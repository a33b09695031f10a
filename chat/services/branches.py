"""A conversation's tree of messages, and its current branch."""

from collections import defaultdict

from chat.models import Conversation, Message
from runsite.lib.errors import NotFoundError


class MessageTree:
    """A snapshot of a conversation's messages, without their text. A turn is identified by the id of its run."""

    def __init__(self, conversation: Conversation) -> None:
        self._head_id = conversation.head_id
        self._messages = {message.pk: message for message in conversation.messages.defer("text").order_by("pk")}
        # A continued run has an assistant message for each attempt. The latest one with an answer represents it.
        answers_last = sorted(self._messages.values(), key=lambda message: not message.is_reason)
        self._by_run_and_role = {(message.run_id, message.role): message for message in answers_last}
        # User messages, by the turn that they follow. Those that follow the same turn are versions of each other.
        self._children: dict[int | None, list[Message]] = defaultdict(list)
        for message in self._messages.values():
            if message.role == Message.Role.USER:
                self._children[self._get_previous_run_id(message)].append(message)

    @property
    def branch(self) -> list[Message]:
        """The messages from the first to the head."""
        branch = []
        message_id = self._head_id
        while message_id is not None:
            message = self._messages[message_id]
            branch.append(self._by_run_and_role[message.run_id, message.role])
            message_id = message.parent_id
        return branch[::-1]

    def get_user_message(self, run_id: int) -> Message | None:
        return self._by_run_and_role.get((run_id, Message.Role.USER))

    def list_turn_versions(self, run_id: int) -> list[int]:
        """Return the run ids of the turn and of its replays, edits and forks."""
        user_message = self.get_user_message(run_id)
        if user_message is None:
            return []
        return [version.run_id or 0 for version in self._children[self._get_previous_run_id(user_message)]]

    def get_branch_head(self, run_id: int) -> Message:
        """Return the last message of the newest branch that contains the turn."""
        user_message = self.get_user_message(run_id)
        if user_message is None:
            raise NotFoundError("That turn is not in this conversation.")
        descendants = [user_message]
        for message in descendants:  # A breadth-first traversal: the list grows during iteration.
            descendants.extend(self._children.get(message.run_id, ()))
        newest = max(descendants, key=lambda message: message.pk)
        return self._by_run_and_role.get((newest.run_id, Message.Role.ASSISTANT), newest)

    def _get_previous_run_id(self, user_message: Message) -> int | None:
        return self._messages[user_message.parent_id].run_id if user_message.parent_id else None
