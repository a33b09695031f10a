"""Input that is pending for a question or an approval when the run stops or the wait times out."""

from django.utils import timezone

from runs.models import Interrupt
from tests.support.clients import TOOLS_WITH_APPROVAL
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios.questions import start_run_with_question
from tests.support.waiting import wait_until


def test_answer_in_undo_window_is_used_when_run_is_stopped(tenant):
    run = start_run_with_question(tenant).wait_until_parked()
    (question,) = run.wait_for_pending("questions")
    tenant.owner.create_page_client().post(f"/asks/{question['id']}/answer/", data={"text": "The year 2024."})
    run.stop().wait_until_ended()
    assert run.get_list("questions")[0]["answer"] == "The year 2024."
    assert "The year 2024." in str(tenant.script.requests[-1])


def test_approval_timing_out_at_terminal_prompt_is_marked_attended(tenant, shell):
    terminal = shell.start_terminal(
        "run", tenant.create_agent(call_tool("echo", text="hi"), Reply("Done."), tools=TOOLS_WITH_APPROVAL), "Go."
    )
    terminal.wait_for_text("Approve?")
    approvals = Interrupt.objects.filter(run__project=tenant.project)
    wait_until(lambda: approvals.get().attended, 10)
    approvals.update(expires_at=timezone.now())
    terminal.wait_for_exit()
    assert "someone had it open" in approvals.get().reply
