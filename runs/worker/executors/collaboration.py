"""How a tool call reaches users and other stages: interrupts, delegations, notes and memories."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from agents.config.schema import AgentConfig
from agents.runtime.journal import GracefulStop
from agents.tools.builtin import memories
from agents.tools.registry import ToolError
from runs.models import Interrupt, Run, Stage
from runs.models.stages import build_delegation_path
from runs.services.interrupts import open_interrupt
from runs.services.notes import add_note
from runs.services.stages import get_or_create_delegation
from runs.worker.context.run_context import RunContext
from runs.worker.journal.rows import StepRow
from runs.worker.steps.replay import StageReplay
from runs.worker.steps.tool_calls import ToolCallCounter, ToolExecutor
from runsite.lib.database.async_calls import retry_database_call
from runsite.lib.formatting import format_count, format_duration
from runsite.lib.validation import suggest_alternative


@dataclass(slots=True)
class CallCollaboration:
    """The `Collaboration` of the call that is `step`, in `stage`. Each method is idempotent for that call."""

    context: RunContext
    stage: Stage
    config: AgentConfig
    step: StepRow

    @property
    def call_key(self) -> str:
        """Identifies the call in its stage on every replay. It is also the path of a delegation that it creates."""
        return build_delegation_path(self.step.position, self.step.index)

    async def ask_person(self, question: str) -> tuple[str, str] | None:
        max_questions = self.config.max_questions

        def open_question(run: Run) -> None:
            questions = run.interrupts.filter(stage=self.stage, kind=Interrupt.Kind.QUESTION)
            earlier = questions.exclude(cause=Interrupt.Cause.ENDING).exclude(step=self.step.number)
            if earlier.count() >= max_questions:
                raise ToolError(f"You may ask only {format_count(max_questions, 'question')}. Use your own judgment.")
            self._open_interrupt(run, Interrupt.Kind.QUESTION, question, self.config.question_timeout)

        interrupt = await self._wait_for_interrupt(open_question)
        return (str(interrupt.user), interrupt.reply) if interrupt.status == Interrupt.Status.ANSWERED else None

    async def wait_for(self, event: str | None, seconds: float) -> Any:
        kind = Interrupt.Kind.EVENT if event else Interrupt.Kind.TIMER
        interrupt = await self._wait_for_interrupt(
            partial(self._open_interrupt, kind=kind, text=event or "", seconds=seconds)
        )
        if not event:
            return None
        if interrupt.status != Interrupt.Status.ANSWERED:
            raise ToolError(f"The event {event} did not come within {format_duration(seconds)}.")
        return orjson.loads(interrupt.reply)

    def _open_interrupt(self, run: Run, kind: Interrupt.Kind, text: str, seconds: float) -> None:
        open_interrupt(run, self.step.number, seconds, kind=kind, stage=self.stage, tool=self.step.name, text=text)

    async def _wait_for_interrupt(self, create_interrupt: Callable[[Run], None]) -> Interrupt:
        """Return this call's interrupt once it is answered or has timed out. Raises GracefulStop if the run stops."""
        context = self.context
        number = self.step.number
        if number not in context.inbox.interrupts:
            await context.writer.write(create_interrupt)
        await context.activity.wait_until(
            lambda: not context.inbox.interrupts[number].pending or context.lease.get_stop_cause()
        )
        interrupt = context.inbox.interrupts[number]
        if interrupt.pending or interrupt.cause == Interrupt.Cause.ENDING:
            raise context.lease.get_stop_cause() or GracefulStop("stopped", interrupt.reply)
        return interrupt

    async def delegate(self, agent: str, task: str, wait: bool) -> str:
        create_stage = partial(
            get_or_create_delegation,
            root=self.context.stages.root,
            path=self.call_key,
            agent_name=agent,
            task=task,
            background=not wait,
        )
        return await self.run_delegation(create_stage, wait)

    async def start_delegation(self, create_stage: Callable[[Run], Stage]) -> Stage:
        """Start this call's delegation. If it is new, `create_stage` is called under the run's lock."""
        context = self.context
        async with context.delegations.creation_lock:
            stage = context.stages.by_path.get(self.call_key) or await context.writer.write(create_stage)
            return context.delegations.start(stage)

    async def run_delegation(self, create_stage: Callable[[Run], Stage], wait: bool) -> str:
        """Start this call's delegation and return the call's result, which with `wait` is the delegation's report."""
        stage = await self.start_delegation(create_stage)
        if not wait:
            return f"{stage} has the task. Its report will come as a message, which check_in waits for."
        await self.context.activity.wait_until(lambda: stage.report)
        if stage.state == Stage.State.STOPPED:
            raise GracefulStop("stopped", f"{stage} had not finished.", stage.report)
        if stage.state == Stage.State.FAILED:
            raise ToolError(f"{stage} failed. {stage.report}")
        return stage.report

    async def send_message(self, to: str, text: str) -> None:
        stages = self.context.stages.by_path.values()
        recipients = {stage.name: stage for stage in stages if stage != self.stage and not stage.is_scope}
        if to not in recipients:
            raise ToolError(f"This run has no other agent named {to}. {suggest_alternative(to, recipients)}")
        recipient = recipients[to]
        key = f"{self.stage.path}/{self.call_key}"

        def send_note(run: Run) -> None:
            has_ended = run.stages.filter(pk=recipient.pk).exclude(ended_at=None).exists()
            if has_ended and not run.notes.filter(key=key).exists():
                raise ToolError(f"{to} has finished, so it would not read a message.")
            add_note(run, recipient, text, sender=self.stage, key=key)

        await self.context.writer.write(send_note)

    async def check_in(self) -> bool:
        """Wait for a note, and return whether there is one. There is none if no stage could send one."""
        context = self.context
        checking_in = context.delegations.checking_in

        def has_notes() -> bool:
            return bool(context.inbox.list_unread_notes(self.stage.pk))

        checking_in.append(self.stage)
        await context.activity.wait_until(
            lambda: has_notes() or self.stage not in checking_in or context.lease.get_stop_cause()
        )
        if self.stage in checking_in:
            checking_in.remove(self.stage)
        if has_notes():
            return True
        if cause := context.lease.get_stop_cause():
            raise cause
        return False

    async def remember(self, key: str, text: str | None) -> None:
        await self.context.writer.write(
            lambda run: memories.set_memory(run.owner_id, self.stage.revision.agent_id, key, text)
        )

    async def recall(self) -> dict[str, str]:
        return await retry_database_call(memories.get_memories, self.context.run.owner_id, self.stage.revision.agent_id)


def create_tool_executor(
    context: RunContext, stage: Stage, config: AgentConfig, counter: ToolCallCounter, replay: StageReplay
) -> ToolExecutor:
    """Return a tool executor that gives each call a `CallCollaboration`."""
    return ToolExecutor(stage, config, counter, context, replay, partial(CallCollaboration, context, stage, config))
