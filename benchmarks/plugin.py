"""The benchmark models and tools, loaded into the real worker through RUNSITE_PLUGINS."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from functools import cache

from agents.llm.client import ModelRequestOptions, Usage
from agents.llm.messages import Message, ModelReply, TextMessage, TextPart, ToolCall
from agents.llm.providers import PROVIDERS
from agents.tools.registry import tool
from benchmarks.workload import build_model_reply, generate_payload


class InstantModel:
    """Plays the step workload. Its instructions give the step count and latency, as `steps=60 pause=0`."""

    async def request_reply(
        self, options: ModelRequestOptions, messages: Sequence[Message], on_text: Callable[[str], None]
    ) -> tuple[ModelReply, Usage]:
        step_index = len(messages) // 2
        step_count, model_seconds = _parse_instructions(options.instructions)
        if model_seconds:
            await asyncio.sleep(model_seconds)
        reply = build_model_reply(step_index, int(step_count))
        on_text(reply["text"])
        calls = [ToolCall(**call) for call in reply.get("tool_calls", [])]
        return ModelReply([TextPart("text", reply["text"]), *calls]), Usage(100 + 300 * step_index, 20)


@cache
def _parse_instructions(instructions: str) -> list[float]:
    return [float(setting.partition("=")[2]) for setting in instructions.split()]


class ClockModel:
    """Makes the number of calls that its goal gives, the last to `approved`, and then answers with the time."""

    async def request_reply(
        self, options: ModelRequestOptions, messages: Sequence[Message], on_text: Callable[[str], None]
    ) -> tuple[ModelReply, Usage]:
        step_index = len(messages) // 2
        step_count = int(messages[0].text)
        call = ToolCall(
            f"call_{step_index}", "lookup" if step_index + 1 < step_count else "approved", {"item": step_index}
        )
        return ModelReply([call if step_index < step_count else TextPart("text", str(time.time()))]), Usage(100, 20)


class SingleCallModel:
    """Makes the tool call that the last user message contains as JSON, and then answers."""

    async def request_reply(
        self, options: ModelRequestOptions, messages: Sequence[Message], on_text: Callable[[str], None]
    ) -> tuple[ModelReply, Usage]:
        last_message = messages[-1]
        if isinstance(last_message, TextMessage):
            return ModelReply([ToolCall("call", **json.loads(last_message.text))]), Usage(100, 20)
        return ModelReply([TextPart("text", "Done.")]), Usage(100, 20)


@tool()
async def lookup(item: int) -> str:
    """Look an item up."""
    return generate_payload()


@tool()
async def approved(item: int) -> float:
    """Give the time."""
    return time.time()


PROVIDERS["clock"] = lambda endpoint, api_key: ClockModel()
PROVIDERS["instant"] = lambda endpoint, api_key: InstantModel()
PROVIDERS["once"] = lambda endpoint, api_key: SingleCallModel()
