"""Claiming runs for a worker, when a Celery message names them or when they are overdue in Postgres."""

import logging
import os
import signal
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection
from django.db.models import F, Q, Window
from django.db.models.functions import Now, RowNumber

from agents.llm.prices import get_model_rates
from agents.llm.providers import get_shared_client
from agents.models import Model
from runs.events.publisher import wait_for_publisher
from runs.models import ACTIVE_STATUSES, Run, Status
from runs.services import leases
from runs.worker.runtime.isolation import IsolatedProcesses
from runs.worker.runtime.runner import Runner
from runsite.lib.errors import InvalidRequestError

logger = logging.getLogger(__name__)

MAX_BLOCKED_SECONDS_TO_CLAIM = 2
MAX_OVERDUE_RUNS_PER_SWEEP = 100


class Intake:
    """Claims runs from `queues`. With `only_run_id`, it claims only that run, and exits once the run is inactive."""

    def __init__(self, queues: list[str], only_run_id: int | None) -> None:
        self._only_run_id = only_run_id
        self._run_filter = Q(pk=only_run_id) if only_run_id else Q(queue__in=queues)
        worker_name = f"{socket.gethostname()}:{os.getpid()}"
        self._runner = Runner(worker_name, self._on_heartbeat, [] if only_run_id else queues)
        self._isolated_processes = IsolatedProcesses()
        self._blocked_seconds = 0  # Since the event loop's last heartbeat.

    def start(self) -> None:
        self._runner.start()
        for target in (self._exit_if_blocked, _preload_model_clients):
            threading.Thread(target=target, daemon=True).start()

    def claim_run(self, run_id: int, owner_id: int) -> bool:
        """Return False if this worker is blocked or draining, or a limit was reached. The run then stays queued."""
        if self._only_run_id not in (None, run_id) or self._blocked_seconds > MAX_BLOCKED_SECONDS_TO_CLAIM:
            return False
        if not self._runner.acquire_slot(owner_id):
            return False
        run = None
        try:
            run = leases.claim_lease(run_id)
        except leases.ConcurrencyLimitError:
            return False
        except leases.IsolationRequiredError:
            self._isolated_processes.start_process(run_id)
        except (Run.DoesNotExist, DatabaseError, InterfaceError) as error:
            logger.warning("Could not claim run %s: %s", run_id, error)
        finally:
            if run:
                self._runner.submit_run(run)
            else:
                self._runner.release_slot(owner_id)
        return True

    def claim_overdue_runs(self) -> None:
        """Claim queued runs whose Celery message was lost or declined."""
        if self._only_run_id and not self._runner.is_draining:
            is_active = Run.objects.filter(pk=self._only_run_id, status__in=ACTIVE_STATUSES).exists()
            if not is_active:
                os.kill(os.getpid(), signal.SIGTERM)
        overdue = Run.objects.filter(self._run_filter, status=Status.QUEUED, due_at__lt=Now())
        # Round-robin over owners and projects, so that one user's long queue cannot delay another's single run.
        priority: list[Any] = [F("stop_requested_at").asc(nulls_last=True), "isolated", "pk"]
        rank = Window(RowNumber(), partition_by=["owner", "project"], order_by=priority)
        candidates = overdue.annotate(rank=rank).order_by("rank", "pk").values_list("pk", "owner", "project")
        declined: set[tuple[int, int]] = set()
        for run_id, owner_id, project_id in candidates[:MAX_OVERDUE_RUNS_PER_SWEEP]:
            if (owner_id, project_id) not in declined and not self.claim_run(run_id, owner_id):
                declined.add((owner_id, project_id))

    def start_draining(self) -> None:
        self._runner.start_draining()

    def drain_and_wait(self) -> None:
        """Return when every run has reached a step boundary and been handed over."""
        self._runner.start_draining()
        self._isolated_processes.start_draining()
        self._runner.wait_until_empty()
        while self._isolated_processes.has_processes:
            time.sleep(0.05)
        wait_for_publisher()

    def _on_heartbeat(self) -> None:
        self._blocked_seconds = 0

    def _exit_if_blocked(self) -> None:
        """Count iterations instead of reading the clock, so that a suspended process does not appear blocked."""
        while self._blocked_seconds < 2 * settings.LEASE_SECONDS:
            time.sleep(1)
            self._blocked_seconds += 1
        logger.critical("The event loop has been blocked for two leases, so this worker ends")
        os._exit(1)


def _preload_model_clients() -> None:
    """Import the libraries of this server's models now, so that the first run does not wait for them."""
    with suppress(DatabaseError, InvalidRequestError):
        models = list(Model.objects.all())
        connection.close()
        for model in models:
            get_model_rates(model)
            get_shared_client(model.endpoint, model.api_key)
