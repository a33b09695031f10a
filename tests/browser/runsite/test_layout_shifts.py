"""A control that a live update moves under the pointer does not act on the click that was meant for another."""

from playwright.sync_api import expect

from tests.support.clients import TOOLS_WITH_APPROVAL, decide_approval
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.waiting import wait_until

# Resolves in the task that renders the update, so the test does not race with the one-second timer.
CLICK_WHEN_APPROVE_ARRIVES = """([x, y, askId]) => {
    window.hitTag = new Promise((resolve) => setTimeout(resolve, 30000, "BUTTON") && new MutationObserver(() => {
        const box = document.querySelector(`#ask-${askId} [value=approve]`)?.getBoundingClientRect();
        if (!box || x < box.left || x > box.right || y < box.top || y > box.bottom) return;
        const target = document.elementFromPoint(x, y);
        target.click();
        resolve(target.tagName);
    }).observe(document.body, { subtree: true, childList: true }));
}"""


def start_two_approvals(tenant):
    run = tenant.start_run(
        Reply(calls=[("echo", {"text": "a"}), ("echo", {"text": "b"})]), Reply("Done."), tools=TOOLS_WITH_APPROVAL
    )
    return run, *run.wait_for_pending("approvals", 2)


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_inbox_rows_keep_positions_while_hovered(tenant, open_page):
    run, first_approval, second_approval = start_two_approvals(tenant)
    page = open_page(tenant.owner.create_login_url(), "/inbox/")
    buttons = page.get_by_role("button", name="Approve")
    expect(buttons).to_have_count(2)
    first_position = get_center(buttons.first)
    second_position = get_center(buttons.last)
    page.mouse.move(*first_position)
    decide_approval(tenant.create_user(), first_approval, "deny")
    expect(buttons).to_have_count(1)
    assert get_center(buttons) == second_position
    page.mouse.click(*first_position)
    page.mouse.move(5, 5)
    expect(page.locator("#inbox > li")).to_have_count(1)
    assert [approval["id"] for approval in run.wait_for_pending("approvals")] == [second_approval["id"]]


def test_button_moved_under_pointer_is_temporarily_disabled(tenant, open_page):
    run, first_approval, second_approval = start_two_approvals(tenant)
    page = open_page(tenant.owner.create_login_url(), "/inbox/")
    buttons = page.get_by_role("button", name="Approve")
    expect(buttons).to_have_count(2)
    # No mouse is over the list, as on a touch screen, so the second row moves up.
    page.evaluate(CLICK_WHEN_APPROVE_ARRIVES, [*get_center(buttons.first), second_approval["id"]])
    decide_approval(tenant.create_user(), first_approval, "deny")
    assert page.evaluate("window.hitTag") != "BUTTON"
    buttons.click()
    assert run.wait_until_ended().get_list("approvals")[1]["status"] == "approved"


def test_next_approval_appearing_under_pointer_is_temporarily_disabled(tenant, open_page):
    replies = [call_tool("calculator", expression=f"{number} + 1") for number in range(20)]
    run = tenant.start_run(
        *replies, call_tool("echo", text="a"), call_tool("echo", text="b"), Reply("Done."), tools=TOOLS_WITH_APPROVAL
    )
    (first_approval,) = run.wait_for_pending("approvals")
    page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    approve_button = page.get_by_role("button", name="Approve")
    approve_button.hover()
    page.evaluate(CLICK_WHEN_APPROVE_ARRIVES, [*get_center(approve_button), first_approval["id"] + 1])
    approve_button.dblclick()
    assert page.evaluate("window.hitTag") != "BUTTON"
    assert [approval["status"] for approval in run.get_list("approvals")] == ["approved", "pending"]


def test_empty_arguments_are_rejected_and_mark_approval_attended(tenant, open_page):
    run = tenant.start_run(call_tool("echo", text="a"), Reply("Done."), tools=TOOLS_WITH_APPROVAL)
    page = open_page(tenant.owner.create_login_url(), "/inbox/")
    for arguments in ("", "null"):
        page.get_by_label("The whole arguments").fill(arguments)
        with page.expect_response("**/decide/") as response:
            page.get_by_role("button", name="Approve").click()
        assert response.value.status == 400
    expect(page.locator("#error-message")).to_contain_text("The arguments are empty")
    wait_until(lambda: run.get_list("approvals")[0]["attended"])
    assert run.get_list("approvals")[0]["status"] == "pending"
