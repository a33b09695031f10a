"""Encoding a scripted `Reply` as the stream events of each provider's API."""

import json


def _split_text(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def _encode_arguments(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def make_chunk(delta=None, finish=None, usage=None):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": choices,
        "usage": usage,
    }


def stream_chat_completions(reply, turn):
    yield make_chunk({"role": "assistant"})
    if reply.thinking:
        yield make_chunk({"reasoning_content": reply.thinking})
    for fragment in _split_text(reply.text):
        yield make_chunk({"content": fragment})
    for index, (name, arguments) in enumerate(reply.calls):
        yield make_chunk({"tool_calls": [{"index": index, "id": f"call_{turn}_{index}", "function": {"name": name}}]})
        for fragment in _split_text(_encode_arguments(arguments)):
            yield make_chunk({"tool_calls": [{"index": index, "function": {"arguments": fragment}}]})
    yield make_chunk({}, reply.finish or ("tool_calls" if reply.calls else "stop"))
    if reply.usage:
        input_tokens, cached_tokens, output_tokens = reply.usage
        counts = {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        }
        yield make_chunk(usage={**counts, "prompt_tokens_details": {"cached_tokens": cached_tokens}})


def stream_responses(reply, turn):
    body = {"id": f"resp_{turn}", "object": "response", "created_at": 1, "model": "m", "output": [], "tools": []}
    yield {"type": "response.created", "response": {**body, "status": "in_progress"}}
    items = []

    def add_item(**fields):
        items.append(fields)
        return {"type": "response.output_item.added", "output_index": len(items) - 1, "item": fields}

    def finish_item():
        return {"type": "response.output_item.done", "output_index": len(items) - 1, "item": items[-1]}

    if reply.thinking:
        yield add_item(type="reasoning", id=f"rs_{turn}", summary=[], encrypted_content=reply.signature)
        yield finish_item()
    if reply.text:
        yield add_item(type="message", id=f"msg_{turn}", role="assistant", status="in_progress", content=[])
        position = {"item_id": f"msg_{turn}", "output_index": len(items) - 1, "content_index": 0, "logprobs": []}
        for fragment in _split_text(reply.text):
            yield {"type": "response.output_text.delta", "delta": fragment, **position}
    for index, (name, arguments) in enumerate(reply.calls):
        ids = {"id": f"fc_{turn}_{index}", "call_id": f"call_{turn}_{index}"}
        yield add_item(type="function_call", name=name, arguments="", **ids)
        position = {"item_id": ids["id"], "output_index": len(items) - 1}
        for fragment in _split_text(_encode_arguments(arguments)):
            yield {"type": "response.function_call_arguments.delta", "delta": fragment, **position}
    input_tokens, cached_tokens, output_tokens = reply.usage
    usage = {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": cached_tokens},
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": output_tokens // 2},
        "total_tokens": input_tokens + output_tokens,
    }
    status = "incomplete" if reply.finish else "completed"
    details = {"incomplete_details": {"reason": reply.finish}} if reply.finish else {}
    yield {"type": f"response.{status}", "response": {**body, "status": status, "usage": usage, **details}}


def stream_anthropic(reply, turn):
    """Anthropic counts cached tokens separately from input, and reports output at the start and at the end."""
    input_tokens, cached_tokens, output_tokens = reply.usage
    usage = {"input_tokens": input_tokens - cached_tokens, "cache_read_input_tokens": cached_tokens, "output_tokens": 1}
    message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": "m", "content": []}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    blocks = []
    if reply.thinking:
        deltas = [
            {"type": "thinking_delta", "thinking": reply.thinking},
            {"type": "signature_delta", "signature": reply.signature},
        ]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if reply.text:
        blocks.append(
            (
                {"type": "text", "text": ""},
                [{"type": "text_delta", "text": fragment} for fragment in _split_text(reply.text)],
            )
        )
    for index, (name, arguments) in enumerate(reply.calls):
        deltas = [
            {"type": "input_json_delta", "partial_json": fragment}
            for fragment in _split_text(_encode_arguments(arguments))
        ]
        blocks.append(({"type": "tool_use", "id": f"toolu_{turn}_{index}", "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    reason = reply.finish or ("tool_use" if reply.calls else "end_turn")
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": output_tokens}}
    yield {"type": "message_stop"}


def stream_google(reply, turn):
    """Google counts reasoning tokens separately from output, and repeats the totals in every chunk."""
    input_tokens, cached_tokens, output_tokens = reply.usage
    usage = {
        "promptTokenCount": input_tokens,
        "cachedContentTokenCount": cached_tokens,
        "candidatesTokenCount": output_tokens - output_tokens // 2,
        "thoughtsTokenCount": output_tokens // 2,
    }
    parts = [{"text": fragment} for fragment in _split_text(reply.text)]
    for index, (name, arguments) in enumerate(reply.calls):
        signature = {"thoughtSignature": reply.signature} if reply.thinking and not index else {}
        parts.append({"functionCall": {"name": name, "args": arguments}, **signature})
    for part in parts:
        finish = {"finishReason": reply.finish or "STOP"} if part is parts[-1] else {}
        candidate = {"content": {"role": "model", "parts": [part]}, **finish}
        yield {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}


def encode_event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def get_stream_format(path):
    """Return the function that streams a reply for a request to `path`."""
    formats = {
        "/chat/completions": stream_chat_completions,
        "/responses": stream_responses,
        "/messages": stream_anthropic,
    }
    return next((stream_events for suffix, stream_events in formats.items() if suffix in path), stream_google)
