"""Long polling for a run's events. It waits outside Django, which occupies a thread for each open request.

A view that has no events to return sets `WAIT_HEADER`. The middleware then withholds the response, follows the run's
event stream, and calls the view again when the run has changed. The view authorizes and filters every response.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, Self

from django.db import InterfaceError, OperationalError

from runs.events.stream import stream_run_events
from runs.models import Run

WAIT_HEADER = "runsite-wait"
# An idle stream yields an empty batch every 5 s. On every second one the view is called anyway, so that a request
# ends when its token or role is revoked.
REAUTHORIZE_AFTER_SECONDS = 6

type Scope = dict[str, Any]
type Message = dict[str, Any]
type Receive = Callable[[], Awaitable[Message]]
type Send = Callable[[Message], Awaitable[None]]


@dataclass(frozen=True)
class WaitRequest:
    """A view's request to be called again once the run has an event after `cursor`, or after the timeout."""

    run_id: int
    cursor: int
    timeout_seconds: float

    def to_header(self) -> str:
        return f"{self.run_id} {self.cursor} {self.timeout_seconds}"

    @classmethod
    def from_header(cls, header: bytes) -> Self:
        run_id, cursor, timeout_seconds = header.split()
        return cls(int(run_id), int(cursor), float(timeout_seconds))


class LongPollingMiddleware:
    """ASGI middleware around Django's handler."""

    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application = application

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "GET" or not scope["path"].endswith("/events/"):
            await self._application(scope, receive, send)
            return
        response_task = asyncio.create_task(self._poll_response(scope))
        disconnect_task = asyncio.create_task(_wait_for_disconnect(receive))
        try:
            await asyncio.wait([response_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
            if response_task.done():
                for message in response_task.result():
                    await send(message)
        finally:
            response_task.cancel()
            disconnect_task.cancel()

    async def _poll_response(self, scope: Scope) -> list[Message]:
        """Return the first response that does not ask to wait, or a fresh response after the timeout."""
        loop = asyncio.get_running_loop()
        started_at = loop.time()
        authorized_at = started_at
        response, wait = await self._call_view(scope)
        if wait is None:
            return response
        # If the stream fails, the final call returns the view's error response.
        with suppress(TimeoutError, OperationalError, InterfaceError, Run.DoesNotExist):
            async with (
                asyncio.timeout_at(started_at + wait.timeout_seconds),
                aclosing(stream_run_events(wait.run_id, wait.cursor)) as updates,
            ):
                async for update in updates:
                    has_changed = update.batch and (update.batch.events or update.batch.is_final)
                    if has_changed or loop.time() - authorized_at > REAUTHORIZE_AFTER_SECONDS:
                        authorized_at = loop.time()
                        response, wait = await self._call_view(scope)
                        if wait is None:
                            return response
        response, _ = await self._call_view(scope)
        return response

    async def _call_view(self, scope: Scope) -> tuple[list[Message], WaitRequest | None]:
        """Return the ASGI messages of Django's response, and the `WAIT_HEADER` that was removed from them."""
        request_messages: asyncio.Queue[Message] = asyncio.Queue()
        request_messages.put_nowait({"type": "http.request"})
        response: list[Message] = []

        async def collect_message(message: Message) -> None:
            response.append(message)

        # Shielded, because a request that is cancelled midway would not return its database connection to the pool.
        await asyncio.shield(self._application(scope, request_messages.get, collect_message))
        headers = {name.lower(): value for name, value in response[0]["headers"]}
        wait_header = headers.pop(WAIT_HEADER.encode(), None)
        response[0]["headers"] = list(headers.items())
        return response, WaitRequest.from_header(wait_header) if wait_header else None


async def _wait_for_disconnect(receive: Receive) -> None:
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            return
