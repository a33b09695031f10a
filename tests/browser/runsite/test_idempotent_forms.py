"""Submitting a form again, after a lost response or by reloading, creates nothing twice."""

from playwright.sync_api import expect

from runsite.accounts.models import Role
from tests.support.mocks.http_server import Reply


def drop_next_response(page, url_pattern):
    def forward_and_abort(route):
        route.fetch()
        route.abort()

    page.route(url_pattern, forward_and_abort, times=1)


def test_retry_after_lost_response_and_reload_starts_one_run(tenant, open_page):
    agent = tenant.project.agents.get(name=tenant.create_agent(Reply("Done.")))
    page = open_page(tenant.owner.create_login_url(), f"/?agent={agent.pk}")
    page.fill("#text", "Only once.")
    drop_next_response(page, "**/chats/new/")
    page.click("#send-button")
    expect(page.locator("#error-message")).to_contain_text("cannot be reached")
    page.reload()
    expect(page.locator("#text")).to_have_value("Only once.")
    page.click("#send-button")
    expect(page.locator(".answer .prose")).to_have_text("Done.")
    assert tenant.owner.user.runs.count() == 1

    for turn_count in (2, 3):  # The same text, sent again on purpose, is a new message.
        expect(page.locator("#send-button")).to_be_enabled()
        page.fill("#text", "Again.")
        page.keyboard.press("Enter")
        expect(page.locator(".answer .prose")).to_have_count(turn_count)
    page.goto("/")
    expect(page.locator("body[data-live] #text")).to_have_value("")


def test_reload_after_token_creation_creates_no_second_token(tenant, open_page):
    page = open_page(tenant.owner.create_login_url(), "/tokens/")
    page.get_by_label("Name").fill("script")
    page.get_by_role("button", name="Make a token").click()
    expect(page.locator("body[data-live] #secret")).to_be_visible()
    page.reload()
    expect(page.locator("#secret")).to_have_count(0)
    assert tenant.owner.user.tokens.filter(name="script").count() == 1


def test_double_click_creates_one_invitation(tenant, open_page):
    page = open_page(tenant.create_user(Role.ADMIN).create_login_url(), f"/projects/{tenant.project}/")
    page.get_by_role("button", name="Make a link").dblclick()
    expect(page.locator("#secret")).to_be_visible()
    page.reload()
    assert tenant.project.invitations.count() == 1
