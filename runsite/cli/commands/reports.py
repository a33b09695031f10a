"""Commands that print or export a run's trace, report, score and audit."""

import json
import tempfile
from pathlib import Path
from typing import Any
lazy import zipfile

import click

from runsite.cli import arguments
from runsite.cli.api_client import ApiClient
from runsite.cli.arguments import build_run_path
from runsite.cli.displays import QuietDisplay
from runsite.cli.follow import RunFollower
from runsite.cli.formatting import format_timestamp
from runsite.cli.output import print_json, print_result, print_status, print_table
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_count, truncate_line

FIXED_EXPORT_ENTRY_COUNT = 4  # trace.json, score.json, REPORT.md and data/.


@click.command("trace")
@arguments.ref_argument
def print_trace(ref: str) -> None:
    """Print a run's trace.json, for example to pipe it to jq."""
    trace = ApiClient.from_environment().get(f"{build_run_path(ref)}trace/")["trace"]
    print(json.dumps(trace, indent=2))


@click.command("report")
@arguments.ref_argument
def print_report(ref: str) -> None:
    """Print a run's report, as Markdown."""
    print_result(ApiClient.from_environment().get(f"{build_run_path(ref)}report/")["markdown"].rstrip())


@click.command("export")
@arguments.ref_argument
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
def export_run(ref: str, directory: Path) -> None:
    """Write a run's trace.json, score.json, REPORT.md and data/ into a new or empty directory."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InvalidRequestError(f"{directory} is not empty. Name a new directory.")
    try:
        with tempfile.TemporaryFile() as download:
            ApiClient.from_environment().download(f"{build_run_path(ref)}export/", download)
            archive = zipfile.ZipFile(download)
            archive.extractall(directory)
    except OSError as error:
        raise InvalidRequestError(f"Cannot write {error.filename or directory}: {error.strerror}.") from None
    data_files = format_count(len(archive.namelist()) - FIXED_EXPORT_ENTRY_COUNT, "data file")
    print_result(f"Wrote trace.json, score.json, REPORT.md and {data_files} to {directory}.")


@click.command("score")
@arguments.ref_argument
@arguments.json_option
def score_run(ref: str, as_json: bool) -> None:
    """Apply the six gates to a run. If any fails, the score is 0.00 and the exit code is 1."""
    result = ApiClient.from_environment().get(f"{build_run_path(ref)}score/")
    _print_score(result, as_json)
    raise SystemExit(0 if result["score"] else 1)


@click.command("audit")
@arguments.ref_argument
@click.option("--model", metavar="NAME", help="The model that rates the run. Default: the server's default model.")
@arguments.json_option
def audit_run(ref: str, model: str | None, as_json: bool) -> None:
    """Have a model rate a run's method, evidence, reproducibility and honesty. This does not change the score."""
    client = ApiClient.from_environment()
    run_path = build_run_path(ref)
    auditor_run = client.post(f"{run_path}audit/", model=model)
    print_status(f"runsite: asking the model {auditor_run['model']}")
    RunFollower(client, auditor_run, QuietDisplay(), interactive=False).follow(0)
    result = client.get(f"{run_path}score/")
    _print_score(result, as_json)
    has_ratings = result["audit"] and result["audit"].get("pillars")
    raise SystemExit(0 if has_ratings else 1)


def _print_score(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    rows = []
    for gate in result["gates"]:
        rows.append(["✓" if gate["passed"] else "✗", gate["gate"], truncate_line(gate["evidence"], 600)])
    print_table(rows)
    print_result(f"score: {result['score']:.2f}")
    if result["audit"]:
        _print_audit(result["audit"])


def _print_audit(audit: dict[str, Any]) -> None:
    print_result(f"\nRated by {audit['rated_by']}. This is an opinion, and does not change the score.")
    if audit["pillars"]:
        for name, pillar in audit["pillars"].items():
            citations = ", ".join(pillar["citations"]) or "no citation"
            print_result(f"{name:16} {pillar['rating']:g}/5  {truncate_line(pillar['why'], 600)} [{citations}]")
    else:
        print_result(audit["error"] or "It has not answered yet.")
    for node, external_reads in audit["cached_nodes_that_read_the_outside"].items():
        print_result(f"{node} was cached, and had read the outside world: {', '.join(external_reads)}")


@click.command("status")
@arguments.json_option
def print_agent_status(as_json: bool) -> None:
    """Show each agent's latest run, its best score, and the suggested next step."""
    agents = ApiClient.from_environment().get("status/")["results"]
    if as_json:
        print_json({"agents": agents})
        return
    rows = [["AGENT", "LATEST RUN", "STATUS", "SCORE", "BEST", "NEXT"]]
    for agent in agents:
        run = agent["run"]
        run_cells = [format_timestamp(run["created_at"]), run["status"]] if run else ["never", ""]
        score_cells = ["" if score is None else f"{score:.2f}" for score in (agent["score"], agent["best_score"])]
        rows.append([agent["agent"], *run_cells, *score_cells, agent["next"][1]])
    print_table(rows)
