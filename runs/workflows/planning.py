"""Creating a workflow run's node stages before it starts, and reusing node results from earlier runs."""

from collections.abc import Sequence
from itertools import chain

from django.utils import timezone

from agents.config.workflow_nodes import NodeConfig, include_downstream, include_upstream, sort_nodes
from agents.models import Revision
from runs.models import Artifact, Run, Stage
from runs.models.node_results import SKIPPED_BY_CONDITION, SKIPPED_BY_SELECTION, SUCCESSFUL_STATES, NodeResult
from runs.models.stages import ReuseOptions, build_node_path
from runs.workflows.fingerprints import NodeSources, describe_models
from runsite.lib.errors import InvalidRequestError, NotFoundError
from runsite.lib.validation import suggest_alternative

KIND_NAME = "workflow"
LATEST_RUN = "latest"
REUSABLE_MODE = Run.Mode.AGENT  # Only runs that the whole project can see are reused.
MAX_REUSE_CANDIDATES = 20


def build_reuse_options(revision: Revision, reuse: str | None, only: Sequence[str]) -> ReuseOptions | None:
    """Validate `--reuse` and `--only` for the root stage's input. `reuse` is a run's reference, or `latest`."""
    if not reuse and not only:
        return None
    agent = revision.agent
    if revision.config.kind != KIND_NAME:
        raise InvalidRequestError(f"{agent} is not a workflow, so it has no nodes to reuse or choose.")
    earlier_runs = agent.runs.filter(mode=REUSABLE_MODE, kind=KIND_NAME)
    source_run = None
    if reuse and reuse != LATEST_RUN:
        source_run = earlier_runs.filter(ref=reuse).first()
        if source_run is None:
            raise NotFoundError(f"{reuse[:100]} is not a run of {agent} in project {agent.project}.")
    node_names = [node.name for node in revision.config.nodes]
    for name in only:
        if name not in node_names:
            raise InvalidRequestError(f"{agent} has no node {name[:100]}. {suggest_alternative(name, node_names)}")
    base_run = None
    if only:
        base_run = source_run or earlier_runs.exclude(ended_at=None).order_by("pk").last()
    return {
        "reuse": bool(reuse),
        "source": source_run.pk if source_run else None,
        "only": list(only),
        "inputs_of": base_run.pk if base_run else None,
    }


def create_node_stages(run: Run, root: Stage) -> None:
    nodes = sort_nodes(run.revision.config.nodes)
    stages = {
        node.name: Stage(
            run=run, parent=root, path=build_node_path(node.name), name=node.name, revision=_select_revision(run, node)
        )
        for node in nodes
    }
    if root.input.get("only"):
        _resolve_unselected_nodes(run, nodes, stages, root.input["only"], root.input["inputs_of"])
    Stage.objects.bulk_create(stages.values())


def find_reusable_stage(run: Run, fingerprint: str, source_run_id: int | None) -> Stage | None:
    """Return the newest valid result with `fingerprint`, from the run `source_run_id` or from any other run."""
    candidates = Stage.objects.filter(
        fingerprint=fingerprint,
        state__in=SUCCESSFUL_STATES,
        run__mode=REUSABLE_MODE,
        run__kind=KIND_NAME,
        run__agent=run.agent_id,
    ).exclude(run=run)
    if source_run_id:
        candidates = candidates.filter(run=source_run_id)
    candidates = candidates.exclude(fingerprint="").select_related("run")
    candidates = candidates.only("data", "answer", "fingerprint", "ended_at", "run__ref").order_by("-pk")
    # The newest is nearly always valid, so the others are loaded only if it is not.
    for stage in chain(candidates[:1], candidates[1:MAX_REUSE_CANDIDATES]):
        result = NodeResult.from_stage(stage)
        if not result.waited and not result.uncovered and result.models == describe_models(result.models):
            return stage
    return None


