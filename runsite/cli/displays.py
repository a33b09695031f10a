"""Displays of a run's progress: quiet, plain lines, or a live block that is redrawn."""

import shutil
import sys
import time
from datetime import datetime

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.text import Text

from runsite.cli.api_types import Event, RunUpdate, Stage
from runsite.cli.formatting import (
    format_continue_hint,
    format_elapsed,
    format_event,
    format_interrupt,
    format_outcome,
    format_resolve_hints,
    format_stage_end,
    format_stage_usage,
    format_total_cost,
    get_stage_icon,
    join_parts,
)
from runsite.cli.output import is_terminal, print_status, sanitize_output
from runsite.lib.formatting import format_clock

STATE_STYLES = {
    "completed": "green",
    "running": "cyan",
    "queued": "dim",
    "passed": "green",
    "cached": "green",
    "pending": "dim",
    "skipped": "dim",
    "failed": "red",
}
HIDDEN_EVENT_KINDS = ("stage_ended", "completed", "started", "queued")


class QuietDisplay:
    """Prints only an unsuccessful outcome."""

    def apply_update(self, update: RunUpdate) -> None:
        """Process new events."""

    def draw(self) -> None:
        """Called several times a second, unless a prompt is open."""

    def clear(self) -> None:
        """Erase what `draw` shows, so that other output can be printed."""

    def print_summary(self, update: RunUpdate) -> None:
        run = update["run"]
        if run["status"] not in ("completed", "waiting"):
            print_status(f"runsite: {run['ref']} {format_outcome(run)}")


class PlainDisplay(QuietDisplay):
    """Prints a line for each event and each ended stage."""

    def __init__(self) -> None:
        self._first_event_at: datetime | None = None

    def apply_update(self, update: RunUpdate) -> None:
        stages_by_name = {stage["name"]: stage for stage in update["stages"]}
        lines = []
        for event in update["results"]:
            event_at = datetime.fromisoformat(event["at"])
            self._first_event_at = self._first_event_at or event_at
            prefix = f"[{format_clock((event_at - self._first_event_at).total_seconds())}]"
            if event["kind"] not in HIDDEN_EVENT_KINDS:
                lines.append(f"{prefix} {format_event(event)}")
            for stage in _find_reported_stages(event, update, stages_by_name):
                if stage["ended_at"]:
                    lines.append(f"{prefix} {format_stage_end(stage)}")
        if lines:
            self._print_lines("\n".join(lines))

    def _print_lines(self, text: str) -> None:
        print_status(text)

    def print_summary(self, update: RunUpdate) -> None:
        run = update["run"]
        name_width = max(len(stage["name"]) for stage in update["stages"])
        for stage in update["stages"]:
            label = f"{get_stage_icon(stage)} {stage['name']:{name_width}}"
            print_status(f"{label}  {format_elapsed(stage['seconds']):>6}  {format_stage_usage(stage)}")
        totals = join_parts(format_elapsed(run["seconds"]), format_total_cost(run))
        print_status(f"runsite: {run['ref']} {format_outcome(run)} · {totals}")
        for interrupt in run["waits_for"]:
            hints = format_resolve_hints(run["ref"], interrupt)
            print_status("\n".join([f"parked: {format_interrupt(interrupt)}", *hints]))
        print_status(run["url"])
        if run["can_continue"]:
            print_status(format_continue_hint(run))


def _find_reported_stages(event: Event, update: RunUpdate, stages_by_name: dict[str, Stage]) -> list[Stage]:
    """Return the stages whose end is reported together with `event`."""
    root_stage = update["stages"][0]
    if event["kind"] == "continued" or event["seq"] == 1:
        # A stage that ended before a worker started this attempt has no event of its own.
        attempt_start = event["at"] if event["kind"] == "continued" else root_stage["started_at"]
        return [stage for stage in stages_by_name.values() if stage["reused"] and _has_ended_by(stage, attempt_start)]
    if event["kind"] == update["run"]["status"]:
        return [root_stage]
    if event["kind"] == "stage_ended" and event["stage"] in stages_by_name:
        return [stages_by_name[event["stage"]]]
    return []


def _has_ended_by(stage: Stage, timestamp: str | None) -> bool:
    """A `timestamp` of None means that the attempt has not started yet."""
    if stage["ended_at"] is None:
        return False
    return timestamp is None or datetime.fromisoformat(stage["ended_at"]) <= datetime.fromisoformat(timestamp)


class LiveDisplay(PlainDisplay):
    """Also redraws the state of the run and its stages below the printed lines."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._live: Live | None = None
        self._update: RunUpdate | None = None
        self._updated_at = 0.0

    def apply_update(self, update: RunUpdate) -> None:
        self._update = update
        self._updated_at = time.monotonic()
        super().apply_update(update)

    def _print_lines(self, text: str) -> None:
        self._console.print(sanitize_output(text), style="dim", soft_wrap=True)

    def draw(self) -> None:
        if self._update is None:
            return
        if self._live is None:  # A restarted `Live` would erase as many lines as it had before it stopped.
            self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stderr=False)
            self._live.start()
        rows = _build_live_rows(self._update, time.monotonic() - self._updated_at)
        texts = (Text(sanitize_output(text), style) for text, style in rows)
        self._live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(texts), refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None


def _build_live_rows(update: RunUpdate, seconds_since_update: float) -> list[tuple[str, str]]:
    """Return `(text, style)` rows: one for the run, and one for each stage that fits in the terminal."""
    run = update["run"]
    stages = update["stages"]
    active_names = [stage["name"] for stage in stages if stage["state"] in ("running", "waiting")]
    status = "stopping" if run["stop_requested"] else run["status"]
    run_seconds = run["seconds"]
    if run["status"] == "running":
        run_seconds += seconds_since_update
    header = join_parts(run["ref"], status, *active_names[-1:], format_clock(run_seconds), format_total_cost(run))
    rows = [(header, "bold")]

    max_stage_rows = max(shutil.get_terminal_size().lines - 6, 3)
    stages_by_priority = sorted(stages, key=lambda stage: (bool(stage["ended_at"]), not stage["started_at"]))
    visible_stages = stages_by_priority[:max_stage_rows]
    for stage in stages:
        if stage in visible_stages:
            rows.append((_format_live_stage(stage, seconds_since_update), STATE_STYLES.get(stage["state"], "yellow")))
    if len(stages) > max_stage_rows:
        rows.append((f"  and {len(stages) - max_stage_rows} more", "dim"))
    return rows


def _format_live_stage(stage: Stage, seconds_since_update: float) -> str:
    seconds = stage["seconds"]
    if stage["state"] == "running":
        seconds += seconds_since_update
    model = None if stage["ended_at"] else stage["model"]
    elapsed = format_elapsed(seconds) if stage["started_at"] else None
    return join_parts(f"  {get_stage_icon(stage)} {stage['name']}", model, elapsed, stage["doing"])


def create_progress_display() -> PlainDisplay:
    return LiveDisplay() if is_terminal(sys.stderr) else PlainDisplay()
