"""A study's own tools. No config lists them: each stage gets those of its duty.

Models receive the tools' names, parameters and docstrings.
"""

from functools import partial
from typing import Annotated, Literal, cast

from django.db.models import Q
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from agents.runtime.journal import GracefulStop
from agents.tools.builtin.collaboration import MessageText
from agents.tools.registry import Tool, ToolError, ToolOutput, Workspace, tool
from runs.models import Run, Stage, StageInput
from runs.studies import deliverable, hypotheses, monitor, store
from runs.studies.delegations import (
    AUDIT,
    GATE,
    STRATEGIZER,
    VALIDATION,
    WORK,
    get_or_create_member,
    list_by_duty,
    resolve_cited_delegations,
)
from runs.studies.executor import prompts
from runs.studies.executor.notebook import execute_notebook
from runs.studies.hypotheses import get_hypothesis
from runs.studies.models import Study, Verdict
from runs.studies.notebooks.nbformat import MAX_CELLS, NOTEBOOK_FILENAME, build_notebook
from runs.worker.executors.collaboration import CallCollaboration
from runsite.lib.database.async_calls import retry_database_call
from runsite.lib.formatting import format_count
from runsite.lib.validation import suggest_alternative

STUDY_TOOLS: dict[str, Tool] = {}
READ_TOOL_NAMES = ("query_store", "list_hypotheses")
TOOL_NAMES_BY_DUTY = {
    STRATEGIZER: (
        "state_hypothesis",
        "delegate",
        "record_verdict",
        "retract_verdict",
        "request_audit",
        *READ_TOOL_NAMES,
        "write_deliverable",
        "submit_deliverable",
    ),
    WORK: READ_TOOL_NAMES,
    AUDIT: (*READ_TOOL_NAMES, "give_review"),
    GATE: (*READ_TOOL_NAMES, "give_review"),
    VALIDATION: ("query_store", "give_ruling"),
}
RULINGS = {"uphold": Verdict.Ruling.UPHELD, "weaken": Verdict.Ruling.WEAKENED, "reject": Verdict.Ruling.REJECTED}

study_tool = partial(tool, registry=STUDY_TOOLS)


def _strip_hypothesis_prefix(value: object) -> object:
    return value.lstrip("Hh") if isinstance(value, str) else value


NonBlankText = Annotated[str, Field(min_length=1, max_length=4000, pattern=r"\S")]
Belief = Annotated[float, Field(ge=0, le=1, description="The chance that it is true.")]
HypothesisNumber = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_strip_hypothesis_prefix)]
DelegationNames = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=50)]


class Source(BaseModel):  # A cell. Its name is in the tool's schema, and a docstring would be too.
    model_config = ConfigDict(extra="forbid")

    kind: Literal["markdown", "code"]
    source: Annotated[str, Field(max_length=100_000)]


@study_tool("💡", repeatable=True)
async def state_hypothesis(
    workspace: Workspace,
    statement: NonBlankText,
    criterion: NonBlankText,
    prediction: NonBlankText,
    belief: Belief = 0.5,
) -> str:
    """State a hypothesis. `criterion` is the observation that would falsify it. None of this can be changed later."""
    call = _get_call(workspace)
    hypothesis = await call.context.writer.write(
        lambda run: hypotheses.create_hypothesis(run, call.call_key, statement, criterion, prediction, belief)
    )
    return f"It is hypothesis {hypothesis.number}."


@study_tool("🤝", waits=True)
async def delegate(
    workspace: Workspace,
    role: str,
    task: MessageText,
    hypotheses: Annotated[list[HypothesisNumber], Field(max_length=50)] = [],  # noqa: B006
    falsify: bool = False,
    wait: bool = False,
) -> str:
    """Hand a task to a role, naming the hypotheses that it tests. Set `falsify` if it is an attempt to break them.

    You get the delegation's name at once, and its report later. With `wait`, you get the report instead.
    """
    call = _get_call(workspace)
    roles = prompts.get_roles(call.context.root_config)
    if role not in roles:
        raise ToolError(f"There is no role {role}. {suggest_alternative(role, roles)}")
    if falsify and not hypotheses:
        raise ToolError("Name the hypotheses that it should try to falsify.")
    numbers = sorted(set(hypotheses))

    def create_stage(run: Run) -> Stage:
        for number in numbers:
            get_hypothesis(run, number)  # Raises if it does not exist.
        stage_input: StageInput = {"hypotheses": numbers, "falsify": falsify, "background": not wait}
        return _create_member(call, run, role, WORK, task, stage_input)

    return await call.run_delegation(create_stage, wait)


