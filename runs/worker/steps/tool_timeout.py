"""A tool call's timeout, which does not run while the call waits for a child-process slot."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from agents.runtime.journal import GracefulStop
from agents.tools.child_process.slots import slot_wait_context
from runs.services.control import describe_time_limit
from runs.worker.context.lease import Lease

UNLIMITED_SECONDS = 365 * 86400


@asynccontextmanager
async def apply_tool_timeout(lease: Lease, seconds: float) -> AsyncIterator[None]:
    """Raise TimeoutError after `seconds` of work, or when a stop cancels the call."""
    async with lease.apply_timeout(UNLIMITED_SECONDS), asyncio.timeout(seconds) as timeout:
        with slot_wait_context.set(partial(_suspend_timeout, lease, timeout)):
            yield


@asynccontextmanager
async def _suspend_timeout(lease: Lease, timeout: asyncio.Timeout) -> AsyncIterator[None]:
    """Stop ends the wait in any mode, because the call's work has not started."""
    loop = asyncio.get_running_loop()
    remaining_seconds = (timeout.when() or 0) - loop.time()
    timeout.reschedule(None)
    try:
        async with lease.apply_timeout(UNLIMITED_SECONDS, cancel_on_stop=True):
            yield
    except TimeoutError:
        raise lease.get_stop_cause() or GracefulStop("halted", describe_time_limit(lease.run)) from None
    timeout.reschedule(loop.time() + remaining_seconds)
