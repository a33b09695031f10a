"""The built-in agent loop: request a reply, run its tool calls, and repeat until the model answers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NoReturn

from agents.llm.client import ModelRequestError
from agents.llm.messages import TextMessage, ToolResult
from agents.runtime.journal import BudgetExceededError, GracefulStop, Journal, RunOutcome
from agents.runtime.transcript import Transcript
from agents.tools.capabilities import get_capabilities
from agents.tools.registry import Tool, ToolError
from agents.tools.selection import get_file_reader

REPEATS_BEFORE_WARNING = 5
REPEATS_BEFORE_HALT = 6
REPEAT_WARNING = (
    "[Runsite] You have made the same call five times running, and it gave the same result each time. "
    "Do something different, or answer with what you have. If you repeat it again, the run is halted."
)
SYNTHESIS_PROMPT = (
    "[Runsite] The run is ending now. {reason} You cannot call any more tools. "
    "Give your best final answer to the goal from what you have seen, and say what is left undone."
)


async def run_loop(journal: Journal, transcript: Transcript, tools: Mapping[str, Tool]) -> RunOutcome:
    repetitions = RepetitionDetector()
    # The model needs the file reader once a large result is saved as a file. The tool list is part of the prefix that
    # providers cache and bind thinking to, so it must not grow mid-run: the reader is offered from the start, disabled.
    file_reader = get_file_reader()
    is_reader_implicit = bool(tools) and file_reader.name not in tools
    if is_reader_implicit:
        tools = {**tools, file_reader.name: replace(file_reader, function=_reject_read)}
    try:
        while True:
            reply = await journal.request_reply(transcript, tools, repetitions.get_halt_request())
            if not reply.calls and not await journal.wait_for_pending_notes():
                break
            results = await journal.call_tools(tools, reply)
            repetitions.record(results)
            transcript.add(reply, *results)
            if repetitions.should_warn:
                transcript.add(TextMessage("user", REPEAT_WARNING))
            if is_reader_implicit and any(result.spilled for result in results):
                tools = {**tools, file_reader.name: file_reader}
    except GracefulStop as stop:
        if journal.should_synthesize:
            return await _synthesize_answer(journal, transcript, tools, stop)
        return RunOutcome(stop.status, stop.reason, stop.partial_text)
    except ModelRequestError as error:
        return RunOutcome("failed", str(error))
    if reply.cut_short:
        return RunOutcome("halted", "The answer was cut off at the model's output cap.", reply.text)
    return RunOutcome("completed", answer=reply.text)


async def _reject_read(**arguments: object) -> NoReturn:
    """An agent that does not list `artifact_read` may use it only after a large result has been saved as a file."""
    raise ToolError("No result has been saved as a file in this run, so there is nothing to read.")


async def _synthesize_answer(
    journal: Journal, transcript: Transcript, tools: Mapping[str, Tool], stop: GracefulStop
) -> RunOutcome:
    if not transcript.has_results:
        return RunOutcome(stop.status, f"{stop.reason} There is no answer, because it had not taken a step yet.")
    transcript.add(TextMessage("user", SYNTHESIS_PROMPT.format(reason=stop.reason)))
    try:
        reply = await journal.synthesize(transcript, tools, stop)
    except BudgetExceededError as error:
        failure_note = f" Then the synthesis failed. {error.first_failure}" if error.first_failure else ""
        return RunOutcome(stop.status, f"{stop.reason}{failure_note} There is no answer, because {error}.")
    except ModelRequestError as error:
        return RunOutcome("failed", f"{stop.reason} Then the synthesis of an answer failed. {error}")
    return RunOutcome(stop.status, stop.reason, reply.text)


class RepetitionDetector:
    """Counts consecutive replies whose calls had the same arguments and results."""

    def __init__(self) -> None:
        self._previous_signature: list[tuple[object, ...]] = []
        self._count = 0

    def record(self, results: list[ToolResult]) -> None:
        # A call that waits for notes always has the same result, because the notes arrive as separate messages.
        signature: list[tuple[object, ...]] = [
            (result.call.name, result.call.arguments, result.text)
            for result in results
            if not get_capabilities(result.call.name).waits_for_notes
        ]
        is_repeat = bool(signature) and signature == self._previous_signature
        self._count = self._count + 1 if is_repeat else 1
        self._previous_signature = signature

    @property
    def should_warn(self) -> bool:
        return self._count == REPEATS_BEFORE_WARNING

    def get_halt_request(self) -> GracefulStop | None:
        if self._count < REPEATS_BEFORE_HALT:
            return None
        return GracefulStop("halted", f"The same call gave the same result {self._count} times running.")
