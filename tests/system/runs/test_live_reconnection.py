"""Live updates after the WebSocket reconnects."""

from playwright.sync_api import expect

from tests.support.mocks.http_server import call_tool, loop_on_calculator
from tests.support.pages import assert_matches_reloaded_page


def test_reconnect_shows_each_step_once(tenant, server, mock_server, open_page):
    latch = mock_server.create_latch()
    run = tenant.start_run(call_tool("read_remote", url=latch.url), loop_on_calculator, limits={"steps": 4})
    page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    expect(page.locator(".card")).to_have_count(1)
    daphne = server.get_child("Daphne")
    supervisor = daphne.parent()
    supervisor.suspend()  # Otherwise Daphne may restart before the page shows its offline banner.
    try:
        daphne.kill()
        latch.release()
        expect(page.locator("#offline")).to_be_visible()
    finally:
        supervisor.resume()
    expect(page.locator(".answer .label")).to_have_text("Agent Mode · 4 steps")
    expect(page.locator(".card .number")).to_have_text(["1", "2", "3", "4"])
    expect(page.locator("#offline")).to_be_hidden()
    assert_matches_reloaded_page(page)
