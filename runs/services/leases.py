"""Leases: a worker claims a run, renews the lease, and releases it or has it reclaimed.

`epoch` identifies a lease. A function that takes one does nothing if the run has since changed workers.
"""

import json
from collections.abc import Mapping
from datetime import timedelta
from itertools import batched

from django.conf import settings
from django.db import connection
from django.db.models import F, Q
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from agents.runtime.journal import RunOutcome
from runs.models import Run, Stage, Status, Step, Worker, advisory_locks
from runs.services import dispatch, lifecycle

CRASHES_BEFORE_ISOLATION = 2
MAX_ISOLATED_CRASHES = 3
MAX_CRASHES = 50
CLAIM_QUERYSET = Run.objects.select_related("project").annotate(
    owner_max_concurrent_runs=F("owner__max_concurrent_runs")
)
# The journal waits for these rows, so each statement locks few of them, and holds no lock between statements.
RENEW_BATCH_SIZE = 200
RENEW_SQL = """
WITH kept AS MATERIALIZED (
    SELECT id FROM (SELECT key::bigint, value::int FROM json_each_text(%s::json) ORDER BY 1) lease,
    LATERAL (SELECT id FROM runs_run WHERE id = key AND epoch = value FOR NO KEY UPDATE) run
)
UPDATE runs_run SET due_at = statement_timestamp() + make_interval(secs => %s) WHERE id = ANY(ARRAY(TABLE kept))
RETURNING id, stop_status, stop_reason, inbox_version
"""


class IsolationRequiredError(Exception):
    """The run has crashed workers before, so it must be claimed by an isolated process."""

    pass


class ConcurrencyLimitError(Exception):
    """The run's owner or project has reached `max_concurrent_runs`."""


def _check_concurrency_limits(run: Run) -> None:
    """An advisory lock serializes claims, so concurrent workers cannot exceed `max_concurrent_runs`."""
    if run.stop_requested_at:
        return
    limits = [
        (vars(run)["owner_max_concurrent_runs"], Q(owner=run.owner_id)),
        (run.project.max_concurrent_runs, Q(project=run.project_id)),
    ]
    for limit, scope in limits:
        if limit is not None:
            advisory_locks.acquire_advisory_lock(advisory_locks.CLAIMS)
            if Run.objects.filter(scope, status=Status.RUNNING).count() >= limit:
                raise ConcurrencyLimitError


def claim_lease(run_id: int, *, isolated: bool = False) -> Run | None:
    """Return the run with a new lease, or None if it is not queued. `isolated` means that it gets its own process."""
    with lifecycle.lock_run(run_id, CLAIM_QUERYSET) as run:
        if run.status != Status.QUEUED:
            return None
        _check_concurrency_limits(run)
        if run.isolated and not isolated:
            raise IsolationRequiredError
        message = "Started" if run.epoch == 0 else "A worker picked the run up"
        run.status = Status.RUNNING
        run.running_since = timezone.now()
        run.epoch += 1
        run.due_at = dispatch.build_deadline(settings.LEASE_SECONDS)
        pending_root = run.stages.filter_roots().filter(state=Stage.State.PENDING)
        pending_root.update(state=Stage.State.RUNNING, started_at=Coalesce("started_at", Now()))
        lifecycle.log_event(run, "started", f"{message}, in a process of its own" if isolated else message)
    return run


def renew_leases(worker: str | None, queues: list[str], epochs: Mapping[int, int]) -> dict[int, tuple[str, str, int]]:
    """Renew the leases in `epochs` (by run id) that are still current, and record the heartbeat of `worker`.

    Return the `stop_status`, `stop_reason` and `inbox_version` of each renewed run, by its id.
    """
    renewed: dict[int, tuple[str, str, int]] = {}
    with connection.cursor() as cursor:
        for batch in batched(list(epochs.items()), RENEW_BATCH_SIZE, strict=False):
            cursor.execute(RENEW_SQL, [json.dumps(dict(batch)), settings.LEASE_SECONDS])
            renewed |= {pk: (status, reason, version) for pk, status, reason, version in cursor.fetchall()}
    if worker:
        heartbeat = Worker(name=worker, queues=queues, seen_at=Now())
        Worker.objects.bulk_create(
            [heartbeat], update_conflicts=True, unique_fields=["name"], update_fields=["seen_at", "queues"]
        )
    return renewed


def hand_over_run(run_id: int, epoch: int) -> None:
    """Requeue the run, because its worker is shutting down."""
    with lifecycle.lock_run(run_id) as run:
        if run.epoch == epoch:
            run.isolated = False
            lifecycle.requeue_run(run, "Its worker handed the run over, between two steps")


def park_run(run_id: int, epoch: int, seen_inbox_version: int) -> bool:
    """Release the lease until an interrupt is settled. Return False if the inbox has changed since it was read."""
    with lifecycle.lock_run(run_id) as run:
        if run.epoch == epoch:
            if run.inbox_version != seen_inbox_version:
                return False
            lifecycle.release_lease(run, Status.WAITING)
            run.isolated = False
            lifecycle.log_event(run, "waiting", f"Parked until {run.parked_until}")
            lifecycle.release_synthesis_hold(run)  # It may stay parked for days, while other runs wait for the money.
    return True


def set_clock_running(run: Run, running: bool) -> None:
    """Stop or restart the clock of a run that waits for users but cannot be parked."""
    run.ran_seconds = run.seconds
    run.running_since = timezone.now() if running else None
    lifecycle.log_event(
        run, "log", "Its clock goes on" if running else "It keeps its host while it waits, with its clock stopped"
    )


def finish_run(run_id: int, epoch: int, outcome: RunOutcome) -> None:
    with lifecycle.lock_run(run_id) as run:
        if run.epoch == epoch:
            lifecycle.end_run(run, outcome)


def reclaim_lease(run: Run, *, caused_crash: bool = False) -> None:
    """Requeue or interrupt a run whose worker was lost. Only crashes in an isolated process count as its own.

    `caused_crash` means that its isolated process is known to have died.
    """
    has_progressed = run.steps.filter(status=Step.Status.COMPLETED, started_at__gte=run.running_since or Now()).exists()
    run.crash_count += 1
    if caused_crash or (run.isolated and not has_progressed):
        run.isolated_crash_count += 1
    if run.isolated_crash_count >= MAX_ISOLATED_CRASHES or run.crash_count >= MAX_CRASHES:
        reason = f"It lost its worker {run.crash_count} times, also in a process of its own."
        lifecycle.end_run(run, RunOutcome("interrupted", reason))
        return
    run.isolated = run.isolated or run.crash_count >= CRASHES_BEFORE_ISOLATION
    if run.running_since and run.due_at and not caused_crash:
        # The time until the lease expired does not count against the run's time limit.
        last_renewal = run.due_at - timedelta(seconds=settings.LEASE_SECONDS)
        run.ran_seconds += max((last_renewal - run.running_since).total_seconds(), 0)
        run.running_since = None
    lifecycle.close_abandoned_steps(run, "its worker was lost.", include_tools=False)
    lifecycle.requeue_run(
        run, f"Its worker was lost, so the run {'is isolated' if run.isolated else 'goes to another'}"
    )


def record_isolated_crash(run_id: int, epoch: int) -> None:
    with lifecycle.lock_run(run_id) as run:
        if run.epoch == epoch:
            reclaim_lease(run, caused_crash=True)
        elif run.active:  # The process hung, and its lease was reclaimed before it died.
            run.isolated_crash_count += 1
            lifecycle.log_event(run, "log", "The process that it had to itself hung")
