"""The agent editor: validation errors, drafts and concurrent edits."""

from playwright.sync_api import expect


def test_editor_marks_invalid_line_keeps_draft_and_rejects_stale_revision(tenant, open_page):
    page = open_page(tenant.owner.create_login_url(), "/agents/new/")
    page.fill("#config", "name: helper\ntools:\n  - calculater\n")
    expect(page.locator(".problem")).to_contain_text("Line 3")
    expect(page.locator("#gutter mark")).to_have_text("3")
    page.click("text=Publish")
    expect(page.locator("#config")).to_have_value("name: helper\ntools:\n  - calculater\n")
    page.fill("#config", "name: helper\ntools: [calculator]\n")
    page.click("button:text-is('Publish')")
    expect(page.locator(".notice")).to_have_text("Published revision 1 of helper.")

    tenant.create_user().request_json("agents/", name="helper", files={"config.yaml": "instructions: Theirs."})
    page.fill("#config", "instructions: Mine.")
    page.click("button:text-is('Publish')")
    expect(page.locator("#problems")).to_contain_text("published revision 2 meanwhile")
    expect(page.locator("#config")).to_have_value("instructions: Mine.")
