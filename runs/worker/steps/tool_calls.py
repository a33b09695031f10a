"""Executing a reply's tool calls. Every call gets a step that states what happened, whether it ran or not."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from agents.config.schema import AgentConfig
from agents.llm.messages import ModelReply, ToolCall
from agents.runtime.journal import GracefulStop
from agents.tools.registry import Collaboration, Tool, ToolError, get_tool_emoji
from agents.tools.trusted_urls import UNTRUSTED_URL_REASON
from runs.models import Interrupt, Stage, Step
from runs.models.step_payloads import MAX_INLINE_RESULT_LENGTH, ToolStepOutput
from runs.services.interrupts import open_interrupt
from runs.worker.context.run_context import RunContext
from runs.worker.context.run_files import CallWorkspace
from runs.worker.journal.rows import StepRow
from runs.worker.steps.replay import StageReplay
from runs.worker.steps.tool_results import build_step_output
from runs.worker.steps.tool_timeout import apply_tool_timeout
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_count, truncate_line
from runsite.lib.json_values import offload_if_large, sanitize_text
from runsite.lib.validation import suggest_alternative

logger = logging.getLogger(__name__)

MAX_PARALLEL_CALLS = 8
OPEN_STATUSES = (Step.Status.RUNNING, Step.Status.WAITING)
UNKNOWN_OUTCOME_MESSAGE = (
    "Outcome unknown: the worker was lost during this call. It may have taken effect, and was not run again."
)
EARLIER_EDIT_MESSAGE = "A reviewer edited these arguments in an earlier attempt."


@dataclass(slots=True)
class CallJob:
    """One call of a reply, with its step. The step has no number until it is first committed."""

    call: ToolCall
    tool: Tool | None  # None if the model named a tool that does not exist.
    step: StepRow
    arguments: Any  # The call's, unless a reviewer edited them.
    is_over_limit: bool
    earlier_edit: Interrupt | None = None  # An earlier attempt's approval of this call, if a reviewer edited it.

    @property
    def is_open(self) -> bool:
        return self.step.status in OPEN_STATUSES

    @property
    def has_side_effects(self) -> bool:
        return self.tool is not None and not self.tool.read_only and not self.tool.waits

    def add_edits(self, output: ToolStepOutput) -> None:
        if self.arguments != self.call.arguments:
            output["edited_arguments"] = self.arguments
            output["asked_with"] = self.call.arguments


@dataclass(slots=True)
class ToolCallCounter:
    limit: int
    used: int = 0


class ToolExecutor:
    """Executes or replays the tool calls of `stage`, and counts them in `counter`.

    `create_collaboration` returns the `Collaboration` for a call's step.
    """

    def __init__(
        self,
        stage: Stage,
        config: AgentConfig,
        counter: ToolCallCounter,
        context: RunContext,
        replay: StageReplay,
        create_collaboration: Callable[[StepRow], Collaboration],
    ) -> None:
        self._stage = stage
        self._config = config
        self.counter = counter
        self._context = context
        self._recorder = context.recorder
        self._lease = context.lease
        self._inbox = context.inbox
        self._tool_policy = context.tool_policy
        self._replay = replay
        self._create_collaboration = create_collaboration

    async def execute_calls(self, tools: Mapping[str, Tool], reply: ModelReply, position: int) -> list[StepRow]:
        """Return a closed step for each of the calls in `reply`, which is at `position` in the stage."""
        jobs = [
            self._create_job(tools.get(call.name), call, position, index, reply.step)
            for index, call in enumerate(reply.calls)
        ]
        while open_jobs := [job for job in jobs if job.is_open]:
            await self._request_approvals(open_jobs)  # In every iteration, because the project's rules may change.
            group = self._select_next_group(open_jobs)
            if not group:
                await self._context.activity.wait_until(partial(self._select_next_group, open_jobs))
                continue
            only_resumes_waits = all(job.tool and job.tool.waits and job.step.number for job in group)
            if not only_resumes_waits:
                await self._context.wait_if_draining()
            await self._run_group(await self._open_group(group), tools)
        if not all(job.step.number for job in jobs):
            await self._recorder.flush()  # This numbers the skipped calls, which the next request refers to.
        return [job.step for job in jobs]

    def _create_job(self, tool: Tool | None, call: ToolCall, position: int, index: int, planned_by: int) -> CallJob:
        self.counter.used += 1
        step = self._replay.take_tool_step(position, index, tool) or StepRow(
            self._stage.pk, Step.Kind.TOOL, call.name, call.arguments, position, index, planned_by=planned_by or None
        )
        step.emoji = tool.emoji if tool and tool.emoji != get_tool_emoji(call.name) else None
        job = CallJob(call, tool, step, step.input, self.counter.used > self.counter.limit)
        superseded = self._replay.superseded.get((position, index))
        approval = self._inbox.interrupts.get(superseded.number) if superseded else None
        if approval and approval.edited_arguments is not None:
            job.earlier_edit = approval
            job.arguments = approval.edited_arguments
            step.input = approval.edited_arguments
        return job

    async def _request_approvals(self, jobs: list[CallJob]) -> None:
        """Request all of a reply's approvals at once, so that they can be decided in any order."""
        for job in jobs:
            if not job.step.number and await self._needs_approval(job) and not self._lease.get_stop_cause():
                self._recorder.close_step(job.step, Step.Status.WAITING, None, "")
        for job in jobs:
            if job.step.status == Step.Status.WAITING and job.step.number not in self._inbox.interrupts:
                await self._open_approval(job)

    async def _open_approval(self, job: CallJob) -> None:
        await self._recorder.flush()  # This numbers the step.
        tool = job.tool
        fields: dict[str, Any] = {
            "kind": Interrupt.Kind.APPROVAL,
            "stage": self._stage,
            "tool": job.call.name,
            "arguments": job.call.arguments,
            "text": "" if tool and self._tool_policy.requires_approval(tool) else UNTRUSTED_URL_REASON,
            "schema": tool.parameters if tool and isinstance(tool.parameters, dict) else None,
        }
        if job.arguments != job.call.arguments:
            fields["edited_arguments"] = job.arguments
            fields["editors"] = job.earlier_edit.editors if job.earlier_edit else []
            fields["text"] = EARLIER_EDIT_MESSAGE
        await self._context.writer.write(
            partial(open_interrupt, step=job.step.number, seconds=self._config.approval_timeout, **fields)
        )

    async def _needs_approval(self, job: CallJob) -> bool:
        """False also for a call that would fail even if it were approved."""
        tool = job.tool
        policy = self._tool_policy
        if tool is None or job.is_over_limit:
            return False
        may_leak_attachments = self._context.attachments and tool.capabilities.fetches_url
        if not (policy.requires_approval(tool) or may_leak_attachments or job.earlier_edit):
            return False
        if policy.is_disabled(tool):
            return False
        try:
            await offload_if_large(tool.validate, job.arguments)
        except ToolError:
            return False
        if job.earlier_edit or policy.requires_approval(tool):
            return True
        return str(job.arguments.get("url")) not in policy.trusted_urls

    def _select_next_group(self, open_jobs: list[CallJob]) -> list[CallJob]:
        """Return the calls to run next: adjacent calls without side effects, or one call that has them.

        A call with a pending approval blocks later calls, except those that have been decided or started.
        """
        group: list[CallJob] = []
        is_blocked = False
        for job in open_jobs:
            has_approval = job.step.status == Step.Status.WAITING
            if has_approval and self._inbox.interrupts[job.step.number].pending and not self._lease.get_stop_cause():
                is_blocked = True
            elif has_approval or not is_blocked or job.step.number:
                is_full = len(group) >= MAX_PARALLEL_CALLS and not (job.tool and job.tool.waits)
                if group and (is_full or job.has_side_effects or group[-1].has_side_effects):
                    break
                group.append(job)
        return group

    async def _open_group(self, group: list[CallJob]) -> list[CallJob]:
        """Commit the intents of the calls that may start, close the others, and return the calls to run."""
        cause = self._lease.get_stop_cause()
        starting = []
        for job in group:
            approval = self._inbox.interrupts[job.step.number] if job.step.status == Step.Status.WAITING else None
            if job.step.number and not approval:  # It was in flight when the run last left a worker.
                if not job.tool or not job.tool.repeatable or (cause and not job.tool.waits):
                    self._close_with_error(job, Step.Status.UNKNOWN, UNKNOWN_OUTCOME_MESSAGE)
            elif approval and approval.status == Interrupt.Status.DENIED and approval.cause != Interrupt.Cause.ENDING:
                self._close_with_error(job, Step.Status.DENIED, approval.outcome)
            elif cause:
                self._skip_call(job, cause.reason)
            elif approval and approval.status != Interrupt.Status.APPROVED:
                self._skip_call(job, approval.reply)
            elif job.is_over_limit:
                self._skip_call(job, f"The run reached its limit of {format_count(self.counter.limit, 'tool call')}.")
            else:
                if approval:
                    job.arguments = approval.proposed
                    job.step.input = job.arguments
                starting.append(job)
        if starting:
            steps = [job.step for job in starting]
            # An inbox change may be a new tool rule, under which a call that has no approval needs one.
            inbox_version = None if any(step.number for step in steps) else self._inbox.version
            result = await self._recorder.open_steps(steps, seen_version=inbox_version)
            if result.refusal == "inbox":
                await self._inbox.refresh()
                return []
            if result.refusal:
                for job in starting:
                    self._skip_call(job, result.stop_reason)
        return [job for job in group if job.is_open]

    async def _run_group(self, jobs: list[CallJob], tools: Mapping[str, Tool]) -> None:
        async def run_branch(job: CallJob) -> None:
            await self._run_call(job, tools)
            # The last call to end continues as the stage's branch, and its result is committed with the next intent.
            if any(other.is_open for other in jobs):
                await self._recorder.flush()
                self._context.activity.remove_branch()

        if len(jobs) == 1:
            await self._run_call(jobs[0], tools)
        elif jobs:
            self._context.activity.add_branches(len(jobs) - 1)
            async with asyncio.TaskGroup() as tasks:
                for job in jobs:
                    tasks.create_task(run_branch(job))

    async def _run_call(self, job: CallJob, tools: Mapping[str, Tool]) -> None:
        tool = job.tool
        step = job.step
        context = self._context
        if tool is None:
            message = f"There is no tool named {job.call.name}. {suggest_alternative(job.call.name, tools)}"
            self._close_with_error(job, Step.Status.FAILED, message)
            return
        if self._tool_policy.is_disabled(tool):
            self._close_with_error(job, Step.Status.DENIED, f"This project has turned {tool.name} off.")
            return
        idempotency_key = f"{context.run.ref}/{self._stage.path or 'root'}/{step.position}.{step.index}"
        workspace = CallWorkspace(context.files, idempotency_key, self._create_collaboration(step))
        try:
            async with nullcontext() if tool.waits else apply_tool_timeout(self._lease, tool.timeout_seconds):
                return_value = await tool.call(job.arguments, workspace)
            output, summary = await build_step_output(return_value, workspace)
            self._claim_file_names(workspace)
        except GracefulStop as cause:
            self._close_with_error(job, Step.Status.CANCELLED, f"Cut off. {cause.reason} {cause.partial_text}")
        except TimeoutError:
            if cancel_cause := self._lease.get_cancel_cause():
                self._close_with_error(job, Step.Status.CANCELLED, f"Cut off. {cancel_cause.reason}")
            else:
                message = f"It took longer than {tool.timeout_seconds:g} s, and was ended."
                self._close_with_error(job, Step.Status.FAILED, message)
        except ToolError as error:
            self._close_with_error(job, Step.Status.FAILED, str(error), error.trace, error.summary)
        except InvalidRequestError as error:
            self._close_with_error(job, Step.Status.FAILED, str(error))
        except Exception as error:
            logger.exception("Tool %s failed in run %s", job.call.name, context.run)
            self._close_with_error(job, Step.Status.FAILED, f"{type(error).__name__}: {error}")
        else:
            context.files.current |= {file.name: file for _, file in workspace.written}
            self._tool_policy.trusted_urls.add_result(tool.name, output)
            job.add_edits(output)
            self._recorder.close_step(step, Step.Status.COMPLETED, output, summary, workspace.written)

    def _claim_file_names(self, workspace: CallWorkspace) -> None:
        """Raise ToolError if the call would overwrite a file of a concurrent delegation."""
        files = self._context.files
        for _, file in workspace.written:
            writer = files.writers.get(file.name, self._stage)
            if _is_concurrent_delegation(writer, self._stage) and files.current[file.name] != file:
                raise ToolError(f"{writer} has just written {file.name}, so yours was not saved. Use another name.")
        files.writers |= {file.name: self._stage for _, file in workspace.written}

    def _skip_call(self, job: CallJob, reason: str) -> None:
        self._close_with_error(job, Step.Status.SKIPPED, f"Not started. {reason}")

    def _close_with_error(self, job: CallJob, status: str, message: str, trace: str = "", summary: str = "") -> None:
        """The model receives `message`. The card shows `summary`, which defaults to it."""
        message = sanitize_text(message[:MAX_INLINE_RESULT_LENGTH]).strip()
        output: ToolStepOutput = {"error": message}
        if trace:
            output["traceback"] = trace
        job.add_edits(output)
        self._recorder.close_step(job.step, status, output, truncate_line(summary or message))


def _is_concurrent_delegation(writer: Stage, stage: Stage) -> bool:
    """Whether both are delegations, and `writer` had not ended when `stage` was queued."""
    if writer == stage or not (writer.is_delegation and stage.is_delegation):
        return False
    return not (writer.ended_at and stage.queued_at and writer.ended_at <= stage.queued_at)
