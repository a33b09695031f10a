"""Parallel delegations on the run page."""

from playwright.sync_api import expect

from tests.support.mocks.http_server import call_tool
from tests.support.pages import assert_matches_reloaded_page
from tests.support.scenarios.delegation import (
    get_delegation_states,
    reply_by_turn,
    reply_with_report,
    start_delegating_run,
)


def test_delegations_beyond_slot_limit_are_queued_and_all_report_results(tenant, mock_server, open_page):
    latch = mock_server.create_latch()
    delegate = tenant.create_agent(reply_by_turn(call_tool("read_remote", url=latch.url), reply_with_report))
    run = start_delegating_run(tenant, delegate, "abc", slots=2)
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    latch.wait_for_requests(2)
    expect(page.locator(".stage .status")).to_have_text(["Running", "Running", "Queued"])
    assert len(latch.requests) == 2
    latch.release()
    assert run.wait_until_ended().answer == "All done."
    assert get_delegation_states(run) == ["completed"] * 3
    assert tenant.script.get_tool_results() == ["Report on a", "Report on b", "Report on c"]
    assert run.cards == 6
    assert run.cost_usd == "0.0024"
    assert len(set(latch.requests)) == 3
    expect(page.locator(".outcome")).to_have_text("All done.")
    expect(page.locator(f".card:has-text('{delegate}.3') .name")).to_have_text("read_remote")
    assert_matches_reloaded_page(page)
