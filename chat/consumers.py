"""What a page can subscribe to in this app: a conversation, and the sidebar's list of conversations."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from django.db.models import Q
from django.http import Http404
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from chat.models import Conversation
from chat.permissions import get_conversation_or_404, list_own_conversations
from chat.presenters import (
    TURNS_PER_PAGE,
    ConversationCursor,
    Turn,
    build_conversation_context,
    load_turns,
    select_current_turn,
)
from runs.consumers.list_updates import create_list_handler
from runs.consumers.page import SUBSCRIPTION_HANDLERS, append_digest_marker, render_marker
from runs.consumers.run_updates import HtmlUpdate, stream_run_html
from runs.events.subscriber import page_subscriber
from runs.models import ACTIVE_STATUSES, Run
from runsite.accounts.models import User
from runsite.lib.database.async_calls import run_in_database_thread
from runsite.lib.process_pool import retry_until_computed

MAX_SIDEBAR_CONVERSATIONS = 8


async def stream_conversation(user: User, key: str, cursor: str) -> AsyncIterator[str]:
    """`key` is the conversation's id, and `cursor` is a `ConversationCursor`."""

    async def load_conversation() -> Conversation:
        # The permission is checked on every load, because the owner can stop sharing the conversation.
        return await run_in_database_thread(get_conversation_or_404, user, key)

    async def render_turns(partial_name: str, run_filter: Q) -> tuple[str, Turn | None]:
        return await retry_until_computed(
            run_in_database_thread, _render_turns, user, conversation, partial_name, run_filter
        )

    conversation = await load_conversation()
    run_id, seq, render_version, is_active = ConversationCursor.parse(cursor)
    if is_active and render_version == conversation.render_version:
        matching_runs = Run.objects.filter(pk=run_id, conversation=conversation.pk)
        if not await run_in_database_thread(matching_runs.exists):
            raise ValueError(f"Run {run_id} is not in conversation {conversation.pk}.")
    with page_subscriber.subscribe(f"conversation:{conversation.pk}") as subscription:
        while True:
            if is_active and render_version == conversation.render_version:
                async with aclosing(_stream_turn(run_id, seq)) as updates:
                    async for update in updates:
                        seq = update.cursor
                        if update.has_ended or subscription.take_topics() or conversation.owner_id != user.pk:
                            conversation = await load_conversation()
                        if render_version != conversation.render_version:
                            break
                        if update.has_ended:
                            # One frame, so that the answer replaces the streamed text without flicker.
                            answer_html, _ = await render_turns("ended_turn", Q(pk=run_id))
                            yield update.html + answer_html
                            break
                        if update.html:
                            next_cursor = ConversationCursor(run_id, seq, render_version, is_active=True)
                            yield update.html + render_marker("conversation", conversation.pk, str(next_cursor))
            conversation = await load_conversation()
            if render_version == conversation.render_version:
                is_new_or_continued = Q(pk__gt=run_id) | Q(pk=run_id, seq__gt=seq) | Q(status__in=ACTIVE_STATUSES)
                html, turn = await render_turns("new_turns", Q(conversation=conversation.pk) & is_new_or_continued)
            else:  # The branch has changed, or a turn was deleted.
                html, turn = await render_turns("all_turns", Q())
            render_version = conversation.render_version
            yield html
            if turn:
                run_id = turn.run.pk
                seq = turn.run.seq
            is_active = turn is not None and turn.run.active
            if not is_active:
                await subscription.wait_for_topics()


async def _stream_turn(run_id: int, seq: int) -> AsyncGenerator[HtmlUpdate]:
    """Ends if the turn is deleted. That changes the render version, so the caller then renders the remaining turns."""
    with suppress(Http404):
        async with aclosing(stream_run_html(run_id, seq)) as updates:
            async for update in updates:
                yield update


def _render_turns(user: User, conversation: Conversation, partial_name: str, run_filter: Q) -> tuple[str, Turn | None]:
    """Render a partial of `chat/_frames.html` with the turns that match `run_filter`. Also return the current turn."""
    turns = load_turns(conversation, run_filter)
    if not turns and run_filter:
        return "", None
    current_turn = select_current_turn(turns)
    context = {
        "turns": turns,
        "has_more": not run_filter and len(turns) == TURNS_PER_PAGE,
        **build_conversation_context(user, conversation, current_turn),
    }
    return render_to_string(f"chat/_frames.html#{partial_name}", context), current_turn


def render_sidebar(user: User) -> SafeString:
    conversations = list(list_own_conversations(user).order_by("-updated_at")[:MAX_SIDEBAR_CONVERSATIONS])
    return append_digest_marker("chats", render_to_string("chat/_sidebar.html", {"conversations": conversations}))


SUBSCRIPTION_HANDLERS.update(conversation=stream_conversation, chats=create_list_handler(render_sidebar))
