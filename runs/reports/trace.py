"""A run as a list of nodes, in the trace.json format. In a run that is not a workflow, each agent is one node."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypedDict

from django.utils import timezone

from runs.models import Artifact, Run, Stage, Status
from runs.models.node_results import (
    SUCCESSFUL_STATES,
    InputRead,
    NodeResult,
    Origin,
    ToolCallRecord,
    add_recorded_calls,
)
from runs.models.stages import build_node_path
from runs.services.kinds import get_kind
from runsite.lib.secrets import mask_credentials

# The node state of an agent's stage. Any other stage state is `failed`.
AGENT_NODE_STATES = {"completed": "passed", "pending": "pending", "running": "running"}


class Provenance(TypedDict):
    tool_calls: list[ToolCallRecord]
    inputs_read: list[InputRead]
    urls_fetched: list[str]
    files_written: list[str]
    data_files: list[str]


class TraceNode(TypedDict):
    node_id: str
    state: str
    inputs: dict[str, str]  # The upstream port of each input.
    declared_outputs: list[str]
    params: dict[str, Any]
    duration_s: float
    outputs: dict[str, Any]
    not_finite: list[str]
    logs: list[str]
    fingerprint: str | None
    cached_from: Origin | None
    skipped_because: str | None
    error: str | None
    traceback: str | None
    provenance: Provenance


class Trace(TypedDict):
    run_id: str
    experiment: str
    revision: int | None
    kind: str
    goal: str
    state: str
    started_at: str
    finished_at: str | None
    duration_s: float
    cost_usd: str
    assumed_usd: str
    unpriced_calls: int
    error: str | None
    result: str | None
    answer: str | None
    nodes: list[TraceNode]


@dataclass(frozen=True)
class _NodeDescription:
    stage: Stage
    result: NodeResult
    state: str
    inputs: dict[str, str]
    declared_outputs: list[str]
    params: dict[str, Any] = field(default_factory=dict)


def build_trace(run: Run, *, include_tracebacks: bool) -> Trace:
    """Set `include_tracebacks` only for users who may see full steps. Credentials are masked."""
    stages = list(run.stages.order_by("pk"))
    node_paths = {stage.pk: stage.node_path for stage in stages}
    logs: dict[str | None, list[str]] = defaultdict(list)
    for stage_id, text in run.events.filter(kind="output").order_by("seq").values_list("stage", "text"):
        logs[node_paths.get(stage_id or 0)].append(text)
    if get_kind(run.kind).has_nodes:
        descriptions = _describe_nodes(run, stages)
        result_port = run.revision.config.result
    else:
        descriptions = _describe_agents(run, stages)
        result_port = f"{stages[0].name}.answer"
    started_at: datetime = stages[0].started_at or run.created_at
    trace: Trace = {
        "run_id": run.ref,
        "experiment": run.agent.name,
        "revision": run.revision.number,
        "kind": run.kind,
        "goal": run.goal,
        "state": run.status,
        "started_at": started_at.isoformat(),
        "finished_at": run.ended_at.isoformat() if run.ended_at else None,
        "duration_s": round(run.seconds, 3),
        "cost_usd": f"{run.cost_usd.normalize():f}",
        "assumed_usd": f"{run.assumed_usd.normalize():f}",
        "unpriced_calls": run.unpriced_calls,
        "error": run.reason if run.reason and run.status != Status.COMPLETED else None,
        "result": result_port,
        "answer": run.answer if run.answer and result_port else None,
        "nodes": [_build_node(node, logs[node.stage.path], include_tracebacks) for node in descriptions],
    }
    return mask_credentials(trace)


def build_completed_trace(run_id: int) -> Trace:
    """Return the trace as if the run had just completed. It is the answer of a workflow that names no result."""
    run = Run.objects.get(pk=run_id)
    run.status = Status.COMPLETED.value
    run.ended_at = timezone.now()
    return build_trace(run, include_tracebacks=False)


def _describe_nodes(run: Run, stages: list[Stage]) -> Iterator[_NodeDescription]:
    configs = {build_node_path(node.name): node for node in run.revision.config.nodes}
    for stage in stages:
        if config := configs.get(stage.path):
            result = NodeResult.from_stage(stage)
            # If the run was killed, no worker stored the node's calls in its result.
            if stage.started_at and stage.state not in SUCCESSFUL_STATES:
                add_recorded_calls(run, Stage.objects.filter_with_items(stage), result)
            yield _NodeDescription(stage, result, stage.state, config.inputs, config.ports, config.params)


def _describe_agents(run: Run, stages: list[Stage]) -> Iterator[_NodeDescription]:
    """The entry agent's inputs are its delegations' answers and the run's attachments."""
    delegations = [stage for stage in stages if stage.is_delegation]
    for stage in delegations:
        yield _describe_agent(run, stage, stage.answer, {}, f"It ended {stage.state}.")
    root_inputs = {stage.name: f"{stage.name}.answer" for stage in delegations if stage.answer}
    if run.artifacts.filter(origin__in=[Artifact.Origin.UPLOAD, Artifact.Origin.CONTEXT]).exists():
        root_inputs["files"] = "run.files"
    yield _describe_agent(run, stages[0], run.answer, root_inputs, run.reason)


def _describe_agent(run: Run, stage: Stage, answer: str, inputs: dict[str, str], error: str) -> _NodeDescription:
    result = NodeResult(outputs={"answer": answer} if answer else {})
    add_recorded_calls(run, Stage.objects.filter_with_items(stage), result)
    result.inputs_read = [{"port": port, "found": True} for port in inputs]
    state = AGENT_NODE_STATES.get(stage.state, "failed")
    if state == "failed":
        result.error = error
    return _NodeDescription(stage, result, state, inputs, ["answer"])


def _build_node(node: _NodeDescription, logs: list[str], include_traceback: bool) -> TraceNode:
    stage, result = node.stage, node.result
    duration = (stage.ended_at or timezone.now()) - stage.started_at if stage.started_at else None
    return {
        "node_id": stage.name,
        "state": node.state,
        "inputs": node.inputs,
        "declared_outputs": node.declared_outputs,
        "params": node.params,
        "duration_s": round(duration.total_seconds(), 3) if duration else 0,
        "outputs": result.outputs,
        "not_finite": result.not_finite,
        "logs": logs,
        "fingerprint": stage.fingerprint or None,
        "cached_from": result.origin,
        "skipped_because": result.skipped,
        "error": result.error,
        "traceback": stage.trace if include_traceback and result.error and stage.trace else None,
        "provenance": {
            "tool_calls": result.tool_calls,
            "inputs_read": result.inputs_read,
            "urls_fetched": result.urls_fetched,
            "files_written": result.files_written,
            "data_files": result.data_files,
        },
    }
