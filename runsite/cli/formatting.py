"""Formatting the API's objects as terminal text."""

from datetime import UTC, datetime
from decimal import Decimal

from runsite.cli.api_types import Attempt, Cost, Event, Interrupt, Run, Stage
from runsite.cli.output import format_command
from runsite.lib.formatting import format_cost, format_count, truncate_line

STATE_ICONS = {
    "completed": "✓",
    "passed": "✓",
    "pending": "·",
    "skipped": "–",
    "running": "●",
    "waiting": "?",
    "queued": "·",
    "stopped": "■",
    "halted": "■",
}


def join_parts(*parts: str | None) -> str:
    """Join the nonempty parts of a line."""
    return " · ".join(part for part in parts if part)


def format_timestamp(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%b %d %H:%M}"


def format_elapsed(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f}s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    if minutes:
        return f"{minutes}m{remaining_seconds:02}s"
    return f"{remaining_seconds}s"


def format_age(timestamp: str) -> str:
    age = datetime.now(UTC) - datetime.fromisoformat(timestamp)
    return format_elapsed(max(age.total_seconds(), 0))


def format_total_cost(row: Cost) -> str:
    return format_cost(Decimal(row["cost_usd"]), row["unpriced_calls"], Decimal(row["assumed_usd"]))


def get_stage_icon(stage: Stage) -> str:
    return "↺" if stage["reused"] else STATE_ICONS.get(stage["state"], "✗")


def format_stage_end(stage: Stage) -> str:
    origin = stage["cached_from"]
    if origin:
        edited = ", and edited since" if origin["edited"] else ""
        return f"↺ stage {stage['name']} · reused from {origin['run']}, {format_age(origin['at'])} old{edited}"
    if stage["error"]:
        outcome = f"failed: {truncate_line(stage['error'], 300)}"
    elif stage["reused"]:
        outcome = "reused"
    elif stage["state"] in ("completed", "passed"):
        outcome = ""
    else:
        outcome = stage["state"]
    elapsed = format_elapsed(stage["seconds"]) if stage["started_at"] else ""
    return join_parts(f"{get_stage_icon(stage)} stage {stage['name']}", outcome, elapsed)


def format_stage_usage(stage: Stage) -> str:
    tokens = f"{stage['input_tokens']:,} tokens in, {stage['output_tokens']:,} out" if stage["input_tokens"] else ""
    turns = format_count(stage["turns"], "turn")
    tool_calls = format_count(stage["tool_calls"], "tool call")
    return join_parts(stage["model"], turns, tool_calls, tokens, format_total_cost(stage))


def format_event(event: Event) -> str:
    if event["stage"] and event["kind"] in ("step", "log", "output"):  # The text of other kinds names the stage.
        return f"{event['stage']}: {event['text']}"
    return event["text"]


def format_status(run: Run | Attempt) -> str:
    """Format the status of a run or an attempt, followed by the verdict if it is a finished study."""
    verdict = run.get("verdict")
    return f"{run['status']} · {verdict}" if verdict else run["status"]


def format_outcome(run: Run | Attempt) -> str:
    status = format_status(run)
    return f"{status} · {truncate_line(run['reason'], 1000)}" if run["reason"] else status


def format_interrupt(interrupt: Interrupt, width: int = 400) -> str:
    return f"{interrupt['stage']} {truncate_line(interrupt['wanted'], width)}"


def format_resolve_hints(run_ref: str | None, interrupt: Interrupt) -> list[str]:
    """Return a line for each command that resolves `interrupt`."""
    match interrupt["kind"]:
        case "timer":
            return []
        case "event":
            return [f"emit: {format_command('emit', run_ref, interrupt['text'])}"]
        case "question":
            return [f"answer: {format_command('answer', run_ref, '--id', interrupt['id'], 'TEXT')}"]
    return [f"{action}: {format_command(action, run_ref, '--id', interrupt['id'])}" for action in ("approve", "deny")]


def format_continue_hint(run: Run) -> str:
    return f"continue: {format_command('run', '--continue', run['ref'])}"
