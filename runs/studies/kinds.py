"""The `study` and `notebook` run kinds."""

import re
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

from django.db.models import Count

from agents.config import source_analysis
from agents.config.sections import Limits
from agents.config.studies import PROBLEM_STATEMENT_FILE
from agents.models import Revision
from runs.models import Run, Stage
from runs.presenters.viewer.spans import WorkSpan
from runs.reports.export import write_json_lines
from runs.services.kinds import CheckStatus, PreflightCheck, RunKind, register_kind
from runs.studies import csv_export, delegations, deliverable, inspector, store
from runs.studies.delegations import AUDIT, DELEGATION_CUTOFF_FACTOR, GATE, VALIDATION, WORK
from runs.studies.models import NOTEBOOK_KIND_NAME, STUDY_KIND_NAME, Evaluation, Execution, Study
from runsite.lib.errors import InvalidRequestError
from runsite.lib.file_content import decode_file_content
from runsite.lib.formatting import format_count, truncate_line

FORK_REFUSAL = "A study is not forked at a card, as its store is not part of the copy. Continue or re-run it."
HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
SUCCESS_CRITERIA_LINE = re.compile(r"^.*\b(?:success|acceptance criteria|done when)\b.*", re.IGNORECASE | re.MULTILINE)


def _read_statement(revision: Revision) -> str:
    return HTML_COMMENT.sub("", revision.files.get(PROBLEM_STATEMENT_FILE, "")).removeprefix("\ufeff").strip()


def _check_statement(statement: str) -> PreflightCheck:
    name = "Statement present"
    has_body = any(line.strip() and not line.startswith("#") for line in statement.splitlines())
    if not has_body:
        return PreflightCheck(name, CheckStatus.BLOCKED, f"Describe the problem in {PROBLEM_STATEMENT_FILE}.")
    word_count = format_count(len(statement.split()), "word")
    return PreflightCheck(name, CheckStatus.PASSED, f"{PROBLEM_STATEMENT_FILE} has {word_count}.")


def _check_evaluator(revision: Revision) -> PreflightCheck:
    name = "Evaluator found"
    entry_point = revision.config.evaluator
    if entry_point is None:
        return PreflightCheck(name, CheckStatus.NEEDS_REVIEW, "The config names none, so the store will stay empty.")
    if problem := next(
        source_analysis.find_entry_point_problems(entry_point, revision.files, must_be_defined=True), None
    ):
        return PreflightCheck(name, CheckStatus.BLOCKED, problem)
    return PreflightCheck(name, CheckStatus.PASSED, entry_point)


def _check_success_criteria(statement: str) -> PreflightCheck:
    match = SUCCESS_CRITERIA_LINE.search(statement)
    criteria = truncate_line(re.sub(r"^#.*", "", statement[match.start() :]), 200) if match else ""
    hint = f"Is this enough to tell when it is done? “{criteria}”" if criteria else "The statement seems to name none."
    return PreflightCheck("Success criteria stated", CheckStatus.NEEDS_REVIEW, hint)


class StudyKind(RunKind):
    name = STUDY_KIND_NAME
    root_is_loop = True
    fork_refusal = FORK_REFUSAL
    default_limits = Limits(steps=200, tool_calls=1000, time=2 * 3600)
    stop_factor = 2.0
    kill_factor = 2.5
    time_marks = (1, DELEGATION_CUTOFF_FACTOR, stop_factor)
    prefers_agent_mode = True
    root_label = "strategizer"
    stop_description = "Each agent finishes its step, then writes a retrospective."
    stopped_report_heading = "Retrospective"
    tabs = ("timeline", "hypotheses", "data", "deliverable", "logs", "setup")
    log_sources = ("monitor", "watchdog")

    def get_default_goal(self, revision: Revision) -> str:
        title = _read_statement(revision).partition("\n")[0].lstrip("# ")
        return truncate_line(title, 200) or f"Study {revision.agent}"

    def list_checks(self, revision: Revision) -> Iterator[PreflightCheck]:
        statement = _read_statement(revision)
        yield _check_statement(statement)
        yield _check_evaluator(revision)
        yield _check_success_criteria(statement)

    def initialize_run(self, run: Run, root: Stage) -> None:
        for check in self.list_checks(run.revision):
            if check.status == CheckStatus.BLOCKED:
                raise InvalidRequestError(f"The study cannot start. {check.message}")
        run.stages.filter(pk=root.pk).update(name=self.root_label)
        Study.objects.create(run=run, root=root)

    def finalize_run(self, run: Run) -> None:
        deliverable.fail_running_executions(Execution.objects.filter(gate__run=run), run)
        store.add_lost_rows(run)
        run.verdict = "unapproved" if deliverable.describe_missing_approval(run.study) else "gated"

    def get_header_context(self, run: Run) -> dict[str, Any]:
        return {"study": run.study, "counted_stages": delegations.list_by_duty(run.pk, WORK)}

    def select_spans(self, run: Run, spans: list[WorkSpan]) -> list[WorkSpan]:
        """Label each delegation's span by its duty, and omit the validators."""
        row_counts = dict(Evaluation.objects.filter(study=run.pk).values_list("stage").annotate(rows=Count("*")))
        for span in spans:
            stage = span.stage
            assert stage
            duty = delegations.get_duty(stage)
            if duty == WORK:
                span.tags = [f"H{number}" for number in stage.input["hypotheses"]]
                if run.revision.config.evaluator:
                    span.tags.append(format_count(row_counts.get(stage.pk, 0), "evaluation"))
                span.flag = "falsify" if stage.input["falsify"] else ""
            elif duty in (AUDIT, GATE):
                span.is_marker = duty == GATE
                span.flag = "critic"
                passed = deliverable.get_review_result(stage)
                if passed is not None:
                    span.state = "passed" if passed else "failed"
                elif span.state == Stage.State.COMPLETED:
                    span.state = "unknown"
        return [span for span in spans if span.stage and delegations.get_duty(span.stage) != VALIDATION]

    def get_stage_context(self, run: Run, stage: Stage) -> dict[str, Any]:
        return inspector.build_delegation_context(run, stage)

    def write_export(self, run: Run, archive: ZipFile) -> None:
        csv_export.write_tables(run.study, lambda name: archive.open(f"tables/{name}", "w", force_zip64=True))
        for name, text in run.revision.files.items():
            archive.writestr(f"setup/{name}", decode_file_content(text))
        querysets = {
            "stages": run.stages.order_by("pk"),
            "steps": run.steps.order_by("number"),
            "events": run.events.order_by("seq"),
            "notes": run.notes.order_by("pk"),
            "executions": run.study.executions.order_by("pk"),
        }
        for name, rows in querysets.items():
            write_json_lines(archive, f"record/{name}.jsonl", rows)


class NotebookKind(RunKind):
    """A re-execution of a study's deliverable that a user requested."""

    name = NOTEBOOK_KIND_NAME
    can_rerun = False
    fork_refusal = FORK_REFUSAL
    requests_models = False

    def initialize_run(self, run: Run, root: Stage) -> None:
        Run.objects.filter(pk=run.pk).update(limit_seconds=deliverable.EXECUTION_TIMEOUT_SECONDS)

    def finalize_run(self, run: Run) -> None:
        deliverable.fail_running_executions(Execution.objects.filter(run=run), run)


register_kind(StudyKind())
register_kind(NotebookKind())
