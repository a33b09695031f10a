"""What each vendor needs in a request, and markup that servers leave in a reply."""

import json
from dataclasses import replace

import httpx2
import pytest

from agents.config.endpoint import Endpoint
from agents.llm.http_client import build_request_body
from agents.llm.markup import remove_tool_call_markup, split_reasoning
from agents.llm.messages import TextMessage, ToolResult
from agents.llm.providers import run_on_new_loop
from agents.llm.vendors import VENDORS, get_max_output_rate
from tests.support.mocks import provider_streams
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.mocks.model_client import ECHO_TOOL, GOAL, REQUEST_OPTIONS, ScriptedClient
from tests.support.mocks.provider_streams import make_chunk

OPENROUTER_URL = "https://openrouter.ai/api/v1"
SYNTHESIS_OPTIONS = replace(REQUEST_OPTIONS, may_call=False)
SYNTHESIS_PROMPT = TextMessage("user", "Answer now.")


def create_history(client):
    reply = client.get_reply()
    return [GOAL, reply, ToolResult(reply.calls[0], "Echoed.", True, 2)]


def get_roles(body):
    return [message["role"] for message in body["messages"]]


@pytest.mark.parametrize("name", [name for name, vendor in VENDORS.items() if vendor.provider_class])
def test_vendor_provider_completes_tool_round_trip_within_output_cap(name):
    base_url = f"https://api.{VENDORS[name].domains[0]}/v1"
    client = ScriptedClient(call_tool("echo", text="a"), Reply("Done."), base_url=base_url, model_id="qwen/qwen3")
    reply, usage = client.get_reply_and_usage(create_history(client))
    assert reply.text == "Done."
    assert reply.native["provider_name"] == name
    assert usage.input == 100
    assert usage.output == 20
    assert client.requests[1]["max_tokens"] == 1000


@pytest.mark.parametrize("base_url", [OPENROUTER_URL, "http://gateway.test/v1"])
def test_reasoning_details_are_sent_back(base_url):
    detail = {"type": "reasoning.encrypted", "id": "r1", "format": "google-gemini-v1", "index": 0, "data": "c2ln"}
    events = [
        make_chunk({"reasoning_details": [detail]}),
        *provider_streams.stream_chat_completions(call_tool("echo"), 0),
    ]
    client = ScriptedClient(Reply(events=events), Reply("Done."), base_url=base_url, model_id="google/gemini-3-pro")
    client.get_reply(create_history(client))
    assert client.requests[1]["messages"][2]["reasoning_details"] == [detail]


def test_claude_on_openrouter_gets_cache_breakpoints_and_keeps_tools_in_synthesis():
    client = ScriptedClient(
        call_tool("echo"), Reply("Done."), base_url=OPENROUTER_URL, model_id="anthropic/claude-sonnet-5"
    )
    client.get_reply([*create_history(client), SYNTHESIS_PROMPT], SYNTHESIS_OPTIONS)
    first_request, synthesis = client.requests
    assert "cache_control" in first_request["messages"][-1]["content"][-1]
    assert synthesis["tools"] == first_request["tools"]
    assert synthesis["tool_choice"] == "none"


def test_request_recorded_before_vendor_adaptations_is_rebuilt_without_them():
    client = ScriptedClient(call_tool("echo"), base_url=OPENROUTER_URL, model_id="anthropic/claude-sonnet-5")
    endpoint = replace(client.endpoint, request_version=1)
    body = run_on_new_loop(build_request_body(endpoint, SYNTHESIS_OPTIONS, [*create_history(client), SYNTHESIS_PROMPT]))
    assert "cache_control" not in json.dumps(body)
    assert get_roles(body)[-2:] == ["tool", "user"]


@pytest.mark.parametrize(
    ("options", "request_options"),
    [
        ({"base_url": "https://api.mistral.ai/v1"}, REQUEST_OPTIONS),
        ({"model_id": "mistralai/Devstral-Small"}, REQUEST_OPTIONS),
        ({}, SYNTHESIS_OPTIONS),
    ],
)
def test_user_message_never_directly_follows_tool_message_for_mistral(options, request_options):
    client = ScriptedClient(call_tool("echo"), Reply("Done."), **options)
    client.get_reply([*create_history(client), SYNTHESIS_PROMPT], request_options)
    assert get_roles(client.requests[1])[-3:] == ["tool", "assistant", "user"]


