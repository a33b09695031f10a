"""Limiting a worker's concurrent child processes, with a fair share for each user."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from contextvars import ContextVar

from runsite.lib.fair_share import SlotQueue

# The worker sets these: the owner of the current run, and a context that suspends the current call's timeout.
slot_user_id = ContextVar[int]("slot_user_id", default=0)
slot_wait_context = ContextVar[Callable[[], AbstractAsyncContextManager[object]]](
    "slot_wait_context", default=nullcontext
)


class ChildSlots:
    """One user can hold about two thirds of the slots."""

    def __init__(self, slot_count: int) -> None:
        self._queue = SlotQueue(slot_count, ratio=2)

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[None]:
        with self._queue.request(slot_user_id.get()) as grant:
            if not grant.done():
                async with slot_wait_context.get()():
                    await grant
            yield


child_slots = ChildSlots(max(os.cpu_count() or 1, 4))
