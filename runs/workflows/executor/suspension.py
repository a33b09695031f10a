"""Releasing a node's host while it waits for interrupts, and replaying the node when one is settled.

Without this, a fan-out whose items wait would hold every host, and its remaining items could never start.
"""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from runs.models import Stage
from runs.worker.context.run_context import RunContext
from runs.worker.journal.rows import StepRow
from runs.worker.steps.replay import load_step_rows
from runsite.lib.database.async_calls import retry_database_call


async def run_suspendable[T](context: RunContext, stage: Stage, call_node: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Return the result of `call_node()`, which is cancelled whenever it blocks on interrupts, and called again."""
    while True:
        if blocking_steps := stage.input.get("suspended_on"):
            await context.activity.wait_until(partial(_can_resume, context, blocking_steps))
        task = asyncio.create_task(call_node())
        try:
            blocking_steps = await _cancel_when_blocked(context, stage, task)
        finally:
            if not task.cancelling():
                task.cancel()
            await asyncio.wait([task])
        if not blocking_steps:
            return task.result()
        # This is stored so that a run that wakes for one item does not start a host for every other item.
        stage.input = {**stage.input, "suspended_on": blocking_steps}
        await context.writer.update_stage(stage, input=stage.input)
        loaded_stages, steps = await retry_database_call(_load_stages_and_steps, stage)
        for loaded in loaded_stages:
            context.stages.by_path[loaded.path] = stage if loaded.pk == stage.pk else loaded
            context.stages.recorded_steps[loaded.pk] = [step for step in steps if step.stage_id == loaded.pk]


def _can_resume(context: RunContext, blocking_steps: list[int]) -> bool:
    if context.lease.get_stop_cause():
        return True
    return not all(context.inbox.interrupts[step].pending for step in blocking_steps)


def _find_blocking_steps(context: RunContext, stage: Stage, task: asyncio.Task[Any]) -> list[int]:
    """Return the step numbers of the node's pending interrupts, if it can be replayed and waits for nothing else."""
    request_tasks = context.stages.request_tasks.get(stage.pk, set())
    if stage.pk in context.lease.unreplayable_stage_ids or not {task, *request_tasks} <= context.activity.blocked_tasks:
        return []
    steps = [
        interrupt.step
        for interrupt in context.inbox.interrupts.values()
        if interrupt.pending and interrupt.stage.agent_path == stage.path
    ]
    return steps if len(steps) >= len(request_tasks) and not context.lease.get_stop_cause() else []


async def _cancel_when_blocked(context: RunContext, stage: Stage, task: asyncio.Task[Any]) -> list[int]:
    """Return the blocking step numbers, or an empty list if `task` ended by itself."""
    find_steps = partial(_find_blocking_steps, context, stage, task)
    while True:
        waiter = context.activity.add_waiter(find_steps)
        try:
            await asyncio.wait([task, waiter], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiter.cancel()
        if not waiter.cancelled():
            steps = [] if task.done() else find_steps()
            if steps:
                # Cancel all in one iteration of the event loop, so that none can wake and begin a write.
                for blocked_task in (task, *context.stages.request_tasks.get(stage.pk, ())):
                    blocked_task.cancel()
                return steps
            context.activity.remove_branch()
        if task.done():
            return []


def _load_stages_and_steps(stage: Stage) -> tuple[list[Stage], list[StepRow]]:
    stages = list(Stage.objects.filter_with_scopes(stage).select_related("revision"))
    return stages, load_step_rows(stage.run.steps.filter(stage__in=stages))
