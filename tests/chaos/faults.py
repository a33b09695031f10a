"""The faults to inject. Each one targets a child process of the server that the chaos command started."""

import signal
import time
from contextlib import suppress

import psutil
import redis
from django.conf import settings

from tests.support.waiting import wait_until

WORKER_NAMES = ("Worker 1", "Worker 2")


def _signal_worker(server, rng, signal_number):
    """Signal a random worker and return its process, or None if it is exiting after an earlier SIGTERM."""
    name = rng.choice(WORKER_NAMES)
    with suppress(psutil.Error):
        worker = wait_until(lambda: server.get_child(name))
        worker.send_signal(signal_number)
        return worker
    return None


def freeze_worker(server, rng):
    """Suspend a worker until its leases have expired."""
    worker = _signal_worker(server, rng, signal.SIGSTOP)
    if worker:
        time.sleep(settings.LEASE_SECONDS * rng.uniform(1.1, 1.6))
        worker.send_signal(signal.SIGCONT)


def flush_redis(server, rng):
    with redis.Redis.from_url(settings.REDIS_URL) as client:
        client.flushall()


FAULTS = {
    "kill a worker": lambda server, rng: _signal_worker(server, rng, signal.SIGKILL),
    "freeze a worker": freeze_worker,
    "terminate a worker": lambda server, rng: _signal_worker(server, rng, signal.SIGTERM),
    "restart Postgres": lambda server, rng: server.restart("Postgres", rng.choice([signal.SIGINT, signal.SIGKILL])),
    "restart Redis": lambda server, rng: server.restart("Redis"),
    "restart Daphne": lambda server, rng: server.restart("Daphne"),
    "flush Redis": flush_redis,
}


def build_schedule(rng, fault_count, kinds):
    """Return `fault_count` fault kinds in random order. Every kind occurs once before any is repeated."""
    rounds = (rng.sample(kinds, len(kinds)) for _ in range(fault_count))
    return [kind for shuffled_kinds in rounds for kind in shuffled_kinds][:fault_count]


def inject_fault(server, rng, kind):
    wait_until(lambda: all(server.is_alive(name) for name in WORKER_NAMES))
    time.sleep(rng.uniform(0.5, 2))
    FAULTS[kind](server, rng)
