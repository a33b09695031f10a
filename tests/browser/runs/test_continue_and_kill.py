"""The Kill and Continue controls of the run page."""

from playwright.sync_api import expect

from tests.support.mocks.http_server import Reply, call_tool
from tests.support.pages import assert_matches_reloaded_page


def test_run_is_killed_and_continued_from_page(tenant, mock_server, open_page):
    latch = mock_server.create_latch()
    run = tenant.start_run(call_tool("read_remote", url=latch.url), Reply("Done."))
    page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    expect(page.locator(".card")).to_have_count(1)
    page.click("button.stop")
    page.click(".dialog >> text=Kill now")
    expect(page.locator(".run-totals .status")).to_have_text("Cancelled")
    page.get_by_role("button", name="Continue").click()
    page.get_by_label("Steps", exact=True).fill("1")
    page.click("text=Start attempt 2")
    expect(page.locator(".dialog:visible")).to_contain_text("can only raise")
    page.get_by_label("Steps", exact=True).fill("30")
    page.click("text=Start attempt 2")
    expect(page.locator(".card.running")).to_have_count(1)
    expect(page.locator(".answer")).to_be_empty()
    latch.release()
    expect(page.locator(".answer .prose")).to_have_text("Done.")
    expect(page.locator(".expandable-row summary")).to_contain_text(["Attempt 1"])
    assert_matches_reloaded_page(page)
