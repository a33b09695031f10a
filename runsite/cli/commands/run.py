"""`runsite run`: start or continue a run, and follow it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from runsite.cli import agent_directory, arguments
from runsite.cli.api_client import ApiClient, ForbiddenError
from runsite.cli.api_types import Run
from runsite.cli.arguments import build_run_path, read_text_argument
from runsite.cli.displays import QuietDisplay, create_progress_display
from runsite.cli.follow import EXIT_CODES, RunFollower
from runsite.cli.output import format_command, print_json, print_result, print_status
from runsite.lib.errors import InvalidRequestError

MAX_ATTACHMENT_BYTES = 200 * 2**20
RECORD_COLLECTIONS = ("steps", "states", "events", "approvals", "questions", "notes", "artifacts")


class VariadicOnlyCommand(click.Command):
    """Rewrites `--only A B` as `--only A --only B`, because click has no variadic options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        expanded_args: list[str] = []
        is_in_node_list = False
        for argument in args:
            if argument.startswith("-"):
                is_in_node_list = argument == "--only"
            elif is_in_node_list and expanded_args[-1] != "--only":
                expanded_args.append("--only")
            expanded_args.append(argument)
        return super().parse_args(ctx, expanded_args)


@click.command("run", cls=VariadicOnlyCommand)
@click.argument("target", metavar="AGENT|FOLDER", required=False, shell_complete=arguments.complete_agent_or_directory)
@click.argument("goal", required=False)
@click.option(
    "--attach",
    "attachments",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Attach a file to the run.",
)
@click.option("--detach", is_flag=True, help="Print the run's reference, and exit immediately.")
@click.option(
    "--continue", "continued_ref", metavar="REF", shell_complete=arguments.complete_ref, help="Continue this run."
)
@click.option(
    "--limit", "limits", multiple=True, metavar="NAME=VALUE", help="With --continue: raise a limit, such as usd=5."
)
@click.option(
    "--repeat-calls", is_flag=True, help="With --continue: let an agent that cannot be replayed repeat its calls."
)
@click.option(
    "--reuse", is_flag=False, flag_value="latest", metavar="[REF]", help="Reuse a workflow's unchanged nodes."
)
@click.option("--only", multiple=True, metavar="NODE...", help="Run only these nodes, and those downstream.")
@click.option("--json", "as_json", is_flag=True, help="Print the run's full record as JSON, and never prompt.")
@click.option("--quiet", is_flag=True, help="Print no progress, only questions and an unsuccessful outcome.")
@arguments.project_option
def start_run(
    target: str | None,
    goal: str | None,
    attachments: Sequence[Path],
    detach: bool,
    continued_ref: str | None,
    limits: Sequence[str],
    repeat_calls: bool,
    reuse: str | None,
    only: Sequence[str],
    as_json: bool,
    quiet: bool,
    project: str | None,
) -> None:
    """Start a run and follow it. Progress goes to standard error, and the answer to standard output.

    FOLDER is an agent's directory, which runs as a draft revision. A GOAL of - is read from standard input. With
    --continue, GOAL is a note.

    Ctrl+C stops the run gracefully, and a second Ctrl+C kills it.

    Exit codes: 0 completed, or parked for a named event; 1 failed, halted or interrupted;
    2 rejected before starting; 3 stopped; 130 cancelled.
    """
    client = ApiClient.from_environment()
    if continued_ref:
        if attachments or reuse or only:
            raise InvalidRequestError(
                "A continued run keeps its files and nodes, so --attach, --reuse and --only do not go with it."
            )
        previous = client.get(build_run_path(continued_ref))
        run = _continue_run(client, previous, _extract_note(client, previous, target, goal), limits, repeat_calls)
        cursor = previous["seq"]
    elif repeat_calls:
        raise InvalidRequestError("--repeat-calls goes with --continue.")
    elif limits:
        raise InvalidRequestError("--limit goes with --continue. A new run has the limits of its config.yaml.")
    elif target:
        run = _create_run(client, target, goal, attachments, project=project, reuse=reuse, only=only)
        cursor = 0
    else:
        raise InvalidRequestError('Name an agent or a directory, as in: runsite run general "What is 6 * 7?"')

    follower = None
    if not detach:  # Before anything is printed, because the follower installs the Ctrl+C handler.
        display = QuietDisplay() if quiet else create_progress_display()
        follower = RunFollower(client, run, display, interactive=not (as_json or quiet))
    if not quiet:
        print_status(f"runsite: {run['ref']} started · watch: {format_command('logs', run['ref'])}")
        if not continued_ref and target and agent_directory.is_agent_directory(target):
            draft_note = ", a draft" if run["draft"] else ""
            print_status(f"It runs the directory {target}, which is revision {run['revision']}{draft_note}.")
    if follower:
        run = follower.follow(cursor)

    if run["status"] == "failed" and not quiet:
        _print_tracebacks(client, run)
    if as_json:
        print_json(_fetch_record(client, run))
    elif detach:
        print_result(run["ref"])
    elif run["answer"]:
        print_result(run["answer"])
    raise SystemExit(0 if detach or run["status"] == "waiting" else EXIT_CODES[run["status"]])


