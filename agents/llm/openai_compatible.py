"""OpenAI-compatible servers, which stream tool calls and usage more loosely than OpenAI does."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from openai import APIError, AsyncOpenAI, AsyncStream
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import Choice, ChoiceDeltaToolCall
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from agents.config.endpoint import Endpoint
from agents.llm.failures import FAILURE_REASONS
from agents.llm.openai_streams import StreamWrapper
from agents.llm.tool_calls import generate_call_id
from agents.llm.vendors import UNKNOWN_VENDOR, identify_vendor, rejects_user_after_tool
from runsite.lib.json_values import Json

TOOL_RESULTS_ACKNOWLEDGEMENT = "I have read the tool results."


@dataclass
class PartialCall:
    first_fragment: ChoiceDeltaToolCall
    name: str
    argument_chunks: list[str]

    @property
    def arguments(self) -> str:
        return "".join(self.argument_chunks)

    def has_complete_arguments(self) -> bool:
        try:
            json.loads(self.arguments, strict=False)
        except ValueError, RecursionError:
            return False
        return True

    def is_repeated_by(self, call_id: str | None, name: str, arguments: str) -> bool:
        """Return whether a fragment is this whole call, sent once more."""
        has_same_id = bool(call_id) and call_id == self.first_fragment.id
        return has_same_id and name == self.name and arguments == self.arguments

    def is_ended_by(self, call_id: str | None, name: str, arguments: str) -> bool:
        """Return whether a fragment that has a name begins another call."""
        if name != self.name:
            return True
        has_other_id = bool(call_id) and call_id != self.first_fragment.id
        if has_other_id and not any(self.argument_chunks) and not arguments:
            return True
        return (has_other_id or bool(arguments.strip())) and self.has_complete_arguments()


class CallAssembler:
    """Groups fragments into calls, without assuming that indexes or ids are present, stable or distinct."""

    def __init__(self) -> None:
        self._calls: list[PartialCall] = []

    def add_fragment(self, fragment: ChoiceDeltaToolCall) -> None:
        name = (fragment.function and fragment.function.name) or ""
        arguments = _encode_arguments(fragment.function and fragment.function.arguments)
        call = self._find_continued_call(fragment)
        if call and name and call.name:
            if call.is_repeated_by(fragment.id, name, arguments):
                return
            if call.is_ended_by(fragment.id, name, arguments):
                call = None
        if call is None:
            self._calls.append(PartialCall(fragment, name, [arguments]))
        else:
            call.name = call.name or name
            call.argument_chunks.append(arguments)

    def _find_continued_call(self, fragment: ChoiceDeltaToolCall) -> PartialCall | None:
        same_index = [call for call in self._calls if fragment.index in (None, call.first_fragment.index)]
        same_id = [call for call in same_index if fragment.id and call.first_fragment.id == fragment.id]
        candidates = same_id or same_index
        return candidates[-1] if candidates else None

    def build_calls(self) -> list[dict[str, Any]]:
        return [
            {
                **(call.first_fragment.model_extra or {}),
                "index": index,
                "id": str(call.first_fragment.id or generate_call_id()),
                "type": "function",
                "function": {"name": call.name or "unnamed", "arguments": call.arguments},
            }
            for index, call in enumerate(self._calls)
        ]


def _encode_arguments(arguments: object) -> str:
    """Some servers send the arguments as a JSON object and not as its text."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class NormalizedStream(StreamWrapper):
    """The SDK's stream as pydantic-ai's classes expect it: text as it arrives, then whole calls in one last chunk.

    The library maps an unknown or missing finish reason to `stop`, so the server's goes to the request's progress.
    """

    def __init__(self, source: AsyncStream[ChatCompletionChunk], max_tokens: int) -> None:
        super().__init__(source)
        self._max_tokens = max_tokens
        self._progress.finish_reason = ""

    async def __aiter__(self) -> AsyncIterator[ChatCompletionChunk]:
        assembler = CallAssembler()
        progress = self._progress
        chunk = None
        has_finish_field = False
        async for chunk in self._source:
            progress.upstream_name = progress.upstream_name or str((chunk.model_extra or {}).get("provider") or "")
            for choice in chunk.choices or []:
                error = (choice.model_extra or {}).get("error")
                if error:
                    raise APIError(str(error), self._source.response.request, body=error)
                has_finish_field = has_finish_field or "finish_reason" in choice.model_fields_set
                if choice.finish_reason:
                    self._record_finish_reason(choice)
                    choice.finish_reason = None
                if choice.delta is not None and choice.delta.tool_calls:
                    progress.has_output = True
                    for fragment in choice.delta.tool_calls:
                        assembler.add_fragment(fragment)
                    choice.delta.tool_calls = None
            yield chunk
        if chunk is None:
            return
        # Snowflake Cortex has neither finish reasons nor ids. Its last chunk has only the usage.
        if not has_finish_field and chunk.id == "" and chunk.usage and not chunk.choices:
            progress.finish_reason = "length" if chunk.usage.completion_tokens >= self._max_tokens else "stop"
        last_choice: Any = {"index": 0, "finish_reason": "stop", "delta": {"tool_calls": assembler.build_calls()}}
        yield ChatCompletionChunk.model_construct(
            id="", created=0, model="", object="chat.completion.chunk", choices=[last_choice]
        )

    def _record_finish_reason(self, choice: Choice) -> None:
        """A gateway's `stop` replaces neither an earlier reason nor a failure in `native_finish_reason`."""
        native_reason = str((choice.model_extra or {}).get("native_finish_reason"))
        reason = native_reason if native_reason.lower() in FAILURE_REASONS else str(choice.finish_reason)
        if reason != "stop" or not self._progress.finish_reason:
            self._progress.finish_reason = reason


