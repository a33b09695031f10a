"""An evaluation's totals and outcomes, compared with those of the previous evaluation."""

from decimal import Decimal
from typing import TypedDict

from django.db.models import Count, Expression, Q, QuerySet, Sum
from django.db.models.functions import Coalesce

from runs.evals.models import Evaluation, Outcome
from runs.models import ZERO, Run


class EvaluationReport(TypedDict):
    """Both evaluations have the annotations of `annotate_totals`."""

    evaluation: Evaluation
    previous: Evaluation | None  # The latest earlier one with the same agent, scorer and tag that ran to its end.
    outcomes: list[Outcome]


def annotate_totals(evaluations: QuerySet[Evaluation]) -> QuerySet[Evaluation]:
    """Add each evaluation's case counts and cost."""
    return evaluations.select_related("revision__agent__project", "user").annotate(
        cases=Count("outcomes"),
        finished=Count("outcomes", filter=Q(outcomes__passed__isnull=False) | Q(outcomes__errored=True)),
        error_count=Count("outcomes", filter=Q(outcomes__errored=True)),
        passed=Count("outcomes", filter=Q(outcomes__passed=True)),
        regressions=Count("outcomes", filter=Q(outcomes__passed=False, outcomes__passed_before=True)),
        cost_usd=_sum_run_field("cost_usd", ZERO),
        assumed_usd=_sum_run_field("assumed_usd", ZERO),
        unpriced_calls=_sum_run_field("unpriced_calls", 0),
    )


def build_evaluation_report(evaluation: Evaluation) -> EvaluationReport:
    comparable = Evaluation.objects.filter(
        revision__agent=evaluation.revision.agent_id, scorer=evaluation.scorer, tag=evaluation.tag
    )
    previous = comparable.filter(pk__lt=evaluation.pk, stopped=False).exclude(ended_at=None).order_by("pk").last()
    annotated = annotate_totals(comparable).in_bulk([evaluation.pk, previous.pk] if previous else [evaluation.pk])
    outcomes = list(evaluation.outcomes.select_related("run").order_by("pk"))
    if previous:
        previous_results = {_identify_case(outcome): outcome.result for outcome in previous.outcomes.all()}
        for outcome in outcomes:
            outcome.previous_result = previous_results.get(_identify_case(outcome))
    Run.with_open_interrupts([outcome.run for outcome in outcomes if outcome.run])
    return {
        "evaluation": annotated[evaluation.pk],
        "previous": annotated[previous.pk] if previous else None,
        "outcomes": outcomes,
    }


def _sum_run_field(field: str, zero: Decimal | int) -> Expression:
    """Sum a field of `Run` over the cases' runs and their judges' runs."""
    return Coalesce(Sum(f"outcomes__run__{field}"), zero) + Coalesce(Sum(f"outcomes__judge_run__{field}"), zero)


def _identify_case(outcome: Outcome) -> tuple[str, str, str]:
    """A case whose input or expected text was edited has no previous result."""
    return outcome.key, outcome.input, outcome.expected
