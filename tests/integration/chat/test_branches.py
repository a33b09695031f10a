"""Replaying, editing, forking, sharing and deleting conversations."""

import pytest

from runs.models import Run as RunRow
from runs.models import Step
from runsite.accounts.models import Role
from tests.support.clients import TOOLS_WITH_APPROVAL, RunClient, decide_approval
from tests.support.invariants import assert_valid_history, assert_wallet_balanced
from tests.support.mocks.http_server import Reply, call_tool

STATEFUL_AGENT_CODE = """
def chat(message, session):
    session.state.setdefault("said", []).append(message.text.split()[0])
    history = [said["content"] for said in session.history if said["role"] == "user"]
    return repr([history, session.state, [file.name for file in message.attachments]])
"""


def start_branch(run, action, **body):
    return RunClient(run.api, run.post_action(action, **body))


def test_replay_and_edit_start_from_same_history_state_and_files(tenant):
    first_turn = tenant.run_agent(code=STATEFUL_AGENT_CODE, goal="one", mode="chat")
    path = f"conversations/{first_turn.conversation}/"
    sent_message = tenant.owner.post(f"{path}messages/", data={"text": "two"}, files={"files": ("a.txt", b"x")}).json()
    second_turn = RunClient(tenant.owner, {"id": sent_message["run"]}).wait_until_ended()
    tenant.owner.send_message(first_turn.conversation, "three").wait_until_ended()
    assert start_branch(second_turn, "redo").wait_until_ended().answer == second_turn.answer
    edited_turn = start_branch(second_turn, "redo", text="2").wait_until_ended()
    assert edited_turn.answer == repr([["one"], {"said": ["one", "2"]}, ["a.txt"]])
    next_turn = tenant.owner.send_message(first_turn.conversation, "3").wait_until_ended()
    assert next_turn.answer == repr([["one", "2"], {"said": ["one", "2", "3"]}, []])
    tenant.owner.request_json(path, "PATCH", branch=second_turn.id)
    original_branch_turn = tenant.owner.send_message(first_turn.conversation, "four").wait_until_ended()
    assert "['one', 'two', 'three', 'four']" in original_branch_turn.answer


def test_secret_state_keys_are_masked_and_survive_edit(tenant):
    run = tenant.run_agent(code=STATEFUL_AGENT_CODE, goal="one", mode="chat")
    path = f"conversations/{run.conversation}/state/"
    state = {
        "apiKey": "k1",
        "max_tokens": 5,
        "users": [{"name": "a", "password": "p1"}, {"name": "b", "password": "p2"}],
    }
    masked_state = tenant.owner.request_json(path, state=state)["state"]
    assert masked_state == {
        "apiKey": "***",
        "max_tokens": 5,
        "users": [{"name": name, "password": "***"} for name in "ab"],
    }
    assert tenant.owner.post(path, json={"state": {"new_token": "***"}}).status_code == 400
    tenant.owner.request_json(path, state={**masked_state, "max_tokens": 6, "users": masked_state["users"][::-1]})
    turn = tenant.owner.send_message(run.conversation, "two").wait_until_ended()
    assert repr({**state, "max_tokens": 6, "users": state["users"][::-1], "said": ["two"]}) in turn.answer
    assert "k1" not in str(turn.get_list("states"))
    state_tab = tenant.owner.create_page_client().get(f"/inspect/?inspect={turn.ref}&tab=state").text
    assert "k1" not in state_tab


def test_fork_reuses_earlier_steps_without_charge_and_continues_with_another_model(tenant, mock_server):
    latch = mock_server.create_latch(blocking=False)
    run = tenant.start_run(
        call_tool("write_remote", url=latch.url),
        call_tool("echo", text="second"),
        Reply("Old."),
        tools=TOOLS_WITH_APPROVAL,
    )
    run.wait_for_pending("approvals")
    run.post_action("notes", text="Hurry.")
    for _ in range(2):
        decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    original_steps = run.wait_until_ended().get_steps()
    original_messages = tenant.script.requests[2]["messages"]
    other_model = tenant.add_model(Reply("New."))
    fork = start_branch(run, "fork", card=2, model=other_model, instructions="Be brief.").wait_until_ended()
    assert fork.answer == "New."
    assert fork.reused == 2
    assert fork.cost_usd == "0.0003"
    assert fork.model == other_model
    assert len(latch.requests) == 1
    assert tenant.script.requests[0]["messages"] == [{"role": "system", "content": "Be brief."}, *original_messages[:3]]
    start_branch(run, "fork", card=2, model=other_model, result="changed").wait_until_ended()
    assert tenant.script.get_tool_results() == ["done", "changed"]
    assert "Hurry." in str(tenant.script.requests[1])
    assert run.get_steps() == original_steps
    assert_wallet_balanced(tenant.project.wallet)


