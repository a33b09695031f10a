"""The registry of periodic jobs. Apps register jobs when they load, and a process's entry point starts them."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto

from django.db import InterfaceError, OperationalError, connection

logger = logging.getLogger(__name__)

type Job = Callable[[], None]


class Process(Flag):
    WEB = auto()
    WORKER = auto()


@dataclass(frozen=True)
class Schedule:
    """One thread, which runs its jobs in turn and then sleeps for `interval_seconds`.

    A slow job delays only the jobs on its own schedule.
    """

    name: str
    interval_seconds: float


LEASES = Schedule("leases", 0.5)
MAINTENANCE = Schedule("maintenance", 5)

_jobs: list[tuple[Schedule, Process, Job]] = []


def register_job(schedule: Schedule, processes: Process = Process.WEB) -> Callable[[Job], Job]:
    """Return a decorator that registers a job. Several processes may run it at once, so it must take locks."""

    def register(job: Job) -> Job:
        _jobs.append((schedule, processes, job))
        return job

    return register


def start_jobs(process: Process) -> None:
    """Start a daemon thread for each schedule that has jobs for `process`."""
    jobs_by_schedule: dict[Schedule, list[Job]] = defaultdict(list)
    for schedule, processes, job in _jobs:
        if process in processes:
            jobs_by_schedule[schedule].append(job)
    for schedule, jobs in jobs_by_schedule.items():
        threading.Thread(target=_run_schedule, args=[schedule, jobs], name=schedule.name, daemon=True).start()


def _run_schedule(schedule: Schedule, jobs: list[Job]) -> None:
    while True:
        time.sleep(schedule.interval_seconds)
        for job in jobs:
            try:
                job()
            except (OperationalError, InterfaceError) as error:
                logger.warning("Periodic job %s cannot reach Postgres: %s", job.__name__, error)
                break
            except Exception:
                logger.exception("Periodic job %s failed", job.__name__)
        connection.close()
