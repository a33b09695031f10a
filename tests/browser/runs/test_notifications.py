"""Toast and email notifications."""

import re

from playwright.sync_api import expect

from tests.support.clients import TOOLS_WITH_APPROVAL, decide_approval, make_unique_name
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios.notifications import INJECTION_TEXT


def test_toasts_announce_pending_approval_and_run_completion(tenant, open_page):
    page = open_page(tenant.owner.create_login_url(), "/agents/")
    expect(page.locator("body[data-live]")).to_have_count(1)
    run = tenant.start_run(call_tool("echo", text="a"), Reply("Done."), tools=TOOLS_WITH_APPROVAL, goal="<b>Mine</b>")
    expect(page.locator("#toasts a")).to_have_text("“<b>Mine</b>” needs approval to call echo(text: a)")
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    page.locator("#toasts a", has_text="ended: completed").click()
    page.wait_for_url(f"**/{run.ref}/")


def test_email_is_sent_to_confirmed_address_without_header_injection(tenant, open_page, mail_and_oidc):
    page = open_page(tenant.owner.create_login_url(), "/accounts/email/")
    address = f"{make_unique_name('me')}@example.com"
    page.locator("[name=email]").fill(address)
    page.locator("button[name=action_add]").click()
    page.goto(re.search(r"http\S+", mail_and_oidc.wait_for_email(address, "Confirm").get_content())[0])
    page.get_by_role("button", name="Confirm").click()
    page.goto("/notices/")
    page.get_by_label("ends", exact=True).check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".notice")).to_have_text("Saved.")
    run = tenant.start_run(call_tool("echo", text="a"), Reply("Done."), tools=TOOLS_WITH_APPROVAL, goal=INJECTION_TEXT)
    email = mail_and_oidc.wait_for_email(address, "needs approval")
    assert email.get_content_type() == "text/plain"
    assert email["Bcc"] is None
    assert run.url in email.get_content()
    run.post_action("kill")
    assert "<!channel> <b>& Bcc:" in mail_and_oidc.wait_for_email(address, "ended: cancelled")["Subject"]
