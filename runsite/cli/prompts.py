"""Showing a run's questions and approvals, and resolving them at an interactive prompt."""

import os
import select
import sys
import termios
import time
from contextlib import suppress

from runsite.cli.api_client import ApiClient, ServerUnreachableError
from runsite.cli.api_types import Interrupt, Run
from runsite.cli.formatting import format_interrupt
from runsite.cli.output import print_status
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_editable_json

DECISIONS = {"y": "approve", "yes": "approve", "n": "deny", "no": "deny"}
HEARTBEAT_INTERVAL_SECONDS = 5
PASTE_TIMEOUT_SECONDS = 0.05
READ_SIZE_BYTES = 65536


def describe_interrupt(client: ApiClient, run: Run, interrupt: Interrupt) -> list[str]:
    """Return the lines of the full question, or of the call's full arguments: users must see what they approve."""
    if interrupt["kind"] == "question":
        return [f"{interrupt['stage']} asks: {interrupt['text']}".replace("\n", "\n  ")]
    if interrupt["kind"] != "approval":
        return [format_interrupt(interrupt)]
    approval = client.get(f"runs/{run['id']}/approvals/", after=interrupt["id"] - 1, limit=1)["results"][0]
    arguments = approval["arguments"] if approval["edited_arguments"] is None else approval["edited_arguments"]
    argument_lines = [] if arguments is None else format_editable_json(arguments).splitlines()
    return [format_interrupt(interrupt), *(f"  {line}" for line in (interrupt["text"], *argument_lines) if line)]


def can_prompt() -> bool:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    with suppress(OSError):
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()  # A background job that reads is suspended.
    return True


class Prompt:
    """A prompt for one interrupt. It never blocks, because the interrupt may be resolved in a browser first."""

    def __init__(self, client: ApiClient, run: Run, interrupt: Interrupt) -> None:
        self.interrupt = interrupt
        self._client = client
        self._next_heartbeat_at = time.monotonic()
        print_status("\n".join(describe_interrupt(client, run, interrupt)))
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # Input typed before the prompt must not answer it.
        self._print_prompt()

    def poll(self) -> bool:
        """Submit the input if a line is ready, and return whether the prompt is finished. Raise EOFError at EOF."""
        text = _read_available_input()
        if text is None:
            self._send_heartbeat_if_due()
            return False
        try:
            if self._submit(text):
                return True
        except InvalidRequestError as error:
            print_status(str(error))
            if not isinstance(error, ServerUnreachableError):
                return True
        self._print_prompt()
        return False

    def cancel(self) -> None:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # Otherwise a partly typed answer would reach the shell.
        print_status("")

    def _print_prompt(self) -> None:
        is_question = self.interrupt["kind"] == "question"
        print_status("Your answer: " if is_question else "Approve? y or n, then a reason if you like: ", end="")

    def _submit(self, text: str) -> bool:
        """Return False if `text` is not a valid response."""
        if self.interrupt["kind"] == "question":
            if not text.strip():
                return False
            self._client.post(f"questions/{self.interrupt['id']}/", text=text)
            return True
        first_word, _, reason = text.strip().replace(",", " ", 1).partition(" ")
        decision = DECISIONS.get(first_word.lower())
        if decision is None:
            return False
        self._client.post(f"approvals/{self.interrupt['id']}/", decision=decision, reason=reason)
        return True

    def _send_heartbeat_if_due(self) -> None:
        if time.monotonic() >= self._next_heartbeat_at:
            self._next_heartbeat_at = time.monotonic() + HEARTBEAT_INTERVAL_SECONDS
            with suppress(InvalidRequestError):  # The request that follows the run reports an unreachable server.
                self._client.post(f"inbox/{self.interrupt['id']}/heartbeat/")


def _read_available_input() -> str | None:
    """Read a line, or all lines of a paste. Return None if nothing is ready."""
    if not select.select([sys.stdin], [], [], 0)[0]:
        return None
    text = os.read(sys.stdin.fileno(), READ_SIZE_BYTES).decode(errors="replace")
    if not text:
        raise EOFError
    while select.select([sys.stdin], [], [], PASTE_TIMEOUT_SECONDS)[0]:
        chunk = os.read(sys.stdin.fileno(), READ_SIZE_BYTES)
        if not chunk:
            break
        text += chunk.decode(errors="replace")
    return text
