"""A study's delegations. Each has a `duty` in its input, and a `work` delegation also has the hypotheses it tests."""

from collections.abc import Sequence

from django.db.models import F, Func, QuerySet, TextField, Value

from agents.tools.capabilities import list_tool_names
from runs.models import Run, Stage, StageInput, Step
from runs.services.stages import create_delegation
from runsite.lib.errors import InvalidRequestError
from runsite.lib.validation import suggest_alternative

STRATEGIZER = ""  # The root stage has no duty.
WORK = "work"
AUDIT = "audit"
GATE = "gate"
VALIDATION = "validation"

DELEGATION_CUTOFF_FACTOR = 1.5  # The multiple of the time limit after which no work or audit is delegated.


def list_by_duty(run_id: int, *duties: str) -> QuerySet[Stage]:
    duty = Func(F("input"), Value("duty"), function="json_extract_path_text", output_field=TextField())
    return Stage.objects.alias(duty=duty).filter(run=run_id, duty__in=duties).defer("trace", "report").order_by("pk")


def get_duty(stage: Stage) -> str:
    return stage.input.get("duty", STRATEGIZER)


def get_or_create_member(
    run: Run, root: Stage, path: str, role: str, duty: str, task: str, extra_input: StageInput
) -> Stage:
    """Return the delegation at `path`. If it is new, queue it under the name `role.N`. It needs the run's lock."""
    if existing := run.stages.filter(path=path).first():
        return existing
    if duty in (WORK, AUDIT) and run.seconds >= DELEGATION_CUTOFF_FACTOR * run.limit_seconds:
        raise InvalidRequestError(
            f"The study is past {DELEGATION_CUTOFF_FACTOR:g} times its time limit, so nothing more is delegated. "
            "Record your verdicts, then write and submit the deliverable."
        )
    earlier_count = run.stages.filter(parent=root, name__startswith=f"{role}.").count()
    stage_input: StageInput = {"task": task, "background": False, "duty": duty, "role": role, **extra_input}
    return create_delegation(run, root, path, f"{role}.{earlier_count + 1}", root.revision, stage_input)


def resolve_cited_delegations(run_id: int, names: Sequence[str]) -> list[Stage]:
    """Return the work delegations with `names`. Raise unless each has ended and completed at least one step."""
    work = list_by_duty(run_id, WORK)
    stages = {stage.name: stage for stage in work.filter(name__in=names)}
    for name in names:
        stage = stages.get(name)
        if stage is None:
            suggestion = suggest_alternative(name, list(work.values_list("name", flat=True)))
            raise InvalidRequestError(f"There is no delegation {name}. {suggestion}")
        if not stage.ended_at:
            raise InvalidRequestError(f"{name} has not finished. Wait for it with check_in.")
        if not stage.run.steps.filter(stage=stage, status=Step.Status.COMPLETED).exists():
            raise InvalidRequestError(f"{name} ended before it did anything, so it is no evidence.")
    return list(stages.values())


def group_tests_by_hypothesis(run_id: int) -> dict[int, list[Stage]]:
    """Return the work delegations that name each hypothesis, by its number."""
    tests: dict[int, list[Stage]] = {}
    for stage in list_by_duty(run_id, WORK).defer("answer"):
        for number in stage.input["hypotheses"]:
            tests.setdefault(number, []).append(stage)
    return tests


def has_performed_test(run: Run, stage: Stage) -> bool:
    """Whether `stage` ended after an evaluation or a substantive tool call. Without an evaluator, an answer counts."""
    if stage.state == Stage.State.COMPLETED and not run.revision.config.evaluator:
        return True
    if stage.state not in (Stage.State.COMPLETED, Stage.State.HALTED):
        return False
    # An `evaluate` call counts only through its successful rows.
    ignored_tools = ["evaluate", "list_hypotheses", *list_tool_names(lambda tool: tool.exchanges_notes)]
    calls = run.steps.filter(stage=stage, kind=Step.Kind.TOOL, status=Step.Status.COMPLETED)
    return calls.exclude(name__in=ignored_tools).exists() or stage.evaluations.filter(error="").exists()
