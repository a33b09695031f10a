"""Form drafts persist across dialogs, navigation, live updates, other tabs and network failures."""

import pytest
from playwright.sync_api import expect

from agents.models import FileDraft
from tests.support.mocks.http_server import Latch, Reply
from tests.support.waiting import wait_until


def test_unsent_note_persists_after_run_ends(tenant, open_page):
    latch = Latch()
    run = tenant.start_run(Reply("Done.", latch=latch))
    latch.wait_for_requests()
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    page.click("text=Note to run")
    page.keyboard.type("Use metres")
    latch.release()
    expect(page.get_by_label("Unsent text")).to_be_focused()
    page.keyboard.type(", not feet.")
    page.reload()
    expect(page.get_by_label("Unsent text")).to_have_value("Use metres, not feet.")
    page.get_by_role("button", name="Dismiss").click()
    page.reload()
    expect(page.locator("body[data-live] #unsent")).to_be_empty()


def test_restored_composer_draft_keeps_agent_and_chat_mode(tenant, open_page):
    linked_agent = tenant.project.agents.get(name=tenant.create_agent(Reply("Done.")))
    chosen_agent = f"{tenant.project}/{tenant.create_agent(Reply('Done.'))}"
    page = open_page(tenant.owner.create_login_url(), f"/?agent={linked_agent.pk}")
    page.fill("#text", "A private question.")
    page.get_by_label("Agent", exact=True).select_option(chosen_agent)
    page.click("label:has(#mode-chat)")
    page.reload()
    expect(page.locator("#text")).to_have_value("A private question.")
    expect(page.locator("#mode-chat")).to_be_checked()
    expect(page.get_by_label("Agent", exact=True)).to_have_value(chosen_agent)
    page.goto("/")
    page.goto(f"/?agent={linked_agent.pk}")
    expect(page.locator("#text")).to_have_value("A private question.")
    expect(page.locator("#mode-chat")).to_be_checked()
    expect(page.get_by_label("Agent", exact=True)).to_have_value(f"{tenant.project}/{linked_agent}")


def test_dismissed_edit_dialog_keeps_draft_until_reverted(tenant, open_page):
    run = tenant.run_agent(Reply("Done."), mode="chat", goal="Original.")
    page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    textarea = page.locator("#dialog textarea")

    def reopen_dialog():
        page.keyboard.press("Escape")
        with page.expect_response("**/redo/"):
            page.get_by_role("button", name="Edit").click()
        expect(textarea).to_be_visible()

    reopen_dialog()
    textarea.fill("Edited.")
    reopen_dialog()
    expect(textarea).to_have_value("Edited.")
    page.get_by_role("button", name="Revert").click()
    reopen_dialog()
    expect(textarea).to_have_value("Original.")


def test_start_dialog_keeps_goal_after_dismissal_and_recheck(tenant, open_page):
    name = tenant.create_agent(Reply("Done."))
    tenant.set_wallet_limit(tenant.project.wallet, 0)
    page = open_page(tenant.owner.create_login_url(), f"/agents/{tenant.project}/{name}/")
    page.get_by_role("button", name="Run…").click()
    page.get_by_label("Goal").fill("A long goal.")
    page.keyboard.press("Escape")
    with page.expect_response(lambda response: "/run/" in response.url):  # Its checks must see the empty wallet.
        page.get_by_role("button", name="Run…").click()
    expect(page.get_by_role("button", name="Check again")).to_be_visible()
    expect(page.get_by_label("Goal")).to_have_value("A long goal.")
    tenant.set_wallet_limit(tenant.project.wallet, 10)
    page.get_by_role("button", name="Check again").click()
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".user-message")).to_have_text("A long goal.")


def test_agent_editor_keeps_draft_across_run_and_rejects_stale_revision(tenant, open_page):
    name = tenant.create_agent(Reply("Done."))
    editor_path = f"/agents/{tenant.project}/{name}/"
    page = open_page(tenant.owner.create_login_url(), editor_path)
    page.fill("#config", "instructions: Unpublished.")
    page.get_by_role("button", name="Run…").click()
    page.get_by_label("Goal").fill("Go.")
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".outcome")).to_have_text("Done.")
    tenant.create_user().request_json("agents/", name=name, files={"config.yaml": "instructions: Theirs."})
    page.goto(editor_path)
    expect(page.locator("#config")).to_have_value("instructions: Unpublished.")
    page.get_by_role("button", name="Publish").click()
    expect(page.locator("#problems")).to_contain_text("published revision 2 meanwhile")

    page.goto("/agents/new/")
    page.fill("#config", "name: published")
    page.get_by_role("button", name="Publish").click()
    expect(page.locator("body[data-live] .notice")).to_contain_text("Published revision 1")
    page.goto("/agents/new/")
    expect(page.locator("body[data-live] #config")).not_to_have_value("name: published")


@pytest.fixture
def setup_page(tenant, open_page):
    name = tenant.create_agent(Reply("Done."), extra_files={"a.txt": "published\n"})
    return open_page(tenant.owner.create_login_url(), f"/agents/{tenant.project}/{name}/setup/?file=a.txt")


def get_stored_draft(tenant):
    return FileDraft.objects.filter(user=tenant.owner.user).values_list("text", flat=True).first()


def test_second_tab_needs_confirmation_to_overwrite_setup_draft(tenant, setup_page):
    second_tab = setup_page.context.new_page()
    second_tab.goto(setup_page.url)
    setup_page.fill("#config", "first tab")
    wait_until(lambda: get_stored_draft(tenant) == "first tab")
    second_tab.fill("#config", "second tab")
    expect(second_tab.locator("#draft-status")).to_contain_text("changed in another tab")
    second_tab.reload()
    expect(second_tab.locator("#draft-status")).to_contain_text("changed in another tab")
    assert get_stored_draft(tenant) == "first tab"
    second_tab.get_by_role("button", name="Save this text").click()
    wait_until(lambda: get_stored_draft(tenant) == "second tab")

    setup_page.fill("#config", "first tab again")
    setup_page.get_by_role("button", name="Load the other tab's draft").click()
    expect(setup_page.locator("body[data-live] #config")).to_have_value("second tab")


def test_setup_draft_typed_offline_is_saved_after_reconnect(tenant, setup_page):
    context = setup_page.context
    url = setup_page.url
    context.set_offline(True)
    setup_page.fill("#config", "typed offline")
    expect(setup_page.locator("#error-message")).to_contain_text("cannot be reached")
    context.set_offline(False)
    expect(setup_page.locator("#error-message")).to_be_hidden()
    assert get_stored_draft(tenant) == "typed offline"

    context.set_offline(True)
    setup_page.fill("#config", "typed before closing the tab")
    setup_page.close()
    context.set_offline(False)
    context.new_page().goto(url)
    expect(context.pages[-1].locator("#draft-status .added")).to_have_text("+typed before closing the tab")
    assert get_stored_draft(tenant) == "typed before closing the tab"
