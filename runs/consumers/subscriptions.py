"""What a page can subscribe to: a run, the visibility of runs, the user's roles, the sidebar and the inbox."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from django.db.models import Case, When
from django.db.models.functions import Left
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from runs.consumers import authorization
from runs.consumers.list_updates import create_list_handler
from runs.consumers.page import SUBSCRIPTION_HANDLERS, append_digest_marker, render_marker
from runs.consumers.run_updates import stream_run_html
from runs.events.subscriber import page_subscriber
from runs.models import Run, Worker
from runs.permissions import Permission, get_run_or_404, list_inbox_interrupts, list_notifications, list_visible_runs
from runs.services.interrupts import annotate_waiting
from runsite.accounts.models import User
from runsite.lib.database.async_calls import run_in_database_thread

MAX_SIDEBAR_RUNS = 30
MAX_SIDEBAR_NOTIFICATIONS = 3
MAX_TITLE_LENGTH = 120
MAX_INBOX_INTERRUPTS = 20
MAX_VISIBILITY_RUNS = 20
VISIBILITY_CHECK_SECONDS = 1


async def stream_run(user: User, key: str, cursor: str) -> AsyncIterator[str]:
    """`key` is the run's id, and `cursor` is the `seq` of the last event that the page shows."""
    run = await run_in_database_thread(get_run_or_404, user, Permission.VIEW, pk=int(key))
    async with aclosing(stream_run_html(run.pk, int(cursor))) as updates:
        async for update in updates:
            if run.shared:  # Its owner can stop sharing it at any time.
                await run_in_database_thread(_require_visible, user, [run.pk])
            if update.html:
                yield update.html + render_marker("run", run.pk, update.cursor)


async def monitor_visibility(user: User, key: str, cursor: str) -> AsyncIterator[str]:
    """For a page without live updates: raise Http404 once a run in `key` (ids, with commas) is deleted or hidden."""
    run_ids = [int(run_id) for run_id in key.split(",")[:MAX_VISIBILITY_RUNS]]
    with page_subscriber.subscribe(*(f"run:{run_id}" for run_id in run_ids)) as subscription:
        subscription.take_topics()
        await run_in_database_thread(_require_visible, user, run_ids)
        yield render_marker("visibility", key, "")
        while True:
            await asyncio.sleep(VISIBILITY_CHECK_SECONDS)
            await subscription.wait_for_topics()
            await run_in_database_thread(_require_visible, user, run_ids)


def _require_visible(user: User, run_ids: list[int]) -> None:
    for run_id in run_ids:
        get_run_or_404(user, Permission.VIEW, pk=run_id)


async def check_roles(user: User, key: str, cursor: str) -> AsyncIterator[str]:
    """Detect a change of role that was made before the socket opened. `PageConsumer` detects later ones."""
    if cursor != await run_in_database_thread(authorization.compute_roles_digest, user):
        raise authorization.RolesChangedError
    yield ""


def render_visibility_marker(*runs: Run) -> SafeString:
    return render_marker("visibility", ",".join(str(run.pk) for run in runs), "")


def render_roles_marker(user: User) -> SafeString:
    return render_marker("roles", "", authorization.compute_roles_digest(user))


def render_sidebar(user: User) -> SafeString:
    """Render the sidebar's inbox link and its list of runs."""
    runs = annotate_waiting(list_visible_runs(user), "run").filter(mode=Run.Mode.AGENT)
    runs = runs.annotate(title=Left("goal", MAX_TITLE_LENGTH)).only("ref", "status", "verdict")
    newest_runs = list(runs.order_by("-pk")[: MAX_SIDEBAR_RUNS + 1])
    notifications = list_notifications(user).only("user", "text", "run__ref", "run__conversation")
    context = {
        "runs": newest_runs[:MAX_SIDEBAR_RUNS],
        "has_more": len(newest_runs) > MAX_SIDEBAR_RUNS,
        "has_worker": Worker.filter_listening().exists(),
        "notifications": notifications[:MAX_SIDEBAR_NOTIFICATIONS],
        "inbox_count": list_inbox_interrupts(user).count(),
    }
    return append_digest_marker("runs", render_to_string("runs/_sidebar.html", context))


def render_inbox(user: User) -> SafeString:
    """Render the pending interrupts, beginning with those of the user's own runs."""
    interrupts = list_inbox_interrupts(user).select_related("run__owner", "stage").defer("arguments", "stage__input")
    own_runs_first = Case(When(run__owner=user, then=0), default=1)
    first_interrupts = list(interrupts.order_by(own_runs_first, "pk")[: MAX_INBOX_INTERRUPTS + 1])
    context = {
        "interrupts": first_interrupts[:MAX_INBOX_INTERRUPTS],
        "has_more": len(first_interrupts) > MAX_INBOX_INTERRUPTS,
    }
    return append_digest_marker("inbox", render_to_string("runs/interrupts/inbox.html#list", context))


SUBSCRIPTION_HANDLERS.update(
    run=stream_run,
    visibility=monitor_visibility,
    roles=check_roles,
    runs=create_list_handler(render_sidebar),
    inbox=create_list_handler(render_inbox),
)
