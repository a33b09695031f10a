"""A tool call that requires approval waits for one decision and runs at most once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents.models import SearchService
from runsite.accounts.models import Role
from tests.support.clients import TOOLS_WITH_APPROVAL, decide_approval
from tests.support.mocks.http_server import Reply, call_tool, loop_on_calculator
from tests.support.waiting import wait_until


def test_run_parks_until_approval_and_then_executes_call_once(tenant, mock_server):
    effect_latch = mock_server.create_latch(blocking=False)
    member = tenant.create_user()
    run = tenant.start_run(
        call_tool("write_remote", url=effect_latch.url), Reply("Done."), tools=TOOLS_WITH_APPROVAL
    ).wait_until_parked()
    (approval,) = run.get_list("approvals")
    assert approval["tool"] == "write_remote"
    assert approval["arguments"] == {"url": effect_latch.url}
    assert effect_latch.requests == []
    assert run.get_step_statuses("tool") == ["waiting"]
    assert run.refresh().seconds == run.refresh().seconds
    assert decide_approval(member, approval).json()["by"] == member.user.username
    assert run.wait_until_ended().answer == "Done."
    assert len(effect_latch.requests) == 1
    assert len(tenant.script.requests) == 2
    assert run.cards == 1


def test_calls_decided_out_of_order_each_get_their_own_decision(tenant):
    run = tenant.start_run(
        Reply(calls=[("echo", {"text": text}) for text in "abc"]), Reply("Done."), tools=TOOLS_WITH_APPROVAL
    )
    first_approval, second_approval, third_approval = run.wait_until_parked().wait_for_pending("approvals", 3)
    decide_approval(tenant.owner, third_approval)
    wait_until(lambda: run.get_step_statuses("tool") == ["waiting", "waiting", "completed"])
    decide_approval(tenant.owner, first_approval, "deny", reason="Not that one.")
    decide_approval(tenant.owner, second_approval)
    assert run.wait_until_ended().get_step_statuses("tool") == ["denied", "completed", "completed"]
    denied, *allowed = tenant.script.get_tool_results()
    assert "Not that one." in denied
    assert str(tenant.owner.user) in denied
    assert allowed == ["b", "c"]


def test_call_after_pending_approval_keeps_its_position(tenant):
    calls = [("calculator", {"expression": "1"}), ("echo", {"text": "a"}), ("calculator", {"expression": "2"})]
    run = tenant.start_run(Reply(calls=calls), Reply("Done."), tools=TOOLS_WITH_APPROVAL).wait_until_parked()
    assert sorted(run.get_step_statuses("tool")) == ["completed", "waiting"]
    decide_approval(tenant.owner, run.get_list("approvals")[0])
    run.wait_until_ended()
    assert tenant.script.get_tool_results() == ["1 = 1", "a", "2 = 2"]


def test_concurrent_decisions_have_one_winner_and_tool_runs_once(tenant, mock_server):
    effect_latch = mock_server.create_latch(blocking=False)
    clients = [tenant.owner, tenant.create_user()] * 3
    run = tenant.start_run(call_tool("write_remote", url=effect_latch.url), Reply("Done."), tools=TOOLS_WITH_APPROVAL)
    (approval,) = run.wait_for_pending("approvals")
    with ThreadPoolExecutor(6) as pool:
        status_codes = list(pool.map(lambda client: decide_approval(client, approval).status_code, clients))
    assert sorted(status_codes) == [200] + [409] * 5
    assert run.wait_until_ended().status == "completed"
    assert len(effect_latch.requests) == 1


def test_edited_arguments_are_revalidated_and_reported_to_model(tenant):
    run = tenant.start_run(call_tool("echo", text="mine"), Reply("Done."), tools=TOOLS_WITH_APPROVAL)
    (approval,) = run.wait_for_pending("approvals")
    for invalid_body in ({"arguments": {"text": "x", "times": "many"}}, {"arguments": []}, {"tool": "write_remote"}):
        assert decide_approval(tenant.owner, approval, **invalid_body).status_code == 400
    assert decide_approval(tenant.owner, approval, arguments={"text": "yours"}).status_code == 200
    assert run.wait_until_ended().get_steps("tool")[0]["input"] == {"text": "yours"}
    assert tenant.script.get_tool_results() == [
        'A reviewer changed the arguments to {"text":"yours"}. The result:\nyours'
    ]
    assert run.get_list("approvals")[0]["arguments"] == {"text": "mine"}


def test_invalid_call_requests_no_approval(tenant):
    run = tenant.run_agent(call_tool("echo", wrong=1), Reply("Done."), tools=TOOLS_WITH_APPROVAL)
    assert run.get_step_statuses("tool") == ["failed"]
    assert run.get_list("approvals") == []


def test_approval_timeout_denies_call_and_wait_is_excluded_from_time_limit(tenant):
    run = tenant.run_agent(
        call_tool("echo", text="a"),
        Reply("Done."),
        tools=TOOLS_WITH_APPROVAL,
        approval_timeout="3s",
        limits={"time": "2s"},
    )
    (approval,) = run.get_list("approvals")
    assert run.status == "completed"
    assert approval["status"] == "denied"
    assert approval["cause"] == "timeout"
    assert approval["by"] is None
    assert "timed out" in tenant.script.get_tool_results()[0]


@pytest.mark.parametrize(("action", "status"), [("stop", "stopped"), ("kill", "cancelled")])
def test_stop_or_kill_of_parked_run_denies_its_approvals(tenant, mock_server, action, status):
    effect_latch = mock_server.create_latch(blocking=False)
    run = tenant.start_run(
        call_tool("write_remote", url=effect_latch.url), loop_on_calculator, tools=TOOLS_WITH_APPROVAL
    ).wait_until_parked()
    run.post_action(action)
    (approval,) = run.get_list("approvals")
    assert approval["status"] == "denied"
    assert decide_approval(tenant.owner, approval).status_code == 409
    assert run.wait_until_ended().status == status
    assert run.get_step_statuses("tool") == ["skipped"]
    assert effect_latch.requests == []
    assert bool(run.answer) == (action == "stop")

    run.post_action("continue")
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    effect_latch.wait_for_requests()


def test_parked_run_survives_server_restart(tenant, server, mock_server):
    effect_latch = mock_server.create_latch(blocking=False)
    run = tenant.start_run(
        call_tool("write_remote", url=effect_latch.url), Reply("Done."), tools=TOOLS_WITH_APPROVAL
    ).wait_until_parked()
    server.stop()
    server.start()
    decide_approval(tenant.owner, run.get_list("approvals")[0])
    assert run.wait_until_ended().answer == "Done."
    assert len(effect_latch.requests) == 1
    assert len(tenant.script.requests) == 2


def test_only_members_decide_and_see_full_arguments(tenant):
    text = "x" * 500 + "the end"
    run = tenant.start_run(call_tool("echo", text=text), Reply("Done."), tools=TOOLS_WITH_APPROVAL)
    (approval,) = run.wait_for_pending("approvals")
    viewer = tenant.create_user(Role.VIEWER)
    member = tenant.create_user()
    non_member = tenant.create_non_member()
    assert [decide_approval(client, approval).status_code for client in (viewer, non_member)] == [403, 404]
    for client, can_view in ((viewer, False), (member, True)):
        page_client = client.create_page_client()
        assert ("the end" in client.get(f"{run.path}approvals/").text) == can_view
        assert ("the end" in page_client.get(f"/asks/{approval['id']}/").text) == can_view
        assert len(client.get_all("inbox/")) == can_view
    for action in ("decide", "undo", "heartbeat"):
        assert viewer.create_page_client().post(f"/asks/{approval['id']}/{action}/").status_code == 403
    assert non_member.create_page_client().get(f"/asks/{approval['id']}/").status_code == 404
    for action, body in (("notes", {"text": "Hi"}), ("continue", {})):
        status_codes = [
            unauthorized.post(f"{run.path}{action}/", json=body).status_code for unauthorized in (viewer, non_member)
        ]
        assert status_codes == [403, 404]
        assert viewer.create_page_client().post(f"/runs/{run.ref}/{action}/", data=body).status_code == 403


def test_run_with_files_needs_approval_to_fetch_untrusted_url(tenant, mock_server):
    goal_url, search_result_url, untrusted_url = (mock_server.add_page(b"Text.") for _ in range(3))
    mock_server.add_page(json.dumps({"results": [{"url": search_result_url}]}).encode(), path="/guard/search")
    service = SearchService.objects.create(kind="searxng", base_url=f"{mock_server.url}/guard")
    fetch_reply = Reply(
        calls=[
            ("fetch_url", {"url": url}) for url in (goal_url, search_result_url, untrusted_url, f"{goal_url}?secret=1")
        ]
    )
    options = {"goal": f"Compare with ({goal_url}).", "tools": ["web_search", {"name": "fetch_url", "confirm": False}]}
    try:
        run = tenant.start_run(
            call_tool("web_search", query="q"), fetch_reply, Reply("Done."), files={"a.txt": b"A"}, **options
        ).wait_until_parked()
    finally:
        service.delete()
    requested_urls = [approval["arguments"]["url"] for approval in run.get_list("approvals")]
    assert requested_urls == [
        untrusted_url,
        f"{goal_url}?secret=1",
    ]
    request_counts = [
        mock_server.request_counts[url.removeprefix(mock_server.url)]
        for url in (goal_url, search_result_url, untrusted_url)
    ]
    assert request_counts == [
        1,
        1,
        0,
    ]
    assert tenant.run_agent(fetch_reply, Reply("Done."), **options).get_step_statuses("tool") == ["completed"] * 4
