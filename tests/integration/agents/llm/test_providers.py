"""Streaming, usage accounting and error handling for each provider's wire format."""

import json
from decimal import Decimal

import pytest

from runs.models import Step
from tests.support.invariants import assert_requests_rebuild_exactly, assert_valid_history
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool
from tests.support.mocks.provider_streams import make_chunk
from tests.support.scenarios.providers import API_KEY, MODEL_IDS, make_model_entry

OUTPUT_LIMIT_KEYS = ("max_tokens", "max_output_tokens")
for_each_provider = pytest.mark.parametrize("provider", MODEL_IDS)


@for_each_provider
def test_provider_streams_tool_calls_and_usage_is_charged(tenant, provider):
    calls = [("calculator", {"expression": "111 * 3"}), ("echo", {"times": 2, "text": "né"})]
    run = tenant.run_agent(
        Reply("Two things first.", calls, usage=(1000, 400, 50), thinking="Let me think."),
        Reply("The answer, in several pieces.", usage=(2000, 0, 10)),
        model=make_model_entry(provider, price_cached="0.1"),
        instructions="Be exact.",
    )
    assert run.status == "completed", run.reason
    assert run.answer == "The answer, in several pieces.", run.reason
    assert [step["output"]["result"] for step in run.get_steps("tool")] == ["111 * 3 = 333", "néné"]
    assert run.input_tokens == 3000
    assert run.output_tokens == 60
    assert run.get_steps()[0]["cached_tokens"] == 400
    assert Decimal(run.cost_usd) * 10**6 == 600 + 40 + 500 + 2000 + 100
    first_request, second_request = tenant.script.requests
    assert 1000 in (
        *map(first_request.get, OUTPUT_LIMIT_KEYS),
        first_request.get("generationConfig", {}).get("maxOutputTokens"),
    )
    assert "Be exact." in str(first_request)
    assert "333" in str(second_request)
    assert "néné" in str(second_request)
    assert any(API_KEY in value for value in tenant.script.headers[0].values())
    assert API_KEY not in str(list(Step.objects.filter(run=run.id).values()))
    assert_requests_rebuild_exactly(run, tenant.script)


@for_each_provider
def test_synthesis_request_disables_tool_calls(tenant, provider):
    run = tenant.run_agent(
        call_tool("echo", text="a"), Reply("So far."), model=make_model_entry(provider), limits={"steps": 1}
    )
    assert run.status == "halted", run.reason
    assert run.answer == "So far.", run.reason
    last_request = tenant.script.requests[-1]
    assert (
        "tools" not in last_request
        or "none" in str(last_request.get("tool_choice") or last_request["toolConfig"]).lower()
    )
    assert_requests_rebuild_exactly(run, tenant.script)


@for_each_provider
def test_429_is_retried_after_retry_after_delay_and_shown_on_card(tenant, provider):
    rate_limit_error = ErrorReply(429, "Slow down", {"Retry-After": "1"})
    run = tenant.run_agent(
        rate_limit_error, call_tool("echo", text="a"), Reply("Done."), model=make_model_entry(provider)
    )
    assert run.status == "completed"
    assert run.get_step_statuses("model") == ["failed", "completed", "completed"]
    assert len(tenant.script.requests) == 3
    assert tenant.script.times[1] - tenant.script.times[0] >= 1
    page = tenant.owner.create_page_client().get(f"/runs/{run.ref}/").text
    assert "Retried 1 time" in page
    assert "429: Slow down" in page


@for_each_provider
@pytest.mark.parametrize("status", [400, 401])
def test_400_or_401_fails_immediately_with_redacted_reason(tenant, provider, status):
    run = tenant.run_agent(ErrorReply(status, f"We dislike {API_KEY}"), model=make_model_entry(provider))
    assert run.status == "failed"
    assert len(tenant.script.requests) == 1
    assert run.cost_usd == "0"
    assert run.unpriced_calls == 0
    assert f"{status}: We dislike ***" in run.reason


@for_each_provider
def test_truncated_stream_is_retried(tenant, provider):
    run = tenant.run_agent(
        Reply("A long reply that never gets to its end.", break_after=4),
        Reply("Whole."),
        model=make_model_entry(provider),
    )
    assert run.answer == "Whole."
    assert run.get_step_statuses() == ["failed", "completed"]
    assert run.unpriced_calls == 1


@for_each_provider
def test_idle_stream_times_out_and_is_retried(tenant, provider):
    latch = Latch()
    stalled_reply = Reply("Some words and then nothing.", latch=latch, latch_after=2)
    run = tenant.run_agent(stalled_reply, Reply("Back."), model=make_model_entry(provider, silence_seconds=1))
    latch.release()
    assert run.answer == "Back."
    assert run.unpriced_calls == 1
    assert "silent for 1 s" in run.get_steps()[0]["output"]["error"]


def test_retry_count_is_bounded(tenant):
    run = tenant.run_agent(ErrorReply(500, "Broken"))
    assert run.status == "failed"
    assert len(tenant.script.requests) == 5
    assert "500: Broken. Gave up after 5 tries" in run.reason


def test_excessive_retry_after_fails_run(tenant):
    run = tenant.run_agent(ErrorReply(429, headers={"Retry-After": "3600"}))
    assert run.status == "failed"
    assert len(tenant.script.requests) == 1
    assert "3600 s" in run.reason