def test_synthesis_with_calls_as_text_has_results_and_no_tool_syntax():
    client = ScriptedClient(call_tool("echo", text="a"), Reply("Done."))
    client.get_reply([*create_history(client), SYNTHESIS_PROMPT], replace(SYNTHESIS_OPTIONS, calls_as_text=True))
    assert "tools" not in client.requests[1]
    expected = 'Go.\n\nResult of echo for {"text":"a"}:\nEchoed.\n\nAnswer now.'
    assert client.requests[1]["messages"][1:] == [{"role": "user", "content": expected}]


@pytest.mark.filterwarnings("ignore:.*rejected a replayed thinking block")
def test_claude_rejects_stale_thinking_only_once():
    message = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
    rejection = httpx2.Response(
        400, json={"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    )
    events = list(provider_streams.stream_anthropic(call_tool("echo"), 0))
    dropped = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": "messages.1.content.0"}
    events[0]["message"]["input_transformations"] = [dropped]
    client = ScriptedClient(rejection, Reply(events=events), Reply("Done."), provider="anthropic")
    client.get_reply(create_history(client))
    assert client.requests[2]["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}


def test_reasoning_before_unmatched_closing_tag_is_excluded_from_answer():
    reply = ScriptedClient(Reply("The user wants a sum.\n</think>\n\nIt is 4.")).get_reply()
    assert [(part.kind, part.text) for part in reply.parts] == [
        ("thinking", "The user wants a sum."),
        ("text", "It is 4."),
    ]


@pytest.mark.parametrize("text", ["Add them</think>It is 4.", "Add them. </think> It is 4.", "</think>\n\nIt is 4."])
def test_closing_tag_ends_reasoning_without_line_breaks(text):
    assert split_reasoning(text)[1] == "It is 4."


@pytest.mark.parametrize(
    "text",
    ["Use `</think>` to close it.", "The </think> tag closes it.", "```\nHm\n</think>\n```", "a <think>b</think>"],
)
def test_answer_that_mentions_closing_tag_is_unchanged(text):
    assert split_reasoning(text) == ("", text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<tool_call>[{"name": "other", "arguments": {}}]</tool_call>', ""),
        ('It is 4. <tool_call>{"name": "echo"}</tool_call>', "It is 4."),
        ("It is 4.\n<function=echo>", "It is 4."),
        ('[TOOL_CALLS]echo[ARGS]{"text": "a"}', ""),
        ("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>echo", ""),
        ('<|python_tag|>{"name": "echo"}', ""),
        ('{"name": "echo", "parameters": {"text": "a"}}', ""),
    ],
)
def test_tool_call_markup_is_removed(text, expected):
    assert remove_tool_call_markup(text, [ECHO_TOOL]) == expected


@pytest.mark.parametrize(
    "text",
    [
        'Like this:\n```\n<tool_call>{"name": "echo"}</tool_call>\n```',
        "Hermes wraps a call in <tool_call> tags.",
        '{"name": "Ada", "arguments": 3}',
    ],
)
def test_answer_that_mentions_tool_call_markup_is_unchanged(text):
    assert remove_tool_call_markup(text, [ECHO_TOOL]) == text


@pytest.mark.parametrize(
    ("provider", "base_url", "upstream_name", "stops_billing"),
    [
        ("anthropic", "", "", True),
        ("anthropic", "https://bedrock-runtime.us-east-1.amazonaws.com", "", False),
        ("google", "", "", False),
        ("openai-compatible", "https://api.deepseek.com", "", True),
        ("openai-compatible", "https://api.groq.com/openai/v1", "", False),
        ("openai-compatible", "http://localhost:8000/v1", "", False),
        ("openai-compatible", OPENROUTER_URL, "Anthropic", True),
        ("openai-compatible", OPENROUTER_URL, "Amazon Bedrock", False),
        ("openai-compatible", OPENROUTER_URL, "", False),
    ],
)
def test_billing_stops_at_disconnect_only_for_documented_providers(provider, base_url, upstream_name, stops_billing):
    assert bool(get_max_output_rate(Endpoint(provider, base_url, "m"), upstream_name)) == stops_billing


def test_fenced_gemma_tool_call_is_removed():
    text = 'So far.\n```tool_code\necho(text="a")\n```'
    assert remove_tool_call_markup(text, [{"name": "echo"}]) == "So far."
