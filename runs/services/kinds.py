"""The registry of run kinds. Code asks a run's kind what it needs to know, and never compares `Run.kind` itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar
from zipfile import ZipFile

from agents.config.sections import Limits
from agents.models import Revision
from runs.models import Run, Stage


class CheckStatus(StrEnum):
    """In the order in which the start dialog lists them."""

    BLOCKED = "blocked"
    PASSED = "pass"
    NEEDS_REVIEW = "your call"


@dataclass(frozen=True)
class PreflightCheck:
    """One line of the start dialog."""

    name: str
    status: CheckStatus
    message: str

    @property
    def icon(self) -> str:
        return {CheckStatus.PASSED: "passed", CheckStatus.BLOCKED: "failed"}.get(self.status, "unknown")


class RunKind:
    """What differs between kinds of run. A feature package subclasses it and calls `register_kind`.

    Every kind also needs a `StageExecutor`, which is registered separately because only workers import it.
    """

    name: ClassVar[str]

    requests_models = True
    default_limits = Limits()  # These override the defaults of the run's mode.
    # Multiples of the time limit: where the run is stopped, where it is killed, and what the header's bar marks.
    stop_factor = 1.0
    kill_factor = 1.5
    time_marks: tuple[float, ...] = (1,)

    has_nodes = False  # The root's children are workflow nodes.
    root_is_loop = False  # The root stage is the built-in loop, on the run's model.
    root_is_code = False  # The root stage is users' code, which streams the answer and gets tool results as JSON.
    has_output = True  # Its page shows the last lines that code has logged.
    can_rerun = True
    fork_refusal = ""  # Why it cannot be forked at a card. Empty if it can.

    prefers_agent_mode = False  # The composer selects Agent Mode for it, although it has code.
    root_label = ""  # What pages call the root stage, if not by the agent's name.
    stop_description = "The call in flight finishes, then it answers from what it has seen."
    stopped_report_heading = "Report"  # The heading above the report of a stage that was stopped.

    tabs: tuple[str, ...] = ("overview", "timeline", "logs", "setup")
    log_sources: tuple[str, ...] = ("watchdog",)  # Kinds of event that have their own log in the Logs tab.

    def get_default_goal(self, revision: Revision) -> str:
        """Return the goal of a run that is started without one, or an empty string if a goal is required."""
        return ""

    def list_checks(self, revision: Revision) -> Iterable[PreflightCheck]:
        """Return more checks for the start dialog."""
        return ()

    def initialize_run(self, run: Run, root: Stage) -> None:
        """Called in the transaction that starts the run. Raise to refuse the start."""

    def finalize_run(self, run: Run) -> None:
        """Called in the transaction that ends the run, before its open stages are closed."""

    def get_header_context(self, run: Run) -> dict[str, Any]:
        """Return more template context for the run's header."""
        return {}

    def select_spans(self, run: Run, spans: list[Any]) -> list[Any]:
        """Return those of the stages' `spans` that the Timeline tab shows."""
        return spans

    def get_stage_context(self, run: Run, stage: Stage) -> dict[str, Any]:
        """Return more template context for `stage` in the inspector. `extra_template` names a template to include."""
        return {}

    def write_export(self, run: Run, archive: ZipFile) -> None:
        """Add files to the run's export."""


class LoopKind(RunKind):
    name = "loop"
    root_is_loop = True
    has_output = False


class PythonKind(RunKind):
    name = "python"
    root_is_code = True


_kinds: dict[str, RunKind] = {}


def register_kind[K: RunKind](kind: K) -> K:
    if kind.name in _kinds:
        raise ValueError(f"A run kind named {kind.name!r} is already registered.")
    _kinds[kind.name] = kind
    return kind


def get_kind(name: str) -> RunKind:
    """`name` is a `Run.kind` or a config's `kind`."""
    if name not in _kinds:
        raise LookupError(f"Unknown run kind {name!r}. The registered kinds are {', '.join(_kinds)}.")
    return _kinds[name]


def list_kinds() -> list[RunKind]:
    return list(_kinds.values())


LOOP = register_kind(LoopKind())
PYTHON = register_kind(PythonKind())
