"""The model as the peers call it: in-process, or over HTTP with the client that each peer's users typically choose."""

import asyncio
import json
import time
from functools import cache
from typing import Any

from benchmarks.workload import LOOKUP_TOOL, Message, Workload, build_model_reply

# The seconds between consecutive model calls of a run. The first steps are excluded, since all runs start at once.
step_intervals: list[float] = []


def _generate_reply(messages: list[Message], workload: Workload) -> Message:
    reply = build_model_reply(len(messages) // 2, workload.step_count)
    if workload.model_seconds:
        reply["at"] = time.time()
        if len(messages) > 4:
            step_intervals.append(reply["at"] - messages[-2]["at"])
    return reply


def _call_in_process(messages: list[Message], workload: Workload) -> Message:
    if workload.model_seconds:
        time.sleep(workload.model_seconds)
    return _generate_reply(messages, workload)


def _convert_to_openai(messages: list[Message], step_count: int) -> list[Any]:
    converted: list[Any] = [{"role": "system", "content": f"steps={step_count}"}, {"role": "user", "content": "Go."}]
    for message in messages:
        if message["by"] == "tool":
            converted.append({"role": "tool", "tool_call_id": message["tool_call_id"], "content": message["text"]})
            continue
        calls = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])},
            }
            for call in message["tool_calls"]
        ]
        converted.append({"role": "assistant", "content": message["text"], "tool_calls": calls})
    return converted


def _build_reply(text: str, calls: list[tuple[str, str, Any]]) -> Message:
    reply: Message = {"by": "assistant", "text": text}
    if calls:
        reply["tool_calls"] = [
            {"id": call_id, "name": name, "arguments": arguments} for call_id, name, arguments in calls
        ]
    return reply


def _convert_from_langchain(message: Any) -> Message:
    return _build_reply(message.content, [(call["id"], call["name"], call["args"]) for call in message.tool_calls])


@cache
def _get_openai_client(url: str) -> Any:
    from openai import OpenAI

    return OpenAI(base_url=url, api_key="none").chat.completions


@cache
def _get_langchain_client(url: str) -> Any:
    from langchain_openai import ChatOpenAI

    client = ChatOpenAI(base_url=url, api_key="none", model="instant", streaming=True, stream_usage=True)
    return client.bind_tools([LOOKUP_TOOL])


def call_with_openai(messages: list[Message], workload: Workload) -> Message:
    if not workload.provider_url:
        return _call_in_process(messages, workload)
    stream = _get_openai_client(workload.provider_url).create(
        messages=_convert_to_openai(messages, workload.step_count),
        model="instant",
        tools=[LOOKUP_TOOL],
        stream=True,
        stream_options={"include_usage": True},
    )
    text = ""
    calls = {}  # By index: the id, the name, and the arguments received so far.
    for chunk in stream:
        for choice in chunk.choices:
            text += choice.delta.content or ""
            for delta in choice.delta.tool_calls or ():
                calls.setdefault(delta.index, [delta.id, delta.function.name, ""])[2] += delta.function.arguments
    return _build_reply(text, [(call_id, name, json.loads(arguments)) for call_id, name, arguments in calls.values()])


def call_with_langchain(messages: list[Message], workload: Workload) -> Message:
    if not workload.provider_url:
        return _call_in_process(messages, workload)
    client = _get_langchain_client(workload.provider_url)
    return _convert_from_langchain(client.invoke(_convert_to_openai(messages, workload.step_count)))


async def call_with_langchain_async(messages: list[Message], workload: Workload) -> Message:
    if workload.provider_url:
        client = _get_langchain_client(workload.provider_url)
        return _convert_from_langchain(await client.ainvoke(_convert_to_openai(messages, workload.step_count)))
    if workload.model_seconds:
        await asyncio.sleep(workload.model_seconds)
    return _generate_reply(messages, workload)
