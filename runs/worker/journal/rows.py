"""The rows that a run sends to the writer, and the result that it gets back.

The field names of `StepRow`, `EventRow` and `RunTotals` are the column names in commit.sql. These classes have no
slots, because orjson serializes slotted dataclasses more slowly.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any, Literal

from runs.models import ZERO, Step
from runs.models.step_payloads import ModelStepError, ModelStepInput, ToolStepOutput

UNPRICED = Decimal("Infinity")  # The amount that a model without a price requires. It exceeds every limit.

type ConflictKind = Literal[
    "lost",  # The run's lease has passed to another worker.
    "stop",  # The run's stop flag is set.
    "inbox",  # The run's inbox has changed since the worker last read it.
    "unpriced",  # The model has no price, and a wallet has a limit.
    "insufficient",  # A wallet cannot cover the reservation.
    "held",  # A wallet can cover it once other requests have settled.
    "held_for_synthesis",  # A wallet could cover it only with other runs' synthesis holds.
]


@dataclass
class StepRow:
    """A row of `agent_steps`. `number` is 0 until the step is first committed."""

    stage_id: int
    kind: str
    name: str
    input: Any  # The types of `input` and `output` depend on `kind`: see the properties below.
    position: int | None = None
    index: int | None = None
    run_id: int = 0
    number: int = 0
    attempt: int = 0
    status: str = Step.Status.RUNNING
    output: Any = None
    summary: str = ""
    started_at: datetime = field(default_factory=partial(datetime.now, UTC))
    seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    reserved_usd: Decimal | None = None
    cost_usd: Decimal | None = None
    assumed_usd: Decimal | None = None
    card: int | None = None
    planned_by: int | None = None
    run_cost_usd: Decimal | None = None
    run_unpriced_calls: int | None = None
    emoji: str | None = None

    @property
    def model_input(self) -> ModelStepInput:
        """The input of a model or synthesis step."""
        return self.input

    @property
    def model_error(self) -> ModelStepError:
        """The output of a model or synthesis step that failed."""
        return self.output

    @property
    def tool_output(self) -> ToolStepOutput:
        """The output of a tool step. Empty until the call has ended."""
        return self.output or ToolStepOutput()


@dataclass
class EventRow:
    run: int
    offset_: int  # Added to the run's `seq` to give the event's.
    stage: int
    kind: str = "step"
    text: str = ""
    closed: int | None = None
    opened: int | None = None


@dataclass
class RunTotals:
    """The conditions of one run's commit, and its changes to the run's row."""

    run: int
    epoch: int
    old_count: int = 0  # The commit applies only if this is the run's `commit_count`.
    new_count: int = 0  # The run's `commit_count` after this commit.
    checks_stop: bool = False  # The commit applies only if the run's stop flag is not set.
    seen_version: int | None = None  # The commit applies only if the run's `inbox_version` is not above this.
    events: int = 0
    last_step: int = 0
    cards: int = 0
    cost: Decimal = ZERO
    assumed: Decimal = ZERO
    synthesis_held: Decimal = ZERO  # The run's synthesis hold after this commit, not a difference.
    unpriced_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(slots=True)
class Commit:
    """Releases the reservations in `released`, reserves `hold`, and adds `synthesis_change` to the synthesis hold."""

    totals: RunTotals
    wallets: tuple[int, int]
    released: Decimal = ZERO
    hold: Decimal = ZERO
    synthesis_change: Decimal = ZERO
    opens_unpriced_step: bool = False
    steps: list[StepRow] = field(default_factory=list)
    events: list[EventRow] = field(default_factory=list)
    artifacts: list[dict[str, object]] = field(default_factory=list)

    @property
    def needs_funds(self) -> bool:
        """False if it only settles or releases, which succeeds even in a wallet that is past its limit."""
        return bool(self.hold) or self.synthesis_change > 0 or self.opens_unpriced_step

    @property
    def ends_iteration(self) -> bool:
        """Whether it closes a tool call and opens the next model request."""
        return bool(self.steps) and self.steps[0].kind == Step.Kind.TOOL and self.steps[-1].kind != Step.Kind.TOOL


@dataclass(frozen=True, slots=True)
class CommitResult:
    """With a `refusal`, nothing of the commit was written. Without one, all of it was."""

    refusal: ConflictKind | None = None
    # The run's columns, if one of them caused the conflict.
    stop_status: str = ""
    stop_reason: str = ""
    inbox_version: int = 0
    wallet: int | None = None  # The id of the wallet that caused the conflict.


COMMITTED = CommitResult()
