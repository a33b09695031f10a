"""The real HTTP model client over an in-process transport, for tests that need no server."""

import json

import httpx2
import pytest

from agents.config.endpoint import Endpoint
from agents.llm.client import ModelRequestError, ModelRequestOptions
from agents.llm.http_client import HttpClient
from agents.llm.messages import ModelReply, TextMessage
from agents.llm.providers import run_on_new_loop
from tests.support.mocks import provider_streams
from tests.support.scenarios.providers import API_KEY, MODEL_IDS

ECHO_TOOL = {"name": "echo", "description": "Echoes.", "parameters": {"type": "object", "properties": {}}}
REQUEST_OPTIONS = ModelRequestOptions(1000, "Be exact.", [ECHO_TOOL])
GOAL = TextMessage("user", "Go.")


class ScriptedClient:
    """Each of `responses` is a `Reply` or an `httpx2.Response`. The last one repeats."""

    def __init__(self, *responses, provider="openai-compatible", base_url="http://model.test/v1", model_id=None):
        self.requests = []
        self._responses = responses
        self.endpoint = Endpoint(provider, base_url, model_id or MODEL_IDS[provider])
        self._client = HttpClient(self.endpoint, API_KEY, httpx2.MockTransport(self._handle_request))

    def _handle_request(self, request):
        turn = len(self.requests)
        self.requests.append(json.loads(request.content))
        response = self._responses[min(turn, len(self._responses) - 1)]
        if isinstance(response, httpx2.Response):
            return response
        events = response.events or provider_streams.get_stream_format(request.url.path)(response, turn)
        return httpx2.Response(200, content=b"".join(map(provider_streams.encode_event, events)))

    def get_reply_and_usage(self, messages=(GOAL,), options=REQUEST_OPTIONS):
        return run_on_new_loop(self._client.request_reply(options, messages, lambda text: None))

    def get_reply(self, messages=(GOAL,), options=REQUEST_OPTIONS):
        """Return the reply as replay reads it from the record."""
        reply, _ = self.get_reply_and_usage(messages, options)
        return ModelReply.from_json(json.loads(json.dumps(reply.to_json())), 1)

    def get_failure(self, messages=(GOAL,), options=REQUEST_OPTIONS):
        with pytest.raises(ModelRequestError) as raised:
            self.get_reply(messages, options)
        return raised.value