def create_chat_model(endpoint: Endpoint, client: AsyncOpenAI) -> tuple[Model, dict[str, Any]]:
    """Return the model and its settings, using pydantic-ai's classes for the endpoint's vendor where it has any."""
    vendor = identify_vendor(endpoint)
    # The library's OpenRouter provider raises for an id without a prefix. The server's error is reported instead.
    if endpoint.request_version == 1 or (vendor.name == "openrouter" and "/" not in endpoint.model_id):
        vendor = UNKNOWN_VENDOR
    provider_class = OpenAIProvider
    model_class = OpenAIChatModel
    if vendor.provider_class:
        provider_class = getattr(import_module(f"pydantic_ai.providers.{vendor.name}"), vendor.provider_class)
    if vendor.model_class:
        model_class = getattr(import_module(f"pydantic_ai.models.{vendor.name}"), vendor.model_class)
    profile = OpenAIModelProfile(
        # The money reserved for a call depends on the output cap, and Ollama knows only `max_tokens`.
        openai_chat_supports_max_completion_tokens=client.base_url.host.endswith(("openai.com", "azure.com")),
        openai_chat_streaming_repeats_usage_totals=True,
        openai_supports_strict_tool_definition=False,
        # The model's settings and its server decide these, not the library's list of models.
        supports_tools=True,
        supports_image_input=True,
        tool_call_ids_are_response_scoped=False,  # `from_response` makes ids unique.
    )
    _wrap_create(endpoint, client)
    model = model_class(endpoint.model_id, provider=provider_class(openai_client=client), profile=profile)
    # Claude caches only up to explicit breakpoints. OpenRouter's other models cache without them.
    needs_breakpoints = vendor.name == "openrouter" and endpoint.model_id.removeprefix("~").startswith("anthropic/")
    return model, {"cache": True} if needs_breakpoints else {}


def _wrap_create(endpoint: Endpoint, client: AsyncOpenAI) -> None:
    completions: Any = client.chat.completions
    create = completions.create
    has_strict_roles = rejects_user_after_tool(endpoint)

    async def create_normalized_stream(**arguments: Any) -> NormalizedStream:
        # Without tools the request is a synthesis, and it must succeed even if the model id hides a Mistral template.
        if endpoint.request_version > 1 and (has_strict_roles or not arguments["tools"]):
            arguments["messages"] = _separate_user_from_tool(arguments["messages"])
        return NormalizedStream(
            await create(**arguments), arguments["max_tokens"] or arguments["max_completion_tokens"]
        )

    completions.create = create_normalized_stream


def _separate_user_from_tool(messages: list[Json]) -> list[Json]:
    separated: list[Json] = []
    for message in messages:
        if message["role"] == "user" and separated and separated[-1]["role"] == "tool":
            separated.append({"role": "assistant", "content": TOOL_RESULTS_ACKNOWLEDGEMENT})
        separated.append(message)
    return separated
