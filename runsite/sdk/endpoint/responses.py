"""Conversion of OpenAI's Responses format. A request is parsed as the equivalent Chat Completions request.

`metadata` is the `id`, `created` and `model` fields of a response.
"""

from collections.abc import Iterator

from runsite.sdk.endpoint import chat_completions
from runsite.sdk.errors import ModelFailed
from runsite.sdk.protocol import Json, ModelReply
from runsite.sdk.streaming import TextStream


def parse_request(body: dict[str, Json]) -> dict[str, Json]:
    if body.get("previous_response_id") or body.get("conversation"):
        raise ModelFailed("Runsite's endpoint keeps no conversations, so send the whole input each time.")
    items = body["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    messages: list[Json] = [{"role": "system", "content": body.get("instructions")}]
    for item in items:
        if item.get("type") == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            function = {"name": item["name"], "arguments": item["arguments"]}
            messages[-1].setdefault("tool_calls", []).append({"id": item["call_id"], "function": function})
        elif item.get("type") == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        elif "role" in item:
            messages.append(item)
    translated_fields = {
        "max_tokens": body.get("max_output_tokens"),
        "response_format": (body.get("text") or {}).get("format"),
        "messages": messages,
    }
    return chat_completions.parse_request({**body, **translated_fields})


def _build_envelope(metadata: dict[str, Json], status: str, output: list[Json]) -> dict[str, Json]:
    return {
        **metadata,
        "object": "response",
        "created_at": metadata["created"],
        "status": status,
        "output": output,
        "tools": [],
    }


def _build_text_part(text: str) -> dict[str, Json]:
    return {"type": "output_text", "text": text, "annotations": []}


def _build_message_item(metadata: dict[str, Json], content: list[Json]) -> dict[str, Json]:
    return {
        "type": "message",
        "id": f"msg_{metadata['id']}",
        "role": "assistant",
        "status": "completed",
        "content": content,
    }


def build_response(metadata: dict[str, Json], reply: ModelReply) -> dict[str, Json]:
    output = []
    if reply["text"]:
        output.append(_build_message_item(metadata, [_build_text_part(reply["text"])]))
    for call in reply["calls"]:
        output.append(
            {
                "type": "function_call",
                "id": f"fc_{call['id']}",
                "call_id": call["id"],
                "name": call["name"],
                "status": "completed",
                "arguments": chat_completions.serialize_arguments(call),
            }
        )
    response = _build_envelope(metadata, "incomplete" if reply["cut_short"] else "completed", output)
    input_tokens, output_tokens = reply["usage"]
    response["usage"] = {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    if reply["cut_short"]:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    return response


def stream_events(metadata: dict[str, Json], stream: TextStream) -> Iterator[dict[str, Json]]:
    for sequence_number, event in enumerate(_generate_events(metadata, stream)):
        yield {**event, "sequence_number": sequence_number}


def _generate_events(metadata: dict[str, Json], stream: TextStream) -> Iterator[dict[str, Json]]:
    yield {"type": "response.created", "response": _build_envelope(metadata, "in_progress", [])}
    empty_message = _build_message_item(metadata, [])
    text_location = {"item_id": empty_message["id"], "output_index": 0, "content_index": 0}
    for index, text in enumerate(stream):
        if index == 0:
            yield {"type": "response.output_item.added", "output_index": 0, "item": empty_message}
            yield {"type": "response.content_part.added", **text_location, "part": _build_text_part("")}
        yield {"type": "response.output_text.delta", **text_location, "delta": text, "logprobs": []}
    response = build_response(metadata, stream.reply.result())
    for index, item in enumerate(response["output"]):
        if item["type"] == "function_call":
            yield {"type": "response.output_item.added", "output_index": index, "item": {**item, "arguments": ""}}
            call_location = {"item_id": item["id"], "output_index": index}
            yield {"type": "response.function_call_arguments.delta", **call_location, "delta": item["arguments"]}
        else:
            text = item["content"][0]["text"]
            yield {"type": "response.output_text.done", **text_location, "text": text, "logprobs": []}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}
