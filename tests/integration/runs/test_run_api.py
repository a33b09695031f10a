"""The run lifecycle through the REST API."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.mocks.http_server import Latch, Reply, call_tool, loop_on_calculator
from tests.support.waiting import wait_until


def test_run_calls_tool_and_answers(tenant):
    run = tenant.run_agent(
        call_tool("calculator", "I'll multiply.", expression="6 * 7"), Reply("It is 42."), instructions="Be brief."
    )
    assert run.status == "completed"
    assert run.answer == "It is 42."
    assert run.reason == ""
    assert re.fullmatch(rf"{run.agent}/\d{{8}}-\d{{4}}-[0-9a-f]{{4}}", run.ref)
    assert run.cost_usd == "0.0006"
    assert run.unpriced_calls == 0
    assert run.input_tokens == 200
    assert run.output_tokens == 40
    assert [(step["kind"], step["status"]) for step in run.get_steps()] == [
        ("model", "completed"),
        ("tool", "completed"),
        ("model", "completed"),
    ]
    tool_step = run.get_steps("tool")[0]
    assert tool_step["name"] == "calculator"
    assert tool_step["input"] == {"expression": "6 * 7"}
    assert tool_step["output"] == {"result": "6 * 7 = 42"}
    assert tenant.script.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}
    assert tenant.script.get_tool_results() == ["6 * 7 = 42"]


def test_events_have_gapless_sequence_numbers_and_readable_text(tenant):
    events = tenant.run_agent(call_tool("calculator", expression="6 * 7"), Reply("Done.")).get_events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["kind"] for event in events] == ["queued", "started", "step", "step", "step", "step", "completed"]
    assert "calling calculator(6 * 7)" in events[3]["text"]
    assert "calculator → 42" in events[4]["text"]


def test_long_poll_returns_at_next_event(tenant):
    latch = Latch()
    run = tenant.start_run(Reply("Done.", latch=latch))
    latch.wait_for_requests()
    path = f"{run.path}events/?after={run.refresh().seq}"
    assert tenant.owner.request_json(f"{path}&wait=0.1")["results"] == []
    with ThreadPoolExecutor() as pool:
        long_poll = pool.submit(tenant.owner.request_json, f"{path}&wait=50")
        latch.release()
        assert long_poll.result()["results"][0]["seq"] == run.seq + 1


def test_model_steps_reference_earlier_steps_instead_of_copying(tenant):
    first_step, *later_steps = tenant.run_agent(loop_on_calculator, limits={"steps": 6}).get_steps("model")
    assert first_step["input"]["setup"]["prices"]["tiers"][0]["output"] == "10.000000"
    assert [step["input"] for step in later_steps] == [
        {"extends": number, "messages": [{"step": number}, {"step": number + 1}]} for number in (1, 3, 5, 7, 9)
    ]


def test_read_only_calls_run_in_parallel_and_others_sequentially(tenant, mock_server):
    read_latch = mock_server.create_latch()
    write_latch = mock_server.create_latch()
    calls = [("read_remote", {"url": read_latch.url})] * 3 + [("write_remote", {"url": write_latch.url})]
    run = tenant.start_run(Reply(calls=calls), Reply("Done."))
    read_latch.wait_for_requests(3)
    assert run.get_step_statuses("tool") == ["running"] * 3
    read_latch.release()
    write_latch.wait_for_requests()
    assert run.get_step_statuses("tool") == ["completed"] * 3 + ["running"]
    write_latch.release()
    assert run.wait_until_ended().status == "completed"


def test_result_is_recorded_while_parallel_call_is_running(tenant, mock_server):
    slow_latch = mock_server.create_latch()
    run = tenant.start_run(
        Reply(calls=[("read_remote", {"url": slow_latch.url}), ("echo", {"text": "quick"})]), Reply("Done.")
    )
    wait_until(lambda: run.get_step_statuses("tool") == ["running", "completed"])
    slow_latch.release()
    run.wait_until_ended()
    assert tenant.script.get_tool_results() == ["done", "quick"]


def test_tool_error_or_timeout_is_returned_to_model(tenant, mock_server):
    calls = [
        ("raise_error", {}),
        ("calculator", {"expression": "1/0"}),
        ("read_with_timeout", {"url": mock_server.create_latch().url}),
    ]
    run = tenant.run_agent(Reply(calls=calls), Reply("Sorry."))
    assert run.status == "completed"
    assert run.get_step_statuses("tool") == ["failed"] * 3
    for result, expected_text in zip(
        tenant.script.get_tool_results(), ("missing part", "Division by zero", "longer than"), strict=True
    ):
        assert expected_text in result


def test_run_keeps_its_initial_revision(tenant):
    latch = Latch()
    run = tenant.start_run(Reply(calls=[("echo", {"text": "a"})], latch=latch), Reply("Done."), instructions="Old.")
    latch.wait_for_requests()
    tenant.owner.request_json("agents/", name=run.agent, files={"config.yaml": "instructions: New."})
    latch.release()
    assert run.wait_until_ended().revision == 1
    assert tenant.script.requests[-1]["messages"][0]["content"] == "Old."


def test_lists_paginate_by_cursor(tenant):
    agent = tenant.create_agent(Reply("Done."))
    run_ids = [tenant.owner.start_run(agent).id for _ in range(5)]
    assert [run["id"] for run in tenant.owner.get_all("runs/?limit=2")] == run_ids[::-1]
    assert tenant.owner.get_all("runs/?agent=general") == []


@pytest.mark.parametrize(
    ("body", "status", "expected_error"),
    [
        (b'{"agent": "demo", "goal": "  "}', 400, "Give a goal"),
        (b'{"agent": "demo"}', 400, "Give a goal"),
        (b'{"agent": "demo", "goal": "a\\u0000b"}', 400, "Null characters"),
        (b'{"agent": "dmeo", "goal": "Go"}', 404, "Did you mean `demo`"),
        (b'{"agent": "demo", "goal": "Go", "converstion": "x"}', 400, "Did you mean `conversation`"),
        (b'{"agent": "demo", "goal": "' + b"x" * 100_001 + b'"}', 413, "100,000 characters"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (b"[]", 400, "Expected a dictionary"),
        (b" " * 5_000_000, 413, "4 MB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_request_is_rejected_with_reason(tenant, body, status, expected_error):
    response = tenant.owner.post("runs/", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status, response.text
    assert expected_error in response.json()["detail"], response.text
    assert not tenant.project.runs.exists()
    assert not tenant.owner.user.conversations.exists()
