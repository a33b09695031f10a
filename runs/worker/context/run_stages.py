"""A run's stages as a worker has loaded them, and the queue of its delegations."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Any

from runs.models import Stage
from runs.worker.context.activity import ActivityTracker
from runs.worker.context.lease import Lease
from runs.worker.journal.rows import StepRow

type DelegationHandler = Callable[[Stage], Coroutine[Any, Any, None]]


class RunStages:
    """`stages` are in id order, so the first is the root. `steps` are the run's recorded steps, for replay."""

    def __init__(self, stages: Sequence[Stage], steps: Iterable[StepRow]) -> None:
        self.root = stages[0]
        self.by_path = {stage.path: stage for stage in stages}
        self.recorded_steps: dict[int, list[StepRow]] = defaultdict(list)  # By stage id.
        for step in steps:
            self.recorded_steps[step.stage_id].append(step)
        # The calls in flight of each stage that is running user code, by stage id.
        self.request_tasks: dict[int, set[asyncio.Task[None]]] = {}
        # For each stage that is running the built-in loop, a function that returns its synthesis's maximum cost.
        self.synthesis_estimators: dict[Stage, Callable[[], Decimal]] = {}

    def list_delegations(self) -> list[Stage]:
        return [stage for stage in self.by_path.values() if stage.is_delegation]


class DelegationQueue:
    """The delegations that have not ended. Executors add to it, and the scheduler's handler executes each one."""

    def __init__(self, stages: RunStages, lease: Lease, activity: ActivityTracker) -> None:
        self._stages = stages
        self._lease = lease
        self._activity = activity
        self._tasks = asyncio.TaskGroup()
        self.unfinished: list[Stage] = []  # In creation order, which is the order in which they get slots.
        self.creation_lock = asyncio.Lock()  # Names and queues one reply's delegations in the order of its calls.
        self.checking_in: list[Stage] = []  # The stages that are blocked in `check_in`, possibly including the root.

    @asynccontextmanager
    async def serve(self, handler: DelegationHandler) -> AsyncIterator[None]:
        """Within this block, `start` runs `handler(stage)` in a new task, which must end by calling `remove`."""
        self._handler = handler
        async with self._tasks:
            yield

    def start(self, stage: Stage) -> Stage:
        """Start `stage` unless it has started or ended, and return the instance that all stages share for it."""
        stage = self._stages.by_path.setdefault(stage.path, stage)
        if not stage.report and stage not in self.unfinished:
            self.unfinished.append(stage)
            self._activity.add_branches(1)
            self._tasks.create_task(self._handler(stage))
        return stage

    def remove(self, stage: Stage) -> None:
        self.unfinished.remove(stage)
        self._activity.remove_branch()

    async def stop_all(self, reason: str) -> None:
        """If any delegation is unfinished, stop the whole run gracefully and wait until all have ended."""
        if self.unfinished:
            self._lease.apply_signals("stopped", reason)
            await self._activity.wait_until(lambda: not self.unfinished)

    def release_check_in(self) -> None:
        """Break a deadlock in which every stage waits for a note. A delegation is released before the root."""
        if self.checking_in:
            self.checking_in.remove(max(self.checking_in, key=lambda stage: not stage.is_root))
        self._activity.wake_waiters()
