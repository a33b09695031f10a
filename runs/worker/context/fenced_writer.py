"""A run's database writes other than steps, fenced by the epoch of its lease."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from runs.models import Run, Stage
from runs.services.lifecycle import lock_run
from runs.services.stages import update_stage
from runs.worker.context.activity import ActivityTracker
from runs.worker.context.inbox import RunInbox
from runs.worker.context.lease import Lease
from runs.worker.journal.recorder import Recorder
from runsite.lib.database.async_calls import retry_database_call


class FencedWriter:
    def __init__(self, lease: Lease, recorder: Recorder, inbox: RunInbox, activity: ActivityTracker) -> None:
        self._lease = lease
        self._recorder = recorder
        self._inbox = inbox
        self._activity = activity

    async def write[T](self, change: Callable[[Run], T]) -> T:
        """Commit buffered steps, then return `change(run)`, called in a database thread under the run's lock.

        `change` must be idempotent, because it is retried after a lost connection. If the lease has been lost, it is
        not called, and the run's task is cancelled.
        """
        leased_run = self._lease.run

        def apply_change() -> tuple[T, int] | None:
            with lock_run(leased_run.pk) as run:
                if run.epoch != leased_run.epoch:
                    return None
                return change(run), run.inbox_version

        await self._recorder.flush()
        applied = await retry_database_call(apply_change)
        if applied is None:
            self._lease.cancel_task()
            raise asyncio.CancelledError
        result, inbox_version = applied
        if inbox_version > self._inbox.version or self._inbox.has_pending_interrupts:
            await self._inbox.refresh()
        else:
            self._activity.wake_waiters()
        return result

    async def update_stage(self, stage: Stage, **fields: Any) -> None:
        """Update the stage's row, but not the `stage` instance."""
        await self.write(partial(update_stage, stage=stage, **fields))
