"""`runsite runs`: list the newest runs, or show the state of one."""

from collections.abc import Iterator
from itertools import islice

import click

from runsite.cli import arguments
from runsite.cli.api_client import MAX_PAGE_SIZE, ApiClient
from runsite.cli.api_types import ACTIVE_STATUSES, Attempt, Run, Stage
from runsite.cli.commands.logs import SUGGESTED_WAIT
from runsite.cli.follow import EXIT_CODES
from runsite.cli.formatting import (
    format_age,
    format_continue_hint,
    format_elapsed,
    format_interrupt,
    format_outcome,
    format_resolve_hints,
    format_status,
    format_timestamp,
    format_total_cost,
    get_stage_icon,
    join_parts,
)
from runsite.cli.output import format_command, print_json, print_result, print_table
from runsite.cli.prompts import describe_interrupt
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line

STATUSES = [*ACTIVE_STATUSES, *EXIT_CODES]
RUN_COLUMNS = ["REF", "STATUS", "STARTED", "TOOK", "EST. COST", "OWNER", "WAITS FOR"]
STAGE_COLUMNS = ["STAGE", "STATE", "MODEL", "TURNS", "TOOK", "EST. COST", "LAST ACTED", "DOING"]


def _complete_status(context: object, parameter: object, prefix: str) -> list[str]:
    return [status for status in STATUSES if status.startswith(prefix)]


@click.command("runs")
@arguments.optional_ref_argument
@click.option("--limit", type=arguments.POSITIVE_INTEGER, default=20, metavar="N", help="The maximum number of runs.")
@click.option("--agent", metavar="NAME", shell_complete=arguments.complete_agent, help="List only this agent's runs.")
@click.option(
    "--status",
    "statuses",
    multiple=True,
    metavar="STATUS",
    shell_complete=_complete_status,
    help="List only runs with this status.",
)
@click.option("--owner", metavar="NAME", help="List only this user's runs. Use `me` for your own.")
@click.option("--project", metavar="NAME", help="List only this project's runs.")
@click.option("--chats", is_flag=True, help="List your chat turns instead.")
@arguments.json_option
def list_runs(
    ref: str | None,
    limit: int,
    agent: str | None,
    statuses: tuple[str, ...],
    owner: str | None,
    project: str | None,
    chats: bool,
    as_json: bool,
) -> None:
    """List the newest runs. With REF, show that run's attempts and stages, and the commands to run next."""
    for status in statuses:
        if status not in STATUSES:
            raise InvalidRequestError(f"{status!r} is not a status. Choose from {', '.join(STATUSES)}.")
    client = ApiClient.from_environment()
    if ref:
        overview = client.get(f"{arguments.build_run_path(ref)}overview/")
        run = overview.pop("run")
        if as_json:
            print_json({**run, **overview})
        else:
            _print_run(client, run, overview["attempts"], overview["stages"])
        return
    owner_filter = {"mine": True} if owner == "me" else {"owner": owner}
    filters = {"agent": agent, "status": statuses, "project": project, "mode": "chat" if chats else "agent"}
    runs = list(islice(client.iterate("runs/", limit=min(limit, MAX_PAGE_SIZE), **filters, **owner_filter), limit))
    if as_json:
        print_json({"runs": runs})
    elif runs:
        print_table([RUN_COLUMNS, *map(_format_run_row, runs)])
    elif agent or statuses or owner or project:
        print_result("No runs match.")
    else:
        print_result("No runs yet. Start one with `runsite run`.")


def _format_run_row(run: Run) -> list[str]:
    interrupts = run["waits_for"]
    waits_for = format_interrupt(interrupts[0], 80) if interrupts else ""
    if len(interrupts) > 1:
        waits_for += f" (+{len(interrupts) - 1})"
    return [
        run["ref"],
        format_status(run),
        format_timestamp(run["created_at"]),
        format_elapsed(run["seconds"]),
        format_total_cost(run),
        run["owner"],
        waits_for,
    ]


def _print_run(client: ApiClient, run: Run, attempts: list[Attempt], stages: list[Stage]) -> None:
    revision = f"{run['agent']} r{run['revision']}"
    if run["draft"]:
        revision += " (draft)"
    started = f"started {format_timestamp(run['created_at'])} by {run['owner']}"
    elapsed = format_elapsed(run["seconds"])
    print_result(join_parts(run["ref"], format_status(run), revision, started, elapsed, format_total_cost(run)))
    print_result(f"goal: {truncate_line(run['goal'], 300)}\n{run['url']}\n")
    print_result("".join(f"attempt {attempt['number']}: {format_outcome(attempt)}\n" for attempt in attempts))
    print_table([STAGE_COLUMNS, *map(_format_stage_row, stages)])
    for interrupt in run["waits_for"]:
        description = describe_interrupt(client, run, interrupt)
        print_result("\n".join(["", *description, *format_resolve_hints(run["ref"], interrupt)]))
    print_result("\n".join(["", *_suggest_next_steps(run, stages)]))


def _format_stage_row(stage: Stage) -> list[str]:
    return [
        f"{get_stage_icon(stage)} {stage['name']}",
        stage["state"],
        stage["model"] or "",
        str(stage["turns"]),
        format_elapsed(stage["seconds"]),
        format_total_cost(stage),
        f"{format_age(stage['last_acted_at'])} ago" if stage["last_acted_at"] else "not yet",
        stage["doing"] or "",
    ]


def _suggest_next_steps(run: Run, stages: list[Stage]) -> Iterator[str]:
    for stage in stages[1:]:
        if stage["state"] in ("failed", "halted"):
            yield f"see: {format_command('logs', run['ref'], '--stage', stage['name'])}"
    if run["status"] in ACTIVE_STATUSES:
        yield "next: " + format_command("logs", run["ref"], "--after", f"@e{run['seq']}", "--wait", SUGGESTED_WAIT)
    elif run["can_continue"]:
        yield f"see: {format_command('logs', run['ref'])}"
        yield format_continue_hint(run)
    elif run["answer"]:
        yield f"result: {truncate_line(run['answer'], 300)}"
