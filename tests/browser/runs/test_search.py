"""The search page."""

from playwright.sync_api import expect

from tests.support.mocks.http_server import Reply
from tests.support.scenarios.search import search_locations
from tests.support.waiting import wait_until


def test_match_is_highlighted_and_links_to_card_outside_latest_page(tenant, open_page):
    calls = [
        ("echo", {"text": f"{'filler ' * 90}<b>Numbats</b> here" if index == 2 else str(index)}) for index in range(70)
    ]
    tenant.run_agent(Reply("", calls), Reply("Done."), limits={"tool_calls": 70})
    wait_until(lambda: search_locations(tenant.owner, "numbat"))
    page = open_page(tenant.owner.create_login_url(), "/search/")
    page.get_by_label("Words").fill("numbat")
    page.keyboard.press("Enter")
    expect(page.locator(".matches p")).to_contain_text("<b>Numbats</b> here")
    page.locator("mark", has_text="Numbats").first.click()
    expect(page.locator("#selection .card .number")).to_have_text("3")