def copy_node_result(run: Run, stage: Stage, source: Stage, *, edited: bool = False) -> None:
    """Make `stage` a cached copy of `source`, without saving it. `edited` means that the node has changed since.

    `run` gets its own artifact rows, so that the source's run can be deleted.
    """
    result = NodeResult.from_stage(source)
    origin = result.origin or {"run": source.run.ref, "at": source.ended_at and source.ended_at.isoformat()}
    result.origin = {**origin, "edited": edited}
    stage.state = Stage.State.CACHED
    stage.data = result.to_json()
    stage.fingerprint = source.fingerprint
    stage.answer = source.answer
    stage.started_at = stage.ended_at = timezone.now()
    file_names = [*result.previews, *result.files_written]
    if not file_names:
        return
    origins = [Artifact.Origin.DATASET, Artifact.Origin.MADE]
    artifacts = source.run.artifacts.filter(name__in=file_names, origin__in=origins).order_by("pk")
    latest_rows = {row["name"]: row for row in artifacts.values("name", "media_type", "size", "digest", "origin")}
    Artifact.objects.bulk_create(Artifact(run=run, **row) for row in latest_rows.values())


def _select_revision(run: Run, node: NodeConfig) -> Revision:
    if node.agent is None:
        return run.revision
    agent = run.project.agents.filter(name=node.agent).select_related("published").first()
    if agent is None or agent.published is None or not agent.published.config.accepts_tasks:
        raise InvalidRequestError(
            f"Node {node.name} needs {node.agent} to be a published agent, and not a workflow or a study."
        )
    return agent.published


def _resolve_unselected_nodes(
    run: Run, nodes: list[NodeConfig], stages: dict[str, Stage], only: list[str], base_run_id: int | None
) -> None:
    """End each of `stages` that `only` does not select, as skipped or as a copy from the run `base_run_id`."""
    base_stages = Stage.objects.filter(run=base_run_id or 0, path__in=[stage.path for stage in stages.values()])
    earlier = {
        stage.name: stage
        for stage in base_stages.select_related("run")
        if stage.state in SUCCESSFUL_STATES or NodeResult.from_stage(stage).skipped == SKIPPED_BY_CONDITION
    }
    interrupted = {name for name, stage in earlier.items() if NodeResult.from_stage(stage).waited}
    selected = include_downstream(nodes, only)
    # A user's decision is never reused, so an upstream node that had an interrupt runs again, with its downstream.
    while to_repeat := (interrupted & include_upstream(nodes, selected)) - selected:
        selected = include_downstream(nodes, selected | to_repeat)
    if missing := _find_missing_outputs(nodes, selected, earlier):
        subject = f"The run {Run.objects.get(pk=base_run_id)} has" if base_run_id else "There is no earlier run, and so"
        raise InvalidRequestError(
            f"{subject} no outputs of {', '.join(missing)}. Run those nodes too, or the whole workflow."
        )
    for name in stages.keys() - selected:
        stage = stages[name]
        source = earlier.get(name)
        stage.input = {"left_out": True}
        if source and source.state in SUCCESSFUL_STATES and name not in interrupted:
            copy_node_result(run, stage, source, edited=_has_changed(run, stage, source))
        else:
            was_skipped = source and source.state == Stage.State.SKIPPED
            stage.state = Stage.State.SKIPPED
            stage.ended_at = timezone.now()
            stage.data = NodeResult(skipped=SKIPPED_BY_CONDITION if was_skipped else SKIPPED_BY_SELECTION).to_json()


def _find_missing_outputs(nodes: list[NodeConfig], selected: set[str], earlier: dict[str, Stage]) -> list[str]:
    """Return the nodes, and the `node.output` ports, that `selected` needs and `earlier` does not have."""
    required = include_upstream(nodes, selected) - selected
    missing = sorted(required - earlier.keys())
    ports = {
        port for node in nodes if node.name in selected for port in (*node.inputs.values(), node.condition) if port
    }
    for port in sorted(ports):
        name, _, output = port.partition(".")
        source = earlier.get(name) if name in required else None
        if source and source.state in SUCCESSFUL_STATES and output not in NodeResult.from_stage(source).outputs:
            missing.append(f"{name}.{output}")
    return missing


def _has_changed(run: Run, stage: Stage, source: Stage) -> bool:
    """Whether the node's config or code differs from what produced the result of `source`."""
    node = _get_node(run, stage.name)
    source_node = _get_node(source.run, stage.name)
    if node != source_node:
        return True
    if NodeSources.from_node(node, stage.revision, None) != NodeSources.from_node(source_node, source.revision, None):
        return True
    return (NodeResult.from_stage(source).origin or {}).get("edited", False)


def _get_node(run: Run, name: str) -> NodeConfig:
    return next(node for node in run.revision.config.nodes if node.name == name)
