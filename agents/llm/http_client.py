"""The client for OpenAI, Anthropic, Google and OpenAI-compatible servers, built on pydantic-ai's model layer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import httpx2
import orjson
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    InstructionPart,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from agents.config.endpoint import Endpoint
from agents.llm.client import DEFAULT_BASE_URLS, ModelRequestError, ModelRequestOptions, Usage
from agents.llm.failures import check_finish_reason, classify_error
from agents.llm.messages import Message, ModelReply
from agents.llm.progress import CURRENT_PROGRESS, RequestProgress, track_request
from agents.llm.translation import convert_calls_to_text, from_response, read_usage, separate_reasoning, to_messages
from runsite.lib.json_values import Json

type ModelWithSettings = tuple[Model, dict[str, Any]]


class HttpClient:
    def __init__(self, endpoint: Endpoint, api_key: str, transport: httpx2.AsyncBaseTransport | None = None) -> None:
        self._endpoint = endpoint
        self._api_key = api_key
        self.http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(endpoint.silence_seconds, connect=10),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
            transport=transport,
            event_hooks={"request": [_mark_sent]},
        )
        # Given no key, the libraries would send one from the environment to any base URL.
        self._model, self._settings = _create_model(endpoint, api_key or "none", self.http)

    async def request_reply(
        self, options: ModelRequestOptions, messages: Sequence[Message], on_text: Callable[[str], None]
    ) -> tuple[ModelReply, Usage | None]:
        with track_request() as progress:
            progress.unsent = True
            try:
                response = await self._stream_response(options, messages, on_text, progress)
            except Exception as error:
                raise classify_error(error, self._endpoint, self._api_key, progress) from error
        usage = read_usage(response)
        cut_short = check_finish_reason(response, usage, progress)
        if self._endpoint.provider == "openai-compatible":
            separate_reasoning(response)
        return from_response(response, messages, cut_short=cut_short), usage

    async def _stream_response(
        self,
        options: ModelRequestOptions,
        messages: Sequence[Message],
        on_text: Callable[[str], None],
        progress: RequestProgress,
    ) -> ModelResponse:
        settings: Any = {**self._settings, **(options.settings or {}), "max_tokens": options.max_output_tokens}
        tools = options.tools
        if options.calls_as_text:
            tools = ()
            messages = convert_calls_to_text(messages)
        elif tools and not options.may_call:
            # Self-hosted servers often ignore tool_choice, so they are shown no tools at all.
            # With cache breakpoints the model is Claude, which honors it and needs the prefix unchanged.
            if self._endpoint.provider == "openai-compatible" and "cache" not in self._settings:
                tools = ()
            else:
                settings["tool_choice"] = "none"
        parameters = ModelRequestParameters(
            function_tools=[_to_tool_definition(tool) for tool in tools],
            instruction_parts=[InstructionPart(options.instructions)] if options.instructions else [],
        )
        schema = settings.pop("schema", None)
        if schema:
            parameters.output_mode = "native" if self._model.profile.get("supports_json_schema_output") else "prompted"
            parameters.output_object = OutputObjectDefinition(schema, strict=False)
        async with model_request_stream(
            self._model, to_messages(messages), model_settings=settings, model_request_parameters=parameters
        ) as stream:
            async for event in stream:
                if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                    text = event.delta.content_delta
                elif isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                    text = event.part.content
                else:
                    progress.has_output = progress.has_output or isinstance(event, PartStartEvent)
                    continue
                if text:
                    progress.record_text(text)
                    on_text(text)
        return stream.get()


async def _mark_sent(request: httpx2.Request) -> None:
    CURRENT_PROGRESS.get().unsent = False


async def build_request_body(endpoint: Endpoint, options: ModelRequestOptions, messages: Sequence[Message]) -> Json:
    """Return the JSON that `request_reply` would send, without using the network."""
    bodies = []

    def capture_request(request: httpx2.Request) -> httpx2.Response:
        bodies.append(orjson.loads(request.content))
        return httpx2.Response(400, json={})

    with suppress(ModelRequestError):
        await HttpClient(endpoint, "", httpx2.MockTransport(capture_request)).request_reply(
            options, messages, lambda text: None
        )
    return bodies[0] if bodies else None


def _to_tool_definition(tool: Json) -> ToolDefinition:
    return ToolDefinition(
        name=tool["name"], description=tool["description"], parameters_json_schema=tool["parameters"], strict=False
    )


def _create_model(endpoint: Endpoint, api_key: str, http_client: httpx2.AsyncClient) -> ModelWithSettings:
    """The libraries' own retries are disabled, because each request must have its own reservation and step."""
    base_url = endpoint.base_url or DEFAULT_BASE_URLS[endpoint.provider]
    if endpoint.provider == "google":
        return _create_google_model(endpoint, api_key, base_url, http_client)
    client_options = {
        "api_key": api_key,
        "base_url": base_url,
        "http_client": http_client,
        "max_retries": 0,
        "timeout": http_client.timeout,
    }
    if endpoint.provider == "anthropic":
        return _create_anthropic_model(endpoint, client_options)
    return _create_openai_model(endpoint, client_options)


def _create_google_model(
    endpoint: Endpoint, api_key: str, base_url: str, http_client: httpx2.AsyncClient
) -> ModelWithSettings:
    from google.genai.types import HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(
        api_key=api_key, base_url=base_url, http_client=http_client, retry_options=HttpRetryOptions(attempts=1)
    )
    return GoogleModel(endpoint.model_id, provider=provider), {}


def _create_anthropic_model(endpoint: Endpoint, client_options: dict[str, Any]) -> ModelWithSettings:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(anthropic_client=AsyncAnthropic(**client_options))
    return AnthropicModel(endpoint.model_id, provider=provider), {"anthropic_cache": True}


def _create_openai_model(endpoint: Endpoint, client_options: dict[str, Any]) -> ModelWithSettings:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from agents.llm.openai_compatible import create_chat_model
    from agents.llm.openai_streams import observe_responses

    client = AsyncOpenAI(**client_options)
    if endpoint.provider == "openai":
        _bypass_history_transform(client.responses, "input")
        observe_responses(client)
        model = OpenAIResponsesModel(endpoint.model_id, provider=OpenAIProvider(openai_client=client))
        return model, {"openai_store": False}
    _bypass_history_transform(client.chat.completions, "messages")
    return create_chat_model(endpoint, client)


def _bypass_history_transform(resource: Any, history_parameter: str) -> None:
    """Make `resource.create` send the history in `extra_body`, which OpenAI's library does not traverse.

    The library otherwise checks each message against its type hints, which is half of the CPU time of a long request.
    The history is plain JSON already.
    """
    create = resource.create

    def create_with_raw_history(**arguments: Any) -> Any:
        extra_body = {history_parameter: arguments[history_parameter], **(arguments.get("extra_body") or {})}
        return create(**{**arguments, history_parameter: [], "extra_body": extra_body})

    resource.create = create_with_raw_history
