"""The interface through which a loop makes its calls. The implementation handles recording, replay and limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from agents.llm.messages import ModelReply, ToolResult
from agents.runtime.transcript import Transcript
from agents.tools.registry import Tool


@dataclass(frozen=True)
class RunOutcome:
    status: Literal["completed", "stopped", "halted", "cancelled", "failed", "interrupted"]
    reason: str = ""
    answer: str = ""


class GracefulStop(Exception):
    """No new step may start, because a user stopped the run or it reached a limit.

    `partial_text` is the text that had been streamed by then.
    """

    def __init__(self, status: Literal["stopped", "halted"], reason: str, partial_text: str = "") -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.partial_text = partial_text


class BudgetExceededError(Exception):
    """A request's maximum cost exceeds what is left. The message names the budget or wallet."""

    first_failure = ""  # If the call is a retry, the error of its first try.
    failure_charge_note = ""  # What earlier failed requests were charged, if anything.

    @property
    def reason(self) -> str:
        """The reason with which a run halts."""
        if self.first_failure:
            return f"{self.first_failure} Retrying stopped, because {self}."
        return f"It reached a dollar limit: {self}. {self.failure_charge_note}".rstrip()


class Journal(Protocol):
    @property
    def should_synthesize(self) -> bool:
        """Whether a graceful stop ends with a synthesis."""

    async def request_reply(
        self, transcript: Transcript, tools: Mapping[str, Tool], halt_request: GracefulStop | None
    ) -> ModelReply:
        """Add pending notes to `transcript` and return the next reply. Raises GracefulStop or ModelRequestError.

        `halt_request` is the loop's own reason to halt. Like a limit, it applies only after the recorded steps.
        """

    async def wait_for_pending_notes(self) -> bool:
        """After an answer, wait for running delegations, and return whether the model has notes to read."""

    async def call_tools(self, tools: Mapping[str, Tool], reply: ModelReply) -> list[ToolResult]:
        """Return one result for each of the reply's calls, including those that fail or never start."""

    async def synthesize(self, transcript: Transcript, tools: Mapping[str, Tool], cause: GracefulStop) -> ModelReply:
        """Request a final reply without tool calls. Raises BudgetExceededError or ModelRequestError."""
