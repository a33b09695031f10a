"""One Redis subscription for the whole process, which wakes the coroutines that have subscribed to a topic."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import redis
from channels.layers import get_channel_layer

# Notifications can be lost, so subscriptions are also woken at this interval.
POLL_INTERVAL_SECONDS = 5
logger = logging.getLogger(__name__)


class Subscription:
    def __init__(self, topics: tuple[str, ...], wake_id: int, timed: bool) -> None:
        self.wake_id = wake_id  # Equal for all the subscriptions that one notification woke.
        self.timed = timed
        self._topics = set(topics)
        self._woken = asyncio.Event()

    def wake(self, topic: str, wake_id: int) -> None:
        self.wake_id = wake_id
        self._topics.add(topic)
        self._woken.set()

    def take_topics(self) -> set[str]:
        """The topics that changed since the last call. At first, that is all of them."""
        self._woken.clear()
        topics, self._topics = self._topics, set()
        return topics

    async def wait_for_topics(self) -> set[str]:
        await self._woken.wait()
        return self.take_topics()


class Subscriber:
    def __init__(self, group: str) -> None:
        self._group = group
        self._subscriptions: dict[str, set[Subscription]] = {}
        self._wake_ids = itertools.count()
        self._shared_calls: dict[Hashable, asyncio.Future[Any]] = {}
        self._tasks: list[asyncio.Task[None]] = []

    @contextmanager
    def subscribe(self, *topics: str, timed: bool = True) -> Iterator[Subscription]:
        """Without `timed`, the subscription is not woken periodically, and its consumer must poll by itself."""
        if not self._tasks:
            self._tasks = [
                asyncio.create_task(self._receive_notifications()),
                asyncio.create_task(self._wake_periodically()),
            ]
        subscription = Subscription(topics, next(self._wake_ids), timed)
        for topic in topics:
            self._subscriptions.setdefault(topic, set()).add(subscription)
        try:
            yield subscription
        finally:
            for topic in set(topics):
                self._subscriptions[topic].remove(subscription)
                if not self._subscriptions[topic]:
                    del self._subscriptions[topic]

    async def call_once[T](
        self, subscription: Subscription, function: Callable[..., Awaitable[T]], *args: Hashable
    ) -> T:
        """Share one call among all the subscriptions that one notification woke, and that pass equal `args`."""
        key = (subscription.wake_id, function, args)
        if key not in self._shared_calls:
            self._shared_calls[key] = asyncio.ensure_future(function(*args))
            self._shared_calls[key].add_done_callback(lambda done: self._shared_calls.pop(key))
        return await asyncio.shield(self._shared_calls[key])

    def _wake_subscriptions(self, topics: list[str], *, by_timer: bool = False) -> None:
        wake_id = next(self._wake_ids)
        for topic in topics:
            for subscription in self._subscriptions.get(topic, ()):
                if subscription.timed or not by_timer:
                    subscription.wake(topic, wake_id)

    async def _wake_periodically(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            self._wake_subscriptions(list(self._subscriptions), by_timer=True)

    async def _receive_notifications(self) -> None:
        layer = get_channel_layer()
        while True:
            try:
                channel = await layer.new_channel()
                await layer.group_add(self._group, channel)
                break
            except (redis.RedisError, OSError) as error:
                logger.warning("Live updates are slow, because Redis is unreachable: %s", error)
                await layer.flush()
                await asyncio.sleep(1)
        self._wake_subscriptions(list(self._subscriptions))  # For changes published before the subscription began.
        while True:
            self._wake_subscriptions((await layer.receive(channel))["topics"])


page_subscriber = Subscriber("pages")
