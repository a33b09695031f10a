"""Recording a node's state changes, under the run's lock. Each is idempotent, and updates the `stage` instance."""

from collections.abc import Sequence
from dataclasses import asdict

from django.utils import timezone

from agents.tools.registry import RunFile
from runs.models import Artifact, Run, Stage, Step
from runs.models.node_results import NodeResult, add_recorded_calls
from runs.services.files import select_latest_files
from runs.services.lifecycle import log_event
from runs.services.stages import expire_queued_notes
from runs.workflows.fingerprints import describe_models
from runs.workflows.planning import copy_node_result
from runsite.lib.formatting import truncate_line


def start_node(run: Run, stage: Stage, fingerprint: str = "", task: str | None = None) -> None:
    """`stage` may be an unsaved item. `task` is the goal of an agent node."""
    if stage.pk is None:
        stage.pk = run.stages.filter(path=stage.path).values_list("pk", flat=True).first()
    if stage.pk is not None:
        _refresh_state(stage)
        if stage.ended_at or stage.state != Stage.State.PENDING:
            return
    stage.state = Stage.State.RUNNING
    stage.started_at = timezone.now()
    stage.fingerprint = fingerprint
    if task is not None:
        stage.input = {**stage.input, "task": task}
    stage.save()
    log_event(run, "stage_started", f"{stage} started", stage=stage.pk)


def reuse_node(run: Run, stage: Stage, source: Stage) -> dict[str, RunFile]:
    """End `stage` with the result of `source`, and return the files that belong to that result."""
    _refresh_state(stage)
    if not stage.ended_at:
        copy_node_result(run, stage, source)
        _save_ended_stage(run, stage, f" from {NodeResult.from_stage(stage).origin['run']}")
    result = NodeResult.from_stage(stage)
    file_names = [*result.previews, *result.files_written]
    return select_latest_files(run.artifacts.filter(name__in=file_names).order_by("pk")) if file_names else {}


def skip_node(run: Run, stage: Stage, reason: str) -> None:
    _refresh_state(stage)
    if stage.ended_at:
        return
    stage.state = Stage.State.SKIPPED
    stage.data = NodeResult(skipped=reason).to_json()
    stage.ended_at = timezone.now()
    _save_ended_stage(run, stage, f". {reason}")


def finish_node(
    run: Run, stage: Stage, result: NodeResult, datasets: Sequence[RunFile], uses_default_model: bool
) -> None:
    """`uses_default_model` means that the node names no model, so its result depends on the server's default."""
    _refresh_state(stage)
    if stage.ended_at:
        return
    stages = Stage.objects.filter_with_items(stage)
    add_recorded_calls(run, stages, result)
    requests = run.steps.filter(stage__in=stages).exclude(kind=Step.Kind.TOOL)
    model_names = set(requests.values_list("name", flat=True).distinct())
    if model_names and uses_default_model:
        model_names.add("")
    result.models = describe_models(sorted(model_names))
    stage.state = Stage.State.FAILED if result.error else Stage.State.PASSED
    stage.data = result.to_json()
    stage.ended_at = timezone.now()
    Artifact.objects.bulk_create(Artifact(run=run, origin=Artifact.Origin.DATASET, **asdict(file)) for file in datasets)
    expire_queued_notes(run, stage)
    _save_ended_stage(run, stage, f": {truncate_line(result.error, 1000)}" if result.error else "")


def _refresh_state(stage: Stage) -> None:
    stage.refresh_from_db(fields=["state", "data", "ended_at", "started_at", "trace", "input"])


def _save_ended_stage(run: Run, stage: Stage, event_suffix: str) -> None:
    stage.save(update_fields=["state", "data", "answer", "fingerprint", "started_at", "ended_at"])
    log_event(run, "stage_ended", f"{stage} {stage.state}{event_suffix}", stage=stage.pk)
