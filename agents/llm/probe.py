"""Checking that a model works: with one small request for the Test button, or at no cost before a run."""

import asyncio
import time
from dataclasses import dataclass

import httpx2

from agents.llm.client import DEFAULT_BASE_URLS, ModelRequestError, ModelRequestOptions, Usage
from agents.llm.messages import TextMessage
from agents.llm.prices import get_model_rates
from agents.llm.providers import HTTP_PROVIDERS, create_client, run_on_new_loop
from agents.models import Model
from runsite.lib.formatting import format_usd

TEST_PROMPT = "Use the calculator to work out 1234 * 5678."
# The model's call to it is never run.
TEST_TOOL_SCHEMA = {
    "name": "calculator",
    "description": "Work out an arithmetic expression, such as (2 + 3) * 4.5 or round(sqrt(2), 3).",
    "parameters": {
        "additionalProperties": False,
        "properties": {"expression": {"maxLength": 1000, "type": "string"}},
        "required": ["expression"],
        "type": "object",
    },
}
MAX_TEST_OUTPUT_TOKENS = 1024
REPLY_TIMEOUT_SECONDS = 120
SERVER_CHECK_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class ProbeResult:
    ok: bool
    message: str


def probe_model(model: Model) -> ProbeResult:
    """Send one billable request, and report whether the model answered and called the tool."""
    client = create_client(model.endpoint, model.api_key)
    options = ModelRequestOptions(min(model.max_output_tokens, MAX_TEST_OUTPUT_TOKENS), tools=[TEST_TOOL_SCHEMA])
    started_at = time.monotonic()
    try:
        request = client.request_reply(options, [TextMessage("user", TEST_PROMPT)], lambda text: None)
        reply, usage = run_on_new_loop(asyncio.wait_for(request, REPLY_TIMEOUT_SECONDS))
    except ModelRequestError as error:
        return ProbeResult(False, str(error))
    except TimeoutError:
        return ProbeResult(False, f"The model did not finish a short reply in {REPLY_TIMEOUT_SECONDS} s.")
    elapsed_seconds = time.monotonic() - started_at
    tool_note = "and called the test tool" if reply.calls else "but did not call the test tool"
    return ProbeResult(True, f"It answered in {elapsed_seconds:.1f} s {tool_note}. {_describe_cost(model, usage)}")


def _describe_cost(model: Model, usage: Usage | None) -> str:
    if usage is None or not usage.is_plausible:
        return "It reports no usage, so each call counts at its worst case against dollar limits."
    rates = get_model_rates(model)
    if rates is None:
        return "It has no price, so it is refused where there is a dollar limit."
    return f"The test cost {format_usd(rates.compute_cost(usage))}."


def check_model_server(model: Model) -> ProbeResult:
    """Request the provider's list of models, which is free. A server without such a list still counts as reachable."""
    if model.provider not in HTTP_PROVIDERS:
        return ProbeResult(True, f"{model} needs no server.")
    url, headers = _build_model_list_request(model)
    try:
        with httpx2.stream("GET", url, headers=headers, timeout=SERVER_CHECK_TIMEOUT_SECONDS) as response:
            status = response.status_code
    except httpx2.HTTPError:
        return ProbeResult(
            False, f"The server of {model} does not answer. A server admin can test it on the Models page."
        )
    if status == 401 or (status == 400 and model.provider == "google"):
        return ProbeResult(
            False, f"The server of {model} refuses its key. A server admin can replace it on the Models page."
        )
    if status in (502, 503, 504):
        return ProbeResult(False, f"The server of {model} is down ({status}).")
    return ProbeResult(True, f"The server of {model} answers.")


def _build_model_list_request(model: Model) -> tuple[str, dict[str, str]]:
    """Return the URL and the headers."""
    api_key = model.api_key
    base_url = (model.base_url or DEFAULT_BASE_URLS[model.provider]).rstrip("/")
    if model.provider == "anthropic":
        return f"{base_url}/v1/models", {"x-api-key": api_key, "anthropic-version": "2023-06-01"}
    if model.provider == "google":
        return f"{base_url}/v1beta/models", {"x-goog-api-key": api_key}
    return f"{base_url}/models", {"Authorization": f"Bearer {api_key}"} if api_key else {}
