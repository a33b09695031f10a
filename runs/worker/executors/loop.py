"""The executor of the `loop` kind: the built-in agent loop, as a root stage or a delegation."""

from contextlib import AsyncExitStack
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from agents.config.kinds import AgentKind
from agents.llm.client import ModelRequestOptions
from agents.llm.messages import TextMessage, escape_system_marker
from agents.runtime.journal import GracefulStop
from agents.runtime.loop import run_loop
from agents.runtime.transcript import Transcript
from agents.tools.registry import Tool
from agents.tools.selection import restrict_tools_for_copy
from runs.models import ZERO, Run, Stage
from runs.models.runs import FIRST_UNORDERED_POSITION
from runs.services.kinds import LOOP
from runs.worker.context.run_context import RunContext
from runs.worker.executors.base import STAGE_ERRORS, StageExecutor, StageResult, register_executor
from runs.worker.executors.collaboration import create_tool_executor
from runs.worker.executors.python.toolbox import ToolboxEndpoint
from runs.worker.executors.stage_resources import StageResources, acquire_resources
from runs.worker.executors.stage_specs import StageSpec, prepare_delegation, prepare_root
from runs.worker.steps.attachments import build_goal_message
from runs.worker.steps.loop_journal import LoopJournal, StagePolicy
from runs.worker.steps.model_requests import ModelRequester
from runs.worker.steps.replay import StageReplay
from runs.worker.steps.tool_calls import ToolCallCounter


@register_executor(LOOP.name)
class LoopExecutor(StageExecutor):
    @classmethod
    def prepare_stage(cls, run: Run, stage: Stage) -> StageSpec:
        """The root's config may be of another kind: a chat with a study and an Ask why turn are loops too."""
        if stage.is_root:
            return prepare_root(run, stage, {"kind": AgentKind.LOOP, "evaluator": None})
        return prepare_delegation(run, stage)

    def create_policy(self, stage: Stage) -> StagePolicy:
        return RootPolicy(self.context) if stage.is_root else DelegationPolicy(self.context)

    def select_tools(self, stage: Stage, spec: StageSpec, resources: StageResources) -> dict[str, Tool]:
        """Return the loop's tools, apart from those that it needs to read attachments."""
        return resources.tools

    async def execute_stage(self, stage: Stage, spec: StageSpec) -> StageResult:
        context = self.context
        context.tool_policy.trusted_urls.add_text(spec.config.instructions)
        async with AsyncExitStack() as exit_stack:
            try:
                resources = await acquire_resources(spec, context, exit_stack)
                transcript, tools = await self._build_transcript_and_tools(stage, spec, resources)
                journal = self._create_journal(stage, spec, resources)
            except STAGE_ERRORS as error:
                return await self.handle_stage_error(stage, error)
            if resources.host:
                exit_stack.callback(ToolboxEndpoint(context, stage, spec, resources).close)
            estimators = context.stages.synthesis_estimators
            estimators[stage] = partial(journal.estimate_synthesis_cost, transcript)
            exit_stack.callback(estimators.pop, stage)
            if stage.is_root:
                for delegation in context.stages.list_delegations():  # Resume those that had not ended.
                    context.delegations.start(delegation)
            return StageResult(await run_loop(journal, transcript, tools), transcript)

    async def _build_transcript_and_tools(
        self, stage: Stage, spec: StageSpec, resources: StageResources
    ) -> tuple[Transcript, dict[str, Tool]]:
        assert spec.model
        tools = self.select_tools(stage, spec, resources)
        goal, readers = await build_goal_message(spec.goal, self.context.attachments, self.context.files, spec.model)
        tools = tools | {name: tool for name, tool in readers.items() if name not in tools}
        if "copy" in stage.input:
            tools = restrict_tools_for_copy(tools)
        return Transcript(spec.history, goal), tools

    def _create_journal(self, stage: Stage, spec: StageSpec, resources: StageResources) -> LoopJournal:
        assert spec.model
        context = self.context
        steps = context.stages.recorded_steps.pop(stage.pk, ())
        # The unordered steps are model requests from the stage's hosted tools, which are not replayed.
        ordered_steps = (step for step in steps if (step.position or 0) < FIRST_UNORDERED_POSITION)
        replay = StageReplay(ordered_steps, context.run.attempt)
        connection = resources.resolve_connection(spec.model, spec.connection)
        return LoopJournal(
            context,
            self.create_policy(stage),
            ModelRequestOptions(spec.model.max_output_tokens, spec.config.instructions),
            spec.max_steps,
            ModelRequester(connection, stage, context, [stage.pk]),
            create_tool_executor(context, stage, spec.config, ToolCallCounter(spec.max_tool_calls), replay),
            replay,
        )


@dataclass(frozen=True)
class RootPolicy:
    """The `StagePolicy` of a root stage, which waits for its delegations and writes the run's synthesis."""

    context: RunContext

    @property
    def should_synthesize(self) -> bool:
        return self.context.run.mode == Run.Mode.AGENT

    def estimate_other_syntheses(self) -> Decimal:
        return ZERO

    def has_notes_from_stages(self) -> bool:
        return bool(self.context.inbox.list_unread_notes(self.context.stages.root.pk, include_users=False))

    async def wait_for_pending_notes(self) -> bool:
        context = self.context
        if len(context.stages.by_path) == 1:
            return False
        await context.activity.wait_until(lambda: self.has_notes_from_stages() or not context.delegations.unfinished)
        if self.has_notes_from_stages():
            return True
        # A stopped delegation sends no report, so the loop must continue into its graceful stop.
        has_stopped_delegation = any(stage.state == Stage.State.STOPPED for stage in context.stages.list_delegations())
        return has_stopped_delegation and context.lease.get_stop_cause() is not None

    async def prepare_synthesis(self, transcript: Transcript, cause: GracefulStop) -> None:
        await self.context.delegations.stop_all(cause.reason)
        for stage in self.context.stages.list_delegations():
            if stage.input["background"] and stage.state == Stage.State.STOPPED:
                text = f"[Runsite] What the agent {stage} had got to:\n{escape_system_marker(stage.report)}"
                transcript.add(TextMessage("user", text))


@dataclass(frozen=True)
class DelegationPolicy:
    """The `StagePolicy` of a delegation or an agent node."""

    context: RunContext

    @property
    def should_synthesize(self) -> bool:
        """Only at one of its own limits. When the whole run stops, the root writes the only synthesis."""
        return not self.context.lease.get_stop_cause()

    def estimate_other_syntheses(self) -> Decimal:
        stages = self.context.stages
        estimate_cost = stages.synthesis_estimators.get(stages.root)
        return estimate_cost() if estimate_cost else ZERO

    async def wait_for_pending_notes(self) -> bool:
        return False

    async def prepare_synthesis(self, transcript: Transcript, cause: GracefulStop) -> None:
        """It has no delegations to wait for."""
