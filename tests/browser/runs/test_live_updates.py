"""A page with its live updates applied must equal the same page after a reload."""

import redis
from django.conf import settings
from playwright.sync_api import expect

from tests.support.mocks.http_server import Latch, Reply, call_tool, loop_on_calculator
from tests.support.pages import assert_matches_reloaded_page

LONG_REPLY = "# Title\n\nFirst part.\n\n- one\n- two\n\nSecond part.\n\nThird part, which is the end."


def test_live_updates_preserve_open_cards_focus_and_input_and_match_reload(tenant, mock_server, open_page):
    first_latch = mock_server.create_latch()
    second_latch = mock_server.create_latch()
    run = tenant.start_run(
        call_tool("read_remote", "Looking.", url=first_latch.url),
        call_tool("read_remote", url=second_latch.url),
        Reply("**Done.**"),
    )
    chat_page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    run_page = open_page(tenant.create_user().create_login_url(), f"/runs/{run.ref}/")
    chat_page.fill("#text", "Half a thought")
    chat_page.click(".card summary")
    expect(chat_page.locator(".card.running")).to_have_count(1)
    first_latch.release()
    expect(chat_page.locator(".card.completed[open]")).to_contain_text("done")
    expect(chat_page.locator(".card.completed summary")).to_be_focused()
    for page in (chat_page, run_page):
        expect(page.locator(".card.running .number")).to_have_text("2")
        assert_matches_reloaded_page(page)
    second_latch.release()
    for page in (chat_page, run_page):
        expect(page.locator(":is(.answer, .outcome) strong")).to_have_text("Done.")
        expect(page.locator(f"#sidebar-run-{run.id} .status")).to_have_text("Completed")
        assert_matches_reloaded_page(page)
    expect(chat_page.locator("#text")).to_have_value("Half a thought")


def test_reload_during_streaming_shows_same_text(tenant, open_page):
    latch = Latch()
    run = tenant.start_run(Reply(LONG_REPLY, latch=latch, latch_after=9), mode="chat")
    page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    streamed_text = "Title First part. one two Second part. Third p"
    expect(page.locator(".stream")).to_have_text(streamed_text, use_inner_text=True)
    page.reload()
    expect(page.locator(".stream")).to_have_text(streamed_text, use_inner_text=True)
    with redis.Redis.from_url(settings.REDIS_URL) as client:
        client.flushall()
    latch.release()
    expect(page.locator(".answer .prose")).to_have_text(f"{streamed_text}art, which is the end.", use_inner_text=True)
    expect(page.locator(".stream")).to_be_empty()


def test_long_run_shows_latest_cards_and_loads_earlier_ones(tenant, open_page):
    run = tenant.run_agent(loop_on_calculator, limits={"steps": 70, "tool_calls": 70})
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    expect(page.locator(".card")).to_have_count(60)
    page.click("text=Show earlier steps (10 more)")
    expect(page.locator(".card .number")).to_have_text([str(number) for number in range(1, 71)])
