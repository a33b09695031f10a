"""The `Journal` of the built-in loop. Recorded steps are replayed, and stops and limits apply only after them."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Protocol

from agents.llm.client import ModelRequestOptions
from agents.llm.messages import ModelReply, ToolResult
from agents.runtime.journal import BudgetExceededError, GracefulStop
from agents.runtime.transcript import Transcript
from agents.tools.registry import Tool
from runs.models import ZERO
from runs.models.step_payloads import ModelStepInput
from runs.worker.context.run_context import RunContext
from runs.worker.steps.model_requests import ModelRequester
from runs.worker.steps.replay import StageReplay
from runs.worker.steps.tool_calls import ToolExecutor
from runsite.lib.formatting import format_count


class StagePolicy(Protocol):
    """How a loop's stage relates to the other stages of its run. The root's policy differs from a delegation's."""

    @property
    def should_synthesize(self) -> bool:
        """Whether a graceful stop of this stage ends with a synthesis."""

    def estimate_other_syntheses(self) -> Decimal:
        """Return the amount that each request must leave available for the syntheses of other stages."""

    async def wait_for_pending_notes(self) -> bool:
        """Called after an answer. Return whether the model must be given another step."""

    async def prepare_synthesis(self, transcript: Transcript, cause: GracefulStop) -> None:
        """Called before the synthesis is requested or replayed."""


def build_limit_stop(limit: int, unit: str) -> GracefulStop:
    """`unit` is a singular noun, such as `step`."""
    return GracefulStop("halted", f"It reached its limit of {format_count(limit, unit)}.")


class LoopJournal:
    """Numbers a stage's model requests by position, and replays or executes each request and its tool calls."""

    def __init__(
        self,
        context: RunContext,
        policy: StagePolicy,
        options: ModelRequestOptions,
        max_steps: int,
        requester: ModelRequester,
        tool_executor: ToolExecutor,
        replay: StageReplay,
    ) -> None:
        self._context = context
        self._policy = policy
        self._options = options
        self._max_steps = max_steps
        self._requester = requester
        self._tool_executor = tool_executor
        self._replay = replay
        self._offered_tools: Mapping[str, Tool] | None = None
        self._position = 0

    @property
    def should_synthesize(self) -> bool:
        return self._policy.should_synthesize

    def estimate_synthesis_cost(self, transcript: Transcript) -> Decimal:
        return self._requester.estimate_synthesis_cost(transcript, self._options) if self.should_synthesize else ZERO

    async def request_reply(
        self, transcript: Transcript, tools: Mapping[str, Tool], stuck: GracefulStop | None
    ) -> ModelReply:
        if self._position == self._replay.continued_at:
            stuck = None  # A continued run gets one request before the loop can halt it again.
        self._position += 1
        options = self._update_options(tools)
        if reply := self._replay.take_reply(self._position, transcript, self._context.inbox):
            return reply
        if cause := self._replay.get_recorded_stop() or self._check_limits() or stuck:
            raise cause
        try:
            return await self._requester.request_reply(
                transcript,
                options,
                self._position,
                lambda: self.estimate_synthesis_cost(transcript) + self._policy.estimate_other_syntheses(),
                {},
                rejects_markup=True,
            )
        except BudgetExceededError as error:
            raise GracefulStop(
                "halted", f"{error.reason} Each call reserves for the model's whole output cap."
            ) from None

    async def wait_for_pending_notes(self) -> bool:
        return self._replay.has_request_after(self._position) or await self._policy.wait_for_pending_notes()

    async def call_tools(self, tools: Mapping[str, Tool], reply: ModelReply) -> list[ToolResult]:
        steps = await self._tool_executor.execute_calls(tools, reply, self._position)
        return [
            await self._requester.load_images(ToolResult.from_json(call, step.output, step.number))
            for call, step in zip(reply.calls, steps, strict=True)
        ]

    async def synthesize(self, transcript: Transcript, tools: Mapping[str, Tool], cause: GracefulStop) -> ModelReply:
        await self._policy.prepare_synthesis(transcript, cause)
        options = replace(self._update_options(tools), may_call=False)
        if reply := self._replay.take_reply(None, transcript, self._context.inbox):
            return reply
        extra_input: ModelStepInput = {"cause": {"status": cause.status, "reason": cause.reason}}
        return await self._requester.request_reply(
            transcript, options, None, self._policy.estimate_other_syntheses, extra_input, rejects_markup=True
        )

    def _check_limits(self) -> GracefulStop | None:
        counter = self._tool_executor.counter
        if counter.used > counter.limit:
            return build_limit_stop(counter.limit, "tool call")
        if self._position > self._max_steps:
            return build_limit_stop(self._max_steps, "step")
        return None

    def _update_options(self, tools: Mapping[str, Tool]) -> ModelRequestOptions:
        """Return options that offer `tools`. They are the same object while the tools' names do not change."""
        previous = self._offered_tools
        if tools is not previous and (previous is None or tools.keys() != previous.keys()):
            schemas = [tool.schema for tool in tools.values() if not self._context.tool_policy.is_disabled(tool)]
            self._options = replace(self._options, tools=schemas)
        self._offered_tools = tools
        return self._options
