"""What each stage of a run has used, and what it is doing."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Count, Max, Q, QuerySet, Sum
from django.utils import timezone

from runs.models import ZERO, Run, Stage, Step
from runs.models.node_results import NodeResult
from runs.presenters.timeline import format_step_arguments
from runs.services.interrupts import annotate_waiting
from runs.services.kinds import get_kind

IS_MODEL_STEP = ~Q(kind=Step.Kind.TOOL)
# Aggregates over steps. Their names are fields of `StageProgress`.
USAGE_AGGREGATES = {
    "turns": Count("number", filter=IS_MODEL_STEP & Q(status=Step.Status.COMPLETED)),
    "tool_calls": Count("number", filter=~IS_MODEL_STEP),
    "tokens_in": Sum("input_tokens", default=0),
    "tokens_out": Sum("output_tokens", default=0),
    "cost": Sum("cost_usd", default=ZERO),
    "assumed": Sum("assumed_usd", default=ZERO),
    "unpriced_calls": Count("number", filter=IS_MODEL_STEP & Q(cost_usd=None) & ~Q(status=Step.Status.RUNNING)),
}


@dataclass
class StageProgress:
    """A stage's totals. The REST API serializes these attributes."""

    stage: Stage
    turns: int = 0
    tool_calls: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    cost: Decimal = ZERO
    assumed: Decimal = ZERO
    unpriced_calls: int = 0
    latest_step: Step | None = None
    model: str | None = None
    reused: bool = False

    @property
    def seconds(self) -> float:
        """The stage's running time. It is capped at the run's, whose clock stops while the run is parked."""
        if self.stage.started_at is None:
            return 0
        elapsed = (self.stage.ended_at or timezone.now()) - self.stage.started_at
        return min(max(elapsed.total_seconds(), 0), self.stage.run.seconds)

    @property
    def last_acted_at(self) -> datetime | None:
        if self.latest_step is None:
            return None
        return self.latest_step.started_at + timedelta(seconds=self.latest_step.seconds or 0)

    @property
    def error(self) -> str | None:
        return NodeResult.from_stage(self.stage).error if self.stage.is_node else None

    @property
    def cached_from(self) -> Any:
        return NodeResult.from_stage(self.stage).origin if self.stage.is_node else None

    @property
    def doing(self) -> str | None:
        """A description of the stage's current activity."""
        state = self.stage.shown_state
        if state == "waiting":
            return "waiting"
        step = self.latest_step
        if state != Stage.State.RUNNING or step is None or step.status != Step.Status.RUNNING:
            return None
        if step.kind == Step.Kind.TOOL:
            return f"calling {step.name}({format_step_arguments(step)})"
        return "writing its answer" if step.kind == Step.Kind.SYNTHESIS else "asking its model"


def list_stages(run: Run) -> QuerySet[Stage]:
    stages = run.stages.select_related("revision__agent").defer("revision__files")
    return annotate_waiting(stages, "stage").order_by("pk")


def compute_progress(run: Run, stages: Sequence[Stage]) -> list[StageProgress]:
    steps = run.steps.filter(stage__in=[stage.pk for stage in stages]).values("stage")
    rows: Any = steps.annotate(
        **USAGE_AGGREGATES, last_number=Max("number"), last_model_number=Max("number", filter=IS_MODEL_STEP)
    )
    totals_by_stage = {row.pop("stage"): row for row in rows}
    numbers = [totals[key] for totals in totals_by_stage.values() for key in ("last_number", "last_model_number")]
    steps_by_number = {step.number: step for step in run.steps.filter(number__in=numbers).defer("output")}
    attempt_started_at = _get_attempt_start(run)
    results = []
    for stage in stages:
        totals = totals_by_stage.get(stage.pk, {})
        latest_step = steps_by_number.get(totals.pop("last_number", 0))
        model_step = steps_by_number.get(totals.pop("last_model_number", 0))
        model = model_step.name if model_step else _get_initial_model(run, stage)
        reused = _is_reused(stage, attempt_started_at)
        results.append(StageProgress(stage, **totals, latest_step=latest_step, model=model, reused=reused))
    return results


def _get_attempt_start(run: Run) -> datetime:
    """Return when the previous attempt ended, or when the run was created."""
    previous_end = run.earlier_attempts.aggregate(at=Max("ended_at"))["at"] if run.attempt > 1 else None
    return previous_end or run.created_at


def _get_initial_model(run: Run, stage: Stage) -> str | None:
    """Return the model of a stage that has made no request yet, if it is known."""
    return run.model if stage.is_root and get_kind(run.kind).root_is_loop else None


def _is_reused(stage: Stage, attempt_started_at: datetime) -> bool:
    if stage.state == Stage.State.CACHED:
        return True
    ended_earlier = stage.ended_at is not None and stage.ended_at <= attempt_started_at
    return ended_earlier and stage.state in (Stage.State.COMPLETED, Stage.State.PASSED)
