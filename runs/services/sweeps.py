"""Periodic jobs for leases, timeouts and time limits. Every process runs them, and row locks serialize them."""

import logging
from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.db.models import Case, DateTimeField, F, FloatField, Func, Q, QuerySet, When
from django.db.models.functions import Now

from agents.runtime.journal import RunOutcome
from runs.models import Run, Status
from runs.services import control, interrupts, leases, lifecycle, restore
from runs.services.kinds import get_kind, list_kinds
from runsite.lib import periodic
from runsite.lib.database.polling import has_rows

ALL_PROCESSES = periodic.Process.WEB | periodic.Process.WORKER
logger = logging.getLogger(__name__)


def _apply_to_runs(select_runs: Callable[[], QuerySet[Run]], action: Callable[[Run], None]) -> None:
    """Call `action` on each selected run under its lock, if it still matches once the lock is held."""
    if not has_rows(select_runs):
        return
    runs = select_runs()
    for run_id, ref in runs.order_by("pk").values_list("pk", "ref"):
        try:
            with lifecycle.lock_run(run_id) as run:
                if runs.filter(pk=run_id).exists():
                    action(run)
        except OperationalError, InterfaceError:
            raise
        except Exception:
            logger.exception("Could not sweep a run", extra={"run": ref})


def _select_expired_leases() -> QuerySet[Run]:
    # No worker can renew while Postgres is down, so leases get a grace period after it starts.
    runs = Run.objects.alias(up_since=Func(function="pg_postmaster_start_time", output_field=DateTimeField()))
    grace_start = Now() - timedelta(seconds=settings.LEASE_SECONDS / 2)
    return runs.filter(status=Status.RUNNING, due_at__lt=Now(), up_since__lt=grace_start)


@periodic.register_job(periodic.LEASES, ALL_PROCESSES)
def reclaim_expired_leases() -> None:
    _apply_to_runs(_select_expired_leases, leases.reclaim_lease)


def _select_unclaimed_stops() -> QuerySet[Run]:
    request_cutoff = Now() - timedelta(seconds=2 * settings.LEASE_SECONDS)
    dispatch_cutoff = Now() - timedelta(seconds=settings.LEASE_SECONDS / 2)
    return Run.objects.filter(status=Status.QUEUED, stop_requested_at__lt=request_cutoff, due_at__lt=dispatch_cutoff)


@periodic.register_job(periodic.LEASES, ALL_PROCESSES)
def end_unclaimed_stops() -> None:
    """End the queued runs that were asked to stop, and that no worker has claimed for their synthesis."""

    def end_without_answer(run: Run) -> None:
        reason = f"{run.stop_reason} There is no answer, because no worker was free."
        lifecycle.end_run(run, RunOutcome("halted" if run.stop_status == Status.HALTED else "stopped", reason))

    _apply_to_runs(_select_unclaimed_stops, end_without_answer)


def _select_runs_with_due_interrupts() -> QuerySet[Run]:
    return Run.objects.filter(pk__in=interrupts.list_due_interrupts().values("run"))


@periodic.register_job(periodic.LEASES, ALL_PROCESSES)
def settle_timeouts() -> None:
    _apply_to_runs(_select_runs_with_due_interrupts, restore.settle_or_interrupt_run)


@periodic.register_job(periodic.LEASES, ALL_PROCESSES)
def enforce_time_limits() -> None:
    """The watchdog: stop a run at its time limit, and kill it if it does not stop."""

    def stop_or_kill(run: Run) -> None:
        if not run.stop_requested_at:
            lifecycle.log_event(run, "watchdog", f"Watchdog: winding the run down. {control.describe_time_limit(run)}")
            control.begin_graceful_stop(run, Status.HALTED, control.describe_time_limit(run))
        else:
            lifecycle.log_event(
                run,
                "watchdog",
                f"Watchdog: killing the run, at {get_kind(run.kind).kill_factor:g} times its time limit",
            )
            control.cancel_run(
                run, f"Killed by the watchdog. {control.describe_time_limit(run)} It did not wind down in time."
            )

    _apply_to_runs(_select_overdue_runs, stop_or_kill)


def _select_overdue_runs() -> QuerySet[Run]:
    running_seconds = Func(
        Now() - F("running_since"), template="extract(epoch FROM %(expressions)s)", output_field=FloatField()
    )
    runs = Run.objects.filter(status=Status.RUNNING).alias(
        time_used=(F("ran_seconds") + running_seconds) / F("limit_seconds")
    )
    stop_cutoff = Now() - timedelta(seconds=1)
    stop_factor, kill_factor = (_build_kind_case(name) for name in ("stop_factor", "kill_factor"))
    is_overdue = Q(time_used__gte=stop_factor, stop_requested_at=None) | Q(
        time_used__gte=kill_factor, stop_requested_at__lt=stop_cutoff
    )
    return runs.filter(is_overdue)


def _build_kind_case(name: str) -> Case:
    """Return an SQL expression for the attribute `name` of each run's kind."""
    cases = (When(kind=kind.name, then=getattr(kind, name)) for kind in list_kinds())
    return Case(*cases)
