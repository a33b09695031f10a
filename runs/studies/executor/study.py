"""The executor of the `study` kind. Every stage is the built-in loop, with the instructions and tools of its duty."""

import asyncio
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from agents.config.studies import ReviewerConfig
from agents.llm.catalog import get_agent_model
from agents.llm.messages import TextMessage, escape_system_marker
from agents.runtime.journal import GracefulStop, RunOutcome
from agents.runtime.transcript import Transcript
from agents.tools.registry import Tool
from agents.tools.selection import apply_tool_config, select_tools
from runs.models import ZERO, Run, Stage
from runs.services.lifecycle import log_event
from runs.studies import deliverable, hypotheses, monitor, store
from runs.studies.delegations import AUDIT, GATE, STRATEGIZER, VALIDATION, WORK, get_duty
from runs.studies.executor import prompts
from runs.studies.executor.evaluate_tool import build_evaluate_tool
from runs.studies.executor.notebook import run_execution
from runs.studies.executor.tools import STUDY_TOOLS, TOOL_NAMES_BY_DUTY
from runs.studies.models import STUDY_KIND_NAME, Execution, Study, Verdict
from runs.studies.notebooks.nbformat import parse_notebook
from runs.worker.context.run_context import RunContext
from runs.worker.executors.base import StageResult, register_executor
from runs.worker.executors.loop import DelegationPolicy, LoopExecutor, RootPolicy
from runs.worker.executors.stage_resources import StageResources
from runs.worker.executors.stage_specs import StageSpec, build_spec, get_run_limits
from runs.worker.steps.loop_journal import StagePolicy
from runsite.lib.database.async_calls import retry_database_call

MIN_MONITOR_INTERVAL_SECONDS = 0.2
MAX_MONITOR_INTERVAL_SECONDS = 30


@register_executor(STUDY_KIND_NAME)
class StudyExecutor(LoopExecutor):
    @classmethod
    def prepare_stage(cls, run: Run, stage: Stage) -> StageSpec:
        study = Study.objects.select_related("root").get(pk=run.pk)
        study.run = run
        config = run.revision.config
        duty = get_duty(stage)
        role = prompts.get_roles(config).get(stage.input["role"]) if duty == WORK else None
        if duty == STRATEGIZER:
            goal = prompts.build_strategizer_goal(study)
            limits = get_run_limits(run)
            model_name = run.model
        else:
            goal = prompts.build_member_goal(study, stage)
            member = role or (config.validator if duty == VALIDATION else config.critic) or ReviewerConfig()
            limits = member.limits.model_dump()
            model_name = member.model or run.model
            config = config.model_copy(
                update={
                    "instructions": member.instructions,
                    "tools": member.tools,
                    "interactive": False,
                    "toolbox": config.toolbox if role else None,
                }
            )
        config = config.model_copy(
            update={
                "instructions": f"{prompts.INSTRUCTIONS_BY_DUTY[duty]}\n\n{config.instructions}".strip(),
                "evaluator": config.evaluator if role and role.evaluates else None,
                "model_function": config.model_function if model_name == config.model_function else None,
            }
        )
        tools = {name: STUDY_TOOLS[name] for name in TOOL_NAMES_BY_DUTY[duty]}
        tools |= select_tools(config, in_team=duty in (STRATEGIZER, WORK))
        return build_spec(run, stage, config, get_agent_model(config, model_name), tools, goal, limits)

    async def execute_run(self, root_spec: StageSpec) -> RunOutcome:
        async with asyncio.TaskGroup() as tasks:
            monitor_task = tasks.create_task(self._run_monitor())
            outcome = await super().execute_run(root_spec)
            monitor_task.cancel()
        await self.context.writer.write(
            partial(monitor.check_claims, subject="The answer", text=outcome.answer, key="answer")
        )
        return outcome

    async def _run_monitor(self) -> None:
        run = self.context.run
        interval = min(self.context.root_config.stall_after, run.limit_seconds) / 10
        interval = min(max(interval, MIN_MONITOR_INTERVAL_SECONDS), MAX_MONITOR_INTERVAL_SECONDS)
        while True:
            await asyncio.sleep(interval)
            if flags := await retry_database_call(monitor.list_due_flags, run.pk):
                await self.context.writer.write(partial(monitor.raise_flags, flags=flags))

    def create_policy(self, stage: Stage) -> StagePolicy:
        return StrategizerPolicy(self.context) if stage.is_root else MemberPolicy(self.context, stage)

    def has_slot(self, stage: Stage) -> bool:
        """A validator needs no slot. A gate waits for all earlier delegations, so that it sees what they record."""
        unfinished = self.context.delegations.unfinished
        duty = get_duty(stage)
        if duty == VALIDATION:
            return True
        if duty == GATE:
            return stage is unfinished[0]
        competing = [other for other in unfinished if get_duty(other) in (WORK, AUDIT)]
        return stage in competing[: self.context.root_config.slots]

    def select_tools(self, stage: Stage, spec: StageSpec, resources: StageResources) -> dict[str, Tool]:
        """The host loads all of the study's code, but a stage gets only the parts that its config has."""
        config = spec.config
        host = resources.host
        tools = dict(resources.tools)
        if host and not config.toolbox:
            for description in host.load_result["tools"]:
                tools.pop(description["name"], None)
        for name in TOOL_NAMES_BY_DUTY[get_duty(stage)]:
            tools[name] = replace(STUDY_TOOLS[name], is_internal=name != "write_deliverable")
        if host and config.evaluator:
            tools["evaluate"] = apply_tool_config(build_evaluate_tool(host, config.evaluation_timeout), config)
        return {name: apply_tool_config(tool, self.context.root_config) for name, tool in tools.items()}

    async def execute_stage(self, stage: Stage, spec: StageSpec) -> StageResult:
        """A gate first re-executes the notebook, and runs its critic only if the notebook reproduces."""
        if get_duty(stage) != GATE:
            return await super().execute_stage(stage, spec)
        execution = await self.context.writer.write(partial(_get_or_create_execution, gate=stage))
        if execution.state == Execution.State.RUNNING:
            try:
                await run_execution(execution, self.context.lease)
            except GracefulStop as cause:
                return StageResult(RunOutcome(cause.status, cause.reason))
        if execution.reason:
            review = f"The notebook does not reproduce. {execution.reason}"
            await self.context.writer.update_stage(stage, data={"passed": False, "review": review})
            return StageResult(RunOutcome("completed", answer=review))
        notebook = await asyncio.to_thread(parse_notebook, execution.notebook)
        notebook_text = escape_system_marker(notebook.format_for_model(include_sources=True))
        goal = f"{spec.goal}\n\n[Runsite] The deliverable, which has just reproduced these outputs:\n{notebook_text}"
        return await super().execute_stage(stage, replace(spec, goal=goal))

    def finish_delegation(self, run: Run, stage: Stage, state: str, answer: str, report: str) -> None:
        if run.stages.filter(pk=stage.pk).exclude(ended_at=None).exists():
            return
        super().finish_delegation(run, stage, state, answer, report)
        duty = get_duty(stage)
        decision = run.stages.values_list("data", flat=True).get(pk=stage.pk)  # A ruling or a review, if one was given.
        if duty == WORK:
            store.add_lost_rows(run)
            key = f"{stage.path}/{run.attempt}"
            monitor.check_claims(run, f"The report of {stage}", answer, key=key, stage_id=stage.pk)
            monitor.check_progress(run)
        elif duty == VALIDATION and (decision or state != Stage.State.STOPPED):
            no_ruling = hypotheses.ValidatorRuling(ruling=Verdict.Ruling.NONE, note="The validator gave no ruling.")
            hypotheses.record_verdict(run, stage.path, hypotheses.get_claim(stage), decision or no_ruling)
        elif decision:
            result = "passed" if decision["passed"] else "failed"
            log_event(run, "review", f"{stage} {result}: {decision['review']}", stage=stage.pk)


