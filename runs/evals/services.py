"""Starting, advancing and stopping an evaluation.

Each case is an ordinary run. The transaction that ends one run scores its case and starts the next.
"""

import orjson
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from agents.llm import catalog
from agents.models import Revision
from agents.services import revisions
from runs.evals.models import Evaluation, Outcome
from runs.evals.verdicts import JUDGE_CONFIG, parse_verdict
from runs.models import ACTIVE_STATUSES, Run, Status, Step
from runs.models.steps import WALLET_REFUSAL_EVENT
from runs.services import control
from runs.services.kinds import get_kind
from runs.services.start import RunRequest, start_run
from runsite.accounts.models import User
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line

MAX_CONCURRENT_CASES = 4
MAX_JUDGED_TEXT_LENGTH = 30_000
MAX_VERDICT_REASON_LENGTH = 400
UNFINISHED = Q(passed=None, errored=False)


@transaction.atomic
def start_evaluation(
    revision: Revision, *, user: User, scorer: str, model: str = "", judge: str = "", tag: str = ""
) -> Evaluation:
    """Run the agent's cases against `revision`, at the expense of `user`.

    `model` overrides the agent's model. `judge` names the grading model of the `judge` scorer, and defaults to the
    server's default model. `tag` selects the cases that have it.
    """
    cases = [case for case in revision.agent.cases.order_by("pk") if not tag or tag in case.tags]
    if not cases:
        tag_clause = f" with the tag {tag}" if tag else ""
        raise InvalidRequestError(
            f"{revision.agent} has no eval case{tag_clause}. Import some, or save a chat turn as one."
        )
    if scorer == Evaluation.Scorer.JUDGE:
        judge = catalog.get_model(judge or None).name
    elif judge:
        raise InvalidRequestError("A judging model goes with the scorer `judge`.")
    baseline = _load_baseline(revision, scorer, model)
    evaluation = Evaluation.objects.create(
        revision=revision,
        model=model[:64],
        uses_agent_model=not model,
        scorer=scorer,
        judge=judge,
        tag=tag[:100],
        user=user,
    )
    outcomes = Outcome.objects.bulk_create(
        Outcome(
            evaluation=evaluation,
            key=case.key,
            input=case.input,
            expected=case.expected,
            passed_before=baseline.get((case.key, case.input, case.expected)),
        )
        for case in cases
    )
    for outcome in outcomes[:MAX_CONCURRENT_CASES]:
        run = _start_case(evaluation, outcome)
        evaluation.model = run.model
    evaluation.save()
    return evaluation


def stop_evaluation(evaluation: Evaluation, *, user: User) -> None:
    """End the evaluation and kill its runs. Unfinished cases get no result, so they do not count as regressions."""
    Evaluation.objects.filter(pk=evaluation.pk, ended_at=None).update(stopped=True, ended_at=timezone.now())
    run_ids = {run_id for pair in evaluation.outcomes.values_list("run", "judge_run") for run_id in pair}
    for run_id in Run.objects.filter(pk__in=run_ids, status__in=ACTIVE_STATUSES).values_list("pk", flat=True):
        control.kill_run(run_id, user=user)
    evaluation.refresh_from_db()


def record_case_outcome(run: Run, **kwargs: object) -> None:
    """Receive `run_ended`: score the run's case and start the next one. A later attempt changes no result."""
    if run.mode != Run.Mode.EVAL or run.attempt > 1:
        return
    outcome = Outcome.objects.filter(Q(run=run) | Q(judge_run=run), UNFINISHED).first()
    if outcome is None:
        return
    evaluation = Evaluation.objects.select_for_update(no_key=True).get(pk=outcome.evaluation_id)
    if evaluation.ended_at:
        return
    try:
        _score_case(evaluation, outcome, run)
    except InvalidRequestError as error:
        outcome.errored = True
        outcome.reason = f"It could not be judged. {error}"
    outcome.save()
    if outcome.result:
        _advance_evaluation(evaluation)


