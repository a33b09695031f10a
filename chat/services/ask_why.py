"""Ask why: a conversation with a copy of one agent of a run."""

import re
from functools import partial

from django.db import transaction

from agents.llm.messages import escape_system_marker
from agents.models import Revision
from chat.models import Conversation, build_title
from runs.events.publisher import publish_topics
from runs.models import ACTIVE_STATUSES, Run, Step
from runs.services import copying, lifecycle, notes
from runs.services.control import UNFINISHED_STATUSES
from runsite.accounts.models import User
from runsite.lib.errors import ConflictError, InvalidRequestError

# Matches `[card 3]` and `[cards 3, 4 and 7]`, unless it is already a Markdown link.
CITATION_PATTERN = re.compile(r"\[cards? (\d{1,9}(?:(?:,|,? and) (?:card )?\d{1,9}){0,20})\](?!\()", re.IGNORECASE)


@transaction.atomic
def open_ask_why_conversation(run: Run, stage_name: str = "", *, user: User, fork: bool = True) -> Conversation:
    """Copy one agent of `run`, by default the entry agent, into a new conversation. No model is called.

    If `fork` is false, each turn is also sent as a note to the run's log and to its next attempt.
    """
    if not fork and not run.can_continue:
        raise ConflictError(
            f"The run is {run.status}. Turns can go into a run only between its attempts, so open a fork."
        )
    copy = copying.create_ask_why_copy(run, copying.find_agent_stage(run, stage_name), user=user)
    transaction.on_commit(partial(publish_topics, f"user:{user.pk}"))
    return Conversation.objects.create(
        owner=user,
        agent=copy.revision.agent,
        copy=copy,
        title=build_title(f"Why: {run.goal}"),
        target_attempt=None if fork else run.attempt + 1,
    )


def validate_turn(conversation: Conversation, revision: Revision, mode: Run.Mode) -> None:
    """Raise if `conversation` is an Ask why conversation that cannot take this turn."""
    copy = conversation.copy
    if copy is None:
        return
    if mode != Run.Mode.CHAT or revision != copy.revision:
        raise InvalidRequestError(
            f"This conversation asks a copy of {copy}, so it takes only chat turns with that copy."
        )
    if conversation.target_attempt and copy.run.source_id:
        with lifecycle.lock_run(copy.run.source_id) as source:
            if source.mode == Run.Mode.DELETED:
                raise ConflictError(f"{source} has been deleted, so it takes no more turns from here.")
            if source.attempt >= conversation.target_attempt:
                raise ConflictError(f"{source} has been continued, so it takes no more turns from here. Open it again.")


def validate_continuation(run: Run) -> None:
    """Raise if an active Ask why turn targets the next attempt of `run`.

    A worker therefore never holds the run while such a turn is going to write to it, and their locks cannot deadlock.
    """
    conversations = Conversation.objects.filter(copy__run__source=run, target_attempt=run.attempt + 1)
    if Run.objects.filter(conversation__in=conversations.values("pk"), status__in=ACTIVE_STATUSES).exists():
        raise ConflictError(
            "Someone is asking this run's agent a question that the next attempt must see. Try again soon."
        )


def forward_turn_to_source(conversation: Conversation, turn: Run) -> None:
    """Send an answered turn as a note to the copied run, if the conversation targets its next attempt."""
    copy = conversation.copy
    if not (copy and copy.run.source_id and conversation.target_attempt and turn.answer):
        return
    with lifecycle.lock_run(copy.run.source_id) as source:
        if source.attempt >= conversation.target_attempt or source.mode == Run.Mode.DELETED:
            return
        stage = source.stages.get(path=copy.path)
        # A delegation that has reported does not run again, so the entry agent receives the note instead.
        will_resume = stage.is_delegation and stage.state in UNFINISHED_STATUSES
        recipient = stage if will_resume else source.stages.get_root()
        text = f"Between attempts I asked {stage}: {turn.goal}\n\nIt answered: {escape_system_marker(turn.answer)}"
        notes.add_note(source, recipient, text, user=turn.owner)


def link_card_citations(conversation: Conversation, answer: str) -> str:
    """Turn each citation in `answer` into links. One that names a card outside the copy's context stays text."""
    copy = conversation.copy
    if copy is None:
        return answer
    known_cards = set(Step.objects.filter(run=copy.run_id).values_list("card", flat=True))
    run = copy.run.source or copy.run

    def format_links(citation: re.Match[str]) -> str:
        cards = [int(card) for card in re.findall(r"\d+", citation[1])]
        if not known_cards.issuperset(cards):
            return citation[0]
        return ", ".join(f"[card {card}]({run.get_card_url(card)})" for card in cards)

    return CITATION_PATTERN.sub(format_links, answer)
