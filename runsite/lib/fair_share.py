"""Sharing a worker's concurrency slots fairly among users."""

import asyncio
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

DEFAULT_RATIO = 5


class FairShareLimiter:
    """Grants a slot only while more are free than 1/`ratio` of what the user holds, so other users can get one."""

    def __init__(self, slot_count: int, ratio: int = DEFAULT_RATIO) -> None:
        self._ratio = ratio
        self._free_count = slot_count
        self._held_by_user = Counter[int]()
        self._lock = threading.Lock()

    def try_acquire(self, user_id: int, extra_weight: int = 0) -> bool:
        """`extra_weight` is added to the number of slots that `user_id` holds."""
        with self._lock:
            if self._free_count * self._ratio <= self._held_by_user[user_id] + extra_weight:
                return False
            self._free_count -= 1
            self._held_by_user[user_id] += 1
            return True

    def get_held_count(self, user_id: int) -> int:
        return self._held_by_user[user_id]

    def release(self, user_id: int) -> None:
        with self._lock:
            self._free_count += 1
            self._held_by_user[user_id] -= 1


class SlotQueue:
    """Grants slots through a `FairShareLimiter`. A released slot goes to the waiter who holds the fewest."""

    def __init__(self, slot_count: int, ratio: int = DEFAULT_RATIO) -> None:
        self._limiter = FairShareLimiter(slot_count, ratio)
        self._queues: dict[tuple[int, int | None], list[asyncio.Future[None]]] = {}
        self._held_by_run = Counter[int | None]()

    @contextmanager
    def request(self, user_id: int, run_id: int | None = None) -> Iterator[asyncio.Future[None]]:
        """Yield a future that completes when the slot is granted.

        The slots that `run_id` holds count twice against it, which leaves some for the user's other runs.
        """
        grant = asyncio.get_running_loop().create_future()
        self._queues.setdefault((user_id, run_id), []).append(grant)
        self._grant_slots()
        try:
            yield grant
        finally:
            grant.cancel()  # No effect once the slot is granted.
            if not grant.cancelled():
                self._limiter.release(user_id)
                self._held_by_run -= Counter([run_id])
            self._grant_slots()

    def _grant_slots(self) -> None:
        while self._queues:
            key = min(self._queues, key=lambda key: self._limiter.get_held_count(key[0]) + self._held_by_run[key[1]])
            user_id, run_id = key
            queue = self._queues[key]
            if not queue[0].cancelled():
                if not self._limiter.try_acquire(user_id, self._held_by_run[run_id]):
                    return
                if run_id is not None:
                    self._held_by_run[run_id] += 1
                queue[0].set_result(None)
            del queue[0], self._queues[key]
            if queue:  # Reinserted last, so that waiters who hold equally many take turns.
                self._queues[key] = queue
