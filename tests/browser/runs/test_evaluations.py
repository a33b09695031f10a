"""Creating eval cases and running them from the page."""

from playwright.sync_api import expect

from tests.support.mocks.http_server import Reply
from tests.support.scenarios.evals import CASES_JSONL
from tests.support.waiting import wait_until


def test_turn_is_saved_as_eval_case_and_regression_is_displayed(tenant, open_page, tmp_path):
    run = tenant.run_agent(Reply("It is 4."), Reply("It is 4."), Reply("It is 5."), goal="2 + 2?", mode="chat")
    page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    page.get_by_role("button", name="Save as eval case").click()
    page.get_by_label("Expected answer").fill("4")
    page.get_by_role("button", name="Save case").click()
    page.get_by_role("link", name="eval cases of").click()
    for result in ("No regression", "1 regression"):
        page.get_by_role("button", name="Run the cases").click()
        expect(page.locator("#result [role=status]")).to_have_text(result)
        result_text = page.locator("#result").inner_text()
        page.get_by_role("link", name="Evals of").click()
    assert "Got: It is 5." in result_text
    assert "0 of 1\t1 of 1" in result_text
    (tmp_path / "more.jsonl").write_text(CASES_JSONL)
    page.locator("[name=file]").set_input_files(tmp_path / "more.jsonl")
    expect(page.get_by_role("heading", name="7 cases")).to_be_visible()
    assert wait_until(lambda: page.request.get(f"{page.url}cases/").text()).count("\n") == 7
