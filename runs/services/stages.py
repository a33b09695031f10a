"""State changes of stages, mostly of delegations. Each needs the run's lock."""

from typing import Any

from django.db.models import Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from agents.config.schema import AgentConfig
from agents.models import Revision
from runs.models import Note, Run, Stage, StageInput
from runs.services import lifecycle, notes
from runsite.lib.errors import InvalidRequestError
from runsite.lib.validation import suggest_alternative


def update_stage(run: Run, stage: Stage, **fields: Any) -> None:
    """Update the stage's row, but not the `stage` instance."""
    run.stages.filter(pk=stage.pk).update(**fields)


def expire_queued_notes(run: Run, stage: Stage) -> None:
    """Mark the notes that `stage` ended without reading."""
    run.notes.filter(stage=stage, status=Note.Status.QUEUED).update(status=Note.Status.UNREAD)


def list_delegates(run: Run, config: AgentConfig) -> dict[str, Revision]:
    """Return the published revisions that `config` may delegate to, by agent name."""
    if not config.delegates:
        return {}
    agents = run.project.agents.filter(name__in=config.delegates).select_related("published")
    return {agent.name: agent.published for agent in agents if agent.published and agent.published.config.accepts_tasks}


def get_or_create_delegation(run: Run, root: Stage, path: str, agent_name: str, task: str, background: bool) -> Stage:
    """Return the delegation at `path`. If it is new, queue it as a task for the agent `agent_name`."""
    if existing := run.stages.filter(path=path).select_related("revision").first():
        return existing
    delegates = list_delegates(run, root.revision.config)
    if agent_name not in delegates:
        raise InvalidRequestError(f"You cannot delegate to {agent_name}. {suggest_alternative(agent_name, delegates)}")
    earlier_count = run.stages.filter(revision__agent__name=agent_name, parent=root).exclude_scopes().count()
    name = f"{agent_name}.{earlier_count + 1}"
    return create_delegation(run, root, path, name, delegates[agent_name], {"task": task, "background": background})


def create_delegation(
    run: Run, root: Stage, path: str, name: str, revision: Revision, stage_input: StageInput
) -> Stage:
    stage = run.stages.create(
        parent=root, path=path, name=name, revision=revision, input=stage_input, queued_at=timezone.now()
    )
    lifecycle.log_event(run, "stage_queued", f"{name} is queued: {stage_input['task']}", stage=stage.pk)
    return stage


def start_delegation(run: Run, stage: Stage) -> None:
    """Mark a pending delegation as running. Idempotent."""
    pending = run.stages.filter(pk=stage.pk, state=Stage.State.PENDING)
    if pending.update(state=Stage.State.RUNNING, started_at=Coalesce("started_at", Value(timezone.now()))):
        lifecycle.log_event(run, "stage_started", f"{stage} started", stage=stage.pk)


def finish_delegation(run: Run, root: Stage, stage: Stage, state: str, answer: str, report: str) -> None:
    """End a delegation, and send a background delegation's `report` to `root` as a note. Idempotent."""
    unfinished = run.stages.filter(pk=stage.pk, ended_at=None)
    if not unfinished.update(state=state, answer=answer, report=report, ended_at=timezone.now()):
        return
    expire_queued_notes(run, stage)
    lifecycle.log_event(run, "stage_ended", f"{stage} {state}", stage=stage.pk)
    if stage.input["background"] and state != Stage.State.STOPPED:
        notes.add_note(run, root, f"My report:\n{report}", sender=stage, key=f"report/{stage.path}")
