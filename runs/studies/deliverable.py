"""A study's deliverable: the stored notebook, its re-executions, and its approval by the acceptance gate."""

from typing import TypedDict

from django.db.models import QuerySet

from runs.models import Artifact, Run, Stage
from runs.services.files import read_file
from runs.services.kinds import get_kind
from runs.services.lifecycle import lock_run, log_event
from runs.services.start import RunRequest, start_run
from runs.studies.delegations import GATE, list_by_duty
from runs.studies.models import NOTEBOOK_KIND_NAME, Execution, Study, Verdict
from runs.studies.notebooks.nbformat import MAX_NOTEBOOK_BYTES, NOTEBOOK_FILENAME, Notebook, parse_notebook
from runsite.accounts.models import User
from runsite.lib.errors import ConflictError, InvalidRequestError, PayloadTooLargeError

CELLS_TIMEOUT_SECONDS = 900  # For all of a notebook's cells together.
EXECUTION_TIMEOUT_SECONDS = 2 * CELLS_TIMEOUT_SECONDS  # Including the start of the sandbox.


class ResultBasis(TypedDict):
    """Everything that the notebook's result depends on, as fields of `Execution`."""

    digest: str
    rows: int
    verdicts: int


def find_notebook_artifact(run_id: int) -> Artifact | None:
    versions = Artifact.objects.filter(run=run_id, name=NOTEBOOK_FILENAME, origin=Artifact.Origin.MADE)
    return versions.order_by("pk").last()


def load_notebook(file: Artifact | None) -> Notebook:
    if file is None:
        raise InvalidRequestError(f"The study has no {NOTEBOOK_FILENAME}.")
    if file.size > MAX_NOTEBOOK_BYTES:
        raise PayloadTooLargeError(f"{NOTEBOOK_FILENAME} is larger than {MAX_NOTEBOOK_BYTES // 2**20} MB.")
    return parse_notebook(read_file(file))


def get_result_basis(study: Study) -> ResultBasis:
    file = find_notebook_artifact(study.pk)
    verdict_count = Verdict.objects.filter(hypothesis__study=study).count()
    return {"digest": file.digest if file else "", "rows": study.rows, "verdicts": verdict_count}


def get_review_result(review: Stage) -> bool | None:
    """Return whether an audit or a gate passed, or None if its critic has given no review."""
    return (review.data or {}).get("passed")


def describe_missing_approval(study: Study) -> str:
    """Return why the deliverable is not approved. Empty if the last gate passed, and nothing has changed since."""
    gate = list_by_duty(study.pk, GATE).last()
    basis = get_result_basis(study)
    if not basis["digest"]:
        return f"There is no {NOTEBOOK_FILENAME}."
    if gate is None:
        return "It was not submitted to the acceptance gate."
    passed = get_review_result(gate)
    if not passed:
        return f"It failed {gate}." if passed is False else f"{gate} has given no verdict."
    if not study.executions.filter(gate=gate, state=Execution.State.PASSED, **basis).exists():
        return f"The notebook, the store or a hypothesis changed after {gate} passed it."
    return ""


def start_re_execution(run_id: int, *, user: User) -> Execution:
    """Start a run of the `notebook` kind, which re-executes the deliverable of the study `run_id`."""
    with lock_run(run_id) as run:
        load_notebook(find_notebook_artifact(run_id))
        if run.study.executions.filter(state=Execution.State.RUNNING, gate=None).exists():
            raise ConflictError("It is being re-executed already.")
        goal = f"Re-execute the deliverable of {run}"
        kind = get_kind(NOTEBOOK_KIND_NAME)
        notebook_run = start_run(RunRequest(run.revision, goal, user, Run.Trigger.NOTEBOOK, Run.Mode.EVAL, kind=kind))
        log_event(run, "deliverable", f"{user} is re-executing the deliverable")
        return run.study.executions.create(run=notebook_run, user=user, **get_result_basis(run.study))


def fail_running_executions(executions: QuerySet[Execution], ended_run: Run) -> None:
    running = executions.filter(state=Execution.State.RUNNING)
    running.update(state=Execution.State.FAILED, reason=f"It was cut off. {ended_run.reason}")
