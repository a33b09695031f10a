"""A conversation as its page shows it: one turn for each run, with its question, timeline and answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from django.conf import settings
from django.db.models import Q

from agents.formats.file_types import TABLE_FORMATS
from chat.models import Conversation, Message
from chat.services.branches import MessageTree
from chat.services.turns import iter_uploaded_files
from runs.models import ACTIVE_STATUSES, Artifact, Run, StoredFile
from runs.presenters.timeline import Timeline, load_timeline
from runs.services import files
from runs.services.kinds import get_kind
from runsite.accounts.models import Role, User
from runsite.accounts.permissions import has_role

TURNS_PER_PAGE = 10
ENDED_SUFFIX = ":ended"


@dataclass
class Turn:
    run: Run
    is_own: bool  # False for the run that a follow-up conversation begins with.
    question: Message | None
    answer: Message | None
    versions: list[int]  # The ids of its run and of the runs of its replays, edits and forks.
    compared_ref: str | None  # The reference of the version to compare it with.

    @property
    def version_number(self) -> int:
        return self.versions.index(self.run.pk) + 1

    @property
    def adjacent_versions(self) -> tuple[int | None, int | None]:
        """The run ids of the previous and the next version."""
        padded_versions = [None, *self.versions, None]
        return padded_versions[self.version_number - 1], padded_versions[self.version_number + 1]

    @cached_property
    def timeline(self) -> Timeline:
        return load_timeline(self.run)

    @property
    def uploads(self) -> Iterable[StoredFile]:
        if self.question:
            return self.question.files.all()
        return self.run.artifacts.filter(origin=Artifact.Origin.UPLOAD).order_by("pk")


class ConversationCursor(NamedTuple):
    """What a conversation's page shows: the current turn up to the event `seq`, at a `Conversation.render_version`."""

    run_id: int
    seq: int
    render_version: int
    is_active: bool  # False once the turn's answer is shown.

    def __str__(self) -> str:
        return f"{self.run_id}:{self.seq}:{self.render_version}{'' if self.is_active else ENDED_SUFFIX}"

    @classmethod
    def parse(cls, text: str) -> Self:
        run_id, seq, render_version = map(int, text.removesuffix(ENDED_SUFFIX).split(":"))
        return cls(run_id, seq, render_version, not text.endswith(ENDED_SUFFIX))


def load_turns(conversation: Conversation, run_filter: Q, head: Message | None = None) -> list[Turn]:
    """Return the newest page of turns whose runs match `run_filter`, oldest first.

    The turns are those of the current branch, or of the branch that ends at `head`.
    """
    # An Agent Mode run joins the branch when it ends. Reading the active runs first ensures that it is found in one.
    active_runs = Run.objects.filter(conversation=conversation.pk, status__in=ACTIVE_STATUSES)
    active_run_ids = list(active_runs.values_list("pk", flat=True))
    conversation.refresh_from_db(fields=["head"])
    if head:
        conversation.head = head
        active_run_ids = []
    tree = MessageTree(conversation)
    run_ids = {*active_run_ids, *(message.run_id for message in tree.branch if message.run_id)}
    runs = Run.objects.filter(run_filter, pk__in=run_ids).select_related("agent", "revision", "owner")
    page = list(runs.defer("revision__files").order_by("-pk")[:TURNS_PER_PAGE])
    messages = conversation.messages.filter(run__in=page).order_by("pk").prefetch_related("files")
    messages_by_key = {(message.run_id, message.role): message for message in messages}
    versions_by_run = {run.pk: tree.list_turn_versions(run.pk) for run in page}
    # Each version is compared with the previous one, and the first with the last.
    compared_ids = {
        run_id: versions[versions.index(run_id) - 1]
        for run_id, versions in versions_by_run.items()
        if len(versions) > 1
    }
    refs_by_id = dict(Run.objects.filter(pk__in=compared_ids.values()).values_list("pk", "ref"))
    turns = []
    for run in reversed(page):
        is_own = run.conversation == conversation.pk
        question = messages_by_key.get((run.pk, Message.Role.USER))
        # The answer may be newer than the run's row as read above. It is then left to the websocket.
        answer = None if run.active and is_own else messages_by_key.get((run.pk, Message.Role.ASSISTANT))
        compared_ref = refs_by_id.get(compared_ids.get(run.pk, 0))
        turns.append(Turn(run, is_own, question, answer, versions_by_run[run.pk], compared_ref))
    return turns


def select_current_turn(turns: list[Turn]) -> Turn | None:
    """Return the active turn, or else the newest. The run that a follow-up begins with gets no live updates."""
    own_turns = [turn for turn in turns if turn.is_own]
    active_turns = [turn for turn in own_turns if turn.run.active]
    if active_turns:
        return active_turns[0]
    return own_turns[-1] if own_turns else None


def build_conversation_context(user: User, conversation: Conversation, current_turn: Turn | None) -> dict[str, object]:
    is_member = has_role(user, conversation.agent.project_id, Role.MEMBER)
    is_owner = conversation.owner_id == user.pk
    cursor = ConversationCursor(0, 0, conversation.render_version, is_active=False)
    selected_mode: str = Run.Mode.CHAT
    if current_turn:
        run = current_turn.run
        cursor = ConversationCursor(run.pk, run.seq, conversation.render_version, run.active)
        if run.active:
            selected_mode = run.mode
    return {
        "conversation": conversation,
        "current_turn": current_turn,
        "cursor": str(cursor),
        "is_active": cursor.is_active,
        "selected_mode": selected_mode,
        "has_session_state": get_kind(conversation.revision.config.kind).root_is_code,
        "is_owner": is_owner,
        "is_member": is_member,
        "can_control": is_member and (is_owner or user.is_superuser),
        "can_write": is_member and is_owner,
        "upload_limits": build_upload_limits(conversation),
    }


def build_upload_limits(conversation: Conversation | None) -> dict[str, object]:
    """Return the limits that the composer checks before it uploads files. The server checks them again."""
    remaining_quota = files.compute_remaining_quota(iter_uploaded_files(conversation) if conversation else ())
    return {
        **remaining_quota,
        "max_file_bytes": settings.FILE_MEGABYTES * 2**20,
        "max_file_count": files.MAX_UPLOADS,
        "table_extensions": " ".join(TABLE_FORMATS),
    }
