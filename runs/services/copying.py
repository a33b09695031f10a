"""Copying a run's record into a new run, and loading an agent's messages from such a copy."""

from collections.abc import Sequence
from dataclasses import replace

from django.db import transaction
from django.db.models import Model
from django.utils import timezone

from agents.llm.messages import Message, ModelReply, TextMessage, ToolResult
from agents.runtime import transcript
from runs.models import ZERO, Artifact, Run, Stage, Status, Step
from runs.models.runs import FIRST_UNORDERED_POSITION
from runs.services import files, history
from runs.services.start import save_with_new_ref
from runsite.accounts.models import User
from runsite.lib.errors import ConflictError, InvalidRequestError, NotFoundError
from runsite.lib.json_values import Json
from runsite.lib.validation import suggest_alternative

UNFINISHED_MESSAGE = "It had not finished when this copy was made."
ASK_WHY_PROMPT = (
    "[Runsite] The run above is not going on here. You are a copy of its agent, and a person will ask about what you "
    "did. Answer from the steps above, and say so where they do not tell. Cite each tool result that you rely on by "
    "its label, in square brackets, such as [card 1]."
)


def reset_as_new_row(row: Model, **changes: object) -> None:
    """Prepare `row` to be inserted as a copy of itself, with `changes`."""
    row.pk, row._state.adding = None, True
    for name, value in changes.items():
        setattr(row, name, value)


def copy_record(source: Run, target: Run, stages: Sequence[Stage], steps: Sequence[Step]) -> dict[int, int]:
    """Give `target` these stages and steps of `source`, with their files. Returns each stage's new id by its old.

    Steps keep their numbers and cost nothing. As attempt 0, they replay like those of any earlier attempt.
    """
    target.stages.all().delete()
    new_stage_ids: dict[int, int] = {}
    for stage in stages:
        old_id = stage.pk
        reset_as_new_row(stage, run=target, parent_id=new_stage_ids.get(stage.parent_id or 0))
        stage.save()
        new_stage_ids[old_id] = stage.pk
    for step in steps:
        reset_as_new_row(
            step, run=target, stage_id=new_stage_ids[step.stage_id], attempt=0, reserved_usd=None, cost_usd=ZERO
        )
        step.assumed_usd = None
        step.run_cost_usd = ZERO
        step.run_unpriced_calls = 0
    Step.objects.bulk_create(steps, batch_size=500)
    last = steps[-1].number if steps else 0
    artifacts = list(source.artifacts.exclude(step__gt=last).order_by("pk"))
    for file in artifacts:
        reset_as_new_row(file, run=target)
    Artifact.objects.bulk_create(artifacts)
    target.source = source
    target.reused = target.last_step = last
    target.cards = max((step.card or 0 for step in steps), default=0)
    target.save(update_fields=["source", "reused", "last_step", "cards"])
    return new_stage_ids


def load_steps_up_to(run: Run, last: int) -> list[Step]:
    """Return the steps up to number `last`. Open ones are changed, in memory, to skipped or cancelled."""
    steps = list(run.steps.filter(number__lte=last).order_by("number"))
    for step in steps:
        if step.status in (Step.Status.RUNNING, Step.Status.WAITING):
            step.status = Step.Status.SKIPPED if step.status == Step.Status.WAITING else Step.Status.CANCELLED
            step.output, step.summary = {"error": UNFINISHED_MESSAGE}, UNFINISHED_MESSAGE
    return steps


def find_agent_stage(run: Run, name: str) -> Stage:
    """The stage with that name, or the only one of the agent with that name. With no name, the entry agent."""
    stages = list(run.stages.select_related("revision__agent").order_by("pk"))
    matches = [stage for stage in stages if stage.name == name] or [
        stage for stage in stages if stage.revision.agent.name == name
    ]
    if not name:
        return stages[0]
    if not matches:
        raise NotFoundError(
            f"The run has no agent named {name}. {suggest_alternative(name, [stage.name for stage in stages])}"
        )
    if len(matches) > 1:
        raise InvalidRequestError(f"{name} worked several times. Choose from {', '.join(map(str, matches[:20]))}.")
    return matches[0]


