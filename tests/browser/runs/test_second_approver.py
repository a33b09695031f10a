"""The tool rule that requires a second approver."""

from playwright.sync_api import expect

from tests.support.clients import decide_approval
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios.rules import set_tool_rules


def test_second_approver_must_be_neither_run_starter_nor_argument_editor(tenant, open_page):
    set_tool_rules(tenant, echo="second")
    editor = tenant.create_user()
    approver = tenant.create_user()
    run = tenant.start_run(call_tool("echo", text="a"), Reply("Done."))
    (approval,) = run.wait_for_pending("approvals")
    page = open_page(approver.create_login_url(), f"/runs/{run.ref}/")
    assert "you started the run" in decide_approval(tenant.owner, approval).json()["detail"]
    assert decide_approval(editor, approval, arguments={"text": "b"}).json()["status"] == "pending"
    assert decide_approval(editor, approval, arguments={"text": "b"}).status_code == 403
    assert decide_approval(approver, approval).status_code == 409
    assert not tenant.owner.user.notifications.exists()
    assert approver.user.notifications.get().kind == "needs"
    expect(page.locator(".interrupt")).to_contain_text("have been edited")
    page.get_by_role("button", name="Approve").click()
    assert run.wait_until_ended().get_steps("tool")[0]["output"]["result"] == "b"
