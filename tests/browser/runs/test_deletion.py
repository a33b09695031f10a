"""Deleting a run from its page."""

from playwright.sync_api import expect

from tests.support.clients import make_search_marker, make_unique_name
from tests.support.scenarios.deletion import (
    assert_spending_consistent,
    create_run_containing,
    find_tables_containing,
    is_stored_after_collection,
)


def test_deleting_run_removes_its_text_and_files_but_keeps_shared_files(tenant, open_page):
    marker = make_search_marker()
    shared_content = make_unique_name("shared")
    run = create_run_containing(tenant, marker, files={"b.txt": shared_content.encode()})
    create_run_containing(tenant, "other", files={"b.txt": shared_content.encode()})
    assert {"runs_searchentry", "runs_notification", "chat_message", "agent_steps"} < find_tables_containing(marker)
    assert is_stored_after_collection(marker)
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".notice")).to_contain_text("Deleted")
    assert find_tables_containing(marker) == set()
    assert not is_stored_after_collection(marker)
    assert is_stored_after_collection(shared_content)
    assert tenant.admin.get(run.path).status_code == 404
    assert_spending_consistent(tenant)
