"""Stop and limits always end a run, with a synthesized answer if the budget allows and otherwise a reason."""

import pytest
import redis
from django.conf import settings

from runs.events.publisher import build_text_key
from tests.support.invariants import assert_valid_history
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool, loop_on_calculator
from tests.support.waiting import wait_until


def test_stop_lets_running_tool_call_finish_and_skips_the_rest(tenant, mock_server):
    latch = mock_server.create_latch()
    run = tenant.start_run(Reply(calls=[("write_remote", {"url": latch.url})] * 3), Reply("I did the first."))
    latch.wait_for_requests()
    assert run.stop().refresh().status == "running"
    latch.release()
    assert run.wait_until_ended().status == "stopped"
    assert run.answer == "I did the first."
    assert str(tenant.owner.user) in run.reason
    assert run.get_step_statuses("tool") == ["completed", "skipped", "skipped"]
    assert len(latch.requests) == 1
    assert [step["kind"] for step in run.get_steps() if step["kind"] != "tool"] == ["model", "synthesis"]
    assert "tools" not in tenant.script.requests[-1]
    assert ["Not started" in result for result in tenant.script.get_tool_results()] == [False, True, True]
    assert_valid_history(tenant.script.requests[-1])
    assert tenant.owner.send_message(run.conversation, "And?").wait_until_ended().status == "completed"


def test_stop_during_model_request_charges_it_and_skips_its_tool_calls(tenant, mock_server):
    latch = Latch()
    effect_latch = mock_server.create_latch(blocking=False)
    run = tenant.start_run(
        Reply(calls=[("write_remote", {"url": effect_latch.url})], latch=latch), Reply("Nothing done.")
    )
    latch.wait_for_requests()
    run.stop().stop()
    latch.release()
    assert run.wait_until_ended().status == "stopped"
    assert run.cost_usd == "0.0006"
    assert effect_latch.requests == []
    assert [event["kind"] for event in run.get_events()].count("stop") == 1


def test_stop_of_ended_run_has_no_effect(tenant):
    run = tenant.run_agent(Reply("Done."))
    seq = run.seq
    assert run.stop().refresh().status == "completed"
    assert run.seq == seq
    assert len(run.get_messages()) == 2


def test_stop_without_budget_for_synthesis_keeps_steps_and_gives_reason(tenant, mock_server):
    latch = mock_server.create_latch()
    run = tenant.start_run(call_tool("write_remote", url=latch.url), Reply("Never asked."))
    latch.wait_for_requests()
    tenant.set_wallet_limit(tenant.owner.user.wallet, "0.001")
    run.stop()
    latch.release()
    assert run.wait_until_ended().status == "stopped"
    assert run.answer is None
    assert run.get_step_statuses("tool") == ["completed"]
    assert "no answer" in run.reason
    assert "starter's wallet" in run.reason
    assert len(tenant.script.requests) == 1
    assert run.get_messages()[1]["text"] == run.reason
    assert run.get_messages()[1]["label"] == "Agent Mode · 1 step"


def test_failed_synthesis_fails_run_with_reason(tenant):
    run = tenant.run_agent(loop_on_calculator, ErrorReply(400, "Bad luck"), limits={"steps": 1})
    assert run.status == "failed"
    assert run.answer is None
    assert "synthesis" in run.reason
    assert "Bad luck" in run.reason


@pytest.mark.parametrize(
    ("limits", "expected_reason", "expected_statuses"),
    [
        ({"steps": 3}, "limit of 3 steps", ["completed"] * 3),
        ({"tool_calls": 1}, "1 tool call", ["completed", "skipped"]),
    ],
)
def test_limit_halts_run_with_synthesis_and_reason(tenant, limits, expected_reason, expected_statuses):
    run = tenant.run_agent(loop_on_calculator, limits=limits)
    assert run.status == "halted"
    assert run.answer == "Here is what I found so far."
    assert expected_reason in run.reason
    assert run.get_step_statuses("tool") == expected_statuses
    assert_valid_history(tenant.script.requests[-1])


def test_time_limit_halts_run_with_synthesis(tenant, mock_server):
    latch = mock_server.create_latch()
    run = tenant.start_run(call_tool("read_remote", url=latch.url), loop_on_calculator, limits={"time": "4s"})
    wait_until(lambda: run.refresh().seconds > 4.05)
    latch.release()
    assert run.wait_until_ended().status == "halted"
    assert run.answer == "Here is what I found so far."
    assert "time limit of 4 s" in run.reason


def test_five_identical_results_warn_model_and_sixth_halts_run(tenant):
    repeated_call = call_tool("calculator", expression="1 + 1")
    run = tenant.run_agent(lambda body: repeated_call if body.get("tools") else Reply("Two."))
    warnings = ["same call five times" in str(body["messages"][-1]) for body in tenant.script.requests]
    assert warnings == [False] * 5 + [True, False]
    assert run.status == "halted"
    assert run.answer == "Two."
    assert run.cards == 6


def test_run_continues_when_model_changes_call_after_warning(tenant):
    repeated_call = call_tool("calculator", expression="1 + 1")
    run = tenant.run_agent(
        *[repeated_call] * 5, call_tool("calculator", expression="2 + 2"), repeated_call, Reply("Four.")
    )
    assert run.status == "completed"


def test_stop_interrupts_retry_backoff(tenant):
    run = tenant.start_run(ErrorReply(429, headers={"Retry-After": "100"}))
    wait_until(lambda: run.get_step_statuses() == ["failed"])
    assert run.stop().wait_until_ended(30).status == "stopped"
    assert len(tenant.script.requests) == 1


def test_stopped_chat_turn_ends_immediately_and_keeps_streamed_text(tenant):
    latch = Latch()
    run = tenant.start_run(Reply("First words, and many more.", latch=latch, latch_after=3), mode="chat")
    latch.wait_for_requests()
    wait_until(lambda: read_streamed_text(run) == b"First words, a")
    assert run.stop().wait_until_ended().status == "stopped"
    assert run.answer == "First words, a"
    assert run.unpriced_calls == 1
    assert run.get_messages()[1]["text"] == "First words, a"
    latch.release()


def read_streamed_text(run):
    with redis.Redis.from_url(settings.REDIS_URL) as client:
        return client.get(build_text_key(run.id, 1))
