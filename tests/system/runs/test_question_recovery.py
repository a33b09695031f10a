"""Answers and notes across web process restarts and worker crashes."""

import re

from playwright.sync_api import expect

from tests.support.invariants import assert_requests_rebuild_exactly
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios.questions import start_run_with_question
from tests.support.waiting import wait_until


def test_answer_can_be_undone_and_is_submitted_after_tab_closes(tenant, server, open_page):
    run = start_run_with_question(tenant)
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    banner = page.locator(".question")
    expect(banner).to_contain_text(re.compile(rf"{run.agent} asks\s*Which year\?"))
    expect(page.locator(f"#sidebar-run-{run.id} .dot")).to_be_visible()
    expect(page).to_have_title(re.compile(r"^\(1\) "))
    wait_until(lambda: run.get_list("questions")[0]["attended"])

    banner.locator("textarea").fill("1999")
    server.restart("Daphne")
    expect(page.locator("body[data-live]")).to_be_attached()
    expect(banner.locator("textarea")).to_have_value("1999")
    banner.get_by_role("button", name="Answer").click()
    expect(banner).to_contain_text("Your answer counts in")
    assert run.get_list("questions")[0]["status"] == "pending"
    response = tenant.create_user().create_page_client().post(f"/asks/{run.get_list('questions')[0]['id']}/undo/")
    assert response.status_code == 403
    banner.get_by_role("button", name="Undo").click()
    expect(banner.locator("textarea")).to_have_value("1999")

    banner.locator("textarea").fill("2024")
    banner.get_by_role("button", name="Answer").click()
    expect(banner).to_contain_text("2024")
    page.close()
    assert run.wait_until_ended().status == "completed"
    assert tenant.script.get_tool_results() == [f"{tenant.owner.user} answered: 2024"]


def test_note_is_delivered_once_at_next_step_and_survives_crash(tenant, server, mock_server):
    first_latch = mock_server.create_latch()
    second_latch = mock_server.create_latch()
    run = tenant.start_run(
        call_tool("read_remote", url=first_latch.url), call_tool("read_remote", url=second_latch.url), Reply("Done.")
    )
    first_latch.wait_for_requests()
    assert run.post_action("notes", text="Use metres.")["status"] == "queued"
    first_latch.release()
    second_latch.wait_for_requests()
    assert run.get_list("notes")[0]["status"] == "read"
    server.get_child("Worker 1").kill()
    second_latch.release()
    run.wait_until_ended()
    note = {"role": "user", "content": f"[Runsite] A note from the operator, {tenant.owner.user}:\nUse metres."}
    assert [body["messages"].count(note) for body in tenant.script.requests] == [0, 1, 1]
    assert tenant.script.requests[2]["messages"][:4] == tenant.script.requests[1]["messages"]
    assert_requests_rebuild_exactly(run, tenant.script)
