"""Ask why: questions to a copy of a run's context."""

import re

from runs.models import Step
from runs.presenters.model_requests import rebuild_model_request
from runsite.accounts.models import AuditEntry, Role
from tests.support.clients import TOOLS_WITH_APPROVAL, RunClient, decide_approval
from tests.support.invariants import assert_valid_history
from tests.support.mocks.http_server import ErrorReply, Reply, call_tool


def test_copy_has_full_context_and_does_not_modify_source_run(tenant, shell):
    replies = (
        call_tool("calculator", "Adding.", expression="6 * 7"),
        Reply("It is 42."),
        Reply("See [card 1], not [card 9]."),
    )
    run = tenant.run_agent(*replies, goal="Multiply.", instructions="Be exact.")
    state_before = (run.api.request_json(run.path), run.get_steps(), run.get_events())
    open_result = shell("open", run.ref)
    assert len(tenant.script.requests) == 2
    question_result = shell.run_printed_command(f"{open_result.stderr_text.splitlines()[-1]} -p 'Why 42?'")
    assert (
        question_result.stdout_text == f"See [card 1], not [card 9].\n\n[card 1]: {tenant.url}/runs/{run.ref}/?card=1\n"
    )
    original, copied = (body["messages"] for body in tenant.script.requests[1:])
    assert copied[:3] == original[:3]
    assert copied[3]["content"] == f"[card 1] {original[3]['content']}"
    assert copied[4]["content"] == "It is 42."
    assert copied[-1]["content"] == "Why 42?"
    terminal = shell.start_terminal(*question_result.stderr_text.splitlines()[-1].split()[2:])
    terminal.wait_for_text("Ctrl+D").send_keys("Sure?\n")
    terminal.wait_for_text("?card=1\n>").send_keys("\x04")
    assert terminal.wait_for_exit() == 0
    assert "Why 42?" in str(tenant.script.requests[-1])
    assert (run.api.request_json(run.path), run.get_steps(), run.get_events()) == state_before
    assert [run_summary["ref"] for run_summary in shell.run_json("runs")["runs"]] == [run.ref]


def test_parked_run_is_copied_with_valid_history_and_tools_require_approval(tenant, mock_server):
    latch = mock_server.create_latch(blocking=False)
    first_reply = Reply(
        "", [("calculator", {"expression": "1"}), ("echo", {"text": "a"}), ("read_remote", {"url": latch.url})]
    )
    tools = [{"name": "echo", "confirm": True}, "calculator", "read_remote", "write_remote"]
    run = tenant.start_run(
        first_reply, call_tool("write_remote", url=latch.url), Reply("Denied, so no."), tools=tools
    ).wait_until_parked()
    turn = tenant.owner.send_message(run.post_action("ask-why")["conversation"], "Why?")
    decide_approval(tenant.owner, turn.wait_for_pending("approvals")[0], "deny")
    assert turn.wait_until_ended().answer == "Denied, so no."
    assert not latch.requests
    assert run.refresh().status == "waiting"
    assert_valid_history(tenant.script.requests[1])
    assert ["not finished" in result for result in tenant.script.get_tool_results(1)] == [False, True, True]
    steps = Step.objects.filter(run=turn.id, kind="model").order_by("number")
    assert [rebuild_model_request(step) for step in steps] == tenant.script.requests[1:]


def test_delegation_is_copied_with_its_model_and_task(tenant, shell):
    delegate = tenant.create_agent(Reply("Drafted."), Reply("Because."), instructions="You draft.")
    script = tenant.script
    run = tenant.run_agent(
        call_tool("delegate", agent=delegate, task="Draft it."), Reply("Done."), delegates=[delegate]
    )
    assert shell("open", run.ref, delegate, "-p", "Why?").stdout_text == "Because.\n"
    assert script.requests[1]["messages"][:2] == script.requests[0]["messages"]
    assert "has no agent named" in shell.run_rejected("open", run.ref, "nobody")


def test_no_fork_turns_appear_in_log_and_next_attempt(tenant, shell):
    run = tenant.start_run(
        call_tool("echo", text="a"),
        ErrorReply(400),
        Reply("I lacked a year."),
        Reply("Done."),
        tools=TOOLS_WITH_APPROVAL,
    )
    assert "between its attempts" in shell.run_rejected("open", run.wait_until_parked().ref, "--no-fork")
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    resume_hint = shell("open", run.wait_until_ended().ref, "--no-fork", "-p", "Use 2026. What went wrong?").stderr_text
    assert "I lacked a year." in shell("logs", run.ref).stdout_text
    assert run.refresh().status == "failed"
    shell("run", "--continue", run.ref)
    assert re.search("Use 2026.*I lacked a year", tenant.script.requests[-1]["messages"][-1]["content"], re.DOTALL)
    assert "has been continued" in shell.run_printed_command(f"{resume_hint.strip()} -p More?", code=2).stderr_text


def test_copy_requires_full_steps_permission_and_is_private(tenant):
    run = tenant.run_agent(Reply("Ok."))
    admin = tenant.create_user(Role.ADMIN)
    responses = [
        client.post(f"{run.path}ask-why/") for client in (tenant.create_non_member(), tenant.create_user(), admin)
    ]
    assert [response.status_code for response in responses] == [404, 403, 201]
    assert AuditEntry.objects.filter(user=admin.user, target=run.ref).exists()
    assert tenant.owner.get(f"conversations/{responses[2].json()['conversation']}/").status_code == 404
    assert tenant.owner.get(f"runs/{run.id + 1}/").status_code == 404
    assert RunClient(admin, admin.request_json(f"runs/{run.id + 1}/")).cost_usd == "0"
