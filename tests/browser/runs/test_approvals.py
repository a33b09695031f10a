"""Approving, editing and denying tool calls from their cards."""

from playwright.sync_api import expect

from tests.support.clients import TOOLS_WITH_APPROVAL
from tests.support.mocks.http_server import Reply
from tests.support.pages import assert_matches_reloaded_page


def test_tool_call_is_edited_approved_and_denied_from_its_card(tenant, open_page):
    run = tenant.start_run(
        Reply(calls=[("echo", {"text": "a"}), ("echo", {"text": "b"})]), Reply("Done."), tools=TOOLS_WITH_APPROVAL
    )
    page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    first_card = page.locator(".card").nth(0)
    second_card = page.locator(".card").nth(1)
    expect(first_card).to_contain_text("Needs approval")
    second_card.get_by_label("Reason").fill("Half typed")
    first_card.locator("textarea").fill('{"text": ')
    first_card.get_by_text("Approve", exact=True).click()
    expect(first_card).to_contain_text("not valid JSON")
    first_card.locator("textarea").fill('{"text": "edited"}')
    first_card.get_by_text("Approve", exact=True).click()
    expect(first_card).to_contain_text(f"Approved by {tenant.owner.user} with edited arguments")
    expect(page.locator(".run-totals .status")).to_have_text("Waiting")
    expect(second_card.get_by_label("Reason")).to_have_value("Half typed")
    second_card.get_by_label("Reason").press("Enter")
    second_card.get_by_text("Deny", exact=True).click()
    expect(page.locator(".answer .prose")).to_have_text("Done.")
    expect(second_card).to_contain_text(f"Denied by {tenant.owner.user}: Half typed")
    assert_matches_reloaded_page(page)
