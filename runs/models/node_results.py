"""The stored result of a workflow node that has ended, which is the `data` of its stage."""

from dataclasses import asdict, dataclass, field
from typing import Any, NotRequired, Self, TypedDict

from django.db.models import QuerySet

from agents.tools.capabilities import get_capabilities
from runs.models import Artifact, Run, Stage, Step
from runsite.lib.json_values import Json

SUCCESSFUL_STATES = (Stage.State.PASSED, Stage.State.CACHED)
SKIPPED_BY_CONDITION = "Its condition was not met."
SKIPPED_BY_SELECTION = "It was not among the nodes to run."


class InputRead(TypedDict):
    port: str
    found: bool


class ToolCallRecord(TypedDict):
    tool: str
    ok: bool
    status: str
    step: int
    item: NotRequired[str]  # The item of a fan-out that made the call.


# Of a reused node: the `run` that executed it, `at` what time, and whether it has been `edited` since.
type Origin = dict[str, Any]


@dataclass
class NodeResult:
    """The field names are stored JSON keys."""

    outputs: dict[str, Json] = field(default_factory=dict)
    previews: dict[str, Json] = field(default_factory=dict)  # By the name of each dataset that it created.
    not_finite: list[str] = field(default_factory=list)  # The outputs that contain NaN or infinity.
    error: str | None = None
    skipped: str | None = None  # The reason.
    origin: Json = None  # An `Origin`, if it was reused.
    inputs_read: list[Json] = field(default_factory=list)
    tool_calls: list[ToolCallRecord] = field(default_factory=list)
    urls_fetched: list[str] = field(default_factory=list)
    files_written: list[str] = field(default_factory=list)
    data_files: list[str] = field(default_factory=list)  # The agent's files that it opened, or names in its source.
    uncovered: bool = False  # It opened one of the agent's files that its fingerprint does not cover.
    models: dict[str, Json] = field(default_factory=dict)
    waited: bool = False  # It had an interrupt, so it is never reused.

    @classmethod
    def from_stage(cls, stage: Stage) -> Self:
        return cls(**(stage.data or {}))

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}


def add_recorded_calls(run: Run, stages: QuerySet[Stage], result: NodeResult) -> NodeResult:
    """Add the tool calls, URLs and files that the journal recorded for `stages` to `result`, and return it."""
    calls = list(run.steps.filter(stage__in=stages, kind=Step.Kind.TOOL).defer("output").order_by("number"))
    completed = [step for step in calls if step.status == Step.Status.COMPLETED]
    item_names = {stage.pk: stage.item_name for stage in stages.only("path")} if calls else {}
    result.tool_calls = [_describe_call(step, item_names.get(step.stage_id)) for step in calls]
    urls = (str((step.input or {}).get("url")) for step in completed if get_capabilities(step.name).fetches_url)
    result.urls_fetched = list(dict.fromkeys(urls))
    written = run.artifacts.filter(origin=Artifact.Origin.MADE, step__in=[step.number for step in completed])
    file_names = written.order_by("pk").values_list("name", flat=True) if completed else []
    result.files_written = list(dict.fromkeys(file_names))
    result.waited = bool(calls) and run.interrupts.filter(stage__in=stages).exists()
    return result


def _describe_call(step: Step, item_name: str | None) -> ToolCallRecord:
    succeeded = step.status == Step.Status.COMPLETED
    record: ToolCallRecord = {"tool": step.name, "ok": succeeded, "status": step.status, "step": step.number}
    if item_name:
        record["item"] = item_name
    return record


def get_dataset_name(value: Json) -> str | None:
    """Return the file name if `value` is a reference to a dataset."""
    return str(value["$dataset"]) if isinstance(value, dict) and "$dataset" in value else None
