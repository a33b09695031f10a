"""`runsite eval`: run an agent's eval cases, and compare the results with the previous evaluation."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from runsite.cli import agent_directory, arguments
from runsite.cli.api_client import ApiClient, ServerUnreachableError
from runsite.cli.api_types import CaseOutcome, Evaluation, EvaluationReport
from runsite.cli.formatting import format_interrupt, format_resolve_hints, format_total_cost, join_parts
from runsite.cli.output import print_json, print_result, print_status, print_table
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_count, truncate_line

EXIT_REGRESSED = 1
EXIT_STOPPED = 3
EXIT_ERRORS = 4


@click.command("eval")
@click.argument("target", metavar="AGENT|FOLDER", shell_complete=arguments.complete_agent_or_directory)
@arguments.revision_option
@click.option("--model", metavar="NAME", help="The model to evaluate. Default: the agent's model.")
@click.option(
    "--scorer", type=click.Choice(["contains", "exact", "judge"]), help="How to score answers. Default: contains."
)
@click.option("--judge", metavar="MODEL", help="Score with this model as the judge.")
@click.option("--tag", metavar="TAG", help="Run only the cases with this tag.")
@click.option(
    "--import",
    "import_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Add the cases in this JSON Lines file, and exit.",
)
@click.option("--export", is_flag=True, help="Print the cases as JSON Lines, and exit.")
@arguments.json_option
@arguments.project_option
def evaluate_agent(
    target: str,
    revision: int | None,
    model: str | None,
    scorer: str | None,
    judge: str | None,
    tag: str | None,
    import_path: Path | None,
    export: bool,
    as_json: bool,
    project: str | None,
) -> None:
    """Run an agent's eval cases.

    Exit codes: 1 a case that has passed before fails now; 3 the evaluation was stopped; 4 no regression, but a case
    had an error.
    """
    client = ApiClient.from_environment()
    agent, draft_revision = agent_directory.resolve_target(client, target, project)
    agent_path = arguments.build_agent_path(agent)
    if import_path:
        _import_cases(client, agent_path, import_path, project)
    if export:
        cases = client.iterate(f"{agent_path}cases/", project=project)
        sys.stdout.writelines(f"{json.dumps(case)}\n" for case in cases)
    if import_path or export:
        return
    if judge and not scorer:
        scorer = "judge"
    report = client.post(
        f"{agent_path}evaluations/",
        project=project,
        revision=draft_revision or revision,
        model=model,
        scorer=scorer,
        judge=judge,
        tag=tag,
    )
    report = _follow_evaluation(client, report)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    raise SystemExit(_get_exit_code(report["evaluation"]))


def _import_cases(client: ApiClient, agent_path: str, file: Path, project: str | None) -> None:
    if not file.is_file():
        raise InvalidRequestError(f"{file} is not a file.")
    text = agent_directory.read_unicode_file(file)
    cases = client.post(f"{agent_path}cases/", jsonl=text, file=file.name, project=project)["results"]
    print_status(f"Imported {format_count(len(cases), 'case')}.")


def _get_exit_code(evaluation: Evaluation) -> int:
    if evaluation["stopped"]:
        return EXIT_STOPPED
    if evaluation["regressions"]:
        return EXIT_REGRESSED
    return EXIT_ERRORS if evaluation["error_count"] else 0


def _follow_evaluation(client: ApiClient, report: EvaluationReport) -> EvaluationReport:
    """Poll until the evaluation ends, and return its final report. Ctrl+C stops the evaluation."""
    evaluation = report["evaluation"]
    path = f"evaluations/{evaluation['id']}/"
    shown_interrupt_ids: set[int] = set()
    try:
        print_status(f"runsite: evaluating {format_count(evaluation['cases'], 'case')} · {evaluation['url']}")
        while not report["evaluation"]["ended_at"]:
            time.sleep(0.2 + report["evaluation"]["cases"] / 500)
            with suppress(ServerUnreachableError):
                report = client.get(path)
            for outcome in report["outcomes"]:
                _print_new_interrupts(outcome, shown_interrupt_ids)
    except KeyboardInterrupt:
        return client.post(f"{path}stop/")
    return report


def _print_new_interrupts(outcome: CaseOutcome, shown_ids: set[int]) -> None:
    for interrupt in outcome["waits_for"] or ():
        if interrupt["id"] not in shown_ids:
            shown_ids.add(interrupt["id"])
            hints = format_resolve_hints(outcome["run"], interrupt)
            print_status("\n".join([f"{outcome['id']}: {format_interrupt(interrupt)}", *hints]))


def _format_summary(evaluation: Evaluation) -> str:
    counts = f"{evaluation['passed']} of {evaluation['cases']} passed"
    if evaluation["error_count"]:
        counts += f", {format_count(evaluation['error_count'], 'error')}"
    revision = f"r{evaluation['revision']}"
    return join_parts(counts, revision, evaluation["model"], evaluation["scoring"], format_total_cost(evaluation))


def _format_case_row(outcome: CaseOutcome) -> list[str]:
    result = "REGRESSED" if outcome["regressed"] else outcome["result"] or "not run"
    reason = truncate_line(outcome["why"], 120)
    if not reason and outcome["passed"] is False:
        expected = truncate_line(outcome["expected"], 40)
        actual = truncate_line(outcome["answer"] or "", 60)
        reason = f"expected {expected!r}, got {actual!r}"
    return [truncate_line(outcome["id"]), result, outcome["previous_result"] or "", outcome["run"] or "", reason]


def _print_report(report: EvaluationReport) -> None:
    print_table([["CASE", "RESULT", "BEFORE", "RUN", "WHY"], *map(_format_case_row, report["outcomes"])])
    evaluation = report["evaluation"]
    print_result(f"\nnow:    {_format_summary(evaluation)} · {format_count(evaluation['regressions'], 'regression')}")
    if report["previous"]:
        print_result(f"before: {_format_summary(report['previous'])}")
