"""Serving model requests from the hosted functions that a built-in loop uses as tools."""

import asyncio
from typing import Any

from agents.runtime.journal import GracefulStop
from agents.sandbox.protocol import ModelCallRequest, parse_host_message
from runs.models import Stage
from runs.worker.context.run_context import RunContext
from runs.worker.executors.python.model_calls import ModelCallHandler
from runs.worker.executors.python.replay import CallMatcher
from runs.worker.executors.stage_resources import StageResources
from runs.worker.executors.stage_specs import StageSpec
from runsite.sdk.errors import ModelFailed

MAX_CONCURRENT_REQUESTS = 200


class ToolboxEndpoint:
    """Listens to the stage's host. Requests are not replayed, because the result of the calling tool is."""

    def __init__(self, context: RunContext, stage: Stage, spec: StageSpec, resources: StageResources) -> None:
        assert resources.host
        self._host = resources.host
        self._stage = stage
        self._tasks: set[asyncio.Task[None]] = set()
        matcher = CallMatcher([], {}, context.run.attempt, context.run.last_step)
        self._model_calls = ModelCallHandler(context, spec, resources, None, matcher)
        self._host.listener = self._receive_message

    async def _receive_message(self, message: dict[str, Any]) -> None:
        request = parse_host_message(message)
        if not isinstance(request, ModelCallRequest) or not request.unplaced:
            raise ValueError("A hosted tool can send only unordered model requests.")
        if len(self._tasks) >= MAX_CONCURRENT_REQUESTS:
            raise ValueError(f"Hosted tools can send at most {MAX_CONCURRENT_REQUESTS} concurrent model requests.")
        task = asyncio.create_task(self._serve_request(request))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve_request(self, request: ModelCallRequest) -> None:
        try:
            reply = await self._model_calls.request_reply(self._stage, request, {}, lambda text: None)
            self._host.send(id=request.id, value=reply)
        except (ModelFailed, GracefulStop) as error:
            self._host.send(id=request.id, error="ModelFailed", message=str(error))

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
