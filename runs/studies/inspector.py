"""What the inspector shows of a study's delegation, hypothesis or row."""

from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest

from runs.models import Run, Stage
from runs.studies import delegations, hypotheses, store
from runs.studies.delegations import AUDIT, GATE, VALIDATION, WORK
from runs.studies.models import Evaluation, Hypothesis, Study

MAX_LISTED_ROWS = 10


def build_delegation_context(run: Run, stage: Stage) -> dict[str, Any]:
    duty = delegations.get_duty(stage)
    tested_numbers = [stage.input["claim"]["hypothesis"]] if duty == VALIDATION else stage.input.get("hypotheses", [])
    reviews = delegations.list_by_duty(run.pk, AUDIT, GATE) if duty == WORK else ()
    rows = Evaluation.objects.filter(stage=stage)
    objective = run.study.config.objective
    best_first = ["-counts", "value" if objective and objective.sign > 0 else "-value", "number"]
    return {
        "extra_template": "studies/_delegation.html",
        "duty": duty,
        "tested_hypotheses": hypotheses.list_hypotheses(run.study).filter(number__in=tested_numbers),
        "reviews": [review for review in reviews if review.data and stage.name in review.input["about"]],
        "row_counts": rows.aggregate(all=Count("*"), counted=Count("number", filter=Q(counts=True))),
        "rows": rows.order_by(*best_first).only("number", "value", "counts")[:MAX_LISTED_ROWS],
        "objective": objective,
    }


def build_hypothesis_context(request: HttpRequest, run: Run, number: int) -> dict[str, Any] | None:
    hypothesis = Hypothesis.objects.filter(study=run.pk, number=number).first()
    if hypothesis is None:
        return None
    cited_names = {name for entry in hypothesis.entries for name in entry.delegations}
    stage_ids = dict(delegations.list_by_duty(run.pk, WORK).filter(name__in=cited_names).values_list("name", "pk"))
    validators = run.stages.filter(path__in=[entry.key for entry in hypothesis.entries])
    validator_ids = dict(validators.values_list("path", "pk"))
    history = []
    for entry in hypothesis.entries:
        cited_stages = [(name, stage_ids[name]) for name in entry.delegations]
        history.append((entry, cited_stages, validator_ids.get(entry.key)))
    return {
        "template": "studies/_hypothesis.html",
        "title": f"Hypothesis {number}",
        "hypothesis": hypothesis,
        "history": history,
        "tests": delegations.group_tests_by_hypothesis(run.pk).get(number, ()),
    }


def build_row_context(request: HttpRequest, run: Run, number: int) -> dict[str, Any] | None:
    study = Study.objects.filter(run=run).first()
    if study is None:
        return None
    row = store.list_rows(study).filter(number=number).first()
    if row is None:
        return None
    objective = run.revision.config.objective
    return {
        "template": "studies/_row.html",
        "title": f"Row {number}",
        "row": row,
        "is_best": study.best == number,
        "objective": objective,
        "exclusion_reason": store.describe_exclusion(row, objective),
        "sections": {"Inputs": list(row.inputs.items()), "Outputs": list(row.outputs.items())},
    }
