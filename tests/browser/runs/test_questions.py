"""The inbox, answers to questions, and notes."""

import re

from playwright.sync_api import expect

from tests.support.mocks.http_server import Latch, Reply, call_tool
from tests.support.pages import assert_matches_reloaded_page
from tests.support.scenarios.questions import start_run_with_question
from tests.support.waiting import wait_until


def test_inbox_lists_pending_interrupts_live_with_count_in_title(tenant, open_page):
    page = open_page(tenant.create_user().create_login_url(), "/inbox/")
    expect(page.locator("#inbox")).to_contain_text("Nothing waits")
    start_run_with_question(tenant)
    page.get_by_label("Your answer").fill("Half typed")
    start_run_with_question(tenant, mode="chat").wait_until_parked()
    approval_run = tenant.start_run(
        call_tool("echo", text="a"), Reply("Done."), tools=[{"name": "echo", "confirm": True}]
    )
    expect(page).to_have_title("(2) Inbox · Runsite")
    page.get_by_role("button", name="Approve").click()
    expect(page).to_have_title("(1) Inbox · Runsite")
    expect(page.get_by_label("Your answer")).to_have_value("Half typed")
    assert approval_run.wait_until_ended().status == "completed"


def test_inbox_draft_marks_question_attended_and_survives_another_users_undo(tenant, open_page):
    run = start_run_with_question(tenant)
    other_client = tenant.create_user().create_page_client()
    page = open_page(tenant.owner.create_login_url(), "/inbox/")
    page.get_by_label("Your answer").fill("Half typed")
    wait_until(lambda: run.get_list("questions")[0]["attended"])
    question = run.get_list("questions")[0]
    other_client.post(f"/asks/{question['id']}/answer/", data={"text": "Theirs"})
    expect(page.locator("#inbox")).to_contain_text("Theirs")
    other_client.post(f"/asks/{question['id']}/undo/")
    expect(page.get_by_label("Your answer")).to_have_value("Half typed")


def test_note_sent_during_last_step_is_shown_as_never_read(tenant, open_page):
    latch = Latch()
    run = tenant.start_run(Reply("Done.", latch=latch))
    latch.wait_for_requests()
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    page.click("text=Note to run")
    page.keyboard.type("Too late.")
    page.click("text=Send note")
    expect(page.locator(".notes li")).to_contain_text(re.compile(r"Too late\.\s*Queued"))
    expect(page.locator(".dialog:visible")).to_have_count(0)
    latch.release()
    expect(page.locator(".notes li")).to_contain_text("Never read")
    assert_matches_reloaded_page(page)
    assert tenant.owner.post(f"{run.path}notes/", json={"text": "More"}).status_code == 409
