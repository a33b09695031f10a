"""The Celery side of a worker: one task, which passes runs to the process's event loop."""

from functools import cache
from typing import Any

from celery import current_app, shared_task, signals
from django.db import connection

from runs.worker.runtime.intake import Intake
from runs.worker.runtime.scheduler import load_executors
from runsite.lib import periodic


@cache
def get_intake() -> Intake:
    return Intake(list(current_app.amqp.queues.consume_from), current_app.conf.get("only_run"))


@shared_task(name="runs.look_at")  # Messages that are already queued have this name.
def claim_run(run_id: int, owner_id: int) -> None:
    try:
        get_intake().claim_run(run_id, owner_id)
    finally:
        connection.close()


@signals.worker_init.connect
def start_worker(**kwargs: Any) -> None:
    load_executors()
    get_intake().start()
    periodic.register_job(periodic.LEASES, periodic.Process.WORKER)(get_intake().claim_overdue_runs)
    periodic.start_jobs(periodic.Process.WORKER)


@signals.worker_shutting_down.connect
def start_draining(**kwargs: Any) -> None:
    get_intake().start_draining()


@signals.worker_shutdown.connect
def hand_over_runs(**kwargs: Any) -> None:
    get_intake().drain_and_wait()
