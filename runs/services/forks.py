"""Forking a run at a card. The fork gets a copy of the record up to that card, and replays it."""

from dataclasses import dataclass
from uuid import UUID

from django.db import transaction

from agents.llm import catalog
from runs.models import Note, Run, Stage, Step
from runs.models.stages import build_delegation_path
from runs.models.step_payloads import MAX_INLINE_RESULT_LENGTH
from runs.services import copying, lifecycle
from runs.services.control import UNFINISHED_STATUSES
from runs.services.kinds import get_kind
from runs.services.replayability import can_replay
from runs.services.start import RunRequest, start_run
from runsite.accounts.models import User
from runsite.lib.errors import InvalidRequestError, NotFoundError, PayloadTooLargeError
from runsite.lib.formatting import truncate_line
from runsite.lib.json_values import Json, as_text, sanitize_json


@dataclass(frozen=True)
class ForkChanges:
    """With a `result`, the fork continues after the card. Without one, the model decides that step again."""

    model: str = ""
    instructions: str | None = None
    result: Json = None


def get_fork_step(source: Run, *, card: int | None = None, step: int | None = None) -> Step:
    if fork_step := source.steps.filter(**{"card": card} if card else {"number": step or 0}).first():
        return fork_step
    raise NotFoundError(f"The run has no {f'card {card}' if card else f'step {step}'}.")


@transaction.atomic
def fork_run(source: Run, step: Step, changes: ForkChanges, *, user: User, conversation: UUID, shared: bool) -> Run:
    if changes.result is not None and step.kind != Step.Kind.TOOL:
        raise InvalidRequestError("Only a tool call can be given a result.")
    if refusal := get_kind(source.kind).fork_refusal:
        raise InvalidRequestError(refusal)
    stages = list(source.stages.order_by("pk"))
    if not all(can_replay(stage) for stage in stages if not stage.is_scope):
        raise InvalidRequestError(
            "This agent's framework does things that the record cannot repeat, so use Replay or Edit instead."
        )
    steps = copying.load_steps_up_to(
        source, (step.planned_by or step.number) - 1 if changes.result is None else step.number
    )
    if changes.result is not None:
        _replace_result(steps[-1], sanitize_json(changes.result))
    stages_by_path = {stage.path: stage for stage in stages}
    agent = stages_by_path[next(stage for stage in stages if stage.pk == step.stage_id).agent_path]
    if changes.model:
        agent.input["model"] = catalog.get_agent_model(agent.revision.config, changes.model).name
    if changes.instructions is not None:
        agent.input["instructions"] = changes.instructions
    request = RunRequest(
        source.revision,
        source.goal,
        user,
        Run.Trigger.FORK,
        mode=Run.Mode.CHAT if source.mode == Run.Mode.CHAT else Run.Mode.AGENT,
        conversation_id=conversation,
        shared=shared,
        model_name=(agent.is_root and changes.model) or source.model,
        stage_input=stages[0].input,
    )
    run = start_run(request)
    copied_stages = _rewind_stages(
        stages, steps, {step.stage_id, *source.steps.filter(number__gt=len(steps)).values_list("stage", flat=True)}
    )
    notes = _select_notes(source, copied_stages, steps)
    new_ids = copying.copy_record(source, run, copied_stages, steps)
    _copy_notes(run, notes, new_ids, steps)
    with lifecycle.lock_run(run.pk) as run:
        run.inbox_version += len(notes)
        for limit in ("limit_steps", "limit_tool_calls", "limit_seconds"):  # A continued run may have raised them.
            setattr(run, limit, max(getattr(run, limit), getattr(source, limit)))
        lifecycle.log_event(run, "forked", f"Forked from step {step.number} of {source}, reusing {run.reused} steps")
    return run


def _replace_result(step: Step, result: Json) -> None:
    if len(as_text(result)) > MAX_INLINE_RESULT_LENGTH:
        raise PayloadTooLargeError(f"A result that you give has at most {MAX_INLINE_RESULT_LENGTH:,} characters.")
    edits = {key: value for key, value in (step.output or {}).items() if key in ("edited_arguments", "asked_with")}
    step.status, step.output = Step.Status.COMPLETED, {"result": result, **edits}
    step.summary = truncate_line(f"(given by hand) {as_text(result)}")


def _rewind_stages(stages: list[Stage], steps: list[Step], unfinished_ids: set[int]) -> list[Stage]:
    """Return the stages that had started. Reopen those in `unfinished_ids`, and the calls that wait for them."""
    calls = {build_delegation_path(step.position, step.index): step for step in steps if step.stage_id == stages[0].pk}
    started_ids = {
        stages[0].pk,
        *(step.stage_id for step in steps),
        *(stage.pk for stage in stages if stage.path in calls),
    }
    for stage in reversed(stages):  # Children come after their parents.
        for stage_ids in (started_ids, unfinished_ids):
            if stage.pk in stage_ids and stage.parent_id:
                stage_ids.add(stage.parent_id)
    for stage in stages:
        if stage.pk in unfinished_ids or stage.state in UNFINISHED_STATUSES:
            stage.state = Stage.State.PENDING
            stage.answer = stage.report = stage.trace = ""
            stage.data = stage.ended_at = None
            if (call := calls.get(stage.path)) and not stage.input["background"]:
                call.status = Step.Status.RUNNING
                call.output = None
                call.summary = ""
        if "attempt" in stage.input:
            stage.input["attempt"] = 0
    return [stage for stage in stages if stage.pk in started_ids]


def _select_notes(source: Run, stages: list[Stage], steps: list[Step]) -> list[Note]:
    """Return the notes that had been read by the time of the fork, and those that an agent had sent."""
    paths = {stage.pk: stage.path for stage in stages}
    sent_keys = {
        f"{paths[step.stage_id]}/{step.position}.{step.index}" for step in steps if step.status == Step.Status.COMPLETED
    }
    sent_keys |= {f"report/{stage.path}" for stage in stages if stage.report}
    read_ids = {note for step in steps if step.kind != Step.Kind.TOOL for note in _get_note_ids(step)}
    notes = [
        note
        for note in source.notes.order_by("pk")
        if note.stage_id in paths and (note.pk in read_ids or note.key in sent_keys)
    ]
    for note in notes:
        if note.pk not in read_ids:
            note.status, note.read_by_step = Note.Status.QUEUED, None
    return [note for note in notes if note.sender_id in (None, *paths)]


def _get_note_ids(step: Step) -> list[int]:
    return (step.input or {}).get("notes", [])


def _copy_notes(run: Run, notes: list[Note], stages: dict[int, int], steps: list[Step]) -> None:
    new_ids = {}
    for note in notes:
        old_id = note.pk
        copying.reset_as_new_row(
            note, run=run, stage_id=stages[note.stage_id], sender_id=stages.get(note.sender_id or 0)
        )
        note.save()
        new_ids[old_id] = note.pk
    for step in (step for step in steps if step.kind != Step.Kind.TOOL and _get_note_ids(step)):
        step.input = {
            **(step.input or {}),
            "notes": [new_ids[old_id] for old_id in _get_note_ids(step) if old_id in new_ids],
        }
        step.save(update_fields=["input"])
