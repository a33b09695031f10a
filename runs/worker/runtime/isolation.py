"""Executing a run that has repeatedly crashed workers in its own process, where it cannot affect other runs."""

import logging
import multiprocessing
import os
import sys
import threading
import time
from contextlib import suppress
from ctypes import c_int64
from importlib import import_module
from multiprocessing.process import BaseProcess

from django.db import DatabaseError, connection

from runs.services import leases

logger = logging.getLogger(__name__)

MAX_PROCESSES = 8
# When isolated runs are queueing, one that has not crashed for this long is handed back to a shared worker.
MIN_ISOLATION_SECONDS = 30
ENTRY_POINT_MODULE = "runs.worker.runtime.isolated_process"
SLOW_IMPORTS = (
    "agents.llm.http_client",
    "agents.llm.openai_compatible",
    "pydantic_ai.models.anthropic",
    "pydantic_ai.models.google",
)


class IsolatedProcesses:
    """A worker's child processes, one for each isolated run. Thread-safe."""

    def __init__(self) -> None:
        self._processes: dict[int, tuple[BaseProcess, float]] = {}  # With their start times, by run id.
        self._lock = threading.Lock()

    @property
    def has_processes(self) -> bool:
        return bool(self._processes)

    def start_process(self, run_id: int) -> None:
        """At `MAX_PROCESSES`, the run stays queued."""
        with self._lock:
            if run_id in self._processes:
                return
            if len(self._processes) >= MAX_PROCESSES:
                oldest, started_at = next(iter(self._processes.values()))
                if time.monotonic() - started_at > MIN_ISOLATION_SECONDS:
                    oldest.terminate()
                return
            # The fork server has already done the imports, so each process starts in milliseconds.
            os.environ["PYTHONSAFEPATH"] = "1"
            context = multiprocessing.get_context("forkserver")
            loaded_modules = [module for module in SLOW_IMPORTS if module in sys.modules]
            context.set_forkserver_preload([ENTRY_POINT_MODULE, *loaded_modules])
            shared_epoch = context.RawValue(c_int64, 0)
            process = context.Process(target=_run_in_child, args=(run_id, shared_epoch), daemon=True)
            process.start()
            self._processes[run_id] = (process, time.monotonic())
        threading.Thread(target=self._wait_for_exit, args=(run_id, process, shared_epoch), daemon=True).start()

    def start_draining(self) -> None:
        for process, _ in list(self._processes.values()):
            process.terminate()  # SIGTERM makes it hand its run over.

    def _wait_for_exit(self, run_id: int, process: BaseProcess, shared_epoch: c_int64) -> None:
        process.join()
        with self._lock:
            del self._processes[run_id]
        if process.exitcode and shared_epoch.value:
            logger.warning("The isolated process of run %s exited with code %s", run_id, process.exitcode)
            with suppress(DatabaseError):  # The lease then expires instead.
                leases.record_isolated_crash(run_id, shared_epoch.value)
            connection.close()


def _run_in_child(run_id: int, shared_epoch: c_int64) -> None:
    """The parent must not import the entry point, which sets Django up."""
    import_module(ENTRY_POINT_MODULE).execute_isolated_run(run_id, shared_epoch)
