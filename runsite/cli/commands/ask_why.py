"""`runsite open`: question a copy of one of a run's agents."""

import re
import sys
from contextlib import suppress
from typing import Any

import click

from runsite.cli import arguments
from runsite.cli.api_client import ApiClient
from runsite.cli.api_types import Run
from runsite.cli.arguments import build_run_path, read_text_argument
from runsite.cli.displays import QuietDisplay
from runsite.cli.follow import EXIT_CODES, RunFollower
from runsite.cli.output import format_command, print_result, print_status
from runsite.lib.errors import InvalidRequestError


@click.command("open")
@arguments.ref_argument
@click.argument("agent", default="")
@click.option("--prompt", "-p", metavar="QUESTION", help="Ask one question, and print the answer.")
@click.option("--copy", "copy_id", metavar="ID", help="Reopen the copy with this id, from an `again:` line.")
@click.option(
    "--no-fork", is_flag=True, help="Between attempts, also add the turns to the run's log and its next attempt."
)
def open_copy(ref: str, agent: str, prompt: str | None, copy_id: str | None, no_fork: bool) -> None:
    """Ask an agent why: open a conversation with a copy of its full context. The run is not modified."""
    client = ApiClient.from_environment()
    run_path = build_run_path(ref)
    run = client.get(run_path)
    if prompt is not None:
        prompt = read_text_argument(prompt)
        if not prompt.strip():
            raise InvalidRequestError("-p needs a question.")
    if copy_id is None:
        copy = client.post(f"{run_path}ask-why/", agent=agent, fork=not no_fork)
    else:
        copy = _get_copy(client, run, copy_id)
        if no_fork and not copy["feeds_attempt"]:
            raise InvalidRequestError("That copy is a fork. Leave --copy out to open one with --no-fork.")
    messages_path = f"conversations/{copy['conversation']}/messages/"
    try:
        if prompt is not None:
            raise SystemExit(_ask_question(client, messages_path, prompt))
        print_status(f"This is a copy of {copy['agent']} from {run['ref']}. It is also at {copy['url']}")
        if sys.stdin.isatty():
            _run_interactive_session(client, messages_path)
        else:
            print_status("Nothing was asked. Add -p QUESTION, or -p - to read one from standard input.")
    finally:
        print_status(f"again: {format_command('open', run['ref'], '--copy', copy['conversation'])}")


def _get_copy(client: ApiClient, run: Run, copy_id: str) -> dict[str, Any]:
    if re.fullmatch(r"[0-9a-f-]{36}", copy_id):
        copy = client.get(f"conversations/{copy_id}/")
        if copy["copy_of"] == run["ref"]:
            return copy
    raise InvalidRequestError(f"{copy_id[:40]} is not a copy of {run['ref']}. Leave --copy out to open a new one.")


def _run_interactive_session(client: ApiClient, messages_path: str) -> None:
    import readline  # noqa: F401  Importing it enables line editing in `input`.

    print_status("Ask it anything. Ctrl+D leaves.")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            question = input("> ").strip()
            if question:
                _ask_question(client, messages_path, question)
    print_status("")


def _ask_question(client: ApiClient, messages_path: str, question: str) -> int:
    """Print the answer with the URLs of the cards that it cites, and return the exit code."""
    run_id = client.post(messages_path, text=question)["run"]
    run = RunFollower(client, client.get(f"runs/{run_id}/"), QuietDisplay(), interactive=True).follow(0)
    if run["answer"]:
        texts = [message["text"] for message in client.iterate(messages_path) if message["run"] == run["id"]]
        card_paths = dict(re.findall(r"(\[card \d+\])\((/runs/\S+?)\)", texts[-1]))
        sources = "".join(f"\n{card}: {client.url}{path}" for card, path in card_paths.items())
        print_result(f"{run['answer']}\n{sources}" if sources else run["answer"])
    return EXIT_CODES[run["status"]]
