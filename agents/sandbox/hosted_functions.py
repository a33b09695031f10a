"""Adapters that let an agent use functions in its host: as tools, and as its model."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from agents.llm.client import ModelRequestError, ModelRequestOptions, Usage
from agents.llm.messages import Message, ModelReply, TextPart, ToolCall, ToolResult
from agents.llm.tool_calls import generate_call_id, parse_arguments
from agents.sandbox.host import Host, UserCodeError
from agents.tools.external import ToolDescription
from agents.tools.registry import Tool, ToolError, ToolOutput
from runsite.lib.json_values import Json
from runsite.sdk.endpoint.chat_completions import build_assistant_message

INVALID_REPLY_MESSAGE = "A model function returns text, or a dict with `text` and `tool_calls` (`name`, `arguments`)."


async def call_function(host: Host, key: str, arguments: Json) -> object:
    try:
        returned = await host.call("function", key=key, arguments=arguments)
    except UserCodeError as error:
        raise ToolError(error.full_message, error.trace, str(error)) from None
    return ToolOutput(returned["value"], state=returned["state"])


def create_hosted_tools(host: Host) -> list[Tool]:
    """Return the tools that the host's code declared when it was loaded."""
    try:
        tools = [
            ToolDescription(**declaration).build_remote_tool(partial(call_function, host))
            for declaration in host.load_result["tools"]
        ]
    except (ValidationError, TypeError, KeyError) as error:
        raise UserCodeError("One of the agent's tools has a bad name or setting.", str(error)) from None
    for tool in tools:
        if not re.fullmatch(r"[\w-]{1,64}", tool.name, re.ASCII):
            raise UserCodeError(f"Models cannot call a tool named {tool.name}. Use letters, digits, - and _.")
    return tools


def serialize_reply(reply: ModelReply) -> dict[str, Json]:
    """Return `reply` in the format in which the SDK receives it."""
    calls = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in reply.calls]
    return {"text": reply.text, "calls": calls, "cut_short": reply.cut_short}


class FunctionToolCall(BaseModel):
    name: str = Field(max_length=200)
    arguments: dict[str, Json] | str = {}


class FunctionReply(BaseModel, extra="forbid"):
    text: str | None = Field("", validation_alias=AliasChoices("text", "content"))
    role: str = "assistant"
    tool_calls: list[FunctionToolCall] | None = None
    input_tokens: int = 0
    output_tokens: int = 0


class FunctionClient:
    """A model client that calls the agent's `model_function` with OpenAI chat messages and the tools' schemas."""

    def __init__(self, host: Host) -> None:
        self._host = host

    async def request_reply(
        self, options: ModelRequestOptions, messages: Sequence[Message], on_text: Callable[[str], None]
    ) -> tuple[ModelReply, Usage | None]:
        chat_messages = [_to_chat_message(message) for message in messages]
        if options.instructions:
            chat_messages.insert(0, {"role": "system", "content": options.instructions})
        tools = options.tools if options.may_call else []
        try:
            value = await self._host.call("model", messages=chat_messages, tools=tools)
            reply = FunctionReply.model_validate({"text": value} if isinstance(value, str) else value)
        except UserCodeError as error:
            raise ModelRequestError(str(error), trace=error.trace) from None
        except ValidationError as error:
            raise ModelRequestError(INVALID_REPLY_MESSAGE, trace=str(error)) from None
        parts: list[TextPart | ToolCall] = [TextPart("text", reply.text)] if reply.text else []
        for call in reply.tool_calls or ():
            parts.append(ToolCall(generate_call_id(), call.name, parse_arguments(call.arguments)))
        return ModelReply(parts), Usage(reply.input_tokens, reply.output_tokens)


def _to_chat_message(message: Message) -> dict[str, Json]:
    if isinstance(message, ModelReply):
        return build_assistant_message(serialize_reply(message))
    if isinstance(message, ToolResult):
        return {
            "role": "tool",
            "tool_call_id": message.call.id,
            "name": message.call.name,
            "content": message.model_text,
        }
    return {"role": message.role, "content": message.text}