@study_tool("⚖️", waits=True)
async def record_verdict(
    workspace: Workspace,
    hypothesis: HypothesisNumber,
    verdict: Literal["open", "supported", "falsified", "inconclusive"],
    belief: Belief,
    evidence: NonBlankText,
    delegations: Annotated[DelegationNames, Field(min_length=1)],
) -> str:
    """Judge a hypothesis, citing by name the finished delegations that the evidence comes from.

    `supported` needs a finished attempt to falsify it. A validator may weaken or reject your verdict.
    """
    call = _get_call(workspace)

    def build_claim(run: Run) -> hypotheses.Claim:
        return hypotheses.build_claim(run, hypothesis, verdict, belief, evidence, delegations)

    def record_without_validation(run: Run) -> str:
        return hypotheses.describe_verdict(hypotheses.record_verdict(run, call.call_key, build_claim(run), {}))

    def create_validator(run: Run) -> Stage:
        task = f"Validate that H{hypothesis} is {verdict}."
        return _create_member(call, run, "validator", VALIDATION, task, {"claim": dict(build_claim(run))})

    if call.context.root_config.validator is None:
        return await call.context.writer.write(record_without_validation)
    await _wait_for_member(call, await call.start_delegation(create_validator))
    entry = await retry_database_call(hypotheses.find_verdict, call.context.run.pk, call.call_key)
    assert entry  # It was recorded when the validator's stage ended.
    return hypotheses.describe_verdict(entry)


@study_tool("↩️", repeatable=True)
async def retract_verdict(
    workspace: Workspace, hypothesis: HypothesisNumber, reason: NonBlankText, belief: Belief = 0.5
) -> str:
    """Take back the verdict on a hypothesis, which opens it again. Its history keeps both."""
    call = _get_call(workspace)
    await call.context.writer.write(
        lambda run: hypotheses.retract_verdict(run, call.call_key, hypothesis, reason, belief)
    )
    return f"H{hypothesis} is open again."


@study_tool("📋", read_only=True)
async def list_hypotheses(workspace: Workspace) -> str:
    """The study's hypotheses, and where each stands."""
    study = await _load_study(workspace)
    return await retry_database_call(prompts.format_hypotheses, study) or "There are none yet."


