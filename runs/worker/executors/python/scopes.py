"""The scopes that user code opens with `session.stage()`, and whether that code can advance."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import partial

from django.db.models import Count
from django.utils import timezone

from agents.sandbox.host import UserCodeError
from agents.sandbox.protocol import CloseStageRequest, OpenStageRequest
from runs.models import Run, Stage
from runs.services.lifecycle import log_event
from runs.worker.context.run_context import RunContext
from runs.worker.journal.rows import StepRow
from runsite.lib.database.async_calls import retry_database_call

MAX_SCOPES = 1000
# Code that has just sent or received a message may be about to send another, so it is not idle yet.
IDLE_DELAY_SECONDS = 0.15


@dataclass
class Scope:
    stage: Stage
    child_count: int = 0  # Of open scopes.
    request_count: int = 0  # Of calls in flight.


class ScopeTracker:
    """Tracks the open scopes of the code that runs as `agent_stage`, by the paths that the SDK gives them.

    The code is an active branch of the run, except while every innermost scope waits for a call. Create the tracker in
    the task that executes the stage.
    """

    def __init__(self, context: RunContext, agent_stage: Stage) -> None:
        self._context = context
        self._agent_stage = agent_stage
        self._task = asyncio.current_task()
        self._is_replayable = True
        self._open_scopes: dict[str, Scope] = {}
        self._opened_count = 0
        self._is_active = True
        self._idle_timer: asyncio.TimerHandle | None = None
        self.recorded_line_counts: Counter[int] = Counter()  # Log lines that replay must skip, by stage id.

    def list_recorded_steps(self) -> list[StepRow]:
        """Return the steps of the agent's stage and of its scopes, in order."""
        stages = self._context.stages
        stage_ids = {self._agent_stage.pk}
        for stage in stages.by_path.values():
            if stage.is_scope and stage.agent_path == self._agent_stage.path:
                stage_ids.add(stage.pk)
        steps = [step for stage_id in stage_ids for step in stages.recorded_steps.get(stage_id, ())]
        return sorted(steps, key=lambda step: step.number)

    async def start(self, *, is_replayable: bool) -> None:
        run = self._context.run
        self._is_replayable = is_replayable
        self._open_scopes[""] = Scope(self._agent_stage)
        if is_replayable and (run.epoch > 1 or "suspended_on" in self._agent_stage.input):
            line_counts = run.events.filter(kind="output").values_list("stage").annotate(Count("seq"))
            self.recorded_line_counts.update(dict(await retry_database_call(list, line_counts)))

    def get_scope(self, path: str) -> Scope:
        """A task may outlive the scope that it was created in. It then belongs to the agent's stage."""
        return self._open_scopes.get(path, self._open_scopes[""])

    async def open_scope(self, request: OpenStageRequest) -> None:
        self._opened_count += 1
        if self._opened_count > MAX_SCOPES:
            raise UserCodeError(f"The agent opened more than {MAX_SCOPES:,} stages.")
        attempt = self._context.run.attempt
        parent = self.get_scope(request.stage)
        # Code that is not replayed gets new scopes in each attempt.
        attempt_segment = "" if self._is_replayable else f"/{attempt}"
        path = self._agent_stage.path + attempt_segment + request.path
        stage = self._context.stages.by_path.get(path)
        if stage is None or (stage.state != Stage.State.COMPLETED and stage.input["attempt"] < attempt):
            stage = await self._context.writer.write(
                partial(_start_scope_stage, parent=parent.stage, path=path, request=request)
            )
        parent.child_count += 1
        self._open_scopes[request.path] = Scope(stage)

    async def close_scope(self, request: CloseStageRequest) -> None:
        scope = self._open_scopes.pop(request.stage, None) if request.stage else None
        if scope is None:
            return
        self.get_scope(request.stage.rpartition("/")[0]).child_count -= 1
        if not scope.stage.ended_at:
            await self._context.writer.write(partial(_finish_scope_stage, stage=scope.stage, request=request))

    def reset_idle_timer(self) -> None:
        """Call this after each message to or from the code."""
        self.mark_active()
        self._idle_timer = asyncio.get_running_loop().call_later(IDLE_DELAY_SECONDS, self._mark_idle_if_blocked)

    def mark_active(self) -> None:
        """The code then counts as active until after the next `reset_idle_timer`."""
        if self._idle_timer:
            self._idle_timer.cancel()
        if not self._is_active:
            self._is_active = True
            self._context.activity.blocked_tasks.discard(self._task)
            self._context.activity.add_branches(1)

    def _mark_idle_if_blocked(self) -> None:
        if all(scope.request_count or scope.child_count for scope in self._open_scopes.values()):
            self._is_active = False
            self._context.activity.blocked_tasks.add(self._task)
            self._context.activity.remove_branch()


def _start_scope_stage(run: Run, parent: Stage, path: str, request: OpenStageRequest) -> Stage:
    fields = {
        "parent": parent,
        "name": request.name,
        "revision": parent.revision,
        "state": Stage.State.RUNNING,
        "input": {"state": request.state, "attempt": run.attempt},
        "started_at": timezone.now(),
        "ended_at": None,
    }
    stage, _ = run.stages.update_or_create(path=path, defaults=fields)
    log_event(run, "stage_started", f"{stage} started", stage=stage.pk)
    return stage


def _finish_scope_stage(run: Run, stage: Stage, request: CloseStageRequest) -> None:
    state = Stage.State.FAILED if request.failed else Stage.State.COMPLETED
    if run.stages.filter(pk=stage.pk, ended_at=None).update(state=state, data=request.state, ended_at=timezone.now()):
        log_event(run, "stage_ended", f"{stage} {state}", stage=stage.pk)
