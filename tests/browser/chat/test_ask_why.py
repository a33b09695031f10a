"""Ask why: questions to a copy of a run's context."""

from playwright.sync_api import expect

from tests.support.mocks.http_server import Reply, call_tool


def test_reply_links_to_cited_card(tenant, open_page):
    run = tenant.run_agent(
        call_tool("calculator", expression="6 * 7"),
        Reply("42."),
        Reply("[card 1]: gave it. So did [cards 1, 1][card 1]."),
    )
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    page.get_by_role("button", name="Ask why").click()
    page.get_by_role("button", name="Show the run's 1 step").click()
    expect(page.locator(".card .cost")).to_have_text("reused")
    page.locator("#text").fill("Why?")
    page.keyboard.press("Enter")
    expect(page.locator(".answer .prose")).to_have_text("card 1: gave it. So did card 1, card 1card 1.")
    page.get_by_role("link", name="card 1").first.click()
    expect(page.locator("#selection .card[open]")).to_contain_text("6 * 7")
