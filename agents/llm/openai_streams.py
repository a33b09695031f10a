"""Wrappers that observe the OpenAI SDK's streams before pydantic-ai parses them."""

from collections.abc import AsyncIterator
from typing import Any, Self

from openai import AsyncOpenAI, AsyncStream

from agents.llm.progress import CURRENT_PROGRESS


class StreamWrapper:
    """The part of `AsyncStream` that pydantic-ai uses. A subclass adds `__aiter__`."""

    def __init__(self, source: AsyncStream[Any]) -> None:
        self._source = source
        self._progress = CURRENT_PROGRESS.get()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._source.close()


class ResponsesStream(StreamWrapper):
    """Counts a reasoning item as output when it opens. pydantic-ai emits no event until it has content."""

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for event in self._source:
            if event.type == "response.output_item.added":
                self._progress.has_output = True
            yield event


def observe_responses(client: AsyncOpenAI) -> None:
    responses: Any = client.responses
    create = responses.create

    async def create_observed_stream(**arguments: Any) -> ResponsesStream:
        return ResponsesStream(await create(**arguments))

    responses.create = create_observed_stream
