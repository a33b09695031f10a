"""Kill ends a run immediately. Continue starts a new attempt that reuses the recorded steps."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from tests.support.invariants import assert_requests_rebuild_exactly, assert_wallet_balanced
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool, loop_on_calculator
from tests.support.server import is_running
from tests.support.waiting import wait_until


def test_continue_discards_synthesis_runs_skipped_calls_and_adds_sibling_answer(tenant, mock_server):
    first_latch = mock_server.create_latch()
    second_latch = mock_server.create_latch(blocking=False)
    run = tenant.start_run(
        Reply(calls=[("write_remote", {"url": first_latch.url}), ("write_remote", {"url": second_latch.url})]),
        Reply("Half."),
        Reply("Whole."),
    )
    first_latch.wait_for_requests()
    run.stop()
    first_latch.release()
    run.wait_until_ended().post_action("continue", instruction="Be brief.")
    assert run.wait_until_ended().status == "completed"
    assert run.answer == "Whole."
    assert run.attempt == 2
    assert len(first_latch.requests) == 1
    assert len(second_latch.requests) == 1
    assert tenant.script.get_tool_results() == ["done", "done"]
    last_request = str(tenant.script.requests[-1])
    assert "Be brief." in last_request
    assert "Half." not in last_request
    assert "ending now" not in last_request
    assert [(attempt["number"], attempt["status"], attempt["answer"]) for attempt in run.get_list("attempts")] == [
        (1, "stopped", "Half."),
        (2, "completed", "Whole."),
    ]
    goal, first_answer, second_answer = run.get_messages()
    assert first_answer["parent"] == second_answer["parent"] == goal["id"]
    assert_wallet_balanced(tenant.project.wallet)
    assert_requests_rebuild_exactly(run, tenant.script)
    tenant.owner.send_message(run.conversation, "And?").wait_until_ended()
    assert [message["content"] for message in tenant.script.requests[-1]["messages"]] == ["Go.", "Whole.", "And?"]


def test_continue_retries_only_failed_request(tenant):
    run = tenant.run_agent(call_tool("echo", text="a"), ErrorReply(401), Reply("Done."))
    run.post_action("continue")
    assert run.wait_until_ended().answer == "Done."
    assert len(tenant.script.requests) == 3
    assert run.cards == 1


def test_halted_run_continues_with_raised_or_renewed_limit(tenant):
    run = tenant.run_agent(loop_on_calculator, limits={"steps": 2})
    for invalid_limits in ({"steps": 1}, {"step": 5}, {"questions": 5}, {"usd": "lots"}):
        assert tenant.owner.post(f"{run.path}continue/", json={"limits": invalid_limits}).status_code == 400
    run.post_action("continue", limits={"steps": 3, "usd": 5})
    assert run.wait_until_ended().cards == 3
    assert run.limits["usd"] == "5"
    run.post_action("continue")
    assert run.wait_until_ended().status == "halted"
    assert run.cards == 5
    assert run.limits["steps"] == 5
    assert run.attempt == 3


def test_run_halted_by_repetition_or_output_cap_can_continue(tenant):
    repeating_run = tenant.run_agent(
        *[call_tool("echo", text="a")] * 6, Reply("Stuck."), call_tool("echo", text="b"), Reply("Free.")
    )
    truncated_run = tenant.run_agent(Reply("The first half", finish="length"), Reply("All of it."))
    for run in (repeating_run, truncated_run):
        assert run.status == "halted"
        run.post_action("continue")
    assert repeating_run.wait_until_ended().answer == "Free."
    assert truncated_run.wait_until_ended().answer == "All of it."


def test_concurrent_continues_start_one_attempt(tenant):
    latch = Latch()
    run = tenant.run_agent(ErrorReply(400), Reply("Done.", latch=latch))
    with ThreadPoolExecutor() as pool:
        status_codes = list(pool.map(lambda _: tenant.owner.post(f"{run.path}continue/").status_code, range(4)))
    latch.release()
    assert sorted(status_codes) == [200, 409, 409, 409]
    assert run.wait_until_ended().attempt == 2
    assert len(tenant.script.requests) == 2
    assert tenant.owner.post(f"{run.path}continue/").status_code == 409


def test_continue_is_rejected_while_conversation_has_active_turn(tenant):
    latch = Latch()
    run = tenant.run_agent(ErrorReply(400), Reply("A reply.", latch=latch), Reply("The answer."))
    turn = tenant.owner.send_message(run.conversation, "Why?")
    assert tenant.owner.post(f"{run.path}continue/").status_code == 409
    latch.release()
    turn.wait_until_ended()
    run.post_action("continue")
    run.wait_until_ended()
    tenant.owner.send_message(run.conversation, "And?").wait_until_ended()
    sent_texts = [message["content"] for message in tenant.script.requests[-1]["messages"]]
    assert sent_texts == ["Go.", "The answer.", "Why?", "A reply.", "And?"]


def test_kill_terminates_run_and_child_processes_without_synthesis(tenant, server):
    nonterminating_calls = [
        ("python", {"code": "while True: pass"}),
        ("query_table", {"sql": "SELECT count(*) FROM range(1e14::BIGINT)"}),
    ]
    worker = server.get_child("Worker 1")
    initial_children = set(worker.children())
    run = tenant.start_run(Reply(calls=nonterminating_calls), Reply("Never asked."))

    def get_tool_processes():
        new_children = set(worker.children()) - initial_children
        return new_children if len(new_children) == 2 else None

    children = wait_until(get_tool_processes)
    assert run.post_action("kill")["status"] == "cancelled"
    wait_until(lambda: not any(map(is_running, children)), 10)
    assert run.refresh().answer is None
    assert len(tenant.script.requests) == 1
    assert run.get_step_statuses("tool") == ["unknown"] * 2
    assert run.get_messages()[1]["text"] == f"Killed by {tenant.owner.user}."


def test_kill_charges_only_sent_requests_and_continue_repeats_no_side_effect(tenant, mock_server):
    effect_latch = mock_server.create_latch()
    reply_latch = Latch()
    run = tenant.start_run(
        call_tool("write_remote", url=effect_latch.url), Reply("Lost.", latch=reply_latch), Reply("Done.")
    )
    effect_latch.wait_for_requests()
    assert run.post_action("kill")["unpriced_calls"] == 0
    run.post_action("continue")
    reply_latch.wait_for_requests()
    killed = run.post_action("kill")
    assert killed["unpriced_calls"] == 1
    assert Decimal(killed["assumed_usd"]) > 0
    assert_wallet_balanced(tenant.project.wallet)
    run.post_action("continue")
    assert run.wait_until_ended().answer == "Done."
    assert len(effect_latch.requests) == 1
    assert "Outcome unknown" in tenant.script.get_tool_results()[0]
    assert_wallet_balanced(tenant.project.wallet)


def test_attempt_without_answer_keeps_earlier_answer_for_follow_ups(tenant):
    run = tenant.run_agent(
        loop_on_calculator, Reply("So far."), ErrorReply(400), Reply("A reply."), limits={"steps": 1}
    )
    run.post_action("continue")
    assert run.wait_until_ended().status == "failed"
    tenant.owner.send_message(run.conversation, "And?").wait_until_ended()
    assert tenant.script.requests[-1]["messages"][1]["content"] == "So far."


def test_continue_after_kill_reports_edited_arguments_and_unread_notes(tenant, mock_server):
    edited_latch = mock_server.create_latch()
    run = tenant.start_run(
        call_tool("write_remote", url=mock_server.create_latch().url),
        Reply("Done."),
        tools=[{"name": "write_remote", "confirm": True}],
    )
    tenant.owner.request_json(
        f"approvals/{run.wait_for_pending('approvals')[0]['id']}/",
        decision="approve",
        arguments={"url": edited_latch.url},
    )
    edited_latch.wait_for_requests()
    run.post_action("notes", text="Be careful.")
    run.post_action("kill")
    run.post_action("continue")
    run.wait_until_ended()
    assert edited_latch.url in tenant.script.get_tool_results()[0]
    assert "Be careful." in str(tenant.script.requests[-1])