@study_tool("🗃️", read_only=True)
async def query_store(
    workspace: Workspace,
    sort: str = "",
    descending: bool = False,
    only_counted: bool = False,
    namespace: str = "",
    delegation: str = "",
    offset: Annotated[int, Field(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Field(ge=1, le=100)] = 10,
) -> ToolOutput:
    """Read rows of the store, sorted by a column. Without `sort`, the best counted rows come first."""
    study = await _load_study(workspace)
    columns = store.list_columns(study)
    objective = study.config.objective
    if not sort and objective and study.best:
        sort = next(column.label for column in columns if (column.side, column.name) == ("outputs", objective.column))
        descending = objective.sign < 0
        only_counted = True
    lookups = {"counts": only_counted, "namespace": namespace, "stage__name": delegation}
    row_filter = Q(**{name: value for name, value in lookups.items() if value})
    rows = await retry_database_call(store.load_page, study, row_filter, sort or "row", descending, offset, limit)
    totals = prompts.format_store_totals(study)
    result = {
        "summary": totals,
        "columns": [column.label for column in columns],
        "rows": [[column.get_value(row) for column in columns] for row in rows],
    }
    return ToolOutput(result, f"{format_count(len(rows), 'row')} read. {totals}")


@study_tool("🔎", waits=True)
async def request_audit(workspace: Workspace, focus: MessageText, delegations: DelegationNames = []) -> str:  # noqa: B006
    """Have the critic audit the study so far, and wait for its review. By default it reads the latest delegations."""
    call = _get_call(workspace)

    def create_audit(run: Run) -> Stage:
        names = [stage.name for stage in resolve_cited_delegations(run.pk, delegations)] or _list_latest_work(run)
        return _create_member(call, run, "audit", AUDIT, focus, {"about": names})

    return await _wait_for_review(call, await call.start_delegation(create_audit))


@study_tool("📓", repeatable=True, timeout_seconds=deliverable.EXECUTION_TIMEOUT_SECONDS)
async def write_deliverable(
    workspace: Workspace,
    headline: Annotated[str, Field(min_length=1, max_length=500)],
    cells: Annotated[list[Source], Field(min_length=1, max_length=MAX_CELLS - 1)],
) -> ToolOutput:
    """Write pipeline.ipynb afresh, run it, and see its outputs. `headline` is the study's result in one sentence.

    Its Python runs offline, in a folder with store.csv and hypotheses.csv. Compute every figure from those, with the
    standard library and the study's requirements. It must print the same each time.
    """
    call = _get_call(workspace)
    draft = build_notebook(headline, [(cell.kind, cell.source) for cell in cells])
    notebook = await execute_notebook(call.context.run.pk, draft)
    await workspace.write(NOTEBOOK_FILENAME, notebook.serialize().encode())
    await call.context.writer.write(
        partial(monitor.check_claims, subject="The deliverable", text=notebook.markdown_text, key=call.call_key)
    )
    summary = f"Saved {NOTEBOOK_FILENAME}. {notebook.describe_error()}".strip()
    return ToolOutput(f"{summary}\n{notebook.format_for_model(include_sources=False)}", summary)


@study_tool("🚦", waits=True)
async def submit_deliverable(workspace: Workspace) -> str:
    """Send pipeline.ipynb to the acceptance gate, which runs it again and has the critic review it.

    Do this last: a later evaluation, verdict or change of the notebook needs a new gate.
    """
    call = _get_call(workspace)

    def create_gate(run: Run) -> Stage:
        deliverable.load_notebook(deliverable.find_notebook_artifact(run.pk))  # Raises if it is missing or invalid.
        if unfinished := list_by_duty(run.pk, WORK).filter(ended_at=None).first():
            raise ToolError(f"{unfinished} is still at work, and could change the store. Wait for it with check_in.")
        task = "Decide whether to accept the deliverable."
        return _create_member(call, run, "gate", GATE, task, {"about": _list_latest_work(run)})

    return await _wait_for_review(call, await call.start_delegation(create_gate))


@study_tool("🧐", repeatable=True)
async def give_review(workspace: Workspace, passed: bool, review: MessageText) -> str:
    """Give your verdict, and your findings. Name the delegations and rows that they are about."""
    call = _get_call(workspace)
    await call.context.writer.update_stage(call.stage, data={"passed": passed, "review": review})
    return "Your review is recorded."


@study_tool("🧐", repeatable=True)
async def give_ruling(
    workspace: Workspace,
    ruling: Literal["uphold", "weaken", "reject"],
    note: NonBlankText,
    belief: Belief | None = None,
    inconclusive: bool = False,
) -> str:
    """Rule on the verdict. To weaken it, give a belief nearer to 0.5, or make it inconclusive, or both."""
    call = _get_call(workspace)
    data = hypotheses.ValidatorRuling(ruling=RULINGS[ruling], note=note)
    if ruling == "weaken":
        claim = hypotheses.get_claim(call.stage)
        data["verdict"], data["belief"] = hypotheses.weaken_claim(claim, belief, inconclusive)
    await call.context.writer.update_stage(call.stage, data=data)
    return "Your ruling is recorded."


def _get_call(workspace: Workspace) -> CallCollaboration:
    return cast(CallCollaboration, workspace.collaboration)


async def _load_study(workspace: Workspace) -> Study:
    studies = Study.objects.select_related("run__revision")
    return await retry_database_call(studies.get, pk=_get_call(workspace).context.run.pk)


def _create_member(call: CallCollaboration, run: Run, role: str, duty: str, task: str, extra: StageInput) -> Stage:
    return get_or_create_member(run, call.context.stages.root, call.call_key, role, duty, task, extra)


def _list_latest_work(run: Run) -> list[str]:
    """Return the names of the latest work delegations that have ended, oldest first."""
    newest_first = list_by_duty(run.pk, WORK).exclude(ended_at=None).reverse()
    return list(newest_first.values_list("name", flat=True)[: prompts.MAX_REPORTS])[::-1]


async def _wait_for_member(call: CallCollaboration, stage: Stage) -> None:
    await call.context.activity.wait_until(lambda: stage.report)
    if stage.state == Stage.State.STOPPED:
        raise GracefulStop("stopped", f"{stage} had not finished.")


async def _wait_for_review(call: CallCollaboration, stage: Stage) -> str:
    await _wait_for_member(call, stage)
    await retry_database_call(stage.refresh_from_db, fields=["data"])
    passed = deliverable.get_review_result(stage)
    if passed is None:
        raise ToolError(f"The critic gave no verdict in {stage}. {stage.report}")
    assert stage.data
    return f"{stage} {'passed' if passed else 'failed'}. {stage.data['review']}"
