"""`runsite logs`: a run's events, in pages that a script or an agent can fetch one after another."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from runsite.cli import arguments
from runsite.cli.api_client import MAX_PAGE_SIZE, ApiClient, ServerUnreachableError
from runsite.cli.api_types import ACTIVE_STATUSES, Event, EventPage
from runsite.cli.follow import poll_event_pages
from runsite.cli.formatting import (
    format_continue_hint,
    format_event,
    format_interrupt,
    format_outcome,
    format_resolve_hints,
)
from runsite.cli.output import format_command, print_json, print_result, print_status
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import parse_duration

DEFAULT_LIMIT = 40
MAX_WAIT_SECONDS = 300
SUGGESTED_WAIT = "90s"


@click.command("logs")
@arguments.optional_ref_argument
@click.argument("handle", metavar="[@EVENT]", required=False)
@click.option("--full", is_flag=True, help="Print the full text of @EVENT, with credentials masked.")
@click.option("--agent", metavar="NAME", help="Print only this agent's events.")
@click.option("--stage", metavar="NAME", help="Print only this stage's events.")
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_PAGE_SIZE),
    default=DEFAULT_LIMIT,
    metavar="N",
    help="The maximum number of events.",
)
@click.option("--after", metavar="CURSOR", help="Print the events after this cursor, oldest first.")
@click.option("--wait", metavar="TIME", help="Wait this long for a new event; 5m at most.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing events until the run ends.")
@arguments.json_option
def print_logs(
    ref: str | None,
    handle: str | None,
    full: bool,
    agent: str | None,
    stage: str | None,
    limit: int,
    after: str | None,
    wait: str | None,
    follow: bool,
    as_json: bool,
) -> None:
    """Print a run's latest events, and the command that prints the next ones. REF defaults to your newest run."""
    if ref and ref.startswith("@") and not handle:
        handle = ref
        ref = None
    if follow and (as_json or handle):
        raise InvalidRequestError(
            "--follow does not combine with --json or an event. To follow in JSON, run each answer's `next`."
        )
    if full and not handle:
        raise InvalidRequestError("--full prints one event, so name it, as in: runsite logs REF @e12 --full")
    wait_seconds = _parse_wait(wait)
    cursor = _parse_handle(after) if after else None
    client = ApiClient.from_environment()
    run_path = arguments.build_run_path(ref or _find_newest_run(client))
    if handle:
        _print_single_event(client, run_path, _parse_handle(handle), full, as_json)
        return
    if cursor:
        last_seq = client.get(run_path)["seq"]
        if cursor > last_seq:
            raise InvalidRequestError(
                f"The cursor {after} is past the run's last event, @e{last_seq}. Leave --after out to start again."
            )
    filters: dict[str, Any] = {"agent": agent, "stage": stage}
    page = client.get(
        f"{run_path}events/", after=cursor, last=cursor is None, limit=limit, wait=wait_seconds, **filters
    )
    if follow:
        page = _follow_events(client, run_path, page, filters)
    options = {"wait": wait or SUGGESTED_WAIT, **filters, "limit": None if limit == DEFAULT_LIMIT else limit}
    _print_page(page, _build_next_arguments(page, options), as_json)


def _parse_wait(wait: str | None) -> float:
    try:
        seconds = parse_duration(wait or 0)
    except ValueError as error:
        raise InvalidRequestError(f"--wait: {error}") from None
    if seconds > MAX_WAIT_SECONDS:
        raise InvalidRequestError("--wait is 5m at most. Use --follow to wait until the run ends.")
    return seconds


def _parse_handle(handle: str) -> int:
    """Return the sequence number in a cursor or event handle such as `@e12`."""
    match = re.fullmatch(r"@?e?([0-9]{1,9})", handle.strip())
    if not match:
        raise InvalidRequestError(
            f"{handle[:40]!r} is not a cursor or an event. Copy one like @e12 from `runsite logs`."
        )
    return int(match[1])


def _find_newest_run(client: ApiClient) -> str:
    """Return the reference of the user's newest run, and name their other active runs."""
    newest_runs = client.get("runs/", mine=True, mode="agent", limit=1)["results"]
    if not newest_runs:
        raise InvalidRequestError("You have started no run yet. Name someone else's: see `runsite runs`.")
    newest_ref = newest_runs[0]["ref"]
    active_runs = client.get("runs/", mine=True, mode="agent", status=ACTIVE_STATUSES, limit=6)["results"]
    other_refs = [run["ref"] for run in active_runs if run["ref"] != newest_ref]
    message = f"Your newest run is {newest_ref}."
    if other_refs:
        message += f" Also running: {', '.join(other_refs)}"
    print_status(message)
    return newest_ref


def _format_log_line(event: Event) -> str:
    local_time = datetime.fromisoformat(event["at"]).astimezone()
    return f"@e{event['seq']:<3} {local_time:%H:%M:%S}  {format_event(event)}"


def _print_events(events: list[Event]) -> None:
    if events:
        print_result("\n".join(map(_format_log_line, events)))


def _print_single_event(client: ApiClient, run_path: str, seq: int, full: bool, as_json: bool) -> None:
    if full:
        event = client.get(f"{run_path}events/{seq}/")
    else:
        events = client.get(f"{run_path}events/", after=max(seq - 1, 0), limit=1)["results"]
        if not events or not seq:
            raise InvalidRequestError(f"The run has no event @e{seq}. `runsite logs` shows the handles that it has.")
        event = events[0]
    if as_json:
        print_json({"events": [event], "cursor": f"@e{seq}"})
    else:
        print_result(event["text"] if full else _format_log_line(event))


def _follow_events(client: ApiClient, run_path: str, page: EventPage, filters: dict[str, Any]) -> EventPage:
    """Print `page` and later events until the run ends or Ctrl+C. Return the last page without its events."""
    _print_events(page["results"])
    with suppress(KeyboardInterrupt):
        for message in poll_event_pages(client, run_path, page["cursor"], **filters):
            if isinstance(message, ServerUnreachableError):
                print_status(f"runsite: {message}")
            else:
                page = message
                _print_events(page["results"])
    return {**page, "results": []}


def _build_next_arguments(page: EventPage, options: dict[str, Any]) -> list[str] | None:
    """Return the arguments of the command that prints the events after `page`, or None if there can be none."""
    if not page["next"] and page["run"]["status"] not in ACTIVE_STATUSES:
        return None
    next_arguments = ["logs", page["run"]["ref"], "--after", f"@e{page['cursor']}"]
    for name, value in options.items():
        if value:
            next_arguments += [f"--{name}", str(value)]
    return next_arguments


def _print_page(page: EventPage, next_arguments: list[str] | None, as_json: bool) -> None:
    run = page["run"]
    if as_json:
        document: dict[str, object] = {"run": run, "events": page["results"], "cursor": f"@e{page['cursor']}"}
        if next_arguments:
            document["next"] = ["runsite", *next_arguments, "--json"]
        print_json(document)
        return
    _print_events(page["results"])
    for interrupt in run["waits_for"]:
        hints = format_resolve_hints(run["ref"], interrupt)
        print_result("\n".join([f"waiting: {format_interrupt(interrupt)}", *hints]))
    if next_arguments:
        print_result(f"next: {format_command(*next_arguments)}")
    elif run["status"] == "interrupted":
        print_result(f"run interrupted · {format_continue_hint(run)}")
    else:
        print_result(f"run ended: {format_outcome(run)}")
