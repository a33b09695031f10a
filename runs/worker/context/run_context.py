"""The state that all stages of a run share while a worker holds its lease."""

from dataclasses import dataclass

from agents.config.schema import AgentConfig
from agents.tools.registry import RunFile
from runs.models import Run
from runs.worker.context.activity import ActivityTracker
from runs.worker.context.fenced_writer import FencedWriter
from runs.worker.context.inbox import RunInbox
from runs.worker.context.lease import Lease
from runs.worker.context.run_files import RunFiles
from runs.worker.context.run_stages import DelegationQueue, RunStages
from runs.worker.context.tool_policy import ToolPolicy
from runs.worker.journal.recorder import Recorder


@dataclass(slots=True, kw_only=True)
class RunContext:
    """Everything that an executor can use of its run. Except for `run`, use it only on the event loop."""

    run: Run
    root_config: AgentConfig
    lease: Lease
    activity: ActivityTracker
    recorder: Recorder  # Writes steps.
    writer: FencedWriter  # Writes everything else.
    inbox: RunInbox
    tool_policy: ToolPolicy
    stages: RunStages
    delegations: DelegationQueue
    files: RunFiles
    attachments: dict[str, RunFile]  # The files that the run was started with, by name.
    failure_reason: str = ""  # If set, the run is stopped instead of parked once nothing can advance.

    def set_failure_reason(self, reason: str) -> None:
        """Only the first reason is kept."""
        self.failure_reason = self.failure_reason or reason

    async def wait_if_draining(self) -> None:
        """Call this between steps. On a draining worker, it blocks until the run is handed over."""
        if self.lease.should_hand_over:
            await self.activity.wait_until(lambda: not self.lease.should_hand_over)
