"""Which generations are complete, and which failures are retried or charged."""

import json

import httpx2
import pytest

from tests.support.mocks import provider_streams
from tests.support.mocks.http_server import Reply
from tests.support.mocks.model_client import ScriptedClient
from tests.support.mocks.provider_streams import make_chunk
from tests.support.scenarios.providers import API_KEY

USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
CHAT = "openai-compatible"
OPENROUTER = {"base_url": "https://openrouter.ai/api/v1", "model_id": "google/gemini-3-pro"}
QUOTA_ERROR = {"code": "insufficient_quota", "type": "insufficient_quota", "message": "No credit"}
OVERLOADED_ERROR = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
RESPONSE_CREATED = next(provider_streams.stream_responses(Reply(), 0))
FAILED_RESPONSE = {**RESPONSE_CREATED["response"], "status": "failed", "error": QUOTA_ERROR}
MESSAGE_START = next(provider_streams.stream_anthropic(Reply(), 0))


@pytest.mark.parametrize(
    ("provider", "reason", "retryable"),
    [
        (CHAT, "error", True),
        (CHAT, "abort", True),
        (CHAT, "insufficient_system_resource", True),
        (CHAT, "function_call_filter: MALFORMED_FUNCTION_CALL", True),
        (CHAT, "a_new_reason", False),
        ("openai", "max_messages", False),
        ("anthropic", "pause_turn", True),
        ("anthropic", "schema_enforcement_failed", True),
        ("anthropic", "a_new_reason", False),
        ("google", "MALFORMED_FUNCTION_CALL", True),
        ("google", "OTHER", True),
        ("google", "LANGUAGE", False),
    ],
)
def test_failed_generation_reports_finish_reason_and_usage(provider, reason, retryable):
    failure = ScriptedClient(Reply("Half an ans", finish=reason), provider=provider).get_failure()
    assert reason in str(failure)
    assert failure.retryable == retryable
    assert failure.usage.output == 20


def test_malformed_call_without_output_costs_only_reported_input():
    event = {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}], "usageMetadata": {"promptTokenCount": 100}}
    failure = ScriptedClient(Reply(events=[event]), provider="google").get_failure()
    assert failure.retryable
    assert failure.usage.is_plausible


@pytest.mark.parametrize(
    ("provider", "reason"), [(CHAT, "model_length"), ("anthropic", "model_context_window_exceeded")]
)
def test_generation_that_fills_context_window_is_overflow(provider, reason):
    assert ScriptedClient(Reply("Half an ans", finish=reason), provider=provider).get_failure().overflow


@pytest.mark.parametrize(
    ("provider", "reason", "cut_short"),
    [
        (CHAT, "eos", False),
        (CHAT, "length", True),
        ("openai", "max_output_tokens", True),
        ("anthropic", "stop_sequence", False),
        ("anthropic", "max_tokens", True),
        ("google", "MAX_TOKENS", True),
    ],
)
def test_known_finish_reason_returns_reply(provider, reason, cut_short):
    assert ScriptedClient(Reply("Text.", finish=reason), provider=provider).get_reply().cut_short == cut_short


@pytest.mark.parametrize(
    "delta", [{"content": "Half"}, {"tool_calls": [{"index": 0, "function": {"name": "echo", "arguments": "{}"}}]}]
)
def test_usage_without_finish_reason_is_truncated_stream(delta):
    failure = ScriptedClient(Reply(events=[make_chunk(delta), make_chunk(usage=USAGE)])).get_failure()
    assert failure.retryable
    assert failure.billable


def test_snowflake_stream_completes_without_finish_reason():
    text = {**make_chunk(), "id": "", "choices": [{"index": 0, "delta": {"content": "Whole."}}]}
    assert ScriptedClient(Reply(events=[text, {**make_chunk(usage=USAGE), "id": ""}])).get_reply().text == "Whole."


