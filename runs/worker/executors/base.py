"""The `StageExecutor` interface, and the registry of its implementations by kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from agents.runtime.journal import GracefulStop, RunOutcome
from agents.runtime.transcript import Transcript
from agents.sandbox.host import UserCodeError
from runs.models import Run, Stage
from runs.services import stages
from runs.worker.context.run_context import RunContext
from runs.worker.executors.stage_specs import StageSpec, prepare_delegation, prepare_root
from runsite.lib.errors import InvalidRequestError

# These end a stage with an outcome. Any other exception is a bug, and fails the whole run.
STAGE_ERRORS = (UserCodeError, GracefulStop, InvalidRequestError)


class StageResult(NamedTuple):
    outcome: RunOutcome
    transcript: Transcript | None = None  # Of a built-in loop. A delegation without an answer reports from it.


class StageExecutor(ABC):
    """Executes the stages of one kind.

    The executor of the run's kind executes the root stage, and prepares, schedules and finishes every delegation. A
    delegation or an agent node is executed by the executor of its own config's kind.

    An app registers a subclass with `register_executor`, from its `executor` module, which only workers import.
    """

    def __init__(self, context: RunContext) -> None:
        self.context = context

    @classmethod
    def prepare_stage(cls, run: Run, stage: Stage) -> StageSpec:
        """Load what the root or a delegation needs. Called in a database thread."""
        return prepare_root(run, stage) if stage.is_root else prepare_delegation(run, stage)

    @abstractmethod
    async def execute_stage(self, stage: Stage, spec: StageSpec) -> StageResult:
        """Execute `stage` from its beginning, replaying its recorded steps."""

    async def execute_run(self, root_spec: StageSpec) -> RunOutcome:
        """Execute the root stage, then stop the delegations that are still running."""
        result = await self.execute_stage(self.context.stages.root, root_spec)
        await self.context.delegations.stop_all("The run ended.")
        return result.outcome

    def has_slot(self, stage: Stage) -> bool:
        """Whether the queued delegation `stage` may start."""
        return stage in self.context.delegations.unfinished[: self.context.root_config.slots]

    def finish_delegation(self, run: Run, stage: Stage, state: str, answer: str, report: str) -> None:
        """Record that `stage` has ended. Called through `FencedWriter.write`, so it must be idempotent."""
        stages.finish_delegation(run, self.context.stages.root, stage, state, answer, report)

    async def handle_stage_error(self, stage: Stage, error: Exception) -> StageResult:
        """Return the result of a stage that raised one of `STAGE_ERRORS`, and store any traceback of user code."""
        if isinstance(error, GracefulStop):
            return StageResult(RunOutcome(error.status, error.reason))
        if isinstance(error, UserCodeError):
            await self.context.writer.update_stage(stage, trace=error.trace)
        return StageResult(RunOutcome("failed", str(error)))


_executor_classes: dict[str, type[StageExecutor]] = {}


def register_executor[E: StageExecutor](kind_name: str) -> Callable[[type[E]], type[E]]:
    """Return a class decorator that registers the executor of the `RunKind` named `kind_name`."""

    def register(executor_class: type[E]) -> type[E]:
        if kind_name in _executor_classes:
            raise ValueError(f"An executor for the kind {kind_name!r} is already registered.")
        _executor_classes[kind_name] = executor_class
        return executor_class

    return register


def get_executor_class(kind_name: str) -> type[StageExecutor]:
    """`kind_name` is a `Run.kind` or a config's `kind`."""
    if kind_name not in _executor_classes:
        raise LookupError(
            f"No executor is registered for the kind {kind_name!r}. There are some for {', '.join(_executor_classes)}."
        )
    return _executor_classes[kind_name]


async def execute_agent(context: RunContext, stage: Stage, spec: StageSpec) -> StageResult:
    """Execute a delegation or an agent node with the executor of its config's kind."""
    executor = get_executor_class(spec.config.kind)(context)
    return await executor.execute_stage(stage, spec)