def test_empty_or_length_capped_reply_does_not_complete_run(tenant):
    assert tenant.run_agent(Reply("")).status == "failed"
    assert len(tenant.script.requests) == 2
    capped_run = tenant.run_agent(Reply("The first half", finish="length"))
    assert capped_run.status == "halted"
    assert capped_run.answer == "The first half"
    assert "output cap" in capped_run.reason


def test_malformed_tool_calls_get_error_results_and_history_stays_valid(tenant):
    calls = [
        ("calculator", '{"expression": "1 +'),
        ("no such tool!", {}),
        ("", {"expression": "1"}),
        ("calculator", {"formula": "1"}),
        ("calculator", "[1]"),
    ]
    run = tenant.run_agent(Reply(calls=calls), Reply("Sorry."))
    assert run.status == "completed"
    assert run.get_step_statuses("tool") == ["failed"] * 5
    assert run.get_steps("tool")[0]["input"] == '{"expression": "1 +'
    for result, expected_text in zip(
        tenant.script.get_tool_results(), ["cut off", "no tool", "no tool", "required", "JSON"], strict=True
    ):
        assert expected_text in result
    assert_valid_history(tenant.script.requests[-1])
    for tool_call in tenant.script.requests[-1]["messages"][1]["tool_calls"]:
        assert isinstance(json.loads(tool_call["function"]["arguments"]), dict)
        assert tool_call["function"]["name"].replace("_", "").isalnum()


def make_call_delta(index=None, id=None, name=None, arguments=None):
    fields = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return {key: value for key, value in fields.items() if value is not None}


ARGUMENTS_A = '{"text": "a"}'
ARGUMENTS_B = '{"text": "b"}'
NONSTANDARD_DELTAS = {
    "one index": [make_call_delta(0, "x", "echo", ARGUMENTS_A), make_call_delta(0, "y", "echo", ARGUMENTS_B)],
    "no index": [
        make_call_delta(None, "x", "echo", ARGUMENTS_A[:5]),
        make_call_delta(arguments=ARGUMENTS_A[5:]),
        make_call_delta(None, "y", "echo", ARGUMENTS_B),
    ],
    "no ids": [make_call_delta(0, None, "echo", ARGUMENTS_A), make_call_delta(1, None, "echo", ARGUMENTS_B)],
    "neither": [
        make_call_delta(name="echo", arguments=ARGUMENTS_A),
        make_call_delta(name="echo", arguments=ARGUMENTS_B),
    ],
    "one id": [make_call_delta(0, "x", "echo", ARGUMENTS_A), make_call_delta(1, "x", "echo", ARGUMENTS_B)],
    "one index and id": [make_call_delta(0, "x", "echo", ARGUMENTS_A), make_call_delta(0, "x", "echo", ARGUMENTS_B)],
    "names repeat": [
        make_call_delta(0, "x", "echo", ARGUMENTS_A[:5]),
        make_call_delta(0, "x", "echo", ARGUMENTS_A[5:]),
        make_call_delta(1, "y", "echo", ARGUMENTS_B),
    ],
    "ids change": [
        make_call_delta(0, "x", "echo", ARGUMENTS_A[:5]),
        make_call_delta(0, "z", None, ARGUMENTS_A[5:]),
        make_call_delta(1, "y", "echo", ARGUMENTS_B),
    ],
    "objects": [make_call_delta(0, "x", "echo", {"text": "a"}), make_call_delta(1, "y", "echo", {"text": "b"})],
    "interleaved": [
        make_call_delta(0, "x", "echo", ARGUMENTS_A[:5]),
        make_call_delta(1, "y", "echo", ARGUMENTS_B[:5]),
        make_call_delta(0, arguments=ARGUMENTS_A[5:]),
        make_call_delta(1, arguments=ARGUMENTS_B[5:]),
    ],
    "sent again": [
        make_call_delta(0, "x", "echo", ARGUMENTS_A),
        make_call_delta(1, "y", "echo", ARGUMENTS_B),
        make_call_delta(1, "y", "echo", ARGUMENTS_B),
    ],
    "name last": [
        make_call_delta(0, "x", None, ARGUMENTS_A),
        make_call_delta(0, name="echo"),
        make_call_delta(1, "y", "echo", ARGUMENTS_B),
    ],
}


@pytest.mark.parametrize("style", NONSTANDARD_DELTAS)
def test_nonstandard_tool_call_deltas_run_each_call_once(tenant, style):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    reply = Reply(
        events=[
            *(make_chunk({"tool_calls": [delta]}, usage=usage) for delta in NONSTANDARD_DELTAS[style]),
            make_chunk({}, "stop"),
        ]
    )
    run = tenant.run_agent(reply, reply, Reply("Done."))
    assert tenant.script.get_tool_results() == ["a", "b", "a", "b"]
    assert run.cost_usd == "0.0009"
    assert_valid_history(tenant.script.requests[-1])


def test_history_truncation_attempts_are_bounded(tenant):
    run = tenant.run_agent(call_tool("echo", text="x", times=11_000), ErrorReply(400, "context length exceeded"))
    assert run.status == "failed"
    assert "even shortened" in run.reason
    assert len(tenant.script.requests) <= 6
