"""Iterating over a model's reply while it streams."""

import asyncio
import queue
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future

from runsite.sdk.errors import ModelFailed
from runsite.sdk.protocol import ModelReply


class TextStream:
    """A reply's text in chunks, for `for` or `async for`.

    `start_request` takes a callback for each chunk, and returns the future of the complete reply.
    """

    def __init__(self, start_request: Callable[[Callable[[str], None]], Future[ModelReply]]) -> None:
        self._chunks: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.reply = start_request(self._chunks.put)
        self.reply.add_done_callback(lambda _: self._chunks.put(None))

    def __iter__(self) -> Iterator[str]:
        streamed_chunks = []
        while (chunk := self._chunks.get()) is not None:
            streamed_chunks.append(chunk)
            yield chunk
        streamed_text = "".join(streamed_chunks)
        full_text = self.reply.result()["text"]
        if not full_text.startswith(streamed_text):
            raise ModelFailed("The model's reply broke off, and what it had streamed cannot be taken back.")
        if len(full_text) > len(streamed_text):  # A replayed reply streams nothing, so all of it remains.
            yield full_text[len(streamed_text) :]

    async def __aiter__(self) -> AsyncIterator[str]:
        chunks = iter(self)
        while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
            yield chunk