def _load_baseline(revision: Revision, scorer: str, model: str) -> dict[tuple[str, str, str], bool]:
    """Return whether each case has ever passed, on `model` or on the agent's model, by key, input and expected text.

    Any earlier pass counts, so a regression is reported until it is fixed.
    """
    model_filter = Q(evaluation__uses_agent_model=True)
    if model:
        model_filter |= Q(evaluation__model=model)
    outcomes = Outcome.objects.filter(
        model_filter, evaluation__revision__agent=revision.agent, evaluation__scorer=scorer
    ).exclude(passed=None)
    # Passes sort last, so they overwrite failures.
    rows = outcomes.values_list("key", "input", "expected", "passed").order_by("passed").distinct()
    return {(key, case_input, expected): bool(passed) for key, case_input, expected, passed in rows}


def _start_eval_run(evaluation: Evaluation, revision: Revision, goal: str, model_name: str) -> Run:
    return start_run(
        RunRequest(revision, goal, evaluation.user, Run.Trigger.EVAL, Run.Mode.EVAL, model_name=model_name)
    )


def _start_case(evaluation: Evaluation, outcome: Outcome) -> Run:
    run = _start_eval_run(evaluation, evaluation.revision, outcome.input, evaluation.model)
    outcome.run = run
    outcome.save()
    return run


def _score_case(evaluation: Evaluation, outcome: Outcome, run: Run) -> None:
    """Update `outcome` from `run`, which is the case's run or its judge's. The caller saves it."""
    expected = outcome.expected.strip()
    answer = run.answer.strip()
    is_judge_run = run.pk == outcome.judge_run_id
    if run.status != Status.COMPLETED:
        outcome.errored = is_judge_run or not _is_agent_failure(run)
        outcome.passed = None if outcome.errored else False
        outcome.reason = f"The {'judge' if is_judge_run else 'run'} ended {run.status}. {run.reason}"
    elif is_judge_run:
        _record_verdict(outcome, evaluation.judge, answer)
    elif evaluation.scorer == Evaluation.Scorer.JUDGE:
        judge_revision = revisions.create_draft_revision(run.project, None, {"config.yaml": JUDGE_CONFIG}, user=None)
        texts = {"input": outcome.input, "expected": expected, "answer": answer}
        goal = orjson.dumps({name: text[:MAX_JUDGED_TEXT_LENGTH] for name, text in texts.items()}).decode()
        outcome.judge_run = _start_eval_run(evaluation, judge_revision, goal, evaluation.judge)
    elif evaluation.scorer == Evaluation.Scorer.EXACT:
        outcome.passed = answer == expected
    else:
        outcome.passed = expected.casefold() in answer.casefold()


def _record_verdict(outcome: Outcome, judge: str, reply: str) -> None:
    verdict = parse_verdict(reply)
    if verdict is None:
        outcome.errored = True
        outcome.reason = f"{judge} gave no verdict: {truncate_line(reply, MAX_VERDICT_REASON_LENGTH)}"
    else:
        outcome.passed = verdict.passed
        outcome.reason = f"{judge}: {truncate_line(verdict.reason or reply, MAX_VERDICT_REASON_LENGTH)}"


def _is_agent_failure(run: Run) -> bool:
    """Return whether the agent caused the run not to complete: it reached its own limits, or its code raised.

    A provider error, an empty wallet, a worker crash or a user's Stop is not the agent's failure.
    """
    model_steps = run.steps.exclude(kind=Step.Kind.TOOL).order_by("number")
    if model_steps.values_list("status", flat=True).last() == Step.Status.FAILED:
        return False
    if run.events.filter(kind=WALLET_REFUSAL_EVENT).exists():
        return False
    if run.status == Status.HALTED:
        return True
    return run.status == Status.FAILED and (get_kind(run.kind).has_nodes or run.stages.exclude(trace="").exists())


def _advance_evaluation(evaluation: Evaluation) -> None:
    """Start the next case that can be started, or end the evaluation if every case has finished."""
    for outcome in evaluation.outcomes.filter(UNFINISHED, run=None).order_by("pk").iterator(chunk_size=10):
        try:
            _start_case(evaluation, outcome)
            return
        except InvalidRequestError as error:
            outcome.errored = True
            outcome.reason = str(error)
            outcome.save()
    if not evaluation.outcomes.filter(UNFINISHED).exists():
        evaluation.ended_at = timezone.now()
        evaluation.save()
