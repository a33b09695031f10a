"""Following a run until it ends: polling its events across server restarts, prompting, and handling Ctrl+C."""

import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from runsite.cli.api_client import MAX_PAGE_SIZE, ApiClient, ServerUnreachableError
from runsite.cli.api_types import ACTIVE_STATUSES, Run, RunUpdate
from runsite.cli.displays import QuietDisplay
from runsite.cli.formatting import format_resolve_hints
from runsite.cli.output import format_command, print_status
from runsite.cli.prompts import Prompt, can_prompt, describe_interrupt
from runsite.lib.errors import InvalidRequestError

EXIT_CODES = {"completed": 0, "failed": 1, "halted": 1, "interrupted": 1, "stopped": 3, "cancelled": 130}
REDRAW_INTERVAL_SECONDS = 0.1
LONG_POLL_SECONDS = 30
MIN_POLL_DELAY_SECONDS = 0.05
MAX_POLL_DELAY_SECONDS = 1
RECONNECT_DELAY_SECONDS = 0.5
PROMPTED_KINDS = ("question", "approval")


def is_parked_on_event(run: Run) -> bool:
    """A named event may take days, so the client exits. It keeps following a run that waits for anything else."""
    kinds = {interrupt["kind"] for interrupt in run["waits_for"]}
    return run["status"] == "waiting" and "event" in kinds and kinds.isdisjoint(PROMPTED_KINDS)


def poll_event_pages(
    client: ApiClient, run_path: str, cursor: int, *, with_overview: bool = False, **filters: str | None
) -> Iterator[Any]:
    """Yield each `EventPage` after `cursor` until the run has ended, or `with_overview` each `RunUpdate`.

    When the connection is lost, yield one `ServerUnreachableError` and keep retrying.
    """
    is_connected = True
    while True:
        try:
            page = client.get(
                f"{run_path}events/", after=cursor, limit=MAX_PAGE_SIZE, wait=LONG_POLL_SECONDS, **filters
            )
            received_at = time.monotonic()
            if with_overview:
                page |= {**client.get(f"{run_path}overview/"), "run": page["run"]}
        except ServerUnreachableError:
            if is_connected:
                yield ServerUnreachableError(f"Lost {client.url}. The run goes on, and this will catch up.")
            is_connected = False
            time.sleep(RECONNECT_DELAY_SECONDS)
            continue
        is_connected = True
        cursor = page["cursor"]
        # The delay grows with the cost of the overview, so a busy run arrives in fewer, larger pages.
        delay_seconds = max(MIN_POLL_DELAY_SECONDS, 3 * (time.monotonic() - received_at))
        yield page
        if not page["next"]:
            if page["run"]["status"] not in ACTIVE_STATUSES:
                return
            time.sleep(min(delay_seconds, MAX_POLL_DELAY_SECONDS))


class RunFollower:
    """Shows a run on `display`. From construction on, Ctrl+C stops the run, and a second Ctrl+C kills it.

    With `interactive`, questions and approvals open a prompt if the terminal allows it.
    """

    def __init__(self, client: ApiClient, run: Run, display: QuietDisplay, *, interactive: bool) -> None:
        self._client = client
        self._run = run
        self._display = display
        self._interactive = interactive
        self._run_path = f"runs/{run['id']}/"
        self._messages: queue.SimpleQueue[RunUpdate | BaseException] = queue.SimpleQueue()
        self._pending_updates: list[RunUpdate] = []  # They accumulate while a prompt is open.
        self._prompt: Prompt | None = None
        self._shown_interrupt_ids: set[int] = set()
        self._sigint_count = 0
        signal.signal(signal.SIGTERM, lambda *args: sys.exit(143))  # Unwind, so that the cursor is shown again.
        self._previous_sigint_handler = signal.signal(
            signal.SIGINT, lambda *args: self._messages.put(KeyboardInterrupt())
        )

    def follow(self, cursor: int) -> Run:
        """Show the events after `cursor`. Return the run once it has ended or is parked on a named event."""
        threading.Thread(target=self._poll_server, args=[cursor], daemon=True).start()
        final_update = None
        try:
            while final_update is None:
                final_update = self._tick()
        finally:
            self._display.clear()
            signal.signal(signal.SIGINT, self._previous_sigint_handler)
        self._display.print_summary(final_update)
        return final_update["run"]

    def _poll_server(self, cursor: int) -> None:
        try:
            for message in poll_event_pages(self._client, self._run_path, cursor, with_overview=True):
                self._messages.put(message)
        except Exception as error:
            self._messages.put(error)

    def _tick(self) -> RunUpdate | None:
        """Handle at most one message and redraw. Return the final update once there is one."""
        with suppress(queue.Empty):
            self._handle_message(self._messages.get(timeout=REDRAW_INTERVAL_SECONDS))
        if self._prompt and not self._poll_prompt(self._prompt):
            return None
        self._prompt = None
        updates = self._pending_updates
        self._pending_updates = []
        for update in updates:
            self._display.apply_update(update)
            is_finished = update["run"]["status"] not in ACTIVE_STATUSES or is_parked_on_event(update["run"])
            if is_finished and not update["next"]:
                return update
        with suppress(ServerUnreachableError):
            self._show_new_interrupts()
        if not self._prompt:
            self._display.draw()
        return None

    def _handle_message(self, message: RunUpdate | BaseException) -> None:
        if isinstance(message, KeyboardInterrupt):
            self._handle_sigint()
        elif isinstance(message, ServerUnreachableError):
            self._print_notice(f"runsite: {message}")
        elif isinstance(message, InvalidRequestError):
            follow_command = format_command("logs", self._run["ref"], "--follow")
            self._print_notice(f"runsite: {message} The run goes on: {follow_command}")
            raise SystemExit(1)
        elif isinstance(message, BaseException):
            raise message
        else:
            self._run = message["run"]
            self._pending_updates.append(message)

    def _print_notice(self, text: str) -> None:
        self._display.clear()
        print_status(text)

    def _handle_sigint(self) -> None:
        self._sigint_count += 1
        action = "stop" if self._sigint_count == 1 else "kill"
        try:
            self._client.post(f"{self._run_path}{action}/")
        except InvalidRequestError as error:
            self._print_notice(f"runsite: {error} The run goes on: {format_command(action, self._run['ref'])}")
            raise SystemExit(130) from None
        if action == "stop" and type(self._display) is not QuietDisplay:
            self._print_notice("\nStopping gracefully. Ctrl+C again kills the run.")

    def _poll_prompt(self, prompt: Prompt) -> bool:
        """Return whether the prompt is finished."""
        if all(interrupt["id"] != prompt.interrupt["id"] for interrupt in self._run["waits_for"]):
            prompt.cancel()
            return True
        try:
            return prompt.poll()
        except EOFError:
            self._interactive = False
            print_status("\n".join(["", *format_resolve_hints(self._run["ref"], prompt.interrupt)]))
            return True

    def _show_new_interrupts(self) -> None:
        """Open a prompt for the first new question or approval, or print all of them if prompting is impossible."""
        for interrupt in self._run["waits_for"]:
            if interrupt["id"] in self._shown_interrupt_ids or interrupt["kind"] not in PROMPTED_KINDS:
                continue
            self._display.clear()
            if self._interactive and can_prompt():
                self._prompt = Prompt(self._client, self._run, interrupt)
            else:
                description = describe_interrupt(self._client, self._run, interrupt)
                print_status("\n".join([*description, *format_resolve_hints(self._run["ref"], interrupt)]))
            self._shown_interrupt_ids.add(interrupt["id"])
            if self._prompt:
                return
