"""The executor of the `python` kind."""

from contextlib import AsyncExitStack

from runs.models import Stage
from runs.services.kinds import PYTHON
from runs.worker.executors.base import STAGE_ERRORS, StageExecutor, StageResult, register_executor
from runs.worker.executors.python.turn import CodeTurn
from runs.worker.executors.stage_resources import acquire_resources
from runs.worker.executors.stage_specs import StageSpec


@register_executor(PYTHON.name)
class PythonExecutor(StageExecutor):
    async def execute_stage(self, stage: Stage, spec: StageSpec) -> StageResult:
        self.context.tool_policy.trusted_urls.add_text(spec.config.instructions)
        async with AsyncExitStack() as exit_stack:
            try:
                resources = await acquire_resources(spec, self.context, exit_stack)
                return StageResult(await CodeTurn(self.context, stage, spec, resources).run())
            except STAGE_ERRORS as error:
                return await self.handle_stage_error(stage, error)
