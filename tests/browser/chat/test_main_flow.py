"""The main user flow in a browser, against real Daphne, Celery, Redis and Postgres."""

import re

from playwright.sync_api import expect

from runsite.accounts.models import Role
from tests.support.mocks.http_server import Latch, Reply, call_tool

ANSWER = "So far:\n\n| Region | Total |\n|---|--:|\n| All | 6 |\n\n```sql\nSELECT 1\n```"


def test_sign_in_start_watch_stop_follow_up_and_audit(tenant, mock_server, open_page):
    slow_latch = mock_server.create_latch()
    reply_latch = Latch()
    agent = tenant.create_agent(
        call_tool("query_table", "First the total.", sql="SELECT sum(amount) FROM sales"),
        call_tool("write_remote", url=slow_latch.url),
        Reply(ANSWER),
        Reply("Point three is about the north.", latch=reply_latch, latch_after=3),
    )
    page = open_page(tenant.create_user(admin=True).create_login_url())

    page.select_option("[name=agent]", f"{tenant.project}/{agent}")
    page.fill("#text", "Total the sales.")
    page.set_input_files("#files", {"name": "sales.csv", "mimeType": "text/csv", "buffer": b"r,amount\nN,4\nS,2\n"})
    page.press("#text", "Enter")

    cards = page.locator(".card")
    expect(cards.locator("summary")).to_have_text(
        [
            re.compile(r"1\s+🗃️\s+query_table\s+Completed\s+\$0.0003"),
            re.compile(r"2\s+🛠️\s+write_remote\s+Running\s+\$0.0006"),
        ]
    )
    cards.first.click()
    expect(cards.first.locator("dd")).to_contain_text(
        ["First the total.", "SELECT sum(amount)", "1 row: 6", "100 tokens in, 20 out"]
    )
    expect(page.locator(".run-totals")).to_contain_text(
        re.compile(rf"Running\s+{agent} r1\s+Inspect\s+0:\d\d\s+/ 30:00\s+\$0.0006")
    )
    expect(page.locator("#sidebar-runs a").first).to_have_text("Running Total the sales.")

    page.click(".timeline footer button.stop")
    page.click("text=Stop gracefully")
    expect(page.locator(".activity")).to_contain_text("Stopping")
    slow_latch.release()
    expect(page.locator(".answer .label")).to_have_text("Agent Mode · 2 steps")
    expect(page.locator(".answer td")).to_have_text(["All", "6"])
    expect(page.locator("#sidebar-runs a").first).to_have_text("Stopped Total the sales.")
    page.click(".answer .copy")
    assert page.evaluate("navigator.clipboard.readText()") == "SELECT 1\n"

    expect(page.locator("#mode-chat")).to_be_checked()
    page.fill("#text", "Elaborate on point 3")
    page.press("#text", "Enter")
    expect(page.locator(".turn.chat .stream")).to_have_text("Point three is")
    expect(page.locator("#text")).to_have_value("")
    reply_latch.release()
    expect(page.locator(".turn.chat .answer .prose")).to_have_text("Point three is about the north.")

    page.click(".answer .label")
    page.click("text=Open in the admin console")
    page.click("text=5 agent steps")
    page.click("text=2 · query_table")
    expect(page.locator(".field-full_input")).to_contain_text('"sql": "SELECT sum(amount) FROM sales"')
    expect(page.locator(".field-full_output")).to_contain_text('"amount": "BIGINT"')
    page.click(".field-neighbours >> text=Step 3")
    page.click("text=Rebuild the exact request")
    expect(page.locator("pre.json")).to_contain_text('"role": "tool"')


def test_rejected_start_keeps_composer_text(tenant, open_page):
    agent = tenant.create_agent(Reply("Never asked."), model={"price_in": None, "price_out": None}, limits={"usd": 1})
    page = open_page(tenant.owner.create_login_url())
    page.select_option("[name=agent]", f"{tenant.project}/{agent}")
    page.fill("#text", "A goal that took a while to write.")
    page.click("#send-button")
    expect(page.locator("#error-message")).to_contain_text("has no price")
    expect(page.locator("#text")).to_have_value("A goal that took a while to write.")


def test_viewer_has_no_controls_and_member_follows_up_on_mobile_viewport(tenant, mock_server, open_page):
    latch = mock_server.create_latch()
    run = tenant.start_run(call_tool("read_remote", url=latch.url), Reply("Done."))
    viewer = open_page(tenant.create_user(Role.VIEWER).create_login_url(), f"/runs/{run.ref}/")
    member = open_page(
        tenant.create_user().create_login_url(), f"/runs/{run.ref}/", viewport={"width": 360, "height": 640}
    )
    expect(viewer.locator(".card")).to_have_count(1)
    expect(viewer.locator("#main button:visible")).to_have_count(0)
    latch.release()
    member.click("text=Follow up privately")
    expect(member.locator(".answer .prose")).to_have_text("Done.")
    assert member.evaluate("document.documentElement.scrollWidth") == 360
    member.click(".menu")
    expect(member.locator("#sidebar-chats a[id]")).to_have_text("Go.")
