"""The `workflow` run kind."""

from typing import Any

from agents.models import Revision
from runs.models import Run, Stage
from runs.models.node_results import NodeResult
from runs.services.kinds import RunKind, register_kind
from runs.workflows import inspector, planning


class WorkflowKind(RunKind):
    name = planning.KIND_NAME
    has_nodes = True
    fork_refusal = "A workflow is not forked at a card. Run it again, with only the nodes that you want."

    def get_default_goal(self, revision: Revision) -> str:
        return f"Run {revision.agent}"

    def initialize_run(self, run: Run, root: Stage) -> None:
        planning.create_node_stages(run, root)

    def finalize_run(self, run: Run) -> None:
        """Fail the nodes that were running, and skip those that had not started."""
        open_nodes = run.stages.filter_nodes().filter(ended_at=None)
        result = NodeResult(error=f"The run ended while it was running. {run.reason}").to_json()
        running = open_nodes.filter(state=Stage.State.RUNNING)
        running.update(state=Stage.State.FAILED, data=result, ended_at=run.ended_at)
        open_nodes.update(state=Stage.State.SKIPPED, ended_at=run.ended_at)

    def get_stage_context(self, run: Run, stage: Stage) -> dict[str, Any]:
        return inspector.build_node_context(run, stage) if stage.is_node else {}


WORKFLOW = register_kind(WorkflowKind())
