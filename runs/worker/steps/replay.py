"""Replaying a stage: execution starts from the beginning, and recorded steps return their recorded results."""

from collections.abc import Iterable
from dataclasses import fields

from django.db.models import QuerySet

from agents.llm.messages import ModelReply
from agents.runtime.journal import GracefulStop
from agents.runtime.transcript import Transcript
from agents.tools.registry import Tool
from runs.models import Step
from runs.worker.context.inbox import RunInbox
from runs.worker.journal.rows import StepRow


def load_step_rows(steps: QuerySet[Step]) -> list[StepRow]:
    columns = [field.name for field in fields(StepRow)]
    return [StepRow(*row) for row in steps.order_by("number").values_list(*columns)]


class StageReplay:
    """Looks up a stage's recorded `steps` by position, each at most once. `attempt` is the run's current attempt."""

    def __init__(self, steps: Iterable[StepRow], attempt: int) -> None:
        self._attempt = attempt
        self._requests: dict[int | None, list[StepRow]] = {}  # With retries, by position. A synthesis has None.
        self._tool_steps: dict[tuple[int | None, int | None], StepRow] = {}  # By position and index.
        self._last_answered_position = 0
        self.superseded: dict[tuple[int, int], StepRow] = {}  # Earlier attempts' calls that this attempt repeats.
        self.continued_at = 0  # The last position that an earlier attempt reached.
        for step in steps:
            if step.kind == Step.Kind.TOOL:
                self._tool_steps[step.position, step.index] = step
            elif step.kind == Step.Kind.MODEL or step.attempt == attempt:
                self._requests.setdefault(step.position, []).append(step)
            if step.kind == Step.Kind.MODEL and self._has_reusable_reply(step):
                self._last_answered_position = step.position or 0
                if step.attempt != attempt:
                    self.continued_at = self._last_answered_position

    def _has_reusable_reply(self, step: StepRow) -> bool:
        """An answer that was truncated at the output cap ended its attempt, so a later attempt requests it again."""
        if step.status != Step.Status.COMPLETED:
            return False
        reply = ModelReply.from_json(step.output, step.number)
        return not (reply.cut_short and not reply.calls and step.attempt < self._attempt)

    def take_reply(self, position: int | None, transcript: Transcript, inbox: RunInbox) -> ModelReply | None:
        """Return the reply recorded at `position`, if any. Its notes and shortenings are applied to `transcript`."""
        steps = self._requests.pop(position, None)
        if not steps:
            return None
        for step in steps:
            for _ in range(step.model_input.get("shortened", 0) - transcript.shorten_count):
                transcript.shorten()
            if position:
                inbox.add_to_transcript(step.model_input.get("notes", ()), transcript)
        step = steps[-1]
        if not self._has_reusable_reply(step):
            return None
        if step.input_tokens and step.output_tokens:
            transcript.set_measured_tokens(step.input_tokens + step.output_tokens)
        return ModelReply.from_json(step.output, step.number)

    def has_request_after(self, position: int) -> bool:
        return position + 1 in self._requests

    def take_tool_step(self, position: int, index: int, tool: Tool | None) -> StepRow | None:
        """Return the recorded call, unless the end of an earlier attempt aborted it and it is safe to repeat."""
        step = self._tool_steps.pop((position, index), None)
        if step and step.attempt < self._attempt and position >= self._last_answered_position:
            was_aborted = step.status in (Step.Status.CANCELLED, Step.Status.UNKNOWN)
            if step.status == Step.Status.SKIPPED or (was_aborted and tool is not None and tool.repeatable):
                self.superseded[position, index] = step
                return None
        return step

    def get_recorded_stop(self) -> GracefulStop | None:
        """If this attempt has begun a synthesis, return the cause that the synthesis recorded."""
        if None not in self._requests:
            return None
        cause = self._requests[None][0].model_input["cause"]
        return GracefulStop(cause["status"], cause["reason"])