@transaction.atomic
def create_ask_why_copy(source: Run, stage: Stage, *, user: User) -> Stage:
    """Create a private, ended copy of the run as it is now, and return the copy of `stage`."""
    if source.mode == Run.Mode.COPY or "copy" in stage.input:
        raise InvalidRequestError("This already is a copy of an agent. Ask in its conversation.")
    if (request := _find_last_request(stage)) is None:
        raise ConflictError(f"{stage} has not asked its model anything yet, so there is no context to open.")
    source.refresh_from_db()
    copied_fields = ("project", "agent", "revision", "project_wallet", "goal", "limit_steps", "limit_tool_calls")
    copy = Run(**{name: getattr(source, name) for name in copied_fields}, limit_seconds=source.limit_seconds)
    copy.owner = user
    copy.owner_wallet = user.wallet
    copy.mode = Run.Mode.COPY
    copy.model = request.name
    copy.status = Status.COMPLETED
    copy.ended_at = timezone.now()
    copy.answer = source.answer
    copy.reason = f"A copy of {source}, which was {source.status}."
    save_with_new_ref(copy)
    steps = load_steps_up_to(source, source.last_step)
    copy_record(source, copy, list(source.stages.order_by("pk")), steps)
    copy.stages.filter(ended_at=None).update(state=Stage.State.STOPPED, ended_at=copy.ended_at)
    return copy.stages.get(path=stage.path)


def _find_last_request(stage: Stage) -> Step | None:
    """Include the requests of the stage's scopes, and exclude usage that code only reported, which has no messages."""
    steps = Step.objects.filter(run=stage.run_id, stage__in=Stage.objects.filter_with_scopes(stage))
    requests = steps.exclude(kind=Step.Kind.TOOL).exclude(kind=Step.Kind.MODEL, position=None)
    if stage.revision.config.is_loop:  # Not a request that one of its tools made.
        requests = requests.exclude(position__gt=FIRST_UNORDERED_POSITION)
    return requests.order_by("-number").first()


def _rebuild_request(steps: dict[int, Step], request: Step) -> tuple[Json, list[Message]]:
    inputs, outputs = ({number: getattr(step, part) for number, step in steps.items()} for part in ("input", "output"))
    return transcript.rebuild_request(request.number, inputs, outputs, history.resolve_reference)


def _get_call_key(result: ToolResult) -> tuple[str, str]:
    return result.call.name, repr(result.call.arguments)


def load_instructions(stage: Stage) -> str:
    """Return the instructions that the model was last sent. Code or a fork may have overridden the config's."""
    requests = Step.objects.filter(run=stage.run_id, stage=getattr(_find_last_request(stage), "stage_id", 0)).exclude(
        kind=Step.Kind.TOOL
    )
    inputs = requests.order_by("-number").values_list("input", flat=True).iterator()
    return next(step_input["setup"]["instructions"] for step_input in inputs if step_input and "setup" in step_input)


def load_copied_messages(stage: Stage) -> list[Message]:
    """Return the messages that an Ask why turn begins with: all that the copied agent received and replied."""
    if "copy" not in stage.input:
        return []
    copied = Stage.objects.get(pk=stage.input["copy"])
    steps = {step.number: step for step in Step.objects.filter(run=copied.run_id).order_by("number")}
    last = _find_last_request(copied)
    assert last
    messages = _rebuild_request(steps, last)[1]
    files.load_media_content(messages)
    if last.status == Step.Status.COMPLETED:
        reply = ModelReply.from_json(last.output, last.number)
        messages.append(reply)
        planned = [step for step in steps.values() if step.planned_by == last.number]
        steps_by_index = (
            {step.index: step for step in planned} if copied.revision.config.is_loop else dict(enumerate(planned))
        )
        for index, call in enumerate(reply.calls):
            step = steps_by_index.get(index)
            messages.append(
                ToolResult.from_json(call, step.output, step.number)
                if step
                else ToolResult(call, UNFINISHED_MESSAGE, False, 0)
            )
    cards = {(step.name, repr(step.input)): step.card for step in steps.values() if step.card}  # For code's requests.
    for message_index, message in enumerate(messages):
        if isinstance(message, ToolResult) and (
            card := steps[message.step].card if message.step else cards.get(_get_call_key(message))
        ):
            message = replace(message, text=f"[card {card}] {message.text}")
        messages[message_index] = message if isinstance(message, TextMessage) else replace(message, step=~message_index)
    return [*messages, TextMessage("user", ASK_WHY_PROMPT)]
