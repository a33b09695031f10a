"""What the run page and the inspector show of a workflow's node."""

from typing import Any

from runs.models import Run, Stage
from runs.models.node_results import NodeResult, get_dataset_name

MAX_LOG_LINES = 100
MAX_DATASETS = 12


def build_node_context(run: Run, stage: Stage) -> dict[str, Any]:
    """Return the context of `workflows/_node.html`. `stage` is a node or one of its items."""
    result = NodeResult.from_stage(stage)
    outputs = [(port, value, get_dataset_name(value)) for port, value in result.outputs.items()]
    ports_by_dataset = {dataset_name: port for port, _, dataset_name in outputs if dataset_name}
    # Datasets that are outputs come first.
    dataset_names = sorted(result.previews, key=lambda name: name not in ports_by_dataset)[:MAX_DATASETS]
    artifacts = run.artifacts.filter(name__in=[*dataset_names, *result.files_written]).order_by("pk")
    files_by_name = {artifact.name: artifact for artifact in artifacts}
    tables = [
        (ports_by_dataset.get(name), files_by_name[name], result.previews[name])
        for name in dataset_names
        if name in files_by_name and result.previews[name]
    ]
    output_events = run.events.filter(kind="output", stage__in=Stage.objects.filter_with_items(stage))
    latest_lines = list(output_events.order_by("-seq").values_list("text", flat=True)[:MAX_LOG_LINES])
    return {
        "run": run,
        "result": result,
        "outputs": outputs,
        "tables": tables,
        "files": [file for name, file in files_by_name.items() if not result.previews.get(name)],
        "log_lines": latest_lines[::-1],
    }
