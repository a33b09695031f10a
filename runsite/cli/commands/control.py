"""Commands that control an active run: stopping it, sending it notes and events, and resolving its interrupts."""

import json
from typing import Any

import click

from runsite.cli import arguments
from runsite.cli.api_client import ApiClient
from runsite.cli.api_types import ACTIVE_STATUSES
from runsite.cli.arguments import build_run_path, read_text_argument
from runsite.cli.formatting import format_interrupt, format_outcome
from runsite.cli.output import format_command, print_result
from runsite.lib.errors import ConflictError, InvalidRequestError

id_option = click.option(
    "--id", "interrupt_id", type=int, metavar="N", help="Its id, if several are pending. See `runsite runs REF`."
)
reason_option = click.option("--reason", default="", metavar="TEXT", help="A reason to record with the decision.")


@click.command("stop")
@arguments.ref_argument
def stop_run(ref: str) -> None:
    """Stop a run gracefully. The current call finishes, and the agent answers from its results so far."""
    run = ApiClient.from_environment().post(f"{build_run_path(ref)}stop/")
    if run["status"] in ACTIVE_STATUSES:
        print_result(f"{run['ref']} is stopping · watch: {format_command('logs', run['ref'], '--follow')}")
    else:
        print_result(f"{run['ref']} has ended: {format_outcome(run)}")


@click.command("kill")
@arguments.ref_argument
def kill_run(ref: str) -> None:
    """End a run immediately, with no answer."""
    run = ApiClient.from_environment().post(f"{build_run_path(ref)}kill/")
    print_result(f"{run['ref']} has ended: {format_outcome(run)}")


@click.command("note")
@arguments.ref_argument
@click.argument("text")
@click.option("--stage", metavar="NAME", help="The stage that receives the note. Default: the entry agent.")
def send_note(ref: str, text: str, stage: str | None) -> None:
    """Send a note to a run. Its agent reads the note at its next step."""
    note = ApiClient.from_environment().post(f"{build_run_path(ref)}notes/", text=read_text_argument(text), stage=stage)
    print_result(f"Queued for {note['stage']}.")


@click.command("answer")
@arguments.ref_argument
@click.argument("text")
@id_option
def answer_question(ref: str, text: str, interrupt_id: int | None) -> None:
    """Answer a run's question."""
    question = _resolve_interrupt(ref, "question", interrupt_id, text=read_text_argument(text))
    print_result(f"Answered {question['stage']}.")


@click.command("approve")
@arguments.ref_argument
@id_option
@click.option("--arguments", "arguments_json", metavar="JSON", help="Call the tool with these arguments instead.")
@reason_option
def approve_call(ref: str, interrupt_id: int | None, arguments_json: str | None, reason: str) -> None:
    """Approve a pending tool call."""
    edited_arguments = None
    if arguments_json is not None:
        edited_arguments = _parse_json(arguments_json, "--arguments")
        if not isinstance(edited_arguments, dict):
            raise InvalidRequestError("--arguments must be a JSON object.")
    approval = _resolve_interrupt(
        ref, "approval", interrupt_id, decision="approve", arguments=edited_arguments, reason=reason
    )
    if approval["status"] == "pending":
        print_result(f"Edited {approval['tool']}. Someone else must approve it.")
    else:
        print_result(f"Approved {approval['tool']}.")


@click.command("deny")
@arguments.ref_argument
@id_option
@reason_option
def deny_call(ref: str, interrupt_id: int | None, reason: str) -> None:
    """Deny a pending tool call. The run continues, and its model receives the reason."""
    approval = _resolve_interrupt(ref, "approval", interrupt_id, decision="deny", reason=reason)
    print_result(f"Denied {approval['tool']}.")


@click.command("emit")
@arguments.ref_argument
@click.argument("name")
@click.argument("payload_json", metavar="[JSON]", required=False)
@click.option("--key", metavar="TEXT", help="An idempotency key. An event with a used key is a duplicate.")
def emit_event(ref: str, name: str, payload_json: str | None, key: str | None) -> None:
    """Send a named event to a run that waits for it. Prints accepted, duplicate or refused."""
    payload = None if payload_json is None else _parse_json(read_text_argument(payload_json), "The event's payload")
    try:
        response = ApiClient.from_environment().post(f"{build_run_path(ref)}emit/", name=name, payload=payload, key=key)
    except ConflictError:
        print_result("refused")
        raise
    print_result(response["outcome"])


def _parse_json(text: str, label: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{label} is not valid JSON: {error}") from None


def _resolve_interrupt(ref: str, kind: str, interrupt_id: int | None, **body: Any) -> dict[str, Any]:
    """Post `body` to the run's only pending interrupt of `kind`, or to the one with `interrupt_id`."""
    client = ApiClient.from_environment()
    run = client.get(build_run_path(ref))
    matches = [
        interrupt
        for interrupt in run["waits_for"]
        if interrupt["kind"] == kind and interrupt_id in (None, interrupt["id"])
    ]
    if not matches:
        label = f"{kind} {interrupt_id}" if interrupt_id else kind
        raise InvalidRequestError(
            f"The run is {run['status']}, and no {label} waits. See `{format_command('runs', run['ref'])}`."
        )
    if len(matches) > 1:
        choices = ", ".join(f"--id {interrupt['id']} ({format_interrupt(interrupt, 80)})" for interrupt in matches)
        raise InvalidRequestError(f"{len(matches)} {kind}s wait. Choose one with {choices}.")
    return client.post(f"{kind}s/{matches[0]['id']}/", **body)
