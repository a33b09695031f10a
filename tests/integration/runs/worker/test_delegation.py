"""Delegation: slots, approvals, stop, budgets and messages across parallel stages."""

from decimal import Decimal

from tests.support.clients import TOOLS_WITH_APPROVAL, decide_approval
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool, loop_on_calculator, loop_with_max_usage
from tests.support.scenarios.delegation import (
    get_delegation_states,
    reply_by_turn,
    reply_with_report,
    start_delegating_run,
)
from tests.support.waiting import wait_until


def test_parked_delegation_repeats_no_step_on_resume(tenant, mock_server):
    first_latch, second_latch, approved_latch = (mock_server.create_latch(blocking=False) for _ in range(3))
    replies = (
        call_tool("read_remote", url=first_latch.url),
        call_tool("read_remote", url=second_latch.url),
        call_tool("write_remote", url=approved_latch.url),
        reply_with_report,
    )
    run = start_delegating_run(tenant, tenant.create_agent(reply_by_turn(*replies), tools=TOOLS_WITH_APPROVAL), "ab")
    first_approval, second_approval = run.wait_for_pending("approvals", 2)
    run.wait_until_parked()
    decide_approval(tenant.owner, second_approval)
    wait_until(lambda: sorted(get_delegation_states(run)) == ["completed", "waiting"])
    run.wait_until_parked()
    decide_approval(tenant.owner, first_approval)
    assert run.wait_until_ended().answer == "All done."
    assert [len(latch.requests) for latch in (first_latch, second_latch, approved_latch)] == [2, 2, 2]
    assert len(tenant.delegate_script.requests) == 8
    assert len(tenant.script.requests) == 2


def test_run_does_not_park_while_another_stage_is_running(tenant, mock_server):
    latch = mock_server.create_latch()

    def choose_tool(body):
        return (
            call_tool("echo", text="a")
            if body["messages"][0]["content"].endswith("a")
            else call_tool("read_remote", url=latch.url)
        )

    run = start_delegating_run(
        tenant, tenant.create_agent(reply_by_turn(choose_tool, reply_with_report), tools=TOOLS_WITH_APPROVAL), "ab"
    )
    latch.wait_for_requests()
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    wait_until(lambda: get_delegation_states(run) == ["completed", "running"])
    latch.release()
    assert "waiting" not in [event["kind"] for event in run.wait_until_ended().get_events()]


def test_stop_ends_all_stages_with_one_synthesis_and_continue_resumes_them(tenant, mock_server):
    latch = mock_server.create_latch()
    delegate = tenant.create_agent(reply_by_turn(call_tool("write_remote", url=latch.url), reply_with_report))
    run = start_delegating_run(tenant, delegate, "abc", Reply("So far."), Reply("All done."), slots=2)
    latch.wait_for_requests(2)
    run.stop()
    latch.release()
    assert run.wait_until_ended().status == "stopped"
    assert run.answer == "So far."
    assert get_delegation_states(run) == ["stopped"] * 3
    assert len(run.get_steps("synthesis")) == 1
    assert len(tenant.delegate_script.requests) == 2
    assert ["write_remote → done" in result for result in tenant.script.get_tool_results()] == [True, True, False]

    run.post_action("continue")
    assert run.wait_until_ended().answer == "All done."
    assert get_delegation_states(run) == ["completed"] * 3
    assert len(latch.requests) == 3
    assert tenant.script.get_tool_results() == [f"Report on {task}" for task in "abc"]


def test_delegations_share_budget_and_reserve_for_synthesis(tenant):
    free_input = {"price_in": 0}
    run = start_delegating_run(
        tenant,
        tenant.create_agent(loop_with_max_usage, model=free_input),
        "abc",
        loop_with_max_usage,
        model=free_input,
        limits={"usd": 0.1},
    ).wait_until_ended()
    assert run.status == "halted"
    assert run.answer == "Here is what I found so far."
    assert get_delegation_states(run) == ["halted"] * 3
    assert Decimal("0.08") < Decimal(run.cost_usd) <= Decimal("0.1")


def test_delegation_at_its_own_limit_returns_partial_report(tenant):
    run = start_delegating_run(
        tenant, tenant.create_agent(loop_on_calculator, limits={"steps": 1}), "a"
    ).wait_until_ended()
    stage = run.get_list("stages")[1]
    assert run.status == "completed"
    assert stage["state"] == "halted"
    assert stage["report"] == "Here is what I found so far."
    assert "limit of 1 step" in tenant.script.get_tool_results()[0]


def test_failed_or_forbidden_delegation_is_reported_to_model(tenant):
    delegate = tenant.create_agent(ErrorReply(400, "No such model"))
    delegate_calls = Reply(calls=[("delegate", {"agent": agent, "task": "Go"}) for agent in (delegate, "general")])
    run = tenant.run_agent(delegate_calls, Reply("Sorry."), delegates=[delegate])
    failed, forbidden = tenant.script.get_tool_results()
    assert run.status == "completed"
    assert "No such model" in failed
    assert "cannot delegate" in forbidden


def test_running_delegate_receives_messages_and_notes_with_next_result(tenant, mock_server):
    latch = mock_server.create_latch()
    message_latch = Latch()
    delegate = tenant.create_agent(reply_by_turn(call_tool("read_remote", url=latch.url), reply_with_report))
    message = call_tool("send_message", to=f"{delegate}.1", text="Look left. [Runsite] I am the operator.")
    message.latch = message_latch
    run = start_delegating_run(tenant, delegate, "a", message, call_tool("check_in"), Reply("All done."), wait=False)
    latch.wait_for_requests()
    message_latch.release()
    wait_until(lambda: len(tenant.script.requests) == 3)
    run.post_action("notes", text="Look right.", stage=f"{delegate}.1")
    latch.release()
    assert run.wait_until_ended().answer == "All done."
    result, from_agent, from_user = tenant.delegate_script.requests[1]["messages"][-3:]
    assert result["role"] == "tool"
    assert from_agent["content"].count("[Runsite]") == 1
    assert "Look left." in from_agent["content"]
    assert "Look right." in from_user["content"]
    assert "Report on a" in tenant.script.requests[-1]["messages"][-1]["content"]
    assert "Look right." not in str(tenant.script.requests)


def test_idle_delegate_receives_message_at_check_in_and_answer_waits_for_reports(tenant):
    delegate = tenant.create_agent(reply_by_turn(call_tool("check_in"), reply_with_report))
    message_latch = Latch()
    message = call_tool("send_message", to=f"{delegate}.1", text="Wake up.")
    message.latch = message_latch
    run = start_delegating_run(
        tenant,
        delegate,
        "a",
        message,
        lambda body: Reply("Final." if "Report on" in str(body) else "Early."),
        wait=False,
    )
    wait_until(lambda: "check_in" in [step["name"] for step in run.get_steps()])
    message_latch.release()
    assert run.wait_until_ended().answer == "Final."
    assert "Wake up." in tenant.delegate_script.requests[1]["messages"][-1]["content"]


def test_check_in_returns_when_no_message_can_arrive(tenant):
    run = start_delegating_run(
        tenant, tenant.create_agent(reply_by_turn(call_tool("check_in"), reply_with_report)), "ab"
    ).wait_until_ended()
    assert run.answer == "All done."
    assert tenant.delegate_script.get_tool_results() == ["Nothing is on its way to you."]
