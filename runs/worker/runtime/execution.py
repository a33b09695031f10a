"""Executing one claimed run until it ends, is parked, or is handed over to another worker."""

import asyncio
from functools import partial
from typing import NamedTuple

from agents.runtime.journal import RunOutcome
from agents.runtime.transcript import StoredMessage
from agents.tools.child_process.slots import slot_user_id
from agents.tools.registry import RunFile
from runs.models import Artifact, Run, Stage, Step
from runs.services import leases
from runs.services.files import select_latest_files
from runs.worker.context.activity import ActivityTracker
from runs.worker.context.fenced_writer import FencedWriter
from runs.worker.context.inbox import RunInbox
from runs.worker.context.lease import Lease
from runs.worker.context.run_context import RunContext
from runs.worker.context.run_files import RunFiles
from runs.worker.context.run_stages import DelegationQueue, RunStages
from runs.worker.context.tool_policy import ToolPolicy
from runs.worker.executors.base import StageExecutor, get_executor_class
from runs.worker.executors.python.turn import NOT_RESUMABLE
from runs.worker.executors.stage_specs import StageSpec
from runs.worker.journal.recorder import Recorder
from runs.worker.journal.rows import StepRow
from runs.worker.runtime.scheduler import StageScheduler
from runs.worker.steps.replay import load_step_rows
from runsite.lib.database.async_calls import retry_database_call

ATTACHMENT_ORIGINS = (Artifact.Origin.UPLOAD, Artifact.Origin.CONTEXT)


class LoadedRun(NamedTuple):
    stages: list[Stage]
    steps: list[StepRow]
    root_spec: StageSpec
    attachments: dict[str, RunFile]
    files: RunFiles


async def execute_run(lease: Lease, recorder: Recorder) -> RunOutcome:
    """Return the run's outcome. If the run is parked, handed over or reclaimed instead, this task is cancelled."""
    slot_user_id.set(lease.run.owner_id)
    executor_class = get_executor_class(lease.run.kind)
    loaded = await retry_database_call(_load_run, lease.run, executor_class)
    context = await _build_context(lease, recorder, loaded)
    root_spec = loaded.root_spec
    del loaded  # The recorded steps can be large, and are freed as they are replayed.
    try:
        async with asyncio.TaskGroup() as tasks:
            supervisor = tasks.create_task(_supervise_run(context))
            outcome = await StageScheduler(executor_class(context)).run_stages(root_spec)
            supervisor.cancel()
        await recorder.flush_final()
        return outcome
    finally:
        await context.files.delete_local_copies()


async def _supervise_run(context: RunContext) -> None:
    """React to the lease's signals. Park the run, or hand it over, when nothing in it can advance."""
    run = context.run
    lease = context.lease
    inbox = context.inbox
    activity = context.activity
    while await lease.signalled.wait():
        lease.signalled.clear()
        if lease.inbox_version > inbox.version:
            await inbox.refresh()
        if activity.is_idle and context.failure_reason:
            lease.apply_signals("stopped", context.failure_reason)
        activity.wake_waiters()
        if not activity.is_idle:
            continue
        if not lease.is_replayable and inbox.has_pending_interrupts:
            await _wait_without_parking(context)
            continue
        await context.recorder.flush()
        if lease.should_hand_over:
            await retry_database_call(leases.hand_over_run, run.pk, run.epoch)
            break
        if not inbox.has_pending_interrupts:
            context.delegations.release_check_in()
        elif await retry_database_call(leases.park_run, run.pk, run.epoch, inbox.version):
            break
        else:
            await inbox.refresh()
            lease.signalled.set()
    lease.cancel_task()


async def _wait_without_parking(context: RunContext) -> None:
    """Pause the clock of a run that cannot be replayed until it can advance. A draining worker ends the run."""
    run = context.run
    lease = context.lease
    lease.set_clock_running(False)
    await context.writer.write(partial(leases.set_clock_running, running=False))
    while context.activity.is_idle:
        if lease.is_worker_draining:
            await retry_database_call(leases.finish_run, run.pk, run.epoch, NOT_RESUMABLE)
            lease.cancel_task()
        await lease.signalled.wait()
        lease.signalled.clear()
        await context.inbox.refresh()
    lease.set_clock_running(True)
    await context.writer.write(partial(leases.set_clock_running, running=True))


def _load_run(run: Run, executor_class: type[StageExecutor]) -> LoadedRun:
    stages = list(run.stages.select_related("revision__agent").order_by("pk"))
    artifacts = list(run.artifacts.order_by("pk"))
    attachments = select_latest_files(
        artifact for artifact in artifacts if artifact.step is None and artifact.origin in ATTACHMENT_ORIGINS
    )
    steps = load_step_rows(run.steps.all()) if run.last_step else []
    stages_by_id = {stage.pk: stage for stage in stages}
    stages_by_step = {step.number: stages_by_id[step.stage_id] for step in steps}
    writers = {
        artifact.name: stages_by_step[artifact.step] for artifact in artifacts if artifact.step in stages_by_step
    }
    root_spec = executor_class.prepare_stage(run, stages[0])
    return LoadedRun(stages, steps, root_spec, attachments, RunFiles(select_latest_files(artifacts), writers))


async def _build_context(lease: Lease, recorder: Recorder, loaded: LoadedRun) -> RunContext:
    run = lease.run
    activity = ActivityTracker(recorder.flush, lease.signalled.set)
    tool_policy = ToolPolicy(run.project.tool_rules)
    model_steps = (step for step in loaded.steps if step.kind == Step.Kind.MODEL)
    delivered_note_ids = (note_id for step in model_steps for note_id in step.model_input.get("notes", ()))
    inbox = RunInbox(lease, activity, tool_policy, delivered_note_ids)
    if run.inbox_version:
        await inbox.refresh()
    if loaded.attachments:  # Only a run with attachments needs approval for untrusted URLs.
        _add_recorded_urls(tool_policy, run, loaded)
    stages = RunStages(loaded.stages, loaded.steps)
    return RunContext(
        run=run,
        root_config=loaded.root_spec.config,
        lease=lease,
        activity=activity,
        recorder=recorder,
        writer=FencedWriter(lease, recorder, inbox, activity),
        inbox=inbox,
        tool_policy=tool_policy,
        stages=stages,
        delegations=DelegationQueue(stages, lease, activity),
        files=loaded.files,
        attachments=loaded.attachments,
    )


def _add_recorded_urls(tool_policy: ToolPolicy, run: Run, loaded: LoadedRun) -> None:
    trusted_urls = tool_policy.trusted_urls
    trusted_urls.add_text(run.goal)
    for message in loaded.root_spec.history:
        if isinstance(message, StoredMessage) and message.role == "user":
            trusted_urls.add_text(message.text)
    for step in loaded.steps:
        trusted_urls.add_result(step.name, step.output)