def _create_run(
    client: ApiClient,
    target: str,
    goal: str | None,
    attachments: Sequence[Path],
    *,
    project: str | None,
    reuse: str | None,
    only: Sequence[str],
) -> Run:
    if reuse and reuse != "latest":
        reuse = client.get(build_run_path(reuse))["ref"]
    node_names = [name for value in only for name in value.split(",") if name]
    goal = read_text_argument(goal or "")
    for file in attachments:
        if not (file.is_file() and os.access(file, os.R_OK)):
            raise InvalidRequestError(f"{file} is not a file that you can read.")
        if file.stat().st_size > MAX_ATTACHMENT_BYTES:
            raise InvalidRequestError(f"{file} is larger than {MAX_ATTACHMENT_BYTES // 2**20} MB.")
    agent, draft_revision = agent_directory.resolve_target(client, target, project)
    return client.post(
        "runs/",
        attachments=attachments,
        idempotency_key=os.urandom(16).hex(),
        project=project,
        agent=agent,
        revision=draft_revision,
        goal=goal,
        reuse=reuse,
        only=node_names or None,
    )


def _extract_note(client: ApiClient, run: Run, target: str | None, goal: str | None) -> str | None:
    """Return the note among the positional arguments of `--continue`.

    The agent or directory may be omitted, and then `target` is the note. If it is given, it must match `run`.
    """
    if target and agent_directory.is_agent_directory(target):
        revision = client.get(f"agents/{run['agent']}/revisions/{run['revision']}/", project=run["project"])
        if agent_directory.read_agent_files(Path(target).resolve()) != revision["files"]:
            raise InvalidRequestError(
                f"{target} differs from revision {run['revision']}, which the run keeps. Start a new run to try it."
            )
    elif target != run["agent"]:
        if goal is None and all(agent["name"] != target for agent in client.iterate("agents/")):
            return target
        raise InvalidRequestError(f"{run['ref']} is a run of {run['agent']}, and not of {target}.")
    return goal


def _continue_run(client: ApiClient, run: Run, note: str | None, limits: Sequence[str], repeat_calls: bool) -> Run:
    new_limits = {}
    for limit in limits:
        name, _, value = limit.partition("=")
        new_limits[name] = value
    return client.post(
        f"runs/{run['id']}/continue/",
        instruction=read_text_argument(note or ""),
        limits=new_limits,
        repeat_calls=repeat_calls or None,
    )


def _print_tracebacks(client: ApiClient, run: Run) -> None:
    """Print the distinct tracebacks of the failed stages, if the user may see them."""
    with suppress(ForbiddenError):
        states = client.iterate(f"runs/{run['id']}/states/")
        tracebacks = [state["traceback"] for state in states if state["failed"] and state["traceback"]]
        for traceback in dict.fromkeys(tracebacks):
            print_status(traceback)


def _fetch_record(client: ApiClient, run: Run) -> dict[str, Any]:
    """Return the run with all its collections. `steps` and `states` are None if the user may not see them."""
    run_path = f"runs/{run['id']}/"
    record = {**run, **client.get(f"{run_path}overview/"), **dict.fromkeys(RECORD_COLLECTIONS)}
    del record["run"]
    for collection in RECORD_COLLECTIONS:
        with suppress(ForbiddenError):
            record[collection] = list(client.iterate(f"{run_path}{collection}/"))
    return record
