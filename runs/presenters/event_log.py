"""A run's events as lines of text. A step event stores no text, so its line is built from its steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from agents.llm.messages import ModelReply
from runs.models import Artifact, Event, Run, Stage, Step
from runs.presenters.timeline import format_step_arguments
from runs.services import files
from runs.services.history import expand_step_input
from runsite.lib.errors import NotFoundError
from runsite.lib.formatting import format_count, truncate_line
from runsite.lib.json_values import as_text
from runsite.lib.secrets import mask_credentials
from runsite.lib.validation import suggest_alternative

MAX_LINE_LENGTH = 400


@dataclass(frozen=True)
class LogLine:
    """An event as the REST API returns it. `closed` and `opened` are step numbers."""

    seq: int
    at: datetime
    kind: str
    text: str
    stage: str | None
    closed: int | None
    opened: int | None


def filter_events(run: Run, *, agent: str = "", stage: str = "") -> QuerySet[Event]:
    """Return the events up to `run.seq`, so that they agree with `run.status`. `agent` and `stage` are names."""
    events = run.events.filter(seq__lte=run.seq)
    for label, name, field in (("agent", agent, "revision__agent__name"), ("stage", stage, "name")):
        if not name:
            continue
        known_names = set(run.stages.values_list(field, flat=True))
        may_start_later = name.partition(".")[0] in run.revision.config.delegates
        if name not in known_names and not may_start_later:
            raise NotFoundError(f"The run has no {label} {name}. {suggest_alternative(name, known_names)}")
        events = events.filter(stage__in=run.stages.filter(**{field: name}) | run.stages.filter_items_of(stage))
    return events


def describe_events(run: Run, events: Sequence[Event]) -> list[LogLine]:
    """Return a line for each event. It reveals no more than the run's page, because any viewer may read it."""
    if not events:
        return []
    step_numbers = {number for event in events for number in (event.closed, event.opened) if number}
    steps = run.steps.filter(number__in=step_numbers)
    tool_steps = steps.filter(kind=Step.Kind.TOOL).defer("output")
    model_steps = steps.exclude(kind=Step.Kind.TOOL).defer("input")
    steps_by_number = {step.number: step for step in (*tool_steps, *model_steps)}
    stages_by_id = run.stages.defer("input").in_bulk({event.stage_id for event in events if event.stage_id})
    lines = []
    for event in events:
        stage = stages_by_id.get(event.stage_id)
        text = truncate_line(mask_credentials(event.text), MAX_LINE_LENGTH)
        if not text:
            text = " · ".join(_describe_steps(run, stage, event, steps_by_number))
        stage_name = stage.name if stage else None
        lines.append(LogLine(event.seq, event.at, event.kind, text, stage_name, event.closed, event.opened))
    return lines


def _describe_steps(run: Run, stage: Stage | None, event: Event, steps_by_number: dict[int, Step]) -> Iterator[str]:
    if event.closed:
        yield _describe_closed_step(steps_by_number[event.closed])
    if event.opened:
        yield _describe_opened_step(run, stage, steps_by_number[event.opened])


def _describe_closed_step(step: Step) -> str:
    if step.status != Step.Status.COMPLETED:
        return f"{step.name} {step.status}: {mask_credentials(step.summary)}"
    if step.kind == Step.Kind.TOOL:
        return f"{step.name} → {mask_credentials(step.summary)}"
    tokens = f" in {format_count(step.output_tokens, 'token')}" if step.output_tokens else ""
    return f"{step.name} replied{tokens}{_format_excerpt(ModelReply.from_json(step.output, step.number).text)}"


def _describe_opened_step(run: Run, stage: Stage | None, step: Step) -> str:
    if step.kind == Step.Kind.TOOL:
        return f"calling {step.name}({format_step_arguments(step)})"
    if step.kind == Step.Kind.SYNTHESIS:
        return f"asking {step.name} for a synthesis"
    prompt = ""
    if stage and step.position == 1:
        prompt = run.goal if stage.is_root else stage.input.get("task", "")
    return f"asking {step.name}{_format_excerpt(prompt)}"


def _format_excerpt(text: str) -> str:
    return f": {truncate_line(mask_credentials(text))}" if text.strip() else ""


def format_full_event(run: Run, event: Event) -> str:
    """Return the event's text with its steps' whole input and output. The caller needs `Permission.FULL_STEPS`."""
    parts = [event.text] if event.text else []
    if event.closed:
        step = run.steps.get(number=event.closed)
        if step.kind == Step.Kind.TOOL:
            parts.extend(_iter_input_parts(step))
        if not event.text:
            parts.append(_format_output(run, step))
    if event.opened:
        parts.extend(_iter_input_parts(run.steps.get(number=event.opened)))
    return mask_credentials("\n\n".join(parts))


def _iter_input_parts(step: Step) -> Iterator[str]:
    if step.kind == Step.Kind.TOOL:
        yield f"[step {step.number}: calling {step.name}]\n{_format_full_arguments(step.input)}"
        return
    yield f"[step {step.number}: asking {step.name}]"
    request = expand_step_input(step)
    instructions = request.get("setup", {}).get("instructions")
    if instructions:
        yield f"instructions: {instructions}"
    for message in request["messages"]:
        if "text" in message:
            yield f"{message['role']}: {message['text']}"
        elif message["step"] > 0:
            yield f"(the output of step {message['step']})"


def _format_output(run: Run, step: Step) -> str:
    output: Any = step.output
    heading = f"[step {step.number}: {step.name} {step.status}]"
    if "parts" in output:
        return "\n".join([heading, *map(_format_reply_part, output["parts"])])
    if "artifact" in output:
        result_file = run.artifacts.filter(origin=Artifact.Origin.RESULT, name=output["artifact"])[0]
        return f"{heading}\n{files.read_file(result_file).decode()}"
    return f"{heading}\n{output['error'] if 'error' in output else as_text(output['result'])}"


def _format_reply_part(part: dict[str, Any]) -> str:
    if "text" in part:
        return part["text"]
    return f"calls {part['name']}\n{_format_full_arguments(part['arguments'])}"


def _format_full_arguments(arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return as_text(arguments)
    return "\n".join(f"{name}: {as_text(value)}" for name, value in arguments.items())
