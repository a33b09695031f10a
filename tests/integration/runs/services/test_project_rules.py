"""Project tool rules and concurrency limits."""

from runsite.accounts.models import AuditEntry, Project, User
from tests.support.clients import decide_approval
from tests.support.mocks.http_server import Latch, Reply, call_tool
from tests.support.scenarios.rules import set_tool_rules


def test_disabled_tool_is_not_offered_or_run_and_rule_overrides_config(tenant):
    set_tool_rules(tenant, python="off", echo="approve")
    run = tenant.start_run(
        call_tool("python", code="1"),
        call_tool("echo", text="a"),
        Reply("Done."),
        tools=["python", {"name": "echo", "confirm": False}],
    )
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().get_step_statuses("tool") == ["denied", "completed"]
    assert "turned python off" in tenant.script.get_tool_results()[0]
    assert [tool["function"]["name"] for tool in tenant.script.requests[0]["tools"]] == ["echo", "artifact_read"]
    assert AuditEntry.objects.get(project=tenant.project).target == "echo: approve, python: off"


def test_new_rule_applies_to_active_run_and_toolbox_functions(tenant):
    code = "def mine() -> int:\n  return 1\nTOOLS = [mine]"
    latch = Latch()
    run = tenant.start_run(Reply("", [("mine", {})], latch=latch), Reply("Done."), code=code, toolbox="app:TOOLS")
    latch.wait_for_requests()
    set_tool_rules(tenant, others="approve")
    latch.release()
    assert [approval["tool"] for approval in run.wait_for_pending("approvals")] == ["mine"]


def test_concurrency_limit_queues_only_runs_of_that_user_or_project(tenant):
    User.objects.filter(pk=tenant.owner.user.pk).update(max_concurrent_runs=2)
    Project.objects.filter(pk=tenant.project.pk).update(max_concurrent_runs=3)
    latch = Latch()
    agent = tenant.create_agent(Reply("Hi.", latch=latch))
    other_member = tenant.create_user()
    owner_runs = [tenant.owner.start_run(agent) for _ in range(5)]
    latch.wait_for_requests(2)
    member_runs = [other_member.start_run(agent) for _ in range(2)]
    latch.wait_for_requests(3)
    assert tenant.create_non_member().start_run("demo").wait_until_ended().status == "completed"
    assert [sum(run.refresh().status == "running" for run in runs) for runs in (owner_runs, member_runs)] == [2, 1]
    latch.release()
    assert {run.wait_until_ended().status for run in owner_runs + member_runs} == {"completed"}


def test_eligible_second_approvers_are_notified_for_chats_and_rule_changes(tenant):
    set_tool_rules(tenant, echo="approve")
    other_member = tenant.create_user()
    superuser = tenant.create_user()
    User.objects.filter(pk=superuser.user.pk).update(is_superuser=True)
    run = tenant.start_run(call_tool("echo", text="a"), Reply("Done."), call_tool("echo", text="b"), Reply("Done."))
    (approval,) = run.wait_for_pending("approvals")
    set_tool_rules(tenant, echo="second")
    assert other_member.user.notifications.get().kind == "needs"
    assert decide_approval(other_member, approval).status_code == 200
    superuser.user.notifications.all().delete()
    turn = tenant.owner.send_message(run.wait_until_ended().conversation, "Something private")
    (approval,) = turn.wait_for_pending("approvals")
    assert (
        superuser.user.notifications.get().text
        == f"A chat of {tenant.owner.user} needs a second person to approve echo"
    )
    assert other_member.user.notifications.count() == 1
    assert decide_approval(superuser, approval).status_code == 200
