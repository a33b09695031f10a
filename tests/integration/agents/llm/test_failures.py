"""A run's status, reason and charge when its model fails, writes markup or loses history."""

from decimal import Decimal

import pytest

from tests.support.invariants import assert_requests_rebuild_exactly, assert_wallet_balanced
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool, loop_with_max_usage
from tests.support.mocks.provider_streams import make_chunk
from tests.support.scenarios.providers import make_model_entry

MARKUP = '<tool_call>[{"name": "calculator", "arguments": {"expression": "1 + 1"}}]</tool_call>'


def imitate_tool_calls(body):
    """Like a small model on llama.cpp: with calls in its history and no tools, it writes a call as text."""
    if body.get("tools"):
        return call_tool("calculator", expression="6 * 7")
    has_calls = any("tool_calls" in message for message in body["messages"])
    return Reply(MARKUP if has_calls else "It is 42.")


def test_failed_generation_is_retried_and_charged_for_usage(tenant):
    run = tenant.run_agent(Reply("Half an ans", finish="insufficient_system_resource"), Reply("Whole."))
    assert run.answer == "Whole."
    assert [step["cost_usd"] for step in run.get_steps()] == ["0.0003", "0.0003"]


def test_streamed_quota_error_fails_immediately_without_charge(tenant):
    run = tenant.run_agent(Reply(events=[{"error": {"code": "insufficient_quota", "message": "No credit"}}]))
    assert run.get_step_statuses() == ["failed"]
    assert "No credit" in run.reason
    assert Decimal(run.cost_usd) + Decimal(run.assumed_usd) == 0


def test_reason_names_dropped_connection_when_retries_exhaust_budget(tenant):
    run = tenant.run_agent(Reply("Half a reply", break_after=2), model={"price_in": 0}, limits={"usd": 0.035})
    assert run.reason.startswith("The model's reply broke off")
    assert "$0.0350 budget" in run.reason


def test_budget_reason_names_failed_request_after_successful_retry(tenant):
    run = tenant.run_agent(
        Reply("Half a reply", break_after=2), loop_with_max_usage, model={"price_in": 0}, limits={"usd": 0.035}
    )
    assert "$0.0100 was charged for 1 failed request of unknown cost. The model's reply broke off" in run.reason


def test_date_dependent_prices_are_recorded_as_resolved(tenant):
    listed_model = {"provider": "openai", "model_id": "o3", "price_in": None, "price_out": None}
    run = tenant.run_agent(Reply("Done."), model=listed_model)
    assert run.get_steps()[0]["input"]["setup"]["prices"].keys() == {"tiers", "per_request"}
    assert run.cost_usd == "0.00036"


def test_reason_lists_first_failure_before_last(tenant):
    run = tenant.run_agent(ErrorReply(503, "Overloaded"), ErrorReply(400, "Unknown model"))
    assert run.reason.index("Overloaded") < run.reason.index("Unknown model")


def test_synthesis_returning_markup_is_retried_with_calls_as_text(tenant):
    run = tenant.run_agent(imitate_tool_calls, limits={"steps": 1})
    assert run.status == "halted"
    assert run.answer == "It is 42."
    assert "6 * 7 = 42" in tenant.script.requests[-1]["messages"][-1]["content"]
    assert_requests_rebuild_exactly(run, tenant.script)


@pytest.mark.parametrize(("text", "expected"), [(MARKUP, None), (f"So far 42.\n{MARKUP}", "So far 42.")])
def test_markup_in_final_synthesis_attempt_is_stripped_from_answer(tenant, text, expected):
    run = tenant.run_agent(call_tool("echo", text="a"), Reply(text), limits={"steps": 1})
    assert run.answer == expected
    assert len(tenant.script.requests) == 3


def test_unparsed_tool_call_fails_run(tenant):
    run = tenant.run_agent(Reply(MARKUP))
    assert run.status == "failed"
    assert run.answer is None
    assert "wrote a tool call as text" in run.reason


def stop_streaming_turn(tenant, reply, model):
    run = tenant.start_run(reply, mode="chat", model={**model, "max_output_tokens": 100_000})
    reply.latch.wait_for_requests()
    run.stop().wait_until_ended()
    reply.latch.release()
    return run


def test_stop_charges_output_bound_when_billing_ends_at_disconnect(tenant):
    reply = Reply("First words, and many more.", latch=Latch(), latch_after=4)
    run = stop_streaming_turn(tenant, reply, make_model_entry("anthropic"))
    assert Decimal("0.0025") < Decimal(run.assumed_usd) < Decimal(run.get_steps()[0]["reserved_usd"]) / 10
    assert_wallet_balanced(tenant.project.wallet)
    assert tenant.project.wallet.spent_usd == Decimal(run.assumed_usd)


def test_stop_charges_reservation_when_billing_may_continue(tenant):
    events = [{**make_chunk({"content": "First"}), "provider": "Amazon Bedrock"}, make_chunk({}, "stop")]
    run = stop_streaming_turn(
        tenant, Reply(events=events, latch=Latch(), latch_after=1), {"model_id": "anthropic/claude-5"}
    )
    assert run.assumed_usd == run.get_steps()[0]["reserved_usd"]


def test_server_side_history_truncation_is_reported_once(tenant):
    replies = Reply(calls=[("echo", {"text": "a"})], usage=(4096, 0, 20)), Reply("Done.", usage=(4096, 0, 20))
    run = tenant.run_agent(*replies, goal="one word " * 5000)
    (warning,) = [event["text"] for event in run.get_events() if event["kind"] == "warning"]
    assert "counted only 4,096 input tokens" in warning
    assert "counted only 4,096 input tokens" in tenant.owner.create_page_client().get(f"/runs/{run.ref}/").text


def test_unlisted_artifact_read_is_rejected_until_result_is_saved_as_file(tenant):
    replies = call_tool("artifact_read", name="notes.txt"), Reply("Done.")
    run = tenant.run_agent(*replies, files={"notes.txt": b"Short."}, tools=["echo"])
    assert "nothing to read" in run.get_steps("tool")[0]["output"]["error"]
