"""A worker process's event loop. It executes many runs at once, and renews their leases while it is responsive."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import uvloop
from django.conf import settings
from django.db import DatabaseError, InterfaceError

from agents.runtime.journal import RunOutcome
from runs.events.publisher import WORKERS_TOPIC
from runs.events.subscriber import Subscriber
from runs.models import Run, Worker
from runs.services import leases
from runs.worker.context.lease import Lease
from runs.worker.journal.recorder import Recorder
from runs.worker.journal.writer import BatchWriter
from runs.worker.runtime.execution import execute_run
from runsite.lib.database.async_calls import DatabaseExecutor, retry_database_call, run_in_database_thread
from runsite.lib.errors import InvalidRequestError
from runsite.lib.fair_share import FairShareLimiter
from runsite.lib.log_formatting import current_run_ref

logger = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_SECONDS = 0.25
RENEWALS_PER_LEASE = 5
MAX_LEASES_RENEWED_PER_SECOND = 5000


class Runner:
    """Owns the event loop's thread. Its public methods may be called from any thread.

    `worker_name` and `queues` are stored in the `Worker` row, which an isolated process does not have. `on_heartbeat`
    is called from the event loop at short intervals.
    """

    def __init__(self, worker_name: str | None, on_heartbeat: Callable[[], None], queues: Sequence[str] = ()) -> None:
        self._worker_name = worker_name
        self._on_heartbeat = on_heartbeat
        self._queues = list(queues)
        self._leases: dict[int, Lease] = {}  # By run id.
        self._slots = FairShareLimiter(settings.RUNS_PER_WORKER)
        self.is_draining = False
        self._loop = uvloop.new_event_loop()
        self._writer = BatchWriter()

    def start(self) -> None:
        threading.Thread(target=self._run_event_loop, name="runs", daemon=True).start()

    def acquire_slot(self, owner_id: int) -> bool:
        """If this returns True, the caller must call either `submit_run` or `release_slot`."""
        return not self.is_draining and self._slots.try_acquire(owner_id)

    def release_slot(self, owner_id: int) -> None:
        self._slots.release(owner_id)

    def submit_run(self, run: Run) -> None:
        """Start executing `run`, whose lease the caller has claimed."""
        self._loop.call_soon_threadsafe(self._start_run_task, run)

    def start_draining(self) -> None:
        """Accept no more runs, and hand each run over at its next step boundary."""
        self.is_draining = True
        self._loop.call_soon_threadsafe(self._drain_leases)

    def wait_until_empty(self) -> None:
        """Block until no run is executing, then delete the `Worker` row."""
        asyncio.run_coroutine_threadsafe(self._wait_and_unregister(), self._loop).result()

    def _run_event_loop(self) -> None:
        async def serve_forever() -> None:
            await asyncio.gather(self._writer.run_forever(), self._renew_leases(), self._send_heartbeats())

        try:
            self._loop.run_until_complete(serve_forever())
        except BaseException:
            logger.exception("The worker's event loop failed")
            os._exit(1)  # Otherwise Celery would keep claiming runs that nothing executes.

    def _drain_leases(self) -> None:
        for lease in self._leases.values():
            lease.start_draining()

    def _start_run_task(self, run: Run) -> None:
        if replaced := self._leases.get(run.pk):
            replaced.cancel_task()
        lease = Lease(run)
        self._leases[run.pk] = lease
        lease.is_worker_draining = self.is_draining
        lease.task = self._loop.create_task(self._execute_and_finish(lease))
        lease.task.add_done_callback(lambda _: self._remove_lease(lease))

    def _remove_lease(self, lease: Lease) -> None:
        if self._leases.get(lease.run.pk) is lease:
            del self._leases[lease.run.pk]
        self.release_slot(lease.run.owner_id)

    async def _execute_and_finish(self, lease: Lease) -> None:
        run = lease.run
        current_run_ref.set(run.ref)
        try:
            outcome = await execute_run(lease, Recorder(run, lease, self._writer))
        except InvalidRequestError as error:
            outcome = RunOutcome("failed", str(error))
        except Exception:
            logger.exception("Run %s failed", run)
            outcome = RunOutcome("failed", "Runsite itself failed. The worker's log has the details.")
        await retry_database_call(leases.finish_run, run.pk, run.epoch, outcome)

    async def _send_heartbeats(self) -> None:
        while True:
            self._on_heartbeat()
            await asyncio.sleep(HEARTBEAT_INTERVAL_SECONDS)

    async def _renew_leases(self) -> None:
        # A dedicated thread, so that the queries of starting and ending runs cannot delay a renewal.
        run_in_thread = DatabaseExecutor(1)
        with Subscriber("workers").subscribe(WORKERS_TOPIC) as subscription:
            while True:
                held_leases = dict(self._leases)
                epochs = {run_id: lease.run.epoch for run_id, lease in held_leases.items()}
                try:
                    renewed = await run_in_thread(leases.renew_leases, self._worker_name, self._queues, epochs)
                except (DatabaseError, InterfaceError) as error:
                    logger.warning("Could not renew leases: %s", error)
                    await asyncio.sleep(0.2)
                    continue
                for run_id, lease in held_leases.items():
                    if run_id in renewed:
                        lease.apply_signals(*renewed[run_id])
                    else:
                        lease.cancel_task()
                # Each published signal triggers a renewal, whose cost grows with the number of leases.
                await asyncio.sleep(len(held_leases) / MAX_LEASES_RENEWED_PER_SECOND)
                with suppress(TimeoutError):
                    await asyncio.wait_for(subscription.wait_for_topics(), settings.LEASE_SECONDS / RENEWALS_PER_LEASE)

    async def _wait_and_unregister(self) -> None:
        while tasks := [lease.task for lease in self._leases.values() if lease.task]:
            await asyncio.wait(tasks)
        if self._worker_name:
            with suppress(DatabaseError):
                await run_in_database_thread(Worker.objects.filter(name=self._worker_name).delete)
