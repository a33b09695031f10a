"""Conversion between OpenAI's Chat Completions format and the model requests and replies of the pipe.

`metadata` is the `id`, `created` and `model` fields of a response.
"""

import json
from collections.abc import Iterator, Mapping

from runsite.sdk.errors import ModelFailed
from runsite.sdk.protocol import Json, ModelReply, ToolCall
from runsite.sdk.streaming import TextStream

PASSTHROUGH_SETTINGS = ("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "parallel_tool_calls")


def parse_request(body: dict[str, Json]) -> dict[str, Json]:
    if body.get("n") not in (None, 1):
        raise ModelFailed("Runsite makes one reply for each request, so `n` must be 1.")
    instructions = []
    messages = []
    for message in body["messages"]:
        text, files = _parse_content(message.get("content"))
        if message["role"] in ("system", "developer"):
            instructions.append(text)
        else:
            calls = [{"id": call["id"], **call["function"]} for call in message.get("tool_calls") or ()]
            call_id = message.get("tool_call_id") or ""
            messages.append({"role": message["role"], "text": text, "files": files, "calls": calls, "answers": call_id})
    settings = _parse_settings(body)
    return {
        "model": body.get("model"),
        "instructions": "\n\n".join(filter(None, instructions)),
        "messages": messages,
        "tools": [_parse_tool(tool) for tool in body.get("tools") or ()],
        "max_tokens": body.get("max_completion_tokens") or body.get("max_tokens"),
        "settings": settings,
    }


def _parse_settings(body: dict[str, Json]) -> dict[str, Json]:
    settings = {name: body[name] for name in PASSTHROUGH_SETTINGS if body.get(name) is not None}
    stop = body.get("stop")
    if stop:
        settings["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    choice = body.get("tool_choice")
    if choice and body.get("tools"):
        settings["tool_choice"] = choice if isinstance(choice, str) else [choice.get("function", choice)["name"]]
    response_format = body.get("response_format") or {}
    if response_format.get("type") in ("json_schema", "json_object"):
        specification: Json = response_format.get("json_schema", response_format)
        settings["schema"] = specification.get("schema") or {"type": "object"}
    return settings


def _parse_tool(tool: dict[str, Json]) -> dict[str, Json]:
    if tool.get("type") != "function":
        raise ModelFailed(f"Only function tools can be journalled, and not {tool.get('type')}.")
    function = tool.get("function", tool)
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    return {"name": function["name"], "description": function.get("description") or "", "parameters": parameters}


def _parse_content(content: Json) -> tuple[str, list[str]]:
    """Return a message's text, and the `data:` URLs of its files."""
    if content is None or isinstance(content, str):
        return content or "", []
    texts = []
    files = []
    for part in content:
        if "text" in part:
            texts.append(part["text"])
            continue
        source = part.get("image_url") or part.get("file") or part
        url = source if isinstance(source, str) else source.get("url") or source.get("file_data") or ""
        if not url.startswith("data:"):
            raise ModelFailed(f"A message's {part.get('type')} part must hold its content, as a data: URL.")
        files.append(url)
    return "\n".join(texts), files


def serialize_arguments(call: ToolCall) -> str:
    return call["arguments"] if isinstance(call["arguments"], str) else json.dumps(call["arguments"])


def build_assistant_message(reply: Mapping[str, Json]) -> dict[str, Json]:
    """Build an OpenAI chat message from the `text` and `calls` of `reply`."""
    message = {"role": "assistant", "content": reply["text"] or None}
    if reply["calls"]:
        message["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": serialize_arguments(call)},
            }
            for call in reply["calls"]
        ]
    return message


def _get_finish_reason(reply: ModelReply) -> str:
    if reply["calls"]:
        return "tool_calls"
    return "length" if reply["cut_short"] else "stop"


def _build_usage(reply: ModelReply) -> dict[str, int]:
    input_tokens, output_tokens = reply["usage"]
    return {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
    }


def build_response(metadata: dict[str, Json], reply: ModelReply) -> dict[str, Json]:
    choice = {"index": 0, "message": build_assistant_message(reply), "finish_reason": _get_finish_reason(reply)}
    return {**metadata, "object": "chat.completion", "choices": [choice], "usage": _build_usage(reply)}


def stream_events(metadata: dict[str, Json], stream: TextStream) -> Iterator[dict[str, Json]]:
    def build_chunk(delta: dict[str, Json], finish_reason: str | None = None) -> dict[str, Json]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {**metadata, "object": "chat.completion.chunk", "choices": [choice]}

    yield build_chunk({"role": "assistant", "content": ""})
    for text in stream:
        yield build_chunk({"content": text})
    reply = stream.reply.result()
    for index, call in enumerate(build_assistant_message(reply).get("tool_calls", ())):
        yield build_chunk({"tool_calls": [{"index": index, **call}]})
    yield build_chunk({}, _get_finish_reason(reply)) | {"usage": _build_usage(reply)}