def _get_or_create_execution(run: Run, gate: Stage) -> Execution:
    """An execution that produced no notebook, because it was aborted or could not start, is replaced."""
    run.study.executions.filter(gate=gate, notebook="").delete()
    execution, _ = run.study.executions.get_or_create(gate=gate, defaults=deliverable.get_result_basis(run.study))
    return execution


def _estimate_retrospectives(context: RunContext, excluded_stage: Stage) -> Decimal:
    """Every running stage of a study may still have to write a synthesis, which is its retrospective."""
    estimators = context.stages.synthesis_estimators
    return sum((estimate_cost() for stage, estimate_cost in estimators.items() if stage != excluded_stage), ZERO)


def _flag_missing_approval(run: Run) -> None:
    """The flag is raised once in each attempt."""
    if reason := deliverable.describe_missing_approval(run.study):
        flag = monitor.Flag(f"ungated/{run.attempt}", prompts.UNAPPROVED_REMINDER.format(reason=reason))
        monitor.raise_flags(run, [flag])


class StrategizerPolicy(RootPolicy):
    @property
    def should_synthesize(self) -> bool:
        return True

    def estimate_other_syntheses(self) -> Decimal:
        return _estimate_retrospectives(self.context, self.context.stages.root)

    async def wait_for_pending_notes(self) -> bool:
        """An answer without an approved deliverable gets a reminder."""
        has_notes = await super().wait_for_pending_notes()
        if has_notes or self.context.lease.get_stop_cause():
            return has_notes
        await self.context.writer.write(_flag_missing_approval)
        return self.has_notes_from_stages()

    async def prepare_synthesis(self, transcript: Transcript, cause: GracefulStop) -> None:
        await super().prepare_synthesis(transcript, cause)
        transcript.add(TextMessage("user", prompts.RETROSPECTIVE_REQUEST))


@dataclass(frozen=True)
class MemberPolicy(DelegationPolicy):
    stage: Stage

    @property
    def should_synthesize(self) -> bool:
        return True

    def estimate_other_syntheses(self) -> Decimal:
        return _estimate_retrospectives(self.context, self.stage)

    async def prepare_synthesis(self, transcript: Transcript, cause: GracefulStop) -> None:
        transcript.add(TextMessage("user", prompts.RETROSPECTIVE_REQUEST))
