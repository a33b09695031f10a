"""Subscriptions to a list, such as the sidebar.

A list is rendered separately for each page. Lists therefore share one database thread, so that many open pages cannot
delay the cards of a run.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from runs.consumers.page import SubscriptionHandler
from runs.events.subscriber import POLL_INTERVAL_SECONDS, Subscription, page_subscriber
from runsite.accounts.models import User
from runsite.accounts.permissions import get_user_projects
from runsite.lib.database.async_calls import DatabaseExecutor

MIN_UPDATE_INTERVAL_SECONDS = 0.15
MAX_POLLS_PER_SECOND = 10  # For all lists together.
# Above this many subscriptions, each rendering is followed by a pause of `THROTTLE_FACTOR` times its duration.
THROTTLE_THRESHOLD = 20
THROTTLE_FACTOR = 3
MAX_THROTTLE_SECONDS = 0.1

_run_in_list_thread = DatabaseExecutor(1)
_render_lock = asyncio.Lock()
_subscriptions: set[Subscription] = set()


def create_list_handler(render_list: Callable[[User], str]) -> SubscriptionHandler:
    """Return a handler that calls `render_list` whenever a run of the user or of the user's projects changes."""

    async def stream_list(user: User, key: str, cursor: str) -> AsyncIterator[str]:
        topics = await _run_in_list_thread(_list_topics, user)
        previous_html = ""
        with page_subscriber.subscribe(*topics, timed=False) as subscription:
            _subscriptions.add(subscription)
            try:
                while True:
                    subscription.take_topics()
                    html = await _render_throttled(render_list, user)
                    is_current = html == previous_html if previous_html else f'data-cursor="{cursor}"' in html
                    if not is_current:
                        yield html
                    previous_html = html
                    await asyncio.sleep(MIN_UPDATE_INTERVAL_SECONDS)
                    poll_seconds = max(POLL_INTERVAL_SECONDS, len(_subscriptions) / MAX_POLLS_PER_SECOND)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(poll_seconds):
                            await subscription.wait_for_topics()
            finally:
                _subscriptions.remove(subscription)

    return stream_list


def _list_topics(user: User) -> list[str]:
    project_ids = get_user_projects(user).values_list("pk", flat=True)
    return [f"user:{user.pk}", *(f"project:{project_id}" for project_id in project_ids)]


async def _render_throttled(render_list: Callable[[User], str], user: User) -> str:
    """With many lists open, rendering them takes at most about a quarter of the process's time."""
    async with _render_lock:
        started_at = time.monotonic()
        html = await _run_in_list_thread(render_list, user)
        if len(_subscriptions) > THROTTLE_THRESHOLD:
            await asyncio.sleep(min(THROTTLE_FACTOR * (time.monotonic() - started_at), MAX_THROTTLE_SECONDS))
        return html
