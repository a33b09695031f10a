"""Converting between Runsite's messages and pydantic-ai's. A request is built only from data that steps store."""

import re
from collections.abc import Sequence

from pydantic_ai import messages as ai

from agents.llm.client import Usage
from agents.llm.markup import split_reasoning
from agents.llm.messages import Media, Message, ModelReply, TextMessage, TextPart, ToolCall, ToolResult
from agents.llm.tool_calls import generate_call_id, parse_arguments
from runsite.lib.json_values import as_text, sanitize_json, sanitize_text

NATIVE_PART_FIELDS = ("id", "signature", "provider_name", "provider_details")


def to_messages(messages: Sequence[Message]) -> list[ai.ModelMessage]:
    translated: list[ai.ModelMessage] = []
    for message in messages:
        if isinstance(message, ModelReply):
            translated.append(ai.ModelResponse([_to_part(part) for part in message.parts], **message.native))
        elif isinstance(message, TextMessage) and message.role == "assistant":
            translated.append(ai.ModelResponse([ai.TextPart(message.text)]))
        elif translated and isinstance(translated[-1], ai.ModelRequest):
            translated[-1].parts = [*translated[-1].parts, _to_request_part(message)]
        else:
            translated.append(ai.ModelRequest([_to_request_part(message)]))
    return translated


def _to_request_part(message: TextMessage | ToolResult) -> ai.ModelRequestPart:
    if isinstance(message, TextMessage):
        return ai.UserPromptPart(_to_content(message.text, message.media))
    content = _to_content(message.model_text, message.model_media)
    return ai.ToolReturnPart(
        _sanitize_tool_name(message.call), content, message.call.id, outcome="success" if message.ok else "failed"
    )


def _to_content(text: str, media: Sequence[Media]) -> str | list[str | ai.BinaryContent]:
    if not media:
        return text
    # Without an identifier, the library hashes the content for every request.
    files = [ai.BinaryContent(file.content, media_type=file.media_type, identifier=file.digest[:6]) for file in media]
    return [text, *files] if text else [*files]


def _to_part(part: TextPart | ToolCall) -> ai.ModelResponsePart:
    if isinstance(part, ToolCall):
        # Providers reject a history that holds malformed arguments, even ones that they sent.
        arguments = part.arguments if isinstance(part.arguments, dict) else {}
        return ai.ToolCallPart(_sanitize_tool_name(part), arguments, part.id, **part.native)
    part_class = ai.TextPart if part.kind == "text" else ai.ThinkingPart
    return part_class(part.text, **part.native)


def _sanitize_tool_name(call: ToolCall) -> str:
    return re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "unnamed"


def convert_calls_to_text(messages: Sequence[Message]) -> list[Message]:
    """Return `messages` without tool syntax for the model to imitate. Consecutive user messages are merged."""
    converted: list[list[TextMessage]] = []
    for message in messages:
        if isinstance(message, ToolResult):
            label = "Result" if message.ok else "Error"
            text = f"{label} of {message.call.name} for {as_text(message.call.arguments)}:\n{message.model_text}"
            message = TextMessage("user", text, message.model_media)
        elif isinstance(message, ModelReply):
            if not message.text.strip():
                continue
            message = TextMessage("assistant", message.text)
        if converted and converted[-1][0].role == message.role:
            converted[-1].append(message)
        else:
            converted.append([message])
    return [_merge_messages(group) for group in converted]


def _merge_messages(messages: list[TextMessage]) -> TextMessage:
    text = "\n\n".join(message.text for message in messages)
    media = tuple(file for message in messages for file in message.media)
    return TextMessage(messages[0].role, text, media)


def read_usage(response: ai.ModelResponse) -> Usage:
    counts = response.usage
    return Usage(
        counts.input_tokens,
        counts.output_tokens,
        counts.cache_read_tokens,
        counts.cache_write_tokens,
        counts.output_reasoning_tokens,
    )


def separate_reasoning(response: ai.ModelResponse) -> None:
    """Turn the text before a lone `</think>` into a thinking part, unless the server separated reasoning itself."""
    first_part = response.parts[0] if response.parts else None
    if not isinstance(first_part, ai.TextPart):
        return
    reasoning, first_part.content = split_reasoning(first_part.content)
    thinking = [ai.ThinkingPart(reasoning, id="content", provider_name=response.provider_name)] if reasoning else []
    remaining_parts = response.parts if first_part.content else response.parts[1:]
    response.parts = [*thinking, *remaining_parts]


def from_response(response: ai.ModelResponse, history: Sequence[Message], *, cut_short: bool) -> ModelReply:
    """Convert `response`, replacing each call id that is malformed or already occurs in `history` or `response`."""
    used_ids = {message.call.id for message in history if isinstance(message, ToolResult)}
    parts: list[TextPart | ToolCall] = []
    for part in response.parts:
        native = sanitize_json({name: getattr(part, name) for name in NATIVE_PART_FIELDS if getattr(part, name, None)})
        if isinstance(part, ai.ToolCallPart):
            call_id = part.tool_call_id
            if not re.fullmatch(r"[\w.:-]{1,64}", call_id, re.ASCII) or call_id in used_ids:
                call_id = generate_call_id()
            used_ids.add(call_id)
            parts.append(ToolCall(call_id, sanitize_text(part.tool_name)[:200], parse_arguments(part.args), native))
        elif isinstance(part, ai.TextPart | ai.ThinkingPart):
            parts.append(TextPart(part.part_kind, sanitize_text(part.content), native))
    reply_native: dict[str, object] = {"provider_name": response.provider_name, "model_name": response.model_name}
    # The library reads these from the history, for example to know that Claude has dropped stale thinking blocks.
    details = {key: value for key, value in (response.provider_details or {}).items() if key != "timestamp"}
    if details:
        reply_native["provider_details"] = details
    return ModelReply(parts, cut_short=cut_short, native=sanitize_json(reply_native))