def test_gateway_stop_reason_does_not_mask_upstream_failure():
    native_failure = make_chunk({"content": "Half"}, "stop")
    native_failure["choices"][0]["native_finish_reason"] = "MALFORMED_FUNCTION_CALL"
    assert ScriptedClient(Reply(events=[native_failure]), **OPENROUTER).get_failure().retryable
    events = [make_chunk({"content": "Half"}, "abort"), make_chunk({}, "stop")]
    assert ScriptedClient(Reply(events=events)).get_failure().retryable


@pytest.mark.parametrize(
    ("provider", "events", "retryable"),
    [
        (CHAT, [{"error": QUOTA_ERROR}], False),
        (CHAT, [make_chunk({"role": "assistant", "content": ""}), {"error": {"message": "Worker died"}}], True),
        (CHAT, [make_chunk({}, "error")], True),
        ("openai", [RESPONSE_CREATED, {"type": "error", "error": QUOTA_ERROR}], False),
        ("openai", [RESPONSE_CREATED, {**QUOTA_ERROR, "type": "error"}], False),
        (
            "openai",
            [RESPONSE_CREATED, {"type": "response.failed", "response": FAILED_RESPONSE}],
            False,
        ),
        ("anthropic", [OVERLOADED_ERROR], True),
        ("anthropic", [MESSAGE_START, OVERLOADED_ERROR], True),
        ("anthropic", [{"type": "error", "error": {"type": "billing_error", "message": "No credit"}}], False),
        ("google", [{"error": {"code": 503, "status": "UNAVAILABLE", "message": "Overloaded"}}], True),
    ],
)
def test_error_event_before_output_is_not_billable(provider, events, retryable):
    failure = ScriptedClient(Reply(events=events), provider=provider).get_failure()
    assert not failure.billable
    assert failure.retryable == retryable


@pytest.mark.parametrize(
    "delta", [{"content": "Half"}, {"reasoning": "Hm"}, {"tool_calls": [{"index": 0, "function": {"name": "echo"}}]}]
)
def test_error_event_after_output_is_billable(delta):
    events = [make_chunk(delta), {"error": {"message": "Worker died"}}]
    assert ScriptedClient(Reply(events=events)).get_failure().billable


def test_error_event_after_hidden_reasoning_is_billable():
    reasoning_item = list(provider_streams.stream_responses(Reply(thinking="Hidden."), 0))[1]
    reasoning_item["item"]["encrypted_content"] = None
    events = [RESPONSE_CREATED, reasoning_item, {"type": "error", "code": "server_error", "message": "Failed"}]
    assert ScriptedClient(Reply(events=events), provider="openai").get_failure().billable


@pytest.mark.parametrize("status", [402, 429])
def test_quota_error_status_is_not_retried(status):
    assert not ScriptedClient(httpx2.Response(status, json={"error": QUOTA_ERROR})).get_failure().retryable


def test_request_rejected_by_library_is_not_billable_and_names_remedy():
    client = ScriptedClient(Reply("Never sent."), model_id="gpt-6.2-sol")
    failure = client.get_failure()
    assert client.requests == []
    assert not failure.billable
    assert not failure.retryable
    assert "the provider `openai`" in str(failure)


@pytest.mark.parametrize("location", ["status", "event", "choice"])
def test_openrouter_upstream_error_is_reported_without_api_key(location):
    raw = json.dumps({"error": {"message": f"Missing thought_signature for {API_KEY}"}})
    error = {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}
    failed_choice = make_chunk({}, "error")
    failed_choice["choices"][0]["error"] = error
    response = {
        "status": httpx2.Response(400, json={"error": error}),
        "event": Reply(events=[make_chunk({"role": "assistant"}), {"error": error}]),
        "choice": Reply(events=[failed_choice]),
    }[location]
    message = str(ScriptedClient(response, **OPENROUTER).get_failure())
    assert "Provider returned error: Missing thought_signature for" in message
    assert API_KEY not in message


def test_oversized_request_body_is_overflow():
    assert ScriptedClient(httpx2.Response(413, json={}), provider="anthropic").get_failure().overflow
