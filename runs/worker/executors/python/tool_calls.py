"""Serving the tool calls that user code makes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from agents.llm.messages import ModelReply, ToolCall
from agents.sandbox.host import Host
from agents.sandbox.hosted_functions import call_function
from agents.sandbox.protocol import ToolCallRequest
from agents.tools.registry import Tool
from agents.tools.selection import apply_tool_config
from runs.models import Stage, Step
from runs.models.step_payloads import ToolStepOutput
from runs.services.files import read_file
from runs.worker.context.run_context import RunContext
from runs.worker.executors.collaboration import create_tool_executor
from runs.worker.executors.python.replay import CallMatcher
from runs.worker.executors.stage_specs import StageSpec
from runs.worker.journal.rows import StepRow
from runs.worker.steps.loop_journal import build_limit_stop
from runs.worker.steps.replay import StageReplay
from runs.worker.steps.tool_calls import ToolCallCounter
from runsite.lib.database.async_calls import retry_database_call
from runsite.sdk.errors import Denied, ToolFailed


class ToolCallHandler:
    """Replays or executes the tool calls of one turn of user code, which runs in `host` and may call `tools`."""

    def __init__(
        self, context: RunContext, host: Host, spec: StageSpec, tools: Mapping[str, Tool], matcher: CallMatcher
    ) -> None:
        self._context = context
        self._host = host
        self._config = spec.config
        self._matcher = matcher
        self._counter = ToolCallCounter(spec.max_tool_calls)
        self._stages_by_id = {stage.pk: stage for stage in context.stages.by_path.values()}
        self.tools = {
            name: replace(tool, function=tool.sdk_function) if tool.sdk_function else tool
            for name, tool in tools.items()
        }

    async def call_tool(
        self, stage: Stage, request: ToolCallRequest, planned_by: int, override: Tool | None = None
    ) -> dict[str, Any]:
        """Return the call's `result`, and its changes to the session's `state`.

        `planned_by` is the number of the model step that requested the call, or 0. `override` replaces the named tool.
        """
        stage_id = None if request.unplaced else stage.pk
        position, recorded = self._matcher.match_tool_call(stage_id, request.name, request.arguments)
        if request.function:
            override = request.function.build_remote_tool(partial(call_function, self._host))
        tools = {request.name: apply_tool_config(override, self._config)} if override else self.tools
        is_repeatable = request.name in tools and tools[request.name].repeatable
        if recorded:
            stage = self._stages_by_id[recorded.stage_id]
        elif request.unplaced and not is_repeatable:
            await self._matcher.wait_until_all_matched(request.name)
        replay = self._build_replay(recorded, position, is_repeatable)
        is_over_limit = self._counter.used >= self._counter.limit
        executor = create_tool_executor(self._context, stage, self._config, self._counter, replay)
        reply = ModelReply([ToolCall("", request.name, request.arguments)], step=planned_by)
        (step,) = await executor.execute_calls(tools, reply, position)
        await self._context.recorder.flush()  # The result must be committed before the code acts on it.
        if step.status != Step.Status.COMPLETED:
            raise self._build_error(step, is_over_limit)
        return {"result": await self._load_result(step.tool_output), "state": step.tool_output.get("state")}

    def _build_replay(self, recorded: StepRow | None, position: int, is_repeatable: bool) -> StageReplay:
        """If an earlier attempt ended with this call's denial, or its repeatable failure, the call is made again."""
        attempt = self._context.run.attempt
        if recorded is None:
            return StageReplay([], attempt)
        may_retry = recorded.status == Step.Status.DENIED or (is_repeatable and recorded.status == Step.Status.FAILED)
        if not (may_retry and self._matcher.is_end_of_earlier_attempt(recorded)):
            return StageReplay([recorded], attempt)
        replay = StageReplay([], attempt)
        replay.superseded[position, 0] = recorded
        return replay

    def _build_error(self, step: StepRow, is_over_limit: bool) -> Exception:
        if cause := self._context.lease.get_stop_cause():
            return cause
        if is_over_limit and step.status == Step.Status.SKIPPED:
            return build_limit_stop(self._counter.limit, "tool call")
        # An uncaught error is shown in the chat, so it reveals no more of a function's exception than the card does.
        reason = step.summary if "traceback" in step.tool_output else step.tool_output["error"]
        error_class = Denied if step.status == Step.Status.DENIED else ToolFailed
        return error_class(f"{step.name}: {reason}")

    async def _load_result(self, output: ToolStepOutput) -> object:
        """Return the whole result, even if the step has only an excerpt."""
        if "artifact" not in output:
            return output["result"]
        content = await retry_database_call(read_file, self._context.files.current[output["artifact"]])
        return content.decode() if output["is_text"] else orjson.Fragment(content)
