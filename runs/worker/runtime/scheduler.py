"""Running a run's stages: the root, and a task for each delegation."""

from functools import partial
from importlib import import_module

from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from agents.llm.messages import ModelReply, ToolResult
from agents.runtime.journal import RunOutcome
from runs.models import Stage
from runs.services.stages import start_delegation
from runs.worker.executors.base import StageExecutor, StageResult, execute_agent
from runs.worker.executors.stage_specs import StageSpec
from runsite.lib.database.async_calls import retry_database_call
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line

BUILTIN_EXECUTOR_MODULES = ("runs.worker.executors.loop", "runs.worker.executors.python.executor")
MAX_REPORTED_MESSAGES = 6


def load_executors() -> None:
    """Register the built-in executors, and those in the `executor` module of each installed app."""
    for module in BUILTIN_EXECUTOR_MODULES:
        import_module(module)
    autodiscover_modules("executor")


class StageScheduler:
    """Serves the run's `DelegationQueue` while `executor`, which is that of the run's kind, executes the root."""

    def __init__(self, executor: StageExecutor) -> None:
        self._executor = executor
        self._context = executor.context

    async def run_stages(self, root_spec: StageSpec) -> RunOutcome:
        async with self._context.delegations.serve(self._run_delegation):
            return await self._executor.execute_run(root_spec)

    async def _run_delegation(self, stage: Stage) -> None:
        context = self._context
        executor = self._executor
        lease = context.lease
        await context.activity.wait_until(lambda: executor.has_slot(stage) or lease.get_stop_cause())
        try:
            if stage.state == Stage.State.PENDING and not lease.get_stop_cause():
                await context.writer.write(partial(start_delegation, stage=stage))
            spec = await retry_database_call(executor.prepare_stage, context.run, stage)
            result = await execute_agent(context, stage, spec)
        except InvalidRequestError as error:
            result = StageResult(RunOutcome("failed", str(error)))
        outcome = result.outcome
        was_stopped_with_run = outcome.status in ("stopped", "halted") and lease.get_stop_cause()
        state = Stage.State.STOPPED if was_stopped_with_run else outcome.status
        report = _build_report(result)
        await context.writer.write(
            partial(executor.finish_delegation, stage=stage, state=state, answer=outcome.answer, report=report)
        )
        stage.state = state
        stage.report = report
        stage.ended_at = timezone.now()
        context.delegations.remove(stage)


def _build_report(result: StageResult) -> str:
    """Return what the delegating stage receives: the answer or, without one, the delegation's last messages."""
    outcome, transcript = result
    if outcome.answer:
        return f"{outcome.answer}\n\n({outcome.reason})" if outcome.reason else outcome.answer
    lines = []
    for message in transcript.messages if transcript else ():
        if isinstance(message, ModelReply) and message.text:
            lines.append(truncate_line(message.text, 500))
        elif isinstance(message, ToolResult) and message.text:
            lines.append(f"{message.call.name} → {truncate_line(message.text, 1000)}")
    heading = f"It made no report. {outcome.reason}"
    if not lines:
        return heading
    return "\n".join([heading, "Its last steps:", *lines[-MAX_REPORTED_MESSAGES:]])
