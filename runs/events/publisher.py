"""Notifying other processes of changes through Redis, from a background thread. A lost one only causes a delay."""

import asyncio
import logging
import threading
import time
from collections.abc import Iterable
from functools import cache
from typing import Self

import redis
from channels.layers import get_channel_layer
from django.conf import settings

from runsite.lib.json_values import sanitize_text

# Changes within this interval are sent as one message.
COALESCE_SECONDS = 0.012
TEXT_TTL_SECONDS = 3600
WORKERS_TOPIC = "leases"
logger = logging.getLogger(__name__)

_lock = threading.Lock()
_has_work = threading.Event()
_topics: set[str] = set()
_texts: set[StreamedText] = set()


def build_text_key(run_id: int, step: int) -> str:
    return f"runsite:text:{run_id}:{step}"


class StreamedText:
    """A reply that is being generated. Redis holds all of it so far, so that a page opened later gets its start."""

    def __init__(self, run_id: int, step: int) -> None:
        self.run_id, self._key = run_id, build_text_key(run_id, step)
        self._pieces: list[str] = []
        self._sent_pieces = self._sent_bytes = 0
        self._finished = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished = True
        if self._pieces:
            _enqueue(texts=[self])

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def append(self, piece: str) -> None:
        if piece:
            self._pieces.append(sanitize_text(piece))
            _enqueue(texts=[self])

    def send(self, client: redis.Redis) -> None:
        if self._finished:
            if self._sent_bytes:
                client.expire(self._key, 5)
            return
        piece_count = len(self._pieces)
        new_bytes = "".join(self._pieces[self._sent_pieces : piece_count]).encode()
        self._sent_pieces, self._sent_bytes = piece_count, self._sent_bytes + len(new_bytes)
        if self._sent_bytes == len(new_bytes) or client.append(self._key, new_bytes) != self._sent_bytes:
            client.set(self._key, "".join(self._pieces[:piece_count]), ex=TEXT_TTL_SECONDS)  # New, or Redis lost it.


def publish_topics(*topics: str) -> None:
    _enqueue(topics=topics)


def wait_for_publisher() -> None:
    """Wait briefly for queued notifications to be sent, before the process exits."""
    time.sleep(4 * COALESCE_SECONDS)


def _enqueue(topics: Iterable[str] = (), texts: Iterable[StreamedText] = ()) -> None:
    with _lock:
        _topics.update(topics)
        _texts.update(texts)
        _start_thread()
    if not _has_work.is_set():
        _has_work.set()


@cache
def _start_thread() -> None:
    threading.Thread(target=_publish_forever, name="publisher", daemon=True).start()


def _publish_forever() -> None:
    client = redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2)
    loop = asyncio.new_event_loop()  # The channel layer keeps its connection for as long as the loop lasts.
    while _has_work.wait():
        _has_work.clear()
        with _lock:
            topics, texts = list(_topics), list(_texts)
            _topics.clear()
            _texts.clear()
        try:
            for text in texts:
                text.send(client)
            loop.run_until_complete(_send_topics([*topics, *(f"text:{text.run_id}" for text in texts)]))
        except (redis.RedisError, OSError) as error:
            logger.warning("Pages will catch up later, because Redis is unreachable: %s", error)
            time.sleep(1)
            _enqueue(topics, texts)
        time.sleep(COALESCE_SECONDS)


async def _send_topics(topics: list[str]) -> None:
    if WORKERS_TOPIC in topics:
        await get_channel_layer().group_send("workers", {"topics": [WORKERS_TOPIC]})
    await get_channel_layer().group_send("pages", {"topics": topics})
