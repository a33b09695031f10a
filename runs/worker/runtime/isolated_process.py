"""The entry point of an isolated run's process. The fork server imports it, which sets up Django and the executors."""

import faulthandler
import multiprocessing
import os
import signal
import threading
from ctypes import c_int64

import django
from django.conf import settings
from django.db import DatabaseError, connection

django.setup()

from runs.events.publisher import wait_for_publisher  # noqa: E402
from runs.services import leases  # noqa: E402
from runs.worker.runtime.runner import Runner  # noqa: E402
from runs.worker.runtime.scheduler import load_executors  # noqa: E402

load_executors()


def execute_isolated_run(run_id: int, shared_epoch: c_int64) -> None:
    """Claim and execute the run, then exit. The parent reads the lease's epoch from `shared_epoch` after a crash."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    runner = Runner(worker_name=None, on_heartbeat=_reset_watchdog)
    signal.signal(signal.SIGTERM, lambda *_: runner.start_draining())
    runner.start()
    try:
        run = leases.claim_lease(run_id, isolated=True)
    except DatabaseError, leases.ConcurrencyLimitError:
        os._exit(0)
    connection.close()
    if run and runner.acquire_slot(run.owner_id):
        shared_epoch.value = run.epoch
        runner.submit_run(run)
        runner.wait_until_empty()
    wait_for_publisher()
    os._exit(0)


def _reset_watchdog() -> None:
    """faulthandler's timer does not need the GIL, so it ends even a process that is blocked in C code."""
    faulthandler.dump_traceback_later(settings.LEASE_SECONDS, exit=True)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(0)
