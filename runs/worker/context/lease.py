"""A worker's lease on one run, with the run's stop flag, time limit and drain signal."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from agents.runtime.journal import GracefulStop
from runs.models import Run, Status
from runs.services.control import describe_time_limit
from runs.services.kinds import get_kind

# Added to a timeout that ends at the run's time limit, so that the limit has passed when the timeout fires.
TIME_LIMIT_MARGIN_SECONDS = 0.001


class Lease:
    """The in-memory side of a lease. The runner updates it after each renewal, and stages read it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.task: asyncio.Task[None] | None = None  # Executes the run.
        self.inbox_version = run.inbox_version  # The latest that is known to exist.
        self.is_worker_draining = False
        self.unreplayable_stage_ids: set[int] = set()  # Only of stages in progress.
        self.signalled = asyncio.Event()  # Set when something happens that may wake a waiting stage.
        self._stop = (run.stop_status, run.stop_reason) if run.stop_reason else None
        self._time_limit_seconds = run.limit_seconds * get_kind(run.kind).stop_factor
        self._deadline = time.monotonic() + self._time_limit_seconds - run.ran_seconds
        self._paused_at: float | None = None
        self._stop_cancels_calls = run.mode == Run.Mode.CHAT
        self._stopped = asyncio.Event()
        self._stopped_or_draining = asyncio.Event()
        self._cancellable_timeouts: set[asyncio.Timeout] = set()

    def cancel_task(self) -> None:
        """Abandon the run, because this worker no longer holds its lease."""
        if self.task and not self.task.cancelling():  # A second cancellation would interrupt the task's cleanup.
            self.task.cancel()

    @property
    def is_replayable(self) -> bool:
        """If not, the run can be neither parked nor handed over."""
        return not self.unreplayable_stage_ids

    @property
    def should_hand_over(self) -> bool:
        return self.is_worker_draining and self.is_replayable

    def set_clock_running(self, running: bool) -> None:
        """Pause or resume the time that counts against the run's limit."""
        self._deadline = time.monotonic() + self._remaining_seconds
        self._paused_at = None if running else time.monotonic()

    @property
    def _remaining_seconds(self) -> float:
        return self._deadline - (self._paused_at or time.monotonic())

    @property
    def elapsed_seconds(self) -> float:
        """The run's running time, including that on earlier workers."""
        return self._time_limit_seconds - self._remaining_seconds

    def start_draining(self) -> None:
        self.is_worker_draining = True
        self._stopped_or_draining.set()
        self.signalled.set()

    def apply_signals(self, stop_status: str, stop_reason: str, inbox_version: int = 0) -> None:
        """Apply the values of these columns of the run. The first non-empty `stop_reason` starts a graceful stop."""
        if inbox_version > self.inbox_version:
            self.inbox_version = inbox_version
            self.signalled.set()
        if stop_reason and not self._stop:
            self._stop = (stop_status, stop_reason)
            self._stopped.set()
            self._stopped_or_draining.set()
            self.signalled.set()
            for timeout in self._cancellable_timeouts:
                if not timeout.expired():
                    timeout.reschedule(0)

    def get_stop_cause(self) -> GracefulStop | None:
        """Return why no new call may start, if the run was stopped or has reached its time limit."""
        if self._stop:
            status, reason = self._stop
            return GracefulStop("halted" if status == Status.HALTED else "stopped", reason)
        if self._remaining_seconds <= 0:  # The watchdog enforces the same limit, but only at intervals.
            return GracefulStop("halted", describe_time_limit(self.run))
        return None

    async def wait_for_stop(self) -> GracefulStop:
        while (cause := self.get_stop_cause()) is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), max(self._remaining_seconds, 0.05))
        return cause

    def get_cancel_cause(self) -> GracefulStop | None:
        """Return why calls in flight are cancelled. Only a chat turn does not wait for them when it stops."""
        return self.get_stop_cause() if self._stop_cancels_calls else None

    def apply_timeout(self, seconds: float, *, cancel_on_stop: bool = False) -> AbstractAsyncContextManager[object]:
        """Raise TimeoutError after `seconds`. With `cancel_on_stop`, or in a chat turn, also when the run stops."""
        if cancel_on_stop or self._stop_cancels_calls:
            return self._apply_cancellable_timeout(seconds)
        return asyncio.timeout(seconds)

    @asynccontextmanager
    async def _apply_cancellable_timeout(self, seconds: float) -> AsyncIterator[None]:
        delay = 0 if self._stop else min(seconds, self._remaining_seconds + TIME_LIMIT_MARGIN_SECONDS)
        async with asyncio.timeout(delay) as timeout:
            self._cancellable_timeouts.add(timeout)
            try:
                yield
            finally:
                self._cancellable_timeouts.discard(timeout)

    async def sleep(self, seconds: float, *, interruptible: bool) -> None:
        """If `interruptible`, return early when the run stops or should be handed over."""
        if not interruptible or (self.is_worker_draining and not self.is_replayable):
            await asyncio.sleep(seconds)
            return
        timeout = min(seconds, self._remaining_seconds + TIME_LIMIT_MARGIN_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped_or_draining.wait(), timeout)