def test_fork_inside_delegation_regenerates_its_report(tenant):
    delegate = tenant.create_agent(
        lambda body: (
            Reply(f"Got {body['messages'][-1]['content']}")
            if len(body["messages"]) > 1
            else call_tool("echo", text="a")
        )
    )
    run = tenant.run_agent(
        lambda body: (
            Reply(body["messages"][-1]["content"])
            if len(body["messages"]) > 1
            else call_tool("delegate", agent=delegate, task="Do.")
        ),
        delegates=[delegate],
    )
    fork = start_branch(run, "fork", card=2, result="b").wait_until_ended()
    assert run.answer == "Got a"
    assert fork.answer == "Got b"
    assert fork.cards == 2
    assert fork.cost_usd == "0.0006"
    assert_valid_history(tenant.script.requests[-1])


def test_python_agent_forks_only_when_replay_is_enabled(tenant):
    code = """
    def chat(message, session):
        with session.stage("first"):
            plan = session.model("Plan.")
        with session.stage("second"):
            return f"{plan} {session.call('echo', text='a')} {session.model('End.')}"
    """
    run = tenant.run_agent(Reply("1"), Reply("2"), Reply("3"), code=code)
    fork = start_branch(run, "fork", card=1, result="b").wait_until_ended()
    assert run.answer == "1 a 2"
    assert fork.answer == "1 b 3"
    stages = [(stage["state"], stage["reused"]) for stage in fork.get_list("stages")[1:]]
    assert stages == [
        ("completed", True),
        ("completed", False),
    ]
    assert start_branch(run, "fork", step=3).wait_until_ended().answer == "1 a 3"
    run = tenant.run_agent(Reply("1"), code=code, replay=False)
    assert "use Replay or Edit" in tenant.owner.post(f"{run.path}fork/", json={"card": 1}).text


@pytest.mark.parametrize(("role", "status"), [(Role.VIEWER, 403), (Role.MEMBER, 403), (Role.ADMIN, 201)])
def test_fork_requires_full_steps_permission(tenant, role, status):
    run = tenant.run_agent(call_tool("echo", text="a"), Reply("Ok."))
    assert tenant.create_user(role).post(f"{run.path}fork/", json={"card": 1}).status_code == status


def test_shared_chat_is_read_only_and_limited_to_project(tenant):
    run = tenant.start_run(call_tool("echo", text="a"), Reply("Parsnips."), tools=TOOLS_WITH_APPROVAL, mode="chat")
    (approval,) = run.wait_for_pending("approvals")
    path = f"conversations/{run.conversation}/"
    member = tenant.create_user()

    def get_read_statuses(client):
        return [client.get(url).status_code for url in (path, run.path, f"{run.path}steps/", f"{path}state/")]

    assert get_read_statuses(member) == [404] * 4
    tenant.owner.request_json(path, "PATCH", shared=True, title="Roots")
    assert get_read_statuses(member) == [200, 200, 403, 403]
    assert get_read_statuses(tenant.create_non_member()) == [404] * 4
    assert decide_approval(member, approval).status_code == 403
    assert member.get_all(f"{run.path}approvals/")[0]["arguments"] is None
    responses = [member.post(f"{run.path}kill/"), member.delete(path), member.patch(path, json={"title": "x"})]
    assert [response.status_code for response in responses] == [403] * 3
    decide_approval(tenant.owner, approval)
    assert run.wait_until_ended()
    assert "Roots" in member.create_page_client().get("/chats/?q=PARSNIPS+root").text
    tenant.owner.request_json(path, "PATCH", shared=False)
    assert get_read_statuses(member) == [404] * 4
    assert "Roots" not in member.create_page_client().get("/chats/?q=parsnips").text


def test_deleting_chat_erases_turns_and_keeps_project_runs_and_ledger(tenant):
    run = tenant.run_agent(call_tool("echo", text="a"), Reply("Ok."))
    turn = tenant.owner.send_message(run.conversation, "Private.").wait_until_ended()
    ask_why_conversation = run.post_action("ask-why")["conversation"]
    tenant.owner.send_message(ask_why_conversation, "Why?").wait_until_ended()
    for conversation in (run.conversation, ask_why_conversation):
        assert tenant.owner.delete(f"conversations/{conversation}/").status_code == 204
    assert tenant.owner.get(turn.path).status_code == tenant.admin.get(turn.path).status_code == 404
    assert not Step.objects.filter(run=turn.id)
    assert not RunRow.objects.get(pk=turn.id).goal
    assert run.refresh().answer == "Ok."
    assert run.conversation is None
    assert len(tenant.owner.get_all("runs/")) == 1
    assert_wallet_balanced(tenant.project.wallet)
