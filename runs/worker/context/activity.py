"""Detecting when nothing in a run can advance. Stages wait individually, and the run is parked when all of them do."""

import asyncio
from collections.abc import Awaitable, Callable

type Condition = Callable[[], object]


class ActivityTracker:
    """Counts a run's active branches. Each stage is a branch, and so is each of its parallel calls.

    `flush` is awaited before a branch blocks. `on_idle` is called when the count drops to zero.
    """

    def __init__(self, flush: Callable[[], Awaitable[None]], on_idle: Callable[[], None]) -> None:
        self._flush = flush
        self._on_idle = on_idle
        self._active_count = 1  # The root stage.
        self._waiters: list[tuple[Condition, asyncio.Future[None], object]] = []
        self.blocked_tasks: set[object] = set()  # The tasks that do not count as active.

    @property
    def is_idle(self) -> bool:
        return self._active_count == 0

    def add_branches(self, count: int) -> None:
        self._active_count += count

    def remove_branch(self) -> None:
        """Call this when a branch ends or blocks."""
        self._active_count -= 1
        self.wake_waiters()
        if self.is_idle:
            self._on_idle()

    def wake_waiters(self) -> None:
        """Wake each waiter whose condition is true.

        A woken branch counts as active immediately, before its task is scheduled, so the run never appears idle.
        """
        waiters = self._waiters
        self._waiters = []
        for condition, future, task in waiters:
            if future.cancelled():
                continue
            if condition():
                self._active_count += 1
                self.blocked_tasks.discard(task)
                future.set_result(None)
            else:
                self._waiters.append((condition, future, task))

    def add_waiter(self, condition: Condition, task: object = None) -> asyncio.Future[None]:
        """Return a future that completes, and adds a branch, at the first `wake_waiters` when `condition` is true."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters.append((condition, future, task))
        return future

    async def wait_until(self, condition: Condition) -> None:
        """Block the current branch until `condition` is true."""
        while not condition():
            await self._flush()
            task = asyncio.current_task()
            future = self.add_waiter(condition, task)
            self.blocked_tasks.add(task)
            try:
                self.remove_branch()
                await future
            finally:
                self.blocked_tasks.discard(task)
